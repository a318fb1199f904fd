"""`tpusim.estimate`: walks a function's jaxpr, and times each kernel that it meets.

Nothing is computed unless it steers: a kernel's branches or addresses, or a host branch around one.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from tpusim import _jax_internals as internals
from tpusim._errors import InputError, UnsupportedError
from tpusim._kernel import Kernel, KernelCall, LaunchOptions, Target, compile_kernel
from tpusim._lazy import Lazy, Unknown
from tpusim._report import Run

#: The primitives that only call a jaxpr, and the parameter that holds it.
_CALLS = {
    "jit": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "checkpoint": "jaxpr",
    "remat2": "jaxpr",
}


class _Recorder:
    """The route on which kernels are only lowered. One per target keeps JAX's caches useful."""

    def __init__(self, target: Target) -> None:
        self.target = target

    def accept(self, call: KernelCall) -> NoReturn:
        raise _Lowered(call)


class _Lowered(BaseException):
    """Carries a kernel out of JAX, which has no more to do once it has one."""

    def __init__(self, call: KernelCall) -> None:
        self.call = call


_recorder_for = functools.cache(_Recorder)


def _has_kernel(equation: internals.Equation) -> bool:
    if equation.primitive in internals.KERNEL_PRIMITIVES:
        return not equation.params["interpret"]
    return any(
        _has_kernel(inner) for jaxpr in internals.jaxprs_in_params(equation.params) for inner in jaxpr.eqns
    )


def _force(value: Lazy, purpose: str) -> Any:
    try:
        return value.force()
    except Unknown as unknown:
        raise InputError(
            f"{unknown} steers {purpose}, so the cycles depend on its values: "
            "pass an array, not a ShapeDtypeStruct"
        ) from None


def _as_operand(value: Any) -> np.ndarray:
    """As Pallas passes it: a key as its words, and booleans as int32."""
    array = jnp.asarray(value)
    if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    return np.asarray(array, np.int32 if array.dtype == bool else None)


class _Estimator:
    def __init__(self, target: Target, options: LaunchOptions) -> None:
        self._target = target
        self._options = options
        self._kernels: dict[internals.Equation, Kernel] = {}
        self.run = Run()

    def call(self, function: Any, arguments: Sequence[Lazy]) -> list[Lazy]:
        """`function` is a jaxpr, closed or not."""
        jaxpr = getattr(function, "jaxpr", function)
        values = dict(zip(jaxpr.invars, arguments, strict=True))
        values.update(zip(jaxpr.constvars, map(Lazy.known, getattr(function, "consts", ())), strict=True))

        def read(atom: Any) -> Lazy:
            return Lazy.known(atom.val) if isinstance(atom, internals.Literal) else values[atom]

        for equation in jaxpr.eqns:
            values.update(
                zip(equation.outvars, self._apply(equation, [*map(read, equation.invars)]), strict=True)
            )
        return [*map(read, jaxpr.outvars)]

    def _apply(self, equation: internals.Equation, inputs: list[Lazy]) -> list[Lazy]:
        name = equation.primitive.name
        if name in _CALLS:  # Even without a kernel: a result may depend on the known inputs alone.
            return self.call(equation.params[_CALLS[name]], inputs)
        if not _has_kernel(equation):
            return Lazy.results_of(functools.partial(internals.bind, equation), inputs, len(equation.outvars))
        if equation.primitive in internals.KERNEL_PRIMITIVES:
            return self._launch(equation, inputs)
        if name == "run_state":
            return self.call(internals.without_refs(equation), inputs)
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

    def _compile(self, equation: internals.Equation) -> Kernel:
        alone = jax.jit(functools.partial(internals.bind, equation))
        try:
            alone.trace(*(atom.aval for atom in equation.invars)).lower(lowering_platforms=("tpu",))
        except _Lowered as lowered:
            call = lowered.call
        else:
            raise UnsupportedError(f"this `{equation.primitive.name}` does not lower to a TPU kernel")
        return compile_kernel(call, self._target)

    def _launch(self, equation: internals.Equation, inputs: list[Lazy]) -> list[Lazy]:
        if equation not in self._kernels:
            self._kernels[equation] = self._compile(equation)
        kernel = self._kernels[equation]
        operands = [
            _as_operand(_force(value, f"a kernel, as its operand {i}")) if steers else None
            for i, (value, steers) in enumerate(zip(inputs, kernel.steering, strict=True))
        ]
        self.run.reports.append(kernel.time(operands, self._options))

        def compute(*values: Any) -> list[np.ndarray]:
            results, _ = kernel.run([*map(_as_operand, values)], self._options)
            avals: list[Any] = [var.aval for var in equation.outvars]
            return [result.astype(aval.dtype) for result, aval in zip(results, avals, strict=True)]

        return Lazy.results_of(compute, inputs, len(equation.outvars))

    def _scan(
        self,
        inputs: list[Lazy],
        *,
        jaxpr: Any,
        length: int,
        num_consts: int,
        num_carry: int,
        reverse: bool,
        **_: Any,
    ) -> list[Lazy]:
        split = num_consts + num_carry
        consts, carry, xs = inputs[:num_consts], inputs[num_consts:split], inputs[split:]
        rows = {}
        for step in reversed(range(length)) if reverse else range(length):
            slices = [Lazy.of(lambda x, step=step: x[step], x) for x in xs]
            results = self.call(jaxpr, consts + carry + slices)
            carry, rows[step] = results[:num_carry], results[num_carry:]

        def stack(position: int, aval: Any) -> Lazy:
            column = [rows[step][position] for step in range(length)]
            return Lazy.of(lambda *ys: jnp.asarray(ys, aval.dtype).reshape(length, *aval.shape), *column)

        return carry + [stack(position, aval) for position, aval in enumerate(jaxpr.out_avals[num_carry:])]

    def _while(
        self, inputs: list[Lazy], *, cond_jaxpr: Any, body_jaxpr: Any, cond_nconsts: int, body_nconsts: int
    ) -> list[Lazy]:
        split = cond_nconsts + body_nconsts
        cond_consts, body_consts, carry = inputs[:cond_nconsts], inputs[cond_nconsts:split], inputs[split:]
        if cond_jaxpr.out_avals[0].shape:
            raise UnsupportedError("tpusim.estimate does not support kernels inside a vmapped while loop yet")
        while _force(self.call(cond_jaxpr, cond_consts + carry)[0], "a loop around a kernel"):
            carry = self.call(body_jaxpr, body_consts + carry)
        return carry

    def _cond(self, inputs: list[Lazy], *, branches: Sequence[Any], **params: Any) -> list[Lazy]:
        if platforms := params.get("branches_platforms"):  # Of `lax.platform_dependent`; None is its default.
            index = next(i for i, names in enumerate(platforms) if names is None or "tpu" in names)
        else:
            index = int(np.clip(_force(inputs[0], "a branch around a kernel"), 0, len(branches) - 1))
        return self.call(branches[index], inputs[1:])


def estimate(
    function: Callable[..., Any],
    *args: Any,
    device: str | os.PathLike[str] = "v5e",
    compat: str = "on",
    layouts: str = "mosaic",
    passes: str = "",
    mxu_numerics: str = "fast",
    max_cycles: int | None = None,
) -> Run:
    """Counts the cycles of the kernels in `function(*args)`, without computing their values.

    Args:
        function: Anything that `jax.jit` takes.
        *args: Arrays, or a `jax.ShapeDtypeStruct` for any whose values steer no branch or address.
        device, compat, layouts, passes, mxu_numerics, max_cycles: As for `tpusim.device`.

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
    estimator = _Estimator(target, LaunchOptions(mxu_numerics, max_cycles))
    with internals.routed_to(_recorder_for(target)):
        estimator.call(internals.as_jit_runs(jax.make_jaxpr(function)(*args)), inputs)
    return estimator.run
