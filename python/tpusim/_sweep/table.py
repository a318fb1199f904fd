"""What a sweep returns."""

from __future__ import annotations

import csv
import dataclasses
import html
import importlib
import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import numpy as np

from tpusim import _native
from tpusim._errors import Error

Status = Literal["ok", "refused", "fault", "unsupported", "error", "crashed"]

#: Okabe and Ito's palette, which the colour-blind can tell apart.
_COLOURS = {"mxu": "#0072B2", "vpu": "#D55E00", "hbm": "#009E73", "latency": "#E69F00", "ici": "#CC79A7"}
_OTHER_COLOUR = "#8A8F98"
_REASON_WIDTH = 90
_BOILERPLATE = "Mosaic failed to compile TPU kernel: "


@dataclass(frozen=True)
class SweepRow:
    """One configuration. The figures are None unless its status is "ok"."""

    params: dict[str, Any]
    device: str
    status: Status
    time_us: float | None = None
    cycles: int | None = None
    bound_by: str | None = None
    vmem_bytes: int | None = None
    hbm_bytes: int | None = None
    warnings: str = ""
    code: str | None = None
    reason: str = ""
    #: Only of a whole program.
    peak_hbm_bytes: int | None = None


#: What a worker finds out about a configuration.
OUTCOME_FIELDS = [field.name for field in dataclasses.fields(SweepRow)][2:]


def _plain(value: Any) -> Any:
    """A parameter as a table's cell: a number as it is, a type or a function by its name."""
    if isinstance(value, np.bool_ | np.integer | np.floating | np.str_):
        return value.item()
    if value is None or isinstance(value, int | float | str):
        return value
    return getattr(value, "__name__", None) or str(value)


def _as_text(cell: Any) -> Any:
    """Keeps a spreadsheet from taking text for a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return "'" + cell if is_formula else cell


def _csv_line(cells: Iterable[Any]) -> str:
    """One line of CSV. The writer quotes only its own line terminator, so it is given both CR and LF."""
    line = io.StringIO()
    csv.writer(line, lineterminator="\r\n").writerow(map(_as_text, cells))
    return line.getvalue().removesuffix("\r\n") + "\n"


def _optional(module: str, method: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as missing:
        package = module.partition(".")[0]
        raise ImportError(f"Sweep.{method} needs {package}: pip install {package}") from missing


class Sweep:
    """The rows of a sweep: the fastest first, then those that did not run. `print` it for a table."""

    def __init__(self, rows: Iterable[SweepRow]) -> None:
        self.rows = sorted(rows, key=lambda row: (row.time_us is None, row.time_us or 0))

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[SweepRow]:
        return iter(self.rows)

    @property
    def best(self) -> SweepRow:
        """The fastest row. Raises `tpusim.Error` if no configuration ran."""
        first = self.rows[0]
        if first.status != "ok":
            raise Error(
                f"no configuration of the sweep ran. The first ended with: {first.reason}", first.code
            )
        return first

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """The rows as CSV text, which is also written to `path` if that is given."""
        records = self._records()
        text = "".join(map(_csv_line, [records[0], *(record.values() for record in records)]))
        if path is not None:
            _native.write_file(os.fsencode(path), text.encode())
        return text

    def to_dataframe(self) -> Any:
        """A `pandas.DataFrame` with the columns of the CSV."""
        frame = _optional("pandas", "to_dataframe").DataFrame(self._records())
        return frame.astype(
            dict.fromkeys(("rank", "cycles", *frame.filter(regex="^(vmem|(peak_)?hbm)_bytes$")), "Int64")
        )

    def plot(self, path: str | os.PathLike[str] | None = None, *, top: int = 30) -> Any:
        """A `matplotlib` figure with a bar for each of the `top` fastest, also saved if given a path."""
        pyplot = _optional("matplotlib.pyplot", "plot")
        ran = [row for row in self.rows if row.status == "ok"] or [self.best]
        shown = ran[:top]
        figure, axes = pyplot.subplots(figsize=(9, 1.4 + 0.28 * len(shown)), layout="constrained")
        pyplot.close(figure)  # Or pyplot would keep it alive, and a notebook would show it twice.
        bars = axes.barh(
            range(len(shown)),
            [row.time_us for row in shown],
            color=[_COLOURS.get(row.bound_by or "", _OTHER_COLOUR) for row in shown],
        )
        axes.bar_label(bars, [f"{row.time_us:,.2f} ({row.bound_by})" for row in shown], padding=4)
        axes.set_yticks(range(len(shown)), self._labels(shown), parse_math=False)
        axes.set(xlabel="simulated time in µs (what bounds it)", ylim=(len(shown) - 0.4, -0.6))
        axes.margins(x=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        failed = len(self.rows) - len(ran)
        title = f"The {len(shown)} fastest of {len(self.rows)} configurations"
        axes.set_title(title + (f"; {failed} did not run" if failed else ""), loc="left")
        if path is not None:
            image = io.BytesIO()
            figure.savefig(image, format=Path(path).suffix[1:] or None)
            _native.write_file(os.fsencode(path), image.getvalue())
        return figure

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        head, *body = self._cells()
        return f"<table>{line('th', head)}{''.join(line('td', cells) for cells in body)}</table>"

    def _names(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.params))

    def _has_programs(self) -> bool:
        return any(row.peak_hbm_bytes is not None for row in self.rows)

    def _records(self) -> list[dict[str, Any]]:
        names = self._names()
        fields = [name for name in OUTCOME_FIELDS if name != "peak_hbm_bytes" or self._has_programs()]
        return [
            {"rank": rank if row.status == "ok" else None, "device": row.device}
            | {name: _plain(row.params.get(name)) for name in names}
            | {name: getattr(row, name) for name in fields}
            for rank, row in enumerate(self.rows, 1)
        ]

    def _labels(self, rows: list[SweepRow]) -> list[str]:
        return [
            ", ".join([row.device, *(f"{name}={_plain(value)}" for name, value in row.params.items())])
            for row in rows
        ]

    def _cells(self) -> list[list[str]]:
        """The cells of the printed table, with its heading."""
        names = self._names()
        cells = [
            [
                "rank",
                "device",
                *names,
                "time_us",
                "bound_by",
                "hbm_gib" if self._has_programs() else "vmem_mib",
                "note",
            ]
        ]
        for rank, row in enumerate(self.rows, 1):
            setting = [row.device, *(str(_plain(row.params.get(name, ""))) for name in names)]
            if row.status == "ok":
                memory = (
                    (row.vmem_bytes or 0) / 2**20
                    if row.peak_hbm_bytes is None
                    else row.peak_hbm_bytes / 2**30
                )
                figures = [f"{row.time_us:,.2f}", row.bound_by or "", f"{memory:.1f}"]
                cells.append([str(rank), *setting, *figures, row.warnings])
            else:
                note = f"{row.status}: " + row.reason.partition("\n")[0].replace(_BOILERPLATE, "")
                note = note if len(note) <= _REASON_WIDTH else note[: _REASON_WIDTH - 3] + "..."
                cells.append(["-", *setting, "", "", "", note])
        return cells
