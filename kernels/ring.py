"""The devices along one axis of a mesh, as a ring. For use inside a kernel under `shard_map`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


@dataclass(frozen=True)
class Ring:
    axis: str
    #: Data moves towards higher indices if this is 1, and towards lower ones if it is -1.
    direction: int = 1

    @property
    def size(self) -> int:
        return int(jax.lax.axis_size(self.axis))

    def behind(self, steps: Any) -> jax.Array:
        """The index of the device whose data takes this many steps to get here, up to a full turn."""
        return jax.lax.rem(jax.lax.axis_index(self.axis) - self.direction * steps + self.size, self.size)

    def copy(self, source: Any, target: Any, sent: Any, received: Any) -> Any:
        """A copy to the next device. Its `wait_recv` waits for the same copy from the previous device."""
        return pltpu.make_async_remote_copy(source, target, sent, received, {self.axis: self.behind(-1)})

    def signal_sender(self, semaphore: Any) -> None:
        pl.semaphore_signal(semaphore, device_id={self.axis: self.behind(1)})

    def meet_neighbours(self) -> None:
        """Waits until both neighbours have entered the kernel. Before that, their buffers are not ready."""
        barrier = pltpu.get_barrier_semaphore()
        for steps in (1, -1):
            pl.semaphore_signal(barrier, device_id={self.axis: self.behind(steps)})
        pl.semaphore_wait(barrier, 2)


def rings_along(axis: str, bidirectional: bool) -> list[Ring]:
    return [Ring(axis, 1), Ring(axis, -1)] if bidirectional else [Ring(axis)]
