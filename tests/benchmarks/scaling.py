"""How the host's time and memory grow with the grid, the block and the launches.

Each case has a process of its own, for its peak memory.
"""

import concurrent.futures
import multiprocessing
import re
import time
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp

import tpusim
from kernels.matmul import matmul
from kernels.softmax import softmax
from tests.support import BF16, F32, Shape, on_vmem

LAUNCHES = 1000


def mib(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def cost_of(call):
    """Seconds, and the MiB by which the peak passes what the process held before."""
    Path("/proc/self/clear_refs").write_text("5")
    before, start = mib("VmRSS"), time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start, mib("VmHWM") - before


def warm_up():
    with tpusim.device():
        jax.jit(on_vmem(jnp.exp))(jnp.ones((8, 128)))


def grid_with_values(scale):
    x = jnp.ones((scale * 4096, 2048), F32).block_until_ready()
    with tpusim.device():
        return cost_of(lambda: jax.jit(partial(softmax, rows=64))(x))


def grid_timed(scale):
    x, w = Shape((scale * 4096, 4096), BF16), Shape((4096, 4096), BF16)
    return cost_of(lambda: tpusim.estimate(partial(matmul, block=(128, 128, 128)), x, w).time_us)


def block_timed(scale):
    x, w = Shape((scale * 256, 1024), BF16), Shape((1024, 1024), BF16)
    function = partial(matmul, block=(scale * 256, 1024, 1024))
    return cost_of(lambda: tpusim.estimate(function, x, w, device="v6e").time_us)


def launches(in_one_block):
    """The MiB that the process gains from the hundredth launch on."""
    x, function = jnp.ones((512, 1024), F32), jax.jit(partial(softmax, rows=64))

    def launch(count):
        for _ in range(1 if in_one_block else count):
            with tpusim.device() as tpu:
                for _ in range(count if in_one_block else 1):
                    function(x).block_until_ready()
        return tpu

    launch(100)
    before = mib("VmRSS")
    kept = launch(LAUNCHES)
    assert len(kept.reports) == (LAUNCHES if in_one_block else 1)
    return mib("VmRSS") - before


def alone(function, argument):
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context, initializer=warm_up) as pool:
        return pool.submit(function, argument).result()


def main():
    for case in (grid_with_values, grid_timed, block_timed):
        (seconds, memory), (more_seconds, more_memory) = alone(case, 1), alone(case, 10)
        print(
            f"{case.__name__:17} at ten times the size: {more_seconds / seconds:.1f} times the time; "
            f"{memory:.0f} MiB, then {more_memory:.0f}"
        )
    print(f"{LAUNCHES} launches, a block each: {alone(launches, False):+.1f} MiB")
    print(f"{LAUNCHES} launches in one block, which keeps their reports: {alone(launches, True):+.1f} MiB")


if __name__ == "__main__":
    main()
