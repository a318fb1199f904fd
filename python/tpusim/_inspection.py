"""What `device` looks at inside a launch: watched lines, and NaNs. docs/how-to/debugging.md is its manual."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from tpusim import _native
from tpusim._errors import InputError

#: One grid step, or with None for an index, all those along that axis.
StepPattern = int | Sequence[int | None]


@dataclass(frozen=True, eq=False)
class Hit:
    """The value of a watched line, one time that it ran."""

    grid_step: tuple[int, ...]
    chip: int
    core: int
    #: An element is masked if it is undefined, or if nothing needed it and so it was never computed.
    value: np.ma.MaskedArray[Any, Any]


def _indices_of(step: StepPattern) -> tuple[int, ...]:
    indices: list[Any] = list(step) if isinstance(step, list | tuple) else [step]
    if not all(index is None or (isinstance(index, int | np.integer) and index >= 0) for index in indices):
        raise InputError(f"watch_steps takes grid steps such as (2, 0) or (2, None), not {step!r}")
    return tuple(-1 if index is None else int(index) for index in indices)


@dataclass(frozen=True)
class Inspection:
    lines: tuple[str, ...] = ()
    steps: tuple[tuple[int, ...], ...] = ()
    debug_nans: bool = False

    @classmethod
    def of(
        cls, watch: str | Iterable[str], steps: Iterable[StepPattern] | None, debug_nans: bool
    ) -> Inspection:
        lines = tuple(watch) if isinstance(watch, Iterable) and not isinstance(watch, str) else (watch,)
        for line in lines:
            if not (isinstance(line, str) and re.fullmatch(r".+:[1-9][0-9]{0,8}", line)):
                raise InputError(f"watch takes lines such as 'kernel.py:12', not {line!r}")
        if steps is not None and not (lines and isinstance(steps, Iterable)):
            raise InputError("watch_steps goes with watch, and is a list of grid steps, such as [(2, 0)]")
        return cls(
            tuple(dict.fromkeys(lines)),
            tuple(map(_indices_of, () if steps is None else steps)),
            bool(debug_nans),
        )

    def hits_of(self, launch: _native.Launch) -> dict[str, list[Hit]]:
        watched: dict[str, list[Hit]] = {line: [] for line in self.lines}
        for line, chip, core, step, dtype, is_mask, shape, elements, masked in launch.take_hits():
            data = np.frombuffer(elements, jnp.dtype(dtype)).reshape(shape)
            data = data != 0 if is_mask else data
            value = np.ma.MaskedArray(
                data, np.frombuffer(masked, bool).reshape(shape), fill_value=data.dtype.type(0)
            )
            watched[self.lines[line]].append(Hit(tuple(step), chip, core, value))
        return watched
