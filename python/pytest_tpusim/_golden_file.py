"""A golden as it is stored: an `.npz` that `run-kernel --expect` reads too.

It has the outputs as `out0`, `out1` and so on, `cycles`, and `about`, which is the bytes of some JSON:
`format`, `tpusim` (its version), the outputs' `dtypes`, and the cycles of the kernels' `lines`.
"""

from __future__ import annotations

import io
import json
import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import jax.numpy as jnp
import numpy as np

from tpusim import InputError, _native

FORMAT = 1


@dataclass(frozen=True)
class Golden:
    outputs: list[np.ndarray]
    cycles: int
    #: By file name and line.
    lines: dict[str, int]
    version: str

    def save(self, path: Path) -> None:
        about = {
            "format": FORMAT,
            "tpusim": self.version,
            "dtypes": [output.dtype.name for output in self.outputs],
            "lines": self.lines,
        }
        # NumPy cannot name bf16 or fp8 in a file, so those are stored as plain bytes.
        arrays = {
            f"out{number}": output if output.dtype.isbuiltin == 1 else output.view(f"V{output.itemsize}")
            for number, output in enumerate(self.outputs)
        }
        arrays |= {
            "cycles": np.array(self.cycles),
            "about": np.frombuffer(json.dumps(about).encode(), np.uint8),
        }
        contents = io.BytesIO()
        np.savez_compressed(contents, allow_pickle=False, **arrays)
        path.parent.mkdir(parents=True, exist_ok=True)
        _native.write_file(os.fsencode(path), contents.getvalue())

    @classmethod
    def load(cls, path: Path) -> Golden:
        try:
            with np.load(path) as arrays:
                about = json.loads(arrays["about"].tobytes())
                if about["format"] == FORMAT:
                    outputs = [
                        arrays[f"out{i}"].view(jnp.dtype(name)) for i, name in enumerate(about["dtypes"])
                    ]
                    return cls(outputs, int(arrays["cycles"]), dict(about["lines"]), about["tpusim"])
        except (OSError, EOFError, ValueError, TypeError, KeyError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(
                f"{path} is damaged, or is not a golden of tpusim's ({error!r}). "
                "--tpusim-update writes it again",
                location=str(path),
            ) from None
        raise InputError(
            f"{path} has format {about['format']}, and this tpusim reads format {FORMAT}. Use a newer tpusim",
            location=str(path),
        )
