"""One configuration of a sweep, and what a worker does with it."""

from __future__ import annotations

import contextlib
import inspect
import pickle
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tpusim._errors import CompileError, InputError, KernelFault, UnsupportedError
from tpusim._estimate import estimate
from tpusim._sweep.keys import key_of

Builder = Callable[..., tuple[Callable[..., Any], Sequence[Any]]]

#: The parameters of a space that are for `estimate`.
OPTIONS = frozenset(
    name for name, item in inspect.signature(estimate).parameters.items() if item.kind is item.KEYWORD_ONLY
)
_STATUSES = {CompileError: "refused", KernelFault: "fault", UnsupportedError: "unsupported"}


@dataclass(frozen=True)
class Configuration:
    params: dict[str, Any]
    device: str

    def __str__(self) -> str:
        return ", ".join([self.device, *(f"{name}={value!r}" for name, value in self.params.items())])

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in self.params.items() if name in OPTIONS} | {
            "device": self.device
        }

    def arguments_for(self, build: Builder) -> dict[str, Any]:
        """A builder gets an option only if it asks for it by name."""
        named = inspect.signature(build).parameters
        given = self.params | {"device": self.device}
        return {name: value for name, value in given.items() if name not in OPTIONS or name in named}


def _build(build: Builder, configuration: Configuration) -> tuple[Callable[..., Any], list[Any]]:
    built: Any = build(**configuration.arguments_for(build))
    match built:
        case (function, [*args]) if callable(function):
            return function, args
    raise InputError(f"the builder must return (function, (arg, ...)), not {built!r}")


def current_key(build: Builder, configuration: Configuration) -> str | None:
    """None if it does not get as far as a lowered module."""
    with contextlib.suppress(Exception):
        return key_of(*_build(build, configuration), configuration.options())
    return None


def evaluate(pickled_builder: bytes, pickled_configuration: bytes, wants_key: bool) -> dict[str, Any]:
    """Gives the fields of a row, and its "key". Taking pickles lets lambdas pass through any executor."""
    outcome: dict[str, Any] = {}
    try:
        configuration = pickle.loads(pickled_configuration)
        function, args = _build(pickle.loads(pickled_builder), configuration)
        with contextlib.suppress(Exception):  # Then `estimate` says what is wrong.
            outcome = {"key": key_of(function, args, configuration.options())} if wants_key else {}
        run = estimate(function, *args, **configuration.options())
        if not run.reports:
            raise InputError("the function launches no Pallas TPU kernel, so there is nothing to time")
    except (CompileError, KernelFault, UnsupportedError) as verdict:
        return outcome | {"status": _STATUSES[type(verdict)], "code": verdict.code, "reason": str(verdict)}
    except Exception as error:
        return {"status": "error", "reason": f"{type(error).__name__}: {error}\n\n{traceback.format_exc()}"}
    reports = run.reports
    return outcome | {
        "status": "ok",
        "time_us": run.time_us,
        "cycles": sum(report.cycles for report in reports),
        "bound_by": max(reports, key=lambda report: report.cycles).bound_by,
        "vmem_bytes": max(report.vmem.peak_bytes for report in reports),
        "hbm_bytes": sum(report.hbm.read_bytes + report.hbm.written_bytes for report in reports),
        "warnings": " ".join(sorted({warning.code for report in reports for warning in report.warnings})),
    }
