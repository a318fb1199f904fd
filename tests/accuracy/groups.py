"""How each group of measurements is replayed, and which of its rows count."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tests.accuracy.measurements import Measurement

if TYPE_CHECKING:
    from tests.accuracy.replays.common import Prediction

V4_CYCLES_PER_US = 1050
#: The timed span of `v4_vmem_ops` includes a wrapper, of which some hides behind a long latency.
WRAPPER_CYCLES = (19, 39)
#: Below this length, XLA's transposes around the attention kernel take over a fifth of the time.
LONG_SEQUENCE = 8192


@dataclass(frozen=True)
class Group:
    #: `module.function` under replays/. It is imported on first use, since some need `tokamax`.
    replay: str
    #: The rows whose time is mostly the kernel's.
    counts: Callable[[Measurement], bool] = lambda _: True
    #: Whether only the block sizes vary, so that the ranking matters.
    is_sweep: bool = False
    #: Its times include so much besides the kernel that no generation's error takes them in.
    trends_only: bool = False
    #: Its rows take seconds each, so the check replays only every so many.
    check_every: int = 1
    has_wrapper: bool = False

    def predict(self, row: Measurement) -> Prediction:
        module, function = self.replay.split(".")
        replay = getattr(importlib.import_module(f"tests.accuracy.replays.{module}"), function)
        prediction: Prediction = replay(row.params, row.device)
        return prediction

    def kernel_time_us(self, row: Measurement, predicted_us: float) -> float:
        """The measured time to compare with. An uncertain wrapper is given the benefit of the doubt."""
        if self.has_wrapper:
            most, least = (row.time_us - cycles / V4_CYCLES_PER_US for cycles in WRAPPER_CYCLES)
            return min(max(predicted_us, least), most)
        return float(row.published.get("main_op_us", row.time_us))


_ATTENTION = Group("tokamax_kernels.attention", lambda row: row.params["seq"] >= LONG_SEQUENCE, check_every=5)
_GROUPED_MATMUL = Group("tokamax_kernels.grouped_matmul", check_every=4)

GROUPS = {
    "v4_vmem_ops": Group("in_vmem.expression", lambda row: row.published["cycles"] >= 100, has_wrapper=True),
    "v4_dma": Group("copies.dma"),
    "v4_pipeline": Group("copies.pipeline"),
    "v4_matmul_2core": Group("copies.two_core_matmul"),
    "v4_collectives": Group("collectives.collective"),
    "v5e_matmul_sweep": Group("grids.matmul", is_sweep=True),
    "v5e_scale_sweep": Group("grids.scale", is_sweep=True),
    "v5e_vpu_chains": Group("in_vmem.add_chains"),
    "v5e_tokamax_gmm": _GROUPED_MATMUL,
    "v5e_forge_matmul_sweep": Group("grids.matmul", is_sweep=True, trends_only=True),
    "v5e_forge_fused": Group("grids.swiglu", trends_only=True),
    "v5p_tokamax_attention": _ATTENTION,
    "v5p_tokamax_gmm": _GROUPED_MATMUL,
    "v6e_tokamax_attention": _ATTENTION,
    "v6e_quant_matmul": Group("grids.quantised_matmul"),
    "v6e_splash_sweep": Group("tokamax_kernels.attention", is_sweep=True, trends_only=True, check_every=4),
    "v7x_tokamax_attention": _ATTENTION,
    "v7x_tokamax_gmm": _GROUPED_MATMUL,
    "v7x_tokamax_xent": Group("tokamax_kernels.cross_entropy", check_every=6),
}
