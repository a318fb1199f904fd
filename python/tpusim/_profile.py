"""`tpusim.profile`: a whole JAX program on the simulated chips, with nothing left to the host."""

from __future__ import annotations

import contextlib
import functools
import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tqdm.auto import tqdm

from tpusim import _native, _program, _warnings
from tpusim._jax import programs
from tpusim._jax.route import LoweringRoute
from tpusim._kernel import LaunchOptions, Target
from tpusim._page import Comparable, source_of
from tpusim._passes import Passes
from tpusim._report import LaunchWarning

#: One for each target keeps JAX's caches useful.
_route_for = functools.cache(LoweringRoute)


@dataclass(frozen=True)
class Operation:
    """One fused operation of a `Profile`, with totals over all its calls."""

    name: str
    kind: str
    location: str
    scope: str
    calls: int
    time_us: float
    duration_us: float
    flops: int
    hbm_bytes: int
    ici_bytes: int
    bound_by: str
    on_sparse_cores: bool


@dataclass(frozen=True)
class LiveArray:
    type: str
    bytes: int
    origin: str
    location: str


@contextlib.contextmanager
def _progress_bar(is_wanted: bool | None) -> Iterator[Callable[[str, int, int], None]]:
    """A progress bar. By default it appears only on a terminal, and only if the work takes a while."""
    with tqdm(
        disable=None if is_wanted is None else not is_wanted,
        delay=0 if is_wanted else 1,
        leave=False,
        unit="kernel",
    ) as bar:

        def show(step: str, done: int, count: int) -> None:
            bar.desc, bar.total = step, count
            bar.update(done - bar.n)

        yield show


class Profile(Comparable):
    """The result of running a whole program: its time, its operations and its use of memory."""

    def __init__(self, native: _native.ProgramRun, outputs: Any, name: str) -> None:
        self._native = native
        self._name = name
        data = json.loads(native.json(False))
        #: The function's results, as NumPy arrays. None without `values=True`.
        self.outputs = outputs
        self.device: str = data["device"]
        self.topology: str = data["topology"]
        self.chips: int = data["chips"]
        self.cycles: int = data["cycles"]
        self.time_us: float = data["time_us"]
        self.flops: int = data["flops"]
        self.mxu_share: float = data["mxu_share"]
        self.bound_by: str = data["bound_by"]
        self.peak_hbm_bytes: int = data["peak_hbm_bytes"]
        self.hbm_capacity_bytes: int = data["hbm_capacity_bytes"]
        self.peak_vmem_bytes: int = data["peak_vmem_bytes"]
        self.arrays_at_peak = [LiveArray(**array) for array in data["arrays_at_peak"]]
        self.operations = [Operation(**operation) for operation in data["operations"]]
        self.warnings = [LaunchWarning(**warning) for warning in data["warnings"]]

    def _priced(self) -> _native.ProgramRun:
        with _progress_bar(None) as progress:
            self._native.price_overheads(progress)
        return self._native

    @functools.cached_property
    def overhead_us(self) -> dict[str, float]:
        """For each cause, what the step would save without it. The first access times the kernels again."""
        return dict(self.to_dict()["overhead_us"])

    def to_dict(self) -> dict[str, Any]:
        """The profile as `run-kernel --json` writes it."""
        return dict(json.loads(self._priced().json(False)))

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the timeline as trace-event JSON, which Perfetto opens."""
        _native.write_file(os.fsencode(path), self._native.trace().encode())

    def save_xprof(self, folder: str | os.PathLike[str]) -> None:
        """Adds a run to a log folder, which `xprof --logdir` opens."""
        self._native.save_xprof(os.fsencode(folder))

    def _names(self) -> tuple[str, str]:
        return self._name, f"{self.device} {self.topology}" if self.chips > 1 else self.device

    @staticmethod
    def _page_of(sides: Sequence[tuple[str, Profile]]) -> bytes:
        with _progress_bar(None) as progress:
            return _native.profile_page([(label, side._native) for label, side in sides], source_of, progress)

    def __str__(self) -> str:
        return self._native.text()

    def __repr__(self) -> str:
        return f"<Profile on {self.device}: {self.time_us:.2f} us, {len(self.operations)} operations>"


def profile(
    function: Callable[..., Any],
    *args: Any,
    values: bool = False,
    device: str | os.PathLike[str] = "v5e",
    topology: str | None = None,
    compat: str = "on",
    layouts: str = "mosaic",
    passes: Passes = "",
    mxu_numerics: str = "auto",
    max_cycles: int | None = None,
    races: str = "fault",
    uninitialized_memory: str = "undefined",
    progress: bool | None = None,
) -> Profile:
    """Runs every operation of `function(*args)` on the simulated chips.

    Args:
        function: Anything that `jax.jit` takes. If it is jitted, its donations and shardings count.
        *args: Arrays. Without `values`, a `jax.ShapeDtypeStruct` will do for any that affects no loop,
            branch or Pallas kernel. Their shardings count, and may be over an `AbstractMesh`.
        values: Whether to compute the outputs too. The times are the same.
        device, topology, mxu_numerics: As for `tpusim.device`.
        compat, layouts, passes, max_cycles, races, uninitialized_memory: The same, for the Pallas
            kernels in the function.
        progress: Whether to show a progress bar. By default a terminal gets one.
    """
    target = Target.named(device, compat, layouts, passes)
    options = LaunchOptions(mxu_numerics, max_cycles, target.checked(topology), races, uninitialized_memory)
    lowered = programs.lower(function, args, _route_for(target, options.topology))
    with _progress_bar(progress) as show:
        program = _native.compile_program(
            lowered.text(is_generic=True), target.compile_options(), options.topology, lowered.chips, show
        )
    result = Profile(*_program.run(program, lowered.inputs, lowered.results, options, values), lowered.name)
    _warnings.issue(result.warnings)
    return result


def lower(function: Callable[..., Any], *args: Any, device: str | os.PathLike[str] = "v5e") -> str:
    """The module that `profile` compiles, with its shardings propagated, as text for `run-kernel`."""
    return programs.lower(function, args, _route_for(Target.named(device, "on"), "")).text(is_generic=False)
