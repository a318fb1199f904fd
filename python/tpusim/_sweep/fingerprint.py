"""A digest that changes when a builder's code, or anything that the code refers to, is edited.

Pickles will not do: they name an importable function without its code, and their bytes vary from one
process to the next. Installed libraries are known by name alone.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import hashlib
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), str(Path(__file__).parent.parent))
_LITERALS = (type(None), int, float, complex, str, bytes, range, slice, enum.Enum, np.dtype, Path)


def _is_library(file: str | None) -> bool:
    return file is None or file.startswith(_LIBRARY_FOLDERS) or "-packages/" in file


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _function_parts(function: types.FunctionType) -> list[Any]:
    captured = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            captured.append(cell.cell_contents)
    if _is_library(function.__code__.co_filename):  # It may still wrap one of the user's.
        return [function.__module__, function.__qualname__, *filter(callable, captured)]
    names = list(_names_in(function.__code__))
    used = [function.__globals__.get(name) for name in names]
    for value in used:  # Grows, so that `package.module.kernel` is followed to its end.
        if isinstance(value, types.ModuleType) and not _is_library(getattr(value, "__file__", "")):
            members = (vars(value).get(name) for name in names)
            used += [member for member in members if not any(member is known for known in used)]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, captured, used]


def _parts(value: Any) -> list[Any]:
    match value:
        case types.FunctionType():
            return _function_parts(value)
        case types.CodeType():
            return [value.co_code, value.co_consts, value.co_names]
        case types.MethodType():
            return [value.__func__, value.__self__]
        case types.ModuleType() | types.BuiltinFunctionType():
            return [value.__name__]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case type():
            methods = [item for item in vars(value).values() if isinstance(item, types.FunctionType)]
            return [value.__qualname__, *methods]
        case np.ndarray() | np.generic() | jax.Array():
            if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
                value = jax.random.key_data(value)
            return [str(value.dtype), value.shape, hashlib.sha256(np.asarray(value).tobytes()).digest()]
        case Mapping():
            return [part for item in value.items() for part in item]
        case list() | tuple():
            return list(value)
        case set() | frozenset():
            return sorted(map(repr, value))
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if dataclasses.is_dataclass(value):
        return [type(value), *(getattr(value, field.name, None) for field in dataclasses.fields(value))]
    return [type(value), getattr(value, "__dict__", None) or repr(value)]


def fingerprint(value: Any) -> str:
    digest = hashlib.sha256()
    # By identity, with the order of meeting. Holding each object keeps its identity from being reused.
    seen: dict[int, tuple[int, Any]] = {}
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, _LITERALS):
            token = repr(item)
        elif id(item) in seen:
            token = f"again {seen[id(item)][0]}"
        else:
            if not isinstance(item, tuple | frozenset):  # Whether equal ones are shared is an accident.
                seen[id(item)] = len(seen), item
            parts = _parts(item)
            pending += parts
            token = f"{type(item).__name__} of {len(parts)}"
        digest.update(token.encode(errors="backslashreplace") + b"\0")
    return digest.hexdigest()
