"""Makes the CPU pass for a TPU in what tests ask, catch and compare with.

JAX's own machinery must go on seeing a CPU, since that is what it compiles for. So the answer
depends on who asks.
"""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax import lax
from jax._src import test_util
from jax._src.interpreters import mlir
from jax._src.pallas.mosaic import error_handling, tpu_info

import tpusim
from tpusim import _errors


class CompileError(tpusim.CompileError, error_handling.MosaicError, jax.errors.JaxRuntimeError):  # type: ignore[misc]
    """On a TPU, a refusal is one of JAX's two."""


def _asked_by_machinery() -> bool:
    """Whether the caller of the function that calls this is part of JAX's core, or of tpusim."""
    module: str = sys._getframe(2).f_globals.get("__name__", "")
    return module != test_util.__name__ and module.startswith(("jax._src.", "jaxlib.", "tpusim."))


def _attribute(name: str, answer: Any) -> Any:
    usual = getattr(jax.Device, name)
    disguised = property(lambda device: usual.__get__(device) if _asked_by_machinery() else answer)
    return mock.patch.object(jax.Device, name, disguised)


def _with_tpu_backend(name: str) -> Any:
    usual: Callable[..., Any] = getattr(jax, name)

    def function(*args: Any, **kwargs: Any) -> Any:
        def real(value: Any) -> Any:
            return "cpu" if value == "tpu" else value

        return usual(*map(real, args), **{key: real(value) for key, value in kwargs.items()})

    return mock.patch.object(jax, name, function)


def _with_rounded_dots() -> Any:
    """Tests compare a kernel's dot with XLA's. By default a TPU rounds the f32 operands of both to bf16."""
    rules = mlir._platform_specific_lowerings["cpu"]
    usual = rules.get(lax.dot_general_p) or mlir._lowerings[lax.dot_general_p]
    to_bf16 = mlir.lower_fun(lambda x: lax.reduce_precision(x, 8, 7), multiple_results=False)

    def rule(ctx: Any, *operands: Any, **params: Any) -> Any:
        contracted, batch = params["dimension_numbers"]
        is_default = params["precision"] in (None, (lax.Precision.DEFAULT,) * 2)
        # A product with a vector is taken to stay off the MXU, as it does in a kernel.
        is_matrix = [
            np.prod(np.delete(aval.shape, [*contracted[side], *batch[side]])) > 1
            for side, aval in enumerate(ctx.avals_in)
        ]

        def rounded(operand: Any, aval: Any) -> Any:
            if not (is_default and all(is_matrix) and aval.dtype == np.float32):
                return operand
            return to_bf16(ctx.replace(avals_in=[aval], avals_out=[aval]), operand)[0]

        return usual.rule(ctx, *map(rounded, operands, ctx.avals_in), **params)

    return mock.patch.dict(rules, {lax.dot_general_p: dataclasses.replace(usual, rule=rule)})


@contextlib.contextmanager
def as_tpu() -> Iterator[None]:
    """As the chip of the enclosing `tpusim.device` block."""
    patches = [
        _attribute("platform", "tpu"),
        _attribute("device_kind", tpu_info.get_device_kind()),
        mock.patch.object(jax.Device, "num_cores", tpu_info.get_num_device_cores(), create=True),
        mock.patch.object(jax, "default_backend", lambda: "cpu" if _asked_by_machinery() else "tpu"),
        mock.patch.object(test_util, "device_under_test", lambda: "tpu"),
        mock.patch.object(_errors, "CompileError", CompileError),
        _with_rounded_dots(),
        *map(_with_tpu_backend, ("devices", "local_devices", "device_count", "local_device_count")),
    ]
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(patch)
        yield
