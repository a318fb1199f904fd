"""The page and the trace of a program over several meshes."""

import json

import jax
import jax.numpy as jnp
import pytest

from tests.support import F32, Shape
from tpusim import mpmd


@pytest.fixture(scope="module")
def run():
    def loss(weights, x):
        for number, w in enumerate(weights):
            x = mpmd.named_computation(lambda w, x: jnp.tanh(x @ w), f"layer{number}")(w, x)
        return mpmd.named_computation(jnp.sum, "layer1")(x)

    def step(weights, batches):
        gradient = mpmd.microbatch(jax.grad(loss))
        return [gradient(weights, x) for x in batches]

    config = mpmd.Config(meshes={"m0": 1, "m1": 1}, assignment={"layer0": "m0", "layer1": "m1"})
    x = Shape((128, 128), F32)
    return mpmd.estimate(step, [x] * 2, [x] * 2, config=config)


def share_of(run, span):
    return (span.start_us + span.end_us) / 2 / run.time_us


def test_the_page_has_the_bubble_the_fragments_the_transfers_and_hbm(show, run):
    viewer = show(run)
    assert f"The bubble is {run.bubble:.0%}" in viewer.text(".verdict")
    assert viewer.rows() == ["m0", "m1", "m0 → m1", "m1 → m0", "m0 HBM", "m1 HBM"]
    for fragment in run.fragments:
        assert f"{fragment.name}: " in viewer.click(fragment.mesh, share_of(run, fragment))
    assert "idle" in viewer.click("m1", 0.002)
    assert "64 KiB over ICI" in viewer.click("m0 → m1", share_of(run, run.transfers[0]))
    assert f"{run.meshes[0].peak_hbm_bytes / 1024:.4g} KiB" in viewer.text(".meshes")
    assert "KiB on each chip" in viewer.click("m0 HBM", 0.5)
    assert viewer.root.locator(".operations tbody tr").count() == len(run.fragments)
    viewer.page.set_viewport_size({"width": 390, "height": 800})
    assert viewer.overflow() == 0


def test_the_trace_has_each_fragment_and_transfer(run, tmp_path):
    run.save_trace(tmp_path / "trace.json")
    slices = [e for e in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if e["ph"] == "X"]
    fragments = sorted((e["name"], e["cat"]) for e in slices if e["cat"].endswith("ward"))
    assert fragments == sorted((f.name, "backward" if f.backward else "forward") for f in run.fragments)
    assert sum(e["cat"] == "ici" for e in slices) == len(run.transfers)
    assert max(e["ts"] + e["dur"] for e in slices) == pytest.approx(run.time_us, abs=1e-3)
