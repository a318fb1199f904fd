"""Inlines the calls that lead to certain operations, so that each has one place in the program.

MLIR's own inliner leaves the calls in StableHLO's loops alone, and forgets the scopes of the others.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from jax._src.lib.mlir import ir, passmanager

from tpusim._jax.callers import path_of

_PATH = "tpusim.path"


def blocks_of(operation: Any) -> list[Any]:
    return [block for region in operation.regions for block in region]


def operations_of(block: Any) -> list[Any]:
    return [view.operation for view in block.operations]


def path_of_calls(operation: Any) -> str:
    """The scopes of the calls that were inlined to bring a wanted operation here."""
    return str(operation.attributes[_PATH].value) if _PATH in operation.attributes else ""


def replace_with_body(call: Any, callee: Any) -> list[Any]:
    """Returns the operations that take the call's place."""
    with ir.InsertionPoint(callee):
        copy = callee.clone().operation
    (block,) = blocks_of(copy)
    for argument, operand in zip(block.arguments, call.operands, strict=True):
        argument.replace_all_uses_with(operand)
    *body, end = operations_of(block)
    for operation in body:
        operation.move_before(call)
    for result, value in zip(call.results, end.operands, strict=True):
        result.replace_all_uses_with(value)
    copy.erase()
    call.erase()
    return body


def inline_calls(module: Any, is_wanted: Callable[[Any], bool]) -> None:
    symbols = ir.SymbolTable(module.operation)

    def leads_to_wanted(operation: Any) -> bool:
        if operation.name == "func.call":
            return has_wanted(operation.attributes["callee"].value)
        return is_wanted(operation) or any(
            leads_to_wanted(inner) for block in blocks_of(operation) for inner in operations_of(block)
        )

    @functools.cache
    def has_wanted(function: str) -> bool:
        return leads_to_wanted(symbols[function].operation)

    def visit(operation: Any, path: str) -> None:
        if is_wanted(operation):
            operation.attributes[_PATH] = ir.StringAttr.get(path)
        elif operation.name != "func.call":
            for block in blocks_of(operation):
                for inner in operations_of(block):
                    visit(inner, path)
        elif leads_to_wanted(operation):
            path = f"{path}/{path_of(operation.location)}"
            for inner in replace_with_body(
                operation, symbols[operation.attributes["callee"].value].operation
            ):
                visit(inner, path)

    visit(symbols["main"].operation, "")
    passmanager.PassManager.parse("builtin.module(symbol-dce)").run(module.operation)
