"""What the Python tests share."""

import os
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TPUSIM_BUILD", ROOT / "build" / "cmake"))
DEVICES = sorted(path.stem for path in (ROOT / "isa" / "generations").glob("*.toml"))

Shape = jax.ShapeDtypeStruct
F32, BF16, I32 = jnp.float32, jnp.bfloat16, jnp.int32
HBM, VMEM, SMEM = (pl.BlockSpec(memory_space=space) for space in (pl.ANY, pltpu.VMEM, pltpu.SMEM))


def whole(shape, dtype=F32, low=-4, high=5, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(F32).astype(dtype)


def normal(shape, dtype=F32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, F32).astype(dtype)


def wide(x):
    return np.asarray(x).astype(np.float64)


def on_vmem(body):
    """A kernel without a grid that stores `body` of its whole inputs."""

    def call(*args):
        def kernel(*refs):
            results = jax.tree.leaves(body(*(ref[...] for ref in refs[: len(args)])))
            for ref, result in zip(refs[len(args) :], results, strict=True):
                ref[...] = result

        return pl.pallas_call(kernel, jax.eval_shape(body, *args))(*args)

    return call


def simulate(function, *args, device="v5e", **options):
    """The values of `function`, and the report of its one launch."""
    with tpusim.device(device, **options) as tpu:
        values = jax.tree.map(np.asarray, jax.jit(function)(*args))
    (report,) = tpu.reports
    return values, report


def estimate(function, *args, **options):
    (report,) = tpusim.estimate(function, *args, **options).reports
    return report


def assert_equal(got, want):
    for g, w in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert g.shape == w.shape
        np.testing.assert_array_equal(wide(g), wide(w))


def assert_as_on_cpu(body, *args, **options):
    """`body` gives the same values in a kernel as in JAX. Returns the report."""
    got, report = simulate(on_vmem(body), *args, **options)
    assert_equal(got, jax.jit(body)(*args))
    return report


def assert_close(got, want, share):
    """Each array is within this share of its largest element."""
    for number, (g, w) in enumerate(zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True)):
        assert (g.shape, g.dtype) == (w.shape, w.dtype)
        allowed = share and share * np.nanmax(np.abs(wide(w)))
        np.testing.assert_allclose(wide(g), wide(w), rtol=0, atol=allowed, err_msg=f"output {number}")


def assert_program_as_on_cpu(function, *args, share=0, **options):
    """`tpusim.profile` gives the same values as JAX, and no warning. Returns the profile."""
    profile = tpusim.profile(function, *args, values=True, **options)
    assert_close(profile.outputs, jax.jit(function)(*args), share)
    assert not profile.warnings, profile.warnings
    return profile


def tool(*args, status=0):
    done = subprocess.run([*map(str, args)], capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def run_kernel(*args, status=0):
    return tool("run-kernel", *args, status=status)


def save_safetensors(path, **arrays):
    safetensors.numpy.save_file(arrays, path, metadata={"format": "pt"})
    return path


def what_if(folder, figures, base="v5e"):
    """A device file that changes some figures of a generation."""
    path = folder / "what_if.toml"
    path.write_text(f'extends = "{base}"\n{figures}\n')
    return path
