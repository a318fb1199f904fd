"""Reports as Python objects. Their fields come from the simulator's JSON; see docs/reference/reports.md."""

from __future__ import annotations

import dataclasses
import functools
import json
from dataclasses import dataclass
from typing import Any

from tpusim import _native, _warnings
from tpusim._errors import InputError
from tpusim._inspection import Hit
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
    #: False if its scope has ended, or not yet begun, when the use of memory peaks.
    at_peak: bool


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
    instructions: int


@dataclass(frozen=True)
class Advice:
    """A change to the kernel, and what the changed kernel saved when it was simulated."""

    kind: str
    location: str
    message: str
    saves_cycles: int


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
    """The error of simulated times against those measured on a real chip, with such operands."""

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
        """The cycles that a rerun without these instructions saves. The first access makes that rerun."""
        return self._launch.cycles_of(self._cause)

    def __getstate__(self) -> dict[str, Any]:
        return {"instructions": self.instructions, "cycles": self.cycles}

    def __repr__(self) -> str:
        return f"Overhead(instructions={self.instructions}, cycles={self.cycles})"


class Report(Traceable):
    """The result of one launch: its cycles, what bounds them, its memory and its warnings. `print` it."""

    def __init__(self, launch: _native.Launch, watched: dict[str, list[Hit]] | None = None) -> None:
        #: None once the report has been pickled.
        self._launch: _native.Launch | None = launch
        self._json = launch.json()
        data = json.loads(self._json)
        #: For each line of `device`'s `watch`, its values: by chip and core, and then in order.
        self.watched = watched or {}
        self.grid: tuple[int, ...] = tuple(data["grid"])
        self.scope: str = data["scope"]
        self.call_site: str = data["call_site"]
        self.kernel: str = data["kernel"]
        self.device: str = data["device"]
        self.cycles: int = data["cycles"]
        self.time_us: float = data["time_us"]
        self.body_cycles: int = data["body_cycles"]
        self.wait_cycles: int = data["wait_cycles"]
        self.bound_by: str = data["bound_by"]
        self.units = {name: Unit(**unit) for name, unit in data["units"].items()}
        self.stalls: dict[str, int] = data["stalls"]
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
        self.sparse_cores: int = data["sparse_cores"]
        self.chips = [Chip(**item) for item in data["chips"]]
        self.slowest_chip: int = data["slowest_chip"]
        self.links = [Link(**item) for item in data["links"]]
        self.busiest_link = self.links[0] if self.links else None
        self.lines = [Line(**item) for item in data["lines"]]
        self.rewrites = [Rewrite(**item) for item in data["rewrites"]]
        self.relayouts = [Rewrite(**item) for item in data["relayouts"]]
        self.movements = [Rewrite(**item) for item in data["movements"]]
        self.instructions: dict[str, int] = data["instructions"]
        search = data["layout_search"]
        self.layout_search = (
            LayoutSearch(search["saved_cycles"], [Line(**item) for item in search["lines"]])
            if search
            else None
        )
        self.warnings = [LaunchWarning(**item) for item in data["warnings"]]
        self.assumed: list[str] = data["assumed"]
        self.operand_type: str = data["operand_type"]
        accuracy = data["accuracy"]
        self.accuracy = Accuracy(**accuracy) if accuracy and accuracy["measurements"] else None

    @functools.cached_property
    def advice(self) -> list[Advice]:
        """Changes that save cycles, the largest saving first. The first access compiles and times them."""
        return [Advice(**item) for item in json.loads(self._launches()[0].advice())]

    def to_dict(self) -> dict[str, Any]:
        """The report as `run-kernel --json` writes it."""
        data: dict[str, Any] = json.loads(self._json)
        for cause, overhead in self.overhead.items():
            data["overhead"][cause]["cycles"] = overhead.cycles
        data["advice"] = [dataclasses.asdict(item) for item in self.advice]
        return data

    def _launches(self) -> list[_native.Launch]:
        if self._launch is None:
            raise InputError(
                "a report that was pickled has its figures, but no page or trace. Save those first"
            )
        return [self._launch]

    def _names(self) -> tuple[str, str]:
        return self.kernel, self.device

    def __str__(self) -> str:
        return self._text

    @functools.cached_property
    def _text(self) -> str:
        return self._launches()[0].text().rstrip("\n")

    def __getstate__(self) -> dict[str, Any]:
        """The launch cannot be pickled, so what it would give on first access is worked out now."""
        return {"advice": self.advice, "_text": self._text, **vars(self), "_launch": None}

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
        """The sum of the kernels' times. The JAX operations around them are not timed."""
        return sum((report.time_us for report in self.reports), 0.0)

    @property
    def warnings(self) -> list[LaunchWarning]:
        """The warnings of all the reports, with each code at each location listed once."""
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
        return [launch for report in self.reports for launch in report._launches()]

    def _names(self) -> tuple[str, str]:
        kernels = list(dict.fromkeys(report.kernel for report in self.reports))
        devices = dict.fromkeys(report.device for report in self.reports)
        return ", ".join(kernels[:3] + ["..."] * (len(kernels) > 3)), ", ".join(devices)
