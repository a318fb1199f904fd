"""The caller of a kernel: its path of scopes, and its line. Compiled code refers to each by a number."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

from jax._src import source_info_util
from jax._src.lib.mlir import ir


class Caller(NamedTuple):
    #: Such as "jit(f)/layer0/pallas_call".
    path: str
    call_site: str


_numbers: dict[Caller, int] = {}
_callers: list[Caller] = []
_lock = threading.Lock()


def numbered(number: int) -> Caller:
    return _callers[number]


def path_of(location: Any) -> str:
    if not isinstance(location, ir.NameLoc):
        return ""
    names_primitive = location.name_str.endswith(":")
    return path_of(location.child_loc) if names_primitive else str(location.name_str)


def _line_of(location: Any) -> str:
    if isinstance(location, ir.CallSiteLoc):
        return _line_of(location.callee) or _line_of(location.caller)
    if isinstance(location, ir.NameLoc):
        return _line_of(location.child_loc)
    return f"{location.filename}:{location.start_line}" if isinstance(location, ir.FileLineColLoc) else ""


def number_at(location: Any, calls: str) -> int:
    """The number of the caller at a location. `calls` is the path of calls that lead to its function."""
    caller = Caller(f"{calls}/{path_of(location)}".lstrip("/"), _line_of(location))
    with _lock:
        if caller not in _numbers:
            _numbers[caller] = len(_callers)
            _callers.append(caller)
        return _numbers[caller]


def line_of_equation(equation: Any) -> str:
    frame = source_info_util.user_frame(equation.source_info.traceback)
    return f"{frame.file_name}:{frame.start_line}" if frame else ""
