"""Races and deadlocks between cores, each beside the nearest kernel that is right."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas.ops.tpu import splash_attention

import tpusim
from tests.python.meshes import DMA, REGULAR, call, me, over, peer, remote
from tests.support import BF16, F32, HBM, Shape, assert_equal, estimate, normal, simulate, whole

X = Shape((32, 128), F32)
SLOT, SLOTS = pltpu.VMEM((8, 128), F32), pltpu.VMEM((2, 8, 128), F32)
BOTH_LINES = r"(?s)data race.*\.py:\d+.*test_ordering\.py:\d+"


def verdict(kernel, *scratch, **options):
    return estimate(over(4, call(kernel, *scratch, **options)), X)


def check(is_right, kernel, *scratch):
    if is_right:
        assert not verdict(kernel, *scratch).warnings
    else:
        with pytest.raises(tpusim.KernelFault, match=BOTH_LINES):
            verdict(kernel, *scratch)


def dawdle(x):
    """Takes far longer than any copy here, and lets the other cores run meanwhile."""
    pl.run_scoped(lambda spare: pl.loop(0, 20)(lambda _: pltpu.sync_copy(x, spare)), SLOT)


def check_writes(is_right, kernel, *scratch):
    """Whether two writes race depends on their values, which a timing-only run lacks."""
    codes = [warning.code for warning in verdict(kernel, *scratch).warnings]
    assert codes == ([] if is_right else ["possible-data-race"])
    function = over(range(4), call(kernel, *scratch))
    simulate(function, np.ones(X.shape, F32))
    if not is_right:
        with pytest.raises(tpusim.KernelFault, match=BOTH_LINES):
            simulate(function, whole(X.shape))


@pytest.mark.parametrize("waits", [True, False])
def test_data_that_has_long_arrived_still_needs_its_wait(waits):
    def kernel(x, out, inbox, sent, received):
        copy = remote(x, inbox, sent, received)
        copy.start()
        copy.wait_send()
        dawdle(x)
        if waits:
            copy.wait_recv()
        out[...] = inbox[...]
        if not waits:
            copy.wait_recv()

    check(waits, kernel, SLOT, DMA, DMA)


@pytest.mark.parametrize("waits", [True, False])
def test_a_source_is_busy_until_it_has_been_sent(waits):
    def kernel(x, out, sent, received):
        copy = remote(x, out, sent, received)
        copy.start()
        copy.wait_recv()
        if waits:
            copy.wait_send()
        x[...] += 1
        if not waits:
            copy.wait_send()

    check(waits, kernel, DMA, DMA)


@pytest.mark.parametrize("has_credits", [True, False])
def test_an_inbox_is_busy_until_its_reader_says_otherwise(has_credits):
    def kernel(x, out, inbox, sent, received, is_free):
        @pl.loop(0, 3)
        def _(_):
            copy = remote(x, inbox, sent, received)
            copy.start()
            copy.wait()
            out[...] = inbox[...]
            dawdle(x)
            if has_credits:
                pl.semaphore_signal(is_free, device_id=peer(3))
                pl.semaphore_wait(is_free)

    check(has_credits, kernel, SLOT, DMA, DMA, REGULAR)


@pytest.mark.parametrize(("second", "is_late"), [(1, False), (2, False), (2, True)])
def test_one_wait_of_two_tells_only_of_copies_from_one_chip(second, is_late):
    def kernel(x, out, inbox, sent, received):
        copies = [remote(x, inbox.at[i], sent.at[i], received, o) for i, o in enumerate([1, second])]
        pl.when(me() == 3)(copies[0].start)
        if is_late:
            pl.when(me() == 2)(lambda: dawdle(x))
        pl.when(me() == 4 - second)(copies[1].start)
        pl.when(me() == 3)(copies[0].wait_send)
        pl.when(me() == 4 - second)(copies[1].wait_send)

        @pl.when(me() == 0)
        def _():
            copies[0].wait_recv()
            out[...] = inbox[0]
            copies[1].wait_recv()

    check(second == 1, kernel, SLOTS, DMA((2,)), DMA)


@pytest.mark.parametrize("slots", [2, 1])
def test_two_senders_need_two_slots(slots):
    def kernel(x, out, inbox, sent, received):
        copies = [remote(x, inbox.at[i % slots], sent.at[i], received.at[i], i + 1) for i in range(2)]
        for copy in copies:
            copy.start()
        for copy in copies:
            copy.wait()
        out[...] = inbox[0]

    check_writes(slots == 2, kernel, SLOTS, DMA((2,)), DMA((2,)))


@pytest.mark.parametrize("awaited", [2, 1])
def test_one_signal_of_two_orders_after_neither(awaited):
    def kernel(x, out, sent, received, ready):
        out[...] = x[...]
        for offset in (1, 3):
            pl.semaphore_signal(ready, device_id=peer(offset))
        pl.semaphore_wait(ready, awaited)
        copy = remote(x, out, sent, received)
        copy.start()
        copy.wait()
        pl.semaphore_wait(ready, 2 - awaited)

    check_writes(awaited == 2, kernel, DMA, DMA, REGULAR)


def test_a_copy_to_a_chip_that_may_not_have_started_gets_a_warning():
    def kernel(x, out, sent, received):
        pltpu.async_remote_copy(x, out, sent, received, peer(1)).wait()

    report = verdict(kernel, DMA, DMA, compiler_params=pltpu.CompilerParams(skip_device_barrier=True))
    assert [warning.code for warning in report.warnings] == ["peer-may-not-have-started"]
    assert report.cycles < verdict(kernel, DMA, DMA).cycles


def test_a_parallel_axis_that_shares_an_output_races_on_megacore():
    def kernel(x, out):
        out[...] = x[...]

    function = call(
        kernel,
        grid=(4,),
        in_specs=[pl.BlockSpec((8, 128), lambda i: (i, 0))],
        out_specs=pl.BlockSpec((8, 128), lambda i: (0, 0)),
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel",)),
    )
    assert estimate(function, X, device="v5e").cores_per_chip == 1
    with pytest.raises(tpusim.KernelFault, match=r'(?s)data race.*core 0.*"parallel"'):
        simulate(function, whole(X.shape), device="v4")


@pytest.mark.parametrize(("rows", "races"), [(16, False), (8, True)])
def test_cores_may_share_an_output_only_if_they_write_the_same_to_it(rows, races):
    def kernel(x, out, scratch):
        scratch[...] = jnp.tile(x[...], (2, 1))
        out[...] = scratch[8:] + 1
        scratch[:rows] = jnp.zeros((rows, 128), F32)

    x, moving = whole((32, 128)), pl.BlockSpec((8, 128), lambda i: (i, 0))
    function = pl.pallas_call(
        kernel,
        [Shape(x.shape, F32), Shape((16, 128), F32)],
        grid=(4,),
        in_specs=[moving],
        out_specs=[moving, pl.BlockSpec((16, 128), lambda i: (0, 0))],
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel",)),
    )
    assert not estimate(function, x, device="v5e").warnings
    if races:
        with pytest.raises(tpusim.KernelFault, match="data race"):
            simulate(function, x, device="v5p")
        return
    values, report = simulate(function, x, device="v5p")
    assert_equal(values, [x + 1, np.zeros((16, 128))])
    assert not report.warnings


def test_splash_attention_runs_on_two_cores():
    mask = splash_attention.MultiHeadMask([splash_attention.CausalMask((256, 256))] * 2)
    attend, x = splash_attention.make_splash_mha_single_device(mask), normal((2, 256, 128), BF16)
    values, report = simulate(attend, x, x, x, device="v5p")
    assert report.cores_per_chip == 2
    assert_equal(values, simulate(attend, x, x, x, device="v5e")[0])


def test_a_deadlock_names_each_wait_and_who_could_end_it():
    def kernel(x, out, first, second):
        pl.when(me() == 0)(lambda: pl.semaphore_wait(first))
        pl.when(me() == 1)(lambda: pl.semaphore_wait(second))
        pl.when(me() == 1)(lambda: pl.semaphore_signal(first, device_id=0))

    with pytest.raises(tpusim.KernelFault) as fault:
        verdict(kernel, REGULAR, REGULAR)
    line = kernel.__code__.co_firstlineno
    for phrase in [
        "deadlock",
        "Nothing in this kernel",
        "chips 2, 3",
        *(f".py:{line + i}" for i in (1, 2, 3)),
    ]:
        assert phrase in str(fault.value)


def test_a_signal_that_nobody_awaits_is_a_fault():
    def kernel(x, out, semaphore):
        pl.semaphore_signal(semaphore, device_id=peer(1))

    with pytest.raises(tpusim.KernelFault, match=r"(?s)E0200.*of chip 0.*on chip 3"):
        verdict(kernel, REGULAR)


def test_a_copy_to_no_device_ends_the_run_on_all():
    def kernel(x, out, sent, received):
        pltpu.async_remote_copy(x, out, sent, received, me() + 1).wait()

    with pytest.raises(tpusim.KernelFault, match=r"(?s)device 4 does not exist.*test_ordering.*chip 3"):
        simulate(over(range(4), call(kernel, DMA, DMA)), whole((32, 128)))


def test_a_fault_on_one_device_leaves_none_in_a_collective():
    def kernel(x, out):
        pltpu.sync_copy(x.at[pl.ds(8 * me(), 8)], out.at[pl.ds(0, 8)])

    def summed(x):
        return jax.lax.psum(call(kernel, in_specs=[HBM], out_specs=HBM)(x), "x")

    x = whole((16, 128))
    with pytest.raises(tpusim.KernelFault, match=r"(?s)out of bounds.*chip 1"):
        simulate(over([0, 1], summed), x)
    assert_equal(simulate(over([1], summed), x[:8])[0], np.asarray(x[:8]))
