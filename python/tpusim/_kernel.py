"""Compiled kernels, and the simulated chip that they are for."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tpusim import _native
from tpusim._errors import InputError
from tpusim._report import Report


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
    jax_device_kind: str
    file_contents: bytes  # Of a device file, so that editing it makes another target.

    @classmethod
    def named(
        cls, device: str | os.PathLike[str], compat: str, layouts: str = "mosaic", passes: str = ""
    ) -> Target:
        _check_choice("compat", compat, "on", "off", "all")
        _check_choice("layouts", layouts, "mosaic", "best")
        name = os.fspath(device)
        kind = _native.jax_device_kind(name)
        if name.lower().endswith(".toml"):
            return cls(os.path.abspath(name), compat, layouts, passes, kind, Path(name).read_bytes())
        return cls(name, compat, layouts, passes, kind, b"")


@dataclass(frozen=True)
class KernelCall:
    """What JAX would hand a real TPU: a module of one `tpu_custom_call`."""

    module: str
    results: tuple[tuple[tuple[int, ...], np.dtype[Any]], ...]


@dataclass(frozen=True)
class LaunchOptions:
    mxu_numerics: str = "fast"
    max_cycles: int | None = None
    stop: _native.Switch = field(default_factory=_native.Switch)

    def __post_init__(self) -> None:
        _check_choice("mxu_numerics", self.mxu_numerics, "fast", "exact")
        limit = self.max_cycles
        if limit is not None and not (isinstance(limit, int) and 0 < limit < 2**63):
            raise InputError(f"max_cycles must be a positive integer, not {limit!r}")


def _bytes_of(array: Any) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Kernel:
    def __init__(self, call: KernelCall, target: Target) -> None:
        self._native = _native.compile(
            call.module, target.device, target.compat, target.layouts, target.passes
        )
        self._results = call.results
        #: For each operand, whether timing the kernel takes its values.
        self.steering = self._native.steering

    def run(self, operands: Sequence[Any], options: LaunchOptions) -> tuple[list[np.ndarray], Report]:
        results = [np.empty(shape, dtype) for shape, dtype in self._results]
        launch = self._native.launch(
            [*map(_bytes_of, operands)],
            [*map(_bytes_of, results)],
            options.mxu_numerics,
            options.max_cycles,
            options.stop,
        )
        return results, Report(launch)

    def time(self, operands: Sequence[Any | None], options: LaunchOptions) -> Report:
        """An operand that does not steer may be None."""
        inputs = [None if operand is None else _bytes_of(operand) for operand in operands]
        return Report(self._native.launch(inputs, [], options.mxu_numerics, options.max_cycles, options.stop))


@functools.lru_cache(maxsize=32)
def compile_kernel(call: KernelCall, target: Target) -> Kernel:
    return Kernel(call, target)
