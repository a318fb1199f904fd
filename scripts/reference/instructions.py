"""The instruction set, from its table. Each paragraph of the table's file becomes one table here."""

import re
from collections.abc import Iterator

from scripts.reference.markdown import ROOT, code, opening, table

SOURCE = "isa/instructions.def"
ROW = re.compile(
    r'INSTRUCTION\(\w+, +"(?P<mnemonic>[^"]*)", +(?P<result>\w+), +"(?P<operands>[^"]*)", +'
    r"(?P<formats>\w+), +(?P<timing>\w+), +\w+\)"
)
INTRODUCTION = """
These are the instructions of [listings](../design/compiler.md#listings). A note applies to its row, and
often to the rows below it. The timing class selects the figures under `timing` in a
[device file](device-keys.md).

| Operand | Meaning |
|---|---|
| `%v`, `%o` | A vreg, or an immediate that stands for the same word everywhere. `%o` may be absent |
| `%m`, `%a` | A mask register or an immediate. `%a` may also be a vreg |
| `%s` | A scalar register or an immediate |
| `%i`, `%x` | An immediate, in decimal or in hexadecimal |
| `%b`, `%l` | A buffer; a block |
| `%w` | A box: a buffer, then a start and a size for each of its axes |

The column *Formats* says what may follow the mnemonic, as in `vadd.f32`. `Float` is f32, `Integer` is s32 or
u32, `Word` is any of those, and `Arithmetic` adds bf16. `Convert`, `Pack` and `Unpack` take two formats."""


def _rows_of(paragraph: str) -> Iterator[list[str]]:
    note: list[str] = []
    for line in paragraph.splitlines():
        if line.startswith("//"):
            note.append(line.removeprefix("// "))
            continue
        row = ROW.fullmatch(line)
        if not row:
            raise ValueError(f"{SOURCE}: cannot read the line {line!r}")
        result, formats = ("" if row[key] == "None" else row[key] for key in ("result", "formats"))
        yield [code(row["mnemonic"]), code(row["operands"]), result, formats, row["timing"], " ".join(note)]
        note = []


def lines() -> Iterator[str]:
    yield from opening("The instructions", code(SOURCE))
    yield from INTRODUCTION.splitlines()[1:]
    text = (ROOT / SOURCE).read_text()
    rows = text.partition("// clang-format off\n")[2].partition("// clang-format on")[0]
    for paragraph in rows.split("\n\n"):
        yield from table(["Mnemonic", "Operands", "Result", "Formats", "Timing", "Note"], _rows_of(paragraph))
