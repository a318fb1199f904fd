"""The golden kernels. Expected values come from `reference`, and never from the simulator."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
import numpy as np

from kernels.attention import attention
from kernels.matmul import matmul
from kernels.softmax import softmax
from tests.support import BF16, normal, whole, wide


@dataclass(frozen=True)
class Case:
    function: Callable
    inputs: tuple
    reference: Callable
    tolerance: tuple = ()  # Flags of `run-kernel`. With none, the bits must be equal.


def softmax_reference(x):
    weights = np.exp(wide(x) - wide(x).max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def matmul_reference(x, w):
    return wide(x) @ wide(w)


CASES = {
    "matmul": Case(
        partial(matmul, block=(16, 128, 128)),
        (whole((20, 256), BF16), whole((256, 128), BF16)),
        matmul_reference,
    ),
    "matmul_int4": Case(
        partial(matmul, block=(8, 128, 64)),
        (whole((8, 64), BF16), whole((64, 128), jnp.int4, -8, 8)),
        matmul_reference,
    ),
    "softmax": Case(partial(softmax, rows=8), (normal((12, 130)),), softmax_reference, ("--rtol", "2e-6")),
    "attention": Case(
        partial(attention, queries=8, keys=16),
        (normal((1, 8, 64), BF16), normal((1, 32, 64), BF16, seed=1), normal((1, 32, 64), BF16, seed=2)),
        lambda q, k, v: softmax_reference(wide(q) @ wide(k).swapaxes(1, 2) / 8) @ wide(v),
        ("--atol", "0.01"),  # The kernel rounds its weights to bf16.
    ),
}
