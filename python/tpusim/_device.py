"""`tpusim.device`: JAX runs on the CPU, and calls the simulator for each kernel."""

from __future__ import annotations

import collections
import contextlib
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from tpusim import _native, _warnings
from tpusim._errors import Error, InputError, KernelFault, UnsupportedError
from tpusim._jax import hooks, profiler
from tpusim._jax.route import CompiledFunction, HostKernel, Place, current
from tpusim._kernel import Kernel, KernelCall, LaunchOptions, Target, compile_kernel
from tpusim._meeting import Dispatch
from tpusim._report import Report, Run
from tpusim._untimed import Untimed


class _DispatchFault(KernelFault, jax.errors.JaxRuntimeError):  # type: ignore[misc]
    """A fault, as the call that launched the kernel raises it. On a TPU that is one of JAX's errors."""

    __module__ = "tpusim"


_DispatchFault.__name__ = _DispatchFault.__qualname__ = "KernelFault"


@dataclass
class Block:
    """The state of one `with` block."""

    options: LaunchOptions = field(default_factory=LaunchOptions)
    run: Run = field(default_factory=Run)
    #: For each report, the scope of its kernel.
    scopes: list[str] = field(default_factory=list)
    faults: list[BaseException] = field(default_factory=list)
    #: How many of the faults have been raised where their kernels were called.
    raised: int = 0
    #: Set when an exception leaves the block. No launch starts after that.
    is_cancelled: bool = False
    backlog: _native.Backlog = field(default_factory=_native.Backlog)
    #: While a function for several devices runs. Those of a block take turns.
    dispatch: Dispatch | None = None
    dispatch_turn: threading.Lock = field(default_factory=threading.Lock)

    def add(self, report: Report, scope: str) -> None:
        self.run.reports.append(report)
        self.scopes.append(scope)

    def raise_new_fault(self) -> None:
        if self.raised == len(self.faults):
            return
        fault, self.raised = self.faults[self.raised], len(self.faults)
        if isinstance(fault, KernelFault):
            raise _DispatchFault(str(fault), fault.code) from None
        # The frames of a callback hold views of buffers that XLA has freed.
        raise fault.with_traceback(None) from None


class _Channel:
    """Leads from the functions that JAX compiled to the block that is using them.

    JAX calls back on threads of its own, so a compiled function has to know its way. A channel is
    part of JAX's cache key and serves one block at a time. Later blocks for the same target get it
    again, and with it everything that JAX has compiled.
    """

    def __init__(self, target: Target, topology: str) -> None:
        self.target = target
        self.topology = topology
        #: None between blocks.
        self.block: Block | None = None

    def accept(self, call: KernelCall, scope: str) -> HostKernel:
        return _HostKernel(compile_kernel(call, self.target), scope, self)

    def leave_out(self, work: Untimed) -> None:
        if self.block is not None:
            self.block.run.untimed += work

    @contextlib.contextmanager
    def dispatching(self, function: CompiledFunction) -> Iterator[None]:
        block, name, chips = self.block or Block(), function.name, function.chips
        first = len(block.scopes)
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
    with block.dispatch_turn:
        dispatch = block.dispatch = Dispatch(function, block.options, block.backlog)
        try:
            yield
        finally:
            dispatch.abandon()
            if dispatch.fault is not None:
                block.faults.append(dispatch.fault)
        block.dispatch = None
        for report, scope in dispatch.reports() if dispatch.fault is None else ():
            block.add(report, scope)


@dataclass(frozen=True)
class _HostKernel:
    kernel: Kernel
    scope: str
    channel: _Channel

    def _block(self) -> Block:
        """A function that outlives its block still runs, but no other block may miss its time."""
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

    def on_one_device(self, operands: Sequence[np.ndarray], results: Sequence[np.ndarray]) -> None:
        block = self._block()
        if block.is_cancelled:
            raise KeyboardInterrupt
        try:
            finished = self.kernel.launch({0: operands}, {0: results}, [0], block.options, block.backlog)
        except (Error, KeyboardInterrupt) as fault:
            block.faults.append(fault)
            raise
        block.add(Report(finished), self.scope)

    def on_each_device(self, operands: Sequence[np.ndarray], place: Place) -> list[np.ndarray]:
        dispatch = self._block().dispatch
        if dispatch is None:
            raise UnsupportedError("call a sharded function in the block that compiled it")
        return dispatch.launch(self.kernel, self.scope, place, operands)


_idle_channels: dict[tuple[Target, str], list[_Channel]] = collections.defaultdict(list)
_lock = threading.Lock()


@contextlib.contextmanager
def _channel_for(target: Target, block: Block) -> Iterator[_Channel]:
    key = target, block.options.topology
    with _lock:
        channel = _idle_channels[key].pop() if _idle_channels[key] else _Channel(*key)
    channel.block = block
    try:
        yield channel
        hooks.wait_for_callbacks()
    except BaseException:
        # Whether it is Ctrl-C or an error, nobody wants the launches that are still running.
        block.is_cancelled = True
        block.options.stop.set(True)
        hooks.wait_for_callbacks()
        block.options.stop.set(False)
        raise
    finally:
        channel.block = None
        with _lock:
            _idle_channels[key].append(channel)


@contextlib.contextmanager
def simulating(target: Target, block: Block) -> Iterator[None]:
    """Ends by raising what no call has: a fault that nothing read, or a semaphore left over."""
    with _channel_for(target, block) as channel, hooks.routed_to(channel):
        yield
    block.raise_new_fault()
    if not block.faults:
        block.backlog.require_empty()


@contextlib.contextmanager
def _device_block(target: Target, options: LaunchOptions) -> Iterator[Run]:
    block = Block(options.renewed())
    with simulating(target, block):
        yield block.run
    if block.faults:  # The program caught it, and has gone on with results that mean nothing.
        raise block.faults[0].with_traceback(None) from None
    _warnings.issue(block.run.warnings)


class _OpenBlocks(threading.local):
    def __init__(self) -> None:
        self.stack: list[contextlib.AbstractContextManager[Run]] = []


class _Device(contextlib.ContextDecorator):
    """Each use, as a block or around a function, starts afresh."""

    def __init__(self, target: Target, options: LaunchOptions) -> None:
        self._target = target
        self._options = options
        self._open = _OpenBlocks()

    def __enter__(self) -> Run:
        block = _device_block(self._target, self._options)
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
    passes: str = "",
    mxu_numerics: str = "auto",
    max_cycles: int | None = None,
    topology: str | None = None,
    races: str = "fault",
    uninitialized_memory: str = "undefined",
) -> contextlib.AbstractContextManager[Run]:
    """Within the block, Pallas TPU kernels run on a simulated TPU, and JAX's devices pass for it.

    Args:
        device: A generation, such as "v5e", or the path of a device file.
        compat: "on" emulates the types that the real compiler would, "off" none, and "all" any.
        layouts: "mosaic" chooses vector layouts as the real compiler does; "best" searches.
        passes: An MLIR pass pipeline to run on each kernel after its import.
        mxu_numerics: "fast" sums products in f32, and "exact" as the chip does, slowly. "auto" is exact
            where the chip keeps fewer bits than f32, and otherwise fast.
        max_cycles: A launch that runs longer faults. The default is about ten seconds of TPU time.
        topology: The chips, such as "2x4" or "4x4x4". JAX's device i is chip i, in row-major order.
            The default is the smallest usual slice that has the devices of each launch.
        races: "fault" stops a kernel at a data race; "warn" lets it go on.
        uninitialized_memory: "undefined" tracks memory that nothing wrote; "zero" clears it.

    Returns:
        A context manager that gives a `Run`, whose reports are complete when the block ends. A
        kernel's fault leaves the block as a `KernelFault`, even if nothing read its results.
    """
    if jax.default_backend() != "cpu":
        raise UnsupportedError("tpusim.device needs JAX on the CPU: set JAX_PLATFORMS=cpu")
    target = Target.named(device, compat, layouts, passes)
    return _Device(
        target, LaunchOptions(mxu_numerics, max_cycles, target.checked(topology), races, uninitialized_memory)
    )
