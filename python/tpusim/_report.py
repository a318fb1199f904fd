"""Reports as objects. The simulator's JSON defines the fields; docs/reports.md explains them."""

from __future__ import annotations

import dataclasses
import functools
import json
from dataclasses import dataclass
from typing import Any

from tpusim import _native, _warnings
from tpusim._page import Traceable
from tpusim._untimed import Untimed


@dataclass(frozen=True)
class Unit:
    busy_cycles: int
    utilization: float


@dataclass(frozen=True)
class Buffer:
    name: str
    bytes: int
    padding_bytes: int
    copies: int


@dataclass(frozen=True)
class Memory:
    peak_bytes: int
    limit_bytes: int
    buffers: list[Buffer]

    @classmethod
    def _of(cls, data: dict[str, Any]) -> Memory:
        return cls(data["peak_bytes"], data["limit_bytes"], [Buffer(**item) for item in data["buffers"]])


@dataclass(frozen=True)
class Hbm:
    read_bytes: int
    written_bytes: int


@dataclass(frozen=True)
class Traffic:
    sent_bytes: int
    copies: int


@dataclass(frozen=True)
class Chip:
    chip: int
    slice: int
    coordinates: list[int]
    cycles: int
    body_cycles: int
    sent_bytes: int
    received_bytes: int


@dataclass(frozen=True)
class Link:
    """One direction of a link. The far end of a DCN port is None."""

    source: int | None
    target: int | None
    bytes: int
    busy_cycles: int
    utilization: float


@dataclass(frozen=True)
class Line:
    location: str
    cycles: int


@dataclass(frozen=True)
class Rewrite:
    what: str
    location: str
    instructions: int
    cycles: int


@dataclass(frozen=True)
class LayoutSearch:
    saved_cycles: int
    lines: list[Line]


@dataclass(frozen=True)
class LaunchWarning:
    code: str
    message: str
    location: str

    def __str__(self) -> str:
        return f"{self.location}: {self.code}: {self.message}"


@dataclass(frozen=True)
class Accuracy:
    """The error of simulated times against those measured on a real chip of the generation."""

    measurements: int
    median_percent: float
    p90_percent: float


class Overhead:
    """The instructions that one cause added, and the cycles that they really cost."""

    def __init__(self, launch: _native.Launch, cause: str, instructions: int) -> None:
        self._launch = launch
        self._cause = cause
        self.instructions = instructions

    @functools.cached_property
    def cycles(self) -> int:
        """The first access schedules and times the kernel again."""
        return self._launch.cycles_of(self._cause)

    def __repr__(self) -> str:
        return f"Overhead(instructions={self.instructions}, cycles={self.cycles})"


class Report(Traceable):
    """What one launch came to. `print` it for a summary."""

    def __init__(self, launch: _native.Launch) -> None:
        self._launch = launch
        data = json.loads(launch.json())
        self.kernel: str = data["kernel"]
        self.device: str = data["device"]
        self.cycles: int = data["cycles"]
        self.time_us: float = data["time_us"]
        self.body_cycles: int = data["body_cycles"]
        self.bound_by: str = data["bound_by"]
        self.units = {name: Unit(**unit) for name, unit in data["units"].items()}
        self.overhead = {
            cause: Overhead(launch, cause, item["instructions"]) for cause, item in data["overhead"].items()
        }
        self.vmem = Memory._of(data["vmem"])
        self.smem = Memory._of(data["smem"])
        self.hbm = Hbm(**data["hbm"])
        self.ici = Traffic(**data["ici"])
        self.dcn = Traffic(**data["dcn"])
        self.topology: str = data["topology"]
        self.cores_per_chip: int = data["cores_per_chip"]
        self.chips = [Chip(**item) for item in data["chips"]]
        self.slowest_chip: int = data["slowest_chip"]
        self.links = [Link(**item) for item in data["links"]]
        self.busiest_link = self.links[0] if self.links else None
        self.lines = [Line(**item) for item in data["lines"]]
        self.rewrites = [Rewrite(**item) for item in data["rewrites"]]
        self.relayouts = [Rewrite(**item) for item in data["relayouts"]]
        search = data["layout_search"]
        self.layout_search = (
            LayoutSearch(search["saved_cycles"], [Line(**item) for item in search["lines"]])
            if search
            else None
        )
        self.warnings = [LaunchWarning(**item) for item in data["warnings"]]
        self.assumed: list[str] = data["assumed"]
        self.accuracy = Accuracy(**data["accuracy"]) if data["accuracy"] else None

    def to_dict(self) -> dict[str, Any]:
        """The report as `run-kernel --json` writes it."""
        data: dict[str, Any] = json.loads(self._launch.json())
        for cause, overhead in self.overhead.items():
            data["overhead"][cause]["cycles"] = overhead.cycles
        return data

    def _launches(self) -> list[_native.Launch]:
        return [self._launch]

    def _names(self) -> tuple[str, str]:
        return self.kernel, self.device

    def __str__(self) -> str:
        return self._launch.text().rstrip("\n")

    def __repr__(self) -> str:
        return f"<Report of {self.kernel} on {self.device}: {self.cycles:,} cycles, bound by {self.bound_by}>"


@dataclass
class Run(Traceable):
    """The launches of a `device` block or of an `estimate`, in order."""

    reports: list[Report] = dataclasses.field(default_factory=list)
    #: What `time_us` leaves out.
    untimed: Untimed = dataclasses.field(default_factory=Untimed)

    @property
    def time_us(self) -> float:
        """Of the kernels alone, one after another. The JAX operations around them are not timed."""
        return sum((report.time_us for report in self.reports), 0.0)

    @property
    def warnings(self) -> list[LaunchWarning]:
        """Those of all the reports, each once for its place."""
        return _warnings.distinct(warning for report in self.reports for warning in report.warnings)

    def __str__(self) -> str:
        """The report of a single launch, or else the time of each kernel."""
        left_out = [str(self.untimed)] if self.untimed else []
        if len(self.reports) == 1:
            return "\n".join([str(self.reports[0]).rstrip(), *left_out]) if left_out else str(self.reports[0])
        times: dict[str, list[float]] = {}
        for report in self.reports:
            times.setdefault(report.kernel, []).append(report.time_us)
        lines = [f"  {sum(own):10.2f} us in {len(own)} of {kernel}" for kernel, own in times.items()]
        lines += [f"Warning at {warning}" for warning in self.warnings]
        return "\n".join([f"{len(self.reports)} launches: {self.time_us:.2f} us", *lines, *left_out])

    def _launches(self) -> list[_native.Launch]:
        return [report._launch for report in self.reports]

    def _names(self) -> tuple[str, str]:
        kernels = list(dict.fromkeys(report.kernel for report in self.reports))
        devices = dict.fromkeys(report.device for report in self.reports)
        return ", ".join(kernels[:3] + ["..."] * (len(kernels) > 3)), ", ".join(devices)
