"""Runs Pallas TPU kernels on a simulated TPU.

with tpusim.device("v5e") as tpu:
    y = jax.jit(f)(x, w)
print(tpu.reports[0])

run = tpusim.estimate(f, x, w, device="v6e")
"""

import importlib.metadata

# `_jax` comes first, so that it can warn of a JAX that the others fail on.
from tpusim import _jax, mpmd, mx  # noqa: F401
from tpusim._device import device
from tpusim._errors import CompileError, Error, InputError, KernelFault, KernelWarning, UnsupportedError
from tpusim._estimate import estimate
from tpusim._page import compare
from tpusim._report import Report, Run
from tpusim._sweep.run import sweep
from tpusim._sweep.table import Sweep, SweepRow

__version__ = importlib.metadata.version("tpusim")

__all__ = [
    "CompileError",
    "Error",
    "InputError",
    "KernelFault",
    "KernelWarning",
    "Report",
    "Run",
    "Sweep",
    "SweepRow",
    "UnsupportedError",
    "compare",
    "device",
    "estimate",
    "mpmd",
    "mx",
    "sweep",
]
