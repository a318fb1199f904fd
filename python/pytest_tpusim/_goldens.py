"""The fixture `tpusim_golden`, which holds a function to stored bits and cycles."""

from __future__ import annotations

import collections
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import pytest

import tpusim
from pytest_tpusim._golden_file import Golden
from tpusim._bits import describe_difference, outputs_of

_MOST_LINES_SHOWN = 5
_LONGEST_NAME = 120
_FLAGS = ("compat", "layouts", "mxu_numerics", "races", "uninitialized_memory", "topology")


def _file_name(text: str) -> str:
    """Makes a file name from any text, such that different texts give different names."""
    safe = re.sub(r"[^\w.\[\]-]", "_", text, flags=re.ASCII)[:_LONGEST_NAME]
    return safe if safe == text else f"{safe}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def _golden_of(results: Any, run: tpusim.Run) -> Golden:
    lines: collections.Counter[str] = collections.Counter()
    for report in run.reports:
        for line in report.lines:
            lines[Path(line.location).name] += line.cycles
    cycles = sum(report.cycles for report in run.reports)
    return Golden(outputs_of(results), cycles, dict(lines), tpusim.__version__)


def _describe_cycles(new: Golden, old: Golden, tolerance: float) -> str:
    if abs(new.cycles - old.cycles) <= tolerance * old.cycles:
        return ""
    sign = 1 if new.cycles > old.cycles else -1
    changes = {
        line: sign * (new.lines.get(line, 0) - old.lines.get(line, 0)) for line in new.lines | old.lines
    }
    largest = sorted((line for line in changes if changes[line] > 0), key=lambda line: -changes[line])
    return "\n".join(
        [
            f"the run takes {new.cycles:,} cycles, and took {old.cycles:,}, which is beyond the tolerance of "
            f"{tolerance:.1%}. The lines whose cycles {'grew' if sign > 0 else 'fell'} most:",
            *(
                f"  {line}: {old.lines.get(line, 0):,} to {new.lines.get(line, 0):,}"
                for line in largest[:_MOST_LINES_SHOWN]
            ),
        ]
    )


def _describe_versions(new: Golden, old: Golden) -> str:
    if new.version == old.version:
        return f"Both runs are of tpusim {new.version}, so the change is in the kernel, its inputs or JAX."
    return (
        f"The golden is from tpusim {old.version}, and this is {new.version}, so the change may be in "
        f"the model and not in the kernel. The same test on {old.version} tells which."
    )


class GoldenChecker:
    """Call it as `tpusim_golden(function, *args, **options)`. The options are those of `tpusim.device`."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._test = request.node
        self._settings = vars(request.config.option)
        self._calls: collections.Counter[str] = collections.Counter()
        self.launches = 0

    def _path_for(self, device: str) -> Path:
        self._calls[device] += 1
        number = f".{self._calls[device]}" if self._calls[device] > 1 else ""
        test = _file_name(self._test.nodeid.partition("::")[2].replace("::", "."))
        module: Path = self._test.path
        return module.parent / "tpusim_goldens" / module.stem / f"{test}.{_file_name(device)}{number}.npz"

    def __call__(
        self, function: Callable[..., Any], *args: Any, cycle_tolerance: float | None = None, **options: Any
    ) -> Any:
        """Returns the function's results."""
        __tracebackhide__ = True
        flags = {name: self._settings[f"tpusim_{name}"] for name in _FLAGS}
        with tpusim.device(**{"device": self._settings["tpusim"] or "v5e", **flags, **options}) as run:
            results = jax.jit(function)(*args)
        if not run.reports:
            pytest.fail("the function launched no Pallas TPU kernel, so there is nothing to hold to a golden")
        self.launches += len(run.reports)
        new, path = _golden_of(results, run), self._path_for(run.reports[0].device)
        if self._settings["tpusim_update"]:
            new.save(path)
            return results
        if not path.exists():
            pytest.fail(f"there is no golden {path}. Run pytest with --tpusim-update to store it")
        old = Golden.load(path)
        tolerance = self._settings["tpusim_cycle_tolerance"] if cycle_tolerance is None else cycle_tolerance
        if problems := [
            *filter(
                None, [describe_difference(new.outputs, old.outputs), _describe_cycles(new, old, tolerance)]
            )
        ]:
            remedy = f"If it is meant, run pytest with --tpusim-update to replace {path}"
            pytest.fail("\n".join([*problems, _describe_versions(new, old), remedy]))
        return results
