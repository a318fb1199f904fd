"""What the rest of tpusim gives the hooks: a place for kernels to go."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import jax
import numpy as np

from tpusim._kernel import KernelCall, Target


class Place(NamedTuple):
    """Who calls back for a kernel under `shard_map`, and from which call of it in the program."""

    device: int
    site: int


class HostKernel(Protocol):
    """The host functions that stand for a kernel."""

    def on_one_device(self, operands: Sequence[np.ndarray], results: Sequence[np.ndarray]) -> None:
        """Fills the results."""

    def on_each_device(self, operands: Sequence[np.ndarray], place: Place) -> Sequence[np.ndarray]: ...


class Route(Protocol):
    """Where the kernels that JAX lowers go. It is part of JAX's cache keys, by identity."""

    @property
    def target(self) -> Target: ...

    def accept(self, call: KernelCall) -> HostKernel: ...

    def dispatching(self, chips: Sequence[int]) -> contextlib.AbstractContextManager[None]:
        """Surrounds each whole run of a function for several devices, given by logical id."""


#: The calling thread's `Route`, or None.
current = jax.make_user_context(None)
