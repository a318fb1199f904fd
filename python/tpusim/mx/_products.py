"""The product of one block of activations and one of weights, inside a kernel."""

from __future__ import annotations

import functools
import typing
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from tpusim.mx import _packing
from tpusim.mx._format import BLOCK
from tpusim.mx._packing import CHUNK, LANES, PER_WORD

FORMS = ("diagonal", "dequantize", "direct", "factored")
#: From this generation on, the MXU multiplies bf16 by e5m2.
FIRST_WITH_E5M2 = 5


@dataclass(frozen=True)
class Product:
    form: str
    generation: int

    def dot(self, left: jax.Array, right: jax.Array, right_depth: int = 0) -> jax.Array:
        dtype = (
            jnp.bfloat16 if self.generation >= 4 else jnp.float32
        )  # Either holds a scaled element exactly.
        return lax.dot_general(
            left.astype(dtype),
            right if right.dtype == jnp.float8_e5m2 else right.astype(dtype),
            (((1,), (right_depth,)), ((), ())),
            precision=lax.Precision.DEFAULT,
            preferred_element_type=jnp.float32,
        )

    def dequantized(self, words: jax.Array, powers: jax.Array) -> jax.Array:
        """The scaled weights as float32, in the shape [depth, columns]."""
        if self.generation >= FIRST_WITH_E5M2:
            narrow, factor = _as_e5m2(words, allows_subnormals=False)
            halves = [half.astype(jnp.float32) * factor for half in narrow]
        else:
            halves = [half for chunk in _chunks(words) for half in _packing.as_float32(chunk)]
        elements = jnp.concatenate(halves)
        return (elements.reshape(len(powers), BLOCK, -1) * powers[:, None, :]).reshape(elements.shape)

    def add_to(
        self,
        total: jax.Array,
        left: jax.Array,
        left_powers: jax.Array | None,
        words: jax.Array,
        powers: jax.Array,
    ) -> jax.Array:
        """`total + left @ weights`. `left_powers` are the scales of a left operand in MXFP4."""
        if self.form == "diagonal":
            add = functools.partial(self._add_diagonally, total, left, words, powers)
            scratch = pltpu.VMEM((powers.shape[1] // LANES, len(powers), LANES), powers.dtype)
            return typing.cast(jax.Array, pl.run_scoped(add, scratch))
        if self.form != "dequantize":
            return self._add_by_blocks(total, left, left_powers, words, powers)
        if left_powers is not None:
            spread = [
                jnp.broadcast_to(left_powers[:, b : b + 1], (len(left), BLOCK)) for b in range(len(powers))
            ]
            left *= jnp.concatenate(spread, 1)
        return total + self.dot(left, self.dequantized(words, powers))

    def _add_by_blocks(
        self,
        total: jax.Array,
        left: jax.Array,
        left_powers: jax.Array | None,
        words: jax.Array,
        powers: jax.Array,
    ) -> jax.Array:
        halves = [half for chunk in _chunks(words) for half in _packing.as_float32(chunk)]
        for b in range(len(powers)):
            half, start = divmod(b * BLOCK, CHUNK // 2)
            a, w = left[:, b * BLOCK : (b + 1) * BLOCK], halves[half][start : start + BLOCK]
            a_power, w_power = None if left_powers is None else left_powers[:, b : b + 1], powers[b : b + 1]
            if self.form == "direct":
                total += self.dot(a if a_power is None else a * a_power, w * w_power)
            else:
                total += self.dot(a, w) * (w_power if a_power is None else a_power * w_power)
        return total

    def _add_diagonally(
        self, total: jax.Array, left: jax.Array, words: jax.Array, powers: jax.Array, scratch: typing.Any
    ) -> jax.Array:
        """Weights go to the MXU as bytes, unscaled. With few rows it has time to spare, so each block of
        the depth gets a copy of the rows, with zeros outside that block. One matmul then gives each
        block's sum apart, and only those are scaled.

        The powers go through `scratch`, because loading one row of 128 lanes repeats it over the sublanes
        at no cost to the VPU, which bounds this form.
        """
        scratch[...] = _by_lanes(powers)
        total = _by_lanes(total)
        rows, side = len(left), CHUNK if self.generation >= 6 else CHUNK // 2
        block_of_lane = lax.broadcasted_iota(jnp.int32, (rows, side), 1) // BLOCK
        tiles, factor = _as_e5m2(words, allows_subnormals=self.generation == 7)
        if side == CHUNK:
            tiles = [jnp.concatenate(tiles[first : first + 2]) for first in range(0, len(tiles), 2)]
        left = left.astype(jnp.float32) * factor
        blocks = range(side // BLOCK)
        for number, tile in enumerate(tiles):
            own = left[:, number * side : (number + 1) * side]
            copies = jnp.concatenate([jnp.where(block_of_lane == b, own, 0) for b in blocks])
            sums = _by_lanes(self.dot(copies, tile))
            for b in blocks:
                block = number * len(blocks) + b
                total += sums[:, b * rows : (b + 1) * rows] * scratch[:, block : block + 1]
        return jnp.concatenate([total[piece] for piece in range(len(total))], 1)


def _by_lanes(matrix: jax.Array) -> jax.Array:
    """Reshapes [rows, columns] to [columns / 128, rows, 128], which only renames whole vregs."""
    return jnp.stack(jnp.split(matrix, matrix.shape[1] // LANES, 1))


def _chunks(words: jax.Array) -> list[jax.Array]:
    rows = CHUNK // PER_WORD
    return [words[start : start + rows] for start in range(0, len(words), rows)]


def _as_e5m2(words: jax.Array, allows_subnormals: bool) -> tuple[list[jax.Array], float]:
    decoded = [_packing.as_e5m2(chunk, allows_subnormals) for chunk in _chunks(words)]
    return [half for halves, _ in decoded for half in halves], decoded[0][1]
