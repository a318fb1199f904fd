"""The simulator's speed as ratios to NumPy's f32 matmul, on all cores, in the same run."""

import resource
import time
from functools import partial

import jax

import tpusim
from kernels.matmul import matmul
from tests.support import BF16, Shape, normal


def seconds(call):
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def best(call):
    return min(seconds(call) for _ in range(5))


def numpy_seconds(size):
    x = normal((size, size))
    return best(lambda: x @ x)


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    # The first estimate of the process, so it also pays for JAX's first trace and lowering.
    operand = Shape((8192, 8192), BF16)
    cold = {}
    before = peak_mib()
    for block in [(512, 1024, 1024), (128, 128, 128)]:
        cold[block] = seconds(lambda: tpusim.estimate(partial(matmul, block=block), operand, operand).time_us)  # noqa: B023
    grown = peak_mib() - before
    product = numpy_seconds(4096)
    for block, taken in cold.items():
        print(
            f"cold estimate, 8192 cubed in blocks of {block}: {taken:.3f} s, "
            f"{taken / product:.2f} of NumPy's 4096 cubed"
        )
    print(f"both estimates raised the peak memory by {grown:.0f} MiB; one operand is 128 MiB")

    x = jax.device_put(normal((2048, 2048), BF16))
    for device in ("v5e", "v6e"):
        with tpusim.device(device):
            ours = best(partial(jax.jit(partial(matmul, block=(512, 512, 512))), x, x))
        print(
            f"values, 2048 cubed on {device}: {ours:.3f} s, {numpy_seconds(2048) / ours:.2f} of NumPy's rate"
        )


if __name__ == "__main__":
    main()
