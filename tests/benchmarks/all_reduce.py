"""How the host's cost grows with the slice: an all-reduce, axis by axis, timing only."""

import math
import resource
from functools import partial
from unittest import mock

import jax
from jax.sharding import PartitionSpec as P

import tpusim
from kernels.collectives import all_reduce
from tests.benchmarks.stopwatch import seconds_in
from tests.python.meshes import abstract_mesh
from tests.support import F32, Shape
from tpusim._kernel import LaunchOptions
from tpusim._native import Session

DEVICE, LINK_BYTES_PER_US = "v5p", 90e3
COLUMNS = 128
MIB = 1 << 20
#: The slice, and the MiB on each chip. Small slices get more, for a time that can be measured.
CASES = [((2, 2, 4), 2048), ((4, 8, 8), 256), ((16, 16, 16), 256)]


def formula_us(shape, size):
    """Each ring sends all but one part of what is left, to scatter it and again to gather it."""
    parts = (math.prod(shape[: axis + 1]) for axis in range(len(shape)))
    return (
        sum(2 * (length - 1) * size / part for length, part in zip(shape, parts, strict=True))
        / LINK_BYTES_PER_US
    )


def measure(shape, size, checks=True):
    """The run, and the seconds spent simulating, without JAX's tracing or the compiler."""
    axes = ("x", "y", "z")
    function = jax.shard_map(
        partial(all_reduce, axes=axes),
        mesh=abstract_mesh(shape, axes),
        in_specs=P(axes),
        out_specs=P(axes),
        check_vma=False,
    )

    def opened(options):
        options.native.checks = checks
        return Session(options.native, options.topology)

    x = Shape((math.prod(shape) * size // (4 * COLUMNS), COLUMNS), F32)
    with (
        seconds_in(Session, "launch") as seconds,
        mock.patch.object(LaunchOptions, "open_session", opened),
    ):
        run = tpusim.estimate(function, x, device=DEVICE, topology="x".join(map(str, shape)))
    return run, sum(seconds)


def main():
    first = None
    for shape, mib in CASES:
        run, seconds = measure(shape, mib * MIB)
        unchecked = measure(shape, mib * MIB, checks=False)[1]
        copies = sum(report.ici.copies for report in run.reports)
        first = first or seconds / copies
        print(
            f"{math.prod(shape):5} chips, {mib} MiB each: {copies:,} copies between chips, "
            f"{1e6 * seconds / copies:.1f} us of host time each, "
            f"{seconds / copies / first:.2f} of the smallest's; "
            f"the race check takes {1 - unchecked / seconds:.0%}; "
            f"{run.time_us / formula_us(shape, mib * MIB):.3f} of the formula's time; "
            f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB"
        )


if __name__ == "__main__":
    main()
