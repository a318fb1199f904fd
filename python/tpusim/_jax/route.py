"""What the rest of tpusim gives the hooks: a place for kernels to go."""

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
    """Who calls back for a kernel under `shard_map`, and from which call of it in the program."""

    device: int
    site: int
    #: The outermost loop or branch around the site; see runtime/rendezvous.h.
    scope: int


class HostKernel(Protocol):
    """The host functions that stand for a kernel."""

    def on_one_device(
        self, operands: Sequence[np.ndarray], results: Sequence[np.ndarray], caller: Caller
    ) -> None:
        """Fills the results."""

    def on_each_device(
        self, operands: Sequence[np.ndarray], place: Place, caller: Caller
    ) -> Sequence[np.ndarray]: ...

    def check_in(self, group: Sequence[int], place: Place) -> None:
        """Returns once all the devices of the group have come."""


class CompiledFunction(NamedTuple):
    name: str
    #: Its devices, by logical id.
    chips: Sequence[int]


class Route(Protocol):
    """Where the kernels that JAX lowers go. It is part of JAX's cache keys, by identity."""

    @property
    def target(self) -> Target: ...

    @property
    def topology(self) -> str:
        """As in `LaunchOptions`."""

    def accept(self, call: KernelCall) -> HostKernel: ...

    def dispatching(self, function: CompiledFunction) -> contextlib.AbstractContextManager[None]:
        """Surrounds each whole run of a compiled function that calls back."""

    def leave_out(self, work: Untimed) -> None:
        """Hears of each run of any compiled function."""

    def callback_failed(self, error: BaseException) -> None:
        """Hears of an error that stops one device of the function that is running."""


class LoweringRoute:
    """A route on which kernels are lowered for the chip and never run, so it has nothing to count."""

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
