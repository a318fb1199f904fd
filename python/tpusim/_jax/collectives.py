"""Which devices wait for one another in a collective of StableHLO."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
from jax._src.lib.mlir import ir

COLLECTIVES = {
    f"stablehlo.{name}"
    for name in (
        "all_gather",
        "all_reduce",
        "all_to_all",
        "collective_broadcast",
        "collective_permute",
        "reduce_scatter",
    )
}
_NAME = r'"(?:[^"\\]|\\.)*"'


def _groups_along_axes(collective: Any, groups: str) -> np.ndarray:
    """From JAX 0.12 on, groups name axes of a mesh. The bindings give those attributes only as text."""
    module = collective
    while module.parent is not None:
        module = module.parent
    symbol = groups.partition("@")[2].partition(",")[0]
    mesh = str(ir.SymbolTable(module)[symbol].attributes["mesh"])
    sizes = {name: int(size) for name, size in re.findall(rf"({_NAME})=(\d+)", mesh)}
    devices = np.arange(np.prod([*sizes.values()]), dtype=np.int32).reshape([*sizes.values()])
    axes = tuple(list(sizes).index(name) for name in re.findall(_NAME, groups))
    members = np.prod([devices.shape[axis] for axis in axes], dtype=int)
    return np.moveaxis(devices, axes, range(-len(axes), 0)).reshape(-1, members)


def table_of(collective: Any) -> np.ndarray:
    """The groups of a collective that has `replica_groups`, with a row of devices for each."""
    groups = collective.attributes["replica_groups"]
    is_listed = isinstance(groups, ir.DenseIntElementsAttr)
    return np.array(groups) if is_listed else _groups_along_axes(collective, str(groups))


def groups_of(collective: Any, devices: int) -> np.ndarray:
    """For each device, the number of its group. The devices of a group wait for one another."""
    if "replica_groups" not in collective.attributes:
        return np.zeros(devices, np.int32)
    numbers = np.arange(devices, dtype=np.int32)
    for members in table_of(collective):
        numbers[members] = members[0]
    return numbers
