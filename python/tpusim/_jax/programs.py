"""Lowers a whole function for the TPU, as `jit` would on one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax.extend.mlir.dialects import sdy

from tpusim._errors import UnsupportedError
from tpusim._jax import hooks, jaxprs
from tpusim._jax.propagation import with_shardings_propagated
from tpusim._jax.route import Route
from tpusim._program import Leaf, named_leaves


@dataclass(frozen=True)
class LoweredProgram:
    name: str
    module: Any
    #: The arrays that it takes. JAX drops those that it does not use.
    inputs: list[Leaf]
    #: The function's results, as `jax.ShapeDtypeStruct`s.
    results: Any
    #: By device of its mesh.
    chips: list[int]

    def text(self, *, is_generic: bool) -> str:
        """The module's text. In the generic form, even an unknown operation is read with its line."""
        return str(self.module.get_asm(enable_debug_info=True, print_generic_op_form=is_generic))


def _refuse_callbacks(jaxpr: Any) -> None:
    """Refuses host callbacks with their line. JAX would fail to lower one, without naming a line."""
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        if name.endswith("_callback") or name == "debug_print":
            place = jaxprs.place_of(equation)
            raise UnsupportedError(
                f"tpusim.profile does not support host callbacks, such as this `{name}`.\n  at {place}",
                location=place,
                operation=name,
            )
        if equation.primitive not in jaxprs.KERNEL_PRIMITIVES:
            for inner in jaxprs.jaxprs_in_params(equation.params):
                _refuse_callbacks(inner)


def _devices_of(module: Any) -> int:
    """The number of devices in the module's mesh. JAX's own count is 1 if only a `shard_map` names it."""
    meshes = [sdy.MeshAttr(op.attributes["mesh"]) for op in module.body if op.OPERATION_NAME == "sdy.mesh"]
    return max((math.prod(sdy.MeshAxisAttr(axis).size for axis in mesh.axes) for mesh in meshes), default=1)


def _dynamic_leaves(function: Any, args: Sequence[Any]) -> list[Leaf]:
    static = getattr(getattr(function, "_jit_info", None), "static_argnums", ())
    dropped = {number % len(args) for number in static if -len(args) <= number < len(args)}
    return named_leaves([None if number in dropped else arg for number, arg in enumerate(args)])


def lower(function: Callable[..., Any], args: Sequence[Any], route: Route) -> LoweredProgram:
    """Lowers a function. If it is already jitted, it keeps its donations, shardings and static arguments."""
    jitted: Any = function if isinstance(function, jax.stages.Wrapped) else jax.jit(function)
    with hooks.routed_to(route):
        traced = jitted.trace(*args)
        _refuse_callbacks(traced.jaxpr.jaxpr)
        lowered = jaxprs.lower_with_constants(traced)
    computation = lowered._lowering
    module = lowered.compiler_ir()
    count = _devices_of(module)
    devices = computation._device_list
    chips = (
        [device.id for device in devices]
        if count > 1 and devices and len(devices) == count
        else [*range(count)]
    )
    operation = with_shardings_propagated(module) if count > 1 else module.operation
    leaves = _dynamic_leaves(jitted, args)
    return LoweredProgram(
        traced.fun_name,
        operation,
        [leaves[number] for number in sorted(computation.compile_args["kept_var_idx"])],
        lowered.out_info,
        chips,
    )
