"""`tpusim.sensitivity`: which of a device's assumed figures an answer rests on."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from tpusim import _native
from tpusim._errors import CompileError, InputError, KernelWarning, UnsupportedError
from tpusim._estimate import estimate
from tpusim._profile import profile

#: A time that changes by less than this share has not moved.
_LEAST_CHANGE = 0.02

Call = tuple[Callable[..., Any], Sequence[Any]]


@dataclass(frozen=True)
class Effect:
    """What one assumed figure does to the times when it is halved or doubled."""

    key: str
    usual: float
    changed: float
    #: Of the function, and of what it is compared with. None where the changed chip cannot run it.
    times_us: tuple[float | None, ...]
    changes_winner: bool


@dataclass(frozen=True)
class Sensitivity:
    times_us: tuple[float, ...]
    #: How many changed devices were tried.
    tried: int
    #: Those that change the winner first, and then by how far they move a time.
    effects: list[Effect]

    def __str__(self) -> str:
        def shown(time: float | None, usual: float) -> str:
            return "does not run" if time is None else f"{time:,.2f} us ({time / usual - 1:+.0%})"

        lines = [
            f"{' against '.join(f'{time:,.2f} us' for time in self.times_us)}. Of {self.tried} changes to "
            f"assumed figures, {len(self.effects)} move a time by {_LEAST_CHANGE:.0%} or change the winner"
        ]
        for effect in self.effects:
            change = f"{effect.key} from {effect.usual:g} to {effect.changed:g}"
            times = " against ".join(map(shown, effect.times_us, self.times_us))
            lines.append(f"  {change:<52} {times}{'  changes the winner' * effect.changes_winner}")
        return "\n".join(lines)


def _winner(times: Sequence[float | None]) -> int:
    return min(range(len(times)), key=lambda number: times[number] or float("inf"))


def sensitivity(
    function: Callable[..., Any],
    *args: Any,
    against: Call | None = None,
    device: str | os.PathLike[str] = "v5e",
    whole_program: bool = False,
    progress: bool | None = None,
    **options: Any,
) -> Sensitivity:
    """Times `function(*args)` again with each assumed figure of the device halved, and doubled.

    Args:
        against: Another `(function, args)`, to see which figures decide which of the two is faster.
        whole_program: Whether to time with `profile`, and not with `estimate`.
        progress: Whether to show a progress bar. By default a terminal gets one.
        **options: For that function.
    """
    calls = [(function, args), *([against] if against else [])]

    def time_of(call: Call, chip: str | os.PathLike[str]) -> float:
        if whole_program:
            return profile(call[0], *call[1], device=chip, progress=False, **options).time_us
        return estimate(call[0], *call[1], device=chip, **options).time_us

    def time_if_it_runs(call: Call, chip: Path) -> float | None:
        try:
            return time_of(call, chip)
        except (CompileError, UnsupportedError):
            return None

    usual = tuple(time_of(call, device) for call in calls)
    if not all(usual):
        raise InputError("there is nothing to time. Without a Pallas TPU kernel, pass `whole_program=True`")

    def movement(times: Sequence[float | None]) -> float:
        return max(1 if time is None else abs(time / own - 1) for time, own in zip(times, usual, strict=True))

    what_ifs = _native.what_ifs(os.fsencode(device))
    effects = []
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore", category=KernelWarning),
    ):
        path = Path(folder, "what_if.toml")
        for key, before, after, text in tqdm(
            what_ifs, disable=None if progress is None else not progress, leave=False
        ):
            path.write_text(text, encoding="utf-8")
            times = tuple(time_if_it_runs(call, path) for call in calls)
            changes_winner = _winner(times) != _winner(usual)
            if changes_winner or movement(times) >= _LEAST_CHANGE:
                effects.append(Effect(key, before, after, times, changes_winner))
    effects.sort(key=lambda effect: (not effect.changes_winner, -movement(effect.times_us)))
    return Sensitivity(usual, len(what_ifs), effects)
