"""Kernels on Pallas's automatic pipeline."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import ShapeDtypeStruct as Shape
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from tests.accuracy.measurements import Params
from tests.accuracy.replays.common import BF16, F32, Prediction, Ref, estimate, whole_launch


def _grid(p: Params) -> tuple[int, int, int]:
    return p["m"] // p["bm"], p["n"] // p["bn"], p["k"] // p["bk"]


def _ops(p: Params) -> int:
    return int(2 * p["m"] * p["n"] * p["k"])


def _clear_on_first_step(acc: Ref) -> None:
    @pl.when(pl.program_id(2) == 0)
    def _() -> None:
        acc[...] = jnp.zeros_like(acc)


def _is_last_step() -> jax.Array:
    return pl.program_id(2) == pl.num_programs(2) - 1


def matmul(p: Params, device: str) -> Prediction:
    """Sums in a scratch buffer, or in the output block itself if that is f32."""
    bm, bn, bk = p["bm"], p["bn"], p["bk"]
    in_place = p.get("kernel_out_dtype") == "f32"

    def kernel(x: Ref, w: Ref, out: Ref, *scratch: Ref) -> None:
        acc = out if in_place else scratch[0]
        _clear_on_first_step(acc)
        acc[...] += jnp.dot(x[...], w[...], preferred_element_type=F32)
        if not in_place:

            @pl.when(_is_last_step())
            def _() -> None:
                out[...] = acc[...].astype(BF16)

    call = pl.pallas_call(
        kernel,
        Shape((p["m"], p["n"]), F32 if in_place else BF16),
        grid=_grid(p),
        in_specs=[
            pl.BlockSpec((bm, bk), lambda i, j, k: (i, k)),
            pl.BlockSpec((bk, bn), lambda i, j, k: (k, j)),
        ],
        out_specs=pl.BlockSpec((bm, bn), lambda i, j, k: (i, j)),
        scratch_shapes=[] if in_place else [pltpu.VMEM((bm, bn), F32)],
    )
    x, w = Shape((p["m"], p["k"]), BF16), Shape((p["k"], p["n"]), BF16)
    return whole_launch(estimate(call, x, w, device=device), _ops(p))


def scale(p: Params, device: str) -> Prediction:
    def kernel(x: Ref, out: Ref) -> None:
        out[...] = x[...] * 2

    x = Shape((p["m"], p["n"]), BF16)
    block = pl.BlockSpec((p["bm"], p["bn"]), lambda i, j: (i, j))
    grid = (p["m"] // p["bm"], p["n"] // p["bn"])
    call = pl.pallas_call(kernel, x, grid=grid, in_specs=[block], out_specs=block)
    return whole_launch(estimate(call, x, device=device))


def swiglu(p: Params, device: str) -> Prediction:
    def kernel(x: Ref, gate: Ref, up: Ref, out: Ref) -> None:
        a, b = (jnp.dot(x[...], w[...], preferred_element_type=F32) for w in (gate, up))
        out[...] = (jax.nn.silu(a) * b).astype(BF16)

    weights = pl.BlockSpec((p["k"], p["bn"]), lambda i, j: (0, j))
    call = pl.pallas_call(
        kernel,
        Shape((p["m"], p["n"]), BF16),
        grid=(p["m"] // p["bm"], p["n"] // p["bn"]),
        in_specs=[pl.BlockSpec((p["bm"], p["k"]), lambda i, j: (i, 0)), weights, weights],
        out_specs=pl.BlockSpec((p["bm"], p["bn"]), lambda i, j: (i, j)),
    )
    x, w = Shape((p["m"], p["k"]), BF16), Shape((p["k"], p["n"]), BF16)
    return whole_launch(estimate(call, x, w, w, device=device), 2 * _ops(p))


def quantised_matmul(p: Params, device: str) -> Prediction:
    """bf16 activations by int8 weights, stored [n, k], with a scale for each output column."""
    bm, bn, bk = p["bm"], p["bn"], p["bk"]
    contract_last = (((1,), (1,)), ((), ()))

    def in_bf16(x: Ref, w: Ref, w_scale: Ref, _: Ref, out: Ref, acc: Ref) -> None:
        _clear_on_first_step(acc)
        acc[...] += jax.lax.dot_general(x[...], w[...], contract_last, preferred_element_type=F32)

        @pl.when(_is_last_step())
        def _() -> None:
            out[...] = (acc[...] * w_scale[...]).astype(BF16)

    def in_int8(x: Ref, w: Ref, w_scale: Ref, largest: Ref, out: Ref, codes: Ref, x_scale: Ref) -> None:
        @pl.when(pl.program_id(1) == 0)
        def _() -> None:
            x_scale[...] = largest[...].T / 127
            codes[...] = jnp.round(x[...] / x_scale[...]).astype(jnp.int8)

        sums = jax.lax.dot_general(codes[...], w[...], contract_last, preferred_element_type=jnp.int32)
        out[...] = (sums.astype(F32) * w_scale[...] * x_scale[...]).astype(BF16)

    quantises = p["compute_lhs_dtype"] == "int8"
    if quantises and bk != p["k"]:
        raise ValueError("the int8 kernel takes the whole depth in one block")
    call = pl.pallas_call(
        in_int8 if quantises else in_bf16,
        Shape((p["m"], p["n"]), BF16),
        grid=_grid(p),
        in_specs=[
            pl.BlockSpec((bm, bk), lambda i, j, k: (i, k)),
            pl.BlockSpec((bn, bk), lambda i, j, k: (j, k)),
            pl.BlockSpec((1, bn), lambda i, j, k: (0, j)),
            pl.BlockSpec((1, bm), lambda i, j, k: (0, i)),
        ],
        out_specs=pl.BlockSpec((bm, bn), lambda i, j, k: (i, j)),
        scratch_shapes=(
            [pltpu.VMEM((bm, bk), jnp.int8), pltpu.VMEM((bm, 1), F32)]
            if quantises
            else [pltpu.VMEM((bm, bn), F32)]
        ),
        compiler_params=pltpu.CompilerParams(vmem_limit_bytes=96 << 20),
    )
    x, w = Shape((p["m"], p["k"]), BF16), Shape((p["n"], p["k"]), jnp.int8)
    scales = Shape((1, p["n"]), F32), Shape((1, p["m"]), F32)
    # The roofline's peak is that of bf16, which int8 doubles.
    return whole_launch(estimate(call, x, w, *scales, device=device), _ops(p) / (2 if quantises else 1))
