"""Arithmetic, casts, reductions and matmuls give the values that JAX or NumPy gives."""

from functools import partial

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from tests.support import (
    BF16,
    DEVICES,
    F32,
    I32,
    SMEM,
    Shape,
    assert_as_on_cpu,
    assert_equal,
    normal,
    on_vmem,
    simulate,
    whole,
    wide,
)

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 0.5, 2.5, -3.5, 1e-30, 1e30, 2.0**126]


def floats(seed=0):
    x = normal((16, 128), seed=seed) * 3
    x[seed, : len(SPECIAL)] = SPECIAL
    x[2, : len(SPECIAL) ** 2 - 41] = (np.repeat if seed else np.tile)(SPECIAL, len(SPECIAL))[:128]
    return x


@pytest.mark.parametrize(
    "function",
    [jnp.exp, jnp.exp2, jnp.log, jnp.log1p, jnp.tanh, jnp.sqrt, lax.rsqrt, jnp.reciprocal, jax.nn.sigmoid],
)
def test_functions_are_within_a_few_ulp(function):
    got, _ = simulate(on_vmem(function), floats())
    np.testing.assert_allclose(got, function(floats()), rtol=1.5e-6, atol=1e-37)


@pytest.mark.parametrize("function", [jnp.divide, jnp.power])
def test_division_and_power(function):
    x, y = floats(0), floats(1)
    got, _ = simulate(on_vmem(function), x, y)
    np.testing.assert_allclose(got, function(x, y), rtol=3e-7 if function is jnp.divide else 2e-5, atol=1e-37)


def test_division_and_rsqrt_expand_to_the_measured_lengths():
    def instructions(function):
        units = simulate(on_vmem(function), np.ones((32, 128), F32))[1].units
        # Four vregs on four slots. The pop, and the one operation on masks, take other slots.
        return units["vpu"].busy_cycles + 2

    assert (instructions(jnp.reciprocal), instructions(lax.rsqrt)) == (15, 11)


EXACT = [
    jnp.add,
    jnp.subtract,
    jnp.multiply,
    jnp.maximum,
    jnp.minimum,
    jnp.equal,
    jnp.not_equal,
    jnp.less,
    jnp.greater_equal,
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [F32, BF16])
def test_exact_float_operations(dtype, device):
    def body(x, y):
        unary = [jnp.abs, jnp.negative, jnp.floor, jnp.ceil, jnp.round, lax.round, jnp.isnan]
        return [f(x, y) for f in EXACT] + [f(x) for f in unary]

    assert_as_on_cpu(body, floats(0).astype(dtype), floats(1).astype(dtype), device=device, compat="all")


def integer_operations(x, y):
    count = y & 7
    binary = [*EXACT, jnp.bitwise_and, jnp.bitwise_xor, lax.div, lax.rem]
    shifts = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
    by_constants = [x // 8, x % 8, x // 7]
    counts = [lax.population_count(x), lax.clz(x)] if x.ndim else []
    return [f(x, y) for f in binary] + [f(x, count) for f in shifts] + by_constants + counts


@pytest.mark.parametrize("dtype", [I32, jnp.uint32, jnp.int16, jnp.int8, jnp.uint8])
def test_integer_operations(dtype):
    rng, info = np.random.default_rng(0), np.iinfo(dtype)
    x, y = (rng.integers(info.min, info.max, (32, 128), dtype, endpoint=True) for _ in range(2))
    assert_as_on_cpu(integer_operations, x, y >> (np.arange(128) % info.bits).astype(dtype), compat="all")


@pytest.mark.parametrize("dtype", [I32, F32])
def test_scalars(dtype):
    def compute(x, y):
        results = (
            integer_operations(x, y)
            if dtype == I32
            else [x / y, jnp.exp(x), x * y, x.astype(BF16) * 3, x.astype(I32), x < y]
        )
        return [result.astype(dtype) for result in results]

    def kernel(pair, out):
        for i, result in enumerate(compute(pair[0], pair[1])):
            out[i] = result

    pair = np.array([-37.3, 5.1]).astype(dtype)
    want = np.array(compute(*jnp.asarray(pair)))
    got, _ = simulate(pl.pallas_call(kernel, Shape(want.shape, dtype), in_specs=[SMEM], out_specs=SMEM), pair)
    np.testing.assert_allclose(got, want, rtol=5e-6)


NARROW = [
    jnp.float8_e4m3fn,
    jnp.float8_e5m2,
    jnp.float8_e4m3b11fnuz,
    jnp.float4_e2m1fn,
    jnp.int8,
    jnp.uint8,
    jnp.int4,
    jnp.uint4,
    jnp.int2,
    jnp.int16,
    jnp.float8_e8m0fnu,
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", NARROW)
def test_every_code_widens_exactly(dtype, device):
    codes = np.random.default_rng(0).permutation(256 * 256) % 2 ** jax.dtypes.itemsize_bits(dtype)
    x = codes.astype(f"u{np.dtype(dtype).itemsize}").view(dtype).reshape(256, 256)
    got, report = simulate(on_vmem(lambda x: (x.astype(F32), x.astype(BF16))), x, device=device, compat="all")
    want = x.astype(F32)
    assert_equal(got, [want, np.where(np.abs(want) < 2.0**-126, 0, want).astype(BF16)])
    assert report.overhead["cast"].instructions > 0


@pytest.mark.parametrize("device", ["v4", "v5e", "7x", "8t"])
@pytest.mark.parametrize("dtype", [BF16, *NARROW])
def test_narrowing(dtype, device):
    every_bf16 = np.arange(1 << 16, dtype=np.uint32) << 16
    x = np.concatenate([every_bf16, every_bf16 | 0x8000, every_bf16 | 1]).view(F32)
    # The chip flushes subnormals, and a format without NaN leaves open what becomes of one.
    has_nan = np.isnan(np.array(np.nan, F32).astype(dtype)) if jnp.issubdtype(dtype, jnp.floating) else False
    x = np.where((np.isnan(x) & (not has_nan)) | (np.abs(x) < 2.0**-126), 0, x).reshape(-1, 128)
    if jnp.issubdtype(dtype, jnp.integer):
        want = np.clip(np.trunc(x), ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max)
    else:
        want = x.astype(dtype)
    assert_equal(simulate(on_vmem(lambda x: x.astype(dtype)), x, device=device, compat="all")[0], want)


@pytest.mark.parametrize("dtype", [F32, BF16, I32])
@pytest.mark.parametrize("shape", [(5, 300), (1, 77), (3, 17, 130)])
def test_reductions_ignore_padding(shape, dtype):
    def body(x):
        sums = [jnp.sum(x, axis, keepdims=True) for axis in range(x.ndim)]
        return [*sums, jnp.max(-x, -1, keepdims=True), jnp.full((8, 128), jnp.min(x.astype(F32)))]

    assert_as_on_cpu(body, whole(shape, dtype, 0, 2))


def test_roll_and_bitcast():
    x = whole((24, 300), low=0, high=999)
    got, _ = simulate(on_vmem(lambda x: [pltpu.roll(x, 5, 0), pltpu.roll(x, 133, 1)]), x)
    assert_equal(got, [np.roll(x, 5, 0), np.roll(x, 133, 1)])
    x = whole((32, 128), jnp.int8, -128, 128)
    words, _ = simulate(on_vmem(lambda x: pltpu.bitcast(x, I32)), x)
    assert_equal(words, x.reshape(8, 4, 128).transpose(0, 2, 1).copy().view(I32)[..., 0])


DOTS = {
    "mk,kn->mn": [(40, 300), (300, 200)],
    "mk,nk->mn": [(9, 130), (260, 130)],
    "km,kn->mn": [(70, 140), (70, 5)],
    "bmk,bkn->bmn": [(3, 16, 64), (3, 64, 128)],
    "amk,kn->amn": [(2, 20, 128), (128, 384)],
    "mk,kn->mn ": [(1, 640), (640, 1)],
    "mk,nk->mn ": [(30, 300), (100, 300)],
    "mk,kn->mn  ": [(1100, 520), (520, 130)],
}


@pytest.mark.parametrize("device", ["v5e", "v6e", "7x", "8t"])
@pytest.mark.parametrize("dtype", [F32, BF16, jnp.int8, jnp.int4, jnp.float8_e5m2])
@pytest.mark.parametrize("spec", DOTS)
def test_matmul(spec, dtype, device):
    x, w = (whole(shape, dtype) for shape in DOTS[spec])
    total = I32 if jnp.issubdtype(dtype, jnp.integer) else F32
    got, _ = simulate(
        on_vmem(partial(jnp.einsum, spec, preferred_element_type=total)), x, w, device=device, compat="all"
    )
    assert_equal(got, np.einsum(spec, wide(x), wide(w)))


def test_f32_operands_are_rounded_unless_precision_is_highest():
    x, w = np.full((8, 128), 1 + 2**-10, F32), np.full((128, 128), 1 + 2**-12, F32)
    rounded, one_pass = simulate(on_vmem(jnp.dot), x, w)
    exact, six_passes = simulate(on_vmem(partial(jnp.dot, precision="highest")), x, w)
    assert_equal(rounded, np.full((8, 128), 128))
    assert_equal(exact, wide(x) @ wide(w))
    assert six_passes.units["mxu"].busy_cycles == 6 * one_pass.units["mxu"].busy_cycles


@pytest.mark.parametrize("rows", [(1,), ()])
def test_an_f32_matrix_vector_product_stays_off_the_mxu(rows):
    x, w = np.full((16, 128), 1 + 2**-10, F32), np.ones((*rows, 128), F32)
    contracted = ((1,), (len(rows),))
    got, report = simulate(on_vmem(lambda x, w: lax.dot_general(x, w, (contracted, ((), ())))), x, w)
    assert_equal(got, np.full((16, *rows), 128.125))
    assert report.units["mxu"].busy_cycles == 0
