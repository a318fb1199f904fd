"""Runs or estimates an MPMD program, and holds its results."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tpusim import _native, _page, _program
from tpusim._errors import InputError
from tpusim._kernel import LaunchOptions, Target
from tpusim._report import LaunchWarning
from tpusim.mpmd import _lowering
from tpusim.mpmd._config import Config


@dataclass(frozen=True)
class Mesh:
    name: str
    slice: int
    chips: list[int]
    busy_us: float
    bubble: float
    peak_hbm_bytes: int


@dataclass(frozen=True)
class Step:
    name: str
    location: str
    start_us: float
    end_us: float


@dataclass(frozen=True)
class Fragment:
    mesh: str
    name: str
    microbatch: int | None
    backward: bool
    start_us: float
    end_us: float
    steps: list[Step]


@dataclass(frozen=True)
class Transfer:
    source: str
    target: str
    network: str
    bytes: int
    start_us: float
    end_us: float


class Run:
    """The result of running a pipeline: its time, its bubble, and its fragments and transfers."""

    __module__ = "tpusim.mpmd"

    def __init__(self, native: _native.ProgramRun, outputs: Any, explanation: list[str]) -> None:
        self._native = native
        data = json.loads(native.json(False))
        #: The function's results, as NumPy arrays; None from `estimate`.
        self.outputs = outputs
        #: A line for each value that says why it is on its mesh.
        self.explanation = explanation
        self.device: str = data["device"]
        self.schedule: str = data["schedule"]
        self.time_us: float = data["time_us"]
        self.bubble: float = data["bubble"]
        self.meshes = [Mesh(**mesh) for mesh in data["meshes"]]
        self.fragments = [
            Fragment(**{**fragment, "steps": [Step(**step) for step in fragment["steps"]]})
            for fragment in data["fragments"]
        ]
        self.transfers = [Transfer(**transfer) for transfer in data["transfers"]]
        self.warnings = [LaunchWarning(**warning) for warning in data["warnings"]]

    def __str__(self) -> str:
        return self._native.text()

    def to_json(self) -> str:
        return self._native.json(True)

    def save_html(self, path: str | os.PathLike[str]) -> None:
        _native.write_file(os.fsencode(path), self._native.html().encode())

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        _native.write_file(os.fsencode(path), self._native.trace().encode())

    def _repr_html_(self) -> str:
        return _page.inline(self._native.html())


def _lower(
    function: Callable[..., Any], args: Sequence[Any], shardings: Any, target: Target
) -> tuple[str, Any]:
    return _lowering.lower(function, args, shardings, target.jax_device_kind, target.cores)


def _execute(
    function: Callable[..., Any],
    args: Sequence[Any],
    config: Config,
    shardings: Any,
    target: Target,
    options: LaunchOptions,
    timing_only: bool,
) -> Run:
    if not isinstance(config, Config):
        raise InputError(f"config must be a tpusim.mpmd.Config, not {type(config).__name__}")
    text, results = _lower(function, args, shardings, target)
    program = _native.compile_pipeline(text, target.compile_options(), options.topology, config.to_json())
    native, outputs = _program.run(
        program, _program.named_leaves(args), results, options, with_values=not timing_only
    )
    return Run(native, outputs, program.explanation)


def run(
    function: Callable[..., Any],
    *args: Any,
    config: Config,
    shardings: Any = None,
    device: str | os.PathLike[str] = "v5e",
    topology: str | None = None,
    compat: str = "on",
    mxu_numerics: str = "auto",
    races: str = "fault",
    uninitialized_memory: str = "undefined",
) -> Run:
    """Runs all of `function` on simulated chips.

    `shardings` has a `PartitionSpec` or None for each argument, or for the arrays in it. A spec
    names axes of whichever mesh the array lands on.
    """
    target = Target.named(device, compat)
    options = LaunchOptions(mxu_numerics, None, target.checked(topology), races, uninitialized_memory)
    return _execute(function, args, config, shardings, target, options, timing_only=False)


def estimate(
    function: Callable[..., Any],
    *args: Any,
    config: Config,
    shardings: Any = None,
    device: str | os.PathLike[str] = "v5e",
    topology: str | None = None,
    compat: str = "on",
    races: str = "fault",
    uninitialized_memory: str = "undefined",
) -> Run:
    """As `run`, without values. An argument that is no control input may be a `jax.ShapeDtypeStruct`."""
    target = Target.named(device, compat)
    options = LaunchOptions("fast", None, target.checked(topology), races, uninitialized_memory)
    return _execute(function, args, config, shardings, target, options, timing_only=True)


def lower(
    function: Callable[..., Any], *args: Any, shardings: Any = None, device: str | os.PathLike[str] = "v5e"
) -> str:
    """The module before import, for `run-kernel --mpmd-config` or `tpu-opt`."""
    return _lower(function, args, shardings, Target.named(device, "on"))[0]
