"""Pages and traces as files. tests/browser looks at them."""

import collections
import itertools
import json
import linecache
import re

import jax
import pytest
from jax.experimental import pallas as pl

import tpusim
from tests import traced
from tests.support import estimate, run_kernel, simulate, whole


def rows_of(subject, folder):
    """The slices of a trace, by the names of their process and thread."""
    subject.save_trace(folder / "trace.json")
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    groups = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    threads = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    rows = collections.defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            rows[groups[event["pid"]], threads[event["tid"]]].append(event)
    for slices in rows.values():
        for before, after in itertools.pairwise(slices):
            assert round(1000 * (before["ts"] + before["dur"])) <= round(1000 * after["ts"])
    return rows


def total(rows, pattern, key):
    return sum(e["args"][key] for (_, name), row in rows.items() if re.search(pattern, name) for e in row)


def test_a_trace_has_the_work_and_the_bytes_of_the_report(tmp_path):
    report = traced.emulated("v5e")
    rows = rows_of(report, tmp_path)
    slots = 4
    assert -(-total(rows, "VPU", "busy_cycles") // slots) == report.units["vpu"].busy_cycles
    assert total(rows, "DMA from HBM", "bytes") == report.hbm.read_bytes
    assert total(rows, "DMA to HBM", "bytes") == report.hbm.written_bytes
    assert {e["cat"] for e in rows["chip 0", "core 0: VPU (compat)"]} == {"compat"}
    assert rows["chip 0", "core 0: Stalls"][-1]["name"] == "waits for the copy of out0 to HBM"


def test_a_launch_with_values_has_the_same_trace_as_its_estimate(tmp_path):
    call, x = traced.doubling(4)
    assert rows_of(simulate(call, whole(x.shape))[1], tmp_path) == rows_of(estimate(call, x), tmp_path)


def test_the_launches_of_a_run_follow_each_other(tmp_path):
    call, x = traced.doubling(2)
    run = tpusim.estimate(lambda x: jax.lax.fori_loop(0, 3, lambda _, x: call(x), x), x)
    rows = rows_of(run, tmp_path)
    starts = [e["ts"] for e in rows["run", "Launches"]]
    assert starts == pytest.approx([i * run.reports[0].time_us for i in range(3)], abs=1e-3)
    assert total(rows, "DMA from HBM", "bytes") == 3 * run.reports[0].hbm.read_bytes


def test_a_copy_between_chips_is_on_each_link_of_its_route(tmp_path):
    rows = rows_of(traced.ring_shift(), tmp_path)
    links = {name for _, name in rows if name.startswith("Link")}
    assert links == {f"Link {a} → {b}" for a, b in ["01", "13", "32", "23", "31", "10"]}


def test_262144_steps_take_no_more_room_than_a_few(tmp_path):
    few, many = (estimate(*traced.doubling(steps)) for steps in (64, 262_144))
    few.save_html(tmp_path / "few.html")
    many.save_html(tmp_path / "many.html")
    assert (tmp_path / "many.html").stat().st_size < 1.5 * (tmp_path / "few.html").stat().st_size

    rows = rows_of(many, tmp_path)
    assert sum(map(len, rows.values())) < 500_000
    assert total(rows, "VPU", "busy_cycles") == 262_144
    last = rows["chip 0", "core 0: Stalls"][-1]
    assert last["name"].startswith("total") and last["ts"] + last["dur"] == pytest.approx(many.time_us)


def test_tracing_changes_no_figure(tmp_path):
    plain = run_kernel("matmul_int4", "--timing-only", "--json", "-").stdout
    files = "--html", tmp_path / "page.html", "--trace", tmp_path / "trace.json"
    assert run_kernel("matmul_int4", "--timing-only", "--json", "-", *files).stdout == plain


def test_the_source_of_a_notebook_cell_is_on_the_page(monkeypatch):
    cell, text = "/no/such/folder/1234.py", "def kernel(x, out):\n    out[...] = x[...] + 41  # In a cell\n"
    monkeypatch.setitem(linecache.cache, cell, (len(text), None, text.splitlines(True), cell))
    exec(compile(text, cell, "exec"), scope := {})
    x = whole((8, 128))
    assert "In a cell" in estimate(pl.pallas_call(scope["kernel"], x), x)._repr_html_()


@pytest.mark.parametrize(("name", "is_shown"), [("kernel.py", True), ("secret.txt", False)])
def test_a_saved_kernel_brings_only_python_into_a_page(name, is_shown, tmp_path):
    (tmp_path / name).write_text("near\n" * 40 + "far away\n" * 40)
    listing = run_kernel("softmax", "--timing-only", "--dump").stdout
    (tmp_path / "k.listing").write_text(listing.replace("kernels/softmax.py", str(tmp_path / name)))
    run_kernel(tmp_path / "k.listing", "--timing-only", "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert ('"near"' in page) == is_shown and "far away" not in page


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--against", "device=v4"], "--against needs --html"),
        (["--html", "page", "--against", "v4"], "NAME=VALUE"),
        (["--html", "page", "--against", "device=v99"], "v99"),
        (["--html", "page", "--trace", "./page"], "two results"),
        (["--html", "no/folder/page"], "cannot write no/folder/page"),
        (["--trace", "input.npy", "--input", "input.npy"], "will not be overwritten"),
    ],
)
def test_mistakes_on_the_command_line(flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "input.npy").write_text("mine")
    assert message in run_kernel("softmax", "--timing-only", *flags, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_mistakes_in_python(tmp_path):
    with pytest.raises(tpusim.InputError, match="launched no kernel"):
        tpusim.Run().save_html(tmp_path / "page.html")
    assert tpusim.Run()._repr_html_() is None
    with pytest.raises(tpusim.InputError, match="or two Profiles, not str"):
        tpusim.compare("v5e", "v6e")
    with pytest.raises(tpusim.InputError, match="cannot write"):
        estimate(*traced.doubling(1)).save_html(tmp_path / "no" / "page.html")
