"""Several chips and cores with values, on all the host's cores against one of them."""

import os
from functools import partial

import jax
import numpy as np

import tpusim
from kernels.collective_matmul import all_gather_matmul
from kernels.matmul import matmul
from tests.benchmarks.against_numpy import best
from tests.python.meshes import over
from tests.support import BF16, normal

CHIPS = 8


def on_cores(cores, call):
    """Every thread of the process moves, because XLA's threads make the launches."""
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cores)
    return best(call)


def main():
    jax.config.update("jax_num_cpu_devices", CHIPS)
    tiled = partial(matmul, block=(512, 512, 512))
    rows, weights = normal((CHIPS * 512, 1024), BF16), normal((CHIPS * 1024, 1024), BF16)
    square = normal((2048, 2048), BF16)
    cases = {
        "eight chips, a matmul each": ("v5e", over(range(CHIPS), tiled), rows, weights),
        "eight chips, an all-gather matmul": (
            "v5e",
            over(range(CHIPS), partial(all_gather_matmul, axis="x")),
            rows[: CHIPS * 256],
            weights,
        ),
        "both cores of a megacore": ("v5p", tiled, square, square),
    }
    cores = os.sched_getaffinity(0)
    ratios = []
    for name, (device, function, *args) in cases.items():
        with tpusim.device(device):
            call = partial(jax.jit(function), *jax.device_put(args))
            ratios.append(on_cores({min(cores)}, call) / on_cores(cores, call))
        print(f"{name:34} {ratios[-1]:.2f} times as fast on {len(cores)} cores as on one")
    print(f"mean {np.mean(ratios):.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
