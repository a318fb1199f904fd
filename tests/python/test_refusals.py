"""What every known version of the real compiler refuses, each beside the nearest kernel that it takes."""

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim
from tests.support import BF16, F32, HBM, I32, Shape, assert_as_on_cpu, estimate, on_vmem, whole

TILE = Shape((8, 128), F32)


@pytest.mark.skipif(jax.__version_info__ >= (0, 12, 2), reason="JAX drops the precision itself")
def test_bf16_at_the_highest_precision():
    def body(x):
        return jnp.dot(x, x, precision="highest", preferred_element_type=F32)

    assert_as_on_cpu(body, whole((128, 128)))
    with pytest.raises(tpusim.CompileError, match="Bad lhs type"):
        estimate(on_vmem(body), Shape((128, 128), BF16))
    assert_as_on_cpu(body, whole((128, 128), BF16), compat="all")


@pytest.mark.parametrize(
    ("dtype", "strides", "phrase"), [(BF16, (2, 1), "non 32-bit data"), (F32, (1, 2), "Stride on last dim")]
)
def test_strides(dtype, strides, phrase):
    def kernel(x, out):
        out[...] = x[pl.ds(0, 16, strides[0]), pl.ds(0, 128, strides[1])]

    with pytest.raises(tpusim.CompileError, match=phrase):
        estimate(pl.pallas_call(kernel, Shape((16, 128), dtype)), Shape((32, 256), dtype))


def test_a_gather_along_sublanes_needs_v5():
    def body(x, rows):
        return jnp.take_along_axis(x, rows, axis=0)

    args = whole((8, 128)), whole((8, 128), I32, 0, 8)
    assert_as_on_cpu(body, *args, device="v5e")
    with pytest.raises(tpusim.CompileError, match="Sublane gather"):
        estimate(on_vmem(body), *args, device="v4")


def with_scratch(scratch, is_used=True):
    def kernel(x, out, spare):
        out[...] = x[...]
        if is_used:
            spare[0, 0] = 1

    return pl.pallas_call(kernel, TILE, scratch_shapes=[scratch])


def test_smem_is_padded():
    assert estimate(with_scratch(pltpu.SMEM((2, 4096), I32)), TILE).smem.peak_bytes >= 2 * 4096 * 4
    with pytest.raises(tpusim.CompileError, match=r"(?s)E1001.*smem"):
        estimate(with_scratch(pltpu.SMEM((4096, 2), I32)), TILE)


def test_a_buffer_that_nothing_uses_takes_no_memory():
    assert estimate(with_scratch(pltpu.VMEM((8192, 8192), F32), False), TILE).vmem.peak_bytes < 1 << 20


def test_arrays_beyond_hbm():
    x = Shape((3 << 10, 1 << 20), F32)
    call = pl.pallas_call(pltpu.sync_copy, x, in_specs=[HBM], out_specs=HBM)
    assert estimate(call, x, device="v5p").hbm.read_bytes == 12 << 30
    with pytest.raises(tpusim.CompileError, match="E1000"):
        estimate(call, x, device="v5e")
