"""Lowers an annotated function to the text of an MPMD module."""

from __future__ import annotations

import collections
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax.extend.mlir import ir

from tpusim._errors import InputError
from tpusim._jax import jaxprs
from tpusim.mpmd._marks import Mark


def _calls_in(operation: Any) -> Iterator[Any]:
    for region in operation.regions:
        for block in region:
            for inner in list(block):
                if inner.operation.name == "func.call":
                    yield inner.operation
                yield from _calls_in(inner)


def _named_computation(call: Any, mark: Mark) -> Any:
    """Builds an `mpmd.named_computation`. Its body is a call, which the import inlines."""
    transposes = "(1)" if mark.kind == "backward" else ""
    origin = ir.Attribute.parse(f"#mpmd.user_origin<{ir.StringAttr.get(mark.name)}{transposes}>")
    operands, types = list(call.operands), [result.type for result in call.results]
    named = ir.Operation.create("mpmd.named_computation", types, operands, {"origin": origin}, regions=1)
    body = named.regions[0].blocks.append(*(operand.type for operand in operands))
    with ir.InsertionPoint(body):
        inner = ir.Operation.create(
            "func.call", types, list(body.arguments), {"callee": call.attributes["callee"]}
        )
        ir.Operation.create("mpmd.return", [], list(inner.results))
    return named


def _replacement(call: Any, mark: Mark, count: int) -> Any:
    if mark.kind in ("forward", "backward"):
        return _named_computation(call, mark)
    counter = ir.IntegerAttr.get(ir.IntegerType.get_unsigned(32), count)
    operations: dict[str, tuple[str, dict[str, Any]]] = {
        "microbatch": ("mpmd.call", {"callee": call.attributes["callee"], "call_counter": counter}),
        "tensor": ("mpmd.named_tensor", {"name": ir.StringAttr.get(mark.name)}),
        "broadcast": ("mpmd.broadcast", {}),
        "reduce": ("mpmd.reduce", {"reduction": ir.Attribute.parse("#mpmd.reduction<none>")}),
    }
    name, attributes = operations[mark.kind]
    return ir.Operation.create(
        name, [result.type for result in call.results], list(call.operands), attributes
    )


def _replace_marks(module: Any) -> None:
    counts: collections.Counter[Mark] = collections.Counter()
    for call in list(_calls_in(module.operation)):
        mark = Mark.of_symbol(call.attributes["callee"].value)
        if mark is None:
            continue
        with ir.InsertionPoint(call), call.location:
            new = _replacement(call, mark, counts[mark])
        counts[mark] += 1
        for old, result in zip(call.results, new.results, strict=True):
            old.replace_all_uses_with(result)
        call.erase()


def _sharding_of(spec: Any, rank: int) -> Any:
    """A sharding attribute. Only the names of the axes matter, since the import decides on the mesh."""
    if not isinstance(spec, jax.sharding.PartitionSpec) or len(spec) > rank:
        raise InputError(
            f"shardings must hold a PartitionSpec or None for each array; {spec!r} fits none of rank {rank}"
        )
    parts = [*spec, *[None] * (rank - len(spec))]
    names = [() if part is None else (part,) if isinstance(part, str) else part for part in parts]
    dims = ", ".join("{" + ", ".join(map(json.dumps, axes)) + "}" for axes in names)
    return ir.Attribute.parse(f"#sdy.sharding<mesh<[]>, [{dims}]>")


def _shard_inputs(module: Any, args: Sequence[Any], shardings: Any) -> None:
    try:
        trees = jax.tree.map(
            lambda spec, tree: [spec] * len(jax.tree.leaves(tree)),
            tuple(shardings),
            tuple(args),
            is_leaf=lambda spec: spec is None,
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"shardings must be a prefix of the tree of arguments: {error}") from None
    specs = jax.tree.leaves(trees, is_leaf=lambda spec: spec is None)
    main: Any = ir.SymbolTable(module.operation)["main"]
    main.attributes["arg_attrs"] = ir.ArrayAttr.get(
        [
            ir.DictAttr.get({} if spec is None else {"sdy.sharding": _sharding_of(spec, argument.type.rank)})
            for spec, argument in zip(specs, main.arguments, strict=True)
        ]
    )


def lower(
    function: Callable[..., Any], args: Sequence[Any], shardings: Any, device_kind: str, cores: int
) -> tuple[str, Any]:
    """The module, whose inputs are the leaves of `args`, and the shapes of the function's results."""
    chip = jax.sharding.AbstractDevice(device_kind=device_kind, num_cores=cores, platform="tpu")
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=chip)):
        # A function of its own keeps JAX from handing out a module that has been edited before.
        traced = jax.jit(lambda *args: function(*args), keep_unused=True).trace(*args)
        lowered = jaxprs.lower_with_constants(traced)
    module: Any = lowered.compiler_ir()
    with module.context:
        _replace_marks(module)
        if shardings is not None:
            _shard_inputs(module, args, shardings)
    # The generic form needs no verifier, which would want a mesh for each sharding.
    return module.operation.get_asm(enable_debug_info=True, print_generic_op_form=True), lowered.out_info
