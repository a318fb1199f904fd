"""From a slow int4 matmul to a fast one, as docs/tutorial/walkthrough.md tells it.

python examples/int4_walkthrough.py [FOLDER]
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim

DEVICE = "v4"
M, K, N = 512, 4096, 4096


def build(rows: int, columns: int) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    def int4_matmul(x_ref: Any, w_ref: Any, out_ref: Any) -> None:
        x = x_ref[...]
        w = w_ref[...]
        product = jnp.dot(x, w, preferred_element_type=jnp.float32)
        out_ref[...] = product.astype(out_ref.dtype)

    function = pl.pallas_call(
        int4_matmul,
        jax.ShapeDtypeStruct((M, N), jnp.bfloat16),
        grid=(N // columns, M // rows),
        in_specs=[
            pl.BlockSpec((rows, K), lambda j, i: (i, 0)),
            pl.BlockSpec((K, columns), lambda j, i: (0, j)),
        ],
        out_specs=pl.BlockSpec((rows, columns), lambda j, i: (i, j)),
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel", "arbitrary")),
    )
    return function, (jax.ShapeDtypeStruct((M, K), jnp.bfloat16), jax.ShapeDtypeStruct((K, N), jnp.int4))


def report_of(rows: int, columns: int) -> tpusim.Report:
    function, args = build(rows, columns)
    return tpusim.estimate(function, *args, device=DEVICE).reports[0]


def main(folder: Path) -> None:
    slow = report_of(rows=32, columns=256)
    slow.save_html(folder / "slow.html")

    space = {"rows": [32, 128, 512], "columns": [256, 2048]}
    result = tpusim.sweep(build, space, devices=DEVICE)
    print(result)

    fast = report_of(**result.best.params)
    tpusim.compare(slow, fast, labels=("before", "after")).save_html(folder / "both.html")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "."))
