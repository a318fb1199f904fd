"""Runs each operation in each type on each generation, and writes docs/reference/support.md.

python -m tests.support_table

Every cell is a kernel whose values are compared with JAX's on the CPU. `make test` checks a sample.
"""

import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.pallas import tpu as pltpu

import tpusim
from tests.support import F32, I32, ROOT, assert_close, on_vmem, simulate, whole

PAGE = ROOT / "docs" / "reference" / "support.md"
DEVICES = "v2", "v3", "v4i", "v4", "v5e", "v5p", "v6e", "7x", "8i", "8t"
TYPES = {
    "f32": F32,
    "bf16": jnp.bfloat16,
    "e4m3fn": jnp.float8_e4m3fn,
    "e5m2": jnp.float8_e5m2,
    "e2m1": jnp.float4_e2m1fn,
    "s32": I32,
    "s16": jnp.int16,
    "s8": jnp.int8,
    "s4": jnp.int4,
}
WIDE_FLOATS, INTEGERS = ["f32", "bf16"], ["s32", "s16", "s8"]
ARITHMETIC = WIDE_FLOATS + INTEGERS


def matmul(x, y):
    return jnp.dot(x, y, preferred_element_type=F32 if jnp.issubdtype(x.dtype, jnp.floating) else I32)


def roll(x, y):
    return pltpu.roll(x, 5, 1)


#: For each operation: a function of two [128, 128] arrays of one type, and the types to try.
OPERATIONS = {
    "Load and store": (lambda x, y: x, list(TYPES)),
    "Cast to f32": (lambda x, y: x.astype(F32), list(TYPES)[1:]),
    "Cast from f32": (lambda x, y: (x.astype(F32) - 1).astype(x.dtype), list(TYPES)[1:]),
    "Add": (lambda x, y: x + y, ARITHMETIC),
    "Multiply": (lambda x, y: x * y, ARITHMETIC),
    "Divide": (lax.div, [*WIDE_FLOATS, "s32"]),
    "Compare and select": (lambda x, y: jnp.where(x > y, x, y), ARITHMETIC),
    "Shift": (lambda x, y: x << y, INTEGERS),
    "`exp`": (lambda x, y: jnp.exp(x), WIDE_FLOATS),
    "`sin`": (lambda x, y: jnp.sin(x), WIDE_FLOATS),
    "Matmul": (matmul, [name for name in TYPES if name != "s16"]),
    "Sum along lanes": (lambda x, y: x.sum(1, keepdims=True, dtype=x.dtype), [*WIDE_FLOATS, "s32"]),
    "Maximum along rows": (lambda x, y: x.max(0, keepdims=True), [*WIDE_FLOATS, "s32"]),
    "Transpose": (lambda x, y: x.T, ["f32", "bf16", "s8"]),
    "Reshape of lanes": (lambda x, y: x.reshape(64, 256), ["f32", "bf16", "s8"]),
    "Roll along lanes": (roll, ["f32", "bf16", "s8"]),
    "Gather along lanes": (lambda x, y: jnp.take_along_axis(x, y.astype(I32), 1), ["f32", "bf16"]),
    "Gather along rows": (lambda x, y: jnp.take_along_axis(x[:8], y[:8].astype(I32), 0), ["f32"]),
}
CELLS = [(operation, name) for operation, (_, names) in OPERATIONS.items() for name in names]
INTRODUCTION = """# Operations and types by generation

`make tables` generates this page. It runs a kernel for each cell with the default options, and compares
the values with JAX's on the CPU. The verdicts are tpusim's model of the real compiler, on JAX 0.10.2.
[Devices](devices.md) has the matmuls of mixed types, and
[the program compiler](../design/programs.md#what-runs) lists the operations outside kernels.

| Cell | Meaning |
|---|---|
| yes | It runs without compat mode |
| compat | It runs, and [compat mode](compat.md) emulates part of it |
| ? | It runs here, with the warning that some versions of the real compiler may refuse it |
| no | It is [refused](errors.md#refusals), as on a real chip |
| JAX | Pallas itself does not lower it for this chip |
"""


def outcome_of(operation, type_name, device):
    function, dtype = OPERATIONS[operation][0], TYPES[type_name]
    arrays = [whole((128, 128), dtype, 1, 4, seed) for seed in (0, 1)]
    try:
        with warnings.catch_warnings(action="ignore", category=tpusim.KernelWarning):
            got, report = simulate(on_vmem(function), *arrays, device=device)
    except tpusim.CompileError:
        return "no"
    except tpusim.Error:
        raise
    except (NotImplementedError, ValueError):
        return "JAX"
    # The inputs are small whole numbers, so the reference can work in 32 bits, which the CPU always has.
    wide = [array.astype(F32 if jnp.issubdtype(dtype, jnp.floating) else I32) for array in arrays]
    want = np.roll(wide[0], 5, 1) if function is roll else np.asarray(function(*wide))
    is_coarse = operation == "Matmul" and jax.dtypes.itemsize_bits(dtype) <= 8 and device == "7x"
    assert_close(got, want.astype(got.dtype), 0.05 if is_coarse else 0.01)
    doubt = "?" * any(warning.code == "real-compiler-may-refuse" for warning in report.warnings)
    return f"compat{doubt}" if report.rewrites else doubt or "yes"


def row_of(cell):
    return [outcome_of(*cell, device) for device in DEVICES]


def main():
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        rows = dict(zip(CELLS, pool.map(row_of, CELLS), strict=True))
    lines = [INTRODUCTION, f"| Operation | Type | {' | '.join(DEVICES)} |", "|---" * (2 + len(DEVICES)) + "|"]
    for (operation, row), cells in groupby(CELLS, lambda cell: (cell[0], rows[cell])):
        lines.append(f"| {operation} | {', '.join(name for _, name in cells)} | {' | '.join(row)} |")
    PAGE.write_text("\n".join([*lines, ""]))


if __name__ == "__main__":
    main()
