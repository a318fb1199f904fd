"""Kernels on SparseCores: their values against NumPy, their verdicts, and what their cycles follow."""

import functools
import json
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

import tpusim
from tests.subcores import LANES, every_width, in_vmem, on_subcores, on_vectors, vector_mesh
from tests.support import BF16, F32, I32, Shape, assert_equal, estimate, run_kernel, simulate, what_if, whole


def carry_around_a_loop(x):
    total = lax.fori_loop(0, 3, lambda i, total: total * 2 + i, x)
    return lax.cond(x[0, 0] > 0, lambda: total, lambda: -total)


@every_width
@pytest.mark.parametrize("dtype", [F32, BF16, I32, jnp.int16])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.where(x > 1, x * x, -x),
        lambda x: x.reshape(8, 20),
        lambda x: jnp.concatenate([x[1:, 3:], x[:3, :5]], 1),
        lambda x: jnp.broadcast_to(x[2:3], (6, 40)) + x[:1, 7:8],
    ],
)
def test_vectors_of_any_shape(function, dtype, device):
    x = whole((4, 40), dtype)
    assert_equal(on_vectors(function, function(x), x, device=device), function(x))


@every_width
def test_a_loop_and_a_branch_carry_several_vregs(device):
    x = whole((2, 40), I32)
    assert_equal(on_vectors(carry_around_a_loop, x, x, device=device), carry_around_a_loop(x))


@every_width
@pytest.mark.parametrize("axis", [0, 1])
def test_a_gather_within_a_vector(device, axis):
    x, indices = whole((8, 40)), whole((8, 40), I32, 0, (8, 40)[axis])
    pick = lambda x, indices: jnp.take_along_axis(x, indices, axis, mode="promise_in_bounds")  # noqa: E731
    assert_equal(on_vectors(pick, x, x, indices, device=device), pick(x, indices))


@every_width
@pytest.mark.parametrize("narrow", [jnp.int8, jnp.int16])
def test_bitcasts_keep_the_bytes_in_order(device, narrow):
    words = whole((LANES[device],), I32, -(2**24), 2**24) * 113
    for x, want in (words, words.view(narrow)), (words.view(narrow), words):
        bitcast = functools.partial(plsc.bitcast, dtype=want.dtype)
        assert_equal(on_vectors(bitcast, want, x, device=device, needs_layout_passes=False), want)


@every_width
@pytest.mark.parametrize("form", list(plsc.PackFormat))
def test_packing_rounds_and_unpacking_keeps_the_order(device, form):
    a, b = whole((LANES[device],)) / 3, whole((LANES[device],), seed=1) / 7
    there_and_back = lambda a, b: plsc.unpack(plsc.pack(a, b, format=form), format=form)  # noqa: E731
    got = on_vectors(there_and_back, (a, b), a, b, device=device, needs_layout_passes=False)
    assert_equal(got, (a.astype(BF16), b.astype(BF16)))


@every_width
@pytest.mark.parametrize("dtype", [I32, F32])
def test_scans_and_sorts_of_random_lanes(device, dtype):
    lanes = LANES[device]

    def scans(x, flags):
        mask = flags > 0
        return (
            plsc.cumsum(x, mask=mask),
            plsc.cummax(x),
            *plsc.scan_count(x, mask),
            *plsc.sort_key_val(x, jnp.arange(lanes), mask=mask, descending=True),
            plsc.all_reduce_population_count(mask),
            plsc.all_reduce_ffs(mask),
        )

    for seed in range(4):
        x, mask = whole((lanes,), dtype, seed=seed), whole((lanes,), I32, 0, 4, seed) > 2 * (seed % 2)
        is_same = (x == x[:, None]) & mask & mask[:, None]
        order = np.argsort(np.where(mask, -x, 99), kind="stable")
        counts = np.tril(is_same, -1).sum(1) + 1, mask & ~np.triu(is_same, 1).any(1)
        first = np.append(mask, True).argmax()
        want = [np.cumsum(x * mask), np.maximum.accumulate(x), *counts, x[order], order, mask[order]]
        want = [
            np.asarray(part, np.int32) for part in (*want, np.full(lanes, mask.sum()), np.full(lanes, first))
        ]
        assert_equal(
            on_vectors(scans, want, x, mask.astype(I32), device=device, needs_layout_passes=False), want
        )


@every_width
@pytest.mark.parametrize("dtype", [I32, F32])
@pytest.mark.parametrize(
    "function",
    [
        jnp.sort,
        jnp.flip,
        jnp.cumsum,
        lambda x: x - x.max() + 2 * x.min() + 3 * x.sum(),
        lambda x: lax.sort((x, jnp.arange(len(x))), num_keys=1),
    ],
)
def test_the_functions_of_lax_on_one_vreg(function, dtype, device):
    # The chip takes integers as unsigned, which early releases of JAX do not make up for.
    lowest = -50 if dtype == F32 or jax.__version_info__ >= (0, 12, 2) else 0
    x = jnp.asarray(whole((LANES[device],), dtype, lowest, 50))
    assert_equal(on_vectors(function, function(x), x, device=device, needs_layout_passes=False), function(x))


@every_width
def test_a_parallel_loop_expands_rows_and_prints(device, capfd):
    lanes = LANES[device]

    def body(x, out):
        own = jax.empty_ref(jax.core.ShapedArray(x.shape, I32), memory_space=pltpu.VMEM)

        @plsc.parallel_loop(0, 4, unroll=2)
        def _(row):
            own[row] = plsc.load_expanded(x.at[row], mask=jnp.arange(lanes) % 2 == 1)

        for row in range(4):
            out[row] = own[row]
        pl.debug_print("last row", out[3])

    x = whole((4, lanes), I32, 100, 200)
    got, _ = simulate(in_vmem(body, Shape(x.shape, I32), needs_layout_passes=False), x, device=device)
    assert_equal(got[:, 1::2], x[:, : lanes // 2])
    assert str(x[3, 0]) in capfd.readouterr().err


@every_width
def test_indexed_and_compressed_accesses(device):
    lanes = LANES[device]
    table, rows, columns = (
        whole((4, 3 * lanes), I32, -99, 99),
        whole((lanes,), I32, 0, 4),
        whole((lanes,), I32, 0, 3),
    )

    def body(table, rows, columns, counts, packed):
        mask = rows[...] != 1
        picked = plsc.load_gather(table, [rows[...], columns[...] * 5])
        counts[...] = packed[pl.ds(0, lanes)] = packed[pl.ds(lanes, lanes)] = jnp.zeros(lanes, I32)
        plsc.addupdate_scatter(counts, [columns[...]], picked, mask=mask)
        plsc.store_compressed(packed.at[pl.ds(3, lanes)], picked, mask=mask)

    out = Shape((lanes,), I32), Shape((2 * lanes,), I32)
    got, _ = simulate(in_vmem(body, out, needs_layout_passes=False), table, rows, columns, device=device)
    kept = table[rows, columns * 5][rows != 1]
    assert_equal(
        got, (np.bincount(columns[rows != 1], kept, lanes), np.pad(kept, (3, 2 * lanes - 3 - len(kept))))
    )


def test_what_a_loop_does_not_change_is_computed_before_it():
    def body(x, weights, out):
        factors = weights[...]

        @pl.loop(0, 64)
        def _(row):
            out[row] = x[row] * factors[3]

    x, weights = whole((64, 16)), whole((16,), F32, 2, 9)
    got, report = simulate(in_vmem(body, Shape(x.shape, F32)), x, weights, device="7x")
    assert_equal(got, x * weights[3])
    assert (report.instructions["vperm.lane"], report.instructions["vmul"]) == (1, 64)


def test_a_reference_in_another_width_pairs_its_rows():
    x = whole((4, 16), jnp.int16, 0, 99)

    def body(x, out):
        out[...] = x.bitcast(I32)[...]

    got, _ = simulate(in_vmem(body, Shape((2, 16), I32)), x, device="7x")
    assert_equal(got, x[0::2].astype(I32) + (x[1::2].astype(I32) << 16))


def lookup(table, rows, subcores=16, waits=True):
    share = len(rows) // (2 * subcores)

    def kernel(table, rows, out, wanted, found, landed):
        part = pl.ds((lax.axis_index("core") * subcores + lax.axis_index("subcore")) * share, share)
        pltpu.sync_copy(rows.at[part], wanted)
        copy = pltpu.async_copy(table.at[wanted], found, landed)
        if waits:
            copy.wait()
        pltpu.sync_copy(found, out.at[part])
        if not waits:
            copy.wait()

    scratch = pltpu.VMEM((share,), I32), pltpu.VMEM((share, 128), table.dtype), pltpu.SemaphoreType.DMA
    return on_subcores(kernel, Shape((len(rows), 128), table.dtype), scratch, 2, subcores)(table, rows)


TABLE, ROWS = whole((300, 128)), whole((640,), I32, 0, 300)


@pytest.mark.parametrize("device", LANES)
def test_a_lookup_and_its_report(device):
    got, report = simulate(lookup, TABLE, ROWS, device=device)
    assert_equal(got, TABLE[ROWS])
    assert (report.hbm.read_bytes, report.hbm.written_bytes) == (got.nbytes + ROWS.nbytes, got.nbytes)
    assert (report.sparse_cores, report.cores_per_chip, report.accuracy) == (2, 32, None)
    assert "not been checked against a chip" in str(report)
    assert estimate(lookup, Shape(TABLE.shape, F32), ROWS, device=device).cycles == report.cycles


def test_the_rows_of_a_gather_need_their_values():
    with pytest.raises(tpusim.InputError, match=r"args\[1\]"):
        estimate(lookup, TABLE, Shape(ROWS.shape, I32), device="v6e")


def test_subcores_share_the_work_and_hbm(tmp_path):
    one, sixteen = (estimate(lambda *args: lookup(*args, n), TABLE, ROWS, device="v6e") for n in (1, 16))  # noqa: B023
    assert sixteen.cycles < one.cycles / 2
    slow = what_if(tmp_path, "[dma]\nread_gb_per_s = 10\nmixed_gb_per_s = 10", "v6e")
    assert estimate(lookup, TABLE, ROWS, device=slow).time_us > sixteen.hbm.read_bytes / 10e3


def test_a_what_if_chip_tells_jax_its_lanes(tmp_path):
    with tpusim.device(what_if(tmp_path, "[sparse_core]\nlanes = 16", "v6e")):
        assert plsc.get_sparse_core_info().num_lanes == 16


def histogram(items, meets=True):
    """Every subcore adds its items into shared memory, and counts itself in the first one's SMEM."""

    def kernel(items, out, turns, own, ones, shared, counter):
        subcore = lax.axis_index("subcore")
        ones[...] = jnp.zeros_like(ones)
        counter[0] = 0
        pltpu.sync_copy(ones, shared)
        plsc.subcore_barrier()
        ones[...] = jnp.ones_like(ones)
        pltpu.sync_copy(items.at[subcore], own)
        pltpu.sync_copy(ones, shared.at[plsc.Indices(own, ignored_value=7)], add=True)
        own[...] = jnp.full(own.shape, plsc.fetch_and_add(counter.at[0], 1, subcore_id=0))
        pltpu.sync_copy(own, turns.at[subcore])
        if meets:
            plsc.subcore_barrier()
        pltpu.sync_copy(shared, out)

    scratch = *[pltpu.VMEM((32,), I32)] * 2, pltpu.VMEM_SHARED((32,), I32), pltpu.SMEM((1,), I32)
    return on_subcores(kernel, (Shape((32,), I32), Shape(items.shape, I32)), scratch, 1, len(items))(items)


def test_shared_memory_barriers_and_atomics():
    items = whole((16, 32), I32, 0, 32)
    (counts, turns), report = simulate(histogram, items, device="v6e")
    assert_equal(counts, np.bincount(items[items != 7], minlength=32))
    assert sorted(turns[:, 0]) == [*range(16)]
    assert not report.warnings
    with pytest.raises(tpusim.KernelFault, match=r"data race.*SparseCore 0, subcore"):
        simulate(lambda items: histogram(items, meets=False), items, device="v6e")


def test_scalar_and_vector_subcores_work_together():
    def call(x):
        vectors, scalars = vector_mesh(2, 4), plsc.ScalarSubcoreMesh(axis_name="core", num_cores=2)

        def fetch(x, _out, shared, ready):
            pltpu.sync_copy(x.at[lax.axis_index("core")], shared)
            for subcore in range(4):
                pl.semaphore_signal(ready, device_id={"subcore": subcore})

        def spread(_x, out, shared, ready):
            pl.semaphore_wait(ready)
            pltpu.sync_copy(shared, out.at[lax.axis_index("core"), lax.axis_index("subcore")])

        scratch = pltpu.VMEM_SHARED((128,), F32), pltpu.SemaphoreType.REGULAR(()) @ vectors
        return pl.kernel(
            [spread, fetch], mesh=[vectors, scalars], out_type=Shape((2, 4, 128), F32), scratch_types=scratch
        )(x)

    x = whole((2, 128))
    got, report = simulate(call, x, device="7x")
    assert_equal(got, np.repeat(x[:, None], 4, 1))
    assert report.cores_per_chip == 10


def test_a_subcores_copies_land_in_order():
    def kernel(x, out, own, landed):
        copies = [pltpu.async_copy(x.at[row], own.at[row], landed) for row in range(4)]
        for row, copy in enumerate(copies):
            copy.wait()
            pltpu.sync_copy(own.at[row], out.at[row])

    x = whole((4, 128))
    function = on_subcores(kernel, Shape(x.shape, F32), (pltpu.VMEM(x.shape, F32), pltpu.SemaphoreType.DMA))
    assert_equal(simulate(function, x, device="v6e")[0], x)


def test_faults_of_a_gather():
    with pytest.raises(tpusim.KernelFault, match="data race"):
        simulate(lambda *args: lookup(*args, waits=False), TABLE, ROWS, device="v6e")
    with pytest.raises(tpusim.KernelFault, match=r"out of bounds: index \d+ of a gather is 3\d\d"):
        simulate(lookup, TABLE, ROWS + 50, device="v6e")


@pytest.mark.parametrize("is_kept", [False, True])
def test_a_load_past_the_end_matters_only_if_its_value_does(is_kept):
    def body(x, indices, out):
        picked = plsc.load_gather(x, [indices[...]])
        out[...] = picked if is_kept else jnp.where(indices[...] < 8, picked, 0)

    x, indices = whole((8,)), np.arange(4, 12, dtype=np.int32)
    function = in_vmem(body, Shape((8,), F32), needs_layout_passes=False)
    if not is_kept:
        return assert_equal(simulate(function, x, indices, device="v6e")[0], np.pad(x[4:], (0, 4)))
    with pytest.raises(tpusim.KernelFault, match="out of bounds: a vector subcore reads element 8"):
        simulate(function, x, indices, device="v6e")


def test_a_store_past_the_end_faults():
    def body(indices, out):
        plsc.store_scatter(out, [indices[...]], indices[...])

    with pytest.raises(tpusim.KernelFault, match="out of bounds: a store names element 8"):
        simulate(
            in_vmem(body, Shape((8,), I32), needs_layout_passes=False),
            np.arange(1, 9, dtype=np.int32),
            device="v6e",
        )


def test_undefined_lanes_are_followed_through_a_scan():
    def body(x, out):
        plsc.store_compressed(out.at[...], x[...], mask=jnp.arange(8) < 5)
        out[...] = plsc.cumsum(out[...])

    with warnings.catch_warnings(action="ignore", category=tpusim.KernelWarning):
        _, report = simulate(
            in_vmem(body, Shape((8,), F32), needs_layout_passes=False), whole((8,)), device="v6e"
        )
    assert "3 of the 8 elements of out0 are undefined, the first at [5]" in report.warnings[0].message


def test_refusals():
    with pytest.raises(tpusim.CompileError, match="subcore_vmem") as refusal:
        estimate(lambda *args: lookup(*args, 1), TABLE, np.tile(ROWS, 2), device="v6e")
    assert refusal.value.code == "E3000"

    def kernel(x, out):
        pltpu.sync_copy(x.at[:, pl.ds(0, 1440)], out)

    x, out = Shape((8, 2880), F32), Shape((8, 1440), F32)
    with pytest.raises(tpusim.CompileError, match="must be a multiple of 128"):
        estimate(on_subcores(kernel, out, use_tc_tiling_on_sc=True), x, device="v6e")
    assert estimate(on_subcores(kernel, out, use_tc_tiling_on_sc=False), x, device="v6e").cycles > 0


def test_every_stage_and_the_listing_run_alike(tmp_path):
    items = whole((4, 32), I32, 0, 32)
    (tmp_path / "k.mlir").write_text(tpusim.lower(histogram, items, device="7x"))
    np.save(tmp_path / "items.npy", items)

    def cycles_of(path, *flags):
        done = run_kernel(path, "--device", "7x", "--input", tmp_path / "items.npy", "--json", "-", *flags)
        return json.loads(done.stdout)["reports"][0]["cycles"]

    want = cycles_of(tmp_path / "k.mlir", "--dump-passes", tmp_path / "stages", "--html", tmp_path / "k.html")
    assert want == simulate(histogram, items, device="7x")[1].cycles
    assert {cycles_of(stage) for stage in (tmp_path / "stages").iterdir()} == {want}
    assert (
        "SparseCore is not available" in run_kernel(tmp_path / "k.mlir", "--device", "v5e", status=1).stderr
    )


def test_a_whole_program_may_hold_one():
    profile = tpusim.profile(
        lambda table, rows: lookup(table * 2, rows).sum(0), TABLE, ROWS, values=True, device="v6e"
    )
    assert_equal(profile.outputs, 2 * TABLE[ROWS].sum(0))


def test_a_lookup_runs_beside_the_tensorcore_until_its_result_is_needed():
    def square(x):
        return (x @ x).astype(x.dtype)

    def time_of(function, *args):
        return tpusim.profile(function, *args, device="v6e").time_us

    x = Shape((2048, 2048), BF16)
    alone = time_of(lookup, TABLE, ROWS), time_of(square, x)
    both = tpusim.profile(lambda x, *args: (square(x), lookup(*args)), x, TABLE, ROWS, device="v6e")
    assert max(alone) <= both.time_us < sum(alone) - 0.5 * min(alone)
    assert [operation.kind for operation in both.operations if operation.on_sparse_cores] == ["kernel"]
    in_turn = time_of(lambda x, rows: lookup(square(x).astype(F32).reshape(-1, 128), rows), x, ROWS)
    assert in_turn > both.time_us + 0.5 * min(alone)
