"""When the scales of two blocks may be applied after their dot product."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tpusim import _native_mx
from tpusim._errors import InputError

#: "balanced:N", "sequential:N", or nested pairs of the leaves 0 to N - 1, such as [[0, 1], 2].
Tree: TypeAlias = str | Sequence[Any]
#: One code, a `range` of them, or (lowest, highest).
Codes: TypeAlias = int | range | tuple[int, int]


@dataclass(frozen=True)
class Counterexample:
    """Two blocks on which the forms differ. `a` and `b` hold an E2M1 code for each leaf."""

    reason: str
    a: list[int]
    b: list[int]
    scale_a: int
    scale_b: int
    direct: np.float32
    factored: np.float32


def _tree_text(tree: Any) -> str:
    return f"[{','.join(map(_tree_text, tree))}]" if isinstance(tree, list | tuple) else str(tree)


def _codes_text(codes: Any, name: str) -> str:
    if isinstance(codes, range) and codes.step == 1:
        codes = codes.start, codes.stop - 1
    try:
        low, high = map(operator.index, codes if isinstance(codes, list | tuple) else (codes, codes))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a code, a range or (lowest, highest), not {codes!r}") from None
    return str(low) if low == high else f"{low}:{high}"


def block_dot(
    tree: Tree, a: Sequence[int], b: Sequence[int], scale_a: int, scale_b: int, *, flush_to_zero: bool = True
) -> tuple[np.float32, np.float32]:
    """The direct and the factored dot product of two blocks of E2M1 codes, in binary32."""
    bits = _native_mx.block_dot(_tree_text(tree), list(a), list(b), scale_a, scale_b, bool(flush_to_zero))
    direct, factored = np.array(bits, np.uint32).view(np.float32)
    return direct, factored


def find_counterexample(
    tree: Tree, scale_a: Codes, scale_b: Codes, *, flush_to_zero: bool = True
) -> Counterexample | None:
    """Two blocks with such scales on which the direct and the factored form differ, or None."""
    found = _native_mx.find_counterexample(
        _tree_text(tree),
        _codes_text(scale_a, "scale_a"),
        _codes_text(scale_b, "scale_b"),
        bool(flush_to_zero),
    )
    return found and Counterexample(*found, *block_dot(tree, *found[1:], flush_to_zero=flush_to_zero))


def hoist_is_safe(tree: Tree, scale_a: Codes, scale_b: Codes, *, flush_to_zero: bool = True) -> bool:
    """Whether the direct and the factored form give the same bits for all elements.

    Args:
        tree: The order of addition: "balanced:N", "sequential:N", or nested pairs such as [[0, 1], 2].
        scale_a: The scale codes of one operand: one code, a `range`, or (lowest, highest).
        scale_b: Those of the other.
        flush_to_zero: True for a TPU's arithmetic, False for IEEE's gradual underflow.
    """
    return find_counterexample(tree, scale_a, scale_b, flush_to_zero=flush_to_zero) is None
