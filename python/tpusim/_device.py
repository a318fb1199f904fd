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

from tpusim import _native
from tpusim._errors import Error, UnsupportedError
from tpusim._jax import hooks
from tpusim._jax.route import HostKernel, Place
from tpusim._kernel import Kernel, KernelCall, LaunchOptions, Target, compile_kernel
from tpusim._meeting import Dispatch
from tpusim._report import Report, Run


@dataclass
class _Block:
    """The state of one `with` block."""

    options: LaunchOptions = field(default_factory=LaunchOptions)
    run: Run = field(default_factory=Run)
    faults: list[BaseException] = field(default_factory=list)
    backlog: _native.Backlog = field(default_factory=_native.Backlog)
    #: While a function for several devices runs.
    dispatch: Dispatch | None = None


class _Channel:
    """Leads from the functions that JAX compiled to the block that is using them.

    JAX calls back on threads of its own, so a compiled function has to know its way. A channel is
    part of JAX's cache key and serves one block at a time. Later blocks for the same target get it
    again, and with it everything that JAX has compiled.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.block = _Block()

    def accept(self, call: KernelCall) -> HostKernel:
        return _HostKernel(compile_kernel(call, self.target), self)

    @contextlib.contextmanager
    def dispatching(self, chips: Sequence[int]) -> Iterator[None]:
        block = self.block
        dispatch = block.dispatch = Dispatch(chips, block.options, block.backlog)
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError):
            if dispatch.fault is None:
                raise
        finally:
            dispatch.abandon()
        block.dispatch = None
        if dispatch.fault is not None:
            block.faults.append(dispatch.fault)
            raise dispatch.fault from None
        block.run.reports += dispatch.reports()


@dataclass(frozen=True)
class _HostKernel:
    kernel: Kernel
    channel: _Channel

    def on_one_device(self, operands: Sequence[np.ndarray], results: Sequence[np.ndarray]) -> None:
        block = self.channel.block
        try:
            finished = self.kernel.launch({0: operands}, {0: results}, [0], block.options, block.backlog)
        except (Error, KeyboardInterrupt) as fault:
            block.faults.append(fault)
            raise
        block.run.reports.append(Report(finished))

    def on_each_device(self, operands: Sequence[np.ndarray], place: Place) -> list[np.ndarray]:
        dispatch = self.channel.block.dispatch
        if dispatch is None:
            raise UnsupportedError("call a sharded function in the block that compiled it")
        return dispatch.launch(self.kernel, place.site, place.device, operands)


_idle_channels: dict[Target, list[_Channel]] = collections.defaultdict(list)
_lock = threading.Lock()


@contextlib.contextmanager
def _channel_for(target: Target, block: _Block) -> Iterator[_Channel]:
    with _lock:
        channel = _idle_channels[target].pop() if _idle_channels[target] else _Channel(target)
    channel.block = block
    try:
        yield channel
        hooks.wait_for_callbacks()
    except BaseException:
        # Whether it is Ctrl-C or an error, nobody wants the launches that are still running.
        block.options.stop.set(True)
        hooks.wait_for_callbacks()
        block.options.stop.set(False)
        raise
    finally:
        channel.block = _Block()
        with _lock:
            _idle_channels[target].append(channel)


@contextlib.contextmanager
def _simulating(target: Target, options: LaunchOptions) -> Iterator[Run]:
    block = _Block(options.renewed())
    with _channel_for(target, block) as channel, hooks.routed_to(channel):
        try:
            yield block.run
        except (jax.errors.JaxRuntimeError, ValueError) as wrapped:
            # JAX passes on only the text of what a callback raised.
            if not any(str(fault) in str(wrapped) for fault in block.faults):
                raise
    if block.faults:
        # The frames of a callback hold views of buffers that XLA has freed.
        raise block.faults[0].with_traceback(None) from None
    block.backlog.require_empty()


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
        block = _simulating(self._target, self._options)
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
    mxu_numerics: str = "fast",
    max_cycles: int | None = None,
    topology: str | None = None,
) -> contextlib.AbstractContextManager[Run]:
    """Within the block, this thread's Pallas TPU kernels run on a simulated TPU.

    Args:
        device: A generation, such as "v5e", or the path of a device file.
        compat: "on" emulates the types that the real compiler would, "off" none, and "all" any.
        layouts: "mosaic" chooses vector layouts as the real compiler does; "best" searches.
        passes: An MLIR pass pipeline to run on each kernel after its import.
        mxu_numerics: "fast" sums products in f32; "exact" sums them as the chip does, slowly.
        max_cycles: A launch that runs longer faults. The default is about ten seconds of TPU time.
        topology: The chips, such as "2x4" or "4x4x4". JAX's device i is chip i, in row-major order.
            The default is the smallest usual slice that has the devices of each launch.

    Returns:
        A context manager that gives a `Run`, whose reports are complete when the block ends. A
        kernel's fault leaves the block as a `KernelFault`, even if nothing read its results.
    """
    if jax.default_backend() != "cpu":
        raise UnsupportedError("tpusim.device needs JAX on the CPU: set JAX_PLATFORMS=cpu")
    target = Target.named(device, compat, layouts, passes)
    return _Device(target, LaunchOptions(mxu_numerics, max_cycles, target.checked(topology)))
