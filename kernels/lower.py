"""`python -m kernels.lower [FOLDER]` writes the built-in kernels as JAX lowers them for a TPU."""

import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import ShapeDtypeStruct as Shape

from kernels.attention import attention
from kernels.matmul import matmul
from kernels.softmax import softmax

ROOT = Path(__file__).resolve().parent.parent

BUILT_IN: dict[str, tuple[Callable[..., Any], list[Shape]]] = {
    "matmul": (partial(matmul, block=(512, 1024, 1024)), [Shape((2048, 2048), jnp.bfloat16)] * 2),
    "matmul_int4": (
        partial(matmul, block=(16, 1024, 1024), name="matmul_int4"),
        [Shape((16, 4096), jnp.bfloat16), Shape((4096, 4096), jnp.int4)],
    ),
    "softmax": (partial(softmax, rows=128), [Shape((2048, 2048), jnp.bfloat16)]),
    "attention": (partial(attention, queries=512, keys=512), [Shape((4, 1024, 128), jnp.bfloat16)] * 3),
}


def stablehlo_text(function: Callable[..., Any], *args: Any) -> str:
    """The same text on every machine and for every caller: one frame per location, a relative path."""
    portable = {
        "jax_hlo_source_file_canonicalization_regex": "^" + re.escape(f"{ROOT}/"),
        "jax_include_full_tracebacks_in_locations": False,
    }
    before = {name: getattr(jax.config, name) for name in portable}
    chip = jax.sharding.AbstractDevice(device_kind="TPU v5 lite", num_cores=1, platform="tpu")
    try:
        for name, value in portable.items():
            jax.config.update(name, value)
        with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=chip)):
            return str(jax.jit(function).trace(*args).lower(lowering_platforms=("tpu",)).as_text())
    finally:
        for name, value in before.items():
            jax.config.update(name, value)


def main(folder: Path) -> None:
    for name, (function, shapes) in BUILT_IN.items():
        (folder / f"{name}.mlir").write_text(stablehlo_text(function, *shapes))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "kernels" / "lowered")
