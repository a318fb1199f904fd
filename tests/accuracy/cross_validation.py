"""The error on rows that were left out of the fit.

For each group in turn, the figures that its chip's file marks `fitted` are fitted again to the chip's other
groups, and the group is replayed with those. A figure that no other group tells anything about falls back to
its prior, the value that it would have without any of these rows.

Simulating every trial of a fit would take hours. So each row is simulated once with each figure at its prior,
and the fit interpolates between that time and the usual one. Only the last replay is exact.
"""

from __future__ import annotations

import csv
import dataclasses
import tomllib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from tests.accuracy.groups import GROUPS
from tests.accuracy.measurements import Measurement
from tests.accuracy.replays.common import changed
from tests.accuracy.results import Result

GENERATIONS = Path(__file__).parents[2] / "isa" / "generations"
#: How much longer each row takes with each figure at its prior, as a share of its usual time.
EFFECTS = Path(__file__).with_name("effects.csv")
#: An error beyond this share counts linearly, so that a row that misses for other reasons decides nothing.
OUTLIER = 0.02
#: The error on one row that weighs as much as moving a figure all the way from its prior.
PULL = 0.005

_V6E_WITHOUT_E4M3FN = [
    [["s8", "s4"], ["bf16"]],
    [["bf16"], ["s8"]],
    [["e5m2", "e4m3b11fnuz"], ["f32"]],
    [["f32"], ["e5m2", "e4m3b11fnuz"]],
]
#: The figures are those of other sources or of the nearest generation; zero leaves a mechanism out.
PRIORS: dict[str, dict[str, Any]] = {
    "v4": {
        "timing.vector_add.latency": 1,
        "setup.dma": 0,
        "mxu.push_interval.f32": 2,
        "mxu.push_interval.bf16": 4,
        "dma.latency_ns": 461,
        "dma.write_latency_ns": 398,
        "dma.read_ramp_ns": 0,
        "dma.write_ramp_ns": 0,
        "dma.ramp_kib": 384,
        "dma.mixed_gb_per_s": 973,
        "ici.signal_ns": 461,
    },
    "v5e": {
        "timing.mxu_push.latency": 1,
        "setup.dma": 10,
        "setup.grid_axis": 0,
        "dma.write_latency_ns": 329,
        "dma.read_ramp_ns": 90,
        "dma.write_ramp_ns": 0,
        "dma.ramp_kib": 512,
        "dma.read_pause_ns": 400,
        "dma.mixed_gb_per_s": 654,
        "dma.free_piece_kib": 16,
    },
    "v6e": {"timing.mxu_pop.interval": 2, "dma.latency_ns": 329, "vpu.conversions": _V6E_WITHOUT_E4M3FN},
    "7x": {"core.clock_ghz": 2.2},
}


def fitted_figures(device: str) -> dict[str, Any]:
    def walk(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in table.items():
            if isinstance(value, dict):
                yield from (
                    [(prefix + key, value["fitted"])] if "fitted" in value else walk(value, f"{prefix}{key}.")
                )

    tables = tomllib.loads((GENERATIONS / f"{device}.toml").read_text())
    tables.pop("sparse_core", None)  # No row here runs on one.
    return dict(walk(tables, ""))


def _time_with(row: Measurement, figures: dict[str, Any]) -> float:
    with changed(row.device, "\n".join(f"{key} = {value!r}" for key, value in figures.items())) as path:
        return GROUPS[row.group].predict(row, path).time_us


def read_effects() -> dict[tuple[str, str], float]:
    with EFFECTS.open(newline="") as file:
        return {(line["id"], line["figure"]): float(line["effect"]) for line in csv.DictReader(file)}


def record_effects(results: Sequence[Result], tell: Callable[[str], None]) -> None:
    """Measures those of `results`, and keeps the others. An effect of nothing is left out."""
    replayed = {result.row.id for result in results}
    effects = {key: effect for key, effect in read_effects().items() if key[0] not in replayed}
    for result in results:
        row, fitted = result.row, fitted_figures(result.row.device)
        tell(f"{row.id}: trying the priors")
        for key, prior in PRIORS.get(row.device, {}).items():
            if prior != fitted[key] and not GROUPS[row.group].trends_only:
                effects[row.id, key] = _time_with(row, {key: prior}) / result.simulated_us - 1
    lines = [(*key, f"{effect:.4f}") for key, effect in sorted(effects.items()) if round(effect, 4)]
    with EFFECTS.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([("id", "figure", "effect"), *lines])


def refit(device: str, rows: Sequence[Result], effects: dict[tuple[str, str], float]) -> dict[str, Any]:
    """The figures that suit `rows` best. It works in steps: 0 is a figure's usual value, and 1 its prior."""
    priors, fitted = PRIORS[device], fitted_figures(device)
    slopes = np.array([[effects.get((result.row.id, key), 0) for key in priors] for result in rows])
    ratios = np.array([1 + result.error / 100 for result in rows])

    def errors(steps: np.ndarray) -> np.ndarray:
        return np.concatenate([ratios * (1 + slopes @ steps) - 1, PULL * (steps - 1)])

    best = least_squares(errors, np.full(len(priors), 0.5), bounds=(-1, 1), loss="soft_l1", f_scale=OUTLIER)

    def value_at(step: float, usual: Any, prior: Any) -> Any:
        if isinstance(usual, list):
            return prior if step > 0.5 else usual
        value = usual + float(step) * (prior - usual)
        return max(round(value), min(usual, prior, 1)) if isinstance(usual, int) else round(value, 3)

    return {key: value_at(step, fitted[key], priors[key]) for key, step in zip(priors, best.x, strict=True)}


def held_out(group: Sequence[Result], record: Sequence[Result]) -> list[Result]:
    """The results of one group, each with its time on a chip that was fitted without them."""
    device, name = group[0].row.device, group[0].row.group
    if device not in PRIORS:
        return list(group)
    others = [
        result
        for result in record
        if result.row.device == device
        and result.row.group != name
        and not GROUPS[result.row.group].trends_only
    ]
    figures = refit(device, others, read_effects())
    return [dataclasses.replace(result, held_out_us=_time_with(result.row, figures)) for result in group]
