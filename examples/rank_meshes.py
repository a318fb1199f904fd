"""Ranks four meshes of 64 v5e chips for one training step: `python -m examples.rank_meshes`."""

from typing import Any

from jax.sharding import AbstractMesh, AxisType

import tpusim
from examples.decoder import Decoder

CHIPS = 64


def build(model: int) -> Any:
    mesh = AbstractMesh((CHIPS // model, model), ("data", "model"), (AxisType.Auto,) * 2)
    return Decoder(mesh=mesh).training(batch=128, length=2048)


if __name__ == "__main__":
    print(tpusim.sweep(build, {"model": [1, 2, 4, 8]}, devices="v5e", whole_program=True))
