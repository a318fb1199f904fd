"""The kernels that tpusim writes for a fragment's operations, against JAX on the CPU."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P

import tpusim
from examples.transformer_pipeline import block, weight_shapes
from tests.support import BF16, F32, I32, Shape, assert_equal, normal, on_vmem, whole, wide
from tpusim import mpmd


def config_of(axes=1):
    return mpmd.Config(meshes={"m": axes}, assignment={})


def assert_close(got, want, share):
    for g, w in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert (g.shape, g.dtype) == (w.shape, w.dtype)
        np.testing.assert_allclose(wide(g), wide(w), rtol=0, atol=share * np.abs(wide(w)).max())


def check(function, *args, axes=1, share=0, **options):
    run = mpmd.run(function, *args, config=config_of(axes), **options)
    assert_close(run.outputs, jax.jit(function)(*args), share)
    assert not [warning for warning in run.warnings if warning.code != "replicated"]
    return run


def steps_of(run):
    return [step.name for fragment in run.fragments for step in fragment.steps]


@pytest.mark.parametrize("dtype", [F32, BF16, I32, jnp.int8])
def test_data_movement(dtype):
    def moves(x, v):
        return (
            x.transpose(2, 0, 1),
            x.transpose(1, 0, 2),
            x.reshape(3, -1),
            x[1:, 8:16, :128],
            x[:, 3:9, 5:77],
            x[:, ::3, 1::2],
            x[::-1],
            v[2:9],
            jnp.concatenate([x, x[:, :5]], 1),
            jnp.concatenate([x[..., 70:], x[..., :70]], -1),
            lax.pad(x[0], dtype(7), [(1, -2, 1), (-3, 4, 0)]),
            lax.dynamic_slice(x, (5, jnp.int32(1) + 1, 0), (2, 4, 140)),
            lax.dynamic_update_slice(x, x[:1, :2, :3], (1, 7, 100)),
            lax.broadcast_in_dim(x[0, :4, :5], (5, 2, 4), (2, 0)),
            x + lax.broadcasted_iota(dtype, x.shape, 1),
        )

    check(moves, whole((3, 20, 140), dtype), whole((11,), dtype))


def test_float_functions():
    def functions(x):
        positive = jnp.abs(x) + 0.1
        unary = (
            jnp.tanh,
            jnp.exp,
            jnp.expm1,
            jax.nn.sigmoid,
            lax.erf,
            lax.erfc,
            jnp.sin,
            jnp.sign,
            jnp.floor,
        )
        return (
            [f(x) for f in unary],
            [f(positive) for f in (jnp.log, jnp.log1p, jnp.sqrt, lax.rsqrt)],
            (
                positive**x,
                jnp.clip(x, -0.5, 0.5),
                jnp.where((x > 0) & ~(x > 1), x, 2),
                jnp.isfinite(x / (x > 0)),
            ),
            x + np.arange(40, dtype=F32),
        )

    check(functions, normal((9, 40)), share=1e-5)


def test_integers_booleans_and_casts():
    def functions(n, x, flag):
        small = n.astype(jnp.int8)
        return (
            (n // 3, n % 5, -n, ~n, n << (n & 63), lax.shift_right_logical(n, n & 63), jnp.sign(n)),
            (
                small * small,
                n.astype(jnp.uint32) > 7,
                x.astype(I32),
                x.astype(BF16).astype(F32),
                flag ^ (n > 0),
            ),
            (
                lax.bitcast_convert_type(x, I32),
                lax.reduce_precision(x, 8, 7),
                flag.any(0),
                flag.all(),
                n.max(1),
            ),
        )

    n = whole((5, 9), I32, -100, 100)
    check(functions, n, normal((5, 9)) * 9, n > 50)


def test_reductions_that_span_blocks_and_overhang_them():
    def reductions(x):
        return (
            x.sum(),
            x.sum(0),
            (x - 9).max(1),
            x.min((0, 2)),
            lax.reduce(x, 3.0, lax.max, (2,)),
            (x + 1).sum(2),
        )

    check(reductions, whole((3, 1031, 130)))
    check(lambda x: (x.sum(1), x * 2), whole((9, 33_001), BF16, 0, 2).astype(F32))


@pytest.mark.parametrize(
    ("spec", "lhs", "rhs"),
    [
        ("mk,kn->mn", (530, 641), (641, 70)),
        ("km,kn->nm", (20, 33), (20, 9)),
        ("bqhd,bkhd->bhqk", (2, 10, 3, 8), (2, 12, 3, 8)),
        ("bsd,bsf->df", (2, 5, 7), (2, 5, 9)),
        ("k,kn->n", (40,), (40, 6)),
        ("mk,k->m", (6, 40), (40,)),
        ("m,n->mn", (5,), (6,)),
    ],
)
def test_dots(spec, lhs, rhs):
    check(partial(jnp.einsum, spec), whole(lhs), whole(rhs))


def test_lookups_and_their_gradients():
    def loss(table, ids):
        logits = jnp.take(table, ids, axis=0, mode="clip")
        return (jnp.take_along_axis(logits, ids[..., None] % 5, -1) ** 2).sum()

    args = whole((9, 5)), whole((2, 6), I32, 0, 12)
    run = mpmd.run(jax.value_and_grad(loss), *args, config=config_of())
    assert_equal(run.outputs, jax.value_and_grad(loss)(*args))
    assert {warning.code for warning in run.warnings} == {"slow-lookup"}


def test_a_dots_precision_is_kept():
    x = normal((16, 64))
    check(lambda x: jnp.dot(x, x.T, precision="highest"), x, share=1e-6)
    with pytest.raises(AssertionError):
        check(lambda x: jnp.dot(x, x.T), x, share=1e-5)


def test_elementwise_chains_are_one_kernel_and_transposes_fold_into_dots():
    x = whole((16, 16))
    assert len(steps_of(check(lambda x: (y := x + 1, y * x - 2), x))) == 1
    assert steps_of(check(lambda x: (x.T @ x).T, x)) == ["dot"]


def test_a_pallas_kernel_runs_as_it_is():
    x = whole((8, 128))
    run = mpmd.run(lambda x: sum(on_vmem(lambda x: (x * x, -x))(x + 1)), x, config=config_of())
    assert_equal(run.outputs, (x + 1) * x)
    assert steps_of(run) == ["add", "kernel", "add"]


@pytest.mark.parametrize(("device", "dtype", "share"), [("v5e", F32, 2e-2), ("v4", BF16, 6e-2)])
def test_a_transformer_block_and_its_gradient(device, dtype, share):
    weights = {
        name: normal(w.shape, dtype, seed) / 8
        for seed, (name, w) in enumerate(weight_shapes(32, dtype).items())
    }
    loss = jax.value_and_grad(lambda w, x: (block(w, x, heads=2).astype(F32) ** 2).mean(), (0, 1))
    check(
        loss,
        jax.tree.map(lambda w: w.astype(dtype), weights),
        normal((2, 12, 32), dtype),
        share=share,
        device=device,
    )


@pytest.mark.parametrize(
    ("x", "w", "exchanges"),
    [
        (P("x"), None, []),
        (P("x"), P(None, "y"), []),
        (P(None, "x"), P("x"), ["reduce-scatter", "all-gather"]),
        (P("y", "x"), P("x"), ["reduce-scatter", "all-gather"]),
        (P("x"), P("x"), ["all-gather"]),
        (P(None, ("x", "y")), None, ["local slice", "reduce-scatter", "all-gather"]),
    ],
)
def test_sharded_dots_have_their_collectives(x, w, exchanges):
    run = check(jnp.matmul, whole((8, 16)), whole((16, 12)), axes={"x": 2, "y": 2}, shardings=(x, w))
    assert [name for name in steps_of(run) if name not in ("dot", "reduce_add")] == exchanges
    assert not run.warnings


def test_shardings_pass_through_reshapes_and_reductions():
    def function(x):
        y = x.reshape(4, 6, 2, 5).transpose(2, 0, 1, 3)
        return y.max((1, 2)), y.sum(), x[1:] + 1, x * jnp.arange(4.0)[:, None, None]

    check(function, whole((4, 6, 10)), axes={"x": 2, "y": 2}, shardings=(P("x", None, "y"),))


def test_a_data_and_tensor_parallel_block_and_its_gradient():
    shapes = weight_shapes(32, F32)
    weights = {name: normal(w.shape, F32, seed) / 8 for seed, (name, w) in enumerate(shapes.items())}
    specs = dict.fromkeys(shapes, P(None, "y")) | {"o": P("y"), "down": P("y")}
    loss = jax.value_and_grad(lambda w, x: (block(w, x, heads=2) ** 2).mean())
    check(loss, weights, normal((2, 8, 32)), axes={"x": 2, "y": 2}, share=2e-2, shardings=(specs, P("x")))


def test_sharding_divides_the_time_and_replication_is_reported():
    args = Shape((4096, 1024), BF16), Shape((1024, 1024), BF16)
    alike, split = (
        mpmd.estimate(jnp.dot, *args, config=config_of(4), shardings=(x, None)) for x in (None, P("x"))
    )
    assert split.time_us < alike.time_us / 2
    assert [warning.code for warning in alike.warnings] == ["replicated"]
    uneven = check(lambda x: x + 1, whole((6, 8)), axes=4, shardings=(P("x"),))
    assert "does not divide" in uneven.warnings[0].message


def test_an_unsupported_operation_is_located():
    with pytest.raises(tpusim.UnsupportedError, match=r"(?s)stablehlo.sort.*test_tile.py:\d+"):
        mpmd.estimate(lambda x: lax.sort(x), Shape((8,), I32), config=config_of())
    with pytest.raises(tpusim.UnsupportedError, match="position depends on the inputs"):
        mpmd.estimate(
            lambda x, i: lax.dynamic_slice(x, (i,), (2,)),
            Shape((8,), F32),
            Shape((), I32),
            config=config_of(),
        )
