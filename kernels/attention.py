"""Attention with an online softmax: the keys stream by, and the scores never reach HBM."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def _kernel(q: Any, k: Any, v: Any, out: Any, peak: Any, mass: Any, total: Any) -> None:
    @pl.when(pl.program_id(2) == 0)
    def _clear() -> None:
        peak[...] = jnp.full_like(peak, -jnp.inf)
        mass[...] = jnp.zeros_like(mass)
        total[...] = jnp.zeros_like(total)

    scores = jnp.dot(q[...], k[...].T, preferred_element_type=jnp.float32) * q.shape[1] ** -0.5
    new_peak = jnp.maximum(peak[...], scores.max(axis=1, keepdims=True))
    weights = jnp.exp(scores - new_peak)
    decay = jnp.exp(peak[...] - new_peak)
    peak[...] = new_peak
    mass[...] = decay * mass[...] + weights.sum(axis=1, keepdims=True)
    update = jnp.dot(weights.astype(v.dtype), v[...], preferred_element_type=jnp.float32)
    total[...] = decay * total[...] + update

    @pl.when(pl.program_id(2) == pl.num_programs(2) - 1)
    def _store() -> None:
        out[...] = (total[...] / mass[...]).astype(out.dtype)


def attention(q: jax.Array, k: jax.Array, v: jax.Array, *, queries: int, keys: int) -> jax.Array:
    """Each array is [heads, length, width]. `keys` must divide the length of `k`."""
    heads, length, width = q.shape
    if k.shape[1] % keys:
        raise ValueError(f"the block of {keys} keys does not divide {k.shape[1]}")
    query_block = pl.BlockSpec((None, queries, width), lambda head, i, j: (head, i, 0))
    key_block = pl.BlockSpec((None, keys, width), lambda head, i, j: (head, j, 0))
    column = pltpu.VMEM((queries, 1), jnp.float32)
    result: jax.Array = pl.pallas_call(
        _kernel,
        jax.ShapeDtypeStruct(q.shape, q.dtype),
        grid=(heads, pl.cdiv(length, queries), k.shape[1] // keys),
        in_specs=[query_block, key_block, key_block],
        out_specs=query_block,
        scratch_shapes=[column, column, pltpu.VMEM((queries, width), jnp.float32)],
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel", "parallel", "arbitrary")),
        name="attention",
    )(q, k, v)
    return result
