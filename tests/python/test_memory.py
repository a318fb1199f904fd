"""Loads, stores, control flow, the grid pipeline and explicit copies."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim
from tests.support import BF16, F32, HBM, I32, SMEM, VMEM, Shape, assert_equal, estimate, simulate, whole

TYPES = [F32, BF16, jnp.int8, jnp.int4]
WINDOWS = [
    ((64, 384), np.s_[3:30, 70:300]),
    ((64, 384), np.s_[9, :]),
    ((64, 384), np.s_[8:16, 128:256]),
    ((40, 100), np.s_[5:37, 1:]),
    ((3, 130), np.s_[1:, 127:]),
    ((2, 24, 128), np.s_[1, 7:8]),
    ((4, 16, 256), np.s_[:, 3, 128:]),
    ((3000,), np.s_[130:2900]),
]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("shape", "window"), WINDOWS)
def test_a_window_is_read_and_written_and_nothing_else(shape, window, dtype):
    def kernel(x, patch, part, patched):
        part[...] = x[window]
        patched[...] = x[...]
        patched[window] = patch[...]

    x = whole(shape, dtype, -8, 8)
    patch = whole(x[window].shape, dtype, -8, 8, seed=1)
    want = x.copy()
    want[window] = patch
    got, _ = simulate(pl.pallas_call(kernel, [Shape(patch.shape, dtype), Shape(shape, dtype)]), x, patch)
    assert_equal(got, [x[window], want])


@pytest.mark.parametrize(
    ("shape", "dtype", "rows", "step"),
    [((48, 128), F32, 3, 3), ((48, 300), F32, 1, 1), ((48, 300), BF16, 16, 16), ((48, 128), BF16, 8, 8)],
)
def test_dynamic_rows(shape, dtype, rows, step):
    def kernel(x, out):
        @pl.loop(0, shape[0] // step)
        def _(i):
            out[pl.ds(pl.multiple_of(shape[0] - rows - i * step, step), rows)] = x[pl.ds(i * step, rows)]

    x = whole(shape, dtype, 0, 200)
    got, _ = simulate(pl.pallas_call(kernel, Shape(shape, dtype)), x)
    assert_equal(got, x.reshape(-1, rows, shape[1])[::-1].reshape(shape))


def test_accesses_through_different_registers_keep_their_order():
    def kernel(index, x, out):
        out[...] = x[...]
        out[index[0]] = out[index[1]] + 1
        out[index[2]] += out[1]

    x = whole((3, 8, 128))
    got, _ = simulate(
        pl.pallas_call(kernel, Shape(x.shape, F32), in_specs=[SMEM, VMEM]), np.array([1, 2, 1], I32), x
    )
    assert_equal(got, np.stack([x[0], 2 * x[2] + 2, x[2]]))


def test_strided_and_masked_access():
    def kernel(x, out):
        out[...] = x[...]
        out[pl.ds(1, 12, stride=3), :] = x[pl.ds(0, 12, stride=2), :]
        pltpu.store(out, -out[...], mask=x[...] > 2)

    x = whole((40, 128))
    want = x.copy()
    want[1:37:3] = x[0:24:2]
    assert_equal(simulate(pl.pallas_call(kernel, Shape(x.shape, F32)), x)[0], np.where(x > 2, -want, want))


@pytest.mark.parametrize("count", [0, 1, 5])
def test_control_flow_carries_vectors_and_masks(count):
    def compute(n, x):
        def step(state):
            i, value, mask = state
            value = lax.switch(
                i % 3, [lambda v: v + 1, lambda v: v.T.T * 2, lambda v: jnp.where(mask > 0, v, -v)], value
            )
            return i + 1, value, (value > 0).astype(I32)

        positive = x > 0
        _, value, _ = lax.while_loop(lambda state: state[0] < n, step, (0, x, positive.astype(I32)))
        return lax.fori_loop(0, n, lambda _, v: jnp.where(positive, v + 1, v), value)

    def kernel(n, x, out):
        out[...] = compute(n[0], x[...])

    x = whole((200, 256))
    got, _ = simulate(
        pl.pallas_call(kernel, Shape(x.shape, F32), in_specs=[SMEM, VMEM]), np.array([count], I32), x
    )
    assert_equal(got, jax.jit(compute)(count, x))


def copy_kernel(x, out):
    out[...] = x[...]


@pytest.mark.parametrize("buffers", [1, 2])
@pytest.mark.parametrize("dtype", TYPES)
def test_edge_blocks_move_only_what_exists(dtype, buffers):
    x = whole((150, 301), dtype)
    spec = pl.BlockSpec((64, 128), lambda i, j: (i, j), pipeline_mode=pl.Buffered(buffers))
    got, report = simulate(
        pl.pallas_call(copy_kernel, Shape(x.shape, dtype), grid=(3, 3), in_specs=[spec], out_specs=spec), x
    )
    assert_equal(got, x)
    assert report.hbm.read_bytes == report.hbm.written_bytes == x.size * jax.dtypes.itemsize_bits(dtype) // 8
    assert [buffer.copies for buffer in report.vmem.buffers] == [buffers, buffers]


def test_a_block_that_does_not_move_is_copied_once():
    def kernel(x, bias, out):
        out[...] = jnp.where(pl.program_id(1) == 0, bias[...], out[...]) + x[...]

    x, bias = whole((32, 512)), whole((32, 128), seed=1)
    row = pl.BlockSpec((8, 128), lambda i, j: (i, 0))
    call = pl.pallas_call(
        kernel,
        Shape(bias.shape, F32),
        grid=(4, 4),
        in_specs=[pl.BlockSpec((8, 128), lambda i, j: (i, j)), row],
        out_specs=row,
    )
    got, report = simulate(call, x, bias)
    assert_equal(got, bias + x.reshape(32, 4, 128).sum(1))
    assert (report.hbm.read_bytes, report.hbm.written_bytes) == (x.nbytes + bias.nbytes, bias.nbytes)


def test_element_windows_overlap_and_reach_into_padding():
    def kernel(x, out):
        out[...] = x[8:16] + jnp.where(pl.program_id(0) == 0, 0, x[:8])

    x = whole((32, 128))
    window = pl.BlockSpec((pl.Element(16, (8, 0)), pl.Element(128)), lambda i: (8 * i, 0))
    call = pl.pallas_call(
        kernel,
        Shape(x.shape, F32),
        grid=(4,),
        in_specs=[window],
        out_specs=pl.BlockSpec((8, 128), lambda i: (i, 0)),
    )
    assert_equal(simulate(call, x)[0], x + np.concatenate([np.zeros((8, 128)), x[:-8]]))


@pytest.mark.parametrize("steps", [0, 3])
def test_a_dynamic_grid_over_an_aliased_array(steps):
    def kernel(x, out):
        out[...] = x[...] + pl.num_programs(0)

    def call(n, x):
        spec = pl.BlockSpec((8, 128), lambda i: (i, 0))
        return pl.pallas_call(
            kernel,
            Shape(x.shape, I32),
            grid=(n,),
            in_specs=[spec],
            out_specs=spec,
            input_output_aliases={0: 0},
        )(x)

    x = whole((40, 128), I32)
    before = x.copy()
    got, report = simulate(call, np.int32(steps), x)
    assert_equal([got, x], [x + steps * (np.arange(40) < 8 * steps)[:, None], before])
    assert estimate(call, np.int32(steps), Shape(x.shape, I32)).cycles == report.cycles


def test_copies_between_all_memories_and_scoped_buffers():
    def kernel(index, x, out):
        def scoped(scalars, rows, sem):
            pltpu.sync_copy(index, scalars)
            pltpu.async_copy(x.at[scalars[1], pl.ds(16, 16)], rows, sem).wait()
            rows[...] *= 2
            pltpu.sync_copy(rows, out.at[:, pl.ds(0, 256)])

        pl.run_scoped(scoped, pltpu.SMEM((2,), I32), pltpu.VMEM((16, 256), BF16), pltpu.SemaphoreType.DMA)

    x, index = whole((4, 32, 256), BF16), np.array([0, 3], I32)
    call = pl.pallas_call(kernel, Shape((16, 256), BF16), in_specs=[HBM, HBM], out_specs=HBM)
    got, report = simulate(call, index, x)
    assert_equal(got, x[3, 16:] * 2)
    assert estimate(call, index, Shape(x.shape, BF16)).cycles == report.cycles


def test_semaphores_count():
    def kernel(out, sem):
        pl.semaphore_signal(sem, 5)
        pl.semaphore_wait(sem, 2)
        out[0] = pl.semaphore_read(sem)
        pl.semaphore_wait(sem, 3)

    call = pl.pallas_call(
        kernel, Shape((1,), I32), out_specs=SMEM, scratch_shapes=[pltpu.SemaphoreType.REGULAR]
    )
    assert simulate(call)[0] == 3


@pytest.mark.parametrize(
    ("rows", "start", "phrase"),
    [(8, 64, "out of bounds"), (1, -1, "out of bounds"), (8, 4, "not a multiple of 8")],
)
def test_a_bad_index_faults_with_its_line(rows, start, phrase):
    def kernel(index, x, out):
        out[...] = x[pl.ds(pl.multiple_of(index[0], rows), rows), :]

    call = pl.pallas_call(kernel, Shape((rows, 256), F32), in_specs=[SMEM, VMEM])
    with pytest.raises(tpusim.KernelFault, match=rf"(?s){phrase}.*test_memory.py:\d+"):
        simulate(call, np.array([start], I32), whole((64, 256)))


def test_a_block_index_past_the_end_faults():
    spec = pl.BlockSpec((8, 128), lambda i: (i, 0))
    call = pl.pallas_call(copy_kernel, Shape((32, 128), F32), grid=(4,), in_specs=[spec], out_specs=spec)
    with pytest.raises(tpusim.KernelFault, match=r"out of bounds.*in0\[24:"):
        simulate(call, whole((20, 128)))


def test_buffers_that_cannot_fit_are_refused():
    big = Shape((2048, 2048), F32)
    with pytest.raises(tpusim.CompileError, match="vmem_limit_bytes") as refusal:
        estimate(pl.pallas_call(copy_kernel, big), big)
    assert refusal.value.code == "E1001"
    raised = pl.pallas_call(copy_kernel, big, compiler_params=pltpu.CompilerParams(vmem_limit_bytes=40 << 20))
    assert estimate(raised, big).vmem.peak_bytes == 32 << 20


def test_scopes_that_take_turns_count_once_in_the_peak():
    def kernel(x, out):
        def through(scratch):
            scratch[:8] = x[...]
            out[...] = scratch[:8]

        for rows in 256, 1024, 512:
            pl.run_scoped(through, pltpu.VMEM((rows, 128), F32))

    x = Shape((8, 128), F32)
    vmem = estimate(pl.pallas_call(kernel, x), x).vmem
    assert [buffer.bytes // 512 for buffer in vmem.buffers if not buffer.at_peak] == [256, 512]
    assert vmem.peak_bytes == (8 + 8 + 1024) * 512
