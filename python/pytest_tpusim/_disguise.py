"""Makes the CPU pass for a TPU in what tests catch and compare with.

What the devices say of themselves is the same as in any `tpusim.device` block.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax import lax
from jax._src import test_util
from jax._src.interpreters import mlir
from jax._src.pallas.mosaic import error_handling

import tpusim
from pytest_tpusim import _narrow_updates
from tpusim import _errors


class CompileError(tpusim.CompileError, error_handling.MosaicError, jax.errors.JaxRuntimeError):  # type: ignore[misc]
    """On a TPU, a refusal is one of JAX's two."""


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
    patches: list[Any] = [
        mock.patch.object(test_util, "device_under_test", lambda: "tpu"),
        mock.patch.object(_errors, "CompileError", CompileError),
        _with_rounded_dots(),
        _narrow_updates.in_place(),
    ]
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(patch)
        yield
