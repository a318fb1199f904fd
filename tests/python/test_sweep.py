"""`tpusim.sweep`. Starting a process that imports JAX is slow, so most tests use a thread."""

import csv
import io
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest

import tpusim
from kernels.matmul import matmul
from tests.support import BF16, ROOT, Shape, what_if
from tpusim._sweep.keys import key_of


def build(rows, depth=128, dtype=BF16):
    return partial(matmul, block=(rows, 128, depth)), (Shape((64, 256), BF16), Shape((256, 128), dtype))


def build_or_die(rows, deaths, folder):
    """Kills its process the first `deaths` times that it is called."""
    log = Path(folder) / f"{rows}-{deaths}"
    with log.open("a") as file:
        file.write("x")
    if len(log.read_text()) <= deaths:
        os.kill(os.getpid(), signal.SIGKILL)
    return build(rows)


class Counting(ThreadPoolExecutor):
    submitted = 0

    def submit(self, *args):
        self.submitted += 1
        return super().submit(*args)


def sweep(builder, space, **options):
    """The result, and how many configurations had to run."""
    with Counting(1) as executor:
        return tpusim.sweep(builder, space, executor=executor, progress=False, **options), executor.submitted


def time_of(rows, device="v5e"):
    function, args = build(rows)
    return tpusim.estimate(function, *args, device=device).time_us


@pytest.fixture(scope="module")
def mixed():
    space = {"rows": [16, 64], "dtype": [BF16, np.int8], "compat": ["off"]}
    return sweep(build, space, devices=["v6e", "v4"])[0]


def test_rows_are_ranked_and_are_what_estimate_gives():
    result, _ = sweep(lambda rows: build(rows), {"rows": [16, 64, 32]}, devices=["v5e", "v6e"])
    expected = sorted(
        (time_of(rows, device), rows, device) for rows in (16, 32, 64) for device in ("v5e", "v6e")
    )
    assert sorted((row.time_us, row.params["rows"], row.device) for row in result) == expected
    assert [row.time_us for row in result] == [time_us for time_us, _, _ in expected]
    assert result.best is result.rows[0]


def test_a_refusal_is_a_row_with_its_reason(mixed):
    refused = [row for row in mixed if row.status == "refused"]
    assert refused and mixed.rows[-len(refused) :] == refused and len(mixed) == 8
    for row in refused:
        function, args = build(row.params["rows"], dtype=row.params["dtype"])
        with pytest.raises(tpusim.CompileError) as refusal:
            tpusim.estimate(function, *args, device=row.device, compat="off")
        assert (row.reason, row.code, row.time_us) == (str(refusal.value), refusal.value.code, None)
    assert str(mixed).count("refused: ") == len(refused)


def test_the_table_as_csv_dataframe_and_plot(mixed, tmp_path):
    text = mixed.to_csv(tmp_path / "table.csv")
    records = list(csv.DictReader(io.StringIO(text)))
    assert (tmp_path / "table.csv").read_text() == text
    assert [record["reason"] for record in records] == [row.reason for row in mixed]
    assert (records[0]["rank"], records[-1]["rank"], records[-1]["dtype"]) == ("1", "", "int8")
    frame = mixed.to_dataframe()
    assert list(frame.columns) == list(records[0]) and frame["time_us"].min() == mixed.best.time_us
    (axes,) = mixed.plot(tmp_path / "plot.png", top=3).axes
    assert [bar.get_width() for bar in axes.patches] == [row.time_us for row in mixed.rows[:3]]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_builder_that_fails_costs_only_its_row():
    def by_device(depth, device):
        assert device == "v5e"
        return build(16, depth) if depth != "<b>" else None

    result, _ = sweep(by_device, [{"depth": 96}, {"depth": 128}, {"depth": "<b>"}])
    assert [row.status for row in result] == ["ok", "error", "error"]
    assert result.rows[1].reason.startswith("ValueError: the block's depth, 96")
    assert "must return (function, (arg, ...))" in result.rows[2].reason
    assert "&lt;b&gt;" in result._repr_html_() and "<b>" not in result._repr_html_()
    with pytest.raises(tpusim.Error, match=r"no configuration.*depth, 96"):
        _ = sweep(by_device, {"depth": [96]})[0].best


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        ({"rows": 16}, {}, r"such as \[16\]"),
        ({"rows": []}, {}, "nothing to sweep"),
        ([16], {}, "list of dicts"),
        ({"rows": [16], "colums": [1]}, {}, "colums"),
        ({"rows": [16], "device": ["v4"]}, {}, "`devices`"),
        ({"rows": [16]}, {"devices": ["v99"]}, "v99"),
        ({"rows": [16]}, {"executor": 4}, "get_executor"),
        ({"rows": [16]}, {"checkpoint": "no/such/folder/file"}, "No such file"),
    ],
)
def test_mistakes_are_caught_before_anything_runs(space, options, message):
    with pytest.raises(tpusim.InputError, match=message):
        tpusim.sweep(build, space, **options)


def test_a_checkpoint_survives_a_torn_line_and_a_wider_space(tmp_path):
    path = tmp_path / "sweep.jsonl"
    first, ran = sweep(build, {"rows": [16, 32]}, checkpoint=path)
    assert ran == 2
    path.write_bytes(path.read_bytes()[:-20])
    assert sweep(build, {"rows": [16, 32, 64]}, checkpoint=path)[1] == 2
    again, ran = sweep(build, {"rows": [16, 32]}, checkpoint=path)
    assert ran == 0 and again.rows == first.rows


@pytest.mark.parametrize("text", ["my notes\n", json.dumps({"format": "tpusim-sweep", "schema": 2})])
def test_another_file_is_not_taken_for_a_checkpoint(text, tmp_path):
    (tmp_path / "file").write_text(text)
    with pytest.raises(tpusim.InputError, match=r"not the checkpoint|later release"):
        sweep(build, {"rows": [16]}, checkpoint=tmp_path / "file")
    assert (tmp_path / "file").read_text() == text


def test_an_edited_device_file_is_timed_again(tmp_path):
    def run(latency):
        device = what_if(tmp_path, f"dma.latency_ns = {latency}")
        return sweep(build, {"rows": [16]}, devices=device, checkpoint=tmp_path / "sweep.jsonl")

    (slow, _), (fast, ran) = run(2000), run(1000)
    assert ran == 1 and fast.best.time_us < slow.best.time_us


def test_a_row_is_reused_only_for_the_same_module_and_values(tmp_path):
    data = tmp_path / "data.json"

    def from_file():
        rows, trips = json.loads(data.read_text())
        function, args = build(rows)
        return lambda n, *args: jax.lax.fori_loop(0, n, lambda _, y: y + function(*args), function(*args)), (
            trips,
            *args,
        )

    def run(rows, trips, indent=None):
        data.write_text(json.dumps([rows, trips], indent=indent))
        result, ran = sweep(from_file, [{}], checkpoint=tmp_path / "sweep.jsonl")
        assert result.best.time_us == pytest.approx((trips + 1) * time_of(rows))
        return ran

    assert [run(16, 1), run(16, 1, indent=2), run(32, 1), run(16, 2), run(16, 1)] == [1, 0, 1, 1, 0]


def test_a_space_has_a_limit():
    with pytest.raises(tpusim.InputError, match="limit is 100,000"):
        tpusim.sweep(build, {"rows": range(10**12)})


def test_a_sweep_resumes_after_ctrl_c(tmp_path):
    path, gate = tmp_path / "sweep.jsonl", tmp_path / "gate"
    script = tmp_path / "script.py"
    script.write_text(f"""
import os, time, tpusim
from tests.python.test_sweep import build

def gated(rows):
    while rows == 64 and not os.path.exists({str(gate)!r}):
        time.sleep(0.05)
    return build(rows)

print(tpusim.sweep(gated, {{"rows": [16, 64]}}, checkpoint={str(path)!r}).to_csv())
""")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])}
    start = partial(subprocess.Popen, env=environment, text=True, start_new_session=True)
    with start([sys.executable, script], stderr=subprocess.PIPE) as first:
        while first.poll() is None and not (path.exists() and path.read_text().count("\n") == 2):
            time.sleep(0.05)
        os.killpg(first.pid, signal.SIGINT)
        assert "KeyboardInterrupt" in first.communicate(timeout=120)[1]
    gate.touch()
    with start([sys.executable, script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as second:
        table, progress = second.communicate(timeout=300)
    assert "1/2" in progress and "0/2" not in progress and "2/2" in progress
    assert [float(record["time_us"]) for record in csv.DictReader(io.StringIO(table))] == [
        time_of(64),
        time_of(16),
    ]


def test_a_broken_pool_and_dying_workers_cost_only_the_row_that_keeps_killing(tmp_path):
    space = [
        {"rows": rows, "deaths": deaths, "folder": tmp_path} for rows, deaths in [(16, 2), (32, 9), (64, 0)]
    ]
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with pool, pytest.warns(UserWarning, match="goes on in local processes"):
        result = tpusim.sweep(build_or_die, space, executor=pool, progress=False)
    assert [(row.params["rows"], row.time_us) for row in result] == [
        (64, time_of(64)),
        (16, time_of(16)),
        (32, None),
    ]
    assert result.rows[2].status == "crashed" and "SIGKILL" in result.rows[2].reason


def test_a_dask_cluster_runs_it_and_outlives_a_worker(tmp_path):
    from distributed import Client, LocalCluster

    space = [{"rows": rows, "deaths": int(rows == 32), "folder": tmp_path} for rows in (16, 32, 64)]
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path, **loopback) as cluster,
        Client(cluster) as client,
    ):
        result = tpusim.sweep(build_or_die, space, executor=client.get_executor(), progress=False)
    assert {row.params["rows"]: row.time_us for row in result} == {
        rows: time_of(rows) for rows in (16, 32, 64)
    }
    assert (tmp_path / "32-1").read_text() == "xx"


@pytest.mark.parametrize("is_whole_program", [False, True])
def test_the_key_of_a_row_covers_the_arrays_that_it_closes_over(is_whole_program):
    def key_with(last):
        table = np.append(np.zeros(999, np.float32), np.float32(last))
        return key_of(lambda x: x + table, [Shape((1000,), np.float32)], {"device": "v5e"}, is_whole_program)

    assert key_with(1) == key_with(1) != key_with(2)
