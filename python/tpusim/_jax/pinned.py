"""Pinned buffers, which XLA's CPU backend lacks. To pin an array only keeps XLA from moving it.

So on the CPU a pinned buffer is a plain array. Pallas has by then told the kernel which memory it
is in.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
from jax._src.interpreters import mlir
from jax._src.state import primitives, types

from tpusim._jax.route import current

PRIMITIVES = (primitives.pin_p, primitives.unpin_p)


def array_of(aval: Any) -> Any:
    return aval.inner_aval if isinstance(aval, types.AbstractLinVal) else aval


def like(aval: Any, array: Any) -> Any:
    """The array, pinned if `aval` is."""
    return primitives.pin(array, to=aval.memory_space) if isinstance(aval, types.AbstractLinVal) else array


def released(value: Any) -> Any:
    return primitives.unpin(value) if isinstance(jax.typeof(value), types.AbstractLinVal) else value


def _unless_routed(usual: Callable[..., Any], routed: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: (usual if current.value is None else routed)(*args, **kwargs)


def install() -> None:
    handlers = mlir.ir_type_handlers
    handlers[types.AbstractLinVal] = _unless_routed(
        handlers[types.AbstractLinVal],
        lambda aval: mlir.ir.RankedTensorType.get(aval.shape, mlir.dtype_to_ir_type(aval.dtype)),
    )
    for primitive in PRIMITIVES:
        usual = mlir._lowerings[primitive].rule
        mlir.register_lowering(primitive, _unless_routed(usual, lambda _, array, **params: [array]))
