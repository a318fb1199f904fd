"""How each group of measurements is replayed, and which of its rows count."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tests.accuracy.measurements import Measurement

if TYPE_CHECKING:
    from tests.accuracy.replays.common import Prediction

V4_CYCLES_PER_US = 1050
#: The timed span of `v4_vmem_ops` includes a wrapper of 19 to 39 cycles. The middle is taken off every row.
WRAPPER_CYCLES = 29
#: Below this time, XLA's copies around paged attention take most of it.
LONG_PREFILL_US = 300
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
    #: The narrowest type that it computes on, as `Report.operand_type` names it.
    operand_type: str = "wide"
    #: The release of Tokamax that its replay imports, if any.
    tokamax: str | None = None

    def can_replay(self) -> bool:
        return self.tokamax is None or importlib.metadata.version("tokamax") == self.tokamax

    def predict(self, row: Measurement, device: str | None = None) -> Prediction:
        module, function = self.replay.split(".")
        replay = getattr(importlib.import_module(f"tests.accuracy.replays.{module}"), function)
        prediction: Prediction = replay(row.params, device or row.device)
        return prediction

    def kernel_time_us(self, row: Measurement) -> float:
        """The measured time to compare with."""
        wrapper_us = WRAPPER_CYCLES / V4_CYCLES_PER_US if self.has_wrapper else 0
        return float(row.published.get("main_op_us", row.time_us)) - wrapper_us


_ATTENTION = Group(
    "tokamax_kernels.attention",
    lambda row: row.params["seq"] >= LONG_SEQUENCE,
    check_every=5,
    tokamax="0.0.12",
)
_GROUPED_MATMUL = Group("tokamax_kernels.grouped_matmul", check_every=4, tokamax="0.0.12")
_SECOND_GROUPED = Group("tokamax_quantised.second_grouped_matmul", check_every=4, tokamax="0.0.18")
_FIRST_GROUPED = replace(
    _SECOND_GROUPED, replay="tokamax_quantised.first_grouped_matmul", operand_type="fp8", trends_only=True
)
_PAGED = replace(_SECOND_GROUPED, replay="tokamax_quantised.paged_prefill", operand_type="fp8")
_PAGED_SWEEP = replace(
    _PAGED, replay="tokamax_quantised.paged_prefill_kernel", is_sweep=True, trends_only=True
)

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
    "v6e_quant_matmul": Group("grids.quantised_matmul", operand_type="int8"),
    "v6e_splash_sweep": replace(
        _ATTENTION, counts=lambda _: True, is_sweep=True, trends_only=True, check_every=4
    ),
    "v7x_tokamax_attention": _ATTENTION,
    "v7x_tokamax_gmm": _GROUPED_MATMUL,
    "v7x_tokamax_xent": Group("tokamax_kernels.cross_entropy", check_every=6, tokamax="0.0.12"),
    **{f"{chip}_gmm2_bf16": _SECOND_GROUPED for chip in ("v5e", "v5p", "v6e", "v7x")},
    **{f"{chip}_gmm2_w8a16": replace(_SECOND_GROUPED, operand_type="fp8") for chip in ("v5e", "v6e", "v7x")},
    "v7x_gmm2_w8a8": replace(_SECOND_GROUPED, operand_type="fp8"),
    "v7x_gmm2_w8a8_decode": replace(_SECOND_GROUPED, operand_type="fp8"),
    "v7x_gmm2_w4a8": replace(_SECOND_GROUPED, operand_type="fp4"),
    **{f"{chip}_gmm1_w8a8": _FIRST_GROUPED for chip in ("v5p", "v6e", "v7x")},
    "v7x_gmm1_w4a8": replace(_FIRST_GROUPED, operand_type="fp4"),
    "v7x_lowrank_w8a8": replace(_PAGED, replay="tokamax_quantised.low_rank_projection"),
    "v7x_rpa_fp8_cache": replace(_PAGED, counts=lambda row: row.time_us >= LONG_PREFILL_US),
    "v8i_rpa_bf16_sweep": _PAGED_SWEEP,
    "v8i_rpa_fp8_sweep": _PAGED_SWEEP,
}
