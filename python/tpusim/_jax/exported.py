"""Turns a function that `jax.export` made for a TPU back into one that JAX can trace.

Only its StableHLO is left. Each kernel in that becomes a `saved_kernel`, the loops, branches and
`shard_map`s around kernels become JAX's own, and any other operation becomes a `saved_operation`
that lowers to itself. `device` and `estimate` then treat the function like any other.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import core, dispatch
from jax._src.export import _export
from jax._src.interpreters import batching, mlir
from jax._src.lib.mlir import ir, passmanager
from jax._src.lib.mlir.dialects import func, hlo, sdy
from jax.sharding import AbstractMesh, AxisType, PartitionSpec

from tpusim._errors import UnsupportedError
from tpusim._jax import callbacks, collectives
from tpusim._jax.route import current
from tpusim._kernel import KernelCall

CALL = _export.call_exported_p
#: Its parameter `call` is a `KernelCall`.
saved_kernel_p = core.Primitive("saved_kernel")
#: Its parameter `module` is the text of a module of one operation.
saved_operation_p = core.Primitive("saved_operation")

_DTYPES = "bool int2 int4 int8 int16 int32 int64 uint2 uint4 uint8 uint16 uint32 uint64 float16 bfloat16"
_DTYPES += (
    " float32 float64 complex64 float8_e4m3fn float8_e5m2 float8_e4m3b11fnuz float8_e8m0fnu float4_e2m1fn"
)


def _is_kernel(operation: Any) -> bool:
    is_custom = operation.name == "stablehlo.custom_call"
    return bool(is_custom and operation.attributes["call_target_name"].value == "tpu_custom_call")


def _needs_tracing(operation: Any) -> bool:
    return _is_kernel(operation) or operation.name in ("sdy.manual_computation", "stablehlo.partition_id")


def _inside(operation: Any) -> list[Any]:
    """The operation, and all those in its regions."""
    blocks = [block for region in operation.regions for block in region]
    return [operation, *(it for block in blocks for inner in block for it in _inside(inner.operation))]


def _used_values(operation: Any) -> list[Any]:
    """An operation's operands, and the values from outside it that its regions use."""
    inside = _inside(operation)
    own = {value for inner in inside[1:] for value in inner.results}
    own |= {
        value for inner in inside for region in inner.regions for block in region for value in block.arguments
    }
    return list(dict.fromkeys(value for inner in inside for value in inner.operands if value not in own))


def _alone(operation: Any, used: Sequence[Any]) -> str:
    """A module whose `@main` takes the values `used`, and returns the operation's results."""
    with operation.location:
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            main: Any = func.FuncOp(
                "main", ([value.type for value in used], [it.type for it in operation.results])
            )
        parameters = list(main.add_entry_block().arguments)
        arguments = dict(zip(used, parameters, strict=True))
        with ir.InsertionPoint(main.entry_block):
            copy = operation.clone().operation
            func.ReturnOp(copy.results)
        for inner, original in zip(_inside(copy), _inside(operation), strict=True):
            if "replica_groups" in original.attributes:  # They may name a mesh, which stays behind.
                table: Any = np.ascontiguousarray(collectives.table_of(original), np.int64)
                inner.attributes["replica_groups"] = ir.DenseIntElementsAttr.get(table)
            for position, value in enumerate(inner.operands):
                # A kernel takes each parameter in its place, even if two are the same value.
                is_own = _is_kernel(inner)
                inner.operands[position] = parameters[position] if is_own else arguments.get(value, value)
    return str(module.operation.get_asm(enable_debug_info=True))


class _Tracer:
    def __init__(self, module: Any) -> None:
        context = self._context = module.context
        self._symbols = ir.SymbolTable(module.operation)
        #: The mesh of the `shard_map` that is being traced.
        self._mesh: AbstractMesh | None = None
        self._values: dict[Any, Any] = {}
        with context:
            dtypes = [np.dtype(getattr(jnp, name)) for name in _DTYPES.split()]
            self._dtypes = {mlir.dtype_to_ir_type(dtype): dtype for dtype in dtypes}

    def run(self, block: Any, arguments: Sequence[Any]) -> list[Any]:
        self._values.update(zip(block.arguments, arguments, strict=True))
        *operations, terminator = (inner.operation for inner in block)
        for operation in operations:
            self._values.update(zip(operation.results, self._apply(operation), strict=True))
        return [self._values[value] for value in terminator.operands]

    def _apply(self, operation: Any) -> Sequence[Any]:
        operands = [self._values[value] for value in operation.operands]
        if operation.name == "sdy.sharding_constraint":
            return operands
        if operation.name == "sdy.manual_computation":
            return self._shard_map(operation, operands)
        if operation.name == "stablehlo.partition_id" and self._mesh is not None:
            return [jax.lax.axis_index(self._mesh.axis_names).astype(jnp.uint32)]
        results = tuple(
            (tuple(it.type.shape), self._dtypes[it.type.element_type]) for it in operation.results
        )
        if not any(map(_needs_tracing, _inside(operation))) or _is_kernel(operation):
            used = list(operation.operands) if _is_kernel(operation) else _used_values(operation)
            with self._context:
                module = _alone(operation, used)
            if _is_kernel(operation):
                return list(saved_kernel_p.bind(*operands, call=KernelCall(module, results)))
            return list(saved_operation_p.bind(*map(self._values.get, used), module=module, results=results))
        regions = [functools.partial(self.run, region.blocks[0]) for region in operation.regions]
        if operation.name == "stablehlo.while":
            return list(jax.lax.while_loop(lambda state: regions[0](state)[0], regions[1], operands))
        if operation.name == "stablehlo.case":
            # StableHLO takes the last branch for any index that is out of range.
            index = jnp.where(operands[0] < 0, len(regions) - 1, operands[0])
            return list(jax.lax.switch(index, regions, []))
        raise UnsupportedError(f"tpusim does not support kernels in an exported `{operation.name}` yet")

    def _shard_map(self, operation: Any, operands: Sequence[Any]) -> Sequence[Any]:
        inputs, outputs = (
            [
                sdy.TensorShardingAttr(it)
                for it in sdy.TensorShardingPerValueAttr(operation.attributes[name]).shardings
            ]
            for name in ("in_shardings", "out_shardings")
        )
        listed = sdy.ManualAxesAttr(operation.attributes["manual_axes"])
        manual_axes = {listed[index] for index in range(len(listed))}

        def spec_of(sharding: Any) -> PartitionSpec:
            splits = (sdy.DimensionShardingAttr(it).axes for it in sharding.dimension_shardings)
            names = ([sdy.AxisRefAttr(axis).name for axis in split] for split in splits)
            return PartitionSpec(*(tuple(name for name in split if name in manual_axes) for split in names))

        outer = self._mesh
        self._mesh = outer or self._mesh_of([*inputs, *outputs][0])
        results: Sequence[Any] = jax.shard_map(
            lambda *shards: self.run(operation.regions[0].blocks[0], shards),
            mesh=None if outer else self._mesh,
            in_specs=tuple(map(spec_of, inputs)),
            out_specs=list(map(spec_of, outputs)),
            axis_names=manual_axes,
            check_vma=False,
        )(*operands)
        self._mesh = outer
        return results

    def _mesh_of(self, sharding: Any) -> AbstractMesh:
        mesh = sharding.mesh_or_ref
        if isinstance(mesh, ir.FlatSymbolRefAttr):
            mesh = self._symbols[mesh.value].attributes["mesh"]
        axes = [sdy.MeshAxisAttr(axis) for axis in sdy.MeshAttr(mesh).axes]
        sizes, names = tuple(axis.size for axis in axes), tuple(axis.name for axis in axes)
        return AbstractMesh(sizes, names, (AxisType.Auto,) * len(axes))


def _with_static_shapes(module: Any, arguments: Sequence[Any]) -> Any:
    """Specialises a module with symbolic shapes to these arguments, as XLA would before compiling it."""
    symbols = ir.SymbolTable(module.operation)
    symbolic: Any = symbols["main"]
    symbolic.attributes["sym_name"] = ir.StringAttr.get("symbolic_main")
    symbolic.attributes["sym_visibility"] = ir.StringAttr.get("private")
    wanted, results = symbolic.type.inputs, symbolic.type.results
    with symbolic.location, ir.InsertionPoint(module.body):
        pairs = zip(arguments, wanted, strict=True)
        given = [ir.RankedTensorType.get(np.shape(argument), kind.element_type) for argument, kind in pairs]
        main: Any = func.FuncOp("main", (given, results))
        with ir.InsertionPoint(main.add_entry_block()):
            operands = list(map(hlo.convert, wanted, main.arguments))
            func.ReturnOp(func.CallOp(results, "symbolic_main", operands).results)
    return mlir.refine_polymorphic_shapes(module)


def has_kernels(exported: Any) -> bool:
    return "tpu" in exported.platforms and b"tpu_custom_call" in exported.mlir_module_serialized


def call(exported: Any, *arguments: Any) -> list[Any]:
    """What `call_exported` does with these operands on a TPU."""
    if exported.ordered_effects:
        raise UnsupportedError(
            "tpusim does not support exported functions with ordered effects yet. "
            "Pass the function that was exported"
        )
    kept = [arguments[position] for position in exported.module_kept_var_idx]
    if len(exported.platforms) > 1:
        kept.insert(0, np.int32(exported.platforms.index("tpu")))
    with mlir.make_ir_context():
        module = ir.Module.parse(exported.mlir_module())
        if not all(core.is_constant_shape(aval.shape) for aval in exported.in_avals):
            module = _with_static_shapes(module, kept)
    with module.context:
        passmanager.PassManager.parse("builtin.module(inline{default-pipeline=})").run(module.operation)
    main: Any = ir.SymbolTable(module.operation)["main"]
    return _Tracer(module).run(main.entry_block, kept)


def _on_each_shard(operands: Any, axes: Any, *, module: str, results: Any) -> Any:
    """The rule for `vmap`, with which an estimate computes a control input for all devices at once."""
    if "channel_handle" in module:
        raise UnsupportedError(
            "tpusim.estimate does not support a control input that comes from a collective of an exported "
            "function yet; tpusim.device does"
        )
    apply = functools.partial(saved_operation_p.bind, module=module, results=results)
    return jax.vmap(jax.custom_batching.sequential_vmap(apply), tuple(axes))(*operands), [0] * len(results)


def _avals(results: Any) -> list[Any]:
    return [core.ShapedArray(shape, dtype) for shape, dtype in results]


def _lower_operation(ctx: Any, *operands: Any, module: str, results: Any) -> Any:
    name = mlir.merge_mlir_modules(
        ctx.module_context.module, "saved", ir.Module.parse(module), ctx.module_context.symbol_table
    )
    types = [mlir.aval_to_ir_type(ctx.module_context, aval) for aval in ctx.avals_out]
    return func.CallOp(types, ir.FlatSymbolRefAttr.get(name), operands).results


def _lower_call(usual: Callable[..., Any], ctx: Any, *operands: Any, exported: Any) -> Any:
    if current.value is None or not has_kernels(exported):
        return usual(ctx, *operands, exported=exported)
    return mlir.lower_fun(functools.partial(call, exported))(ctx, *operands)


def install() -> None:
    for primitive in (saved_kernel_p, saved_operation_p):
        primitive.multiple_results = True
        dispatch.simple_impl(primitive)
    batching.primitive_batchers[saved_operation_p] = _on_each_shard
    saved_kernel_p.def_abstract_eval(lambda *_, call: _avals(call.results))
    saved_operation_p.def_abstract_eval(lambda *_, module, results: _avals(results))
    mlir.register_lowering(saved_kernel_p, callbacks.lower_saved_kernel)
    mlir.register_lowering(saved_operation_p, _lower_operation)
    mlir.register_lowering(CALL, functools.partial(_lower_call, mlir._lowerings[CALL].rule), platform="cpu")
