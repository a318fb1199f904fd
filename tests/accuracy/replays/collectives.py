"""Kernels that exchange data between four chips, numbered round the physical ring of a 2x2 slice."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax
import numpy as np
from jax import ShapeDtypeStruct as Shape
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import Mesh, PartitionSpec

from tests.accuracy.measurements import Params
from tests.accuracy.replays.common import F32, IN_HBM, Prediction, Ref, body_us, estimate

RING = (0, 1, 3, 2)
CHIPS = len(RING)
#: A repetition's time is the difference between this many and twice as many, as it was measured.
REPEATS = 4


def _position(offset: int) -> jax.Array:
    return (jax.lax.axis_index("x") + offset % CHIPS) & (CHIPS - 1)


def _signal(sem: Ref, offset: int) -> None:
    pl.semaphore_signal(sem, device_id=(_position(offset),), device_id_type=pl.DeviceIdType.MESH)


def _barrier() -> None:
    sem = pltpu.get_barrier_semaphore()
    for offset in range(CHIPS):
        _signal(sem, offset)
    pl.semaphore_wait(sem, CHIPS)


def _send(source: Ref, target: Ref, sent: Ref, received: Ref, offset: int) -> Any:
    peer = (_position(offset),)
    return pltpu.make_async_remote_copy(source, target, sent, received, peer, pl.DeviceIdType.MESH)


def _direct(offsets: list[int], repeats: int, x: jax.Array) -> Any:
    """Sends the whole array to each offset, and adds what arrives."""

    def kernel(x: Ref, out: Ref, inbox: Ref, sent: Ref, received: Ref) -> None:
        @pl.loop(0, repeats)
        def _(_: jax.Array) -> None:
            _barrier()
            copies = [_send(x, inbox.at[i], sent.at[i], received.at[i], to) for i, to in enumerate(offsets)]
            for copy in copies:
                copy.start()
            for copy in copies:
                copy.wait()
            out[...] = sum((inbox[i] for i in range(len(offsets))), x[...])

    slots = max(1, len(offsets))
    return pl.pallas_call(
        kernel,
        Shape(x.shape, F32),
        scratch_shapes=[pltpu.VMEM((slots, *x.shape), F32), *[pltpu.SemaphoreType.DMA((slots,))] * 2],
        compiler_params=pltpu.CompilerParams(collective_id=0),
    )(x)


def _ring(directions: list[int], repeats: int, x: jax.Array) -> Any:
    """A reduce-scatter and then an all-gather. Each direction has an equal part of the rows."""
    rows = x.shape[0] // (CHIPS * len(directions))
    steps = 2 * (CHIPS - 1)

    def kernel(x: Ref, out: Ref, inbox: Ref, sent: Ref, received: Ref, credits: Ref) -> None:
        def chunk(lane: int, step: int) -> Ref:
            """The one that a chip sends in this step, having received it in the last."""
            start = (lane * CHIPS + _position(-directions[lane] * step)) * rows
            return out.at[pl.ds(pl.multiple_of(start, rows), rows)]

        @pl.loop(0, repeats)
        def _(_: jax.Array) -> None:
            pltpu.sync_copy(x, out)
            _barrier()
            for step in range(steps):
                copies = []
                for lane, to in enumerate(directions):
                    if step > 0:
                        pl.semaphore_wait(credits.at[lane], 1)
                    copies.append(
                        _send(chunk(lane, step), inbox.at[lane], sent.at[lane], received.at[lane], to)
                    )
                    copies[-1].start()
                for lane, to in enumerate(directions):
                    copies[lane].wait()
                    own = chunk(lane, step + 1)
                    own[...] = own[...] + inbox[lane] if step < CHIPS - 1 else inbox[lane]
                    if step + 1 < steps:
                        _signal(credits.at[lane], -to)

    lanes = (len(directions),)
    return pl.pallas_call(
        kernel,
        Shape(x.shape, F32),
        in_specs=[IN_HBM],
        scratch_shapes=[
            pltpu.VMEM((*lanes, rows, 128), F32),
            *[pltpu.SemaphoreType.DMA(lanes)] * 2,
            pltpu.SemaphoreType.REGULAR(lanes),
        ],
        compiler_params=pltpu.CompilerParams(collective_id=0),
    )(x)


def collective(p: Params, device: str) -> Prediction:
    rows, lanes = p.get("shape", (8, 128))
    directions = {"ring": [1], "bidirectional_ring": [1, -1]}.get(p["algorithm"])
    offsets = p.get("offsets", [])
    kernel = functools.partial(_ring, directions) if directions else functools.partial(_direct, offsets)
    mesh = Mesh(np.array([jax.devices()[chip] for chip in RING]), ("x",))
    split = PartitionSpec("x")

    def time_us(repeats: int) -> float:
        function = jax.shard_map(
            functools.partial(kernel, repeats), mesh=mesh, in_specs=split, out_specs=split, check_vma=False
        )
        return body_us(estimate(function, Shape((CHIPS * rows, lanes), F32), device=device, topology="2x2x1"))

    arrays_sent = 2 * (CHIPS - 1) / CHIPS if directions else len(offsets)
    return Prediction(
        (time_us(2 * REPEATS) - time_us(REPEATS)) / REPEATS,
        ici_bytes=arrays_sent * 4 * math.prod((rows, lanes)),
    )
