"""Where the errors are shown: the manual's tables and plot, and each generation's file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from tests.accuracy.groups import GROUPS
from tests.accuracy.results import Result, by_generation, by_group, score

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "accuracy.md"
PLOT = ROOT / "docs" / "accuracy.svg"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        return f"| {' | '.join(padded)} |\n"

    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "".join(map(line, [header, rule, *rows]))


def group_table(results: Sequence[Result]) -> str:
    def cells(name: str, members: list[Result], of_roofline: bool) -> list[str]:
        if of_roofline and not all(result.roofline_us for result in members):
            return ["-"] * 3
        figures = score(members, of_roofline=of_roofline)
        regret = f"{figures.regret:.1f}%" if GROUPS[name].is_sweep else "-"
        return [f"{figures.median:.1f}%", f"{figures.p90:.1f}%", regret]

    rows = [
        [
            f"`{name}`" + (" (trends)" if GROUPS[name].trends_only else ""),
            str(len(members)),
            *cells(name, members, False),
            *cells(name, members, True),
        ]
        for name, members in by_group(results).items()
    ]
    return _table(["Group", "Rows", "Median", "90th", "Pick", "Roofline: median", "90th", "Pick"], rows)


def generation_table(results: Sequence[Result]) -> str:
    rows = [
        [name, str(len(members)), f"{score(members).median:.1f}%", f"{score(members).p90:.1f}%"]
        for name, members in by_generation(results).items()
    ]
    return _table(["Generation", "Rows", "Median", "90th"], rows)


def texts(results: Sequence[Result]) -> dict[Path, str]:
    """What each file that quotes the errors should hold."""
    page = PAGE.read_text()
    for mark, table in (("groups", group_table(results)), ("generations", generation_table(results))):
        page = re.sub(f"(?s)(<!-- {mark} -->\n).*?(<!-- end -->)", rf"\g<1>{table}\g<2>", page)
    files = {PAGE: page}
    for name, members in by_generation(results).items():
        path = ROOT / "isa" / "generations" / f"{name}.toml"
        figures = {
            "measurements": len(members),
            "median_percent": f"{score(members).median:.1f}",
            "p90_percent": f"{score(members).p90:.1f}",
        }
        section = "\n[accuracy]  # `python -m tests.accuracy --update` writes this.\n" + "".join(
            f"{key} = {{ derived = {value} }}\n" for key, value in figures.items()
        )
        files[path] = re.sub(r"\n\[accuracy\].*\n(?:.+\n)*", "", path.read_text()) + section
    return files


def plot(results: Sequence[Result]) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.4), layout="constrained")
    times, errors = figure.subplots(1, 2)
    for (name, members), marker in zip(by_generation(results).items(), "osD^v", strict=False):
        simulated = [result.simulated_us for result in members]
        measured = [GROUPS[r.row.group].kernel_time_us(r.row, r.simulated_us) for r in members]
        style = {"s": 16, "marker": marker, "alpha": 0.75, "linewidths": 0}
        times.scatter(measured, simulated, label=name, **style)
        errors.scatter(measured, [result.error for result in members], **style)
    times.set(xscale="log", yscale="log", xlabel="Measured, µs", ylabel="Simulated, µs")
    times.axline((1, 1), (10, 10), color="0.6", linewidth=0.8, zorder=0)
    times.legend(frameon=False)
    errors.set(xscale="log", xlabel="Measured, µs", ylabel="Error, % (the band is ±5%)")
    errors.axhspan(-5, 5, color="0.9", zorder=0)
    # So that the same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "tpusim", "svg.fonttype": "none"}):
        figure.savefig(PLOT, metadata={"Date": None, "Creator": None})
