"""A plain blocked matmul for each pair of types that is ranked."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from tpusim import mx

#: Rows, depth and columns, of the matmul or of a block.
Sides = tuple[int, int, int]
Call = tuple[Callable[..., Any], tuple[Any, ...]]

_GROUP = 128


@dataclass(frozen=True)
class Candidate:
    name: str
    #: Each way to write it, with what a table says of that way.
    forms: dict[str, Callable[[Sides, Sides], Call]]


def _kernel(casts: bool, x: Any, w: Any, scales: Any, out: Any, sums: Any) -> None:
    @pl.when(pl.program_id(2) == 0)
    def _clear() -> None:
        sums[...] = jnp.zeros_like(sums)

    def dot(depth: slice) -> jax.Array:
        left, right = x[:, depth], w[depth]
        if casts:
            left, right = left.astype(jnp.bfloat16), right.astype(jnp.bfloat16)
        return jnp.dot(left, right, preferred_element_type=sums.dtype)

    if scales is None:
        sums[...] += dot(slice(None))
    else:
        groups = range(len(w) // _GROUP)
        sums[...] += sum(dot(slice(g * _GROUP, (g + 1) * _GROUP)) * scales[g] for g in groups)

    @pl.when(pl.program_id(2) == pl.num_programs(2) - 1)
    def _store() -> None:
        out[...] = sums[...].astype(out.dtype)


def _blocked(left: Any, right: Any, has_scales: bool, casts: bool, sides: Sides, block: Sides) -> Call:
    (rows, depth, columns), (bm, bk, bn) = sides, block
    sums = jnp.int32 if jnp.issubdtype(left, jnp.integer) and not casts else jnp.float32
    function = pl.pallas_call(
        functools.partial(_kernel, casts),
        jax.ShapeDtypeStruct((rows, columns), jnp.bfloat16),
        grid=(pl.cdiv(rows, bm), columns // bn, depth // bk),
        in_specs=[
            pl.BlockSpec((bm, bk), lambda i, j, k: (i, k)),
            pl.BlockSpec((bk, bn), lambda i, j, k: (k, j)),
            pl.BlockSpec((bk // _GROUP, 1, bn), lambda i, j, k: (k, 0, j)) if has_scales else None,
        ],
        out_specs=pl.BlockSpec((bm, bn), lambda i, j, k: (i, j)),
        scratch_shapes=[pltpu.VMEM((bm, bn), sums)],
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel", "parallel", "arbitrary")),
    )
    scales = jax.ShapeDtypeStruct((depth // _GROUP, 1, columns), jnp.float32) if has_scales else None
    return function, (
        jax.ShapeDtypeStruct((rows, depth), left),
        jax.ShapeDtypeStruct((depth, columns), right),
        scales,
    )


def _mxfp4(sides: Sides, block: Sides) -> Call:
    rows, depth, columns = sides
    scales = jax.ShapeDtypeStruct((columns, depth // 32), jnp.uint8)
    weights = jax.eval_shape(mx.pack, jax.ShapeDtypeStruct((*scales.shape, 16), jnp.uint8), scales)
    return functools.partial(mx.matmul, blocks=block), (
        jax.ShapeDtypeStruct((rows, depth), jnp.bfloat16),
        weights,
    )


def _pair(left: Any, right: Any, has_scales: bool = False) -> Candidate:
    name = f"{jnp.dtype(left).name} x {jnp.dtype(right).name}" + f", a scale for {_GROUP}" * has_scales
    forms = {"": False} if left == right == jnp.bfloat16 else {"": False, "cast to bf16": True}
    return Candidate(
        name,
        {note: functools.partial(_blocked, left, right, has_scales, casts) for note, casts in forms.items()},
    )


CANDIDATES = [
    *(
        _pair(jnp.bfloat16, right)
        for right in (jnp.bfloat16, jnp.int8, jnp.float8_e4m3fn, jnp.float8_e5m2, jnp.int4)
    ),
    _pair(jnp.int8, jnp.int8),
    _pair(jnp.int8, jnp.int4),
    _pair(jnp.float8_e4m3fn, jnp.float8_e4m3fn),
    _pair(jnp.bfloat16, jnp.int4, has_scales=True),
    Candidate("bfloat16 x MXFP4", {"": _mxfp4}),
]
