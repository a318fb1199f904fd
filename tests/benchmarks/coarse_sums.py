"""What the chip's own fp8 sums cost on 7x, as a ratio to sums in f32 in the same run."""

from functools import partial

import jax
import jax.numpy as jnp

import tpusim
from kernels.matmul import matmul
from tests.benchmarks.against_numpy import best
from tests.support import normal


def main():
    for size, block in [(2048, 512), (1024, 128)]:
        x, seconds = jax.device_put(normal((size, size), jnp.float8_e4m3fn)), {}
        for numerics in ("fast", "auto"):
            with tpusim.device("7x", mxu_numerics=numerics):
                seconds[numerics] = best(partial(jax.jit(partial(matmul, block=(block,) * 3)), x, x))
        print(
            f"fp8, {size} cubed in blocks of {block}: {seconds['auto'] / seconds['fast']:.1f} times as long"
        )


if __name__ == "__main__":
    main()
