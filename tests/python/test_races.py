"""Races on one core: which overlaps of copies and stores are harmless, and what the option does."""

import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim
from tests.support import F32, HBM, assert_equal, estimate, simulate, whole

X = whole((4, 8, 128))


def launch(kernel, **options):
    scratch = [pltpu.VMEM(X.shape, F32), pltpu.SemaphoreType.DMA((2,))]
    return pl.pallas_call(kernel, X, in_specs=[HBM], out_specs=HBM, scratch_shapes=scratch, **options)


def codes(report):
    return [warning.code for warning in report.warnings]


def overlapping(second_source):
    def kernel(x, out, buffer, done):
        pltpu.sync_copy(x, buffer)
        first = pltpu.async_copy(buffer.at[:3], out.at[:3], done.at[0])
        second = pltpu.async_copy(buffer.at[pl.ds(second_source, 2)], out.at[2:], done.at[1])
        first.wait()
        second.wait()

    return launch(kernel)


def test_two_writes_race_only_if_they_differ():
    values, report = simulate(overlapping(2), X)
    assert_equal(values, X)
    assert not report.warnings
    with pytest.raises(tpusim.KernelFault, match=r'(?s)data race.*races="warn"'):
        simulate(overlapping(0), X)
    assert codes(simulate(overlapping(0), X, races="warn")[1]) == ["data-race"]


def test_a_timing_only_run_cannot_tell():
    assert codes(estimate(overlapping(2), X)) == ["possible-data-race"]


@pytest.mark.parametrize("step", [0, 1])
def test_a_store_into_the_source_of_a_copy(step):
    def kernel(x, out, buffer, done):
        pltpu.sync_copy(x, buffer)
        copy = pltpu.async_copy(buffer.at[:2], out.at[:2], done.at[0])
        buffer[2 - step] = buffer[3] + 1
        copy.wait()
        pltpu.sync_copy(buffer.at[2:], out.at[2:])

    if step == 0:
        assert_equal(simulate(launch(kernel), X)[0], np.stack([X[0], X[1], X[3] + 1, X[3]]))
        return
    with pytest.raises(tpusim.KernelFault, match="data race"):
        estimate(launch(kernel), X)


def test_an_input_output_window_of_a_pipeline():
    def kernel(_, state, window):
        pltpu.emit_pipeline(lambda block: block.set(block[...] + 1), grid=(4,))(state, allocations=[window])

    window = pltpu.BufferedRef.input_output(pl.BlockSpec((1, 8, 128), lambda i: (i, 0, 0)), F32)
    call = pl.pallas_call(
        kernel, X, in_specs=[HBM], out_specs=HBM, scratch_shapes=[window], input_output_aliases={0: 0}
    )
    values, report = simulate(call, X)
    assert_equal(values, X + 1)
    assert not report.warnings


def test_a_copy_onto_its_own_source():
    def kernel(x, out, buffer, done):
        pltpu.sync_copy(x, buffer)
        pltpu.async_copy(buffer.at[:3], buffer.at[1:], done.at[0]).wait()
        pltpu.sync_copy(buffer, out)

    with pytest.raises(tpusim.KernelFault, match="data race"):
        simulate(launch(kernel), X)


@pytest.mark.parametrize("option", ["races", "uninitialized_memory"])
def test_a_wrong_choice_is_named(option):
    with pytest.raises(tpusim.InputError, match="sometimes"):
        simulate(overlapping(2), X, **{option: "sometimes"})


@pytest.mark.parametrize("waits_inside", [True, False])
def test_a_scope_must_outlast_its_copies(waits_inside):
    def kernel(x, out, buffer, done):
        def send(i, staged):
            pltpu.sync_copy(x.at[pl.ds(2 * i, 2)], staged)
            copy = pltpu.async_copy(staged, out.at[pl.ds(2 * i, 2)], done.at[i])
            if waits_inside:
                copy.wait()

        for i in range(2):
            pl.run_scoped(lambda staged, i=i: send(i, staged), pltpu.VMEM((2, 8, 128), F32))
        for i in range(0 if waits_inside else 2):
            pltpu.make_async_copy(x.at[:2], out.at[:2], done.at[i]).wait()

    if waits_inside:
        assert_equal(simulate(launch(kernel), X)[0], X)
        return
    with pytest.raises(tpusim.KernelFault, match=r"data race.*goes to another buffer"):
        estimate(launch(kernel), X)
