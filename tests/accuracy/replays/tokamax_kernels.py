"""The kernels of `tokamax` 0.0.12, called with the configuration that each row records."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import ShapeDtypeStruct as Shape
from tokamax._src.ops.experimental.tpu.splash_attention import splash_attention_kernel as splash
from tokamax._src.ops.experimental.tpu.splash_attention import splash_attention_mask as masks
from tokamax._src.ops.linear_softmax_cross_entropy_loss import pallas_mosaic_tpu_kernel as loss
from tokamax._src.ops.ragged_dot import pallas_mosaic_tpu_kernel as ragged

from tests.accuracy.measurements import Params
from tests.accuracy.replays.common import (
    BF16,
    DTYPES,
    RAISED_VMEM_LIMIT,
    Prediction,
    changed,
    estimate,
    whole_launch,
)


def _time(function: Any, *args: Any, device: str, ops: float) -> Prediction:
    with changed(device, RAISED_VMEM_LIMIT) as path:
        return whole_launch(estimate(function, *args, device=path), ops)


def attention(p: Params, device: str) -> Prediction:
    """The splash kernel alone, on operands whose heads already lie ahead of the sequence."""
    seq = p["seq"]
    config = dataclasses.replace(
        splash.SplashConfig.get_default(),
        **{key: p[key] for key in ("block_q", "block_kv", "block_kv_compute", "use_base2_exp") if key in p},
        **{key: splash.QKVLayout[p[key]] for key in ("q_layout", "k_layout", "v_layout") if key in p},
    )
    mask = masks.CausalMask((seq, seq)) if p["causal"] else masks.FullMask((seq, seq))
    kernel = splash.make_splash_mha(mask, config=config, q_seq_shards=1, downcast_smem_data=False)
    q, k, v = (
        Shape((p["batch"], p[heads], seq, p[width]), BF16)
        for heads, width in (("q_heads", "head_dim"), ("kv_heads", "head_dim"), ("kv_heads", "v_head_dim"))
    )
    pairs = p["batch"] * p["q_heads"] * seq * seq / (2 if p["causal"] else 1)
    return _time(jax.vmap(kernel), q, k, v, device=device, ops=2 * pairs * (p["head_dim"] + p["v_head_dim"]))


def _group_sizes(sizes: Any) -> np.ndarray:
    if isinstance(sizes, dict):
        draws = np.random.default_rng(0).choice(sizes["num_groups"], sizes["total_size"])
        sizes = np.bincount(draws, minlength=sizes["num_groups"])
    return np.asarray(sizes, np.int32)


def grouped_matmul(p: Params, device: str) -> Prediction:
    options = {
        "precision": (jax.lax.Precision.DEFAULT,) * 2,
        "out_dtype": jnp.dtype(p["preferred_element_type"] or BF16),
        "tiling": (p["tile_m"], p["tile_k"], p["tile_n"]),
        "input_buffer_count": p["input_buffer_count"],
    }
    transposed = p["variant"] == "gmm_transposed_rhs"

    def function(lhs: jax.Array, rhs: jax.Array, sizes: jax.Array) -> Any:
        if p["variant"] == "tgmm":
            return ragged.tgmm(lhs.T, rhs, sizes, combine_scopes=p["combine_scopes"], **options)
        return ragged.gmm(lhs, rhs, sizes, transpose_rhs=transposed, **options)

    lhs, rhs = (Shape(tuple(p[key]), BF16) for key in ("lhs", "rhs"))
    ops = 2 * lhs.size * rhs.shape[-2 if transposed else -1]
    return _time(function, lhs, rhs, _group_sizes(p["group_sizes"]), device=device, ops=ops)


def cross_entropy(p: Params, device: str) -> Prediction:
    function = functools.partial(
        loss.linear_softmax_cross_entropy_loss_fwd_pallas_mosaic_tpu,
        **{key: p[key] for key in ("b_block_size", "h_block_size", "v_block_size", "reduction")},
    )
    x = Shape((p["batch"], p["hidden"]), DTYPES[p["x_dtype"]])
    w = Shape((p["hidden"], p["vocab"]), DTYPES[p["w_dtype"]])
    return _time(function, x, Shape((p["batch"],), jnp.int32), w, device=device, ops=2 * x.size * p["vocab"])
