"""Compares a function's outputs bit for bit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np


def outputs_of(results: Any) -> list[np.ndarray]:
    """The arrays in a function's results, on the host. A random key becomes its words."""

    def on_host(leaf: Any) -> np.ndarray:
        is_key = jax.dtypes.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)
        return np.array(jax.random.key_data(leaf) if is_key else leaf, order="C")

    return [*map(on_host, jax.tree.leaves(results))]


def _type_text(array: np.ndarray) -> str:
    return f"{array.dtype.name}{list(array.shape)}"


def _bytes_by_element(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8).reshape(-1, array.itemsize)


def describe_difference(got: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> str:
    """A line for each output that differs, with its first element that does. Empty if none does."""
    if len(got) != len(expected):
        return f"the number of outputs differs: got {len(got)}, expected {len(expected)}"
    lines = []
    for number, (new, old) in enumerate(zip(got, expected, strict=True)):
        if _type_text(new) != _type_text(old):
            lines.append(
                f"out{number} differs in its type: got {_type_text(new)}, expected {_type_text(old)}"
            )
            continue
        positions = np.flatnonzero((_bytes_by_element(new) != _bytes_by_element(old)).any(axis=1))
        if positions.size == 0:
            continue
        index = tuple(map(int, np.unravel_index(positions[0], new.shape)))
        values = [f"{array[index]} (0x{array[index].tobytes()[::-1].hex()})" for array in (new, old)]
        lines.append(
            f"out{number} differs in {positions.size:,} of {new.size:,} elements, first at {list(index)}: "
            f"got {values[0]}, expected {values[1]}"
        )
    return "\n".join(lines)
