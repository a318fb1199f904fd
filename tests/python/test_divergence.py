"""Devices that take different ways through a `shard_map`. No verdict here waits for a clock."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

import tpusim
from tests.python.meshes import call, me, over, sending_to
from tests.support import I32, Shape, on_vmem

X = np.arange(4, dtype=np.float32).repeat(8 * 128).reshape(32, 128)
shift, double = sending_to([1]), on_vmem(lambda x: x * 2)


def run(function, chips=range(4)):
    with tpusim.device("v5e") as tpu:
        values = np.asarray(jax.jit(over(chips, function))(X))
    return values[::8, 0].tolist(), tpu


def on_some(function, x):
    return jax.lax.cond(me() < 2, function, lambda x: x, x)


def times(count, function, x):
    return jax.lax.fori_loop(0, count, lambda _, x: function(x), x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: on_some(shift, x),
        lambda x: jax.lax.psum(on_some(shift, x), "x"),
        lambda x: on_some(shift, x) + jax.lax.psum(x, "x"),
        lambda x: times(jnp.where(me() < 2, 3, 2), shift, x),
        lambda x: times(3, lambda x: jax.lax.psum(on_some(shift, x), "x"), x),
        lambda x: shift(on_some(shift, x)),
        lambda x: (
            jax.lax.cond(me() < 2, lambda: jax.debug.callback(print, shift(x)[0, 0]), lambda: None),
            x,
        )[1],
    ],
    ids=["branch", "then_sum", "beside_sum", "trips", "sum_in_loop", "then_launch", "no_result"],
)
def test_a_launch_that_some_devices_miss_is_a_deadlock(function):
    with pytest.raises(tpusim.KernelFault, match=r"deadlock: devices \[2, 3\] never launched") as fault:
        run(function)
    assert "meshes.py" in fault.value.location and "Every device" in fault.value.remedy


def test_a_device_that_is_only_late_is_no_deadlock():
    def dawdle(device):
        time.sleep(0.3 * (int(device) == 3))
        return np.int32(0)

    def late(x):
        return times(2, lambda x: shift(x + io_callback(dawdle, Shape((), I32), me())), x)

    assert run(late)[0] == [2, 3, 0, 1]


def test_devices_may_launch_the_same_kernel_in_different_trips():
    def staggered(x):
        return jax.lax.fori_loop(0, 2, lambda i, x: jax.lax.cond(i == me() % 2, shift, lambda x: x, x), x)

    assert run(staggered)[0] == [3, 0, 1, 2]


def test_kernels_that_do_not_communicate_need_no_company():
    values, tpu = run(lambda x: jax.lax.psum(times(me(), double, x), "x"))
    assert values == [0 + 2 + 8 + 24] * 4
    assert [len(report.chips) for report in tpu.reports] == [3, 2, 1]


def test_a_collective_of_some_devices_does_not_hold_up_the_rest():
    mesh = Mesh(np.array(jax.devices()[:4]).reshape(2, 2), ("x", "y"))

    def on_each(x):
        summed = jax.lax.cond(me() == 0, lambda x: jax.lax.psum(double(x), "y"), lambda x: x, x)
        return double(summed)

    spec = P(("x", "y"))
    with tpusim.device("v5e"):
        values = jax.jit(jax.shard_map(on_each, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False))(X)
    assert np.asarray(values)[::8, 0].tolist() == [4, 4, 4, 6]


@pytest.mark.parametrize(
    "collective",
    [
        lambda x: jax.lax.all_gather(x, "x")[1],
        lambda x: jax.lax.ppermute(x, "x", [(i, (i + 1) % 4) for i in range(4)]),
        lambda x: jax.lax.all_to_all(x, "x", 0, 0, tiled=True),
        lambda x: jnp.tile(jax.lax.psum_scatter(x, "x", tiled=True), (4, 1)),
        lambda x: jax.lax.pmax(x.astype(jnp.int8), "x", axis_index_groups=[[0, 2], [1, 3]]).astype(x.dtype),
    ],
)
def test_collectives_in_a_loop_with_a_kernel_keep_their_values(collective):
    want = jax.jit(over(range(4), lambda x: times(2, lambda x: collective(x * 2), x)))(X)
    assert run(lambda x: times(2, lambda x: collective(double(x)), x))[0] == want[::8, 0].tolist()


def test_the_fault_of_the_lowest_device_is_the_one_reported():
    def kernel(x, out):
        out[me() * 100] = x[0]

    for _ in range(5):
        with pytest.raises(tpusim.KernelFault, match="on chip 1"):
            run(lambda x: jax.lax.psum(call(kernel)(x), "x"))


def test_a_callback_that_fails_on_one_device_frees_the_others():
    def fail_on_two(device):
        if device == 2:
            raise ValueError("no luck")
        return np.int32(0)

    with pytest.raises(Exception, match="no luck"):
        run(lambda x: shift(x + io_callback(fail_on_two, Shape((), I32), me())))
