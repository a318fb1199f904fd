"""The simulator's speed as ratios to Pallas's two interpret modes and to JAX's lowering, in one run."""

from functools import partial

import jax
import numpy as np
from jax.experimental.pallas import tpu as pltpu

import tpusim
from kernels.attention import attention
from kernels.lower import stablehlo_text
from kernels.matmul import matmul
from kernels.softmax import softmax
from tests.benchmarks.against_numpy import seconds
from tests.support import BF16, F32, Shape, normal

CASES = {
    "matmul 2048, blocks of 512": (partial(matmul, block=(512, 512, 512)), [(2048, 2048)] * 2, BF16),
    "matmul 1024, blocks of 128": (partial(matmul, block=(128, 128, 128)), [(1024, 1024)] * 2, BF16),
    "softmax 4096 by 4096": (partial(softmax, rows=64), [(4096, 4096)], F32),
    "attention, 8 heads of 2048": (partial(attention, queries=512, keys=512), [(8, 2048, 128)] * 3, BF16),
}


def best_in(context, function, args):
    with context:
        call = partial(jax.jit(partial(function)), *args)
        return min(seconds(call) for _ in range(4))


def estimate_over_lowering(depth):
    function, x = partial(matmul, block=(512, 1024, depth)), Shape((8192, 8192), BF16)
    jax.clear_caches()
    lowering = seconds(lambda: stablehlo_text(function, x, x))
    jax.clear_caches()
    return seconds(lambda: tpusim.estimate(function, x, x).time_us) / lowering


def main():
    ratios = []
    for name, (function, shapes, dtype) in CASES.items():
        args = jax.device_put([normal(shape, dtype) for shape in shapes])
        ours = best_in(tpusim.device(), function, args)
        modes = (pltpu.force_tpu_interpret_mode(), pltpu.force_tpu_interpret_mode(True))
        ratios.append([best_in(mode, function, args) / ours for mode in modes])
        print(
            "{:27} {:.3f} s, {:.1f} times TPU interpret mode, {:.1f} times interpret=True".format(
                name, ours, *ratios[-1]
            )
        )
    print("geometric means: {:.1f} and {:.1f}".format(*np.exp(np.log(ratios).mean(0))))
    cold = np.median([estimate_over_lowering(depth) for depth in (128, 256, 512, 1024)])
    print(f"a cold estimate of an 8192-cube matmul takes {cold:.1f} times JAX's lowering of it")


if __name__ == "__main__":
    main()
