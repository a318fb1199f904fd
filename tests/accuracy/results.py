"""Simulated times beside measured ones, their errors, and the record of the last whole run."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.accuracy import measurements
from tests.accuracy.groups import GROUPS
from tests.accuracy.measurements import Measurement
from tests.accuracy.roofline import roofline_us

RECORD = Path(__file__).with_name("predictions.csv")
#: The percentage points by which a figure may rise before a group counts as worse.
TOLERANCE = 1.0


@dataclass(frozen=True)
class Result:
    row: Measurement
    simulated_us: float
    roofline_us: float

    def error_of(self, predicted_us: float) -> float:
        """In percent. It is negative if the prediction is too fast."""
        return 100 * (predicted_us / GROUPS[self.row.group].kernel_time_us(self.row, predicted_us) - 1)

    @property
    def error(self) -> float:
        return self.error_of(self.simulated_us)


@dataclass(frozen=True)
class Score:
    """In percent."""

    median: float
    p90: float
    #: How much longer than the best row the one ranked first really takes.
    regret: float


def counted_rows() -> list[Measurement]:
    return [row for row in measurements.load() if GROUPS[row.group].counts(row)]


def replay(row: Measurement) -> Result:
    prediction = GROUPS[row.group].predict(row)
    return Result(row, prediction.time_us, roofline_us(prediction, row.device))


def score(results: Sequence[Result], *, of_roofline: bool = False) -> Score:
    times = [result.roofline_us if of_roofline else result.simulated_us for result in results]
    errors = [abs(result.error_of(time)) for result, time in zip(results, times, strict=True)]
    median, p90 = np.percentile(errors, [50, 90])
    # Of those that tie for first, the slowest.
    picked = max(
        result.row.time_us for result, time in zip(results, times, strict=True) if time == min(times)
    )
    return Score(median, p90, 100 * (picked / min(result.row.time_us for result in results) - 1))


def by_group(results: Sequence[Result]) -> dict[str, list[Result]]:
    groups = {name: [result for result in results if result.row.group == name] for name in GROUPS}
    return {name: members for name, members in groups.items() if members}


def by_generation(results: Sequence[Result]) -> dict[str, list[Result]]:
    generations: dict[str, list[Result]] = {}
    for name, members in by_group(results).items():
        if not GROUPS[name].trends_only:
            generations.setdefault(members[0].row.device, []).extend(members)
    return generations


def regressions(results: Sequence[Result], recorded: Sequence[Result]) -> list[str]:
    """A line for each figure of a group that is worse than the record's for the same rows."""
    before = {result.row.id: result for result in recorded}
    lines = []
    for name, members in by_group(results).items():
        if missing := [result.row.id for result in members if result.row.id not in before]:
            lines.append(f"{name}: there is no record of {', '.join(missing)}")
            continue
        old, new = score([before[result.row.id] for result in members]), score(members)
        for figure in ("median", "p90", "regret") if GROUPS[name].is_sweep else ("median", "p90"):
            if getattr(new, figure) > getattr(old, figure) + TOLERANCE:
                lines.append(
                    f"{name}: {figure} rose from {getattr(old, figure):.1f}% to {getattr(new, figure):.1f}%"
                )
    return lines


def read_record() -> list[Result]:
    rows = {row.id: row for row in measurements.load()}
    with RECORD.open(newline="") as file:
        return [
            Result(rows[line["id"]], float(line["simulated_us"]), float(line["roofline_us"]))
            for line in csv.DictReader(file)
        ]


def write_record(results: Iterable[Result]) -> None:
    lines = [f"{result.row.id},{result.simulated_us:.6g},{result.roofline_us:.6g}\n" for result in results]
    RECORD.write_text("id,simulated_us,roofline_us\n" + "".join(lines))
