"""Kernels on several cores and chips: values, time and reports."""

import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import AbstractMesh
from jax.sharding import PartitionSpec as P

import tpusim
from kernels import collectives
from kernels.collective_matmul import all_gather_matmul
from kernels.lower import stablehlo_text
from kernels.matmul import matmul
from tests.python.meshes import (
    DMA,
    REGULAR,
    TILE,
    abstract_mesh,
    call,
    core_mesh,
    me,
    over,
    remote,
    sending_to,
)
from tests.support import BF16, F32, HBM, I32, Shape, assert_equal, estimate, run_kernel, simulate, whole

RING = (0, 1, 3, 2)
MIB = 1 << 20
SEMAPHORE = pl.BlockSpec(memory_space=pltpu.SEMAPHORE)
V4_CYCLES_PER_MIB = MIB / 43.4 * 1.05


def codes(report):
    return {warning.code for warning in report.warnings}


def test_a_run_and_an_estimate_give_one_and_the_same_report():
    x, function = whole((32, 128)), over(RING, sending_to([1]))
    values, report = simulate(function, x, device="v4")
    assert_equal(values, np.roll(x, 8, axis=0))
    assert report.to_dict() == estimate(function, Shape(x.shape, F32), device="v4").to_dict()
    assert (report.topology, report.ici.sent_bytes, report.ici.copies) == ("2x2x1", 4 * 4096, 4)
    assert {(link.source, link.target) for link in report.links} == {(0, 1), (1, 3), (3, 2), (2, 0)}
    assert sum(line.cycles for line in report.lines) == report.cycles
    assert not report.warnings


@pytest.mark.parametrize(
    ("offsets", "copies"), [([1], 1), ([1, 3], 1), ([1, 1], 2), ([3, 2], 2), ([2, 3], 3)]
)
def test_copies_share_links_and_queue_in_order(offsets, copies):
    report = estimate(over(RING, sending_to(offsets)), Shape((4 * 2048, 128), F32), device="v4")
    assert 0 < report.body_cycles - copies * V4_CYCLES_PER_MIB < 3000
    assert report.bound_by == "ici"


@pytest.mark.parametrize(("topology", "hops"), [("1x15", 14), ("1x16", 1)])
def test_only_an_axis_of_the_right_length_wraps_around(topology, hops):
    chips = int(topology[2:])
    report = estimate(
        over(chips, sending_to([1])), Shape((chips * 8, 128), F32), device="v6e", topology=topology
    )
    assert sum(link.bytes for link in report.links) == (chips - 1 + hops) * 4096


def test_slices_are_joined_by_dcn():
    report = estimate(over(2, sending_to([1])), Shape((2 * 2048, 128), F32), topology="1x1:2")
    assert (report.ici.sent_bytes, report.dcn.sent_bytes) == (0, 2 * MIB)
    assert report.body_cycles / 1500 == pytest.approx(MIB / 3125 + 10, abs=2)
    assert codes(report) == {"no-such-route"}


def test_v5e_warns_of_an_offset_that_is_no_power_of_two():
    def warnings(device):
        return codes(estimate(over(4, sending_to([1])), Shape((32, 128), F32), device=device, topology="1x4"))

    assert (warnings("v5e"), warnings("v6e")) == ({"no-such-route"}, set())


def test_the_report_names_the_slowest_chip_and_the_busiest_link():
    def kernel(x, out, sent, received):
        copy = remote(x, out, sent, received)
        pl.when(me() == 2)(copy.start)
        pl.when(me() == 2)(copy.wait_send)
        pl.when(me() == 3)(copy.wait_recv)

    report = estimate(over(4, call(kernel, DMA, DMA)), Shape((4 * 512, 128), F32))
    assert (report.slowest_chip, report.busiest_link.source, report.busiest_link.target) == (3, 2, 3)
    assert [chip.received_bytes for chip in report.chips] == [0, 0, 0, MIB // 4]
    assert report.chips[3].cycles == report.cycles > report.chips[0].cycles
    assert "chip 3 at (1, 1)" in str(report)
    assert "from chip 2 to chip 3" in str(report)


@pytest.mark.parametrize(
    ("device", "topology", "phrase"),
    [
        ("v5e", "2x2x2", "along 2 axes"),
        ("v5e", "32x8", "does not fit"),
        ("v4", "2x2x32", "does not fit"),
        ("v4", "4by4", "not a topology"),
        ("v4", "0x4", "not a topology"),
        ("v4", "2x2x1", "more devices than chips"),
    ],
)
def test_a_bad_topology_is_refused(device, topology, phrase):
    with pytest.raises(tpusim.InputError, match=phrase):
        simulate(over(range(8), sending_to([1])), whole((64, 128)), device=device, topology=topology)


def test_devices_that_do_not_communicate_still_make_one_report():
    def kernel(x, out):
        out[...] = x[...] + me()

    x = whole((32, 128))
    values, report = simulate(over(RING, call(kernel)), x)
    assert_equal(values, x + np.arange(32)[:, None] // 8)
    assert report.to_dict() == estimate(over(RING, call(kernel)), x).to_dict()
    assert report.hbm.read_bytes == x.nbytes

    def on_odd_devices(x):
        return jax.lax.cond(me() % 2, call(kernel), lambda x: x, x)

    assert [chip.chip for chip in simulate(over(RING, on_odd_devices), x)[1].chips] == [1, 2]


def test_equal_and_independent_calls_do_not_mix():
    shift = jax.jit(sending_to([1]))
    x = whole((64, 128))
    with tpusim.device() as tpu:
        got = jax.jit(over(range(8), lambda x: [shift(jnp.sin(x) + i) for i in range(6)]))(x)
    assert_equal(got, [np.roll(jnp.sin(x) + i, 8, axis=0) for i in range(6)])
    assert len(tpu.reports) == 6


def test_a_value_that_differs_by_device_can_steer_an_estimate():
    def kernel(count, out):
        out[...] = jax.lax.fori_loop(0, count[0], lambda _, total: total * 3 + 1, jnp.zeros(out.shape))

    def function(counts):
        count = jax.lax.ppermute(counts, "x", [(i, (i + 1) % 4) for i in range(4)]) + me()
        return pl.pallas_call(kernel, TILE, in_specs=[pl.BlockSpec(memory_space=pltpu.SMEM)])(count)

    counts = np.array([1, 500, 1, 1], I32)
    report = estimate(over(4, function), counts)
    assert report.slowest_chip == 2
    assert report.to_dict() == simulate(over(range(4), function), counts)[1].to_dict()


def test_an_estimate_takes_a_mesh_with_explicit_axes():
    mesh = AbstractMesh((4,), ("x",), (jax.sharding.AxisType.Explicit,))
    shift = jax.shard_map(sending_to([1]), mesh=mesh, in_specs=P("x"), out_specs=P("x"), check_vma=False)
    x = Shape((32, 128), F32, sharding=jax.sharding.NamedSharding(mesh, P("x")))
    assert estimate(shift, x).cycles == estimate(over(4, sending_to([1])), Shape((32, 128), F32)).cycles


def test_a_whole_pod_of_v5e_is_checked_for_races():
    def early(x, out, sent, received):
        copy = remote(x, out, sent, received)
        copy.start()
        x[...] = x[...] + 1
        copy.wait()

    with pytest.raises(tpusim.KernelFault, match="data race"):
        estimate(over(4096, call(early, DMA, DMA)), Shape((8 * 4096, 128), F32), device="v5p")


def test_a_large_slice_needs_no_devices():
    mesh = abstract_mesh((8, 8, 8), ("x", "y", "z"))
    gather = jax.shard_map(
        functools.partial(collectives.all_gather, axis="x", bidirectional=True),
        mesh=mesh,
        in_specs=P(("x", "y", "z")),
        out_specs=P(("x", "y", "z")),
        check_vma=False,
    )
    report = estimate(gather, Shape((512 * 4096, 1024), F32), device="v4", topology="8x8x8")
    assert report.cycles == pytest.approx(7 * 8 * V4_CYCLES_PER_MIB, rel=0.03)
    assert codes(report) == set()


@pytest.mark.parametrize("bidirectional", [False, True])
def test_all_reduce_along_two_axes(bidirectional):
    mesh = jax.make_mesh((2, 4), ("x", "y"), axis_types=(jax.sharding.AxisType.Auto,) * 2)
    reduce = functools.partial(collectives.all_reduce, axes=("y", "x"), bidirectional=bidirectional)
    x = whole((8 * 256, 128))
    with tpusim.device("v6e") as tpu:
        got = jax.jit(
            jax.shard_map(reduce, mesh=mesh, in_specs=P(("x", "y")), out_specs=P(("x", "y")), check_vma=False)
        )(x)
    assert_equal(got, np.tile(x.reshape(8, 256, 128).sum(0), (8, 1)))
    assert [report.warnings for report in tpu.reports] == [[]] * 4


def test_reduce_scatter_in_several_turns():
    x = whole((4 * 1024, 128))
    scatter = functools.partial(collectives.reduce_scatter, axis="x", block_bytes=1 << 14)
    assert_equal(simulate(over(RING, scatter), x)[0], x.reshape(4, 1024, 128).sum(0))


def test_the_collective_matmul_hides_its_copies():
    x, w = whole((64, 128), BF16), whole((128, 128), BF16)
    values, _ = simulate(over(RING, lambda x: all_gather_matmul(x, w, "x"), out_specs=P()), x)
    assert_equal(values, jnp.dot(x, w, preferred_element_type=F32).astype(BF16))

    def wide(x):
        return all_gather_matmul(x, jnp.zeros((512, 4096), BF16), "x")

    report = estimate(over(RING, wide), Shape((4 * 256, 512), BF16))
    assert report.body_cycles < 0.8 * (report.units["mxu"].busy_cycles + report.units["ici"].busy_cycles)


def start_shift(x, space=pl.ANY):
    def kernel(x, out, sent, received):
        remote(x, out, sent, received).start()

    shapes = (space(x.shape, x.dtype), DMA(()), DMA(()))
    specs = (pl.BlockSpec(memory_space=space), SEMAPHORE, SEMAPHORE)
    return pl.pallas_call(kernel, shapes, in_specs=[HBM], out_specs=specs)(x)


def finish_shift(future, space=pl.ANY):
    def kernel(target, sent, received, _):
        remote(target, target, sent, received).wait()

    spec, result = pl.BlockSpec(memory_space=space), space(future[0].shape, future[0].dtype)
    finish = pl.pallas_call(
        kernel, result, in_specs=[spec, SEMAPHORE, SEMAPHORE], out_specs=spec, input_output_aliases={0: 0}
    )
    return finish(*future)


def test_copies_that_outlive_their_kernels_keep_their_links():
    def two_shifts(x):
        first, second = start_shift(x), start_shift(-x)
        return finish_shift(first), finish_shift(second)

    x = whole((2 * 2048, 128))
    with tpusim.device("v4") as tpu:
        got = jax.jit(over([0, 1], two_shifts))(x)
    assert_equal(got, (np.roll(x, 2048, axis=0), -np.roll(x, 2048, axis=0)))
    run = tpusim.estimate(over(2, two_shifts), Shape(x.shape, F32), device="v4")
    for reports in (tpu.reports, run.reports):
        assert reports[0].cycles < 1000
        assert 0 < sum(report.cycles for report in reports) - 2 * V4_CYCLES_PER_MIB < 5000
        assert sum(report.ici.sent_bytes for report in reports) == 4 * MIB


def test_a_copy_that_no_later_kernel_awaits_is_a_fault():
    with pytest.raises(tpusim.KernelFault, match=r"(?s)E0200.*no later one.*test_slices.py"):
        estimate(over(2, lambda x: start_shift(x)[0]), Shape((16, 128), F32))


@pytest.mark.parametrize("rows", [128, 256, 384])
def test_megacore_gives_the_values_of_one_core(rows):
    x, w = whole((rows, 256), BF16), whole((256, 128), BF16)
    function = functools.partial(matmul, block=(128, 128, 128))
    values, report = simulate(function, x, w, device="v4")
    assert_equal(values, jnp.dot(x, w, preferred_element_type=F32).astype(BF16))
    assert report.cores_per_chip == (1 if rows == 128 else 2)
    assert not report.warnings


def test_two_cores_share_one_hbm():
    def cycles(semantics):
        def kernel(x, out):
            out[...] = x[...]

        block = pl.BlockSpec((512, 1024), lambda i: (i, 0))
        params = pltpu.CompilerParams(dimension_semantics=(semantics,))
        copy = call(kernel, grid=(64,), in_specs=[block], out_specs=block, compiler_params=params)
        return estimate(copy, Shape((64 * 512, 1024), F32), device="v4").cycles

    assert cycles("parallel") == pytest.approx(cycles("arbitrary"), rel=0.03)


def test_the_cores_of_a_chip_swap_their_data():
    def swap(x):
        @pl.kernel(
            out_type=Shape(x.shape, x.dtype),
            mesh=core_mesh(),
            scratch_types=[pltpu.VMEM((8, 128), F32), DMA, DMA, REGULAR],
        )
        def kernel(x, out, inbox, sent, received, ready):
            core = jax.lax.axis_index("core")
            pl.semaphore_signal(ready, device_id={"core": 1 - core})
            pl.semaphore_wait(ready)
            pltpu.async_remote_copy(x.at[core], inbox, sent, received, {"core": 1 - core}).wait()
            pltpu.sync_copy(inbox, out.at[core])

        return kernel(x)

    x = whole((2, 8, 128))
    values, report = simulate(swap, x, device="v5p")
    assert_equal(values, x[::-1])
    assert (report.cores_per_chip, report.ici.sent_bytes) == (2, 0)


def test_run_kernel_lays_out_a_saved_module(tmp_path):
    function, x = over(range(4), sending_to([1])), whole((32, 128))
    module = tmp_path / "shift.mlir"
    module.write_text(stablehlo_text(function, x))
    np.save(tmp_path / "x.npy", x)
    flags = ["--input", tmp_path / "x.npy", "--output", tmp_path / "y.npy", "--json", "-"]
    (report,) = json.loads(run_kernel(module, "--topology", "1x4", *flags).stdout)["reports"]
    assert_equal(np.load(tmp_path / "y.npy"), np.roll(x, 8, axis=0))
    assert report["cycles"] == estimate(function, x, topology="1x4").cycles
    assert "more devices than chips" in run_kernel(module, "--topology", "1x2", status=2).stderr


def test_an_estimate_finds_a_core_map_inside_a_shard_map():
    def copy(x):
        source, target = jax.new_ref(x), jax.new_ref(jnp.zeros_like(x))

        @pl.core_map(core_mesh())
        def _():
            rows = pl.ds(8 * jax.lax.axis_index("core"), 8)
            pltpu.sync_copy(source.at[rows], target.at[rows])

        return jax.freeze(target)

    x = whole((32, 128))
    values, report = simulate(over([0, 1], copy), x, device="v4")
    assert_equal(values, x)
    assert report.to_dict() == estimate(over([0, 1], copy), x, device="v4").to_dict()
    assert "test_slices.py" in report.lines[0].location


def test_a_copy_between_chips_can_land_in_an_array_that_stays_in_vmem():
    x = whole((16, 128))
    with tpusim.device() as tpu:
        got = jax.jit(over([0, 1], lambda x: finish_shift(start_shift(x, pltpu.VMEM), pltpu.VMEM)))(x)
    assert_equal(got, np.roll(x, 8, axis=0))
    assert sum(report.hbm.written_bytes for report in tpu.reports) == 0


def test_run_kernel_chains_kernels_over_two_axes(tmp_path):
    spec = P(("y", "x"))
    reduce = functools.partial(collectives.all_reduce, axes="x")
    function = jax.shard_map(
        reduce, mesh=abstract_mesh((2, 4), ("x", "y")), in_specs=spec, out_specs=P("y"), check_vma=False
    )
    x, module = whole((8 * 32, 128)), tmp_path / "sum.mlir"
    module.write_text(jax.jit(function).trace(x).lower(lowering_platforms=("tpu",)).as_text())
    np.save(tmp_path / "x.npy", x)
    run_kernel(module, "--input", tmp_path / "x.npy", "--output", tmp_path / "y.npy")
    assert_equal(np.load(tmp_path / "y.npy"), x.reshape(4, 2, 32, 128).sum(1).reshape(-1, 128))
