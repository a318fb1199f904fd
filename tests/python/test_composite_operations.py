"""Operations that JAX lowers by way of others. With the rest of the suite, they reach all its rules."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src import config
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from tests import lowering_rules
from tests.support import (
    F32,
    HBM,
    I32,
    SMEM,
    VMEM,
    assert_as_on_cpu,
    assert_equal,
    normal,
    on_vmem,
    simulate,
    whole,
)

X = whole((16, 256))


def needs(rule):
    return pytest.mark.skipif(rule not in lowering_rules.names(), reason=f"this JAX cannot lower {rule}")


def cases(bodies):
    return pytest.mark.parametrize(
        "body", [pytest.param(it, id=name, marks=needs(name)) for name, it in bodies.items()]
    )


def with_own_gradient(x):
    double = jax.custom_vjp(lambda x: 2 * x)
    double.defvjp(lambda x: (2 * x, None), lambda _, gradient: (gradient,))
    return double(x)


def random_bits(x):
    key = jax.random.fold_in(jax.random.key(7), 3)
    return (jax.random.bits(key, x.shape) >> 9).astype(I32)


@cases(
    {
        "add_any": lambda x: jax.vjp(lambda x: x * x, x)[1](x)[0],
        "custom_jvp_call": jax.nn.relu,
        "custom_vjp_call": with_own_gradient,
        "debug_callback": lambda x: jax.debug.callback(lambda: None) or x,
        "dynamic_slice": lambda x: lax.dynamic_slice(x, (8, 128), (8, 128)),
        "fmuladd": lambda x: lax.fmuladd_p.bind(x, x, x),
        "is_finite": lambda x: jnp.isfinite(1 / x).astype(I32),
        "le": lambda x: (x <= 1).astype(I32),
        "nextafter": lambda x: lax.nextafter(x + 9, x),
        "one_minus_square": lambda x: lax.one_minus_square_p.bind(x),
        "pad": lambda x: jnp.pad(x, ((3, 5), (0, 7)), constant_values=2),
        "platform_index": lambda x: lax.platform_dependent(x, cuda=jnp.negative, default=jnp.abs),
        "polynomial": lambda x: lax.polynomial(x, [x, x + 1, x + 2]),
        "reduce_and": lambda x: jnp.all(x > -4, axis=0, keepdims=True).astype(I32),
        "reduce_or": lambda x: jnp.any(x > 3, axis=0, keepdims=True).astype(I32),
        "split": lambda x: jnp.split(x, [100], axis=1),
        "square": jnp.square,
        "stop_gradient": lax.stop_gradient,
        "threefry2x32": random_bits,
        "unstack": lambda x: jnp.unstack(x.reshape(2, 8, 256)),
    }
)
def test_exactly(body):
    assert_as_on_cpu(body, X)


@cases({"erf_inv": lambda x: lax.erf_inv(x / 5), "log2": lambda x: jnp.log2(x + 5)})
def test_to_their_rounding(body):
    np.testing.assert_allclose(simulate(on_vmem(body), X)[0], body(X), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("approx", [False, True])
def test_reciprocal(approx):
    values, _ = simulate(on_vmem(lambda x: pl.reciprocal(x, approx=approx)), X + 5)
    np.testing.assert_allclose(values, 1 / (X + 5), rtol=1e-3 if approx else 1e-6)


@cases(
    {"top_k": lambda x: lax.top_k(x, 4, is_stable=False), "approx_top_k": lambda x: lax.approx_max_k(x, 4)}
)
def test_the_largest(body):
    x = normal((8, 256))
    assert_equal(simulate(on_vmem(body), x, device="v6e")[0], lax.top_k(x, 4))


def test_a_load_and_a_trace_value():
    def kernel(x, out):
        pltpu.trace_value("step", jnp.int32(1))
        out[...] = pltpu.load(x.at[:, :128])

    assert_equal(simulate(pl.pallas_call(kernel, X[:, :128]), X)[0], X[:, :128])


@needs("einshape_lo")
def test_einshape():
    values, _ = simulate(on_vmem(lambda x: pltpu.einshape("a(bc)->bac", x, b=2)), X)
    assert_equal(values, X.reshape(16, 2, 128).transpose(1, 0, 2))


@needs("empty_ref")
def test_a_reference_that_the_kernel_makes():
    def kernel(x, out):
        spare = jax.empty_ref(jax.core.ShapedArray(X.shape, F32), memory_space=pltpu.VMEM)
        spare[...] = x[...] + 1
        out[...] = spare[...]

    assert_equal(simulate(pl.pallas_call(kernel, X), X)[0], X + 1)


def test_a_key_of_the_chips_generator():
    def kernel(key, out):
        out[...] = jax.random.uniform(jax.random.fold_in(key[...], 1), out.shape)

    call = pl.pallas_call(kernel, X, in_specs=[SMEM], out_specs=VMEM)
    first, second = (simulate(call, pltpu.to_pallas_key(jax.random.key(seed)))[0] for seed in (0, 1))
    assert first.mean() == pytest.approx(0.5, abs=0.03) and (first != second).mean() > 0.99


@needs("emit_pipeline")
def test_a_pipeline_as_one_primitive():
    def kernel(x, out):
        block = pl.BlockSpec((8, 256), lambda i: (i, 0))
        pltpu.emit_pipeline(lambda x, out: out.set(-x[...]), grid=(2,), in_specs=[block], out_specs=block)(
            x, out
        )

    with config.use_emit_pipeline_primitive(True):
        assert_equal(simulate(pl.pallas_call(kernel, X, in_specs=[HBM], out_specs=HBM), X)[0], -X)


@needs("conv")
def test_a_convolution_onto_a_sum():
    def convolve(function, x, taps, **more):
        return function(
            x, taps, window_strides=(1,), padding="SAME", dimension_numbers=("NWC", "WIO", "NWC"), **more
        )

    x, taps = whole((1, 16, 128)), whole((3, 128, 128))
    values, _ = simulate(on_vmem(lambda x, taps: convolve(pltpu.conv, x, taps, acc=x)), x, taps)
    assert_equal(values, x + convolve(lax.conv_general_dilated, x, taps))
