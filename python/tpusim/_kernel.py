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
from tpusim._passes import Pass, Passes, for_compiler, one_by_one


def _check_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


@dataclass(frozen=True)
class Target:
    """Everything that a kernel's compiled form depends on, apart from the kernel."""

    device: str
    compat: str
    layouts: str
    passes: tuple[Pass, ...]
    name: str
    jax_device_kind: str
    cores: int
    file_contents: bytes  # Of a device file, so that editing it makes another target.
    xla_flags: str

    @classmethod
    def named(
        cls, device: str | os.PathLike[str], compat: str, layouts: str = "mosaic", passes: Passes = ""
    ) -> Target:
        _check_choice("compat", compat, "on", "off", "all")
        _check_choice("layouts", layouts, "mosaic", "best")
        passes = one_by_one(passes)
        if not isinstance(device, str | os.PathLike):
            raise InputError(f"device must be a name such as 'v5e', or a path, not {device!r}")
        name = os.fspath(device)
        facts = _native.describe_device(os.fsencode(name))
        flags = os.environ.get("LIBTPU_INIT_ARGS", "")
        if name.lower().endswith(".toml"):
            return cls(os.path.abspath(name), compat, layouts, passes, *facts, Path(name).read_bytes(), flags)
        return cls(name, compat, layouts, passes, *facts, b"", flags)

    def compile_options(self) -> _native.CompileOptions:
        return _native.CompileOptions(
            os.fsencode(self.device), self.compat, self.layouts, for_compiler(self.passes), self.xla_flags
        )

    def checked(self, topology: str | None) -> str:
        """Checks the name of a topology, and returns it in the form that `LaunchOptions` takes."""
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

    def __post_init__(self) -> None:
        _check_choice("mxu_numerics", self.mxu_numerics, "auto", "fast", "exact")
        _check_choice("races", self.races, "fault", "warn")
        _check_choice("uninitialized_memory", self.uninitialized_memory, "undefined", "zero")
        limit = self.max_cycles
        if limit is not None and not (isinstance(limit, int | np.integer) and 0 < limit < 2**63):
            raise InputError(f"max_cycles must be a positive integer, not {limit!r}")

    def open_session(self) -> _native.Session:
        """A new session, with chips on which nothing has run."""
        return _native.Session(self.native, self.topology)

    @functools.cached_property
    def native(self) -> _native.LaunchOptions:
        return _native.LaunchOptions(
            self.mxu_numerics, self.races, self.uninitialized_memory, self.max_cycles
        )


def bytes_of(arrays: Sequence[Any]) -> list[Any]:
    """The bytes of each array, without a copy if it is contiguous. None stays None."""
    return [
        None if array is None else np.ascontiguousarray(array).reshape(-1).view(np.uint8) for array in arrays
    ]


class Kernel:
    def __init__(
        self, call: KernelCall, target: Target, *, with_debug_info: bool = False, with_stages: bool = False
    ) -> None:
        self.native = _native.compile(call.module, target.compile_options(), with_debug_info, with_stages)
        self._results = call.results
        self.name = self.native.name
        #: For each operand, whether timing the kernel takes its values.
        self.control_inputs = self.native.control_inputs

    def new_results(self) -> list[np.ndarray]:
        """Allocates the results of one device."""
        return [np.zeros(shape, dtype) for shape, dtype in self._results]


@functools.lru_cache(maxsize=128)
def compile_kernel(call: KernelCall, target: Target, with_debug_info: bool = False) -> Kernel:
    return Kernel(call, target, with_debug_info=with_debug_info)
