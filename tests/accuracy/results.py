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
COLUMNS = ("simulated_us", "roofline_us", "held_out_us")
#: The percentage points by which a figure may rise before a group counts as worse.
TOLERANCE = 1.0


@dataclass(frozen=True)
class Result:
    row: Measurement
    simulated_us: float
    roofline_us: float
    #: With the chip's fitted figures fitted again without the row's group; see `cross_validation`.
    held_out_us: float

    def error_of(self, predicted_us: float) -> float:
        """In percent. It is negative if the prediction is too fast."""
        return 100 * (predicted_us / GROUPS[self.row.group].kernel_time_us(self.row) - 1)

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
    """Leaves the held-out time as the fitted one, which is right for a chip that has no fitted figure."""
    prediction = GROUPS[row.group].predict(row)
    return Result(row, prediction.time_us, roofline_us(prediction, row.device), prediction.time_us)


def score(results: Sequence[Result], column: str = "simulated_us") -> Score:
    times = [getattr(result, column) for result in results]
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


def by_kind(results: Sequence[Result]) -> dict[tuple[str, str], list[Result]]:
    """By generation and operand type, as reports quote them."""
    kinds: dict[tuple[str, str], list[Result]] = {}
    for name, members in by_group(results).items():
        if not GROUPS[name].trends_only:
            kinds.setdefault((members[0].row.device, GROUPS[name].operand_type), []).extend(members)
    devices = list(dict.fromkeys(device for device, _ in kinds))
    return dict(sorted(kinds.items(), key=lambda item: devices.index(item[0][0])))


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
            Result(rows[line["id"]], *(float(line[column]) for column in COLUMNS))
            for line in csv.DictReader(file)
        ]


def write_record(results: Iterable[Result]) -> None:
    lines = [[result.row.id, *(f"{getattr(result, column):.6g}" for column in COLUMNS)] for result in results]
    with RECORD.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([["id", *COLUMNS], *lines])
