"""The baseline that the simulator has to beat: the slowest resource at its published peak."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tests.accuracy.replays.common import Prediction


class Peaks(NamedTuple):
    """Per microsecond, from JAX's `tpu_info.py` and, for the links, the JAX scaling book."""

    bf16_ops_per_core: float
    hbm_bytes: float
    #: Over the two links that a chip of a 2x2 slice has.
    ici_bytes: float = 0
    fp8_speedup: float = 1


PEAKS = {
    "v4": Peaks(137.5e6, 1230e3, 2 * 45e3),
    "v5e": Peaks(197e6, 820e3),
    "v5p": Peaks(229.5e6, 2460e3),
    "v6e": Peaks(920e6, 1640e3),
    "7x": Peaks(1155e6, 3700e3, fp8_speedup=2),
    "8i": Peaks(550.5e6, 4300e3, fp8_speedup=8),
}


def roofline_us(work: Prediction, device: str) -> float:
    """Counts every refetch. It is zero for work that only the vector units do."""
    peaks = PEAKS[device]
    return max(
        work.matmul_ops / (work.cores * peaks.bf16_ops_per_core * (peaks.fp8_speedup if work.in_fp8 else 1)),
        work.hbm_bytes / peaks.hbm_bytes,
        work.ici_bytes and work.ici_bytes / peaks.ici_bytes,
    )
