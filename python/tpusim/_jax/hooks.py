"""The hooks are set once, and do nothing unless the calling thread is inside `routed_to`."""

from __future__ import annotations

import contextlib
import functools
import sys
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
from jax._src.pallas.mosaic import pallas_call_registration, tpu_info
from jax.experimental.pallas import tpu as pltpu

from tpusim._jax.callbacks import lower_custom_call, order_meetings
from tpusim._jax.jaxprs import contexts
from tpusim._jax.route import Route, current
from tpusim._jax.version import warn_if_untested
from tpusim._kernel import Target

#: A form of Mosaic that every JAX since 0.10.2 can write, and that the compiler reads.
_MOSAIC_VERSION = 15

_installing = threading.Lock()


@contextlib.contextmanager
def routed_to(route: Route) -> Iterator[None]:
    with _installing:
        _install_hooks()
    with current(route):
        yield


def _execute(usual: Callable[..., Any], executable: Any, *args: Any) -> Any:
    """Only here is it known which devices a function runs on: JAX lowers it once for any."""
    route: Route | None = current.value
    devices = executable._local_devices
    if route is None or len(devices) == 1 or not executable.has_host_callbacks:
        return usual(executable, *args)
    wait_for_callbacks()
    with route.dispatching([device.id for device in devices]):
        results = jax.block_until_ready(usual(executable, *args))
        wait_for_callbacks()  # The function may have no results.
    return results


def _tensorcore_mesh(
    usual: Callable[..., Any], axis_name: str, devices: Any = None, num_cores: int | None = None
) -> Any:
    """Inside a `shard_map`, JAX would ask the mesh's idea of a CPU for its cores."""
    if current.value is not None and devices is None and num_cores is None:
        num_cores = current.value.target.cores
    return usual(axis_name, devices, num_cores)


def _cores_of_device(_: jax.Device) -> int:
    if current.value is None:
        raise AttributeError("a CPU device has `num_cores` only inside `tpusim.device`")
    return int(current.value.target.cores)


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


def _kind_of(target: Target) -> str:
    """A newer JAX may know a chip for which the device file names only the nearest."""
    own = f"TPU{target.name}"
    is_known = not target.file_contents and tpu_info.chip_version_from_device_kind(own)
    return own if is_known else target.jax_device_kind


def _answer(name: str, answer: Callable[[Route], Any]) -> None:
    usual = getattr(tpu_info, name)
    # In JAX 0.12, Pallas's module only passes it on from another.
    for module in {tpu_info, sys.modules[usual.__module__]}:
        setattr(module, name, lambda: usual() if current.value is None else answer(current.value))


def _after_dispatch(usual: Callable[..., Any], executable: Any, *args: Any, **kwargs: Any) -> Any:
    """Stands in for the step that would put a dispatched function on `jit`'s fast path.

    That path leaves nothing for `wait_for_callbacks` to wait for, so kernels stay off it. They are
    also awaited here, where Ctrl-C can interrupt the wait; it cannot when an array is read.
    """
    calls_back = getattr(getattr(executable, "unsafe_call", None), "has_host_callbacks", False)
    if not calls_back or current.value is None:
        return usual(executable, *args, **kwargs)
    _tree, _arguments, results, *_ = args
    jax.block_until_ready(results)
    return None


def _mosaic_version(usual: Callable[..., int | None], ctx: Any) -> int | None:
    return usual(ctx) if current.value is None else _MOSAIC_VERSION


@functools.cache
def _install_hooks() -> None:
    warn_if_untested()
    tpu_custom_call.get_ir_version = functools.partial(_mosaic_version, tpu_custom_call.get_ir_version)
    _lower_on_cpu(pallas_call.pallas_call_p, pallas_call_registration.pallas_call_tpu_lowering_rule)
    _lower_on_cpu(mpmd.mpmd_map_p, mpmd._mpmd_map_tpu_lowering)
    usual = tpu_custom_call._tpu_custom_call_lowering
    tpu_custom_call._tpu_custom_call_lowering = functools.partial(lower_custom_call, usual)
    pjit._get_fastpath_data = functools.partial(_after_dispatch, pjit._get_fastpath_data)
    mlir.lower_jaxpr_to_module = functools.partial(order_meetings, mlir.lower_jaxpr_to_module)
    make_context = mlir.make_ir_context
    mlir.make_ir_context = lambda: contexts.make(make_context)
    execute = pxla.ExecuteReplicated.__call__
    pxla.ExecuteReplicated.__call__ = lambda *args: _execute(execute, *args)  # type: ignore[method-assign]
    if not hasattr(jax.Device, "num_cores"):
        jax.Device.num_cores = property(_cores_of_device)
    if "create_tensorcore_mesh" in vars(pltpu):  # What JAX 0.12 has instead asks `tpu_info`.
        pltpu.create_tensorcore_mesh = functools.partial(_tensorcore_mesh, pltpu.create_tensorcore_mesh)
    _answer("get_device_kind", lambda route: _kind_of(route.target))
    _answer("get_num_device_cores", lambda route: route.target.cores)


def wait_for_callbacks() -> None:
    """Returns once every launch that this thread dispatched has ended, well or badly."""
    try:
        jax.effects_barrier()
    except jax.errors.JaxRuntimeError:
        dispatch.runtime_tokens.clear()  # Or every later barrier would raise it again.
