"""`device` and `estimate` follow a kernel through whatever `jit` follows it through."""

import concurrent.futures

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import tpusim
from tests.python.meshes import core_mesh, me, over, sending_to
from tests.support import F32, HBM, I32, SMEM, VMEM, Shape, assert_equal, estimate, simulate, whole

X, COUNT = whole((32, 128)), np.array([3], I32)


def add_up(count, x):
    def kernel(count, x, out):
        out[...] = x[...]
        pl.loop(0, count[0])(lambda _: out.set(out[...] + 1))

    return pl.pallas_call(kernel, Shape(x.shape, x.dtype), in_specs=[SMEM, VMEM])(count, x)


def through_custom_vmap(count, x):
    function = jax.custom_batching.custom_vmap(add_up)
    function.def_vmap(lambda *_: None)
    return function(count, x)


def through_checkpoint(count, x):
    return jax.checkpoint(add_up)(count, x)


def through_a_constraint(count, x):
    return add_up(pltpu.with_memory_space_constraint(count, pltpu.SMEM), x)


def through_an_export(count, x):
    with tpusim.device():
        exported = jax.export.export(jax.jit(lambda count, x: add_up(count + 1, x)), platforms=["tpu"])(
            count, x
        )
    return exported.call(count - 1, x)


def through_a_pinned_buffer(count, x):
    from jax._src.state import primitives

    def kernel(count, x, out):
        def add(buffer):
            pltpu.sync_copy(x, buffer)
            buffer[...] += count[0].astype(F32)
            pltpu.sync_copy(buffer, out)

        pl.run_scoped(add, pltpu.VMEM(X.shape, F32))

    pinned = primitives.pin(x)
    call = pl.pallas_call(
        kernel, jax.typeof(pinned), in_specs=[SMEM, HBM], out_specs=HBM, input_output_aliases={1: 0}
    )
    return primitives.unpin(call(count, pinned))


def through_a_mesh_kernel(count, x):
    def kernel(count, x, out, scalar, buffer):
        pltpu.sync_copy((count, x), (scalar, buffer))
        pl.loop(0, scalar[0])(lambda _: buffer.set(buffer[...] + 1))
        pltpu.sync_copy(buffer, out)

    scratch = [pltpu.SMEM((1,), I32), pltpu.VMEM(X.shape, F32)]
    return pl.kernel(kernel, Shape(X.shape, F32), mesh=core_mesh(), scratch_types=scratch)(count, x)


@pytest.mark.parametrize("function", [value for name, value in [*globals().items()] if "through_" in name])
def test_values_and_cycles(function):
    values, report = simulate(function, COUNT, X)
    assert_equal(values, X + 3)
    assert estimate(function, COUNT, Shape(X.shape, F32)).cycles == report.cycles


def test_nested_shard_maps_and_sharded_arguments():
    mesh = Mesh(np.reshape(jax.devices()[:4], (2, 2)), ("x", "y"))

    def over(axis, function):
        options = {"mesh": mesh} if axis == "x" else {}
        return jax.shard_map(
            function,
            in_specs=(P(), P(axis)),
            out_specs=P(axis),
            axis_names={axis},
            check_vma=False,
            **options,
        )

    function, rows = over("x", over("y", add_up)), NamedSharding(mesh, P(("x", "y")))
    values, report = simulate(function, COUNT, jax.device_put(X, rows))
    assert_equal(values, X + 3)
    assert len(report.chips) == 4
    assert estimate(function, COUNT, Shape(X.shape, F32, sharding=rows)).cycles == report.cycles


def exported_for(function, *args):
    with tpusim.device():
        return jax.export.export(jax.jit(function), platforms=["tpu"])(*args).call


@pytest.mark.parametrize("shape", [(4,), (2, 2)])
def test_a_sharded_export(shape):
    mesh = Mesh(np.reshape([jax.devices()[i] for i in (0, 1, 3, 2)], shape), ("x", "y")[: len(shape)])
    rows = P(mesh.axis_names)

    def on_shard(count, x):
        own = add_up(count + me(), x)
        return sending_to([1])(own) if len(shape) == 1 else jax.lax.psum(own, "y")

    def function(count, x):
        specs = {"in_specs": (P(), rows), "out_specs": rows}
        return jax.shard_map(on_shard, mesh=mesh, check_vma=False, **specs)(count, x * 2) + 1

    def cycles_of(run):
        return [{chip.chip: chip.cycles for chip in report.chips} for report in run.reports]

    def run(function):
        with tpusim.device("v5e") as tpu:
            values = np.asarray(jax.jit(function)(COUNT, x))
        return values, cycles_of(tpu)

    x = jax.device_put(X, NamedSharding(mesh, rows))
    call = exported_for(function, COUNT, x)
    (values, cycles), (want, usual_cycles) = run(call), run(function)
    assert_equal(values, want)
    assert cycles == usual_cycles
    estimated = tpusim.estimate(call, COUNT, Shape(X.shape, F32, sharding=x.sharding))
    assert cycles_of(estimated) == cycles


def test_an_export_with_symbolic_shapes():
    def function(x):
        block = pl.BlockSpec((8, 128), lambda i: (i, 0))
        options = {"grid": (x.shape[0] // 8,), "in_specs": [block], "out_specs": block}
        return pl.pallas_call(lambda x, out: out.set(x[...] * 2), Shape(x.shape, F32), **options)(x) + 1

    call = exported_for(function, Shape(jax.export.symbolic_shape("8*b, 128"), F32))
    for x in X, X[:16]:
        values, report = simulate(call, x)
        assert_equal(values, 2 * x + 1)
        assert report.grid == (len(x) // 8,)
        assert estimate(call, Shape(x.shape, F32)).cycles == report.cycles


def test_a_function_that_another_thread_compiled():
    with tpusim.device("v6e") as tpu, concurrent.futures.ThreadPoolExecutor() as pool:
        compiled = pool.submit(lambda: jax.jit(add_up).lower(COUNT, X).compile()).result()
        assert_equal(compiled(COUNT, X), X + 3)
    assert [report.device for report in tpu.reports] == ["v6e"]


def test_a_copy_from_the_host_is_slower_than_one_from_hbm():
    def copy_from(space):
        return pl.pallas_call(pltpu.sync_copy, x, in_specs=[pl.BlockSpec(memory_space=space)], out_specs=VMEM)

    x = whole((2048, 1024))
    values, report = simulate(copy_from(pl.HOST if hasattr(pl, "HOST") else pltpu.HOST), x)
    assert_equal(values, x)
    assert report.time_us > x.nbytes / 16e3 > 5 * estimate(copy_from(pl.ANY), x).time_us


def test_reports_follow_the_program_around_its_loops():
    def named(name, x):
        return pl.pallas_call(pltpu.sync_copy, Shape(x.shape, x.dtype), name=name)(x)

    def function(x, y):
        first = named("a", jnp.sin(y @ y))
        return first, jax.lax.fori_loop(0, 2, lambda _, y: named("b", y @ y), y), named("c", x)

    with tpusim.device() as tpu:
        jax.jit(function)(X, whole((256, 256)))
    assert [report.kernel for report in tpu.reports] == ["a", "b", "b", "c"]


def test_a_run_counts_what_it_does_not_time():
    @jax.jit
    def function(x, w):
        return add_up(COUNT, jax.lax.scan(lambda x, _: (x @ w, None), x, length=5)[0])

    w = whole((128, 128))
    once = tpusim.estimate(function, X, w).untimed
    assert (once.operations, once.flops) == (5, 5 * 2 * 32 * 128 * 128)
    product = jax.jit(jax.lax.dot)
    with tpusim.device() as tpu:
        for _ in range(3):
            function(X, w), product(X, w)
    assert (tpu.untimed.operations, tpu.untimed.flops) == (18, 18 * 2 * 32 * 128 * 128)
    assert "Not timed: 18 JAX operations" in str(tpu)


@pytest.mark.parametrize("has_sum", [False, True])
def test_a_fault_on_one_device_ends_a_loop_that_awaits_its_result(has_sum):
    def kernel(device, x, out):
        out[...] = x[pl.ds(pl.multiple_of(8 * device[0], 8), 8)] + 1

    def step(x):
        x = pl.pallas_call(kernel, Shape(x.shape, F32), in_specs=[SMEM, VMEM])(me()[None], x)
        return jax.lax.pmin(x, "x") if has_sum else x

    with pytest.raises(tpusim.KernelFault, match="out of bounds"):
        simulate(over(range(2), lambda x: jax.lax.while_loop(lambda x: x[0, 0] < 9, step, x)), X[:16])
