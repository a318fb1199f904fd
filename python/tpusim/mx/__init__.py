"""MXFP4: the format, kernels that multiply it, and when its scales may move across a dot product.

blocks, scales = mx.quantize(w)  # or mx.load(checkpoint, name)
y = mx.matmul(x, mx.pack(blocks, scales))  # x @ w.T, on a TPU or in tpusim.device
"""

from tpusim.mx._checkpoint import load, weight_names
from tpusim.mx._condition import Counterexample, block_dot, find_counterexample, hoist_is_safe
from tpusim.mx._format import dequantize, quantize
from tpusim.mx._kernels import grouped_matmul, matmul
from tpusim.mx._packing import Weights, pack

__all__ = [
    "Counterexample",
    "Weights",
    "block_dot",
    "dequantize",
    "find_counterexample",
    "grouped_matmul",
    "hoist_is_safe",
    "load",
    "matmul",
    "pack",
    "quantize",
    "weight_names",
]
