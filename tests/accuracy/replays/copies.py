"""Kernels that start their own copies between HBM and VMEM."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import ShapeDtypeStruct as Shape
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from tests.accuracy.measurements import Params
from tests.accuracy.replays.common import BF16, F32, IN_HBM, Prediction, Ref, body_us, estimate, whole_launch


def dma(p: Params, device: str) -> Prediction:
    count = p["copies"]

    def kernel(source: Ref, out: Ref, slots: Ref, sems: Ref) -> None:
        reads = p["direction"] == "hbm_to_vmem"
        ends = [(source.at[i], slots.at[i]) if reads else (slots.at[i], out.at[i]) for i in range(count)]
        copies = [pltpu.make_async_copy(*pair, sems.at[i]) for i, pair in enumerate(ends)]
        for batch in [copies] if p.get("issue") == "concurrent" else [[copy] for copy in copies]:
            for copy in batch:
                copy.start()
            for copy in batch:
                copy.wait()

    x = Shape((count, *p["shape"]), F32)
    scratch = [pltpu.VMEM(x.shape, F32), pltpu.SemaphoreType.DMA((count,))]
    call = pl.pallas_call(kernel, x, in_specs=[IN_HBM], out_specs=IN_HBM, scratch_shapes=scratch)
    report = estimate(call, x, device=device)
    return Prediction(body_us(report), hbm_bytes=whole_launch(report).hbm_bytes)


def pipeline(p: Params, device: str) -> Prediction:
    """One pass of 2x + 1 from HBM to HBM."""
    rows = p["tile_rows"]
    tiles = p["shape"][0] // rows
    fetches_ahead = p["schedule"] != "serial"
    stores_behind = p["schedule"] == "double_buffered_in_out"

    def kernel(x: Ref, out: Ref, inputs: Ref, outputs: Ref, fetched: Ref, stored: Ref) -> None:
        def fetch(i: Any) -> Any:
            return pltpu.make_async_copy(x.at[pl.ds(i * rows, rows)], inputs.at[i & 1], fetched.at[i & 1])

        def store(i: Any) -> Any:
            return pltpu.make_async_copy(outputs.at[i & 1], out.at[pl.ds(i * rows, rows)], stored.at[i & 1])

        if fetches_ahead:
            fetch(0).start()

        @pl.loop(0, tiles)
        def _(i: jax.Array) -> None:
            if not fetches_ahead:
                fetch(i).start()
            fetch(i).wait()
            if fetches_ahead:
                pl.when(i + 1 < tiles)(lambda: fetch(i + 1).start())
            if stores_behind:
                pl.when(i >= 2)(lambda: store(i - 2).wait())
            outputs[i & 1] = inputs[i & 1] * 2 + 1
            store(i).start()
            if not stores_behind:
                store(i).wait()

        for i in (tiles - 2, tiles - 1) if stores_behind else ():
            store(i).wait()

    x = Shape(tuple(p["shape"]), F32)
    scratch = [*[pltpu.VMEM((2, rows, 128), F32)] * 2, *[pltpu.SemaphoreType.DMA((2,))] * 2]
    call = pl.pallas_call(kernel, x, in_specs=[IN_HBM], out_specs=IN_HBM, scratch_shapes=scratch)
    return whole_launch(estimate(call, x, device=device))


def two_core_matmul(p: Params, device: str) -> Prediction:
    """Each core keeps its rows of the left operand, and streams the right one past them in blocks."""
    rows, depth, bn, panels = p["m"] // p["cores"], p["k"], p["bn"], p["lhs_panels"]
    blocks, panel_rows, dot_rows = p["n"] // bn, rows // panels, p["dot_rows"]

    def kernel(x: Ref, w: Ref, out: Ref, lhs: Ref, rhs: Ref, sums: Ref, *sems: Ref) -> None:
        first_row = pl.program_id(0) * rows

        def fetch_panel(i: int) -> Any:
            source = x.at[pl.ds(first_row + i * panel_rows, panel_rows)]
            return pltpu.make_async_copy(source, lhs.at[pl.ds(i * panel_rows, panel_rows)], sems[0].at[i])

        def fetch_block(j: int) -> Any:
            return pltpu.make_async_copy(w.at[:, pl.ds(j * bn, bn)], rhs.at[j % 2], sems[1].at[j % 2])

        def store(j: int, start: int = 0, count: int = rows) -> Any:
            target = out.at[pl.ds(first_row + start, count), pl.ds(j * bn, bn)]
            return pltpu.make_async_copy(sums.at[j % 2, pl.ds(start, count)], target, sems[2].at[j % 2])

        def multiply(j: int, start: int, count: int) -> None:
            @pl.loop(start // dot_rows, (start + count) // dot_rows)
            def _(i: jax.Array) -> None:
                part = pl.ds(pl.multiple_of(i * dot_rows, dot_rows), dot_rows)
                sums[j % 2, part] = jnp.dot(lhs[part], rhs[j % 2], preferred_element_type=F32)

        fetch_block(0).start()
        for i in range(1 if p["staged"] else panels):
            fetch_panel(i).start()
        stores: list[list[Any]] = []
        for j in range(blocks):
            fetch_block(j).wait()
            if j + 1 < blocks and (j > 0 or not p["staged"]):
                fetch_block(j + 1).start()
            for copy in stores[j - 2] if j >= 2 else ():
                copy.wait()
            in_parts = p["split_last"] and j == blocks - 1
            stores.append([])
            for i in range(panels):
                if j == 0:
                    fetch_panel(i).wait()
                    if p["staged"]:
                        (fetch_panel(i + 1) if i + 1 < panels else fetch_block(1)).start()
                if j == 0 or in_parts:
                    multiply(j, i * panel_rows, panel_rows)
                elif i == 0:
                    multiply(j, 0, rows)
                if in_parts or i == panels - 1:
                    stores[j].append(store(j, i * panel_rows, panel_rows) if in_parts else store(j))
                    stores[j][-1].start()
        for copy in stores[-2] + stores[-1]:
            copy.wait()

    call = pl.pallas_call(
        kernel,
        Shape((p["m"], p["n"]), F32),
        grid=(p["cores"],),
        in_specs=[IN_HBM, IN_HBM],
        out_specs=IN_HBM,
        scratch_shapes=[
            pltpu.VMEM((rows, depth), BF16),
            pltpu.VMEM((2, depth, bn), BF16),
            pltpu.VMEM((2, rows, bn), F32),
            *(pltpu.SemaphoreType.DMA((count,)) for count in (panels, 2, 2)),
        ],
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel",), vmem_limit_bytes=15 << 20),
    )
    x, w = Shape((p["m"], depth), BF16), Shape((depth, p["n"]), BF16)
    return whole_launch(estimate(call, x, w, device=device), 2 * p["m"] * depth * p["n"])
