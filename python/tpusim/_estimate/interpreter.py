"""Follows a jaxpr's calls, loops and branches, and submits each kernel to a session."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from tpusim import _warnings
from tpusim._errors import CompileError, InputError, UnsupportedError
from tpusim._estimate.lazy import Lazy, Unknown
from tpusim._estimate.per_device import Shards
from tpusim._jax import callers, exported, hooks, jaxprs, untimed
from tpusim._jax.route import LoweringRoute
from tpusim._kernel import Kernel, KernelCall, LaunchOptions, Target, bytes_of, compile_kernel
from tpusim._passes import Passes
from tpusim._report import Report, Run
from tpusim._untimed import Untimed

#: The primitives that only call a jaxpr, and the parameter that holds it.
_CALLS = {
    "jit": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
    "checkpoint": "jaxpr",
    "remat2": "jaxpr",
}
#: Those that only say where an array is or how to treat it, and so give back their operands.
_PLACEMENTS = {
    "with_memory_space_constraint",
    "sharding_constraint",
    "layout_constraint",
    "optimization_barrier",
    "pin",
    "unpin",
}


class _Recorder(LoweringRoute):
    """A route that stops the lowering at the kernel. There is one for each target, so JAX's caches work."""

    def accept(self, call: KernelCall) -> NoReturn:
        if jaxprs.contexts.are_shared:
            raise _Lowered(call)
        raise UnsupportedError(
            "tpusim.estimate cannot run a kernel while its function is being traced; tpusim.device can"
        )


class _Lowered(BaseException):
    """Raised to carry a lowered kernel out of JAX, which skips the rest of the lowering."""

    def __init__(self, call: KernelCall) -> None:
        self.call = call


_recorder_for = functools.cache(_Recorder)


def _has_kernel(equation: jaxprs.Equation) -> bool:
    if equation.primitive is exported.CALL:
        return exported.has_kernels(equation.params["exported"])
    if equation.primitive in (*jaxprs.KERNEL_PRIMITIVES, jaxprs.CORE_MAP):
        if equation.params["interpret"]:
            hooks.warn_of_interpret()
        return not equation.params["interpret"]
    return equation.primitive is exported.saved_kernel_p or any(
        _has_kernel(inner) for jaxpr in jaxprs.jaxprs_in_params(equation.params) for inner in jaxpr.eqns
    )


def _callee_of(equation: jaxprs.Equation) -> Any | None:
    """If an equation only calls one jaxpr with its own operands and results, returns that jaxpr."""
    name = equation.primitive.name
    if name in _CALLS:
        return equation.params[_CALLS[name]]
    if (
        name in ("scan", "while", "cond", "shard_map", "run_state")
        or equation.primitive in jaxprs.KERNEL_PRIMITIVES
    ):
        return None
    match [*filter(jaxprs.is_jaxpr, equation.params.values())]:
        case [callee] if jaxprs.fits(callee, equation) and _has_kernel(equation):
            return callee
    return None


def _is_spread(sharding: Any) -> bool:
    return isinstance(sharding, jax.sharding.Sharding) and sharding.num_devices > 1


def _force(value: Lazy, purpose: str) -> Any:
    try:
        return value.force()
    except Unknown as unknown:
        raise InputError(
            f"{unknown} controls {purpose}, so the cycles depend on its values: "
            "pass an array, not a ShapeDtypeStruct"
        ) from None


def _as_operand(value: Any) -> np.ndarray:
    """Converts a value as Pallas passes it to a kernel: a key as its words, and booleans as int32."""
    array = jnp.asarray(value)
    if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    return np.asarray(array, np.int32 if array.dtype == bool else None)


class _Estimator:
    """Interprets a jaxpr with lazy values, so that only the control inputs of kernels are ever computed."""

    def __init__(self, target: Target, options: LaunchOptions) -> None:
        self._target = target
        self._kernels: dict[jaxprs.Equation, Kernel] = {}
        self._functions: dict[Any, Any] = {}
        self._counted: dict[Any, Untimed] = {}
        #: While inside a `shard_map`.
        self._shards: Shards | None = None
        #: The axes of its mesh that no `shard_map` has taken yet.
        self._automatic_axes: set[Any] = set()
        #: Whether XLA would spread the function over several devices.
        self.is_partitioned = False
        #: Those of the sharded arguments. As under `jit`, an abstract mesh takes them in this order.
        self.devices: Sequence[Any] = []
        self.session = options.open_session()
        self.run = Run()
        #: The scopes of the equations that are being applied, the outermost first.
        self._path: list[str] = []

    @property
    def _mesh(self) -> Any | None:
        return self._shards.mesh if self._shards else None

    def call(self, function: Any, arguments: Sequence[Lazy]) -> list[Lazy]:
        """Interprets a jaxpr, which may be closed or not, and returns its results."""
        if function not in self._functions:
            self._functions[function] = jaxprs.without_own_refs(function, self._mesh)
        closed = self._functions[function]
        jaxpr = closed.jaxpr
        values = dict(zip(jaxpr.invars, arguments, strict=True))
        values.update(zip(jaxpr.constvars, map(Lazy.known, closed.consts), strict=True))

        def read(atom: Any) -> Lazy:
            return Lazy.known(atom.val) if isinstance(atom, jaxprs.Literal) else values[atom]

        for equation in jaxpr.eqns:
            self._path.append(str(equation.source_info.name_stack))
            values.update(
                zip(equation.outvars, self._apply(equation, [*map(read, equation.invars)]), strict=True)
            )
            self._path.pop()
        return [*map(read, jaxpr.outvars)]

    def _apply(self, equation: jaxprs.Equation, inputs: list[Lazy]) -> list[Lazy]:
        name = equation.primitive.name
        if name in _PLACEMENTS:
            return inputs
        if name == "empty" and jaxprs.is_semaphore(equation.outvars[0].aval):
            # JAX has no arrays of semaphores. Zero is the handle of one that no kernel has had.
            return [Lazy.known(np.zeros(equation.params["shape"], np.int32))]
        if name == "jit":
            shardings = (*equation.params["in_shardings"], *equation.params["out_shardings"])
            self.is_partitioned |= any(map(_is_spread, shardings))
        # Even without a kernel: a result may depend on the known inputs alone.
        if (callee := _callee_of(equation)) is not None:
            return self.call(callee, inputs)
        if name == "shard_map" and (
            self._shards or _has_kernel(equation) or equation.params["mesh"].size > jax.device_count()
        ):
            return self._shard_map(equation, inputs)
        if not _has_kernel(equation):
            devices = len(self._shards.chips) if self._shards else 1
            self.run.untimed += untimed.in_equation(equation, self._counted).on_devices(devices)
            function = functools.partial(jaxprs.bind_on_shards if self._shards else jaxprs.bind, equation)
            return self._on_each_device(
                function, inputs, len(equation.outvars), jaxprs.uses_mesh_axes(equation)
            )
        if equation.primitive in (*jaxprs.KERNEL_PRIMITIVES, exported.saved_kernel_p):
            return self._launch(equation, inputs)
        if equation.primitive is exported.CALL:
            function = functools.partial(exported.call, equation.params["exported"])
            return self.call(jax.make_jaxpr(function)(*(atom.aval for atom in equation.invars)), inputs)
        if name == "run_state":
            return self.call(jaxprs.without_refs(equation, self._mesh), inputs)
        rules: dict[str, Callable[..., list[Lazy]]] = {
            "scan": self._scan,
            "while": self._while,
            "cond": self._cond,
        }
        if name not in rules:
            raise UnsupportedError(
                f"tpusim.estimate does not support kernels inside `{name}` yet; tpusim.device may"
            )
        return rules[name](inputs, **equation.params)

    def _on_each_device(
        self,
        function: Callable[..., Sequence[Any]],
        inputs: Sequence[Lazy],
        count: int,
        uses_axes: bool = False,
    ) -> list[Lazy]:
        shards = self._shards
        if shards is None:
            return Lazy.results_of(function, inputs, count)
        return Lazy.results_of(lambda *values: shards.apply(function, values, uses_axes), inputs, count)

    def _decide(self, value: Lazy, purpose: str) -> Any:
        """Computes a value that decides a loop or a branch on the host. All devices must agree on it."""
        forced = _force(value, purpose)
        if self._shards is None:
            return forced
        first, *others = self._shards.scatter(forced, np.asarray)
        if any(other != first for other in others):
            raise UnsupportedError(
                f"tpusim.estimate does not support {purpose} that differs between devices yet; "
                "tpusim.device does"
            )
        return first

    def _shard_map(self, equation: jaxprs.Equation, inputs: list[Lazy]) -> list[Lazy]:
        params = equation.params
        mesh = params["mesh"]
        outer, outer_axes = self._shards, self._automatic_axes
        shards = self._shards = outer or Shards(jaxprs.with_devices(mesh), self.devices)
        self._automatic_axes = (outer_axes if outer else {*mesh.axis_names}) - {*params["newly_manual_axes"]}
        split, merge = (shards.split_further, shards.merge_partly) if outer else (shards.split, shards.merge)
        arguments = [
            Lazy.of(functools.partial(split, spec=spec), value)
            for value, spec in zip(inputs, params["in_specs"], strict=True)
        ]
        results = self.call(params["jaxpr"], arguments)
        self._shards, self._automatic_axes = outer, outer_axes
        return [
            Lazy.of(functools.partial(merge, spec=spec), value)
            for value, spec in zip(results, params["out_specs"], strict=True)
        ]

    def _compile(self, equation: jaxprs.Equation) -> Kernel:
        if equation.primitive is exported.saved_kernel_p:
            return compile_kernel(equation.params["call"], self._target)
        try:
            jaxprs.lower_for_tpu(equation, self._mesh)
        except _Lowered as lowered:
            call = lowered.call
        else:
            raise UnsupportedError(f"this `{equation.primitive.name}` does not lower to a TPU kernel")
        return compile_kernel(call, self._target)

    def _launch(self, equation: jaxprs.Equation, inputs: list[Lazy]) -> list[Lazy]:
        if self._automatic_axes if self._shards else self.is_partitioned:
            place = jaxprs.place_of(equation)
            remedy = "Wrap the call in a `shard_map` over all the axes of its mesh."
            raise CompileError(
                f"Mosaic kernels cannot be automatically partitioned. {remedy}\n  at {place}",
                location=place,
                operation=equation.primitive.name,
                remedy=remedy,
            )
        if equation not in self._kernels:
            self._kernels[equation] = self._compile(equation)
        kernel, shards = self._kernels[equation], self._shards
        chips = shards.chips if shards else [0]

        def parts_of(values: Sequence[Any], results: Sequence[Sequence[np.ndarray]]) -> list[Any]:
            columns: list[Sequence[Any]] = [
                [None] * len(chips)
                if value is None
                else shards.scatter(value, _as_operand)
                if shards
                else [_as_operand(value)]
                for value in values
            ]
            return [
                (device, chip, bytes_of([column[device] for column in columns]), bytes_of(results[device]))
                for device, chip in enumerate(chips)
            ]

        control_inputs = [
            _force(value, f"a kernel, as its operand {i}") if is_control else None
            for i, (value, is_control) in enumerate(zip(inputs, kernel.control_inputs, strict=True))
        ]
        launch = self.session.launch(kernel.native, parts_of(control_inputs, [()] * len(chips)))
        launch.set_caller("/".join(self._path), callers.line_of_equation(equation))
        self.run.reports.append(Report(launch))
        avals: list[Any] = [var.aval for var in equation.outvars]
        handles = launch.handles()

        def compute(*values: Any) -> list[Any]:
            results = [kernel.new_results() for _ in chips]
            launch.compute(parts_of(values, results))
            columns = [
                [own[i] if i in handles else own[i].astype(aval.dtype) for own in results]
                for i, aval in enumerate(avals)
            ]
            return [shards.gather(column) if shards else column[0] for column in columns]

        return [
            Lazy.known(np.array(handles[i], np.int32).reshape(avals[i].shape)) if i in handles else result
            for i, result in enumerate(Lazy.results_of(compute, inputs, len(avals)))
        ]

    def _scan(
        self, inputs: list[Lazy], *, jaxpr: Any, length: int, reverse: bool, **params: Any
    ) -> list[Lazy]:
        consts, carry, xs = jaxprs.scan_operands(inputs, params)
        num_carry = len(carry)
        rows = {}
        for step in reversed(range(length)) if reverse else range(length):
            slices = [self._on_each_device(lambda x, step=step: [x[step]], [x], 1)[0] for x in xs]
            results = self.call(jaxpr, consts + carry + slices)
            carry, rows[step] = results[:num_carry], results[num_carry:]

        def stack(position: int, aval: Any) -> Lazy:
            def stacked(*ys: Any) -> list[Any]:
                return [jnp.asarray(ys, aval.dtype).reshape(length, *aval.shape)]

            return self._on_each_device(stacked, [rows[step][position] for step in range(length)], 1)[0]

        return carry + [stack(position, aval) for position, aval in enumerate(jaxpr.out_avals[num_carry:])]

    def _while(
        self, inputs: list[Lazy], *, cond_jaxpr: Any, body_jaxpr: Any, cond_nconsts: int, body_nconsts: int
    ) -> list[Lazy]:
        split = cond_nconsts + body_nconsts
        cond_consts, body_consts, carry = inputs[:cond_nconsts], inputs[cond_nconsts:split], inputs[split:]
        if cond_jaxpr.out_avals[0].shape:
            raise UnsupportedError("tpusim.estimate does not support kernels inside a vmapped while loop yet")
        while self._decide(self.call(cond_jaxpr, cond_consts + carry)[0], "a loop around a kernel"):
            carry = self.call(body_jaxpr, body_consts + carry)
        return carry

    def _cond(self, inputs: list[Lazy], *, branches: Sequence[Any], **params: Any) -> list[Lazy]:
        if platforms := params.get("branches_platforms"):  # Of `lax.platform_dependent`; None is its default.
            index = next(i for i, names in enumerate(platforms) if names is None or "tpu" in names)
        else:
            index = int(np.clip(self._decide(inputs[0], "a branch around a kernel"), 0, len(branches) - 1))
        return self.call(branches[index], inputs[1:])


def estimate(
    function: Callable[..., Any],
    *args: Any,
    device: str | os.PathLike[str] = "v5e",
    compat: str = "on",
    layouts: str = "mosaic",
    passes: Passes = "",
    mxu_numerics: str = "auto",
    max_cycles: int | None = None,
    topology: str | None = None,
    races: str = "fault",
    uninitialized_memory: str = "undefined",
) -> Run:
    """Counts the cycles of the kernels in `function(*args)`, without computing their values.

    Args:
        function: Anything that `jax.jit` takes.
        *args: Arrays, or a `jax.ShapeDtypeStruct` for any whose values affect no branch or address.
        device, compat, layouts, passes, mxu_numerics, max_cycles, topology, races, uninitialized_memory:
            As for `tpusim.device`. A `shard_map` may be over an `AbstractMesh` of any size, whose
            position i is chip i.

    Returns:
        The same reports as a run with values gives.
    """
    target = Target.named(device, compat, layouts, passes)
    inputs = [
        Lazy.unknown(f"args{jax.tree_util.keystr(path)}")
        if isinstance(leaf, jax.ShapeDtypeStruct)
        else Lazy.of(functools.partial(jnp.asarray, leaf))
        for path, leaf in jax.tree_util.tree_leaves_with_path(args)
    ]
    options = LaunchOptions(mxu_numerics, max_cycles, target.checked(topology), races, uninitialized_memory)
    estimator = _Estimator(target, options)
    shardings = [*filter(_is_spread, (getattr(leaf, "sharding", None) for leaf in jax.tree.leaves(args)))]
    estimator.is_partitioned = bool(shardings)
    meshes = (getattr(sharding, "mesh", None) for sharding in shardings)
    estimator.devices = next(
        ([*mesh.devices.flat] for mesh in meshes if isinstance(mesh, jax.sharding.Mesh)), []
    )
    with hooks.routed_to(_recorder_for(target, options.topology)):
        estimator.call(jaxprs.as_jit_runs(jax.make_jaxpr(function)(*args)), inputs)
    estimator.session.require_idle()
    _warnings.issue(estimator.run.warnings)
    return estimator.run
