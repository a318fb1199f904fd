"""Converts between floats and MXFP4, in the layout of published checkpoints."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tpusim import _native_mx
from tpusim._errors import InputError

BLOCK = 32
BLOCK_BYTES = BLOCK // 2


def check_layout(blocks: Any, scales: Any) -> None:
    """Checks the types and shapes of blocks and scales. They need only have a `dtype` and a `shape`."""
    for name, array in (("blocks", blocks), ("scales", scales)):
        if (found := getattr(array, "dtype", type(array))) != np.dtype(np.uint8):
            raise InputError(f"{name} must be uint8, not {found}")
    if not scales.shape or tuple(blocks.shape) != (*scales.shape, BLOCK_BYTES):
        raise InputError(
            f"blocks must be [..., n, {BLOCK_BYTES}] and scales [..., n], "
            f"not {list(blocks.shape)} and {list(scales.shape)}"
        )


def _float32_bits(x: np.ndarray) -> np.ndarray:
    """The values as bits of float32. Wider numbers are rounded to odd, which avoids double rounding."""
    if np.can_cast(x.dtype, np.float32):
        return np.ascontiguousarray(x, np.float32).view(np.uint32)
    if x.dtype.kind not in "fiu":
        raise InputError(f"only real numbers can be quantised, not {x.dtype}")
    x = np.ascontiguousarray(x, np.promote_types(x.dtype, np.float64))
    too_large = np.isfinite(x) & (np.abs(x) >= 2.0**128)
    if too_large.any():
        place = np.argwhere(too_large)[0].tolist()
        raise InputError(f"x{place} is {x[tuple(place)]}, which is beyond the range of float32")
    with np.errstate(over="ignore", under="ignore"):
        nearest = x.astype(np.float32)
    bits: np.ndarray = (nearest.view(np.uint32) - (np.abs(nearest) > np.abs(x))) | (nearest != x)
    return bits


def quantize(x: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Quantises along the last axis, whose length must be a multiple of 32.

    The scale of a block is 2^(floor(log2 largest) - 2), as OCP MX recommends. Elements round to
    nearest even and saturate. A block of zeros gets scale code 0, and one that holds a NaN or an
    infinity gets the NaN scale, 255.

    Returns:
        uint8 blocks [..., n, 16], with element 2i in the low half of byte i, and uint8 scales [..., n].
    """
    values = np.asarray(x)
    if values.ndim == 0 or values.shape[-1] % BLOCK:
        raise InputError(
            f"the last axis of x must be a multiple of {BLOCK} long, and x is {list(values.shape)}. "
            "Pad it with zeros, which change no other element and no dot product"
        )
    scales = np.empty((*values.shape[:-1], values.shape[-1] // BLOCK), np.uint8)
    blocks = np.empty((*scales.shape, BLOCK_BYTES), np.uint8)
    _native_mx.quantize(_float32_bits(values).ravel(), blocks.ravel(), scales.ravel())
    return blocks, scales


def dequantize(blocks: ArrayLike, scales: ArrayLike) -> np.ndarray:
    """The float32 values, [..., n * 32].

    They are exact, unless too large for float32 and so infinite. Scale code 255 makes a block NaN.
    """
    blocks, scales = np.asarray(blocks), np.asarray(scales)
    check_layout(blocks, scales)
    values = np.empty((*scales.shape[:-1], scales.shape[-1] * BLOCK), np.float32)
    _native_mx.dequantize(blocks.ravel(), scales.ravel(), values.ravel().view(np.uint32))
    return values
