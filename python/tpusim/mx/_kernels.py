"""Matmuls with MXFP4 weights. They are plain Pallas, and need nothing of the simulator."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from tpusim._errors import InputError
from tpusim.mx import _packing
from tpusim.mx._format import BLOCK, check_layout
from tpusim.mx._packing import CHUNK, LANES, PER_WORD, Weights, padded, powers_of, round_up
from tpusim.mx._products import FIRST_WITH_E5M2, FORMS, Product

Blocks = tuple[int, int, int]

_MOST_ROWS = 128
#: By generation. With more rows, the diagonal form's copies of them take longer than scaling the weights.
_MOST_DIAGONAL_ROWS = {5: 24, 6: 48, 7: 56}


@dataclass(frozen=True)
class _Plan:
    product: Product
    rows: int
    depth: int
    columns: int
    interpret: Any

    def call(
        self, kernel: Any, name: str, shape: tuple[int, int], semantics: tuple[str, ...], **grid: Any
    ) -> Any:
        return pl.pallas_call(
            functools.partial(kernel, self.product),
            jax.ShapeDtypeStruct(shape, jnp.float32),
            grid_spec=pltpu.PrefetchScalarGridSpec(grid.pop("num_scalar_prefetch", 0), **grid),
            compiler_params=pltpu.CompilerParams(dimension_semantics=semantics),  # type: ignore[arg-type]
            interpret=self.interpret,
            name=f"mxfp4_{name}",
        )

    def weight_specs(self, index_map: Any, *leading: None) -> list[pl.BlockSpec]:
        def of_scales(*step: Any) -> tuple[Any, ...]:
            *others, column = index_map(*step)
            return (*others, 0, column)

        return [
            pl.BlockSpec((*leading, self.depth // PER_WORD, self.columns), index_map),
            pl.BlockSpec((*leading, self.depth // CHUNK, CHUNK // BLOCK, self.columns), of_scales),
        ]

    def codes(self, scales: jax.Array) -> jax.Array:
        """Loads the scale codes as words, because chips before v4 cannot widen bytes."""
        return scales.astype(jnp.uint8 if self.product.generation >= 4 else jnp.int32)


def _largest_side(size: int, step: int, most: int) -> int:
    return max(side for side in range(step, most + 1, step) if size % side == 0)


def _block_of_weights(form: str, generation: int, depth: int, columns: int) -> tuple[int, int]:
    """The default depth and columns of a block. A larger block saves the setup of grid steps, but the
    first one is fetched before any work starts, and the block-by-block forms would unroll too far."""
    if form == "diagonal" and generation >= 6:
        # Each block of columns makes the copies of x again, and these chips have no second core to feed.
        block_columns = _largest_side(columns, LANES, 4096)
        most_weights = 1024 * (2560 if generation == 6 else 3072)
        return _largest_side(depth, CHUNK, min(most_weights // block_columns, 4096)), block_columns
    is_block_by_block = form in ("direct", "factored")
    block_depth = _largest_side(depth, CHUNK, 1024 if is_block_by_block else 4096)
    most_weights = 1024 * (512 if is_block_by_block else 1536)
    return block_depth, _largest_side(columns, LANES, min(most_weights // block_depth, 1536))


def _plan_for(
    rows: int, weights: Weights, is_bf16: bool, form: str | None, blocks: Blocks | None, interpret: Any
) -> _Plan:
    # Without a chip to ask, as when exporting, the kernel is the one that any chip from v4 on runs.
    generation = pltpu.get_tpu_info().generation if pltpu.is_tpu_device() and not interpret else 4
    can_be_diagonal = is_bf16 and generation >= FIRST_WITH_E5M2
    if form is None:
        form = (
            "diagonal"
            if can_be_diagonal and (blocks[0] if blocks else rows) <= _MOST_DIAGONAL_ROWS[min(generation, 7)]
            else "dequantize"
        )
    if form not in FORMS:
        raise InputError(f"form must be one of {', '.join(map(repr, FORMS))}, not {form!r}")
    if form == "diagonal" and not can_be_diagonal:
        raise InputError("the form 'diagonal' needs a bfloat16 x, and a chip from v5e on")
    depth, columns = weights._padded_sides()
    if blocks is None:
        block_rows = round_up(pl.cdiv(rows, pl.cdiv(rows, _MOST_ROWS)), 8 if rows <= _MOST_ROWS else 64)
        blocks = (block_rows, *_block_of_weights(form, generation, depth, columns))
    fits = len(blocks) == 3 and all(
        side > 0 and side % unit == 0 for side, unit in zip(blocks, (8, CHUNK, LANES), strict=True)
    )
    if not fits or depth % blocks[1] or columns % blocks[2]:
        raise InputError(
            f"blocks must be (rows, depth, columns): a multiple of 8, a multiple of {CHUNK} that divides "
            f"{depth}, and a multiple of {LANES} that divides {columns}. These are {blocks}"
        )
    return _Plan(Product(form, generation), *blocks, interpret)


def _clear_if(is_first: jax.Array, out: Any) -> None:
    @pl.when(is_first)
    def _clear() -> None:
        out[...] = jnp.zeros_like(out)


def _matmul_kernel(
    depth_axis: int, product: Product, words: Any, scales: Any, x: Any, x_scales: Any, out: Any
) -> None:
    """The kernel's body. `x` holds packed words if there are `x_scales`, and otherwise floats."""
    left = x[...] if x_scales is None else _packing.rows_of_words(x[...], product.generation >= 7)
    left_powers = None if x_scales is None else powers_of(x_scales[...])
    is_whole_depth = pl.num_programs(depth_axis) == 1
    total = jnp.zeros_like(out) if is_whole_depth else jnp.where(pl.program_id(depth_axis) == 0, 0, out[...])
    out[...] = product.add_to(total, left, left_powers, words[...], powers_of(scales[...]))


def _multiply(plan: _Plan, x: Any, weights: Weights) -> jax.Array:
    depth, width = weights._padded_sides()
    batch = len(x[1] if isinstance(x, tuple) else x)
    height, steps = round_up(batch, plan.rows), depth // plan.depth
    # Each axis of a grid costs scalar work on every step, so one of a single block is left out.
    counts = {"i": height // plan.rows, "j": width // plan.columns}
    grid = {axis: count for axis, count in counts.items() if count > 1} | {"k": steps}

    def at(*axes: str) -> Any:
        """The index map that gives the step's position along these axes, or 0 for one not in the grid."""
        return lambda *step: tuple(dict(zip(grid, step, strict=True)).get(axis, 0) for axis in axes)

    left_scales = left_scales_spec = None
    if isinstance(x, tuple):
        left = _packing.words_of_rows(x[0], x[1], height, depth)
        left_spec = pl.BlockSpec((plan.rows // PER_WORD, plan.depth), at("i", "k"))
        left_scales = plan.codes(
            padded(x[1], height, depth // BLOCK).reshape(height, steps, -1).swapaxes(0, 1)
        )
        left_scales_spec = pl.BlockSpec((None, plan.rows, plan.depth // BLOCK), at("k", "i", "none"))
    else:
        left = padded(x, height, depth)
        left_spec = pl.BlockSpec((plan.rows, plan.depth), at("i", "k"))
    result: jax.Array = plan.call(
        functools.partial(_matmul_kernel, len(grid) - 1),
        plan.product.form,
        (height, width),
        tuple("arbitrary" if axis == "k" else "parallel" for axis in grid),
        grid=tuple(grid.values()),
        # The weights come first, so that the longest copy of each step starts first.
        in_specs=[*plan.weight_specs(at("k", "j")), left_spec, left_scales_spec],
        out_specs=pl.BlockSpec((plan.rows, plan.columns), at("i", "j")),
    )(weights._words, plan.codes(weights._scales), left, left_scales)
    return result[:batch, : weights.shape[0]]


def _gradient_kernel(product: Product, cotangent: Any, words: Any, scales: Any, out: Any) -> None:
    _clear_if(pl.program_id(2) == 0, out)
    out[...] += product.dot(
        cotangent[...], product.dequantized(words[...], powers_of(scales[...])), right_depth=1
    )


def _pull_back(plan: _Plan, weights: Weights, cotangent: jax.Array) -> tuple[jax.Array, None]:
    """The gradient `cotangent @ w`. It sums across different scales, so it has to scale the weights."""
    depth, width = weights._padded_sides()
    height = round_up(len(cotangent), plan.rows)
    result = plan.call(
        _gradient_kernel,
        "gradient",
        (height, depth),
        ("parallel", "parallel", "arbitrary"),
        grid=(height // plan.rows, depth // plan.depth, width // plan.columns),
        in_specs=[
            pl.BlockSpec((plan.rows, plan.columns), lambda i, k, j: (i, j)),
            *plan.weight_specs(lambda i, k, j: (k, j)),
        ],
        out_specs=pl.BlockSpec((plan.rows, plan.depth), lambda i, k, j: (i, k)),
    )(padded(cotangent, height, width), weights._words, plan.codes(weights._scales))
    return result[: len(cotangent), : weights.shape[1]].astype(jnp.bfloat16), None


_multiply_bf16 = jax.custom_vjp(_multiply, nondiff_argnums=(0,))
_multiply_bf16.defvjp(lambda plan, x, weights: (_multiply(plan, x, weights), weights), _pull_back)


def _shape_of_left(x: Any) -> tuple[int, ...]:
    if isinstance(x, tuple) and len(x) == 2:
        check_layout(*x)
        shape = (*x[1].shape[:-1], x[1].shape[-1] * BLOCK)
        if 0 not in shape:
            return shape
    is_array = hasattr(x, "dtype")
    if not is_array or x.dtype != jnp.bfloat16 or x.ndim == 0 or x.size == 0:
        given = f"{x.dtype}{list(x.shape)}" if is_array else f"this {type(x).__name__}"
        raise InputError(f"x must be a bfloat16 array or (blocks, scales), and not empty, not {given}")
    return tuple(x.shape)


def _check_weights(weights: Any, rank: int, length: int) -> None:
    if not isinstance(weights, Weights):
        raise InputError(f"weights must come from mx.pack(blocks, scales), not be a {type(weights).__name__}")
    if len(weights.shape) != rank:
        raise InputError(
            f"mx.matmul takes one matrix, and mx.grouped_matmul a stack. These weights are {weights.shape}"
        )
    if length != weights.shape[-1]:
        raise InputError(
            f"the rows of x have {length} elements, and those of the weights {weights.shape[-1]}"
        )


def matmul(
    x: Any, weights: Weights, *, form: str | None = None, blocks: Blocks | None = None, interpret: Any = False
) -> jax.Array:
    """`x @ w.T` in float32, for the matrix w [out, in] that `weights` was packed from.

    Args:
        x: bfloat16 [..., in], which has a gradient, or the (blocks, scales) of such an array in MXFP4.
        weights: From `pack`.
        form: "diagonal" gets the sum of each block from one matmul of unscaled bytes, and scales the sums.
            "dequantize" scales each element. The default is the first for few rows, and otherwise the second.
            "direct" scales each element and takes a product for each block. "factored" takes the same
            products of unscaled elements and scales them.
        blocks: The rows, the depth and the columns of one step of the grid.
        interpret: As for `pl.pallas_call`, to run without a TPU or the simulator.
    """
    *batch, length = _shape_of_left(x)
    _check_weights(weights, 2, length)
    rows, is_bf16 = math.prod(batch), not isinstance(x, tuple)
    plan = _plan_for(rows, weights, is_bf16, form, blocks, interpret)
    if is_bf16:
        result = _multiply_bf16(plan, jnp.reshape(x, (rows, length)), weights)
    else:
        result = _multiply(
            plan, (jnp.reshape(x[0], (rows, -1, BLOCK // 2)), jnp.reshape(x[1], (rows, -1))), weights
        )
    return result.reshape(*batch, -1)


def _visits_of(group_sizes: jax.Array, tiles: int, rows: int) -> tuple[jax.Array, ...]:
    """The tile, group, first row and end row of each visit: one group's part of one tile of rows.

    There are as many as any sizes could need. The spare ones stay on the last, and have no rows.
    """
    ends = jnp.minimum(jnp.cumsum(group_sizes, dtype=jnp.int32), tiles * rows)
    starts = jnp.concatenate([jnp.zeros(1, jnp.int32), ends[:-1]])
    counts = jnp.where(ends > starts, pl.cdiv(ends, rows) - starts // rows, 0)
    visits_until = jnp.cumsum(counts)
    numbers = jnp.arange(tiles + len(group_sizes) - 1, dtype=jnp.int32)
    visits = jnp.minimum(numbers, visits_until[-1] - 1)
    groups = (visits_until <= visits[:, None]).sum(1, dtype=jnp.int32)
    own_tiles = jnp.clip(starts[groups] // rows + visits - (visits_until - counts)[groups], 0, tiles - 1)
    return own_tiles, groups, starts[groups], jnp.where(numbers == visits, ends[groups], 0)


def _grouped_kernel(
    product: Product,
    tiles: Any,
    _groups: Any,
    starts: Any,
    ends: Any,
    x: Any,
    words: Any,
    scales: Any,
    out: Any,
) -> None:
    visit = pl.program_id(1)
    is_new_tile = (visit == 0) | (tiles[visit] != tiles[jnp.maximum(visit - 1, 0)])
    _clear_if(is_new_tile & (pl.program_id(2) == 0), out)

    @pl.when(ends[visit] > 0)
    def _add() -> None:
        row = tiles[visit] * len(out) + lax.broadcasted_iota(jnp.int32, out.shape, 0)
        total = product.add_to(out[...], x[...], None, words[...], powers_of(scales[...]))
        out[...] = jnp.where((row >= starts[visit]) & (row < ends[visit]), total, out[...])


def grouped_matmul(
    x: Any,
    weights: Weights,
    group_sizes: Any,
    *,
    form: str | None = None,
    blocks: Blocks | None = None,
    interpret: Any = False,
) -> jax.Array:
    """Each run of rows of `x` times its own expert, as `lax.ragged_dot` would with the transposed weights.

    Args:
        x: bfloat16 [rows, in], sorted by expert.
        weights: From `pack` of a stack [experts, out, in]. An expert without rows is not read.
        group_sizes: Integers [experts]. The rows after the last group give zeros.
        form, blocks, interpret: As for `matmul`.
    """
    shape = _shape_of_left(x)
    if isinstance(x, tuple) or len(shape) != 2:
        raise InputError("x must be a bfloat16 matrix")
    _check_weights(weights, 3, shape[1])
    sizes = jnp.asarray(group_sizes)
    if sizes.shape != weights.shape[:1] or not jnp.issubdtype(sizes.dtype, jnp.integer):
        raise InputError(
            f"group_sizes must be {weights.shape[0]} integers, not {sizes.dtype}{list(sizes.shape)}"
        )
    experts, (depth, width) = weights.shape[0], weights._padded_sides()
    plan = _plan_for(min(pl.cdiv(shape[0], experts), _MOST_ROWS), weights, True, form, blocks, interpret)
    height, steps = round_up(shape[0], plan.rows), depth // plan.depth
    tables = _visits_of(sizes, height // plan.rows, plan.rows)

    def depth_at(visit: Any, k: Any, ends: Any) -> Any:
        """A spare visit keeps the last blocks, so that nothing is fetched for it."""
        return jnp.where(ends[visit] > 0, k, steps - 1)

    result = plan.call(
        _grouped_kernel,
        f"grouped_{plan.product.form}",
        (height, width),
        ("parallel", "arbitrary", "arbitrary"),
        num_scalar_prefetch=len(tables),
        grid=(width // plan.columns, len(tables[0]), steps),
        in_specs=[
            pl.BlockSpec(
                (plan.rows, plan.depth), lambda j, v, k, tiles, _g, _s, ends: (tiles[v], depth_at(v, k, ends))
            ),
            *plan.weight_specs(
                lambda j, v, k, _t, groups, _s, ends: (groups[v], depth_at(v, k, ends), j), None
            ),
        ],
        out_specs=pl.BlockSpec((plan.rows, plan.columns), lambda j, v, k, tiles, *_: (tiles[v], j)),
    )(*tables, padded(x, height, depth), weights._words, plan.codes(weights._scales))
    return jnp.where(jnp.arange(shape[0])[:, None] < sizes.sum(), result[: shape[0], : weights.shape[1]], 0)
