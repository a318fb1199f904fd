"""`tpusim.compile` and `tpusim.check_passes`: for trying a compiler pass from Python."""

from __future__ import annotations

import collections
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax

from tpusim._bits import describe_difference, outputs_of
from tpusim._device import device as simulated_device
from tpusim._errors import Error
from tpusim._jax import hooks, jaxprs
from tpusim._jax.route import LoweringRoute
from tpusim._kernel import Kernel, KernelCall, Target
from tpusim._passes import Passes, name_of, one_by_one


@dataclass(frozen=True)
class CompiledKernel:
    name: str
    #: The MLIR text after each pass, in order, from "import" on. A pass that runs again is "cse.2".
    stages: dict[str, str] = field(repr=False)
    #: The scheduled program, as `run-kernel --dump` prints it.
    listing: str = field(repr=False)


class _Collector(LoweringRoute):
    def __init__(self, target: Target, topology: str) -> None:
        super().__init__(target, topology)
        self.calls: dict[KernelCall, None] = {}

    def accept(self, call: KernelCall) -> Any:
        self.calls[call] = None


def _compiled(call: KernelCall, target: Target) -> CompiledKernel:
    kernel = Kernel(call, target, with_stages=True)
    runs: collections.Counter[str] = collections.Counter()
    stages = {}
    for name, text in kernel.native.stages:
        runs[name] += 1
        stages[name if runs[name] == 1 else f"{name}.{runs[name]}"] = text
    return CompiledKernel(kernel.name, stages, kernel.native.listing())


def compile(
    function: Callable[..., Any],
    *args: Any,
    device: str | os.PathLike[str] = "v5e",
    compat: str = "on",
    layouts: str = "mosaic",
    passes: Passes = "",
    topology: str | None = None,
) -> list[CompiledKernel]:
    """Compiles each distinct kernel in `function(*args)`, and runs none.

    Args:
        function: Anything that `jax.jit` takes.
        *args: Arrays, or `jax.ShapeDtypeStruct`s.
        device, compat, layouts, passes, topology: As for `tpusim.device`.
    """
    target = Target.named(device, compat, layouts, passes)
    collector = _Collector(target, target.checked(topology))
    with hooks.routed_to(collector):
        jaxprs.text_for_tpu(function, args)
    return [_compiled(call, target) for call in collector.calls]


@dataclass(frozen=True)
class PassCheck:
    """The result of running the function with this pass and all the passes before it."""

    name: str
    #: Whether the outputs are those of a run with no pass.
    same_bits: bool
    cycles: int
    #: How many more cycles than without this pass.
    change: int
    #: The first element that differs, in words. Empty if none does.
    difference: str


def check_passes(function: Callable[..., Any], *args: Any, passes: Passes, **options: Any) -> list[PassCheck]:
    """Runs `function(*args)` with no pass, and then with one more of `passes` at a time.

    Args:
        function: Anything that `jax.jit` takes.
        *args: Arrays.
        passes: As for `tpusim.device`.
        **options: The other arguments of `tpusim.device`.
    """

    def run(some: Passes) -> tuple[list[Any], int]:
        with simulated_device(passes=some, **options) as tpu:
            outputs = outputs_of(jax.jit(function)(*args))
        return outputs, sum(report.cycles for report in tpu.reports)

    split = one_by_one(passes)
    expected, cycles_before = run(())
    checks = []
    for count, item in enumerate(split, 1):
        try:
            outputs, cycles = run(split[:count])
        except Error as error:
            error.add_note(f"This was after the pass {name_of(item)}.")
            raise
        difference = describe_difference(outputs, expected)
        checks.append(PassCheck(name_of(item), not difference, cycles, cycles - cycles_before, difference))
        cycles_before = cycles
    return checks
