"""Runs Pallas TPU kernels on a simulated TPU.

with tpusim.device("v5e") as tpu:
    y = jax.jit(f)(x, w)
print(tpu.reports[0])

run = tpusim.estimate(f, x, w, device="v6e")
print(tpusim.profile(step, weights, tokens))  # a whole JAX program
"""

import importlib.metadata

# `_jax` comes first, so that it can warn of a JAX that the others fail on.
from tpusim import _jax, mpmd, mx  # noqa: F401
from tpusim._compile import CompiledKernel, PassCheck, check_passes, compile
from tpusim._device import device
from tpusim._errors import CompileError, Error, InputError, KernelFault, KernelWarning, UnsupportedError
from tpusim._estimate import estimate
from tpusim._inspection import Hit
from tpusim._page import compare
from tpusim._profile import Operation, Profile, lower, profile
from tpusim._report import Advice, Report, Run
from tpusim._sensitivity import Sensitivity, sensitivity
from tpusim._sweep.run import sweep
from tpusim._sweep.table import Sweep, SweepRow
from tpusim._types.ranking import rank_types

__version__ = importlib.metadata.version("tpusim")

__all__ = [
    "Advice",
    "CompileError",
    "CompiledKernel",
    "Error",
    "Hit",
    "InputError",
    "KernelFault",
    "KernelWarning",
    "Operation",
    "PassCheck",
    "Profile",
    "Report",
    "Run",
    "Sensitivity",
    "Sweep",
    "SweepRow",
    "UnsupportedError",
    "check_passes",
    "compare",
    "compile",
    "device",
    "estimate",
    "lower",
    "mpmd",
    "mx",
    "profile",
    "rank_types",
    "sensitivity",
    "sweep",
]
