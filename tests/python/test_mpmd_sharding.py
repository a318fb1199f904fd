"""The fragments of an MPMD program on meshes of several chips."""

import jax
import jax.numpy as jnp
import pytest
from jax.sharding import PartitionSpec as P

from examples.transformer_pipeline import block, weight_shapes
from tests.support import BF16, F32, Shape, assert_close, normal, whole
from tpusim import mpmd


def config_of(axes):
    return mpmd.Config(meshes={"m": axes}, assignment={})


def check(function, *args, axes, share=0, **options):
    run = mpmd.run(function, *args, config=config_of(axes), **options)
    assert_close(run.outputs, jax.jit(function)(*args), share)
    assert not [warning for warning in run.warnings if warning.code != "replicated"]
    return run


@pytest.mark.parametrize(
    ("x", "w", "exchanges"),
    [
        (P("x"), None, []),
        (P("x"), P(None, "y"), []),
        (P(None, "x"), P("x"), ["all_gather"]),
        (P("y", "x"), P("x"), ["all_gather"]),
        (P("x"), P("x"), ["all_gather"]),
        (P(None, ("x", "y")), None, ["all_gather"]),
    ],
)
def test_sharded_dots_have_their_collectives(x, w, exchanges):
    """A small all-reduce gathers the terms, and adds them on each chip."""
    run = check(jnp.matmul, whole((8, 16)), whole((16, 12)), axes={"x": 2, "y": 2}, shardings=(x, w))
    assert [step.name for step in run.fragments[0].steps if step.name.startswith("all_")] == exchanges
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


def test_a_stage_may_hold_a_shard_map_and_close_over_an_array():
    mesh, table = (
        jax.make_mesh((4,), ("x",), (jax.sharding.AxisType.Auto,), devices=jax.devices()[:4]),
        whole((64, 128), seed=1),
    )
    total = jax.shard_map(lambda x: jax.lax.psum(x, "x"), mesh=mesh, in_specs=P("x"), out_specs=P())
    check(lambda x: total(x * table), whole((64, 128)), axes={"x": 4})
