"""The JAX work around the kernels, which runs on the host and is in no total."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Untimed:
    """A count of untimed work. A `while` without a kernel counts once, and a `cond` as its largest branch."""

    operations: int = 0
    #: Of matrix products and convolutions, over all devices.
    flops: int = 0

    def __add__(self, other: Untimed) -> Untimed:
        return Untimed(self.operations + other.operations, self.flops + other.flops)

    def repeated(self, times: int) -> Untimed:
        return Untimed(self.operations * times, self.flops * times)

    def on_devices(self, count: int) -> Untimed:
        return Untimed(self.operations, self.flops * count)

    def __bool__(self) -> bool:
        return self.operations > 0

    def __str__(self) -> str:
        plural = "" if self.operations == 1 else "s"
        return (
            f"Not timed: {self.operations:,} JAX operation{plural} outside kernels, "
            f"with {self.flops:,} FLOPs. `tpusim.profile` times the whole program"
        )
