"""The page of a whole program, and its file for XProf."""

import json
from functools import partial

import jax.numpy as jnp
import pytest
from jax import ShapeDtypeStruct, lax
from jax.sharding import AbstractMesh, AxisType
from xprof.convert import raw_to_tool_data

import tpusim
from examples.decoder import Decoder
from tests.browser.test_page import AXE, HOSTILE
from tests.python.test_sparse_core import ROWS, TABLE, lookup


def profile_on(device):
    mesh = AbstractMesh((2, 2), ("data", "model"), (AxisType.Auto,) * 2)
    model = Decoder(
        layers=3, width=512, hidden=1024, query_heads=4, cached_heads=2, vocabulary=1024, mesh=mesh
    )
    tokens = model.shape((4, 256), "int32", "data")
    return tpusim.profile(model.logits, model.weights("int8"), tokens, device=device)


@pytest.fixture(scope="module")
def profile():
    return profile_on("v5e")


def slowest(profile):
    return sorted(profile.operations, key=lambda operation: -operation.time_us)


def test_the_first_screen_has_the_step_its_bound_its_casts_and_three_operations(show, profile):
    viewer = show(profile)
    verdict = viewer.text(".verdict")
    assert f"{profile.time_us:.4g} µs a step, at {profile.mxu_share:.0%} of the MXU" in verdict
    assert "bound by" in verdict and "casts cost" in verdict and "Collectives take" in verdict
    assert viewer.root.locator(".verdict button").all_inner_texts() == [
        each.name for each in slowest(profile)[:3]
    ]
    assert "attention" in viewer.text(".breakdown >> nth=0") and "decoder.py" in viewer.text(
        ".breakdown >> nth=1"
    )
    assert profile.arrays_at_peak[0].type in viewer.text(".arrays")


def test_the_table_sorts_and_an_operation_opens_its_kernel(show, profile):
    viewer = show(profile)

    def names():
        return viewer.root.locator(".operations td button").all_inner_texts()

    assert names()[0] == slowest(profile)[0].name
    viewer.press(f"Show all {len(profile.operations)}")
    viewer.press("Operation")
    assert names()[0] == min(operation.name for operation in profile.operations)
    viewer.press("Operation")
    name = names()[0]
    assert name == max(operation.name for operation in profile.operations)
    viewer.root.locator(".operations td button").first.click()
    viewer.page.wait_for_selector(".listing .bundle")
    assert (
        f"{name} on v5e" in viewer.text(".verdict:visible") and viewer.root.locator(".operations").is_hidden()
    )
    viewer.press("Back to the whole program")
    assert names()[0] == name


def test_the_timeline_has_collectives_beside_compute_and_hbm(show, profile):
    viewer = show(profile)
    assert viewer.rows()[:2] == ["Compute", "Collectives"] and viewer.rows()[-1] == "HBM"
    assert "on each chip" in viewer.click("HBM", 0.5)
    assert any("all_" in viewer.click("Collectives", share / 20) for share in range(1, 20))
    assert any(" µs, from " in viewer.click("Compute", share / 20) for share in range(1, 20))
    viewer.press("Open its kernel")
    assert viewer.root.get_by_role("button", name="Back to the whole program").is_visible()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_two_profiles_side_by_side_and_on_a_phone(show, profile, scheme):
    other = profile_on("v6e")
    viewer = show(tpusim.compare(profile, other, labels=(HOSTILE, "v6e")), scheme)
    assert viewer.text("h1").startswith(f"v6e is {profile.time_us / other.time_us:.3g} times as fast")
    viewer.page.evaluate(AXE.read_text())
    violations = viewer.page.evaluate("axe.run({ runOnly: ['wcag2a', 'wcag2aa'] })")["violations"]
    assert [(item["id"], item["nodes"][0]["html"]) for item in violations] == []
    viewer.page.set_viewport_size({"width": 390, "height": 800})
    assert viewer.overflow() == 0 and viewer.page.locator("img").count() == 0


def test_only_a_step_with_too_many_calls_says_that_its_timeline_is_cut(show):
    def step(trips, x):
        return lax.fori_loop(0, trips, lambda _, x: jnp.tanh(x), x)

    for trips in 3, 5, 7, 150_000:
        viewer = show(tpusim.profile(partial(step, trips), ShapeDtypeStruct((8, 128), "float32")))
        assert ("too many calls" in viewer.text(".timeline")) == (trips > 100_000)


def test_the_page_of_a_sparse_core_says_that_its_cycles_are_unchecked(show):
    viewer = show(tpusim.estimate(lookup, TABLE, ROWS, device="v6e"))
    assert "not been checked against a chip" in viewer.root.inner_text()


def test_xprof_shows_the_trace_and_the_statistics_of_operations(profile, tmp_path):
    profile.save_xprof(tmp_path)
    (path,) = tmp_path.rglob("*.xplane.pb")

    def view(tool):
        return json.loads(raw_to_tool_data.xspace_to_tool_data([str(path)], tool, {})[0])

    names = {event.get("name", "").partition(".")[0] for event in view("trace_viewer")["traceEvents"]}
    assert {operation.name for operation in profile.operations} <= names
    table = view("hlo_stats")
    rows = [
        {column["id"]: cell["v"] for column, cell in zip(table["cols"], row["c"], strict=True)}
        for row in table["rows"]
    ]
    assert sum(row["total_self_time"] for row in rows) == pytest.approx(profile.time_us, rel=0.01)
    assert max(row["model_flop_rate"] for row in rows) > 0
