"""What a real TPU would refuse or get wrong, and what looks like that but is sound."""

import os
import signal
import threading
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim
from kernels import unaligned_window
from tests.python.meshes import call, over
from tests.support import (
    BF16,
    F32,
    HBM,
    I32,
    SMEM,
    VMEM,
    Shape,
    assert_as_on_cpu,
    assert_equal,
    on_vmem,
    simulate,
    whole,
)

TILE = Shape((8, 128), F32)


def read_columns(start_of, value=1):
    def kernel(n, x, out):
        out[...] = x[:, pl.ds(start_of(n[0]), 128)]

    x = whole((8, 1024), low=0, high=1000)
    got, _ = simulate(pl.pallas_call(kernel, TILE, in_specs=[SMEM, VMEM]), np.array([value], I32), x)
    return got, x


@pytest.mark.parametrize(
    "start_of",
    [
        lambda n: n * 128,
        lambda n: n * 256 - 128,
        lambda n: (n * 4) * 32,
        lambda n: jnp.where(n > 0, 128, 256),
    ],
)
def test_a_proven_index_is_accepted(start_of):
    got, x = read_columns(start_of)
    assert_equal(got, x[:, 128:256])


@pytest.mark.parametrize(
    ("start_of", "verdict"),
    [(lambda n: n * 128 + 32, "proven misaligned"), (lambda n: n * 64, "(?s)unproven.*multiple_of")],
)
def test_any_other_index_is_refused_and_explained(start_of, verdict):
    with pytest.raises(tpusim.CompileError, match=verdict) as caught:
        read_columns(start_of, 2)
    assert caught.value.code == "E2003"
    assert "test_verdicts.py:" in str(caught.value)


@pytest.mark.parametrize(
    ("value", "phrase"), [(64, "multiple"), (1024, "out of bounds"), (-128, "out of bounds")]
)
def test_a_promised_index_is_checked_as_it_runs(value, phrase):
    with pytest.raises(tpusim.KernelFault, match=rf"(?s){phrase}.*test_verdicts.py:.*core 0"):
        read_columns(lambda n: pl.multiple_of(n, 128), value)


@pytest.mark.parametrize(
    ("remedy", "starts"),
    [
        (unaligned_window.promised, [0, 384, 128]),
        (unaligned_window.rotated, [0, 1, 127, 128, 300, 384]),
        (partial(unaligned_window.repacked, pitch=32), [32, 384, 160]),
    ],
)
def test_each_remedy_reads_the_right_columns(remedy, starts):
    x = whole((16, 512), low=0, high=1000)
    got, report = simulate(remedy, x, np.array(starts, I32))
    assert_equal(got, sum(x[:, start : start + 128] for start in starts))
    assert not report.warnings


def test_a_block_that_splits_a_tile_is_refused():
    def kernel(x, out):
        out[...] = x[...]

    block = pl.BlockSpec((8, 128), lambda i: (i, 0))
    x = whole((64, 128), jnp.int8)
    with pytest.raises(tpusim.CompileError, match=r"(?s)multiple of 32.*test_verdicts\.py:") as caught:
        simulate(
            pl.pallas_call(kernel, Shape(x.shape, x.dtype), grid=(8,), in_specs=[block], out_specs=block), x
        )
    assert caught.value.code == "E2002"


def with_two_copies(steps):
    """Runs `steps(first, second, buffer, out)`, where the copies fill the two halves of the buffer."""

    def kernel(x, out, buffer, semaphores):
        steps(
            *(pltpu.make_async_copy(x.at[i], buffer.at[i], semaphores.at[i]) for i in range(2)), buffer, out
        )

    x = whole((2, 8, 128))
    scratch = [pltpu.VMEM(x.shape, F32), pltpu.SemaphoreType.DMA((2,))]
    return simulate(pl.pallas_call(kernel, TILE, in_specs=[HBM], scratch_shapes=scratch), x)[0], x


def test_a_read_beside_a_copy_is_no_race():
    def steps(first, second, buffer, out):
        first.start()
        second.start()
        first.wait()
        out[...] = buffer[0]
        second.wait()

    got, x = with_two_copies(steps)
    assert_equal(got, x[0])


def test_a_race_is_found_even_if_the_copy_has_long_landed():
    def steps(first, second, buffer, out):
        first.start()
        second.start()
        second.wait()
        out[...] = buffer[0]
        first.wait()

    with pytest.raises(tpusim.KernelFault, match="race"):
        with_two_copies(steps)


def test_two_copies_of_the_same_bytes_to_one_place_are_no_race():
    def steps(first, second, buffer, out):
        first.start()
        first.start()
        first.wait()
        first.wait()
        out[...] = buffer[0]

    got, x = with_two_copies(steps)
    assert_equal(got, x[0])


@pytest.mark.parametrize(
    ("body", "is_undefined"),
    [
        (lambda x: x, True),
        (lambda x: x.astype(BF16).astype(F32).T, True),
        (lambda x: jnp.broadcast_to(x.sum(0, keepdims=True), x.shape), True),
        (lambda x: jnp.dot(jnp.ones_like(x), x), True),
        (lambda x: jnp.where(lax.broadcasted_iota(I32, x.shape, 0) < 100, x, 0), False),
        (lambda x: jnp.broadcast_to(x[:100].sum(0, keepdims=True), x.shape), False),
        (lambda x: jnp.broadcast_to(jnp.dot(x, jnp.ones_like(x))[:1], x.shape), False),
    ],
)
def test_undefined_rows_are_reported_only_if_they_reach_an_output(body, is_undefined):
    def kernel(x, out, scratch):
        scratch[:100] = x[...]
        out[...] = body(scratch[...])

    call = pl.pallas_call(kernel, Shape((128, 128), F32), scratch_shapes=[pltpu.VMEM((128, 128), F32)])
    _, report = simulate(call, whole((100, 128)))
    assert [warning.code for warning in report.warnings] == ["undefined-output"] * is_undefined


def test_argmax_takes_the_last_of_tied_lanes():
    x = whole((8, 128))
    x[:, [5, 77]] = 9
    got, _ = simulate(on_vmem(lambda x: jnp.argmax(x, axis=1, keepdims=True)), x)
    assert_equal(got, np.full((8, 1), 77))


@pytest.mark.parametrize("shape", [(8, 128), (20, 300)])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("reduce", [jnp.argmax, jnp.argmin])
def test_argmax_without_ties(reduce, axis, shape):
    x = np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape).astype(F32)
    assert_as_on_cpu(partial(reduce, axis=axis, keepdims=True), x)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shift", [0, 3, 23, 200])
def test_a_roll_by_a_loaded_amount(shift, axis):
    def kernel(n, x, out):
        out[...] = pltpu.roll(x[...], n[0], axis)

    x = whole((24, 384), low=0, high=1000)
    got, _ = simulate(
        pl.pallas_call(kernel, Shape(x.shape, F32), in_specs=[SMEM, VMEM]), np.array([shift], I32), x
    )
    assert_equal(got, np.roll(x, shift, axis))


def test_ctrl_c_stops_a_sharded_loop_of_launches():
    def launches(count, x):
        return over([0, 1], lambda x: lax.fori_loop(0, count, lambda _, x: call(pltpu.sync_copy)(x), x))(x)

    endless, x = jax.jit(launches), np.zeros((16, 128), np.float32)
    with pytest.raises(KeyboardInterrupt), tpusim.device():
        endless(1, x).block_until_ready()
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        endless(10**9, x).block_until_ready()


def test_ctrl_c_stops_a_loop_without_end():
    def kernel(n, out):
        out[0] = lax.while_loop(lambda i: i > 0, lambda i: i | 1, n[0])

    endless = jax.jit(pl.pallas_call(kernel, Shape((1,), I32), in_specs=[SMEM], out_specs=SMEM))
    with pytest.raises(KeyboardInterrupt), tpusim.device():
        endless(np.array([0], I32)).block_until_ready()
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        endless(np.array([1], I32)).block_until_ready()


def test_a_kernel_that_has_run_many_times_still_finds_its_faults():
    def kernel(row, x, out, scratch):
        @pl.when(row[0] >= 0)  # A block of its own.
        def _():
            scratch[:64] = x[...]

        out[...] = scratch[pl.ds(pl.multiple_of(row[0], 8), 64)] * 2

    call = pl.pallas_call(
        kernel,
        Shape((64, 512), F32),
        in_specs=[pl.BlockSpec(memory_space=pltpu.SMEM), pl.BlockSpec(memory_space=pltpu.VMEM)],
        scratch_shapes=[pltpu.VMEM((128, 512), F32)],
    )
    x = np.arange(64 * 512, dtype=np.float32).reshape(64, 512)
    with tpusim.device() as run:
        for _ in range(6):
            np.testing.assert_array_equal(call(np.int32([0]), x), 2 * x)
        call(np.int32([64]), x)
    assert [[warning.code for warning in report.warnings] for report in run.reports] == [
        *[[]] * 6,
        ["undefined-output"],
    ]
