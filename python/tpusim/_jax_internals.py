"""Every private name of JAX that tpusim depends on, and the hooks that it sets there.

The hooks are set once, and do nothing unless the calling thread is inside `routed_to`.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import numpy as np
from jax._src import (
    callback,
    core,
    dispatch,
    dtypes,
    ffi,
    pjit,
    sharding_impls,
    source_info_util,
    tpu_custom_call,
)
from jax._src import mesh as mesh_lib
from jax._src.interpreters import mlir, partial_eval, pxla
from jax._src.lib.mlir import ir, passmanager
from jax._src.lib.mlir.dialects import hlo
from jax._src.pallas import core as pallas_core
from jax._src.pallas import mpmd, pallas_call
from jax._src.pallas.mosaic import pallas_call_registration, tpu_info
from jax._src.state import discharge, types
from jax.experimental.pallas import tpu as pltpu
from jax.extend.core import ClosedJaxpr

from tpusim._errors import UnsupportedError
from tpusim._jax_version import warn_if_untested
from tpusim._kernel import KernelCall, Target

#: A form of Mosaic that every JAX since 0.10.2 can write, and that the compiler reads.
_MOSAIC_VERSION = 15

T = TypeVar("T")

Jaxpr = core.Jaxpr
Equation = core.JaxprEqn
Literal = core.Literal
jaxprs_in_params = core.jaxprs_in_params

KERNEL_PRIMITIVES = (pallas_call.pallas_call_p, mpmd.mpmd_map_p)
#: It becomes one of those once its references are arrays. JAX 0.12 has none.
CORE_MAP = getattr(pallas_core, "core_map_p", None)


#: Marks the callbacks in which the devices of a mesh meet.
_MEETING = "tpusim.meeting"


class Place(NamedTuple):
    """Who calls back for a kernel under `shard_map`, and from which call of it in the program."""

    device: int
    site: int


class HostKernel(Protocol):
    """The host functions that stand for a kernel."""

    def on_one_device(self, operands: Sequence[np.ndarray], results: Sequence[np.ndarray]) -> None:
        """Fills the results."""

    def on_each_device(self, operands: Sequence[np.ndarray], place: Place) -> Sequence[np.ndarray]: ...


class Route(Protocol):
    """Where the kernels that JAX lowers go. It is part of JAX's cache keys, by identity."""

    @property
    def target(self) -> Target: ...

    def accept(self, call: KernelCall) -> HostKernel: ...

    def dispatching(self, chips: Sequence[int]) -> contextlib.AbstractContextManager[None]:
        """Surrounds each whole run of a function for several devices, given by logical id."""


_route = jax.make_user_context(None)
_installing = threading.Lock()


@contextlib.contextmanager
def routed_to(route: Route) -> Iterator[None]:
    with _installing:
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
    kernel = route.accept(KernelCall(_module_text(ctx, operands, params), results))
    # An export for a TPU keeps the real call, which is also what refuses to partition a kernel.
    axes = ctx.module_context.axis_context
    if isinstance(axes, sharding_impls.SPMDAxisContext):
        is_manual = {*axes.manual_axes, *axes.mesh.manual_axes} == {*axes.mesh.axis_names}
        devices = axes.mesh.size
    else:
        devices = getattr(axes, "num_devices", 1)
        is_manual = devices == 1
    if tuple(ctx.module_context.platforms) != ("cpu",) or not is_manual:
        return original(ctx, *operands, **params)
    if devices == 1:
        return _call_back_on_one_device(ctx, kernel, operands)
    return _call_back_on_each_device(ctx, kernel, operands, params["metadata"])


def _call_back(ctx: Any, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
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


def _call_back_on_one_device(ctx: Any, kernel: HostKernel, operands: Sequence[Any]) -> Any:
    """The kernel writes straight into XLA's buffers, unless XLA packs several elements in a byte."""
    count, avals = len(operands), ctx.avals_out

    def by_copy(*arrays: np.ndarray) -> list[np.ndarray]:
        results = [np.empty(aval.shape, aval.dtype) for aval in avals]
        kernel.on_one_device(arrays, results)
        return results

    def in_place(_context: Any, *buffers: Any) -> tuple[()]:
        arrays = [*map(np.asarray, buffers)]
        kernel.on_one_device(arrays[:count], arrays[count:])
        return ()

    if any(dtypes.itemsize_bits(aval.dtype) < 8 for aval in (*ctx.avals_in, *ctx.avals_out)):
        return _call_back(ctx, by_copy, operands)
    ctx.module_context.add_host_callback(in_place)
    lowering = ffi.ffi_lowering("xla_buffer_python_cpu_callback", has_side_effect=True)
    return lowering(ctx, *operands, index=np.uint64(len(ctx.module_context.host_callbacks) - 1))


def _call_back_on_each_device(ctx: Any, kernel: HostKernel, operands: Sequence[Any], metadata: Any) -> Any:
    """The site and the baton are placeholders until `_order_meetings`."""

    def meet(
        device: np.ndarray, site: np.ndarray, baton: np.ndarray, *arrays: np.ndarray
    ) -> list[np.ndarray]:
        return [baton, *kernel.on_each_device(arrays, Place(int(device), int(site)))]

    word = core.ShapedArray((), np.uint32)
    zero = mlir.ir_constant(np.uint32(0))
    extended = ctx.replace(avals_in=[word] * 3 + list(ctx.avals_in), avals_out=[word, *ctx.avals_out])
    baton, *values = _call_back(extended, meet, [hlo.partition_id(), zero, zero, *operands])
    baton.owner.attributes[_MEETING] = ir.UnitAttr.get()
    if metadata:  # As on the real call, for whoever reads the compiled program.
        text = ir.StringAttr.get(tpu_custom_call._compact_json_object(**metadata))
        baton.owner.attributes["mhlo.frontend_attributes"] = ir.DictAttr.get({"kernel_metadata": text})
    return values


def _meetings_in(module: Any) -> list[Any]:
    found = []

    def visit(operation: Any) -> Any:
        if _MEETING in operation.attributes:
            found.append(operation)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found


def _order_meetings(usual: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Lowers a function as usual, then makes its devices agree on which launch is which.

    XLA may run independent callbacks in another order on each device, and JAX lowers equal calls to
    one function. So each call is inlined and numbered, and takes a baton from the one before it.
    """
    lowered = usual(*args, **kwargs)
    if _route.value is None or not _meetings_in(lowered.module):
        return lowered
    with lowered.module.context:
        passmanager.PassManager.parse("builtin.module(inline{default-pipeline=})").run(
            lowered.module.operation
        )
        batons: dict[Any, Any] = {}
        for site, meeting in zip(itertools.count(), _meetings_in(lowered.module)):
            with ir.InsertionPoint(meeting), meeting.location:
                meeting.operands[1] = mlir.ir_constant(np.uint32(site))
            meeting.operands[2] = batons.get(meeting.block, meeting.operands[2])
            batons[meeting.block] = meeting.results[0]
    return lowered


def _execute(usual: Callable[..., Any], executable: Any, *args: Any) -> Any:
    """Only here is it known which devices a function runs on: JAX lowers it once for any."""
    route: Route | None = _route.value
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
    if _route.value is not None and devices is None and num_cores is None:
        num_cores = _route.value.target.cores
    return usual(axis_name, devices, num_cores)


def _cores_of_device(_: jax.Device) -> int:
    if _route.value is None:
        raise AttributeError("a CPU device has `num_cores` only inside `tpusim.device`")
    return int(_route.value.target.cores)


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


def _kind_of(target: Target) -> str:
    """A newer JAX may know a chip for which the device file names only the nearest."""
    own = f"TPU{target.name}"
    is_known = not target.file_contents and tpu_info.chip_version_from_device_kind(own)
    return own if is_known else target.jax_device_kind


def _answer(name: str, answer: Callable[[Route], Any]) -> None:
    usual = getattr(tpu_info, name)
    # In JAX 0.12, Pallas's module only passes it on from another.
    for module in {tpu_info, sys.modules[usual.__module__]}:
        setattr(module, name, lambda: usual() if _route.value is None else answer(_route.value))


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


def _mosaic_version(usual: Callable[..., int | None], ctx: Any) -> int | None:
    return usual(ctx) if _route.value is None else _MOSAIC_VERSION


@functools.cache
def _install_hooks() -> None:
    warn_if_untested()
    tpu_custom_call.get_ir_version = functools.partial(_mosaic_version, tpu_custom_call.get_ir_version)
    _lower_on_cpu(pallas_call.pallas_call_p, pallas_call_registration.pallas_call_tpu_lowering_rule)
    _lower_on_cpu(mpmd.mpmd_map_p, mpmd._mpmd_map_tpu_lowering)
    usual = tpu_custom_call._tpu_custom_call_lowering
    tpu_custom_call._tpu_custom_call_lowering = functools.partial(_lower_custom_call, usual)
    pjit._get_fastpath_data = functools.partial(_after_dispatch, pjit._get_fastpath_data)
    mlir.lower_jaxpr_to_module = functools.partial(_order_meetings, mlir.lower_jaxpr_to_module)
    make_context = mlir.make_ir_context
    mlir.make_ir_context = lambda: _contexts.make(make_context)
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


def bind(equation: Equation, *values: Any) -> list[Any]:
    """Applies an equation to values or to tracers."""
    primitive = equation.primitive
    with source_info_util.user_context(equation.source_info.traceback), equation.ctx.manager:
        result = primitive.bind(*values, **primitive.get_bind_params(equation.params))
    return list(result) if primitive.multiple_results else [result]


def bind_on_shards(equation: Equation, *values: Any) -> list[Any]:
    """The same for an equation of a `shard_map`, whose axes are now those of `vmap`s."""
    primitive = equation.primitive
    if primitive.name in ("pvary", "pbroadcast"):
        return list(values)
    if primitive.name == "psum_invariant":
        return [jax.lax.psum(value, equation.params["axes"]) for value in values]
    params = {name: None if name.endswith("sharding") else value for name, value in equation.params.items()}
    result = primitive.bind(*values, **primitive.get_bind_params(params))
    return list(result) if primitive.multiple_results else [result]


def scan_operands(inputs: Sequence[T], params: Mapping[str, Any]) -> list[list[T]]:
    """A scan's constants, its carry and its scanned arrays."""
    if "ft_in" in params:  # JAX 0.12.
        return [list(part) for part in params["ft_in"].update(inputs).unpack()]
    carry = params["num_consts"]
    scanned = carry + params["num_carry"]
    return [list(inputs[:carry]), list(inputs[carry:scanned]), list(inputs[scanned:])]


def uses_mesh_axes(equation: Equation) -> bool:
    return any(isinstance(effect, core.NamedAxisEffect) for effect in equation.effects)


class _Contexts(threading.local):
    """JAX makes an MLIR context for each lowering, which takes as long as lowering a small kernel.

    An estimate keeps nothing of a module, so its lowerings share one. That never frees what it has
    interned, and so is replaced now and then.
    """

    MOST_USES = 32
    are_shared = False
    uses = 0
    context: Any = None

    def make(self, usual: Callable[[], Any]) -> Any:
        if not self.are_shared:
            return usual()
        if self.uses % self.MOST_USES == 0:
            self.context = usual()
        self.uses += 1
        return self.context


_contexts = _Contexts()


def lower_for_tpu(equation: Equation, mesh: Any | None) -> None:
    """Lowers an equation alone. If it is from a `shard_map`, `mesh` is that one's."""
    _contexts.are_shared = True
    try:
        _lower_for_tpu(equation, mesh)
    finally:
        _contexts.are_shared = False


def _lower_for_tpu(equation: Equation, mesh: Any | None) -> None:
    function = functools.partial(bind, equation)
    avals: list[Any] = [atom.aval for atom in equation.invars]
    if mesh is None:
        jax.jit(function).trace(*avals).lower(lowering_platforms=("tpu",))
        return

    whole = jax.sharding.PartitionSpec()
    with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
        mapped = jax.shard_map(function, in_specs=whole, out_specs=whole, check_vma=False)
        plain = [core.ShapedArray(aval.shape, aval.dtype, memory_space=aval.memory_space) for aval in avals]
        jax.jit(mapped).trace(*plain).lower(lowering_platforms=("tpu",))


def without_refs(equation: Equation, mesh: Any | None) -> ClosedJaxpr:
    """What a `run_state` does, as a function of arrays."""
    avals = [atom.aval for atom in equation.invars]
    with core.extend_axis_env_nd(mesh.shape.items() if mesh else ()):
        return jax.make_jaxpr(functools.partial(discharge._run_state_impl, **equation.params))(*avals)


def with_devices(mesh: Any) -> Any:
    """The mesh of `jax.set_mesh`, if a `shard_map` has only its abstract form."""
    concrete = mesh_lib.get_concrete_mesh()
    return concrete if not concrete.empty and mesh == concrete.abstract_mesh else mesh


def without_own_refs(function: Any, mesh: Any | None) -> ClosedJaxpr:
    """A jaxpr, closed or not, without the references that it makes. `mesh` is its `shard_map`'s."""
    closed = function if isinstance(function, ClosedJaxpr) else ClosedJaxpr(function, ())
    if not any(
        isinstance(var.aval, types.AbstractRef) for equation in closed.eqns for var in equation.outvars
    ):
        return closed
    with core.extend_axis_env_nd(mesh.shape.items() if mesh else ()):
        return discharge.discharge_state(closed)


def as_jit_runs(closed: ClosedJaxpr) -> ClosedJaxpr:
    """Without the references that it makes, and without what no result depends on."""
    if any(isinstance(var.aval, types.AbstractRef) for var in closed.jaxpr.invars + closed.jaxpr.constvars):
        raise UnsupportedError("tpusim.estimate does not support functions of `jax.Ref` arguments yet")
    closed = without_own_refs(closed, None)
    jaxpr, _ = partial_eval.dce_jaxpr(closed.jaxpr, [True] * len(closed.out_avals), instantiate=True)
    return ClosedJaxpr(jaxpr, closed.consts)
