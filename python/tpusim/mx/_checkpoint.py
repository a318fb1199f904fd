"""The MXFP4 weights of a safetensors checkpoint, such as gpt-oss."""

from __future__ import annotations

import contextlib
import operator
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from tpusim._errors import InputError
from tpusim.mx._format import BLOCK_BYTES

# The original checkpoints join the suffix with a dot, and Hugging Face's with an underscore.
_PART = re.compile(r"(?P<weight>.+)[._](?P<part>blocks|scales)")


@contextlib.contextmanager
def _weights_in(path: str | os.PathLike[str]) -> Iterator[dict[str, dict[str, Any]]]:
    """Finds the blocks and the scales of each weight, without reading them. They may be in two files."""
    # macOS leaves a hidden `._` file of the same name beside each file in an archive.
    files = sorted(Path(path).glob("[!.]*.safetensors")) if Path(path).is_dir() else [Path(path)]
    if not files:
        raise InputError(f"the folder {path} holds no .safetensors file")
    weights: dict[str, dict[str, Any]] = {}
    with contextlib.ExitStack() as stack:
        for file in files:
            try:
                opened = stack.enter_context(safetensors.safe_open(file, "numpy"))
            except (OSError, safetensors.SafetensorError) as error:
                raise InputError(f"cannot read {file} as safetensors: {error}") from None
            for match in filter(None, map(_PART.fullmatch, opened.keys())):
                parts = weights.setdefault(match["weight"], {})
                if match["part"] in parts:
                    raise InputError(f"{path} holds the {match['part']} of {match['weight']} twice")
                parts[match["part"]] = opened.get_slice(match[0])
        yield weights


def weight_names(path: str | os.PathLike[str]) -> list[str]:
    """The names that `load` takes, from a safetensors file or a folder of them."""
    with _weights_in(path) as weights:
        return sorted(name for name, parts in weights.items() if len(parts) == 2)


def load(
    path: str | os.PathLike[str], name: str, *, expert: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The blocks and the scales of one weight. Nothing else is read.

    Args:
        path: A safetensors file, or a folder of them.
        name: The name of the two tensors without `.blocks` or `_blocks`, such as
            "block.0.mlp.mlp1_weight".
        expert: Reads only this index of the first axis.
    """
    with _weights_in(path) as weights:
        if name not in weights:
            known = ", ".join(sorted(weights)[:4]) + (", ..." if len(weights) > 4 else "")
            raise InputError(f"{path} has no MXFP4 weight named {name!r}. It has {known or 'none'}")
        for part in ("blocks", "scales"):
            if part not in weights[name]:
                raise InputError(f"{path} lacks the {part} of {name}. If it is a shard, give its folder")
            if (dtype := weights[name][part].get_dtype()) != "U8":
                raise InputError(f"the {part} of {name} in {path} must be U8, not {dtype}")
        blocks, scales = weights[name]["blocks"], weights[name]["scales"]
        shape = scales.get_shape()
        if not shape or blocks.get_shape() != [*shape, BLOCK_BYTES]:
            raise InputError(
                f"the blocks of {name} in {path} are {blocks.get_shape()}, "
                f"which does not go with scales of {shape}"
            )
        if expert is None:
            return blocks[:], scales[:]
        expert = operator.index(expert)
        if len(shape) < 3 or not 0 <= expert < shape[0]:
            experts = shape[0] if len(shape) >= 3 else "no"
            raise InputError(f"{name} in {path} has {experts} experts, so there is no expert {expert}")
        return blocks[expert], scales[expert]
