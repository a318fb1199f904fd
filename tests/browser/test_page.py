"""The page of a launch."""

import re
import runpy

import jax
import pytest

import tpusim
from tests import traced
from tests.browser.viewer import numbers_in
from tests.support import F32, ROOT, Shape, estimate, on_vmem, run_kernel

AXE = ROOT / "traces" / "viewer" / "node_modules" / "axe-core" / "axe.min.js"
HOSTILE = "</script><img src=x onerror=alert(1)><!--<script>\"'&amp;<!--scripts-->\u2028"


@pytest.fixture(scope="module")
def slow():
    return traced.emulated()


@pytest.fixture(scope="module")
def waiting():
    return estimate(*traced.doubling(64))


def test_the_verdict_names_the_bound_the_price_and_the_line(show, slow):
    verdict = show(slow).text(".verdict")
    compat = slow.overhead["compat"].cycles
    assert "Bound by the VPU" in verdict
    assert f"Compat casts cost {compat / slow.cycles:.0%} of the time ({compat:,} cycles)" in verdict
    assert f"Look at {slow.lines[0].location.rpartition('/')[2]}" in verdict


def test_casts_that_fill_a_unit_and_cost_little_are_not_blamed(show):
    verdict = show(traced.emulated("v5p", depth=8192)).text(".verdict")
    assert "Bound by the VPU" in verdict and "removing that gains little. Next comes the MXU" in verdict


def test_a_kernel_of_small_steps_is_told_to_use_larger_blocks(show, waiting):
    verdict = show(waiting).text(".verdict")
    assert "Bound by latency" in verdict and "its 64 steps" in verdict and "larger blocks" in verdict


def test_the_source_has_the_cycles_of_the_report(show, slow):
    viewer = show(slow)
    shown = [numbers_in(text)[0] for text in viewer.root.locator(".source .number").all_inner_texts()]
    assert sorted(filter(None, shown), reverse=True) == [line.cycles for line in slow.lines]
    assert "compat" in viewer.source_line("jnp.dot").get_attribute("title")


def test_the_use_of_vmem_and_the_roofline(show, slow):
    viewer = show(slow)
    widths = viewer.root.locator(".usage .bar > span").evaluate_all(
        "all => all.map(part => part.style.width)"
    )
    assert sum(float(width[:-1]) for width in widths) == pytest.approx(
        100 * slow.vmem.peak_bytes / slow.vmem.limit_bytes, rel=1e-3
    )
    intensity = 2 * 256 * 1024 * 512 / (slow.hbm.read_bytes + slow.hbm.written_bytes)
    assert f"at {intensity:.3g} operations per byte" in viewer.text(".roofline")


def test_a_row_is_as_full_as_its_unit_was_busy(show):
    report = estimate(*traced.doubling(64, rows=2048))
    viewer = show(report)
    assert viewer.coverage("VPU", "kernel") == pytest.approx(report.units["vpu"].utilization, abs=0.03)


def test_zoom_goes_from_the_whole_run_to_single_bundles(show, slow):
    viewer = show(slow)
    assert viewer.range() == (0, slow.cycles)
    viewer.press("Zoom in")
    assert viewer.range() == pytest.approx((slow.cycles / 4, slow.cycles * 3 / 4), abs=1)
    viewer.press("One step")
    start, end = viewer.range()
    assert end - start == pytest.approx(slow.cycles / 16, rel=0.2)
    viewer.press("Bundles")
    start, end = viewer.range()
    assert end - start < 30
    assert re.search(r"Cycle [\d,]+ · v\d+ = v\w+", viewer.click("VPU", 0.5))
    viewer.press("Whole run")
    assert viewer.range() == (0, slow.cycles)


def test_the_wheel_zooms_about_the_pointer_and_a_drag_pans(show, slow):
    viewer = show(slow)
    mouse, box = viewer.page.mouse, viewer.canvas.bounding_box()
    mouse.move(box["x"] + box["width"] / 4, box["y"] + 50)
    viewer.page.keyboard.down("Control")
    mouse.wheel(0, -100)
    viewer.page.keyboard.up("Control")
    viewer.settle()
    assert viewer.range() == pytest.approx((slow.cycles / 8, slow.cycles * 5 / 8), rel=0.01)
    mouse.down()
    mouse.move(box["x"], box["y"] + 50, steps=2)
    mouse.up()
    assert viewer.range() == pytest.approx((slow.cycles / 4, slow.cycles * 3 / 4), rel=0.01)


def test_a_stall_says_what_it_waited_for(show, waiting):
    viewer = show(waiting)
    said = {viewer.click("Stalls", share) for share in (0.301, 0.404, 0.507, 0.61)}
    assert any(re.search("waits for the copy of (in0 to VMEM|out0 to HBM)", text) for text in said)


def test_hidden_casts_look_different_from_exposed_ones(show, slow):
    exposed, hidden = show(slow), show(traced.emulated("v5e", rows=128))
    assert exposed.coverage("VPU", "compat") > 0.3
    assert any("compat, hidden" in hidden.click("VPU", share / 20) for share in range(4, 16))
    assert hidden.coverage("VPU", "compat") < 0.1


def test_a_line_leads_to_the_timeline_and_the_instructions(show, slow):
    viewer = show(slow)
    viewer.source_line("jnp.exp").click()
    viewer.settle()
    assert viewer.coverage("VPU", "compat") == 0
    selected = viewer.root.locator(".listing [aria-current] .selected").first.inner_text()
    number = viewer.source_line("jnp.exp").locator(".line").inner_text()
    assert selected.endswith(f"line {number}")
    viewer.source_line("jnp.exp").click()
    viewer.settle()
    assert viewer.coverage("VPU", "compat") > 0.3


def test_the_timeline_and_an_instruction_lead_back_to_the_line(show, slow):
    viewer = show(slow)
    viewer.press("Bundles")
    cycle = re.search(r"Cycle ([\d,]+)", viewer.click("Issue", 0.5))[1]
    assert cycle in viewer.text(".listing [aria-current]")
    assert "jnp.dot" in viewer.text(".source [aria-pressed=true]")

    viewer.type("Escape")
    assert viewer.root.locator(".source [aria-pressed=true]").count() == 0
    bundle = viewer.root.locator(".listing .bundle", has_text="· line").last
    cycle = bundle.locator("button .number").first.inner_text()
    bundle.locator("button", has_text="· line").first.click()
    start, end = viewer.range()
    assert f"Cycle {cycle}" in viewer.text(".status") and start <= numbers_in(cycle)[0] <= end
    assert viewer.root.locator(".source [aria-pressed=true]").count() == 1


def test_the_keyboard_does_it_all(show, slow):
    viewer = show(slow)
    keyboard, reached = viewer.page.keyboard, []
    for _ in range(14):
        keyboard.press("Tab")
        reached.append(viewer.page.evaluate("document.activeElement.closest('section')?.className"))
    assert {"verdict", "timeline", "source", "instructions"} <= set(reached)

    viewer.type("+", "+", "ArrowDown", "ArrowRight")
    start, end = viewer.range()
    assert end - start == pytest.approx(slow.cycles / 4, abs=1)
    assert viewer.text(".status").startswith(viewer.rows()[1])
    here = viewer.text(".listing [aria-current]")
    viewer.type(".", ".")  # From a stall, the first step only reaches the bundle that waited.
    assert viewer.text(".listing [aria-current]") != here
    viewer.type(",", ",", "0")
    assert viewer.text(".listing [aria-current]") == here and viewer.range() == (0, slow.cycles)

    viewer.source_line("jnp.dot").press("ArrowDown")
    keyboard.press("Enter")
    assert "jnp.exp" in viewer.text(".source [aria-pressed=true]")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_nothing_against_contrast_or_labels(show, slow, waiting, scheme):
    viewer = show(tpusim.compare(slow, waiting), scheme)
    viewer.side(0).source_line("jnp.dot").click()
    viewer.page.evaluate(AXE.read_text())
    violations = viewer.page.evaluate("axe.run({ runOnly: ['wcag2a', 'wcag2aa'] })")["violations"]
    assert [(item["id"], item["nodes"][0]["html"]) for item in violations] == []


def test_two_runs_share_an_axis_of_time(show, slow):
    fast = traced.emulated("v6e")
    viewer = show(tpusim.compare(slow, fast))
    assert viewer.text("h1").startswith(f"v6e is {slow.time_us / fast.time_us:.3g} times as fast as v4")
    left, right = viewer.side(0), viewer.side(1)
    boxes = left.canvas.bounding_box(), right.canvas.bounding_box()
    assert boxes[0]["y"] == boxes[1]["y"] and boxes[0]["x"] + boxes[0]["width"] < boxes[1]["x"]
    left.press("Zoom in")
    in_us = [
        [edge * report.time_us / report.cycles for edge in side.range()]
        for side, report in ((left, slow), (right, fast))
    ]
    assert in_us[0] == pytest.approx([slow.time_us / 4, slow.time_us * 3 / 4], rel=1e-3)
    assert in_us[1] == pytest.approx(in_us[0], rel=1e-3)


def test_the_usual_layouts_beside_the_best(show):
    x = Shape((256, 256), F32)
    usual, best = (
        estimate(on_vmem(lambda x, y: x.T + y.T), x, x, layouts=name) for name in ("mosaic", "best")
    )
    viewer = show(tpusim.compare(usual, best, labels=("mosaic", "best")))
    assert viewer.root.locator(".tag").all_inner_texts() == ["mosaic", "best"]
    assert f"search saved {best.layout_search.saved_cycles:,} cycle" in viewer.side(1).text(".figures")
    assert "search saved" not in viewer.side(0).text(".figures")


def test_the_command_line_compares_and_carries_the_source_of_its_kernels(show, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_kernel("matmul_int4", "--timing-only", "--html", "both.html", "--against", "device=v4")
    viewer = show(tmp_path / "both.html")
    assert re.match(r"v5e is [\d.]+ times as fast as v4", viewer.text("h1"))
    assert viewer.side(1).source_line("w[...].astype").count() == 1


def test_hostile_names_and_source_stay_text(show, tmp_path):
    script = tmp_path / "<img src=x onerror=alert(2)>.py"
    script.write_text(
        "import jax\nfrom jax.experimental import pallas as pl\n"
        f"def kernel(x, out):\n    out[...] = x[...] * 3  # {HOSTILE}\n"
        f"x = jax.ShapeDtypeStruct((8, 128), 'float32')\ncall = pl.pallas_call(kernel, x)\n"
    )
    scope = runpy.run_path(str(script))
    report = estimate(scope["call"], scope["x"])
    viewer = show(tpusim.compare(report, report, labels=(HOSTILE, "b")))
    assert HOSTILE in viewer.root.locator("h1").text_content()
    assert HOSTILE in viewer.side(0).source_line("* 3").text_content()
    viewer.side(0).source_line("* 3").click()
    assert script.name in viewer.side(0).text(".source")
    assert viewer.page.locator("img").count() == 0 and viewer.page.locator("script").count() == 2


def test_a_hostile_listing_stays_text(show, tmp_path):
    listing = run_kernel("softmax", "--timing-only", "--dump").stdout
    name = "<img src=x onerror=alert(3)></script>"
    (tmp_path / "k.listing").write_text(re.sub(r'(kernel |buffer b\d+ )"[^"]*"', rf'\1"{name}"', listing))
    run_kernel(tmp_path / "k.listing", "--timing-only", "--html", tmp_path / "k.html")
    viewer = show(tmp_path / "k.html")
    assert name in viewer.text("h1") and name in viewer.text(".memory")
    assert name in viewer.click("DMA from HBM", 0.05)
    assert viewer.page.locator("img").count() == 0


def test_a_notebook_shows_it_in_a_frame(show, slow, tmp_path):
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8><h1>Notebook</h1>{slow._repr_html_()}")
    frame = show(tmp_path / "notebook.html").page.frame_locator("iframe")
    assert "Bound by the VPU" in frame.locator(".verdict").inner_text()
    frame.get_by_role("button", name="Zoom in").click()
    assert numbers_in(frame.locator(".range").inner_text())[0] > 0


def test_a_run_offers_each_distinct_launch(show):
    (small, x), (large, y) = traced.doubling(2, name="small"), traced.doubling(32, name="large")
    run = tpusim.estimate(lambda x, y: (jax.lax.fori_loop(0, 3, lambda _, x: small(x), x), large(y)), x, y)
    viewer = show(run)
    assert "4 launches" in viewer.text("h1") and "large on v5e" in viewer.text(".verdict")
    viewer.page.get_by_label("Launch").select_option(index=0)
    assert "small: 3 " in viewer.page.get_by_label("Launch").text_content()
    assert "small on v5e" in viewer.text(".verdict")


def test_any_of_262144_steps_can_be_reached(show):
    report = estimate(*traced.doubling(262_144))
    viewer = show(report)
    said = viewer.click("Grid step", 0.75)
    assert "262,144" in said and numbers_in(said)[0] == pytest.approx(196_608, rel=0.01)
    viewer.press("One step")
    start, end = viewer.range()
    assert start == pytest.approx(0.75 * report.cycles, rel=0.01)
    assert 0 < end - start < 4 * report.cycles / 262_144


def test_an_irregular_run_ends_in_totals_and_says_so(show):
    report = traced.irregular(200_000)
    viewer = show(report)
    assert "totals alone" in viewer.text(".timeline")
    assert "Only totals" in viewer.click("Issue", 0.95) and "Only totals" not in viewer.click("Issue", 0.01)
    assert (
        sum(numbers_in(" ".join(viewer.root.locator(".source .number").all_inner_texts()))) == report.cycles
    )


def test_several_chips_have_their_links(show):
    viewer = show(traced.ring_shift())
    assert viewer.root.locator(".topology .chip").count() == 4
    # 0 to 1 and 2 to 3 are one hop. 1 to 2 and 3 to 0 are two.
    assert viewer.root.locator(".topology .link").count() == 6
    assert "1 MiB" in viewer.text(".topology table >> nth=0")
    viewer.page.get_by_label("Core").select_option(index=0)
    viewer.settle()
    assert "waits for a copy to be sent" in viewer.click("Stalls", 0.5)
    assert "to HBM of chip 1" in viewer.click("Link 0 → 1", 0.5)
