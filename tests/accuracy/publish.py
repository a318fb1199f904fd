"""Where the errors are shown: the manual's tables and plot, and each generation's file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from tests.accuracy.groups import GROUPS
from tests.accuracy.results import Result, by_group, by_kind, score

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "reference" / "accuracy.md"
PLOT = ROOT / "docs" / "reference" / "accuracy.svg"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        return f"| {' | '.join(padded)} |\n"

    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "".join(map(line, [header, rule, *rows]))


def _errors(members: Sequence[Result], column: str) -> list[str]:
    figures = score(members, column)
    return [f"{figures.median:.1f}%", f"{figures.p90:.1f}%"]


def group_table(results: Sequence[Result], *, with_held_out: bool = True) -> str:
    rows = []
    for name, members in by_group(results).items():
        has_roofline = all(result.roofline_us for result in members)
        rows.append(
            [
                f"`{name}`" + (" (trends)" if GROUPS[name].trends_only else ""),
                str(len(members)),
                *_errors(members, "simulated_us"),
                f"{score(members).regret:.1f}%" if GROUPS[name].is_sweep else "-",
                *(_errors(members, "held_out_us") if with_held_out else ["-", "-"]),
                _errors(members, "roofline_us")[0] if has_roofline else "-",
            ]
        )
    header = ["Group", "Rows", "Fitted: median", "90th", "Pick", "Held out: median", "90th", "Roofline"]
    return _table(header, rows)


def generation_table(results: Sequence[Result]) -> str:
    rows = []
    for (device, operand_type), members in by_kind(results).items():
        medians = {name: score(own, "held_out_us").median for name, own in by_group(members).items()}
        worst = max(medians, key=medians.__getitem__)
        rows.append(
            [
                f"{device}, {operand_type}",
                str(len(members)),
                *_errors(members, "held_out_us"),
                f"`{worst}` {medians[worst]:.1f}%",
                *_errors(members, "simulated_us"),
            ]
        )
    return _table(
        ["Operands", "Rows", "Held out: median", "90th", "Worst group", "Fitted: median", "90th"], rows
    )


def texts(results: Sequence[Result]) -> dict[Path, str]:
    """What each file that quotes the errors should hold."""
    page = PAGE.read_text()
    for mark, table in (("groups", group_table(results)), ("generations", generation_table(results))):
        page = re.sub(f"(?s)(<!-- {mark} -->\n).*?(<!-- end -->)", rf"\g<1>{table}\g<2>", page)
    files = {PAGE: page}
    for (device, operand_type), members in by_kind(results).items():
        path = ROOT / "isa" / "generations" / f"{device}.toml"
        if path not in files:
            files[path] = re.sub(r"(?s)\n\[accuracy\].*", "", path.read_text())
            files[path] += "\n[accuracy]  # `python -m tests.accuracy --update` writes this.\n"
        figures = score(members, "held_out_us")
        prefix = "" if operand_type == "wide" else f"{operand_type}."
        files[path] += (
            f"{prefix}measurements = {{ derived = {len(members)} }}\n"
            f"{prefix}median_percent = {{ derived = {figures.median:.1f} }}\n"
            f"{prefix}p90_percent = {{ derived = {figures.p90:.1f} }}\n"
        )
    return files


def plot(results: Sequence[Result]) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.4), layout="constrained")
    times, errors = figure.subplots(1, 2)
    markers = {"wide": "o", "int8": "s", "fp8": "^", "fp4": "v"}
    for (device, operand_type), members in by_kind(results).items():
        simulated = [result.simulated_us for result in members]
        measured = [GROUPS[r.row.group].kernel_time_us(r.row) for r in members]
        style = {"s": 16, "marker": markers[operand_type], "alpha": 0.75, "linewidths": 0}
        times.scatter(measured, simulated, label=f"{device}, {operand_type}", **style)
        errors.scatter(measured, [result.error for result in members], **style)
    times.set(xscale="log", yscale="log", xlabel="Measured, µs", ylabel="Simulated, µs")
    times.axline((1, 1), (10, 10), color="0.6", linewidth=0.8, zorder=0)
    times.legend(frameon=False)
    errors.set(xscale="log", xlabel="Measured, µs", ylabel="Error, % (the band is ±5%)")
    errors.axhspan(-5, 5, color="0.9", zorder=0)
    # So that the same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "tpusim", "svg.fonttype": "none"}):
        figure.savefig(PLOT, metadata={"Date": None, "Creator": None})
