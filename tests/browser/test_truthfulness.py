"""What a page says stays true: of stalls, after a choice or Back, on a phone, and beside another run."""

import json
import re

import jax.numpy as jnp
import pytest

import tpusim
from tests import traced
from tests.browser.viewer import numbers_in
from tests.support import F32, Shape, estimate, on_vmem

PHONE = {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def small_steps():
    return estimate(*traced.doubling(64))


@pytest.fixture(scope="module")
def slow():
    return traced.emulated()


def test_no_stall_names_a_unit_that_the_kernel_does_not_use(small_steps, slow, tmp_path):
    for report in small_steps, slow, estimate(on_vmem(lambda x: jnp.exp(x).sum(1)), Shape((8, 128), F32)):
        report.save_trace(tmp_path / "trace.json")
        names = {
            event["name"]
            for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
            if event["ph"] == "X"
        }
        for unit in "mxu", "xlu", "eup":
            if report.units[unit].busy_cycles == 0:
                assert report.stalls[unit] == 0 and not [name for name in names if unit.upper() in name]
        assert report.stalls["wait"] == report.wait_cycles and sum(report.stalls.values()) < report.cycles
    assert small_steps.stalls["copy_setup"] > 0 < small_steps.stalls["grid_step"]


def test_stepping_stops_at_each_stall_and_names_it(show, small_steps):
    viewer = show(small_steps)
    viewer.click("Issue", 0.5)
    said = []
    for _ in range(40):
        viewer.type(".")
        said.append(viewer.text(".status"))
    stalls = " ".join(text for text in said if text.startswith("Stalls"))
    assert "the setup of a copy" in stalls and "the setup of a grid step" in stalls and "EUP" not in stalls
    assert any(text.startswith("Issue") for text in said)


def test_a_latency_bound_verdict_follows_the_stalls_and_the_pipeline_is_in_sight(show, small_steps):
    viewer = show(small_steps)
    verdict = viewer.text(".verdict")
    assert f"stalls {small_steps.stalls['wait'] / small_steps.cycles:.0%} for copies and signals" in verdict
    assert "The most cycles go to the grid's pipeline" in verdict
    assert f"{small_steps.stalls['copy_setup']:,}" in viewer.text(".figures")
    row, pane = viewer.source_line("pipeline").bounding_box(), viewer.root.locator(".code").bounding_box()
    assert pane["y"] <= row["y"] < pane["y"] + pane["height"]


def test_the_verdict_leads_with_measured_advice(show, small_steps):
    best = small_steps.advice[0]
    assert f"({best.saves_cycles:,} cycles)" in show(small_steps).text(".advice li >> nth=0")


@pytest.mark.parametrize("width", [390, 1280])
def test_nothing_widens_the_page_or_hides_code_and_lines(show, slow, width):
    for subject in slow, traced.ring_shift(), tpusim.compare(slow, slow):
        viewer = show(subject)
        viewer.page.set_viewport_size({"width": width, "height": 800})
        viewer.settle()
        assert viewer.overflow() == 0
        for pane, part in (".code", "button .text"), (".listing", ".why"):
            outer = viewer.root.locator(pane).first.bounding_box()
            inner = viewer.root.locator(pane).first.locator(part).last.bounding_box()
            reach = inner["width"] if part == ".why" else 150
            assert inner["x"] + reach <= outer["x"] + outer["width"]
        assert viewer.numbered_ticks() >= 2


def test_the_status_follows_the_chosen_chip(show):
    viewer = show(traced.ring_shift())
    viewer.page.get_by_label("Core").select_option(index=0)
    assert "chip 1" in viewer.click("Link 0 → 1", 0.5)
    viewer.page.get_by_label("Core").select_option(index=2)
    assert "0 → 1" not in viewer.text(".status")


def test_after_back_the_list_names_the_launch_that_is_shown(show, tmp_path):
    (small, x), (large, y) = traced.doubling(2, name="small"), traced.doubling(32, name="large")
    viewer = show(tpusim.estimate(lambda x, y: (small(x), large(y)), x, y))
    viewer.page.get_by_label("Launch").select_option(index=0)
    (tmp_path / "other.html").write_text("<title>Other</title>")
    viewer.page.goto((tmp_path / "other.html").as_uri())
    viewer.page.evaluate("history.back()")
    chosen = viewer.page.locator("select").input_value()
    assert re.match(r"\d\. (\w+)", chosen)[1] + " on v5e" in viewer.text(".verdict")


def test_zooming_the_faster_run_stays_on_it_and_each_axis_names_its_clock(show, slow):
    fast = traced.emulated("v6e")
    viewer = show(tpusim.compare(slow, fast))
    for _ in range(3):
        viewer.side(1).press("Zoom in")
        assert viewer.side(1).range()[0] < fast.cycles
    assert f"v6e's own clock, at {fast.cycles / fast.time_us:,.0f} MHz" in viewer.side(1).text(".timeline")


def test_two_fingers_zoom_and_one_picks(browser, slow, tmp_path):
    if browser.browser_type.name != "chromium":
        pytest.skip("only Chromium's protocol can press two fingers")
    slow.save_html(tmp_path / "page.html")
    with browser.new_context(viewport=PHONE, has_touch=True) as context:
        page = context.new_page()
        page.goto((tmp_path / "page.html").as_uri())
        page.locator("canvas").tap()
        assert "Cycle" in page.locator(".status").inner_text()
        box, session = page.locator("canvas").bounding_box(), context.new_cdp_session(page)
        x, y = box["x"] + box["width"] / 2, box["y"] + 60
        for kind, reach in ("touchStart", 20), ("touchMove", 40), ("touchMove", 80), ("touchEnd", 0):
            fingers = [{"x": x + side * reach, "y": y, "id": side + 1} for side in (-1, 1) if reach]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        page.wait_for_timeout(100)
        start, end = numbers_in(page.locator(".range").inner_text())
        assert end - start == pytest.approx(slow.cycles / 4, rel=0.1)


def test_links_are_drawn_in_proportion_and_ties_are_listed(show):
    report = traced.ring_shift()
    viewer = show(report)
    widths = viewer.root.locator(".link").evaluate_all(
        "all => all.map(link => +link.getAttribute('stroke-width'))"
    )
    assert [width / widths[0] for width in widths] == pytest.approx(
        [link.utilization / report.links[0].utilization for link in report.links]
    )
    text = viewer.text(".topology")
    assert all(f"{link.source} → {link.target}" in text for link in report.links)
    assert all(f"{chip.cycles:,}" in text for chip in report.chips)
    assert "totals over 4 chips" in viewer.text(".roofline") or "no vector" in viewer.text(".roofline")


def test_code_in_a_message_is_set_as_code(show):
    x = Shape((512, 1024), F32)
    viewer = show(
        estimate(on_vmem(lambda x, y: jnp.tanh(x + y.T).sum(0)), x, Shape((1024, 512), F32), device="v4")
    )
    assert "`" not in viewer.root.locator(".verdict").text_content()
    assert "`" not in show(traced.emulated("v5p", depth=8192)).root.locator(".verdict").text_content()
