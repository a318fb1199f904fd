"""Rewrites the tables of docs/reference/mxfp4-costs.md. `make tables` runs it."""

from functools import partial

import jax

import tpusim
from tests.support import BF16, ROOT, normal
from tpusim import mx

PAGE = ROOT / "docs" / "reference" / "mxfp4-costs.md"
MARK = "<!-- tables -->"
SIZE = 2880
BATCHES = [8, 32, 128]
DEVICES = ["v2", "v3", "v4i", "v4", "v5e", "v5p", "v6e", "7x", "8i", "8t"]

#: For each column, the kernel's form and the passes.
COLUMNS = {
    "`diagonal`": ("diagonal", ""),
    "`dequantize`": ("dequantize", ""),
    "`direct`": ("direct", ""),
    "`factored`": ("factored", ""),
    "Pass, guarded": ("direct", "tpu-hoist-mx-scales{when=safe}"),
    "Pass, declared": ("direct", "tpu-hoist-mx-scales{when=safe lhs-codes=90:150 rhs-codes=90:150}"),
}
KERNELS = {form: jax.jit(partial(mx.matmul, form=form)) for form, _ in COLUMNS.values()}


def cell(device, x, weights, form, passes):
    if form == "diagonal" and (isinstance(x, tuple) or device in DEVICES[: DEVICES.index("v5e")]):
        return "-"
    run = tpusim.estimate(KERNELS[form], x, weights, device=device, passes=passes)
    return f"{run.reports[0].cycles:,}"


def row(device, batch, x, weights):
    cells = [cell(device, x, weights, *column) for column in COLUMNS.values()]
    return f"| {device} | {batch} | {' | '.join(cells)} |"


def main():
    weights = mx.pack(*mx.quantize(normal((SIZE, SIZE))))
    lines = []
    for kind, convert in (("bf16", lambda x: x.astype(BF16)), ("MXFP4", mx.quantize)):
        lines += ["", f"## {kind} by MXFP4", "", f"| Device | Batch | {' | '.join(COLUMNS)} |"]
        lines.append("|---|" + "--:|" * (1 + len(COLUMNS)))
        for device in DEVICES:
            for batch in BATCHES:
                lines.append(row(device, batch, convert(normal((batch, SIZE))), weights))
                print(lines[-1], flush=True)
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + "\n" + "\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
