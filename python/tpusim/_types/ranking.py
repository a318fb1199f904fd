"""Finds the best blocks for each pair of types, and ranks the pairs."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Iterator

from tqdm.auto import tqdm

from tpusim._errors import CompileError, InputError, KernelWarning, UnsupportedError
from tpusim._estimate import estimate
from tpusim._kernel import Target
from tpusim._report import Report
from tpusim._sweep.table import Sweep, SweepRow
from tpusim._types.kernels import CANDIDATES, Candidate, Sides

#: The depth and the columns are padded to a multiple of this, and so are those of a block.
_UNIT = 256
_FIRST_BLOCK = 512, 1024, 1024
_LONGEST_SIDE = 4096


def _choices_for(sides: Sides) -> list[list[int]]:
    rows = -(-sides[0] // 8) * 8
    heights = sorted({min(rows, height) for height in (128, 256, 512, 1024, 2048)})
    dividing = [
        [side for side in range(_UNIT, _LONGEST_SIDE + 1, _UNIT) if size % side == 0] for size in sides[1:]
    ]
    return [heights, *dividing]


def _neighbours(block: Sides, choices: list[list[int]]) -> Iterator[Sides]:
    for axis, own in enumerate(choices):
        place = own.index(block[axis])
        for side in own[place + 1 : place + 2] + own[max(place - 1, 0) : place]:
            yield (*block[:axis], side, *block[axis + 1 :])  # type: ignore[misc]


def _row_of(candidate: Candidate, sides: Sides, device: str, compat: str) -> SweepRow:
    """The best row for one pair of types, found by moving to faster neighbouring block sizes."""
    errors: list[CompileError | UnsupportedError] = []

    @functools.cache
    def report_of(form: str, block: Sides) -> Report | None:
        function, args = candidate.forms[form](sides, block)
        try:
            return estimate(function, *args, device=device, compat=compat).reports[0]
        except (CompileError, UnsupportedError) as error:
            errors.append(error)
            return None

    def cycles_of(form: str, block: Sides) -> float:
        report = report_of(form, block)
        return report.cycles if report else float("inf")

    choices = _choices_for(sides)
    rows, depth, columns = (
        max(side for side in own if side <= most) for own, most in zip(choices, _FIRST_BLOCK, strict=True)
    )
    block = rows, depth, columns
    form = min(candidate.forms, key=lambda form: cycles_of(form, block))
    while better := next(
        (
            other
            for other in _neighbours(block, choices)
            if cycles_of(form, other) < 0.99 * cycles_of(form, block)
        ),
        None,
    ):
        block = better
    report = report_of(form, block)
    if report is None:
        status = "refused" if isinstance(errors[0], CompileError) else "unsupported"
        return SweepRow({"types": candidate.name}, device, status, code=errors[0].code, reason=str(errors[0]))  # type: ignore[arg-type]
    converting = max(report.overhead[cause].cycles for cause in ("compat", "cast"))
    params = {
        "types": ", ".join(filter(None, [candidate.name, form])),
        "blocks": "x".join(map(str, block)),
        "converting": f"{converting / report.cycles:.0%}",
    }
    return SweepRow(
        params,
        device,
        "ok",
        report.time_us,
        report.cycles,
        report.bound_by,
        report.vmem.peak_bytes,
        report.hbm.read_bytes + report.hbm.written_bytes,
        " ".join(sorted({warning.code for warning in report.warnings})),
    )


def rank_types(
    rows: int,
    depth: int,
    columns: int,
    *,
    device: str | os.PathLike[str] = "v5e",
    compat: str = "on",
    progress: bool | None = None,
) -> Sweep:
    """Times [rows, depth] x [depth, columns] in each pair of types, with the best blocks that it finds.

    Returns:
        A row for each pair, the fastest first. Its parameters are `types`, `blocks` as rows x depth x
        columns, and `converting`: the share of the time that emulation or the casts add.
    """
    if not all(isinstance(size, int) and size > 0 for size in (rows, depth, columns)):
        raise InputError(f"the sizes must be positive integers, not {rows!r}, {depth!r} and {columns!r}")
    name = Target.named(device, compat).device
    sides = rows, -(-depth // _UNIT) * _UNIT, -(-columns // _UNIT) * _UNIT
    with warnings.catch_warnings(action="ignore", category=KernelWarning):  # The rows have their codes.
        shown = tqdm(CANDIDATES, disable=None if progress is None else not progress, leave=False)
        return Sweep([_row_of(candidate, sides, name, compat) for candidate in shown])
