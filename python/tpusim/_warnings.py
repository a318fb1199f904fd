"""Issues the warnings of reports as Python warnings, so that users see them without asking."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

from tpusim._errors import KernelWarning

if TYPE_CHECKING:
    from tpusim._report import LaunchWarning


def distinct(found: Iterable[LaunchWarning]) -> list[LaunchWarning]:
    """The first warning with each code at each location."""
    first: dict[tuple[str, str], LaunchWarning] = {}
    for warning in found:
        first.setdefault((warning.code, warning.location), warning)
    return list(first.values())


def issue(found: Iterable[LaunchWarning]) -> None:
    """Issues each warning once, at the line of the kernel that it is about."""
    for warning in distinct(found):
        file, _, line = warning.location.rpartition(":")
        has_line = line.isdecimal()
        warnings.warn_explicit(
            f"{warning.code}: {warning.message}",
            KernelWarning,
            file if has_line else warning.location,
            int(line) if has_line else 0,
        )
