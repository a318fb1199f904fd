"""Times that other people measured on real TPUs. README.md credits them and describes each group."""

from __future__ import annotations

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PATH = Path(__file__).with_name("measurements.csv")

Params = dict[str, Any]


@dataclass(frozen=True)
class Measurement:
    id: str
    group: str
    device: str
    params: Params
    time_us: float

    @property
    def published(self) -> Params:
        """Further figures from the source. They are results, so no replay may read them."""
        return dict(self.params.get("published", {}))


def load() -> list[Measurement]:
    """The rows that time a Pallas kernel. The others time XLA's own code, which has no source to replay."""
    with PATH.open(newline="") as file:
        return [
            Measurement(
                row["id"],
                row["group"],
                row["generation"],
                json.loads(row["params_json"]),
                float(row["measured_us"]),
            )
            for row in csv.DictReader(file)
            if row["kernel_kind"] == "pallas"
        ]
