"""Compiled kernels, and the simulated chip that they are for."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tpusim import _native
from tpusim._errors import InputError
from tpusim._report import Report


@dataclass(frozen=True)
class Target:
    """Everything that a kernel's compiled form depends on, apart from the kernel."""

    device: str
    jax_device_kind: str
    file_contents: bytes  # Of a device file, so that editing it makes another target.

    @classmethod
    def named(cls, device: str | os.PathLike[str]) -> Target:
        name = os.fspath(device)
        kind = _native.jax_device_kind(name)
        if name.lower().endswith(".toml"):
            return cls(os.path.abspath(name), kind, Path(name).read_bytes())
        return cls(name, kind, b"")


@dataclass(frozen=True)
class KernelCall:
    """What JAX would hand a real TPU: a module of one `tpu_custom_call`."""

    module: str
    results: tuple[tuple[tuple[int, ...], np.dtype[Any]], ...]


def check_max_cycles(max_cycles: int | None) -> None:
    if max_cycles is not None and not (isinstance(max_cycles, int) and 0 < max_cycles < 2**63):
        raise InputError(f"max_cycles must be a positive integer, not {max_cycles!r}")


def _bytes_of(array: Any) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Kernel:
    def __init__(self, call: KernelCall, target: Target) -> None:
        self._native = _native.compile(call.module, target.device)
        self._results = call.results
        #: For each operand, whether timing the kernel takes its values.
        self.steering = self._native.steering

    def run(self, operands: Sequence[Any], max_cycles: int | None) -> tuple[list[np.ndarray], Report]:
        results = [np.empty(shape, dtype) for shape, dtype in self._results]
        launch = self._native.launch([*map(_bytes_of, operands)], [*map(_bytes_of, results)], max_cycles)
        return results, Report(launch)

    def time(self, operands: Sequence[Any | None], max_cycles: int | None) -> Report:
        """An operand that does not steer may be None."""
        inputs = [None if operand is None else _bytes_of(operand) for operand in operands]
        return Report(self._native.launch(inputs, [], max_cycles))


@functools.lru_cache(maxsize=32)
def compile_kernel(call: KernelCall, target: Target) -> Kernel:
    return Kernel(call, target)
