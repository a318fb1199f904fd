"""`make goldens` rewrites expected/: for each case its values, its cycles, and its listings.

It writes nothing unless the simulator agrees with the reference on every generation.
"""

import json
import shutil
import tempfile
from pathlib import Path

import jax
import numpy as np

from kernels.lower import stablehlo_text
from tests.goldens.cases import CASES
from tests.support import DEVICES, run_kernel

EXPECTED = Path(__file__).parent / "expected"


def values_text(values):
    rows = values.astype(np.float32).reshape(-1, values.shape[-1])
    return "".join(" ".join(np.format_float_positional(x, trim="-") for x in row) + "\n" for row in rows)


def reference_values(case):
    return case.reference(*case.inputs).astype(jax.eval_shape(case.function, *case.inputs).dtype)


def simulated_files(case, golden, folder):
    """Runs the case against `golden` on every generation, and returns the texts to keep."""
    (folder / "kernel.mlir").write_text(stablehlo_text(case.function, *case.inputs))
    np.savez(folder / "inputs.npz", *case.inputs)
    np.savez(folder / "golden.npz", out0=golden)
    files = {"cycles.txt": "device   cycles  body_cycles\n"}
    for device in DEVICES:
        flags = ["--input", folder / "inputs.npz", "--expect", folder / "golden.npz", *case.tolerance]
        done = run_kernel(
            folder / "kernel.mlir",
            "--device",
            device,
            "--compat",
            "all",
            *flags,
            "--dump",
            "--json",
            folder / "run.json",
        )
        (report,) = json.loads((folder / "run.json").read_text())["reports"]
        files["cycles.txt"] += f"{device:6} {report['cycles']:8} {report['body_cycles']:12}\n"
        files[f"{device}.listing"] = done.stdout
    return files


def main():
    texts = {}
    for name, case in CASES.items():
        values = reference_values(case)
        with tempfile.TemporaryDirectory() as folder:
            texts[name] = {"values.txt": values_text(values), **simulated_files(case, values, Path(folder))}
    shutil.rmtree(EXPECTED, ignore_errors=True)
    for name, files in texts.items():
        (EXPECTED / name).mkdir(parents=True)
        for file, text in files.items():
            (EXPECTED / name / file).write_text(text)


if __name__ == "__main__":
    main()
