"""Matmuls with MXFP4 weights. They are plain Pallas, and need nothing of the simulator."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from tpusim._errors import InputError
from tpusim.mx._format import BLOCK, check_layout

_FORMS = ("dequantize", "direct", "factored")

_PER_WORD = 8
_LANES = 128
_DEPTH_STEP = 256  # Eight rows of scales.
_MOST_ROWS, _MOST_COLUMNS, _MOST_DEPTH = 128, 512, 1024


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Weights:
    """A matrix as the kernels read it; see `pack`. Only `shape` is public: do not store the rest."""

    #: [depth / 8, columns]. A word holds eight elements along the depth, the first in its low bits.
    _words: jax.Array
    #: [steps, blocks, columns]. The scales of a step of the grid are fewer than a tile has rows, so
    #: each step has a leading index of its own.
    _scales: jax.Array
    #: (out, in), without the padding.
    shape: tuple[int, int] = field(metadata={"static": True})


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step


def _padded(array: jax.Array, *shape: int) -> jax.Array:
    widths = [(0, new - old) for old, new in zip(array.shape, shape, strict=True)]
    return array if array.shape == shape else jnp.pad(array, widths)


def _largest_tile(size: int, step: int, most: int) -> int:
    return max(tile for tile in range(step, most + 1, step) if size % tile == 0)


def _shape_of_matrix(blocks: Any, scales: Any) -> tuple[int, int]:
    check_layout(blocks, scales)
    if len(scales.shape) != 2 or 0 in scales.shape:
        raise InputError(f"the scales of a matrix are [rows, blocks] and not empty, not {scales.shape}")
    return scales.shape[0], scales.shape[1] * BLOCK


def pack(blocks: Any, scales: Any) -> Weights:
    """Transposes a matrix [out, in] for the MXU, and pads it with zeros. Do it once for each weight."""
    out, depth = _shape_of_matrix(blocks, scales)
    columns = _LANES if out <= _LANES else _round_up(out, 2 * _LANES)
    padded_depth = _round_up(depth, _DEPTH_STEP)
    steps = padded_depth // _largest_tile(padded_depth, _DEPTH_STEP, _MOST_DEPTH)
    words = lax.bitcast_convert_type(jnp.reshape(blocks, (out, -1, 4)), jnp.int32)
    return Weights(
        _padded(words.T, padded_depth // _PER_WORD, columns),
        _padded(jnp.asarray(scales).T, padded_depth // BLOCK, columns).reshape(steps, -1, columns),
        (out, depth),
    )


def _words_of_rows(blocks: jax.Array, rows: int, depth: int) -> jax.Array:
    """[rows / 8, depth]. A left operand has its depth along the lanes, so a word holds eight rows."""
    codes = jnp.stack([blocks & 15, blocks >> 4], -1).reshape(blocks.shape[0], -1).astype(jnp.int32)
    groups = _padded(codes, rows, depth).reshape(-1, _PER_WORD, depth)
    return (groups << 4 * jnp.arange(_PER_WORD, dtype=jnp.int32)[:, None]).sum(1, dtype=jnp.int32)


def _as_float(bits: jax.Array) -> jax.Array:
    return lax.bitcast_convert_type(bits, jnp.float32)


def _elements(words: jax.Array, has_fp4: bool) -> jax.Array:
    """The f32 values of the eight rows that each row of `words` holds."""
    if has_fp4:
        return jnp.asarray(pltpu.bitcast(words, jnp.float4_e2m1fn), jnp.float32)
    rows, columns = words.shape
    position = lax.broadcasted_iota(jnp.int32, (1, _PER_WORD, columns), 1)
    top = (words[:, None, :] << (28 - 4 * position)).reshape(rows * _PER_WORD, columns)
    # Read as a normal number x, the codes are 0.5, 0.75, 1, 1.5 and so on. The first two should be
    # 0 and 0.5, which is 2x - 1, and that is below x for those two alone.
    fields = (top & 0x70000000) >> 6
    size = jnp.minimum(_as_float(fields + (126 << 23)), _as_float(fields + (127 << 23)) - 1)
    return _as_float(lax.bitcast_convert_type(size, jnp.int32) | (top & -(1 << 31)))


def _powers(scales: jax.Array) -> jax.Array:
    """Code 0 gives zero, as a TPU would flush 2^-127 anyway."""
    codes = scales.astype(jnp.int32)
    return jnp.where(codes == 255, jnp.float32(jnp.nan), _as_float(codes << 23))


def _kernel(x: Any, x_scales: Any, words: Any, scales: Any, out: Any, *, form: str, generation: int) -> None:
    """One tile. `x` holds words if there are `x_scales`, and otherwise floats."""

    @pl.when(pl.program_id(2) == 0)
    def _clear() -> None:
        out[...] = jnp.zeros_like(out)

    def dot(left: jax.Array, right: jax.Array) -> jax.Array:
        dtype = jnp.bfloat16 if generation >= 4 else jnp.float32  # Either holds a scaled element exactly.
        return jnp.dot(
            left.astype(dtype),
            right.astype(dtype),
            precision=lax.Precision.DEFAULT,
            preferred_element_type=jnp.float32,
        )

    has_fp4 = generation >= 7
    left = x[...] if x_scales is None else _elements(x[...], has_fp4)
    left_powers = None if x_scales is None else _powers(x_scales[...])
    right, right_powers = _elements(words[...], has_fp4), _powers(scales[...])
    blocks = range(right_powers.shape[0])

    if form == "dequantize":
        if left_powers is not None:
            spread = [jnp.broadcast_to(left_powers[:, b : b + 1], (left.shape[0], BLOCK)) for b in blocks]
            left *= jnp.concatenate(spread, 1)
        scaled = right.reshape(len(blocks), BLOCK, -1) * right_powers[:, None, :]
        out[...] += dot(left, scaled.reshape(right.shape))
        return

    total = out[...]
    for b in blocks:
        depth = slice(b * BLOCK, (b + 1) * BLOCK)
        a, w, w_power = left[:, depth], right[depth], right_powers[b : b + 1]
        a_power = None if left_powers is None else left_powers[:, b : b + 1]
        if form == "direct":
            total += dot(a if a_power is None else a * a_power, w * w_power)
        else:
            total += dot(a, w) * (w_power if a_power is None else a_power * w_power)
    out[...] = total


def _shape_of_left(x: Any) -> tuple[int, int]:
    if isinstance(x, tuple) and len(x) == 2:
        return _shape_of_matrix(*x)
    is_array = hasattr(x, "dtype")
    if not is_array or x.dtype != jnp.bfloat16 or x.ndim != 2 or x.shape[0] == 0:
        given = f"{x.dtype}{list(x.shape)}" if is_array else f"this {type(x).__name__}"
        raise InputError(f"x must be a bfloat16 matrix that is not empty, or (blocks, scales), not {given}")
    return x.shape[0], x.shape[1]


def matmul(x: Any, weights: Weights, *, form: str = "dequantize", interpret: Any = False) -> jax.Array:
    """`x @ w.T` in float32, for the matrix w [out, in] that `weights` was packed from.

    Args:
        x: bfloat16 [batch, in], or the (blocks, scales) of such a matrix in MXFP4.
        weights: From `pack`.
        form: "dequantize" scales each element and lets the MXU sum over many blocks at once. "direct"
            scales each element and takes a product for each block. "factored" takes the same products
            of unscaled elements and scales them, with no check that this is safe.
        interpret: As for `pl.pallas_call`, to run without a TPU or the simulator.
    """
    if form not in _FORMS:
        raise InputError(f"form must be one of {', '.join(map(repr, _FORMS))}, not {form!r}")
    if not isinstance(weights, Weights):
        raise InputError(f"weights must come from mx.pack(blocks, scales), not be a {type(weights).__name__}")
    batch, length = _shape_of_left(x)
    if length != weights.shape[1]:
        raise InputError(f"the rows of x have {length} elements, and those of the weights {weights.shape[1]}")
    # Without a chip to ask, as when exporting, the kernel is the one that any chip from v4 on runs.
    generation = pltpu.get_tpu_info().generation if pltpu.is_tpu_device() and not interpret else 4

    steps, blocks, width = weights._scales.shape
    step, depth = blocks * BLOCK, steps * blocks * BLOCK
    rows = _round_up(pl.cdiv(batch, pl.cdiv(batch, _MOST_ROWS)), 8 if batch <= _MOST_ROWS else 64)
    height = _round_up(batch, rows)
    columns = _largest_tile(width, _LANES, _MOST_COLUMNS)
    code_type = jnp.uint8 if generation >= 4 else jnp.int32  # Older chips cannot widen bytes.
    left_scales = left_scales_spec = None
    if isinstance(x, tuple):
        left = _words_of_rows(jnp.asarray(x[0]), height, depth)
        left_spec = pl.BlockSpec((rows // _PER_WORD, step), lambda i, j, k: (i, k))
        x_scales = _padded(x[1], height, steps * blocks).reshape(height, steps, blocks).swapaxes(0, 1)
        left_scales = x_scales.astype(code_type)
        left_scales_spec = pl.BlockSpec((None, rows, blocks), lambda i, j, k: (k, i, 0))
    else:
        left, left_spec = _padded(x, height, depth), pl.BlockSpec((rows, step), lambda i, j, k: (i, k))

    result: jax.Array = pl.pallas_call(
        functools.partial(_kernel, form=form, generation=generation),
        jax.ShapeDtypeStruct((height, width), jnp.float32),
        grid=(height // rows, width // columns, steps),
        in_specs=[
            left_spec,
            left_scales_spec,
            pl.BlockSpec((step // _PER_WORD, columns), lambda i, j, k: (k, j)),
            pl.BlockSpec((None, blocks, columns), lambda i, j, k: (k, 0, j)),
        ],
        out_specs=pl.BlockSpec((rows, columns), lambda i, j, k: (i, j)),
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel", "parallel", "arbitrary")),
        interpret=interpret,
        name=f"mxfp4_{form}",
    )(left, left_scales, weights._words, weights._scales.astype(code_type))
    return result[:batch, : weights.shape[0]]
