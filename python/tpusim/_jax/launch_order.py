"""Makes XLA run the kernels of a function in the order of its program.

XLA may run independent callbacks in any order, and in another on each device, which then disagree on
which launch is which. So each callback takes a baton, as its first operand, from the one before it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from jax._src.interpreters import mlir
from jax._src.lib.mlir import ir, passmanager
from jax._src.lib.mlir.dialects import hlo

from tpusim._jax.route import current

_LAUNCH = "tpusim.launch"
#: Their regions can use values from outside.
_CONTROL_FLOW = ("stablehlo.while", "stablehlo.case", "stablehlo.if")


def mark_launch(callback: Any, has_site: bool) -> None:
    """With `has_site`, its second operand is to be its number in the function."""
    callback.attributes[_LAUNCH] = ir.BoolAttr.get(has_site)


def _word_from(value: Any) -> Any | None:
    """Any word that cannot be known before the value is."""
    if not isinstance(value.type, ir.RankedTensorType) or 0 in value.type.shape:
        return None
    element, rank = value.type.element_type, value.type.rank
    if isinstance(element, ir.ComplexType):
        return None
    ones = mlir.dense_int_array([1] * rank)
    corner = hlo.slice(value, mlir.dense_int_array([0] * rank), ones, ones)
    word = ir.RankedTensorType.get([], ir.IntegerType.get_unsigned(32))
    return hlo.convert(word, hlo.reshape(ir.RankedTensorType.get([], element), corner))


def _after(control_flow: Any, baton: Any | None) -> Any | None:
    for word in filter(None, map(_word_from, control_flow.results)):
        baton = word if baton is None else hlo.xor(baton, word)
    return baton


def _pass_baton(block: Any, baton: Any | None, sites: Iterator[int]) -> bool:
    """Returns whether the block has a launch."""
    has_launch = False
    operations = list(block.operations)
    for position, operation in enumerate(operations):
        if _LAUNCH in operation.attributes:
            if operation.attributes[_LAUNCH].value:
                with ir.InsertionPoint(operation), operation.location:
                    operation.operands[1] = mlir.ir_constant(np.uint32(next(sites)))
            if baton is not None:
                operation.operands[0] = baton
            baton, has_launch = operation.results[0], True
            continue
        is_open = operation.operation.name in _CONTROL_FLOW
        inner_blocks = [inner for region in operation.regions for inner in region]
        if sum(_pass_baton(inner, baton if is_open else None, sites) for inner in inner_blocks):
            has_launch = True
            if is_open:
                with ir.InsertionPoint(operations[position + 1]), operation.location:
                    baton = _after(operation, baton)
    return has_launch


def order_launches(usual: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Lowers a function as usual first. JAX lowers equal calls to one function, so they are inlined."""
    lowered = usual(*args, **kwargs)
    if current.value is None or not lowered.host_callbacks:
        return lowered
    with lowered.module.context:
        inline = passmanager.PassManager.parse("builtin.module(inline{default-pipeline=})")
        inline.run(lowered.module.operation)
        _pass_baton(lowered.module.body, None, itertools.count())
    return lowered
