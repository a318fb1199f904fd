"""What a replay returns, and the few things that all of them use."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax.experimental import pallas as pl

import tpusim

Ref = Any
BF16, F32 = jnp.bfloat16, jnp.float32
DTYPES = {"f32": F32, "bf16": BF16, "int32": jnp.int32, "int8": jnp.int8}
IN_HBM = pl.BlockSpec(memory_space=pl.ANY)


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


def estimate(function: Callable[..., Any], *args: Any, device: str, **options: Any) -> tpusim.Report:
    (report,) = tpusim.estimate(function, *args, device=device, **options).reports
    return report


def whole_launch(report: tpusim.Report, matmul_ops: float = 0) -> Prediction:
    moved = report.hbm.read_bytes + report.hbm.written_bytes
    return Prediction(report.time_us, matmul_ops, moved, cores=report.cores_per_chip)


def body_us(report: tpusim.Report) -> float:
    return report.body_cycles * report.time_us / report.cycles
