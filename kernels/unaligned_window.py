"""Three ways to read 128 columns from a position that is known only at run time, without error E2003.

Each takes `x` and `starts`, and returns the sum of `x[:, s:s + 128]` over the `s` of `starts`.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

LANES = 128


def _sum_of_windows(
    read: Callable[[Any, jax.Array], jax.Array], x: jax.Array, starts: jax.Array
) -> jax.Array:
    def kernel(x: Any, starts: Any, out: Any) -> None:
        zeros = jnp.zeros(out.shape, out.dtype)
        out[...] = jax.lax.fori_loop(0, starts.shape[0], lambda i, total: total + read(x, starts[i]), zeros)

    specs = [pl.BlockSpec(memory_space=pltpu.VMEM), pl.BlockSpec(memory_space=pltpu.SMEM)]
    shape = jax.ShapeDtypeStruct((x.shape[0], LANES), x.dtype)
    result: jax.Array = pl.pallas_call(kernel, shape, in_specs=specs)(x, starts)
    return result


def promised(x: jax.Array, starts: jax.Array) -> jax.Array:
    """For starts that are all multiples of 128."""
    return _sum_of_windows(lambda x, start: x[:, pl.ds(pl.multiple_of(start, LANES), LANES)], x, starts)


def rotated(x: jax.Array, starts: jax.Array) -> jax.Array:
    """For any starts. The width of `x` is a multiple of 128, and at least 256."""

    def read(x: Any, start: jax.Array) -> jax.Array:
        below = jnp.minimum(jax.lax.div(start, LANES) * LANES, x.shape[1] - 2 * LANES)
        both = x[:, pl.ds(below, 2 * LANES)]
        front: jax.Array = pltpu.roll(both, 2 * LANES - (start - below), 1)
        return front[:, :LANES]

    return _sum_of_windows(read, x, starts)


def repacked(x: jax.Array, starts: jax.Array, *, pitch: int) -> jax.Array:
    """For starts that are multiples of `pitch`. Each possible window gets 128 columns of its own."""
    windows = [x[:, start : start + LANES] for start in range(0, x.shape[1] - LANES + 1, pitch)]
    return _sum_of_windows(
        lambda x, number: x[:, pl.ds(number * LANES, LANES)],
        jnp.concatenate(windows, axis=1),
        starts // pitch,
    )
