"""The passes that a user adds: MLIR's by name, and Python functions from text to text."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from tpusim import _native
from tpusim._errors import InputError

Pass = str | Callable[[str], str]
Passes = Pass | Sequence[Pass]


def one_by_one(passes: Passes) -> tuple[Pass, ...]:
    """The passes, with each pipeline such as "cse,canonicalize" split into its single passes."""
    split: list[Pass] = []
    for item in passes if isinstance(passes, list | tuple) else [passes]:
        if isinstance(item, str):
            split += _native.split_pipeline(item)
        elif callable(item):
            split.append(item)
        else:
            raise InputError(
                f"passes must be a pipeline such as 'cse,canonicalize', a function from text to text, "
                f"or a list of those, not {item!r}"
            )
    return tuple(split)


def name_of(item: Pass) -> str:
    return item if isinstance(item, str) else getattr(item, "__name__", type(item).__name__)


def _rewrite(function: Callable[[str], str], text: str) -> str:
    rewritten = function(text)
    if not isinstance(rewritten, str):
        raise InputError(f"the pass '{name_of(function)}' must return the module's text, not {rewritten!r}")
    return rewritten


def for_compiler(passes: Sequence[Pass]) -> list[tuple[str, Callable[[str], str] | None]]:
    return [
        (name_of(item), None if isinstance(item, str) else functools.partial(_rewrite, item))
        for item in passes
    ]
