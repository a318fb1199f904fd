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
    firsts: np.ndarray = devices.min(axis=axes, keepdims=True)
    return np.broadcast_to(firsts, devices.shape).flatten()


def groups_of(collective: Any, devices: int) -> np.ndarray:
    """For each device, the number of its group. The devices of a group wait for one another."""
    if "replica_groups" not in collective.attributes:
        return np.zeros(devices, np.int32)
    groups = collective.attributes["replica_groups"]
    if not isinstance(groups, ir.DenseIntElementsAttr):
        return _groups_along_axes(collective, str(groups))
    numbers = np.arange(devices, dtype=np.int32)
    for members in np.array(groups):
        numbers[members] = members[0]
    return numbers
