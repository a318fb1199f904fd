"""Runs the dots outside kernels on the simulated chip.

Tests compare a kernel's dot with XLA's, often bit for bit. On a TPU both round and sum on the same MXU.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax import lax
from jax._src import core
from jax._src.interpreters import mlir

from tpusim import _native, _program
from tpusim._errors import UnsupportedError
from tpusim._jax import callbacks, programs
from tpusim._jax.route import LoweringRoute
from tpusim._kernel import LaunchOptions, Target


@functools.lru_cache(maxsize=256)
def _compiled(
    target: Target, operands: tuple[jax.ShapeDtypeStruct, ...], params: tuple[tuple[str, Any], ...]
) -> tuple[_native.Program, Any]:
    dot = functools.partial(lax.dot_general, **dict(params))
    # The dot may be one device's part under `shard_map`, and is compiled for one chip.
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())), core.eval_context():
        lowered = programs.lower(dot, operands, LoweringRoute(target, ""))
    text = lowered.text(is_generic=True)
    return _native.compile_program(text, target.compile_options(), "", [0], lambda *_: None), lowered.results


def on_the_chip(target: Target, options: LaunchOptions) -> Any:
    """Replaces JAX's CPU lowering of a dot, except for partitioned dots and types that a TPU lacks."""
    rules = mlir._platform_specific_lowerings["cpu"]
    usual = rules.get(lax.dot_general_p) or mlir._lowerings[lax.dot_general_p]

    def rule(ctx: Any, *operands: Any, **params: Any) -> Any:
        avals = (*ctx.avals_in, *ctx.avals_out)
        if not callbacks.runs_on_each_host_device(ctx) or not all(
            core.is_constant_shape(aval.shape) and aval.size for aval in avals
        ):
            return usual.rule(ctx, *operands, **params)
        shapes = tuple(jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in ctx.avals_in)
        own = {name: params[name] for name in ("dimension_numbers", "precision", "preferred_element_type")}
        try:
            program, result = _compiled(target, shapes, tuple(own.items()))
        except UnsupportedError:
            return usual.rule(ctx, *operands, **params)

        def multiply(*arrays: np.ndarray) -> list[np.ndarray]:
            inputs = _program.named_leaves([*map(np.asarray, arrays)])
            return [_program.run(program, inputs, result, options, with_values=True)[1]]

        return callbacks.call_back(ctx, multiply, operands, has_side_effect=False)

    return mock.patch.dict(rules, {lax.dot_general_p: dataclasses.replace(usual, rule=rule)})
