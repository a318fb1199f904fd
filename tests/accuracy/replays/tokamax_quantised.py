"""Tokamax's operations on fp8 and fp4, and their bf16 controls. They need `tokamax` 0.0.18."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
import qwix
from jax import ShapeDtypeStruct as Shape
from tokamax._src import quantization
from tokamax._src.ops.batched_rpa.kernel import configs as paged_configs
from tokamax._src.ops.batched_rpa.kernel import wrapper as paged
from tokamax._src.ops.grouped_lowrank_proj import pallas_mosaic_tpu as projection
from tokamax._src.ops.ragged_dot import pallas_mosaic_tpu as first
from tokamax._src.ops.ragged_dot import pallas_mosaic_tpu_v2 as second

import tpusim
from tests.accuracy.measurements import Params
from tests.accuracy.replays.common import BF16, F32, RAISED_VMEM_LIMIT, Prediction, changed

FP8 = jnp.float8_e4m3fn
MEGACORES = ("v4", "v5p")


def _whole_operation(
    function: Callable[..., Any], *args: Any, device: str, ops: float, in_fp8: bool
) -> Prediction:
    """Tokamax times the whole jitted operation, so XLA's work around the kernels is simulated too."""
    profile = tpusim.profile(function, *args, device=device)
    moved = sum(operation.hbm_bytes for operation in profile.operations)
    return Prediction(
        profile.time_us, ops, moved, cores=2 if profile.device in MEGACORES else 1, in_fp8=in_fp8
    )


def _main_kernel(
    function: Callable[..., Any], *args: Any, device: str, ops: float, in_fp8: bool
) -> Prediction:
    """For a source that gives the latency of the kernel, without the small ones that prepare its tables."""
    report = max(tpusim.estimate(function, *args, device=device).reports, key=lambda report: report.cycles)
    return Prediction(report.time_us, ops, report.hbm.read_bytes + report.hbm.written_bytes, in_fp8=in_fp8)


def _grouped_matmul(operation: Callable[..., Any], p: Params, device: str) -> Prediction:
    groups, m, k, n = (p[key] for key in ("groups", "m", "k", "n"))
    if p["group_sizes"] == "equal":
        sizes = np.full(groups, m // groups)
    else:
        sizes = np.bincount(np.random.default_rng(0).choice(groups, m), minlength=groups)

    def function(rows: Any, weights: Any, scales: Any, sizes: Any) -> Any:
        if "quantise_lhs" in p:
            rows = quantization.AsQArray(rows, jnp.dtype(p["quantise_lhs"]))
        if "rhs_block" in p:
            weights = qwix.QArray(weights, scales)
        options = {
            "zero_initialize": p.get("zero_initialize", False),
            "fuse_gateup_activation": p.get("gate"),
        }
        return operation(rows, weights, group_sizes=sizes, preferred_element_type=BF16, **options)

    weights = Shape((groups, k, n), jnp.dtype(p["rhs_dtype"]))
    scales = Shape((groups, k // p.get("rhs_block", k), n), BF16)
    args = Shape((m, k), BF16), weights, scales, sizes.astype(np.int32)
    return _whole_operation(function, *args, device=device, ops=2 * m * k * n, in_fp8="quantise_lhs" in p)


def first_grouped_matmul(p: Params, device: str) -> Prediction:
    """XLA quantises the rows and makes the groups' metadata ahead of this kernel."""
    with changed(device, RAISED_VMEM_LIMIT) as path:
        return _grouped_matmul(first.PallasMosaicTpuRaggedDot(config=first.Config(**p["config"])), p, path)


def second_grouped_matmul(p: Params, device: str) -> Prediction:
    return _grouped_matmul(second.PallasMosaicTpuV2RaggedDot(config=second.Config(**p["config"])), p, device)


def _paged_prefill(replay: Callable[..., Prediction], p: Params, device: str) -> Prediction:
    sequences, width = p["seqs"], p["head_dim"]
    tokens, pages = sequences * p["q_len"], sequences * math.ceil(p["kv_len"] / p["page_size"])
    function = functools.partial(
        paged.ragged_paged_attention,
        prefill_block_sizes=paged_configs.BlockSizes(p["bq"], p["bq_compute"], p["bkv"], p["batch"]),
        decode_block_sizes=paged_configs.BlockSizes(1, 1, p["bkv"], p["decode_batch"]),
        **({"q_scale": 1.0, "quantize_p": True} if p.get("fp8_matmuls") else {}),
    )
    new = Shape((tokens, p["kv_heads"], width), FP8)
    cache = Shape(paged.get_kv_cache_shape(pages, p["page_size"], p["kv_heads"], width, FP8), FP8)
    lengths, starts = np.full(sequences, p["kv_len"]), np.arange(sequences + 1) * p["q_len"]
    tables = [np.int32(table) for table in (lengths, np.arange(pages), starts, [0, 0, sequences])]
    args = Shape((tokens, p["q_heads"], width), BF16), new, new, cache, *tables
    pairs = p["q_heads"] * tokens * (p["kv_len"] - p["q_len"] / 2)
    return replay(function, *args, device=device, ops=4 * pairs * width, in_fp8=p.get("fp8_matmuls", False))


paged_prefill = functools.partial(_paged_prefill, _whole_operation)
paged_prefill_kernel = functools.partial(_paged_prefill, _main_kernel)


def low_rank_projection(p: Params, device: str) -> Prediction:
    operation = projection.PallasTpuGroupedLowrankProj(config=projection.Config(**p["config"]))
    depth, columns = p["weights"]
    args = (
        Shape((p["tokens"], p["heads"], p["head_dim"]), BF16),
        np.random.default_rng(0).integers(p["positions"], size=p["tokens"], dtype=np.int32),
        Shape((p["positions"], p["rotary_dim"]), F32),
        Shape((depth, columns), FP8),
        Shape((columns,), F32),
    )
    function = functools.partial(operation, inverse=True, quantize_activations=True)
    return _whole_operation(
        function, *args, device=device, ops=2 * p["tokens"] * depth * columns, in_fp8=True
    )
