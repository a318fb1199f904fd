"""Gives the user's source line to the operations inside JAX's own jitted functions, such as `jnp.where`.

JAX traces such a function once, with no frame of the user's, and Pallas lowers it in place without the
line of the call. Reports, faults and watches would then have no line for it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from jax._src import source_info_util
from jax._src.interpreters import mlir
from jax._src.lib.mlir import ir
from jax._src.pallas.mosaic import lowering

from tpusim._jax.route import current


def _location(usual: Callable[..., Any], ctx: Any, primitive: Any, name_stack: Any, traceback: Any) -> Any:
    """While Pallas lowers a call, the current location is that call's."""
    is_in_kernel = current.value is not None and isinstance(ctx, lowering.LoweringContext)
    if is_in_kernel and source_info_util.user_frame(traceback) is None and ir.Location.current is not None:
        return ir.Location.current
    return usual(ctx, primitive, name_stack, traceback)


def install() -> None:
    usual = mlir.source_info_to_location
    mlir.source_info_to_location = functools.partial(_location, usual)
