"""Compiled kernels, and the simulated chip that they are for."""

from __future__ import annotations

import dataclasses
import functools
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tpusim import _native
from tpusim._errors import InputError


def _check_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


@dataclass(frozen=True)
class Target:
    """Everything that a kernel's compiled form depends on, apart from the kernel."""

    device: str
    compat: str
    layouts: str
    passes: str
    name: str
    jax_device_kind: str
    cores: int
    file_contents: bytes  # Of a device file, so that editing it makes another target.
    xla_flags: str

    @classmethod
    def named(
        cls, device: str | os.PathLike[str], compat: str, layouts: str = "mosaic", passes: str = ""
    ) -> Target:
        _check_choice("compat", compat, "on", "off", "all")
        _check_choice("layouts", layouts, "mosaic", "best")
        if not isinstance(passes, str):
            raise InputError(f"passes must be one string, such as 'cse,canonicalize', not {passes!r}")
        if not isinstance(device, str | os.PathLike):
            raise InputError(f"device must be a name such as 'v5e', or a path, not {device!r}")
        name = os.fspath(device)
        facts = _native.describe_device(os.fsencode(name))
        flags = os.environ.get("LIBTPU_INIT_ARGS", "")
        if name.lower().endswith(".toml"):
            return cls(os.path.abspath(name), compat, layouts, passes, *facts, Path(name).read_bytes(), flags)
        return cls(name, compat, layouts, passes, *facts, b"", flags)

    def checked(self, topology: str | None) -> str:
        """As `LaunchOptions` takes it."""
        if topology is None:
            return ""
        if not isinstance(topology, str):
            raise InputError(f"topology must be a string such as '2x4', not {topology!r}")
        _native.check_topology(topology, os.fsencode(self.device))
        return topology


@dataclass(frozen=True)
class KernelCall:
    """What JAX would hand a real TPU: a module of one `tpu_custom_call`."""

    module: str
    results: tuple[tuple[tuple[int, ...], np.dtype[Any]], ...]


@dataclass(frozen=True)
class LaunchOptions:
    mxu_numerics: str = "auto"
    max_cycles: int | None = None
    topology: str = ""  # Empty for the smallest usual slice that has the launch's chips.
    races: str = "fault"
    uninitialized_memory: str = "undefined"
    stop: _native.Switch = field(default_factory=_native.Switch)
    #: Held during a launch, since those with the same options share a backlog.
    turn: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        _check_choice("mxu_numerics", self.mxu_numerics, "auto", "fast", "exact")
        _check_choice("races", self.races, "fault", "warn")
        _check_choice("uninitialized_memory", self.uninitialized_memory, "undefined", "zero")
        limit = self.max_cycles
        if limit is not None and not (isinstance(limit, int | np.integer) and 0 < limit < 2**63):
            raise InputError(f"max_cycles must be a positive integer, not {limit!r}")

    def renewed(self) -> LaunchOptions:
        """With a switch and a turn of their own."""
        return dataclasses.replace(self, stop=_native.Switch(), turn=threading.Lock())

    @functools.cached_property
    def native(self) -> _native.LaunchOptions:
        return _native.LaunchOptions(
            self.mxu_numerics, self.races, self.uninitialized_memory, self.max_cycles
        )


def _bytes_of(array: Any) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Kernel:
    """Its launches take operands by logical device id, and `chips` gives each id's chip.

    With no backlog, a launch may leave nothing behind.
    """

    def __init__(self, call: KernelCall, target: Target) -> None:
        self._native = _native.compile(
            call.module,
            os.fsencode(target.device),
            target.compat,
            target.layouts,
            target.passes,
            target.xla_flags,
        )
        self._results = call.results
        self.name = self._native.name
        #: For each operand, whether timing the kernel takes its values.
        self.steering = self._native.steering
        #: Whether devices may launch it one at a time.
        self.is_independent = self._native.is_independent

    def zeros(self) -> list[np.ndarray]:
        return [np.zeros(shape, dtype) for shape, dtype in self._results]

    def run(
        self,
        operands: Mapping[int, Sequence[Any]],
        chips: Sequence[int],
        options: LaunchOptions,
        backlog: _native.Backlog | None,
    ) -> tuple[dict[int, list[np.ndarray]], _native.Launch]:
        results = {device: self.zeros() for device in operands}
        return results, self.launch(operands, results, chips, options, backlog)

    def time(
        self,
        operands: Mapping[int, Sequence[Any | None]],
        chips: Sequence[int],
        options: LaunchOptions,
        backlog: _native.Backlog,
    ) -> _native.Launch:
        """An operand that does not steer may be None."""
        return self.launch(operands, {}, chips, options, backlog)

    def launch(
        self,
        operands: Mapping[int, Sequence[Any | None]],
        results: Mapping[int, Sequence[np.ndarray]],
        chips: Sequence[int],
        options: LaunchOptions,
        backlog: _native.Backlog | None,
    ) -> _native.Launch:
        """Fills `results`, whose arrays must be contiguous. With none, it only times."""
        parts = [
            (
                device,
                chips[device],
                [None if operand is None else _bytes_of(operand) for operand in own],
                [*map(_bytes_of, results.get(device, ()))],
            )
            for device, own in operands.items()
        ]
        with options.turn:
            return self._native.launch(
                parts,
                options.topology,
                max(chips) + 1,
                options.native,
                options.stop,
                backlog,
            )


@functools.lru_cache(maxsize=128)
def compile_kernel(call: KernelCall, target: Target) -> Kernel:
    return Kernel(call, target)
