"""What a page and a trace of 262,144 grid steps cost, as ratios to timing the same launch."""

import resource
import tempfile
import time
from functools import partial
from pathlib import Path

from kernels.matmul import matmul
from tests.support import BF16, Shape, estimate


def measure(call):
    """The processor's seconds, and the MiB by which the peak memory grew."""
    start, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    call()
    return time.process_time() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) / 1024


def main():
    operand = Shape((8192, 8192), BF16)
    launch = partial(estimate, partial(matmul, block=(128, 128, 128)), operand, operand)
    report = launch()
    plain, _ = measure(launch)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file")
        for name, save in ("page", report.save_html), ("trace", report.save_trace):
            seconds, grown = measure(partial(save, path))
            print(
                f"{name} of 262,144 steps: {seconds / plain:.1f} times the estimate's {plain:.2f} s, "
                f"{path.stat().st_size / 1e6:.2f} MB, and {grown:.0f} MiB more peak memory"
            )


if __name__ == "__main__":
    main()
