"""`tpusim.device`: JAX runs on the CPU, and calls the simulator for each kernel."""

from __future__ import annotations

import collections
import contextlib
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from tpusim import _native, _warnings
from tpusim._errors import Error, InputError, KernelFault, UnsupportedError
from tpusim._inspection import Inspection, StepPattern
from tpusim._interrupts import on_ctrl_c
from tpusim._jax import hooks, profiler
from tpusim._jax.callers import Caller
from tpusim._jax.route import CompiledFunction, HostKernel, Place, current
from tpusim._kernel import Kernel, KernelCall, LaunchOptions, Target, bytes_of, compile_kernel
from tpusim._passes import Passes
from tpusim._report import LaunchWarning, Report, Run
from tpusim._untimed import Untimed

_NEVER_HIT = (
    "no kernel computed a value on this line, in the steps that were watched. The compiler drops a value "
    "that nothing uses, and gives one that two lines compute to the first"
)


class _DispatchFault(KernelFault, jax.errors.JaxRuntimeError):  # type: ignore[misc]
    """A fault that is raised by the call that launched the kernel. It is also a JAX error, as on a TPU."""

    __module__ = "tpusim"


_DispatchFault.__name__ = _DispatchFault.__qualname__ = "KernelFault"


@dataclass
class Block:
    """The state of one `with` block."""

    options: LaunchOptions = field(default_factory=LaunchOptions)
    inspection: Inspection = field(default_factory=Inspection)
    #: Whether `run.untimed` has to be complete. That makes JAX dispatch small operations far more slowly.
    counts_untimed: bool = True
    session: _native.Session = field(init=False)
    #: Whether launches stop at a NaN now. JAX's own option for that can change within a block.
    stops_at_nans: bool | None = None
    run: Run = field(default_factory=Run)
    #: For each report, the scope of its kernel.
    scopes: list[str] = field(default_factory=list)
    faults: list[BaseException] = field(default_factory=list)
    #: How many of the faults have been raised where their kernels were called.
    raised: int = 0
    #: Set when an exception leaves the block. No launch starts after that.
    is_cancelled: bool = False
    #: While a function for several devices runs. Those of a block take turns.
    rendezvous: _native.Rendezvous | None = None
    rendezvous_turn: threading.Lock = field(default_factory=threading.Lock)
    #: By the sites of that function.
    callers: dict[int, Caller] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.session = self.options.open_session()
        self.follow_options()

    def follow_options(self) -> None:
        """Reads `jax.debug_nans`. Call it on the user's thread, because that setting is local to a thread."""
        stops_at_nans = self.inspection.debug_nans or jax.debug_nans.value
        if stops_at_nans != self.stops_at_nans:
            self.session.inspect(self.inspection.lines, self.inspection.steps, stops_at_nans)
            self.stops_at_nans = stops_at_nans

    @property
    def needs_debug_info(self) -> bool:
        return bool(self.stops_at_nans or self.inspection.lines)

    def add(self, launch: _native.Launch, caller: Caller) -> None:
        launch.set_caller(*caller)
        self.run.reports.append(Report(launch, self.inspection.hits_of(launch)))
        self.scopes.append(caller.path)

    def raise_new_fault(self) -> None:
        if self.raised == len(self.faults):
            return
        fault, self.raised = self.faults[self.raised], len(self.faults)
        if isinstance(fault, KernelFault):
            raise _DispatchFault(
                str(fault), fault.code, fault.location, fault.operation, fault.remedy
            ) from None
        # The frames of a callback hold views of buffers that XLA has freed.
        raise fault.with_traceback(None) from None


class _Channel:
    """Connects the functions that JAX compiled to the block that is currently using them.

    JAX calls back on threads of its own, so a compiled function has to know its way. A channel is
    part of JAX's cache key and serves one block at a time. Later blocks for the same target get it
    again, and with it everything that JAX has compiled.
    """

    def __init__(self, target: Target, topology: str, counts_untimed: bool) -> None:
        self.target = target
        self.topology = topology
        self.counts_untimed = counts_untimed
        #: None between blocks.
        self.block: Block | None = None

    def accept(self, call: KernelCall) -> HostKernel:
        with_debug_info = self.block is not None and self.block.needs_debug_info
        return _HostKernel(call, compile_kernel(call, self.target, with_debug_info), with_debug_info, self)

    def leave_out(self, work: Untimed) -> None:
        if self.block is not None:
            self.block.run.untimed += work

    def callback_failed(self, error: BaseException) -> None:
        if self.block is not None and self.block.rendezvous is not None:
            self.block.rendezvous.stop_now(f"a callback failed on another device: {error!a}")

    @contextlib.contextmanager
    def dispatching(self, function: CompiledFunction) -> Iterator[None]:
        block, name, chips = self.block or Block(), function.name, function.chips
        first = len(block.scopes)
        block.follow_options()
        try:
            with _meeting(block, function) if len(chips) > 1 else contextlib.nullcontext():
                yield
        except (jax.errors.JaxRuntimeError, ValueError):
            block.raise_new_fault()  # JAX passes on only the text of what a callback raised.
            raise
        block.raise_new_fault()
        if recording := profiler.recording():
            recording.add(
                name, list(zip(block.run.reports[first:], block.scopes[first:], strict=False)), chips
            )


@contextlib.contextmanager
def _meeting(block: Block, function: CompiledFunction) -> Iterator[None]:
    with block.rendezvous_turn:
        rendezvous = block.rendezvous = _native.Rendezvous(block.session, function.chips)
        try:
            with on_ctrl_c(rendezvous.abandon):
                yield
        finally:
            rendezvous.abandon()
            try:
                rendezvous.raise_fault()
            except (Exception, KeyboardInterrupt) as fault:
                block.faults.append(fault)
        block.rendezvous = None
        for site, launch in rendezvous.launches():
            block.add(launch, block.callers[site])


@dataclass(frozen=True)
class _HostKernel:
    call: KernelCall
    kernel: Kernel
    has_debug_info: bool
    channel: _Channel

    def _native_for(self, block: Block) -> _native.Kernel:
        """The kernel to launch. It is compiled again if this block inspects and the compiling one did not."""
        if self.has_debug_info or not block.needs_debug_info:
            return self.kernel.native
        return compile_kernel(self.call, self.channel.target, True).native

    def _block(self) -> Block:
        """The block to report to. A function may run after its block has ended, but not in another."""
        if self.channel.block is not None:
            return self.channel.block
        other = current.value
        if isinstance(other, _Channel) and other.block is not None:
            other.block.faults.append(
                InputError(
                    f"kernel '{self.kernel.name}' was compiled in a block for {self.channel.target.name} "
                    "that has ended, and is called in one with other options. Compile it again here"
                )
            )
        return Block()

    def on_one_device(
        self, operands: Sequence[np.ndarray], results: Sequence[np.ndarray], caller: Caller
    ) -> None:
        block = self._block()
        if block.is_cancelled:
            raise KeyboardInterrupt
        try:
            finished = block.session.launch(
                self._native_for(block), [(0, 0, bytes_of(operands), bytes_of(results))]
            )
        except (Error, KeyboardInterrupt) as fault:
            block.faults.append(fault)
            raise
        block.add(finished, caller)

    def on_each_device(
        self, operands: Sequence[np.ndarray], place: Place, caller: Caller
    ) -> list[np.ndarray]:
        block, results = self._block(), self.kernel.new_results()
        block.callers[place.site] = caller
        _rendezvous_of(block).launch(*place, self._native_for(block), bytes_of(operands), bytes_of(results))
        return results

    def check_in(self, group: Sequence[int], place: Place) -> None:
        _rendezvous_of(self._block()).check_in(*place, group)


def _rendezvous_of(block: Block) -> _native.Rendezvous:
    if block.rendezvous is None:
        raise UnsupportedError("call a sharded function in the block that compiled it")
    return block.rendezvous


_idle_channels: dict[tuple[Target, str, bool], list[_Channel]] = collections.defaultdict(list)
_lock = threading.Lock()


@contextlib.contextmanager
def _channel_for(target: Target, block: Block) -> Iterator[_Channel]:
    key = target, block.options.topology, block.counts_untimed
    with _lock:
        channel = _idle_channels[key].pop() if _idle_channels[key] else _Channel(*key)
    channel.block = block
    try:
        yield channel
        hooks.wait_for_callbacks()
    except BaseException:
        # Whether it is Ctrl-C or an error, nobody wants the launches that are still running.
        block.is_cancelled = True
        block.session.set_interrupted(True)
        hooks.wait_for_callbacks()
        block.session.set_interrupted(False)
        raise
    finally:
        channel.block = None
        with _lock:
            _idle_channels[key].append(channel)


@contextlib.contextmanager
def simulating(target: Target, block: Block) -> Iterator[None]:
    """Runs a block. At its end it raises any fault that no call has raised, such as a leftover semaphore."""
    with _channel_for(target, block) as channel, hooks.routed_to(channel):
        yield
    block.raise_new_fault()
    if not block.faults:
        block.session.require_idle()


@contextlib.contextmanager
def _device_block(target: Target, options: LaunchOptions, inspection: Inspection) -> Iterator[Run]:
    block = Block(options, inspection)
    with simulating(target, block):
        yield block.run
    if block.faults:  # The program caught it, and has gone on with results that mean nothing.
        raise block.faults[0].with_traceback(None) from None
    _warnings.issue(block.run.warnings)
    _warnings.issue(
        LaunchWarning("watch-not-hit", _NEVER_HIT, line)
        for line in inspection.lines
        if not any(report.watched[line] for report in block.run.reports)
    )


class _OpenBlocks(threading.local):
    def __init__(self) -> None:
        self.stack: list[contextlib.AbstractContextManager[Run]] = []


class _Device(contextlib.ContextDecorator):
    """The object that `device` returns. Each use, as a block or as a decorator, starts with fresh chips."""

    def __init__(self, target: Target, options: LaunchOptions, inspection: Inspection) -> None:
        self._settings = target, options, inspection
        self._open = _OpenBlocks()

    def __enter__(self) -> Run:
        block = _device_block(*self._settings)
        run = block.__enter__()
        self._open.stack.append(block)
        return run

    def __exit__(self, *exception: Any) -> bool | None:
        return self._open.stack.pop().__exit__(*exception)


def device(
    device: str | os.PathLike[str] = "v5e",
    *,
    compat: str = "on",
    layouts: str = "mosaic",
    passes: Passes = "",
    mxu_numerics: str = "auto",
    max_cycles: int | None = None,
    topology: str | None = None,
    races: str = "fault",
    uninitialized_memory: str = "undefined",
    watch: str | Iterable[str] = (),
    watch_steps: Iterable[StepPattern] | None = None,
    debug_nans: bool = False,
) -> contextlib.AbstractContextManager[Run]:
    """Within the block, Pallas TPU kernels run on a simulated TPU, and JAX's devices pass for it.

    Args:
        device: A generation, such as "v5e", or the path of a device file.
        compat: "on" emulates the types that the real compiler would, "off" none, and "all" any.
        layouts: "mosaic" chooses vector layouts as the real compiler does; "best" searches.
        passes: What to run on each kernel after its import: an MLIR pass pipeline, a function from the
            text of a module to its new text, or a list of those.
        mxu_numerics: "fast" sums products in f32, and "exact" as the chip does, slowly. "auto" is exact
            where the chip keeps fewer bits than f32, and otherwise fast.
        max_cycles: A launch that runs longer faults. The default is about ten seconds of TPU time.
        topology: The chips, such as "2x4" or "4x4x4". JAX's device i is chip i, in row-major order.
            The default is the smallest usual slice that has the devices of each launch.
        races: "fault" stops a kernel at a data race; "warn" lets it go on.
        uninitialized_memory: "undefined" tracks memory that nothing wrote; "zero" clears it.
        watch: Lines such as "kernel.py:12", whose values each report then has in `watched`.
        watch_steps: The grid steps to watch, such as `[(0, 3), (2, None)]`. The default is all.
        debug_nans: Faults at the first NaN that a line makes. `jax_debug_nans` does the same.

    Returns:
        A context manager that gives a `Run`, whose reports are complete when the block ends. A
        kernel's fault leaves the block as a `KernelFault`, even if nothing read its results.
    """
    if jax.default_backend() != "cpu":
        raise UnsupportedError("tpusim.device needs JAX on the CPU: set JAX_PLATFORMS=cpu")
    target = Target.named(device, compat, layouts, passes)
    options = LaunchOptions(mxu_numerics, max_cycles, target.checked(topology), races, uninitialized_memory)
    return _Device(target, options, Inspection.of(watch, watch_steps, debug_nans))
