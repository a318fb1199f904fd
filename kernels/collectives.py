"""Collectives over rings, for matrices of any size in HBM. Call them under `shard_map(check_vma=False)`.

With `bidirectional`, half of the rows go each way round. That halves the time on an axis that wraps
around, and gains nothing on one that does not. Kernels that may overlap in time, as those along
different axes can, need different values of `collective_id`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from kernels.ring import Ring, rings_along

IN_HBM = pl.BlockSpec(memory_space=pl.ANY)
#: Blocks of a reduce-scatter under way in each direction: one crosses a link while the other is summed.
LANES_PER_RING = 2


def _share_of(rows: int, parts: int) -> int:
    if rows % parts:
        raise ValueError(f"{rows} rows do not divide into {parts} equal parts")
    return rows // parts


def all_gather(x: jax.Array, axis: str, *, bidirectional: bool = False, collective_id: int = 0) -> jax.Array:
    """Every device's rows, in the order of the axis. At each step a device passes on what it just got."""
    rings = rings_along(axis, bidirectional)
    size, (rows, columns) = rings[0].size, x.shape
    share = _share_of(rows, len(rings))
    if size == 1:
        return x

    def kernel(x: Any, out: Any, copied: Any, sent: Any, received: Any) -> None:
        own = pltpu.async_copy(x, out.at[pl.ds(rings[0].behind(0) * rows, rows)], copied)
        rings[0].meet_neighbours()

        def exchange(step: Any, source: Any | None = None) -> None:
            copies = []
            for i, ring in enumerate(rings):
                target = out.at[pl.ds(ring.behind(step) * rows + i * share, share)]
                outgoing = target if source is None else source.at[pl.ds(i * share, share)]
                copies.append(ring.copy(outgoing, target, sent.at[i], received.at[i]))
                copies[-1].start()
            for copy in copies:
                copy.wait()

        exchange(0, x)
        pl.loop(1, size - 1)(exchange)
        own.wait()

    gathered: jax.Array = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((size * rows, columns), x.dtype),
        in_specs=[IN_HBM],
        out_specs=IN_HBM,
        scratch_shapes=[pltpu.SemaphoreType.DMA, *[pltpu.SemaphoreType.DMA((len(rings),))] * 2],
        compiler_params=pltpu.CompilerParams(collective_id=collective_id),
        name="all_gather",
    )(x)
    return gathered


def reduce_scatter(
    x: jax.Array,
    axis: str,
    *,
    bidirectional: bool = False,
    collective_id: int = 0,
    block_bytes: int = 1 << 20,
) -> jax.Array:
    """Device i gets part i of the rows, summed over the axis.

    A block's sum starts just after the device that will keep it, and goes once round the ring through
    VMEM. Each device has one inbox for each lane, and tells the sender when that is free.
    """
    lanes = rings_along(axis, bidirectional) * LANES_PER_RING
    size, columns = lanes[0].size, x.shape[1]
    if size == 1:
        return x
    rows = _share_of(x.shape[0], size)
    block = _share_of(rows, len(lanes))
    while block % 64 == 0 and block * columns * x.dtype.itemsize > block_bytes:
        block //= 2

    def advance(
        ring: Ring, step: jax.Array, first: jax.Array, x: Any, out: Any, scratch: Sequence[Any]
    ) -> None:
        own, inbox, outbox, copied, sent, received, is_free = scratch
        fetch = pltpu.async_copy(x.at[pl.ds(ring.behind(step + 1) * rows + first, block)], own, copied)
        forward = ring.copy(outbox, inbox, sent, received)
        pl.when(step > 0)(forward.wait)
        fetch.wait()

        @pl.when(step == 0)
        def _() -> None:
            outbox[...] = own[...]

        @pl.when(step > 0)
        def _() -> None:
            outbox[...] = own[...] + inbox[...]

        @pl.when(step < size - 1)
        def _() -> None:
            ring.signal_sender(is_free)
            pl.semaphore_wait(is_free)
            forward.start()

        @pl.when(step == size - 1)
        def _() -> None:
            pltpu.async_copy(outbox, out.at[pl.ds(first, block)], copied).wait()

    def kernel(x: Any, out: Any, *scratch: Sequence[Any]) -> None:
        lanes[0].meet_neighbours()

        @pl.loop(0, rows // (block * len(lanes)))
        def _(turn: jax.Array) -> None:
            @pl.loop(0, size)
            def _(step: jax.Array) -> None:
                for lane, ring in enumerate(lanes):
                    advance(ring, step, (turn * len(lanes) + lane) * block, x, out, scratch[lane])

    semaphores = [*[pltpu.SemaphoreType.DMA] * 3, pltpu.SemaphoreType.REGULAR]
    scattered: jax.Array = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((rows, columns), x.dtype),
        in_specs=[IN_HBM],
        out_specs=IN_HBM,
        scratch_shapes=[[*[pltpu.VMEM((block, columns), x.dtype)] * 3, *semaphores]] * len(lanes),
        compiler_params=pltpu.CompilerParams(collective_id=collective_id),
        name="reduce_scatter",
    )(x)
    return scattered


def all_reduce(x: jax.Array, axes: str | Sequence[str], *, bidirectional: bool = False) -> jax.Array:
    """The sum over the axes: a reduce-scatter along each in turn, and all-gathers back again."""
    numbered = list(enumerate([axes] if isinstance(axes, str) else axes))
    for number, axis in numbered:
        x = reduce_scatter(x, axis, bidirectional=bidirectional, collective_id=2 * number)
    for number, axis in reversed(numbered):
        x = all_gather(x, axis, bidirectional=bidirectional, collective_id=2 * number + 1)
    return x
