"""`tpusim.profile`: its figures, its collectives, its files and its errors."""

import json
import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import tpusim
from tests.support import (
    BF16,
    F32,
    I32,
    Shape,
    assert_equal,
    assert_program_as_on_cpu,
    on_vmem,
    run_kernel,
    whole,
)

MIB, GIB = 2**20, 2**30


def layers(x, stacked):
    def layer(x, w):
        with jax.named_scope("mlp"):
            return jax.nn.relu(x @ w), None

    return lax.scan(layer, x, stacked)[0]


def stack(count, width=1024):
    return Shape((64, width), BF16), Shape((count, width, width), BF16)


def hbm_bytes(profile):
    return sum(operation.hbm_bytes for operation in profile.operations)


def test_a_scan_reads_each_weight_once_and_its_operations_add_up():
    profile = tpusim.profile(layers, *stack(12))
    (dot,) = (operation for operation in profile.operations if operation.kind == "matmul")
    assert (dot.calls, dot.scope, dot.bound_by) == (12, "mlp", "hbm") and "test_profile.py" in dot.location
    assert profile.flops == dot.flops == 12 * 2 * 64 * 1024**2
    assert 24 * MIB <= hbm_bytes(profile) < 30 * MIB
    assert sum(operation.time_us for operation in profile.operations) == pytest.approx(profile.time_us)


def test_a_loop_costs_the_same_whether_it_is_counted_or_walked():
    x, w = whole((8, 128), BF16, 0, 2), whole((5, 128, 128), BF16, 0, 1)
    assert tpusim.profile(layers, x, w).cycles == tpusim.profile(layers, x, w, values=True).cycles
    once, often = (tpusim.profile(partial(lax.fori_loop, 0, n, lambda _, x: x * 2), x) for n in (1, 10**9))
    assert often.cycles == pytest.approx(10**9 * once.cycles, rel=0.5)


def test_a_donated_cache_is_updated_in_place():
    def append(cache, row, position):
        return lax.dynamic_update_slice(cache, row, (position, 0))

    args = Shape((65536, 1024), BF16), Shape((16, 1024), BF16), Shape((), I32)
    in_place, copied = tpusim.profile(jax.jit(append, donate_argnums=0), *args), tpusim.profile(append, *args)
    assert hbm_bytes(in_place) < MIB and hbm_bytes(copied) > 256 * MIB
    assert in_place.peak_hbm_bytes < 129 * MIB < 256 * MIB < copied.peak_hbm_bytes


def test_hbm_counts_the_padding_of_tiles_and_names_what_does_not_fit():
    assert tpusim.profile(jnp.sum, Shape((130, 130), F32)).arrays_at_peak[0].bytes == 136 * 256 * 4
    with pytest.raises(
        tpusim.CompileError, match=r"(?s)E1000.*32 GiB +f32\[131072,65536\].*test_profile.py:\d+"
    ):
        tpusim.profile(lambda x: jnp.outer(x, x[:65536]), Shape((131072,), F32))


def test_only_what_steers_needs_values():
    def repeat(count, x):
        return lax.fori_loop(0, count, lambda _, x: x + 1, x)

    x = Shape((8, 128), F32)
    assert tpusim.profile(repeat, np.int32(9), x).time_us > 2 * tpusim.profile(repeat, np.int32(3), x).time_us
    with pytest.raises(tpusim.InputError, match=r"args\[0\].*control"):
        tpusim.profile(repeat, Shape((), I32), x)
    with pytest.raises(tpusim.InputError, match=r"args\[1\].*outputs"):
        tpusim.profile(repeat, np.int32(3), x, values=True)


def test_a_loop_that_never_ends_is_a_fault():
    with pytest.raises(tpusim.KernelFault, match="never end"):
        tpusim.profile(
            lambda n: lax.while_loop(lambda n: n > 0, lambda n: n | 1, n), np.int32(1), max_cycles=10**5
        )


def collective(name):
    return {
        "psum": lambda x, axes: lax.psum(x, axes),
        "pmax": lambda x, axes: lax.pmax(x, axes),
        "all_gather": lambda x, axes: lax.all_gather(x, axes, axis=1, tiled=True),
        "psum_scatter": lambda x, axes: lax.psum_scatter(x, axes, scatter_dimension=1, tiled=True),
        "all_to_all": lambda x, axes: lax.all_to_all(x, axes, 1, 0, tiled=True),
        "ppermute": lambda x, axes: lax.ppermute(x, tuple(sorted(axes)), [(0, 1), (1, 0)]),
    }[name]


def mapped(name, axes, mesh):
    spec = P(tuple(mesh.shape))
    return jax.shard_map(
        lambda x: collective(name)(x, axes), mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False
    )


COLLECTIVES = ["psum", "pmax", "all_gather", "psum_scatter", "all_to_all", "ppermute"]


@pytest.mark.parametrize("name", COLLECTIVES)
@pytest.mark.parametrize(
    ("device", "topology", "axes", "rows"),
    [
        ("v5e", "2x4", ("a", "b"), 7),
        ("v5e", "2x4", "b", 601),
        ("v5p", "2x2x2", ("a", "b"), 601),
        ("v6e", "2x2:2", "a", 601),
        ("7x", "2x2x1", ("b", "a"), 601),
    ],
)
def test_collectives_small_and_large_within_a_slice_and_between_two(name, device, topology, axes, rows):
    function = mapped(name, axes, Mesh(np.reshape(jax.devices(), (2, 4)), ("a", "b")))
    x = whole((8 * rows, 520))
    profile = assert_program_as_on_cpu(function, x, device=device, topology=topology)
    assert (
        any(operation.kind == "collective" and operation.ici_bytes for operation in profile.operations)
        or ":" in topology
    )
    # With values every chip is simulated. Without, one stands for all those that do the same.
    timed = tpusim.profile(function, x, device=device, topology=topology)
    assert timed.operations == profile.operations


@pytest.mark.parametrize("name", ["psum", "all_gather", "psum_scatter", "all_to_all"])
@pytest.mark.parametrize("axes", ["a", "b", ("a", "b")])
def test_one_chip_of_a_torus_stands_for_all(name, axes, tmp_path):
    torus = tmp_path / "torus.toml"
    torus.write_text('extends = "v5e"\n[ici]\nwrap_length = 4\n')
    function = mapped(name, axes, AbstractMesh((8, 2), ("a", "b"), (AxisType.Auto,) * 2))
    x = np.zeros((16 * 640, 512), F32)
    whole_slice, folded = (
        tpusim.profile(function, x, values=values, device=torus, topology="4x4") for values in (True, False)
    )
    assert folded.operations == whole_slice.operations


def test_a_ring_uses_both_directions_of_both_axes():
    mesh = AbstractMesh((256,), ("i",), (AxisType.Auto,))
    profile = tpusim.profile(mapped("psum", "i", mesh), Shape((256 * 32768, 1024), F32), topology="16x16")
    link_bytes_per_us = 45e3
    assert 1 <= profile.time_us / (2 * 128 * MIB / (4 * link_bytes_per_us)) < 1.6


def test_a_gather_of_weights_hides_behind_the_layer_before():
    mesh = AbstractMesh((4,), ("data",), (AxisType.Auto,))

    def forward(x, *weights):
        for w in weights:
            x = x @ lax.all_gather(w, "data", tiled=True)
        return x

    function = jax.shard_map(forward, mesh=mesh, in_specs=P("data"), out_specs=P("data"))
    profile = tpusim.profile(function, Shape((4 * 8192, 2048), BF16), *[Shape((2048, 2048), BF16)] * 4)
    first, *later = (operation for operation in profile.operations if operation.kind == "collective")
    assert first.time_us == pytest.approx(first.duration_us, rel=0.05)
    assert len(later) == 3 and all(operation.time_us == 0 < operation.duration_us for operation in later)


def test_explicit_axes_and_a_kernel_under_shard_map():
    mesh = jax.make_mesh((4, 2), ("rows", "columns"), (AxisType.Explicit,) * 2)
    x = jax.device_put(whole((32, 256)), NamedSharding(mesh, P("rows", "columns")))
    w = jax.device_put(whole((256, 128)), NamedSharding(mesh, P("columns")))

    def step(x, w):
        y = jnp.dot(x, w, out_sharding=P("rows"))
        return jax.shard_map(on_vmem(lambda y: y * 2), out_specs=P("rows"), check_vma=False)(y)

    with jax.set_mesh(mesh):
        profile = tpusim.profile(step, x, w, values=True)
    assert_equal(profile.outputs, 2 * np.asarray(x) @ np.asarray(w))
    assert {"matmul", "collective", "kernel"} <= {operation.kind for operation in profile.operations}


def test_the_command_line_gives_the_same_profile_from_any_stage(tmp_path):
    mesh = AbstractMesh((4,), ("i",), (AxisType.Auto,))
    x, stacked = stack(3, 256)
    args = x, Shape(stacked.shape, BF16, sharding=NamedSharding(mesh, P(None, "i")))
    (tmp_path / "step.mlir").write_text(tpusim.lower(layers, *args))
    want = tpusim.profile(layers, *args).to_dict()
    flags = "--timing-only", "--json", "-"
    assert (
        json.loads(run_kernel(tmp_path / "step.mlir", *flags, "--dump-passes", tmp_path / "stages").stdout)
        == want
    )
    for stage in sorted((tmp_path / "stages").glob("*-program-*.mlir")):
        assert json.loads(run_kernel(stage, *flags).stdout)["cycles"] == want["cycles"], stage.name

    (tmp_path / "raw.mlir").write_text(
        jax.jit(layers).trace(*args).lower(lowering_platforms=("tpu",)).as_text()
    )
    assert "tpusim.lower" in run_kernel(tmp_path / "raw.mlir", "--timing-only", status=2).stderr


def test_the_trace_and_the_file_for_xprof_cover_the_step(tmp_path):
    profile = tpusim.profile(layers, *stack(4))
    profile.save_trace(tmp_path / "trace.json")
    slices = [
        event
        for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        if event["ph"] == "X"
    ]
    assert len(slices) == sum(operation.calls for operation in profile.operations)
    assert sum(event["dur"] for event in slices) == pytest.approx(profile.time_us, rel=1e-3)

    profile.save_xprof(tmp_path)
    profile.save_xprof(tmp_path)
    first, _second = sorted(tmp_path.rglob("*.xplane.pb"))
    plane = jax.profiler.ProfileData.from_file(str(first)).find_plane_with_name("/device:TPU:0")
    (line,) = (line for line in plane.lines if line.name == "XLA Ops")
    assert sum(event.duration_ns for event in line.events) / 1e3 == pytest.approx(profile.time_us, rel=0.01)


def test_a_sweep_ranks_programs_and_keeps_one_that_does_not_fit_as_a_row(tmp_path):
    def build(batch):
        return (lambda x, w: jnp.tanh(x @ w)), (Shape((batch, 4096), BF16), Shape((4096, 4096), BF16))

    space = {"batch": [2**21, 1024, 8]}
    run = partial(
        tpusim.sweep, build, space, whole_program=True, checkpoint=tmp_path / "rows.jsonl", progress=False
    )
    result = run()
    assert [(row.params["batch"], row.code) for row in result] == [(8, None), (1024, None), (2**21, "E1000")]
    assert result.best.time_us == tpusim.profile(build(8)[0], *build(8)[1]).time_us
    assert math.isclose(result.best.peak_hbm_bytes, 32 * MIB, rel_tol=0.01) and "hbm_gib" in repr(result)
    assert run().rows == result.rows and len((tmp_path / "rows.jsonl").read_text().splitlines()) == 4


def test_arrays_that_the_function_closes_over_are_no_arguments():
    table, other = whole((64, 128), seed=1), jnp.asarray(whole((64, 128), seed=2))
    assert_program_as_on_cpu(lambda unused, x: x * table - other, whole((8,)), whole((64, 128)))


def test_the_flag_for_scoped_vmem_gives_fusions_larger_blocks(monkeypatch):
    args = Shape((16384, 4096), BF16), Shape((4096, 16384), BF16)
    usual = tpusim.profile(jnp.matmul, *args, device="v6e")
    monkeypatch.setenv("LIBTPU_INIT_ARGS", "--xla_tpu_scoped_vmem_limit_kib=98304")
    raised = tpusim.profile(jnp.matmul, *args, device="v6e")
    assert usual.peak_vmem_bytes <= 32 * MIB < raised.peak_vmem_bytes <= 96 * MIB
    assert raised.operations[0].hbm_bytes < usual.operations[0].hbm_bytes


def test_the_backward_pass_of_a_scan_stays_split_by_rows():
    def loss(weights, x):
        return lax.scan(lambda x, w: (jnp.tanh(x @ w), None), x, weights)[0].astype(F32).sum()

    rows = NamedSharding(AbstractMesh((4,), ("x",), (AxisType.Auto,)), P("x"))
    weights, x = Shape((3, 256, 256), BF16), Shape((4096, 256), BF16, sharding=rows)
    profile = tpusim.profile(jax.grad(loss), weights, x)
    assert profile.flops == 3 * 3 * 2 * 4096 * 256 * 256


def test_a_sharded_program_keeps_its_scopes_and_lines():
    def step(x, stacked):
        with jax.named_scope("model"):
            return jax.jit(layers)(x, stacked)

    def places(x, stacked):
        operations = tpusim.profile(step, x, stacked).operations
        return [(each.scope, each.location) for each in operations if each.kind == "matmul"]

    x, stacked = stack(2)
    rows = NamedSharding(AbstractMesh((2,), ("x",), (AxisType.Auto,)), P("x"))
    assert places(Shape(x.shape, x.dtype, sharding=rows), stacked) == places(x, stacked)


def test_the_scores_of_a_few_queries_are_stored_along_their_keys():
    def weights(q, k):
        return jax.nn.softmax(jnp.einsum("bqhgd,bkhd->bhgqk", q, k, preferred_element_type=F32))

    q, k = Shape((8, 1, 2, 4, 128), BF16), Shape((8, 8192, 2, 128), BF16)
    profile = tpusim.profile(weights, q, k, device="v6e")
    assert sum(op.time_us for op in profile.operations if op.kind != "matmul") < 0.3 * profile.time_us


@pytest.mark.parametrize("spec", [P("x"), P(None, "y"), P("y", "x")])
def test_a_sharded_random_array_has_the_bits_of_the_whole(spec):
    sharding = NamedSharding(Mesh(np.reshape(jax.devices()[:4], (2, 2)), ("x", "y")), spec)

    def dropout(x, seed):
        return jnp.where(jax.random.bernoulli(jax.random.key(seed), 0.5, x.shape), x, 0)

    assert_program_as_on_cpu(dropout, jax.device_put(whole((32, 256), F32), sharding), np.uint32(3))
