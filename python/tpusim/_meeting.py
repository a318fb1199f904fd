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
from tpusim._jax.route import CompiledFunction, Place
from tpusim._kernel import Kernel, LaunchOptions
from tpusim._report import Report

#: Devices that wait for others are in a deadlock once the whole process has been idle this long. It must
#: be less than the 40 seconds after which XLA aborts the process, if the others wait in a collective.
_IDLE_SECONDS = 15
#: Idle is less than this share of one CPU.
_IDLE_SHARE = 0.02
#: Or once no device has come to a launch for this long, whatever else the process does.
_PATIENCE_SECONDS = 600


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
    #: Whether some devices have left without waiting for the rest.
    is_given_up: bool = False


class Dispatch:
    """One call of a function that JAX compiled for several devices.

    A fault is kept in `fault` and not raised at once: XLA aborts the process if a device misses a
    collective that the others have reached. So in a function with collectives, launches return zeros
    from then on, until one that all devices attend can raise it on all.
    """

    def __init__(self, function: CompiledFunction, options: LaunchOptions, backlog: _native.Backlog) -> None:
        self._chips = function.chips
        self._has_collectives = function.has_collectives
        self._options = options
        self._backlog = backlog
        self._changed = threading.Condition()
        self._last_change = time.monotonic()
        #: When the process was last seen to work, and its CPU time then.
        self._last_work = self._last_change, time.process_time()
        self._visits: collections.Counter[tuple[int, int]] = collections.Counter()
        self._meetings: dict[tuple[int, int], _Meeting] = {}
        self._is_interrupted = False
        self.fault: BaseException | None = None

    def launch(
        self, kernel: Kernel, scope: str, place: Place, operands: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """A device's nth visit to a site meets the nth of each other device."""
        device, site = place
        with self._changed:
            self._visits[site, device] += 1
            if self._is_interrupted:
                self.fault = self.fault or KeyboardInterrupt()
            is_joint = bool(self.fault) or not (kernel.is_independent and self._backlog.is_empty())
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
            while meeting.running or self._awaits_others(kernel, meeting):
                self._changed.wait(timeout=0.1)
            meeting.operands[device] = ()
            all_attend = meeting.is_joint and not meeting.is_given_up
            if self.fault and (all_attend or not self._has_collectives()):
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

    def _is_stuck(self) -> bool:
        now, worked = time.monotonic(), time.process_time()
        since, worked_then = self._last_work
        if worked - worked_then > _IDLE_SHARE * _IDLE_SECONDS or self._last_change > since:
            since, _ = self._last_work = now, worked
        if any(meeting.running for meeting in self._meetings.values()):
            return False
        return now - since > _IDLE_SECONDS or now - self._last_change > _PATIENCE_SECONDS

    def _awaits_others(self, kernel: Kernel, meeting: _Meeting) -> bool:
        if self._is_interrupted:
            self.fault = self.fault or KeyboardInterrupt()
        if not meeting.is_joint or meeting.is_given_up or len(meeting.operands) == len(self._chips):
            return False
        if (self.fault and not self._has_collectives()) or self._is_stuck():
            meeting.is_given_up = True
            missing = sorted(set(range(len(self._chips))) - set(meeting.operands))
            self.fault = self.fault or KernelFault(
                f"deadlock: devices {missing} never launched kernel '{kernel.name}', for which the others "
                "wait. Every device of the mesh has to launch a kernel that communicates"
            )
        return not meeting.is_given_up

    def abandon(self) -> None:
        """The caller has stopped waiting, so a device that is still running fails at its next launch."""
        self._is_interrupted = True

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
