"""One configuration of a sweep, and what a worker does with it."""

from __future__ import annotations

import inspect
import pickle
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tpusim._errors import CompileError, InputError, KernelFault, UnsupportedError
from tpusim._estimate import estimate
from tpusim._report import Run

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


def _estimate(build: Builder, configuration: Configuration) -> Run:
    built: Any = build(**configuration.arguments_for(build))
    match built:
        case (function, [*args]) if callable(function):
            run = estimate(function, *args, **configuration.options())
        case _:
            raise InputError(f"the builder must return (function, (arg, ...)), not {built!r}")
    if not run.reports:
        raise InputError("the function launches no Pallas TPU kernel, so there is nothing to time")
    return run


def evaluate(pickled_builder: bytes, pickled_configuration: bytes) -> dict[str, Any]:
    """Gives the fields of a row. Taking pickles lets lambdas pass through any executor."""
    try:
        run = _estimate(pickle.loads(pickled_builder), pickle.loads(pickled_configuration))
    except (CompileError, KernelFault, UnsupportedError) as verdict:
        return {"status": _STATUSES[type(verdict)], "code": verdict.code, "reason": str(verdict)}
    except Exception as error:
        return {"status": "error", "reason": f"{type(error).__name__}: {error}\n\n{traceback.format_exc()}"}
    reports = run.reports
    return {
        "status": "ok",
        "time_us": run.time_us,
        "cycles": sum(report.cycles for report in reports),
        "bound_by": max(reports, key=lambda report: report.cycles).bound_by,
        "vmem_bytes": max(report.vmem.peak_bytes for report in reports),
        "hbm_bytes": sum(report.hbm.read_bytes + report.hbm.written_bytes for report in reports),
        "warnings": " ".join(sorted({warning.code for report in reports for warning in report.warnings})),
    }
