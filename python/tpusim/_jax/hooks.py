"""The hooks are set once, and do nothing unless the calling thread has a route."""

from __future__ import annotations

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
from jax._src import (
    dispatch,
    pjit,
    tpu_custom_call,
)
from jax._src.interpreters import mlir, pxla
from jax._src.pallas import mpmd, pallas_call
from jax._src.pallas.mosaic import pallas_call_registration

from tpusim._jax import disguise, exported, lines, pinned, profiler, untimed
from tpusim._jax.callbacks import lower_custom_call
from tpusim._jax.jaxprs import contexts
from tpusim._jax.launch_order import order_launches
from tpusim._jax.route import CompiledFunction, Route, current, following
from tpusim._jax.version import is_newer_than_tested, warn_if_untested

#: The newest form of Mosaic that the compiler reads. A JAX that writes a newer one can write this too.
_MOSAIC_VERSION = 23

_installing = threading.Lock()


@contextlib.contextmanager
def routed_to(route: Route) -> Iterator[None]:
    with _installing:
        _install_hooks()
    with following(route):
        yield


def _execute(usual: Callable[..., Any], executable: Any, *args: Any) -> Any:
    """Wraps each run of a compiled function. Only here is it known which devices it runs on.

    Its kernels are awaited here, where Ctrl-C can interrupt the wait; it cannot when an array is read.
    """
    route: Route | None = current.value
    if route is not None:
        route.leave_out(untimed.of_executable(executable))
    if route is None or not executable.has_host_callbacks:
        return usual(executable, *args)
    wait_for_callbacks()
    chips = [device.id for device in executable._local_devices]
    with route.dispatching(CompiledFunction(executable.name, chips)):
        results = jax.block_until_ready(usual(executable, *args))
        wait_for_callbacks()  # The function may have no results.
    return results


def warn_of_interpret() -> None:
    warnings.warn(
        "a kernel with `interpret` set is interpreted, not simulated, and has no report", stacklevel=1
    )


def _lower_on_cpu(primitive: Any, tpu_rule: Callable[..., Any]) -> None:
    usual = mlir._lowerings[primitive].rule

    def rule(ctx: Any, *operands: Any, **params: Any) -> Any:
        if current.value is not None and params["interpret"]:
            warn_of_interpret()
        simulated = current.value is not None and not params["interpret"]
        return (tpu_rule if simulated else usual)(ctx, *operands, **params)

    mlir.register_lowering(primitive, rule, platform="cpu")


def _unless_followed(usual: Callable[..., Any], executable: Any, *args: Any, **kwargs: Any) -> Any:
    """Keeps a function off `jit`'s fast paths, which go around `_execute`, if the route must see it run."""
    route: Route | None = current.value
    has_callbacks = getattr(getattr(executable, "unsafe_call", None), "has_host_callbacks", True)
    if route is not None and (route.counts_untimed or has_callbacks):
        return None
    return usual(executable, *args, **kwargs)


def _mosaic_version(usual: Callable[..., int | None], ctx: Any) -> int | None:
    """The serialization version to lower to. None selects the newest that this JAX has."""
    if current.value is None or ctx.is_forward_compat():
        return usual(ctx)
    return _MOSAIC_VERSION if is_newer_than_tested() else None


@functools.cache
def _install_hooks() -> None:
    warn_if_untested()
    tpu_custom_call.get_ir_version = functools.partial(_mosaic_version, tpu_custom_call.get_ir_version)
    _lower_on_cpu(pallas_call.pallas_call_p, pallas_call_registration.pallas_call_tpu_lowering_rule)
    _lower_on_cpu(mpmd.mpmd_map_p, mpmd._mpmd_map_tpu_lowering)
    usual = tpu_custom_call._tpu_custom_call_lowering
    tpu_custom_call._tpu_custom_call_lowering = functools.partial(lower_custom_call, usual)
    pjit._get_fastpath_data = functools.partial(_unless_followed, pjit._get_fastpath_data)
    mlir.lower_jaxpr_to_module = functools.partial(order_launches, mlir.lower_jaxpr_to_module)
    fast_call = pxla.MeshExecutable.create_cpp_call
    pxla.MeshExecutable.create_cpp_call = lambda *args: _unless_followed(fast_call, *args)  # type: ignore[method-assign]
    make_context = mlir.make_ir_context
    mlir.make_ir_context = lambda: contexts.make(make_context)
    execute = pxla.ExecuteReplicated.__call__
    pxla.ExecuteReplicated.__call__ = lambda *args: _execute(execute, *args)  # type: ignore[method-assign]
    for module in (disguise, exported, lines, pinned, profiler, untimed):
        module.install()


def wait_for_callbacks() -> None:
    """Returns when every launch that this thread dispatched has ended, with or without a fault."""
    try:
        jax.effects_barrier()
    except jax.errors.JaxRuntimeError:
        dispatch.runtime_tokens.clear()  # Or every later barrier would raise it again.
