"""Saves a kernel, its inputs, and the outputs that NumPy says it has, into the folder given."""

import sys
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl


def kernel(x: Any, w: Any, out: Any) -> None:
    quantised = x[...].astype(jnp.float8_e5m2)
    out[...] = jax.lax.dot(quantised, w[...].astype(jnp.float32), preferred_element_type=jnp.float32)


def main(folder: Path) -> None:
    # Sums of small whole numbers are exact in any order, so the golden can be compared bit for bit.
    rng = np.random.default_rng(0)
    x = rng.integers(-20, 20, (32, 256)).astype(np.float32)
    w = rng.integers(-20, 20, (256, 256)).astype(jnp.bfloat16)
    expected = x.astype(jnp.float8_e5m2).astype(np.float32) @ w.astype(np.float32)

    call = jax.jit(pl.pallas_call(kernel, jax.ShapeDtypeStruct(expected.shape, expected.dtype)))
    chip = jax.sharding.AbstractDevice(device_kind="TPU v5 lite", num_cores=1, platform="tpu")
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=chip)):
        text = call.trace(x, w).lower(lowering_platforms=("tpu",)).as_text()

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kernel.mlir").write_text(text)
    np.savez(folder / "inputs.npz", in0=x, in1=w)
    np.savez(folder / "golden.npz", out0=expected)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
