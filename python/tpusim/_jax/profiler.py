"""Tells `profiler_trace.py` when `jax.profiler` is recording, and where it saves."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jax._src import profiler

from tpusim._jax.profiler_trace import Recording

#: JAX's latest session that saw a launch, and those launches. JAX has one session at a time.
_latest: tuple[Any, Recording] | None = None


def recording() -> Recording | None:
    """The recording of the profiler session that is running, if there is one."""
    global _latest
    state: Any = profiler._profile_state
    session = state.session if hasattr(state, "session") else state.profile_session
    if session is None:
        return None
    if _latest is None or _latest[0] is not session:
        _latest = session, Recording()
    return _latest[1]


def _export(usual: Callable[..., Any], session: Any, log_dir: Any, *args: Any, **kwargs: Any) -> Any:
    result = usual(session, log_dir, *args, **kwargs)
    if _latest is not None and _latest[0] is session:
        _latest[1].add_to(Path(log_dir))
    return result


def install() -> None:
    module: Any = profiler
    if hasattr(module, "ProfileSession"):  # JAX 0.12.
        owner, name = module.ProfileSession, "export_profile_data"
    else:
        owner, name = module._profiler.ProfilerSession, "stop_and_export"
    export = functools.partial(_export, getattr(owner, name))
    setattr(owner, name, lambda *args, **kwargs: export(*args, **kwargs))
