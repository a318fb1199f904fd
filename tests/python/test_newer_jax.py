"""Operations that JAX 0.10 cannot put into a kernel."""

import importlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim
from tests.support import F32, HBM, I32, assert_as_on_cpu, assert_equal, normal, simulate, whole

pytestmark = pytest.mark.skipif(jax.__version_info__ < (0, 12, 2), reason="needs JAX 0.12.2")
X = whole((8, 128))


def newest(*part):
    return importlib.import_module(".".join(["jax.pallas", *part]))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"padding": "SAME"},
        {"window_strides": (2, 1)},
        {"rhs_dilation": (2, 2), "padding": ((1, 0), (2, 2))},
        {"lhs_dilation": (1, 2), "padding": ((0, 0), (1, 1))},
        {"feature_group_count": 2},
    ],
)
def test_a_convolution(options):
    defaults = {"window_strides": (1, 1), "padding": "VALID", "dimension_numbers": ("NHWC", "HWIO", "NHWC")}
    taps = whole((2, 3, 128 // options.get("feature_group_count", 1), 128))
    assert_as_on_cpu(
        lambda x, taps: lax.conv_general_dilated(x, taps, **defaults | options), whole((2, 5, 10, 128)), taps
    )


@pytest.mark.parametrize(("exponent", "mantissa"), [(8, 7), (5, 10), (4, 3), (8, 23)])
def test_reduce_precision(exponent, mantissa):
    x = normal((8, 128)) * np.logspace(-12, 12, 128, dtype=F32)
    x[0, :4] = np.nan, np.inf, -np.inf, 0
    assert_as_on_cpu(lambda x: lax.reduce_precision(x, exponent, mantissa), x)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_the_high_half_of_a_product(dtype):
    assert_as_on_cpu(
        lax.mulhi, *np.random.default_rng(0).integers(0, 2**32, (2, 8, 128), np.uint32).view(dtype)
    )


def test_the_fifo_of_the_mxu():
    def kernel(x, weights, out):
        pltpu.matmul_push_rhs(weights[...], staging_register=0, mxu_index=0)
        pltpu.matmul_lhs_fifo(x[...], mxu_index=0, load_staged_rhs=0)
        out[...] = pltpu.matmul_pop_fifo(shape=out.shape, dtype=F32, mxu_index=0)

    weights = whole((128, 128))
    assert_equal(simulate(pl.pallas_call(kernel, X), X, weights)[0], X @ weights)


def test_a_union_holds_its_members_in_one_place():
    def kernel(x, out):
        def in_turn(union):
            first, second = union
            first[:8] = x[...] + 1
            second[:8] = first[:8].astype(I32) * 2
            out[...] = second[:8].astype(F32)

        pl.run_scoped(in_turn, newest().RefUnion(*(pltpu.VMEM((20480, 128), dtype) for dtype in (F32, I32))))

    assert_equal(simulate(pl.pallas_call(kernel, X), X)[0], (X + 1) * 2)


def test_a_padded_reference():
    def kernel(x, out):
        rows = lax.broadcasted_iota(I32, (8, 128), 0)
        out[...] = jnp.where(rows < 5, newest().pad_ref(x, (8, 128))[...], 0)

    assert_equal(simulate(pl.pallas_call(kernel, X), X[:5])[0], np.pad(X[:5], ((0, 3), (0, 0))))


def test_a_kernel_can_ask_where_its_operand_is():
    def kernel(x, out):
        out[...] = jnp.zeros_like(out)
        pl.when(newest("tpu").has_memory_space(x, pltpu.HBM))(lambda: pltpu.sync_copy(x, out))
        pl.when(newest("tpu").has_memory_space(x, pltpu.VMEM))(lambda: out.set(out[...] + 1))

    assert_equal(simulate(pl.pallas_call(kernel, X, in_specs=[HBM]), X)[0], X)


def test_a_request_for_another_clock_is_not_timed():
    def kernel(x, out):
        newest("tpu").request_p_state(1)
        out[...] = x[...]

    with pytest.warns(tpusim.KernelWarning, match="p-state-ignored"):
        assert_equal(simulate(pl.pallas_call(kernel, X), X, device="7x")[0], X)
