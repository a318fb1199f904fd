"""Pipelines: placement, schedules, transfers, memory, and both fronts."""

import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.sharding import PartitionSpec as P

import tpusim
from examples.transformer_pipeline import training_step
from tests.support import (
    BF16,
    F32,
    I32,
    SMEM,
    VMEM,
    Shape,
    assert_equal,
    normal,
    run_kernel,
    whole,
)
from tpusim import mpmd


def layer(w, x):
    return jnp.tanh(x @ w)


def config_of(layers, meshes, chips=1, **more):
    assignment = {f"layer{number}": f"m{number % meshes}" for number in range(layers)}
    return mpmd.Config(
        meshes={f"m{number}": chips for number in range(meshes)}, assignment=assignment, **more
    )


def order_on(run, mesh):
    return " ".join(
        fragment.name.removeprefix("layer") for fragment in run.fragments if fragment.mesh == mesh
    )


def two_stages(w, x):
    x = mpmd.named_computation(jnp.matmul, "layer0")(x, w)
    return mpmd.named_computation(lambda x: x * 2, "layer1")(x)


@pytest.mark.parametrize(
    ("schedule", "layers", "order"),
    [
        ("GPipe", 2, "0#0 0#1 0#2 0'#0 0'#1 0'#2"),
        ("1F1B", 2, "0#0 0#1 0'#0 0#2 0'#1 0'#2"),
        ("None", 2, "0#0 0'#0 0#1 0'#1 0#2 0'#2"),
        ("Circular", 4, "0#0 0#1 2#0 2#1 0#2 2#2 2'#0 2'#1 0'#0 0'#1 2'#2 0'#2"),
    ],
)
def test_a_schedule_changes_the_order_and_no_value(schedule, layers, order):
    args = [normal((16, 16), seed=i) / 4 for i in range(layers)], [normal((8, 16), seed=i) for i in range(3)]
    run = mpmd.run(training_step(layer), *args, config=config_of(layers, 2, schedule=schedule))
    assert order_on(run, "m0") == order
    assert not run.warnings

    def loss(weights):
        total = 0
        for x in args[1]:
            for w in weights:
                x = layer(w, x)
            total += (x**2).mean()
        return total

    for got, want in zip(
        jax.tree.leaves(run.outputs), jax.tree.leaves(jax.value_and_grad(loss)(args[0])), strict=True
    ):
        np.testing.assert_allclose(got, want, rtol=0, atol=2e-2 * np.abs(want).max())
    timed = mpmd.estimate(training_step(layer), *args, config=config_of(layers, 2, schedule=schedule))
    assert (timed.time_us, timed.outputs) == (run.time_us, None)


def test_the_bubble_of_balanced_stages_and_the_memory_of_1f1b():
    def stage(w, x):
        return layer(w[1], layer(w[0], jnp.tanh(x * w[2])))

    weights = [[Shape((256, 32768), BF16), Shape((32768, 256), BF16), Shape((256,), BF16)]] * 4
    args = weights, [Shape((512, 256), BF16)] * 8
    gpipe, one_by_one = (
        mpmd.estimate(training_step(stage), *args, config=config_of(4, 4, schedule=name))
        for name in ("GPipe", "1F1B")
    )
    assert gpipe.bubble == pytest.approx(3 / 11, rel=0.05)
    assert all(
        a.peak_hbm_bytes < b.peak_hbm_bytes for a, b in zip(one_by_one.meshes, gpipe.meshes, strict=True)
    )
    # While a microbatch travels, its stage works on the next.
    first, second = gpipe.transfers[0], next(each for each in gpipe.fragments if each.name == "layer0#1")
    assert second.start_us < first.end_us < second.end_us


def test_transfers_share_a_link_and_dcn_is_slower():
    def send(*arrays):
        return mpmd.named_tensor(mpmd.named_tensor(arrays, "layer0"), "layer1")

    x = Shape((2048, 2048), F32)
    one, two = (mpmd.estimate(send, *[x] * count, config=config_of(2, 2)) for count in (1, 2))
    assert [(each.network, each.bytes) for each in one.transfers] == [("ici", 2**24)]
    assert two.time_us == pytest.approx(2 * one.time_us, rel=0.05)
    far = mpmd.estimate(send, x, config=config_of(2, 2, placement={"m1": {"slice": 1}}))
    assert far.transfers[0].network == "dcn"
    assert far.time_us > 2 * one.time_us


def test_a_sharded_value_goes_chip_to_chip_between_meshes_of_any_size():
    w, x = whole((16, 16)), whole((8, 16))
    config = dataclasses.replace(config_of(2, 2), meshes={"m0": 4, "m1": 2})
    run = mpmd.run(two_stages, w, x, config=config, shardings=(None, P("x")))
    assert_equal(run.outputs, x @ w * 2)
    assert [each.bytes for each in run.transfers] == [x.nbytes]
    assert [mesh.chips for mesh in run.meshes] == [[0, 1, 2, 3], [6, 7]]


def test_broadcast_reduce_and_the_gradient_of_a_closure():
    def loss(w, x):
        shared = mpmd.broadcast(mpmd.named_computation(lambda: x * w, "layer0")())
        a, b = (mpmd.named_computation(lambda y: (y * y).sum(), f"layer{i}")(shared) for i in (1, 2))
        return mpmd.reduce(a + b)

    w, x = whole((4, 8)), whole((4, 8), seed=1)
    run = mpmd.run(jax.value_and_grad(loss), w, x, config=config_of(3, 3))
    assert_equal(run.outputs, (2 * (x * x * w * w).sum(), 4 * x * x * w))
    assert any('is on m0, because "layer0" uses it there' in line for line in run.explanation)


def test_an_estimate_computes_what_steers_a_kernel():
    def repeat(count, out):
        out[...] = jax.lax.fori_loop(0, count[0], lambda _, x: jnp.tanh(x), jnp.ones(out.shape))

    def function(count):
        return pl.pallas_call(repeat, Shape((8, 128), F32), in_specs=[SMEM], out_specs=VMEM)(count * 2)

    short, long = (mpmd.estimate(function, np.array([n], I32), config=config_of(0, 1)) for n in (1, 1000))
    assert long.time_us > 2 * short.time_us
    with pytest.raises(tpusim.InputError, match=r"values of args\[0\] are needed"):
        mpmd.estimate(function, Shape((1,), I32), config=config_of(0, 1))


@pytest.mark.parametrize(
    ("changes", "topology", "message"),
    [
        (
            {"placement": {"m0": {"chips": [1]}, "m1": {"chips": [1]}}},
            None,
            '"m0" and "m1" overlap on chip 1',
        ),
        ({"meshes": {"m0": 4, "m1": 1}}, "2x2", '"m1" does not fit the topology 2x2'),
        ({"placement": {"m1": {"slice": 2}}}, "2x2:2", "there is no slice 2"),
        ({"placement": {"m1": {"chips": [0, 1]}}}, None, "lists 2 chips, and the mesh has 1"),
        ({"assignment": {"layer0": "m0", "layer1": "m7"}}, None, r'test_mpmd.py:\d+: .* unknown mesh "m7"'),
        ({"meshes": {"m0": 0}}, None, "meshes.m0.x must be a whole number"),
        ({"schedule": "fast"}, None, "no schedule 'fast'"),
    ],
)
def test_a_bad_config(changes, topology, message):
    config = dataclasses.replace(config_of(2, 2), **changes)
    with pytest.raises(tpusim.InputError, match=message):
        mpmd.estimate(two_stages, whole((8, 8)), whole((8, 8)), config=config, topology=topology)


def test_a_needed_transfer_must_be_allowed():
    def function(x):
        return mpmd.named_computation(jnp.abs, "layer1")(mpmd.named_computation(jnp.abs, "layer0")(x) * 2)

    with pytest.raises(tpusim.CompileError, match=r"test_mpmd.py:\d+: .* used in \{m1\}"):
        mpmd.estimate(function, whole((4,)), config=config_of(2, 2))
    assert (
        len(mpmd.estimate(function, whole((4,)), config=config_of(2, 2, infer_transfers=True)).transfers) == 1
    )


def test_a_program_too_large_for_hbm():
    with pytest.raises(tpusim.CompileError, match=r'(?s)mesh "m0" needs 32.09 GiB.*test_mpmd.py:\d+'):
        mpmd.estimate(two_stages, Shape((128, 2**16), F32), Shape((2**17, 128), F32), config=config_of(2, 2))


def test_run_kernel(tmp_path):
    w, x = whole((16, 16)), whole((8, 16))
    program, config, stages = tmp_path / "program.mlir", tmp_path / "config.json", tmp_path / "stages"
    program.write_text(mpmd.lower(two_stages, w, x))
    config.write_text(config_of(2, 2).to_json())
    np.savez(tmp_path / "in.npz", in0=w, in1=x)
    np.savez(tmp_path / "want.npz", out0=x @ w * 2)
    common = "--mpmd-config", config, "--input", tmp_path / "in.npz", "--expect", tmp_path / "want.npz"
    done = run_kernel(program, *common, "--json", "-", "--mpmd-explain", "--dump-passes", stages)
    report = json.loads(done.stdout)
    assert [(each["source"], each["target"], each["bytes"]) for each in report["transfers"]] == [
        ("m0", "m1", 512)
    ]
    assert (
        report["time_us"]
        == report["fragments"][-1]["end_us"]
        > sum(each["time_us"] for each in report["reports"])
    )
    assert 'input 1 is on m0, because "layer0" uses it there' in done.stderr
    (scheduled,) = stages.glob("*-mpmd-pipeline-scheduler.mlir")
    page, trace = tmp_path / "run.html", tmp_path / "trace.json"
    assert "bubble" in run_kernel(scheduled, *common, "--html", page, "--trace", trace).stdout
    assert {"layer0", "layer1"} <= {event["name"] for event in json.loads(trace.read_text())["traceEvents"]}
    assert page.read_text().lower().startswith("<!doctype html")
    assert "has no topology" in run_kernel(program, status=2).stderr


@pytest.mark.parametrize(("dtype", "device"), [(np.int32, "v5e"), (np.int32, "7x"), (np.int16, "v4")])
def test_a_dot_of_wide_integers_is_exact(dtype, device):
    def product(x, y):
        return jnp.matmul(x, y, preferred_element_type=np.int32)

    limits = np.iinfo(dtype)
    x, y = (np.random.default_rng(n).integers(limits.min, limits.max, (n, 600), dtype) for n in (8, 24))
    x[0, :2], y[0, :2] = (limits.max, limits.min), limits.max
    config = mpmd.Config(meshes={"m": 1}, assignment={"stage": "m"})
    done = mpmd.run(mpmd.named_computation(product, "stage"), x, y.T, config=config, device=device)
    np.testing.assert_array_equal(jax.tree.leaves(done.outputs)[0], x.astype(np.int32) @ y.T.astype(np.int32))
