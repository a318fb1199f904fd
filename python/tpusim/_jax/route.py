"""Routes, which tell the hooks in JAX where the kernels that it lowers should go."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from tpusim._jax.callers import Caller
from tpusim._kernel import KernelCall, Target
from tpusim._untimed import Untimed


class Place(NamedTuple):
    """Identifies a callback under `shard_map`: the device that makes it, and the call in the program."""

    device: int
    site: int
    #: The outermost loop or branch around the site; see runtime/rendezvous.h.
    scope: int


class HostKernel(Protocol):
    """The host functions that a compiled function calls in place of a kernel."""

    def on_one_device(
        self, operands: Sequence[np.ndarray], results: Sequence[np.ndarray], caller: Caller
    ) -> None:
        """Runs the kernel on one device, and fills the results."""

    def on_each_device(
        self, operands: Sequence[np.ndarray], place: Place, caller: Caller
    ) -> Sequence[np.ndarray]: ...

    def check_in(self, group: Sequence[int], place: Place) -> None:
        """Returns when all the devices of the group have checked in."""


class CompiledFunction(NamedTuple):
    name: str
    #: Its devices, by logical id.
    chips: Sequence[int]


class Route(Protocol):
    """A destination for the kernels that JAX lowers. Its identity is part of JAX's cache keys."""

    @property
    def target(self) -> Target: ...

    @property
    def topology(self) -> str:
        """The topology's name, as in `LaunchOptions`."""

    @property
    def counts_untimed(self) -> bool:
        """Whether it has to hear of every run of a compiled function, and not only of those with kernels."""

    def accept(self, call: KernelCall) -> HostKernel: ...

    def dispatching(self, function: CompiledFunction) -> contextlib.AbstractContextManager[None]:
        """A context that surrounds each run of a compiled function that has kernels."""

    def leave_out(self, work: Untimed) -> None:
        """Receives the untimed work of each run of any compiled function."""

    def callback_failed(self, error: BaseException) -> None:
        """Receives an error that has stopped one device of the running function."""


class LoweringRoute:
    """A route on which kernels are lowered for the chip and never run, so it has nothing to count."""

    counts_untimed = False

    def __init__(self, target: Target, topology: str) -> None:
        self.target = target
        self.topology = topology

    def accept(self, call: KernelCall) -> Any:
        return None

    def dispatching(self, function: CompiledFunction) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def leave_out(self, work: Untimed) -> None:
        pass

    def callback_failed(self, error: BaseException) -> None:
        pass


#: The calling thread's `Route`, or None.
current = jax.make_user_context(None)

_entered: dict[int, list[Route]] = {}
_lock = threading.Lock()


def _share() -> None:
    stacks = list(_entered.values())
    current.set_global(stacks[0][-1] if len(stacks) == 1 else None)


@contextlib.contextmanager
def following(route: Route) -> Iterator[None]:
    """Sets the calling thread's route.

    While only one thread has a route of its own, all others follow it: a tuner compiles its
    candidates on a pool. With several there is no telling whose helpers the others are.
    """
    thread = threading.get_ident()
    with _lock:
        _entered.setdefault(thread, []).append(route)
        _share()
    try:
        with current(route):
            yield
    finally:
        with _lock:
            _entered[thread].pop()
            if not _entered[thread]:
                del _entered[thread]
            _share()
