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
from tpusim._profile import profile
from tpusim._report import LaunchWarning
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
    is_whole_program: bool = False

    def __str__(self) -> str:
        return ", ".join([self.device, *(f"{name}={value!r}" for name, value in self.params.items())])

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in self.params.items() if name in OPTIONS} | {
            "device": self.device
        }

    def arguments_for(self, build: Builder) -> dict[str, Any]:
        """The builder's keyword arguments. It gets an option only if it has a parameter of that name."""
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
    """The configuration's key today, or None if it fails before it has a lowered module."""
    with contextlib.suppress(Exception):
        return key_of(*_build(build, configuration), configuration.options(), configuration.is_whole_program)
    return None


def _codes(warnings: Sequence[LaunchWarning]) -> str:
    return " ".join(sorted({warning.code for warning in warnings}))


def _of_kernels(function: Callable[..., Any], args: Sequence[Any], options: dict[str, Any]) -> dict[str, Any]:
    run = estimate(function, *args, **options)
    reports = run.reports
    if not reports:
        raise InputError(
            "the function launches no Pallas TPU kernel, so there is nothing to time. "
            "`whole_program=True` times all of its operations"
        )
    return {
        "time_us": run.time_us,
        "cycles": sum(report.cycles for report in reports),
        "bound_by": max(reports, key=lambda report: report.cycles).bound_by,
        "vmem_bytes": max(report.vmem.peak_bytes for report in reports),
        "hbm_bytes": sum(report.hbm.read_bytes + report.hbm.written_bytes for report in reports),
        "warnings": _codes(run.warnings),
    }


def _of_program(function: Callable[..., Any], args: Sequence[Any], options: dict[str, Any]) -> dict[str, Any]:
    step = profile(function, *args, progress=False, **options)
    return {
        "time_us": step.time_us,
        "cycles": step.cycles,
        "bound_by": step.bound_by,
        "vmem_bytes": step.peak_vmem_bytes,
        "hbm_bytes": sum(operation.hbm_bytes for operation in step.operations),
        "warnings": _codes(step.warnings),
        "peak_hbm_bytes": step.peak_hbm_bytes,
    }


def evaluate(pickled_builder: bytes, pickled_configuration: bytes, wants_key: bool) -> dict[str, Any]:
    """Returns a row's fields and its "key". It takes pickles, so lambdas work with any executor."""
    outcome: dict[str, Any] = {}
    try:
        configuration = pickle.loads(pickled_configuration)
        function, args = _build(pickle.loads(pickled_builder), configuration)
        options = configuration.options()
        with contextlib.suppress(Exception):  # Then the run says what is wrong.
            outcome = (
                {"key": key_of(function, args, options, configuration.is_whole_program)} if wants_key else {}
            )
        figures = _of_program if configuration.is_whole_program else _of_kernels
        return outcome | {"status": "ok"} | figures(function, args, options)
    except (CompileError, KernelFault, UnsupportedError) as verdict:
        return outcome | {"status": _STATUSES[type(verdict)], "code": verdict.code, "reason": str(verdict)}
    except Exception as error:
        return {"status": "error", "reason": f"{type(error).__name__}: {error}\n\n{traceback.format_exc()}"}
