"""The keys of a device file, from the comments in the built-in files.

A comment that starts with `#:` describes the keys below it, up to the next such comment or table. Above a
table's header, it describes that table's keys. v5e.toml has nearly every key, and 7x.toml has the rest.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from scripts.reference.markdown import ROOT, code, opening, table

FOLDER = ROOT / "isa" / "generations"
DESCRIBED = "v5e", "7x"
INTRODUCTION = """Figures are for one TensorCore unless a key says otherwise, and a time without a unit is in
its cycles. [Devices](devices.md#a-what-if-chip) shows how to write a file of your own."""


@dataclass
class _Description:
    text: str
    keys: list[str] = field(default_factory=list)


def _descriptions_in(generation: str) -> Iterator[tuple[str, _Description]]:
    """Each description of a file, with the table that its keys are in."""
    heading, current = "", None
    for line in (FOLDER / f"{generation}.toml").read_text().splitlines():
        if line.startswith("#:"):
            if current is None or current.keys:
                current = _Description("")
            current.text = f"{current.text} {line[2:].strip()}".strip()
        elif header := re.match(r"\[([\w.]+)\]", line):
            heading = header[1]
            current = current if current and not current.keys else None
        elif (key := re.match(r"([\w.]+) =", line)) and current:
            if not current.keys:
                yield heading, current
            current.keys.append(key[1])


def lines() -> Iterator[str]:
    yield from opening("The keys of a device file", "the comments in `isa/generations/`")
    yield from INTRODUCTION.splitlines()
    tables: dict[str, list[_Description]] = {}
    for generation in DESCRIBED:
        for heading, description in _descriptions_in(generation):
            tables.setdefault(heading, []).append(description)
    for heading, descriptions in tables.items():
        yield from ("", f"## `[{heading}]`" if heading else "## At the top of the file")
        yield from table(
            ["Key", "Meaning"], ([", ".join(map(code, it.keys)), it.text] for it in descriptions)
        )
