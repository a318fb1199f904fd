"""Running and estimating a program, and what comes of it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from tpusim import _native, _page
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
    """What a pipeline came to. The fields are those of the JSON in docs/mpmd.md."""

    __module__ = "tpusim.mpmd"

    def __init__(self, native: _native.PipelineRun, outputs: Any, explanation: list[str]) -> None:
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


def _stored(dtype: Any) -> np.dtype[Any]:
    """The simulator keeps a boolean in a word."""
    return np.dtype(np.int32 if dtype == np.bool_ else jax.dtypes.canonicalize_dtype(dtype))


def _bytes_of(leaf: Any, name: str) -> np.ndarray:
    if isinstance(leaf, jax.ShapeDtypeStruct):
        raise InputError(f"the values of args{name} are needed, and it is only a ShapeDtypeStruct")
    array = np.asarray(leaf)
    return np.ascontiguousarray(array, _stored(array.dtype)).reshape(-1).view(np.uint8)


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
    program = _native.compile_pipeline(
        text, config.to_json(), os.fsencode(target.device), target.compat, options.topology, target.xla_flags
    )
    inputs = [
        _bytes_of(leaf, jax.tree_util.keystr(path)) if not timing_only or program.steers(number) else None
        for number, (path, leaf) in enumerate(jax.tree.leaves_with_path(args))
    ]
    native = program.run(inputs, timing_only, options.native)
    if timing_only:
        return Run(native, None, program.explanation)
    leaves, tree = jax.tree.flatten(results)
    outputs = [
        np.frombuffer(native.take_output(number), _stored(leaf.dtype))
        .astype(leaf.dtype, copy=False)
        .reshape(leaf.shape)
        for number, leaf in enumerate(leaves)
    ]
    return Run(native, jax.tree.unflatten(tree, outputs), program.explanation)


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
    """As `run`, without values. An argument that steers no kernel may be a `jax.ShapeDtypeStruct`."""
    target = Target.named(device, compat)
    options = LaunchOptions("fast", None, target.checked(topology), races, uninitialized_memory)
    return _execute(function, args, config, shardings, target, options, timing_only=True)


def lower(
    function: Callable[..., Any], *args: Any, shardings: Any = None, device: str | os.PathLike[str] = "v5e"
) -> str:
    """The module before import, for `run-kernel --mpmd-config` or `tpu-opt`."""
    return _lower(function, args, shardings, Target.named(device, "on"))[0]
