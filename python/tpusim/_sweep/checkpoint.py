"""The file that lets a sweep resume: a header, then one line of JSON for each finished configuration."""

from __future__ import annotations

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

from tpusim import _native
from tpusim._errors import InputError
from tpusim._sweep.table import OUTCOME_FIELDS

_FORMAT = "tpusim-sweep"
_SCHEMA = 1


def _without_addresses(label: str) -> str:
    """Removes addresses from a description, since a function has another one in each process."""
    return re.sub(" at 0x[0-9a-f]+", "", label)


class Checkpoint:
    """A checkpoint file. It is only appended to, so an interrupt or a full disk damages at most one line."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        self._outcomes: dict[str, dict[str, Any]] = {}
        self._labels: set[str] = set()
        try:
            stored = self._path.read_bytes() if self._path.exists() else b""
        except OSError as error:
            raise InputError(f"cannot use {path} as a checkpoint: {error.strerror}") from error
        if stored:
            self._read(stored.splitlines())
            self._append("" if stored.endswith(b"\n") else "\n")
        else:
            header = json.dumps({"format": _FORMAT, "schema": _SCHEMA}) + "\n"
            try:
                _native.write_file(os.fsencode(path), header.encode())
            except InputError as error:
                raise InputError(f"cannot use {path} as a checkpoint: {error}") from None

    def has(self, label: str) -> bool:
        """Whether the file may have a row for a configuration. Only then is its key worth computing."""
        return _without_addresses(label) in self._labels

    def outcome_of(self, key: str | None) -> dict[str, Any] | None:
        return self._outcomes.get(key) if key else None

    def add(self, key: str, label: str, outcome: dict[str, Any]) -> None:
        self._append(json.dumps({"key": key, "configuration": label, "outcome": outcome}) + "\n")

    def _append(self, text: str) -> None:
        try:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise InputError(f"cannot use {self._path} as a checkpoint: {error.strerror}") from error

    def _read(self, lines: list[bytes]) -> None:
        schema = None
        with contextlib.suppress(ValueError, LookupError, TypeError):
            header = json.loads(lines[0])
            schema = header["schema"] if header["format"] == _FORMAT else None
        if not isinstance(schema, int):
            raise InputError(f"{self._path} is not the checkpoint of a sweep, so it is left as it is")
        if schema > _SCHEMA:
            raise InputError(f"{self._path} has schema {schema}, which needs a later release of tpusim")
        for line in lines[1:]:
            # The configuration of a damaged line simply runs again.
            with contextlib.suppress(ValueError, LookupError, TypeError):
                entry = json.loads(line)
                known = {name: entry["outcome"][name] for name in OUTCOME_FIELDS if name in entry["outcome"]}
                if "status" in known:
                    self._outcomes[entry["key"]] = known
                    self._labels.add(_without_addresses(entry["configuration"]))
