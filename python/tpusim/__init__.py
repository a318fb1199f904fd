"""Runs Pallas TPU kernels on a simulated TPU.

with tpusim.device("v5e") as tpu:
    y = jax.jit(f)(x, w)
print(tpu.reports[0])

run = tpusim.estimate(f, x, w, device="v6e")
"""

from tpusim import mx
from tpusim._device import device
from tpusim._errors import CompileError, Error, InputError, KernelFault, UnsupportedError
from tpusim._estimate import estimate
from tpusim._page import compare
from tpusim._report import Report, Run
from tpusim._sweep.run import sweep
from tpusim._sweep.table import Sweep, SweepRow

__all__ = [
    "CompileError",
    "Error",
    "InputError",
    "KernelFault",
    "Report",
    "Run",
    "Sweep",
    "SweepRow",
    "UnsupportedError",
    "compare",
    "device",
    "estimate",
    "mx",
    "sweep",
]
