"""How the kernels keep MXFP4 weights, and how they read them back.

A byte holds two elements, one from each half of a *chunk* of 256 along the depth, and a word holds four
such bytes in a row. The bits lie where a few operations on whole words turn them into e5m2:

    bit      7    6  5  4    3  2  1    0
             sign second's   first's    sign of
             of   size       size       second
             first

A size is E2M1's exponent and mantissa, with the mantissa inverted from the value 1 on. So only zero has
the size 0, and no element has to become a subnormal, which only 7x's MXU is known to keep.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.pallas import tpu as pltpu

from tpusim._errors import InputError
from tpusim.mx._format import BLOCK, check_layout

LANES = 128
CHUNK = 256
PER_WORD = 8


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Weights:
    """A matrix or a stack of them, as the kernels read it. Only `shape` is public: do not store the rest."""

    #: [..., depth / 8, columns]
    _words: jax.Array
    #: [..., chunks, 8, columns]. Chunks are an axis, as a tile may have more rows than a chunk has scales.
    _scales: jax.Array
    #: (..., out, in), without the padding.
    shape: tuple[int, ...] = field(metadata={"static": True})

    def _padded_sides(self) -> tuple[int, int]:
        """The depth and the columns of a matrix after padding."""
        return self._words.shape[-2] * PER_WORD, self._words.shape[-1]


def round_up(size: int, step: int) -> int:
    return -(-size // step) * step


def padded(array: jax.Array, *shape: int) -> jax.Array:
    widths = [(0, new - old) for old, new in zip(array.shape, shape, strict=True)]
    return array if array.shape == shape else jnp.pad(array, widths)


def codes_of(blocks: Any) -> jax.Array:
    """One E2M1 code for each element, along the last axis."""
    blocks = jnp.asarray(blocks)
    return jnp.stack([blocks & 15, blocks >> 4], -1).reshape(*blocks.shape[:-2], -1)


def _zeroed_under_nan(blocks: Any, scales: Any) -> jax.Array:
    """Clears the blocks whose scale is NaN. A kernel reads that scale as infinity, which costs it no
    comparison, and zero times infinity is the NaN that the format asks for."""
    return jnp.where(jnp.asarray(scales)[..., None] == 255, 0, blocks)


def pack(blocks: Any, scales: Any) -> Weights:
    """Prepares a matrix [out, in], or a stack [experts, out, in], for the kernels. Do it once."""
    check_layout(blocks, scales)
    if len(scales.shape) not in (2, 3) or 0 in scales.shape:
        raise InputError(
            f"the scales of a matrix are [rows, blocks], those of a stack [experts, rows, blocks], "
            f"and neither is empty. These are {scales.shape}"
        )
    *stack, out, count = scales.shape
    columns = LANES if out <= LANES else round_up(out, 2 * LANES)
    depth = round_up(count * BLOCK, CHUNK)
    blocks = _zeroed_under_nan(blocks, scales)
    codes = padded(codes_of(blocks), *stack, columns, depth).reshape(*stack, columns, -1, 2, CHUNK // 2)
    signs, sizes = codes >> 3, (codes & 7) ^ ((codes & 7) >= 2)
    pairs = signs[..., 0, :] << 7 | sizes[..., 1, :] << 4 | sizes[..., 0, :] << 1 | signs[..., 1, :]
    words = lax.bitcast_convert_type(pairs.reshape(*stack, columns, -1, 4), jnp.int32)
    all_scales = padded(jnp.asarray(scales), *stack, columns, depth // BLOCK)
    return Weights(
        words.mT, all_scales.mT.reshape(*stack, -1, CHUNK // BLOCK, columns), (*stack, out, count * BLOCK)
    )


def _in_each_byte(bits: int) -> np.int32:
    return np.uint32(bits * 0x01010101).astype(np.int32)


def _halves(words: jax.Array) -> list[jax.Array]:
    """For each half of a chunk: words with its signs in bit 7 of each byte, and its sizes in bits 1 to 3."""
    second = words << 7 & _in_each_byte(0x80) | words >> 3 & _in_each_byte(0x0E)
    return [words & _in_each_byte(0x8E), second]


def _with_usual_mantissas(words: jax.Array) -> jax.Array:
    return words ^ ((words | words >> 1) >> 1 & _in_each_byte(0x12))


def as_e5m2(words: jax.Array, allows_subnormals: bool) -> tuple[list[jax.Array], float]:
    """The two halves of the chunk that 32 rows of words hold, and what they are yet to be multiplied by."""
    if allows_subnormals:
        return [
            pltpu.bitcast(half, jnp.float8_e5m2) for half in _halves(_with_usual_mantissas(words))
        ], 2.0**14
    halves = []
    for codes in _halves(words):
        # Any size but 0 carries into bit 6, which then lifts the exponent and inverts the mantissa.
        carry = (codes + _in_each_byte(0x3E)) & _in_each_byte(0x40)
        halves.append(pltpu.bitcast(codes ^ carry ^ (carry >> 5), jnp.float8_e5m2))
    return halves, 0.25


def _as_float(bits: jax.Array) -> jax.Array:
    return lax.bitcast_convert_type(bits, jnp.float32)


def _to_top(words: jax.Array, bits: int) -> jax.Array:
    """Makes a row for each field of this many bits, with the field shifted to the top of its word."""
    count, columns = 32 // bits, words.shape[1]
    position = lax.broadcasted_iota(jnp.int32, (1, count, columns), 1)
    return (words[:, None, :] << (32 - bits - bits * position)).reshape(-1, columns)


def _value_of_top(top: jax.Array) -> jax.Array:
    """The value of the E2M1 code in the highest four bits of each word."""
    # Read as a normal number x, the codes are 0.5, 0.75, 1, 1.5 and so on. The first two should be
    # 0 and 0.5, which is 2x - 1, and that is below x for those two alone.
    fields = (top & 0x70000000) >> 6
    size = jnp.minimum(_as_float(fields + (126 << 23)), _as_float(fields + (127 << 23)) - 1)
    return _as_float(lax.bitcast_convert_type(size, jnp.int32) | (top & -(1 << 31)))


def as_float32(words: jax.Array) -> list[jax.Array]:
    """The two halves of a chunk as float32, using only integer operations that every generation has."""
    nibbles = [
        half & _in_each_byte(0x80) | (half & _in_each_byte(0x0E)) << 3
        for half in _halves(_with_usual_mantissas(words))
    ]
    return [_value_of_top(_to_top(half, 8)) for half in nibbles]


def words_of_rows(blocks: Any, scales: Any, rows: int, depth: int) -> jax.Array:
    """Packs a left operand as [rows / 8, depth]. Its depth is along the lanes, so a word holds eight rows."""
    codes = codes_of(_zeroed_under_nan(blocks, scales)).astype(jnp.int32)
    groups = padded(codes, rows, depth).reshape(-1, PER_WORD, depth)
    return (groups << 4 * jnp.arange(PER_WORD, dtype=jnp.int32)[:, None]).sum(1, dtype=jnp.int32)


def rows_of_words(words: jax.Array, has_fp4: bool) -> jax.Array:
    """Unpacks the result of `words_of_rows` to float32."""
    if has_fp4:
        return jnp.asarray(pltpu.bitcast(words, jnp.float4_e2m1fn), jnp.float32)
    return _value_of_top(_to_top(words, 4))


def powers_of(scales: jax.Array) -> jax.Array:
    """The powers of two that scale codes stand for. Code 0 gives zero, as a TPU would flush 2^-127, and
    code 255 gives infinity."""
    return _as_float(scales.astype(jnp.int32).reshape(-1, scales.shape[-1]) << 23)
