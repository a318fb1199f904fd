"""What subcores do with the memory and the semaphores of other kinds of core."""

import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

import tpusim
from tests.subcores import LANES, every_width, on_subcores, on_vectors, vector_mesh
from tests.support import BF16, F32, I32, Shape, assert_equal, estimate, run_kernel, simulate, whole

on_newest_jax = pytest.mark.skipif(jax.__version_info__ < (0, 12, 2), reason="needs JAX 0.12.2")
TABLE, ROWS, WEIGHTS = whole((300, 128)), whole((64,), I32, 0, 300), whole((128, 128), BF16)


def tensor_core_mesh():
    make = getattr(pltpu, "TensorCoreMesh" if jax.__version_info__ >= (0, 11) else "create_tensorcore_mesh")
    return make(axis_name="tc", num_cores=1)


def test_a_subcore_starts_a_copy_that_the_tensorcores_next_kernel_awaits():
    def call(x):
        tensor_core = tensor_core_mesh()

        def start(x, buffer, landed, sent):
            pltpu.async_remote_copy(x, buffer, sent, landed, device_id={"tc": 0}).wait_send()

        def finish(x, buffer, landed):
            pltpu.make_async_copy(x, buffer, landed).wait()
            buffer[...] += 1

        out = pltpu.VMEM(x.shape, x.dtype) @ tensor_core, pltpu.SemaphoreType.DMA(()) @ tensor_core
        scalars = plsc.ScalarSubcoreMesh(axis_name="core", num_cores=1)
        started = pl.kernel(start, out_type=out, mesh=scalars, scratch_types=[pltpu.SemaphoreType.DMA(())])(x)
        buffer = jax.new_ref(started[0], memory_space=pltpu.VMEM @ tensor_core)
        landed = jax.new_ref(started[1], memory_space=pltpu.SEMAPHORE @ tensor_core)
        pl.kernel(finish, mesh=tensor_core)(x, buffer, landed)
        return jax.freeze(buffer)

    with tpusim.device("v6e") as tpu:
        assert_equal(jax.jit(call)(TABLE[:16]), TABLE[:16] + 1)
    assert [report.warnings for report in tpu.reports] == [[], []]


def lookup_and_project(table, rows, weights, waits=True, buffer_rows=64):
    """Four subcores gather rows into the TensorCore's VMEM, and it multiplies them."""
    tensor_core = tensor_core_mesh()
    buffer = pl.empty_ref_like(pltpu.VMEM((buffer_rows, 128), F32) @ tensor_core)
    ready = pl.empty_ref_like(pltpu.SemaphoreType.REGULAR(()) @ tensor_core)

    def gather(table, rows, _weights, _out):
        def run(wanted, found):
            part = pl.ds(16 * (2 * lax.axis_index("core") + lax.axis_index("subcore")), 16)
            pltpu.sync_copy(rows.at[part], wanted)
            pltpu.sync_copy(table.at[wanted], found)
            found[...] += jnp.ones(found.shape, F32)
            pltpu.sync_copy(found, buffer.at[part])

        pl.run_scoped(run, pltpu.VMEM((16,), I32), pltpu.VMEM((16, 128), F32))
        pl.semaphore_signal(ready, device_id={"tc": 0})

    def project(_table, _rows, weights, out):
        def run(own, product):
            pltpu.sync_copy(weights, own)
            pl.semaphore_wait(ready, 4 if waits else 3)
            found = buffer[:64].astype(BF16)
            product[...] = jnp.dot(found, own[...], preferred_element_type=F32) + jnp.ones((64, 128), F32)
            pltpu.sync_copy(product, out)
            pl.semaphore_wait(ready, 0 if waits else 1)

        pl.run_scoped(run, pltpu.VMEM(weights.shape, BF16), pltpu.VMEM(out.shape, F32))

    meshes = [vector_mesh(2, 2), tensor_core]
    return pl.kernel([gather, project], mesh=meshes, out_type=Shape((64, 128), F32))(table, rows, weights)


PROJECTED = (TABLE[ROWS] + 1) @ WEIGHTS.astype(F32) + 1


@on_newest_jax
@pytest.mark.parametrize("device", LANES)
def test_subcores_feed_the_tensorcore_in_one_kernel(device):
    got, report = simulate(lookup_and_project, TABLE, ROWS, WEIGHTS, device=device)
    assert_equal(got, PROJECTED)
    assert not report.warnings
    assert report.hbm.read_bytes == ROWS.nbytes + WEIGHTS.nbytes + got.nbytes
    assert "a TensorCore and 4 subcores" in str(report)
    shapes = Shape(TABLE.shape, F32), ROWS, Shape(WEIGHTS.shape, BF16)
    assert estimate(lookup_and_project, *shapes, device=device).cycles == report.cycles


@on_newest_jax
def test_the_tensorcore_races_with_a_subcore_that_it_has_not_heard_from():
    with pytest.raises(tpusim.KernelFault, match="data race"):
        simulate(lambda *args: lookup_and_project(*args, waits=False), TABLE, ROWS, WEIGHTS, device="7x")


@on_newest_jax
def test_the_tensorcores_buffers_must_fit_in_its_own_vmem():
    def with_rows(rows):
        return estimate(
            lambda *args: lookup_and_project(*args, True, rows), TABLE, ROWS, WEIGHTS, device="7x"
        )

    assert with_rows(4096).vmem.peak_bytes > 4096 * 512
    with pytest.raises(tpusim.CompileError, match="E1001"):
        with_rows(1 << 18)


@on_newest_jax
def test_such_a_kernel_holds_up_the_tensorcore_in_a_whole_program():
    profile = tpusim.profile(lookup_and_project, TABLE, ROWS, WEIGHTS, values=True, device="v6e")
    assert_equal(profile.outputs, PROJECTED)
    assert not any(operation.on_sparse_cores for operation in profile.operations)


def hand_over(x, waits=True):
    """The TensorCore doubles `x` in its VMEM, and a subcore copies that out."""
    tensor_core, vectors = tensor_core_mesh(), vector_mesh()

    def double(x, _out, buffer, ready):
        pltpu.sync_copy(x, buffer)
        if not waits:
            pl.semaphore_signal(ready, device_id={"core": 0, "subcore": 0})
        buffer[...] *= 2
        if waits:
            pl.semaphore_signal(ready, device_id={"core": 0, "subcore": 0})

    def drain(_x, out, buffer, ready):
        pl.semaphore_wait(ready)
        pltpu.sync_copy(buffer, out)

    shared = pltpu.VMEM(x.shape, F32) @ tensor_core, pltpu.SemaphoreType.REGULAR(()) @ vectors
    return pl.kernel([double, drain], mesh=[tensor_core, vectors], out_type=(Shape(x.shape, F32), *shared))(
        x
    )[:2]


@on_newest_jax
def test_a_subcore_reads_what_the_tensorcore_stored_before_its_signal():
    x = whole((16, 128))
    got, report = simulate(hand_over, x, device="v6e")
    assert_equal(got, (2 * x, 2 * x))
    assert not report.warnings
    with pytest.raises(
        tpusim.KernelFault, match=r"data race: a copy.* reads out1.*the TensorCore.*writing it"
    ):
        simulate(lambda x: hand_over(x, waits=False), x, device="v6e")


@on_newest_jax
def test_every_stage_and_the_listing_of_such_a_kernel_run_alike(tmp_path):
    x = whole((16, 128))
    (tmp_path / "k.mlir").write_text(tpusim.lower(hand_over, x, device="7x"))

    def cycles_of(path, *flags):
        return json.loads(run_kernel(path, "--device", "7x", "--json", "-", *flags).stdout)["reports"][0][
            "cycles"
        ]

    want = cycles_of(tmp_path / "k.mlir", "--dump-passes", tmp_path / "stages", "--html", tmp_path / "k.html")
    assert want == simulate(hand_over, x, device="7x")[1].cycles
    assert {cycles_of(stage) for stage in (tmp_path / "stages").iterdir()} == {want}


def push_rows(x, waits_for_read=True, waits_for_write=True):
    """Sends each row out through one buffer, and then reads the first back over the last."""

    def kernel(x, out, own, read):
        for row in range(4):
            pltpu.sync_copy(x.at[row], own)
            push = pltpu.async_copy(own, out.at[row], src_sem=read if waits_for_read else None)
            if waits_for_read:
                push.wait_read()
        if waits_for_write:
            push.wait_write()
        pltpu.sync_copy(out.at[0], own)
        pltpu.async_copy(own, out.at[4])

    scratch = pltpu.VMEM((128,), F32), pltpu.SemaphoreType.DMA
    return on_subcores(kernel, Shape((5, 128), F32), scratch)(x)


@on_newest_jax
@pytest.mark.parametrize("device", LANES)
def test_a_push_is_awaited_by_its_source_and_by_a_fence(device):
    x = whole((4, 128))
    got, report = simulate(push_rows, x, device=device)
    assert_equal(got, x[[0, 1, 2, 3, 0]])
    assert not report.warnings
    with pytest.raises(tpusim.KernelFault, match=r"data race.*reads out0.*writing out0"):
        simulate(lambda x: push_rows(x, waits_for_write=False), x, device=device)


@on_newest_jax
def test_vector_subcores_push_into_their_scalar_subcores_smem():
    def call(x):
        vectors, scalars = vector_mesh(2, 2), plsc.ScalarSubcoreMesh(axis_name="core", num_cores=2)

        def push(x, _out, own, words, ready):
            subcore = lax.axis_index("subcore")
            pltpu.sync_copy(x.at[lax.axis_index("core"), subcore], own)
            pltpu.async_copy(own, words.at[subcore]).wait()
            pl.semaphore_signal(ready)

        def add(_x, out, _own, words, ready):
            pl.semaphore_wait(ready, 2)
            words[0, 0] += words[1, 5]
            pltpu.sync_copy(words, out.at[lax.axis_index("core")])

        scratch = (
            pltpu.VMEM((128,), I32) @ vectors,
            pltpu.SMEM((2, 128), I32) @ scalars,
            pltpu.SemaphoreType.REGULAR(()) @ scalars,
        )
        return pl.kernel(
            [push, add], mesh=[vectors, scalars], out_type=Shape(x.shape, I32), scratch_types=scratch
        )(x)

    x = whole((2, 2, 128), I32, 1, 99)
    got, report = simulate(call, x, device="7x")
    assert_equal(got, jnp.asarray(x).at[:, 0, 0].add(x[:, 1, 5]))
    assert not report.warnings


def scale_stripes(x, meets=(True, True), rows=4):
    """The first subcore fills shared VMEM and drains it. In between, each scales its own stripe."""

    def kernel(x, out, shared):
        core, subcore = lax.axis_index("core"), lax.axis_index("subcore")
        pl.when(subcore == 0)(lambda: pltpu.sync_copy(x.at[core, :rows], shared.at[:rows]))
        if meets[0]:
            plsc.subcore_barrier()
        own = plsc.slice_subcore_vmem_from_shared(shared)
        own[...] *= subcore + 2
        if meets[1]:
            plsc.subcore_barrier()
        pl.when(subcore == 0)(lambda: pltpu.sync_copy(shared, out.at[core]))

    return on_subcores(kernel, Shape(x.shape, I32), [pltpu.VMEM_SHARED(x.shape[1:], I32)], 2, 16)(x)


@on_newest_jax
def test_a_subcore_loads_and_stores_in_its_stripe_of_shared_vmem():
    x = whole((2, 4, 128), I32, 1, 99)
    got, report = simulate(scale_stripes, x, device="v6e")
    assert_equal(got, x * np.repeat(np.arange(2, 18), 8))
    assert not report.warnings
    assert estimate(scale_stripes, Shape(x.shape, I32), device="v6e").cycles == report.cycles
    for meets in (False, True), (True, False):
        with pytest.raises(tpusim.KernelFault, match="data race"):
            simulate(functools.partial(scale_stripes, meets=meets), x, device="v6e")
    with pytest.warns(tpusim.KernelWarning, match="256 of the 1024 elements of out0 are undefined"):
        simulate(functools.partial(scale_stripes, rows=3), x, device="v6e")


@on_newest_jax
@every_width
@pytest.mark.parametrize("start", [(0, 0), (1, 7), (9, 99)])
def test_a_dynamic_slice_of_a_vector(device, start):
    x, starts = whole((4, 40), I32, -99, 99), np.resize(np.array(start, np.int32), LANES[device])
    part = lambda x, starts: lax.dynamic_slice(x, (starts[0], starts[1]), (2, 20))  # noqa: E731
    assert_equal(on_vectors(part, part(x, starts), x, starts, device=device), part(x, starts))


def test_a_semaphore_made_outside_a_kernel_starts_at_zero_and_keeps_its_count():
    def call(x, waits):
        mesh = tensor_core_mesh()
        flags = jax.new_ref(pl.empty_like(pltpu.SemaphoreType.REGULAR((2,))), memory_space=pltpu.SEMAPHORE)
        pl.kernel(lambda: pl.semaphore_signal(flags.at[1], 3), mesh=mesh)()

        def finish(x, out):
            pl.semaphore_wait(flags.at[waits], 3)
            pltpu.sync_copy(x, out)

        return pl.kernel(finish, out_type=Shape(x.shape, x.dtype), mesh=mesh)(x)

    with tpusim.device("v6e"):
        assert_equal(jax.jit(call, static_argnums=1)(TABLE, 1), TABLE)
    with pytest.raises(tpusim.KernelFault, match="deadlock"), tpusim.device("v6e"):
        jax.block_until_ready(jax.jit(call, static_argnums=1)(TABLE, 0))
