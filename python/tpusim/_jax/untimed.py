"""Counts the work outside kernels in a jaxpr, and carries the count to the compiled function."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from jax._src.interpreters import mlir

from tpusim._jax import exported, jaxprs
from tpusim._jax.route import current
from tpusim._untimed import Untimed


def _flops_of(equation: jaxprs.Equation) -> int:
    name = equation.primitive.name
    if name not in ("dot_general", "ragged_dot_general", "conv_general_dilated"):
        return 0
    atoms: list[Any] = [*equation.invars[:2], equation.outvars[0]]
    lhs, rhs, result = (atom.aval.shape for atom in atoms)
    if name == "conv_general_dilated":
        features = rhs[equation.params["dimension_numbers"].rhs_spec[0]]
        return int(2 * math.prod(result) * math.prod(rhs) // max(features, 1))
    if name == "dot_general":
        (contracted, _), _ = equation.params["dimension_numbers"]
        return int(2 * math.prod(result) * math.prod(lhs[axis] for axis in contracted))
    # Each element of the left operand meets the columns of one group.
    numbers = equation.params["ragged_dot_dimension_numbers"]
    (_, contracted), (_, batch) = numbers.dot_dimension_numbers
    shared = {*contracted, *batch, *numbers.rhs_group_dimensions}
    return int(2 * math.prod(lhs) * math.prod(size for axis, size in enumerate(rhs) if axis not in shared))


def in_jaxpr(jaxpr: Any, known: dict[Any, Untimed]) -> Untimed:
    """Counts the work in a jaxpr. `known` caches the counts, since a model calls one layer many times."""
    if jaxpr not in known:
        known[jaxpr] = sum((in_equation(equation, known) for equation in jaxpr.eqns), Untimed())
    return known[jaxpr]


def in_equation(equation: jaxprs.Equation, known: dict[Any, Untimed]) -> Untimed:
    name, params = equation.primitive.name, equation.params
    if equation.primitive in (*jaxprs.KERNEL_PRIMITIVES, jaxprs.CORE_MAP):
        return Untimed(1 if params["interpret"] else 0)
    if equation.primitive is exported.saved_kernel_p:
        return Untimed()
    parts = [in_jaxpr(jaxpr, known) for jaxpr in jaxprs.jaxprs_in_params(params)]
    if not parts:
        return Untimed(1, _flops_of(equation))
    if name == "cond":
        return max(parts, key=lambda part: (part.flops, part.operations))
    total = sum(parts, Untimed())
    if name == "shard_map":
        return total.on_devices(math.prod(params["mesh"].shape[axis] for axis in params["newly_manual_axes"]))
    return total.repeated(params["length"]) if name == "scan" else total


def of_executable(executable: Any) -> Untimed:
    kept = getattr(executable, "keepalive", None) or ()
    return next((it for it in kept if isinstance(it, Untimed)), Untimed())


def _lower(usual: Callable[..., Any], name: str, jaxpr: Any, **kwargs: Any) -> Any:
    """Attaches the count to a lowering's `keepalive`, which JAX keeps with the compiled function."""
    lowered = usual(name, jaxpr, **kwargs)
    if current.value is not None and tuple(kwargs["platforms"]) == ("cpu",):
        lowered.keepalive.append(in_jaxpr(jaxpr, {}))
    return lowered


def install() -> None:
    mlir.lower_jaxpr_to_module = functools.partial(_lower, mlir.lower_jaxpr_to_module)
