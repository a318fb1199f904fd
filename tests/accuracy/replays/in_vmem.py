"""Kernels whose operands are already in VMEM, so that they time the core alone."""

from __future__ import annotations

import functools
import math
import re

import jax
import jax.numpy as jnp
from jax import ShapeDtypeStruct as Shape
from jax.experimental import pallas as pl

from tests.accuracy.measurements import Params
from tests.accuracy.replays.common import DTYPES, Prediction, Ref, body_us, estimate


def column_sum_with_chains(x: jax.Array, chains: int) -> jax.Array:
    tiles = [x[row : row + 8] for row in range(0, x.shape[0], 8)]
    sums = [functools.reduce(jnp.add, tiles[i::chains]) for i in range(chains)]
    while len(sums) > 1:
        sums = [a + b for a, b in zip(sums[::2], sums[1::2], strict=True)]
    return sums[0].sum(axis=0, keepdims=True)


def _shape_of(text: str) -> Shape:
    """Reads `f32[8,128]`."""
    dtype, *sizes = re.findall(r"\w+", text)
    return Shape(tuple(map(int, sizes)), DTYPES[dtype])


def expression(p: Params, device: str) -> Prediction:
    """Loads the inputs whole, and stores `expr` of them."""
    names = {"jax": jax, "jnp": jnp, "column_sum_with_chains": column_sum_with_chains}
    body = eval(f"lambda x, y=None: {p['expr']}", names)
    args = [*map(_shape_of, p["inputs"])]

    def kernel(*refs: Ref) -> None:
        refs[-1][...] = body(*(ref[...] for ref in refs[:-1]))

    report = estimate(pl.pallas_call(kernel, jax.eval_shape(body, *args)), *args, device=device)
    ops = 2 * math.prod(args[0].shape) * args[1].shape[1] if "dot" in p["expr"] else 0
    return Prediction(body_us(report), ops)


def add_chains(p: Params, device: str) -> Prediction:
    """A loop that carries `chains` tiles, and adds to each of them `depth` times in sequence."""
    carry = DTYPES[p["carry_dtype"]]

    def step(_: jax.Array, tiles: list[jax.Array]) -> list[jax.Array]:
        for _depth in range(p["depth"]):
            tiles = [tile + carry(2**-7) for tile in tiles]
        return tiles

    def kernel(x: Ref, out: Ref) -> None:
        tiles = [x[8 * i : 8 * i + 8].astype(carry) for i in range(p["chains"])]
        for i, tile in enumerate(jax.lax.fori_loop(0, p["iterations"], step, tiles)):
            out[8 * i : 8 * i + 8] = tile.astype(out.dtype)

    x = Shape((8 * p["chains"], 128), DTYPES[p["io_dtype"]])
    return Prediction(estimate(pl.pallas_call(kernel, x), x, device=device).time_us)
