"""Every private name of JAX that tpusim depends on, and the hooks that it sets there.

The hooks are set once, and do nothing unless the calling thread is inside `routed_to`.
"""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import jax
import numpy as np
from jax._src import callback, core, dispatch, pjit, source_info_util, tpu_custom_call
from jax._src.interpreters import mlir, partial_eval
from jax._src.lib.mlir import ir
from jax._src.pallas import mpmd, pallas_call
from jax._src.pallas.mosaic import pallas_call_registration, tpu_info
from jax._src.state import discharge, types

from tpusim._errors import UnsupportedError
from tpusim._kernel import KernelCall, Target

TESTED_VERSION = "0.10.2"

Jaxpr = core.Jaxpr
Equation = core.JaxprEqn
Literal = core.Literal
jaxprs_in_params = core.jaxprs_in_params

KERNEL_PRIMITIVES = (pallas_call.pallas_call_p, mpmd.mpmd_map_p)


class Route(Protocol):
    """Where the kernels that JAX lowers go. It is part of JAX's cache keys, by identity."""

    @property
    def target(self) -> Target: ...

    def accept(self, call: KernelCall) -> Callable[..., Sequence[np.ndarray]]:
        """Returns the host function that stands for the kernel."""


_route = jax.make_user_context(None)


@contextlib.contextmanager
def routed_to(route: Route) -> Iterator[None]:
    _install_hooks()
    with _route(route):
        yield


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


def _lower_custom_call(original: Callable[..., Any], ctx: Any, *operands: Any, **params: Any) -> Any:
    route: Route | None = _route.value
    if route is None:
        return original(ctx, *operands, **params)
    results = tuple((tuple(aval.shape), np.dtype(aval.dtype)) for aval in params["out_avals"])
    function = route.accept(KernelCall(_module_text(ctx, operands, params), results))
    # An export for a TPU keeps the real call, which is also what refuses to partition a kernel.
    context = ctx.module_context
    if tuple(context.platforms) != ("cpu",) or getattr(context.axis_context, "num_devices", 1) != 1:
        return original(ctx, *operands, **params)
    values, _, _ = callback.emit_python_callback(
        ctx,
        function,
        None,
        list(operands),
        ctx.avals_in,
        ctx.avals_out,
        has_side_effect=True,
        returns_token=False,
    )
    return values


def _lower_on_cpu(primitive: Any, tpu_rule: Callable[..., Any]) -> None:
    usual = mlir._lowerings[primitive].rule

    def rule(ctx: Any, *operands: Any, **params: Any) -> Any:
        if _route.value is not None and params["interpret"]:
            warnings.warn(
                "a kernel with `interpret` set is interpreted, not simulated, and has no report", stacklevel=1
            )
        simulated = _route.value is not None and not params["interpret"]
        return (tpu_rule if simulated else usual)(ctx, *operands, **params)

    mlir.register_lowering(primitive, rule, platform="cpu")


def _answer(name: str, answer: Callable[[Route], Any]) -> None:
    usual = getattr(tpu_info, name)
    setattr(tpu_info, name, lambda: usual() if _route.value is None else answer(_route.value))


def _after_dispatch(usual: Callable[..., Any], executable: Any, *args: Any, **kwargs: Any) -> Any:
    """Stands in for the step that would put a dispatched function on `jit`'s fast path.

    That path leaves nothing for `wait_for_callbacks` to wait for, so kernels stay off it. They are
    also awaited here, where Ctrl-C can interrupt the wait; it cannot when an array is read.
    """
    calls_back = getattr(getattr(executable, "unsafe_call", None), "has_host_callbacks", False)
    if not calls_back or _route.value is None:
        return usual(executable, *args, **kwargs)
    _tree, _arguments, results, *_ = args
    jax.block_until_ready(results)
    return None


@functools.cache
def _install_hooks() -> None:
    if jax.__version__ != TESTED_VERSION:
        warnings.warn(
            f"tpusim is tested with JAX {TESTED_VERSION}, and this is {jax.__version__}", stacklevel=1
        )
    _lower_on_cpu(pallas_call.pallas_call_p, pallas_call_registration.pallas_call_tpu_lowering_rule)
    _lower_on_cpu(mpmd.mpmd_map_p, mpmd._mpmd_map_tpu_lowering)
    usual = tpu_custom_call._tpu_custom_call_lowering
    tpu_custom_call._tpu_custom_call_lowering = functools.partial(_lower_custom_call, usual)
    pjit._get_fastpath_data = functools.partial(_after_dispatch, pjit._get_fastpath_data)
    _answer("get_device_kind", lambda route: route.target.jax_device_kind)
    _answer("get_num_device_cores", lambda route: 1)


def wait_for_callbacks() -> None:
    """Returns once every launch that this thread dispatched has ended, well or badly."""
    try:
        jax.effects_barrier()
    except jax.errors.JaxRuntimeError:
        dispatch.runtime_tokens.clear()  # Or every later barrier would raise it again.


def bind(equation: Equation, *values: Any) -> list[Any]:
    """Applies an equation to values or to tracers."""
    primitive = equation.primitive
    with source_info_util.user_context(equation.source_info.traceback), equation.ctx.manager:
        result = primitive.bind(*values, **primitive.get_bind_params(equation.params))
    return list(result) if primitive.multiple_results else [result]


def without_refs(equation: Equation) -> core.ClosedJaxpr:
    """What a `run_state` does, as a function of arrays."""
    avals = [atom.aval for atom in equation.invars]
    return jax.make_jaxpr(functools.partial(discharge._run_state_impl, **equation.params))(*avals)


def as_jit_runs(closed: core.ClosedJaxpr) -> core.ClosedJaxpr:
    """Without the references that it makes, and without what no result depends on."""
    if any(isinstance(var.aval, types.AbstractRef) for var in closed.jaxpr.invars + closed.jaxpr.constvars):
        raise UnsupportedError("tpusim.estimate does not support functions of `jax.Ref` arguments yet")
    if any(isinstance(var.aval, types.AbstractRef) for equation in closed.eqns for var in equation.outvars):
        closed = discharge.discharge_state(closed)
    jaxpr, _ = partial_eval.dce_jaxpr(closed.jaxpr, [True] * len(closed.out_avals), instantiate=True)
    return core.ClosedJaxpr(jaxpr, closed.consts)
