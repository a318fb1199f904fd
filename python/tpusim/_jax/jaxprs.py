"""What `tpusim.estimate` needs to walk a jaxpr, and to lower one of its equations."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import jax
from jax._src import (
    config,
    core,
    source_info_util,
)
from jax._src import mesh as mesh_lib
from jax._src.interpreters import mlir, partial_eval
from jax._src.pallas import core as pallas_core
from jax._src.pallas import mpmd, pallas_call
from jax._src.state import discharge, types
from jax.extend.core import ClosedJaxpr

from tpusim._errors import UnsupportedError
from tpusim._jax import pinned

T = TypeVar("T")

Jaxpr = core.Jaxpr
Equation = core.JaxprEqn
Literal = core.Literal
jaxprs_in_params = core.jaxprs_in_params

KERNEL_PRIMITIVES = (pallas_call.pallas_call_p, mpmd.mpmd_map_p)
#: `core_map` becomes one of those once its references are discharged to arrays. JAX 0.12 lacks it.
CORE_MAP = getattr(pallas_core, "core_map_p", None)


def bind(equation: Equation, *values: Any) -> list[Any]:
    """Applies an equation to values or to tracers."""
    primitive = equation.primitive
    with source_info_util.user_context(equation.source_info.traceback), equation.ctx.manager:
        result = primitive.bind(*values, **primitive.get_bind_params(equation.params))
    return list(result) if primitive.multiple_results else [result]


def bind_on_shards(equation: Equation, *values: Any) -> list[Any]:
    """Applies an equation of a `shard_map`, whose mesh axes have become the axes of `vmap`s."""
    primitive = equation.primitive
    if primitive.name in ("pvary", "pbroadcast"):
        return list(values)
    if primitive.name == "psum_invariant":
        return [jax.lax.psum(value, equation.params["axes"]) for value in values]
    params = {name: None if name.endswith("sharding") else value for name, value in equation.params.items()}
    result = primitive.bind(*values, **primitive.get_bind_params(params))
    return list(result) if primitive.multiple_results else [result]


def is_semaphore(aval: Any) -> bool:
    return jax.dtypes.issubdtype(aval.dtype, pallas_core.semaphore_dtype)


def is_jaxpr(value: Any) -> bool:
    return isinstance(value, Jaxpr | ClosedJaxpr)


def fits(function: Any, equation: Equation) -> bool:
    """Whether a jaxpr has the shapes of an equation's operands and results."""

    def shapes(atoms: Sequence[Any]) -> list[Any]:
        return [getattr(atom.aval, "shape", None) for atom in atoms]

    return shapes(function.invars) == shapes(equation.invars) and shapes(function.outvars) == shapes(
        equation.outvars
    )


def place_of(equation: Equation) -> str:
    return str(source_info_util.summarize(equation.source_info))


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


contexts = _Contexts()


def lower_for_tpu(equation: Equation, mesh: Any | None) -> None:
    """Lowers a single equation for the TPU. If it is inside a `shard_map`, `mesh` is that map's mesh."""
    contexts.are_shared = True
    try:
        _lower_for_tpu(equation, mesh)
    finally:
        contexts.are_shared = False


def _lower_for_tpu(equation: Equation, mesh: Any | None) -> None:
    avals: list[Any] = [pinned.array_of(atom.aval) for atom in equation.invars]

    def function(*arrays: Any) -> list[Any]:
        """`jit` takes and gives no pinned buffers."""
        operands = map(pinned.like, (atom.aval for atom in equation.invars), arrays)
        return [*map(pinned.released, bind(equation, *operands))]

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
    """If a `shard_map` has only the abstract form of the mesh from `jax.set_mesh`, returns the real one."""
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
    """The jaxpr as `jit` would run it: without the references that it makes, and without dead code."""
    if any(isinstance(var.aval, types.AbstractRef) for var in closed.jaxpr.invars + closed.jaxpr.constvars):
        raise UnsupportedError("tpusim.estimate does not support functions of `jax.Ref` arguments yet")
    closed = without_own_refs(closed, None)
    jaxpr, _ = partial_eval.dce_jaxpr(closed.jaxpr, [True] * len(closed.out_avals), instantiate=True)
    return ClosedJaxpr(jaxpr, closed.consts)


def lower_with_constants(traced: Any) -> Any:
    """Lowers for a TPU. JAX 0.12 would by default turn the arrays that the function closes over into
    further arguments, which no caller of the module knows of."""
    parameters = mlir.LoweringParameters(hoist_constants_as_args=False)
    return traced.lower(lowering_platforms=("tpu",), _private_parameters=parameters)


def text_for_tpu(function: Callable[..., Any], args: Sequence[Any]) -> str:
    """The lowered module. Its locations leave out the callers, so it is the same whoever asks."""
    with config.include_full_tracebacks_in_locations(False):
        traced = jax.jit(lambda *args: function(*args), keep_unused=True).trace(*args)
        return str(lower_with_constants(traced).as_text())
