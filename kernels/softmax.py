"""Softmax over the last axis, a block of whole rows at a time."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def _kernel(x: Any, out: Any) -> None:
    logits = x[...].astype(jnp.float32)
    weights = jnp.exp(logits - logits.max(axis=1, keepdims=True))
    out[...] = (weights / weights.sum(axis=1, keepdims=True)).astype(out.dtype)


def softmax(x: jax.Array, *, rows: int) -> jax.Array:
    block = pl.BlockSpec((rows, x.shape[1]), lambda i: (i, 0))
    result: jax.Array = pl.pallas_call(
        _kernel,
        jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(pl.cdiv(x.shape[0], rows),),
        in_specs=[block],
        out_specs=block,
        name="softmax",
    )(x)
    return result
