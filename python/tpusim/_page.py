"""Pages and traces of reports. docs/how-to/viewer.md is their manual."""

from __future__ import annotations

import abc
import html
import linecache
import os
from collections.abc import Sequence
from typing import Any

from tpusim import _native
from tpusim._errors import InputError

_FRAME_STYLE = "width: 100%; height: 860px; border: 0; resize: vertical"


def inline(page: str) -> str:
    """A page for a notebook's cell. The frame keeps its styles and its script apart from the notebook's."""
    frame = f'title="tpusim" sandbox="allow-scripts" style="{_FRAME_STYLE}"'
    return f'<iframe {frame} srcdoc="{html.escape(page)}"></iframe>'


def source_of(file: str) -> str:
    """The text of a source file. That of a notebook's cell is in no file, and comes from `linecache`."""
    linecache.checkcache(file)
    return "".join(linecache.getlines(file)).encode(errors="replace").decode()


class Viewable(abc.ABC):
    """Something that has an HTML page, which a notebook shows in place."""

    @abc.abstractmethod
    def _page(self) -> bytes:
        """The page's bytes. Raises `InputError` if there is nothing to show."""

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Writes the page, as one file that works offline."""
        _native.write_file(os.fsencode(path), self._page())

    def _repr_html_(self) -> str | None:
        try:
            return inline(self._page().decode(errors="replace"))
        except InputError:  # A notebook then shows the text.
            return None


class Comparable(Viewable):
    """Something whose page can show another of its kind beside it."""

    @abc.abstractmethod
    def _names(self) -> tuple[str, str]:
        """The name of what ran, and the name of its device."""

    @staticmethod
    @abc.abstractmethod
    def _page_of(sides: Sequence[tuple[str, Any]]) -> bytes:
        """The page of one or two sides, each given with its label."""

    def _page(self) -> bytes:
        return self._page_of([(self._names()[0], self)])


class Traceable(Comparable):
    """A sequence of launches, which has a page and a trace."""

    @abc.abstractmethod
    def _launches(self) -> list[_native.Launch]: ...

    @staticmethod
    def _page_of(sides: Sequence[tuple[str, Traceable]]) -> bytes:
        return _native.page([(label, side._launches()) for label, side in sides], source_of)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the timeline as trace-event JSON, which Perfetto opens."""
        _native.write_file(os.fsencode(path), _native.trace(self._launches()))


class Comparison(Viewable):
    def __init__(self, sides: Sequence[Comparable], labels: Sequence[str]) -> None:
        self._sides = list(zip(labels, sides, strict=True))

    def _page(self) -> bytes:
        return self._sides[0][1]._page_of(self._sides)

    def __repr__(self) -> str:
        return f"<Comparison of {' and '.join(label for label, _ in self._sides)}>"


def compare(first: Comparable, second: Comparable, *, labels: tuple[str, str] | None = None) -> Comparison:
    """Two reports, runs or profiles side by side, to show in a notebook or to `save_html`.

    Args:
        first, second: Each a `Report` or a `Run`, or both a `Profile`.
        labels: What to call them. The default is their kernels, their functions or their devices,
            whichever differ.
    """
    for side in first, second:
        if not isinstance(side, Comparable):
            raise InputError(f"compare takes a Report or a Run, or two Profiles, not {type(side).__name__}")
    if isinstance(first, Traceable) != isinstance(second, Traceable):
        raise InputError("a Profile can only be compared with another Profile")
    if labels is None:
        differing = [pair for pair in zip(first._names(), second._names(), strict=True) if pair[0] != pair[1]]
        names = [" on ".join(parts) for parts in zip(*differing, strict=True)] or ["A", "B"]
    elif isinstance(labels, str) or len(labels) != 2:
        raise InputError(f"labels must be two strings, not {labels!r}")
    else:
        names = [*map(str, labels)]
    return Comparison((first, second), names)
