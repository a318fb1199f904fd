"""What the generators share."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def opening(title: str, source: str) -> Iterator[str]:
    yield f"# {title}"
    yield ""
    yield f"`make tables` generates this page from {source}."


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield ""
    yield f"| {' | '.join(headings)} |"
    yield "|" + "---|" * len(headings)
    for row in rows:
        yield f"| {' | '.join(row)} |"


def code(text: str) -> str:
    return f"`{text}`" if text else ""
