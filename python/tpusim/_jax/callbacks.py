"""Lowers a TPU kernel's custom call to a call of the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax._src import (
    callback,
    core,
    dtypes,
    ffi,
    sharding_impls,
    tpu_custom_call,
)
from jax._src.interpreters import mlir
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo

from tpusim._errors import UnsupportedError
from tpusim._jax import callers
from tpusim._jax.launch_order import mark_check_in, mark_launch
from tpusim._jax.pinned import array_of
from tpusim._jax.route import HostKernel, Place, Route, current
from tpusim._kernel import KernelCall

_WORD = core.ShapedArray((), np.uint32)


def _module_text(ctx: Any, operands: Sequence[Any], params: dict[str, Any]) -> str:
    inputs = ", ".join(str(operand.type) for operand in operands)
    outputs = ", ".join(str(mlir.aval_to_ir_type(ctx.module_context, aval)) for aval in params["out_avals"])
    aliases = ", ".join(
        f"#stablehlo.output_operand_alias<output_tuple_indices = [{result}], "
        f"operand_index = {operand}, operand_tuple_indices = []>"
        for operand, result in params["input_output_aliases"]
    )
    config = ir.StringAttr.get(params["config"].to_json())
    name = ir.StringAttr.get(params["kernel_name"] or "kernel")
    parameters = ", ".join(f"%a{i}: {operand.type}" for i, operand in enumerate(operands))
    arguments = ", ".join(f"%a{i}" for i in range(len(operands)))
    results = ", ".join(f"%r{i}" for i in range(len(params["out_avals"])))
    return f"""func.func @main({parameters}) -> ({outputs}) {{
      {results + " =" if results else ""} stablehlo.custom_call @tpu_custom_call({arguments})
          {{backend_config = {config}, kernel_name = {name}, output_operand_aliases = [{aliases}]}}
          : ({inputs}) -> ({outputs})
      return {results + " : " + outputs if results else ""}
    }}"""


def _manual_devices(ctx: Any) -> int | None:
    """How many devices each run the operation for themselves, or None if XLA would partition it."""
    axes = ctx.module_context.axis_context
    if isinstance(axes, sharding_impls.SPMDAxisContext):
        is_manual = {*axes.manual_axes, *axes.mesh.manual_axes} == {*axes.mesh.axis_names}
        return int(axes.mesh.size) if is_manual else None
    return 1 if getattr(axes, "num_devices", 1) == 1 else None


def runs_on_each_host_device(ctx: Any) -> bool:
    """Whether an operation is lowered for the CPU, and XLA will not partition it."""
    return tuple(ctx.module_context.platforms) == ("cpu",) and _manual_devices(ctx) is not None


def _lower_kernel(ctx: Any, call: KernelCall, operands: Sequence[Any], metadata: Any) -> Any | None:
    """Lowers a kernel to a callback. Returns None where the real custom call has to stay.

    It stays in an export for a TPU, and where JAX must refuse to partition the kernel.
    """
    route: Route = current.value
    kernel = route.accept(call)
    devices = _manual_devices(ctx)
    if tuple(ctx.module_context.platforms) != ("cpu",) or devices is None:
        return None
    ctx = ctx.replace(avals_in=[*map(array_of, ctx.avals_in)], avals_out=[*map(array_of, ctx.avals_out)])
    if devices == 1:
        return _call_back_on_one_device(ctx, kernel, operands)
    return _call_back_on_each_device(ctx, kernel, operands, metadata, devices)


def lower_custom_call(original: Callable[..., Any], ctx: Any, *operands: Any, **params: Any) -> Any:
    avals = (*ctx.avals_in, *params["out_avals"])
    # Shapes are symbolic only in an export, which runs nothing.
    if current.value is None or not all(core.is_constant_shape(aval.shape) for aval in avals):
        return original(ctx, *operands, **params)
    results = tuple((tuple(aval.shape), np.dtype(aval.dtype)) for aval in params["out_avals"])
    call = KernelCall(_module_text(ctx, operands, params), results)
    values = _lower_kernel(ctx, call, operands, params["metadata"])
    return original(ctx, *operands, **params) if values is None else values


def lower_saved_kernel(ctx: Any, *operands: Any, call: KernelCall) -> Any:
    values = _lower_kernel(ctx, call, operands, None)
    if values is None:
        raise UnsupportedError("an exported kernel runs on one device, or inside a `shard_map`")
    return values


def call_back(
    ctx: Any, function: Callable[..., Any], operands: Sequence[Any], has_side_effect: bool = True
) -> Any:
    values, _, _ = callback.emit_python_callback(
        ctx,
        function,
        None,
        list(operands),
        ctx.avals_in,
        ctx.avals_out,
        has_side_effect=has_side_effect,
        returns_token=False,
    )
    return values


def _call_back_on_one_device(ctx: Any, kernel: HostKernel, operands: Sequence[Any]) -> Any:
    """Lowers to a callback that writes straight into XLA's buffers, unless those pack elements."""
    count, avals = len(operands), ctx.avals_out

    def by_copy(baton: np.ndarray, caller: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
        results = [np.empty(aval.shape, aval.dtype) for aval in avals]
        kernel.on_one_device(arrays, results, callers.numbered(int(caller)))
        return [baton, *results]

    def in_place(_context: Any, _baton: Any, caller: Any, *buffers: Any) -> tuple[()]:
        arrays = [*map(np.asarray, buffers)]
        kernel.on_one_device(arrays[:count], arrays[count + 1 :], callers.numbered(int(np.asarray(caller))))
        return ()

    extended = ctx.replace(avals_in=[_WORD, _WORD, *ctx.avals_in], avals_out=[_WORD, *avals])
    operands = [*[mlir.ir_constant(np.uint32(0))] * 2, *operands]
    if any(dtypes.itemsize_bits(aval.dtype) < 8 for aval in (*ctx.avals_in, *avals)):
        baton, *values = call_back(extended, by_copy, operands)
    else:
        ctx.module_context.add_host_callback(in_place)
        lowering = ffi.ffi_lowering("xla_buffer_python_cpu_callback", has_side_effect=True)
        index = np.uint64(len(ctx.module_context.host_callbacks) - 1)
        baton, *values = lowering(extended, *operands, index=index)
    mark_launch(baton.owner, has_site=False)
    return values


def _place_of(arrays: Sequence[np.ndarray]) -> Place:
    """Decodes a callback's `Place` from its first three operands, which are words."""
    return Place(*(int(np.asarray(word).astype(np.int32)) for word in arrays[:3]))


def _call_back_on_each_device(
    ctx: Any, kernel: HostKernel, operands: Sequence[Any], metadata: Any, devices: int
) -> Any:
    """Lowers a kernel under `shard_map` to a callback that each device makes.

    Its baton, caller, site and scope are placeholders, which `order_launches` fills in later.
    """

    def launch(baton: np.ndarray, caller: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
        return [baton, *kernel.on_each_device(arrays[3:], _place_of(arrays), callers.numbered(int(caller)))]

    def check_in(baton: np.ndarray, _caller: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
        place, groups = _place_of(arrays), np.asarray(arrays[3])
        kernel.check_in(np.flatnonzero(groups == groups[place.device]).tolist(), place)
        return [baton]

    zero = mlir.ir_constant(np.uint32(0))
    words = [zero, zero, hlo.partition_id(), zero, zero]
    groups = np.zeros(devices, np.int32)
    checking = ctx.replace(
        avals_in=[_WORD] * 5 + [core.ShapedArray(groups.shape, np.int32)], avals_out=[_WORD]
    )
    mark_check_in(call_back(checking, check_in, [*words, mlir.ir_constant(groups)])[0].owner)

    extended = ctx.replace(avals_in=[_WORD] * 5 + list(ctx.avals_in), avals_out=[_WORD, *ctx.avals_out])
    baton, *values = call_back(extended, launch, [*words, *operands])
    mark_launch(baton.owner, has_site=True)
    if metadata:  # As on the real call, for whoever reads the compiled program.
        text = ir.StringAttr.get(tpu_custom_call._compact_json_object(**metadata))
        baton.owner.attributes["mhlo.frontend_attributes"] = ir.DictAttr.get({"kernel_metadata": text})
    return values
