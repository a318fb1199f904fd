"""Puts simulated kernels into a trace of `jax.profiler`, where a TPU's own would be.

Tuners read `device_duration_ps` from the lines "XLA Ops" and "XLA Modules" of "/device:TPU:0". A
module's time here is that of its kernels alone, since nothing else is simulated.
"""

from __future__ import annotations

import collections
import gzip
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax

from tpusim._report import Report

_LINES = {"XLA Modules": 2, "XLA Ops": 3}


@dataclass(frozen=True)
class _Event:
    line: str
    name: str
    scope: str
    start_ps: int
    duration_ps: int


def _quoted(text: str) -> str:
    """Quotes text as a string of protobuf's text format."""
    return '"' + "".join(f"\\{byte:03o}" for byte in text.encode()) + '"'


class Recording:
    """The simulated events of one trace. Each chip's follow one another from the start, in simulated time."""

    def __init__(self) -> None:
        self._events: dict[int, list[_Event]] = collections.defaultdict(list)
        self._now_ps = 0

    def add(self, module: str, launches: Sequence[tuple[Report, str]], chips: Sequence[int]) -> None:
        """Adds one run of a compiled function. Each launch comes with its scope."""
        start = self._now_ps
        for report, scope in launches:
            duration = round(report.time_us * 1e6)
            cycles = {chip.chip: chip.cycles for chip in report.chips} if len(chips) > 1 else {}
            for chip in cycles or chips:
                own = duration * cycles[chip] // max(report.cycles, 1) if cycles else duration
                self._events[chip].append(_Event("XLA Ops", report.kernel, scope, self._now_ps, own))
            self._now_ps += duration
        for chip in chips if launches else ():
            self._events[chip].append(_Event("XLA Modules", module, "", start, self._now_ps - start))

    def add_to(self, log_dir: Path) -> None:
        """Adds the events to the two files that JAX has just saved in a folder."""
        saved = max(log_dir.glob("plugins/profile/*/*.xplane.pb"), key=lambda path: path.stat().st_mtime_ns)
        planes = "".join(self._plane(chip) for chip in sorted(self._events))
        with saved.open("ab") as file:  # Protobuf joins the lists of messages that follow each other.
            file.write(jax.profiler.ProfileData.text_proto_to_serialized_xspace(planes))

        path = saved.with_name(saved.name.removesuffix(".xplane.pb") + ".trace.json.gz")
        trace = json.loads(gzip.decompress(path.read_bytes()))
        trace["traceEvents"][:0] = [event for chip in sorted(self._events) for event in self._json(chip)]
        path.write_bytes(gzip.compress(json.dumps(trace).encode()))

    def _json(self, chip: int) -> list[dict[str, Any]]:
        process = {"pid": 1 + chip}  # Tuners take the lowest, and the host's is in the hundreds.
        events: list[dict[str, Any]] = [
            {"ph": "M", "name": "process_name", "args": {"name": f"/device:TPU:{chip}"}, **process}
        ]
        for name, line in _LINES.items():
            events.append({"ph": "M", "name": "thread_name", "tid": line, "args": {"name": name}, **process})
        for event in self._events[chip]:
            args = {"device_offset_ps": str(event.start_ps), "device_duration_ps": str(event.duration_ps)}
            times = {"ts": event.start_ps / 1e6, "dur": event.duration_ps / 1e6}
            args |= {"tf_op": event.scope} if event.scope else {}
            events.append(
                {"ph": "X", "name": event.name, "tid": _LINES[event.line], "args": args, **times, **process}
            )
        return events

    def _plane(self, chip: int) -> str:
        events = self._events[chip]
        names = {name: number for number, name in enumerate(dict.fromkeys(it.name for it in events), 1)}
        parts = [f'id: {chip} name: "/device:TPU:{chip}"']
        for number, name in enumerate(("device_offset_ps", "device_duration_ps", "tf_op"), 1):
            parts.append(f'stat_metadata {{ key: {number} value {{ id: {number} name: "{name}" }} }}')
        for name, number in names.items():
            parts.append(f"event_metadata {{ key: {number} value {{ id: {number} name: {_quoted(name)} }} }}")
        for line, number in _LINES.items():
            parts.append(f'lines {{ id: {number} name: "{line}"')
            parts += [
                f"""events {{
                    metadata_id: {names[event.name]}
                    offset_ps: {event.start_ps} duration_ps: {event.duration_ps}
                    stats {{ metadata_id: 1 int64_value: {event.start_ps} }}
                    stats {{ metadata_id: 2 int64_value: {event.duration_ps} }}
                    stats {{ metadata_id: 3 str_value: {_quoted(event.scope)} }}
                }}"""
                for event in events
                if event.line == line
            ]
            parts.append("}")
        return f"planes {{ {' '.join(parts)} }}"
