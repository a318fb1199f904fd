"""Passes arrays to and from a compiled whole program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tpusim import _native
from tpusim._errors import InputError
from tpusim._kernel import LaunchOptions

#: An array among a function's arguments, and what a message calls it.
Leaf = tuple[str, Any]


def named_leaves(args: Sequence[Any]) -> list[Leaf]:
    return [(f"args{jax.tree_util.keystr(path)}", leaf) for path, leaf in jax.tree.leaves_with_path(args)]


def _is_key(dtype: Any) -> bool:
    return bool(jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key))


def _bytes_of(leaf: Leaf, purpose: str) -> np.ndarray:
    name, value = leaf
    if isinstance(value, jax.ShapeDtypeStruct):
        raise InputError(f"the values of {name} are needed, {purpose}: pass an array, not a ShapeDtypeStruct")
    dtype = jax.typeof(value).dtype
    array = np.asarray(jax.random.key_data(value)) if _is_key(dtype) else np.asarray(value, dtype)
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _array_of(data: bytearray, like: Any) -> Any:
    if not _is_key(like.dtype):
        return np.frombuffer(data, like.dtype).reshape(like.shape)
    words = np.frombuffer(data, np.uint32).reshape(jax.eval_shape(jax.random.key_data, like).shape)
    return jax.random.wrap_key_data(jax.numpy.asarray(words), dtype=like.dtype)


def run(
    program: _native.Program, inputs: Sequence[Leaf], results: Any, options: LaunchOptions, with_values: bool
) -> tuple[_native.ProgramRun, Any]:
    """Runs a program. Returns the run, and its outputs in the tree of `results` or None without values."""
    purpose = (
        "to compute the outputs" if with_values else "as they control a loop, a branch or a Pallas kernel"
    )
    arrays = [
        _bytes_of(leaf, purpose) if with_values or program.is_control_input(number) else None
        for number, leaf in enumerate(inputs)
    ]
    native = program.run(arrays, not with_values, options.native)
    if not with_values:
        return native, None
    leaves, tree = jax.tree.flatten(results)
    outputs = [_array_of(native.take_output(number), like) for number, like in enumerate(leaves)]
    return native, jax.tree.unflatten(tree, outputs)
