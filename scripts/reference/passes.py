"""The compiler's passes, from their TableGen definitions."""

import json
import subprocess
from collections.abc import Iterator

from scripts.reference.markdown import ROOT, code, opening, table

LLVM = "/usr/lib/llvm-22"
#: Each family of passes, its definitions, and the page that explains how they fit together.
FAMILIES = [
    ("Kernels", "compiler/common/passes.td", "[The compiler](../design/compiler.md)"),
    ("Whole programs", "compiler/program/passes.td", "[The program compiler](../design/programs.md)"),
    ("MPMD programs", "compiler/mpmd/passes.td", "[Programs over several meshes](../how-to/mpmd.md)"),
]


def _passes_of(path: str) -> Iterator[str]:
    source = ROOT / path
    dump = [f"{LLVM}/bin/llvm-tblgen", "--dump-json", f"-I{LLVM}/include", str(source)]
    records, text = json.loads(subprocess.check_output(dump)), source.read_text()
    for name in sorted(records["!instanceof"]["Pass"], key=lambda name: text.index(f"def {name} ")):
        record = records[name]
        yield from ("", f"### `{record['argument']}`", "", f"{record['summary']}.")
        yield from (line.strip() for line in record["description"].strip().splitlines())
        options = [records[option["def"]] for option in record["options"]]
        rows = [
            [code(it["argument"]), code(it["defaultValue"].strip('"')), it["description"]] for it in options
        ]
        if rows:
            yield from table(["Option", "Default", "Meaning"], rows)


def lines() -> Iterator[str]:
    yield from opening("The passes", "their definitions")
    yield "`tpu-opt` runs each pass by its name, as in `tpu-opt kernel.mlir --tpu-import`."
    for title, path, page in FAMILIES:
        yield from ("", f"## {title}", "", f"These are defined in `{path}`. {page} explains how they fit.")
        yield from _passes_of(path)
