"""A matmul whose left operand is sharded by rows, with the all-gather hidden under the MXU's work."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from kernels.ring import Ring


def all_gather_matmul(x: jax.Array, w: jax.Array, axis: str, *, collective_id: int = 0) -> jax.Array:
    """`all_gather(x, axis) @ w`, inside `shard_map`. VMEM has to hold `w` and three shards of `x`.

    At each step of the grid, a device multiplies the shard in one slot while that same shard goes to
    the other slot of the next device.
    """
    ring = Ring(axis)
    size, rows, columns = ring.size, x.shape[0], w.shape[1]

    def kernel(
        origins: Any, x: Any, w: Any, out: Any, slots: Any, sent: Any, received: Any, is_free: Any
    ) -> None:
        step = pl.program_id(0)
        slot = jax.lax.rem(step, 2)
        forward = ring.copy(slots.at[slot], slots.at[1 - slot], sent, received)

        @pl.when(step == 0)
        def _() -> None:
            slots[0] = x[...]
            ring.meet_neighbours()

        @pl.when(step < size - 1)
        def _() -> None:
            pl.when(step > 0)(lambda: pl.semaphore_wait(is_free))
            forward.start()

        out[...] = jnp.dot(slots[slot], w[...], preferred_element_type=jnp.float32).astype(out.dtype)
        pl.when(step < size - 1)(forward.wait)
        pl.when(step < size - 2)(lambda: ring.signal_sender(is_free))

    in_vmem = pl.BlockSpec(memory_space=pltpu.VMEM)
    grid = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=1,
        grid=(size,),
        in_specs=[in_vmem, in_vmem],
        out_specs=pl.BlockSpec((rows, columns), lambda step, origins: (origins[step], 0)),
        scratch_shapes=[
            pltpu.VMEM((2, *x.shape), x.dtype),
            *[pltpu.SemaphoreType.DMA] * 2,
            pltpu.SemaphoreType.REGULAR,
        ],
    )
    product: jax.Array = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((size * rows, columns), x.dtype),
        grid_spec=grid,
        compiler_params=pltpu.CompilerParams(collective_id=collective_id),
        name="all_gather_matmul",
    )(ring.behind(jnp.arange(size)), x, w)
    return product
