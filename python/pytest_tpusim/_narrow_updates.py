"""Lets XLA's CPU backend update part of a bf16 or fp8 array in place, as a TPU does.

That backend widens the whole array for each update and narrows it again, so a reference that fills a KV
cache token by token takes hours. Updates and loops only move bits, so here they move integers instead. XLA
cancels the casts between one and the next.
"""

from __future__ import annotations

import dataclasses
from typing import Any
from unittest import mock

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax._src.interpreters import mlir
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo


def _bits_type(value: Any) -> Any:
    """The integer type that stands in for the value's, or None if it needs none."""
    element = getattr(value.type, "element_type", None)
    if not isinstance(element, ir.FloatType) or element.width not in (8, 16):
        return None
    return ir.RankedTensorType.get(value.type.shape, ir.IntegerType.get_unsigned(element.width))


def _as_bits(value: Any) -> Any:
    bits = _bits_type(value)
    return value if bits is None else hlo.bitcast_convert(bits, value)


def _retype(value: Any) -> Any:
    """Makes a value an integer, and returns the cast that now gives its users the float."""
    cast = hlo.BitcastConvertOp(value.type, value)
    value.set_type(_bits_type(value))
    value.replace_all_uses_except(cast.result, cast.operation)
    return cast.result


def _update(usual: Any, ctx: Any, *operands: Any, **params: Any) -> Any:
    if _bits_type(operands[0]) is None or params.get("update_jaxpr") is not None:
        return usual(ctx, *operands, **params)

    def as_bits(aval: Any) -> Any:
        is_float = jnp.issubdtype(aval.dtype, jnp.floating)
        return aval.update(dtype=np.dtype(f"u{aval.dtype.itemsize}")) if is_float else aval

    on_bits = ctx.replace(avals_in=[*map(as_bits, ctx.avals_in)], avals_out=[*map(as_bits, ctx.avals_out)])
    (updated,) = usual(on_bits, *map(_as_bits, operands), **params)
    return [hlo.bitcast_convert(operands[0].type, updated)]


def _loop(usual: Any, ctx: Any, *operands: Any, **params: Any) -> Any:
    results = list(usual(ctx, *operands, **params))
    for position, result in enumerate(results):
        if not isinstance(result, ir.OpResult) or _bits_type(result) is None:
            continue
        loop, carry = result.owner, result.result_number
        if loop.name != "stablehlo.while":
            continue
        condition, body = (region.blocks[0] for region in loop.regions)
        for giver in (loop, body.operations[len(body.operations) - 1]):
            with ir.InsertionPoint(giver):
                giver.operands[carry] = _as_bits(giver.operands[carry])
        for block in (condition, body):
            with ir.InsertionPoint.at_block_begin(block):
                _retype(block.arguments[carry])
        results[position] = _retype(result)
    return results


def in_place() -> Any:
    """Patches JAX's lowering rules, so that such updates work on integers of the same width."""
    rules = mlir._platform_specific_lowerings["cpu"]

    def wrapped(primitive: Any, wrapper: Any) -> Any:
        usual = rules.get(primitive) or mlir._lowerings[primitive]
        return dataclasses.replace(usual, rule=lambda *args, **params: wrapper(usual.rule, *args, **params))

    wrappers = {lax.scatter_p: _update, lax.dynamic_update_slice_p: _update, lax.while_p: _loop}
    return mock.patch.dict(rules, {primitive: wrapped(primitive, it) for primitive, it in wrappers.items()})
