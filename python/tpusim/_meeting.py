"""Where the devices of a `shard_map` meet to launch a kernel together.

JAX calls back once for each device, each on a thread of its own.
"""

from __future__ import annotations

import collections
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tpusim import _native
from tpusim._errors import KernelFault
from tpusim._jax.route import Place
from tpusim._kernel import Kernel, LaunchOptions
from tpusim._report import Report

#: How long devices wait for the others while nothing at all happens, before that is a deadlock.
_PATIENCE_SECONDS = 60


@dataclass
class _Meeting:
    """One launch. Unless it is joint, devices run alone, since a branch may keep some away."""

    is_joint: bool
    scope: str
    #: Both by logical id.
    operands: dict[int, Sequence[np.ndarray]] = field(default_factory=dict)
    results: dict[int, list[np.ndarray]] = field(default_factory=dict)
    launches: dict[int, _native.Launch] = field(default_factory=dict)
    running: int = 0


class Dispatch:
    """One call of a function that JAX compiled for several devices.

    A fault is kept in `fault` and not raised at once: XLA aborts the process if a device misses a
    collective that the others have reached. Launches return zeros from then on, until one that all
    devices attend can raise it on all.
    """

    def __init__(self, chips: Sequence[int], options: LaunchOptions, backlog: _native.Backlog) -> None:
        self._chips = chips
        self._options = options
        self._backlog = backlog
        self._changed = threading.Condition()
        self._last_change = time.monotonic()
        self._visits: collections.Counter[tuple[int, int]] = collections.Counter()
        self._meetings: dict[tuple[int, int], _Meeting] = {}
        self._is_abandoned = False
        self.fault: BaseException | None = None

    def launch(
        self, kernel: Kernel, scope: str, place: Place, operands: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """A device's nth visit to a site meets the nth of each other device."""
        device, site = place
        with self._changed:
            self._visits[site, device] += 1
            is_joint = not (kernel.is_independent and self._backlog.is_empty())
            meeting = self._meetings.setdefault((site, self._visits[site, device]), _Meeting(is_joint, scope))
            meeting.operands[device] = operands
            is_last = len(meeting.operands) == len(self._chips)
            leads = is_last or not meeting.is_joint
            meeting.running += leads
            self._last_change = time.monotonic()
        if leads:
            self._run(kernel, meeting, range(len(self._chips)) if meeting.is_joint else [device])
        with self._changed:
            # Those that ran alone also leave together, or the first would wait too long in XLA.
            while meeting.running or (meeting.is_joint and len(meeting.operands) < len(self._chips)):
                self._changed.wait(timeout=0.1)
                self._check_progress(kernel, meeting)
            meeting.operands[device] = ()
            if self.fault and meeting.is_joint:
                raise self.fault
            return meeting.results.pop(device) if device in meeting.results else kernel.zeros()

    def _run(self, kernel: Kernel, meeting: _Meeting, devices: Sequence[int]) -> None:
        try:
            if not self.fault:
                operands = {device: meeting.operands[device] for device in devices}
                backlog = self._backlog if meeting.is_joint else None
                results, meeting.launches[devices[0]] = kernel.run(
                    operands, self._chips, self._options, backlog
                )
                meeting.results.update(results)
        except (Exception, KeyboardInterrupt) as fault:
            self.fault = self.fault or fault
        finally:
            with self._changed:
                meeting.running -= 1
                self._last_change = time.monotonic()
                self._changed.notify_all()

    def _check_progress(self, kernel: Kernel, meeting: _Meeting) -> None:
        if meeting.running or len(meeting.operands) == len(self._chips) or not meeting.is_joint:
            return
        is_idle = time.monotonic() - self._last_change > _PATIENCE_SECONDS and not any(
            other.running for other in self._meetings.values()
        )
        if not (is_idle or self._is_abandoned):
            return
        missing = sorted(set(range(len(self._chips))) - set(meeting.operands))
        self._is_abandoned = True
        self.fault = self.fault or KernelFault(
            f"deadlock: devices {missing} never launched kernel '{kernel.name}', for which the others wait. "
            "Every device of the mesh has to launch a kernel that communicates"
        )
        raise self.fault

    def abandon(self) -> None:
        """Releases the devices that wait for others."""
        self._is_abandoned = True

    def reports(self) -> list[tuple[Report, str]]:
        """Each with its scope. Call once every device has returned."""
        return [
            (
                Report(_native.Launch.joined([launch for _, launch in sorted(meeting.launches.items())])),
                meeting.scope,
            )
            for meeting in self._meetings.values()
            if meeting.launches
        ]
