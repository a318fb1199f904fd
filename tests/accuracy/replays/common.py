"""What a replay returns, and the few things that all of them use."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax.numpy as jnp
from jax.experimental import pallas as pl

import tpusim

Ref = Any
BF16, F32 = jnp.bfloat16, jnp.float32
DTYPES = {"f32": F32, "bf16": BF16, "int32": jnp.int32, "int8": jnp.int8}
IN_HBM = pl.BlockSpec(memory_space=pl.ANY)
#: For kernels that set no limit, where the flags of the measured runs are not recorded. It is the smallest
#: VMEM of the generations that were measured.
RAISED_VMEM_LIMIT = "memory.scoped_vmem_mib = 64"


@dataclass(frozen=True)
class Prediction:
    """A simulated time, and the work that a roofline would price in its place."""

    time_us: float
    #: Multiplies and adds that the problem needs of the MXUs.
    matmul_ops: float = 0
    hbm_bytes: float = 0
    #: What each chip sends to the others.
    ici_bytes: float = 0
    cores: int = 1
    #: Whether both operands of its matmuls are fp8.
    in_fp8: bool = False


@contextlib.contextmanager
def changed(device: str, settings: str) -> Iterator[str]:
    """The path of a device file that is `device`, a name or such a path, with further settings."""
    is_file = device.endswith(".toml")
    text = Path(device).read_text() if is_file else f'format = 1\nname = "{device}"\nextends = "{device}"\n'
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "device.toml")
        path.write_text(f"{text}{settings}\n")
        yield str(path)


def estimate(function: Callable[..., Any], *args: Any, device: str, **options: Any) -> tpusim.Report:
    (report,) = tpusim.estimate(function, *args, device=device, **options).reports
    return report


def whole_launch(report: tpusim.Report, matmul_ops: float = 0) -> Prediction:
    moved = report.hbm.read_bytes + report.hbm.written_bytes
    return Prediction(report.time_us, matmul_ops, moved, cores=report.cores_per_chip)


def body_us(report: tpusim.Report) -> float:
    return report.body_cycles * report.time_us / report.cycles
