"""A tiled matmul with an f32 accumulator, for bf16 or int4 weights."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def _kernel(x: Any, w: Any, out: Any, total: Any) -> None:
    @pl.when(pl.program_id(2) == 0)
    def _clear() -> None:
        total[...] = jnp.zeros_like(total)

    weights = w[...].astype(x.dtype)
    total[...] += jnp.dot(x[...], weights, preferred_element_type=jnp.float32)

    @pl.when(pl.program_id(2) == pl.num_programs(2) - 1)
    def _store() -> None:
        out[...] = total[...].astype(out.dtype)


def matmul(x: jax.Array, w: jax.Array, *, block: tuple[int, int, int], name: str = "matmul") -> jax.Array:
    """`x @ w` in the type of `x`. `block` is (rows, columns, depth), and the depth must divide."""
    (m, k), n = x.shape, w.shape[1]
    rows, columns, depth = block
    if k % depth:
        raise ValueError(f"the block's depth, {depth}, does not divide {k}")
    result: jax.Array = pl.pallas_call(
        _kernel,
        jax.ShapeDtypeStruct((m, n), x.dtype),
        grid=(pl.cdiv(m, rows), pl.cdiv(n, columns), k // depth),
        in_specs=[
            pl.BlockSpec((rows, depth), lambda i, j, step: (i, step)),
            pl.BlockSpec((depth, columns), lambda i, j, step: (step, j)),
        ],
        out_specs=pl.BlockSpec((rows, columns), lambda i, j, step: (i, j)),
        scratch_shapes=[pltpu.VMEM((rows, columns), jnp.float32)],
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel", "parallel", "arbitrary")),
        name=name,
    )(x, w)
    return result
