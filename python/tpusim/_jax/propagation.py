"""Runs Shardy's propagation of shardings, as a real compilation does.

The module's calls are inlined first. Up to JAX 0.11, Shardy does not visit a call again when the sharding
of its operand changes, and so leaves the backward pass of a `scan` replicated where XLA splits it.
"""

from __future__ import annotations

from typing import Any

from jax.extend.mlir import ir, passmanager

from tpusim._jax.inlining import replace_with_body


def _operations_in(root: Any) -> list[Any]:
    found = []

    def note(operation: Any) -> Any:
        found.append(operation)
        return ir.WalkResult.ADVANCE

    root.walk(note)
    return found


def _scope_of(location: Any) -> tuple[str, Any]:
    """The path of named scopes in a location, and the rest of it."""
    if not isinstance(location, ir.NameLoc):
        return "", location
    if location.name_str.endswith(":"):  # JAX puts the name of the primitive in front.
        return _scope_of(location.child_loc)
    return location.name_str, location.child_loc


def _has_shardings(call: Any, function: Any) -> bool:
    lists = (function.attributes[name] for name in ("arg_attrs", "res_attrs") if name in function.attributes)
    return "sdy.sharding" in call.attributes or any("sdy.sharding" in str(each) for each in lists)


def _inline(call: Any, function: Any) -> list[Any]:
    """Replaces a call by the function's operations, which get its scopes as a prefix, and returns them."""
    outer_scope, caller = _scope_of(call.location)
    inlined = [nested for each in replace_with_body(call, function) for nested in _operations_in(each)]
    for operation in inlined:
        scope, place = _scope_of(operation.location)
        path = f"{outer_scope}/{scope}" if outer_scope else scope
        operation.location = ir.Location.name(path, ir.Location.callsite(place, [caller]))
    return inlined


def _inline_calls(module: Any) -> None:
    """A call that states shardings of its own stays, so that they still hold."""
    functions = ir.SymbolTable(module)
    pending = [each for each in _operations_in(functions["main"].operation) if each.name == "func.call"]
    while pending:
        call = pending.pop()
        function = functions[call.attributes["callee"].value].operation
        if not _has_shardings(call, function):
            pending += [each for each in _inline(call, function) if each.name == "func.call"]


def with_shardings_propagated(module: Any) -> Any:
    """Returns a copy of the module."""
    with module.context:
        copy = module.operation.clone()
        _inline_calls(copy)
        passmanager.PassManager.parse("builtin.module(sdy-propagation-pipeline)").run(copy)
        copy.attributes["program.propagated"] = ir.UnitAttr.get()
    return copy
