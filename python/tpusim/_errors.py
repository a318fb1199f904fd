"""One exception for each party that a problem can belong to."""

from __future__ import annotations


class Error(Exception):
    """The base of tpusim's exceptions. `code` is XLA's error code, such as "E1001", or None."""

    __module__ = "tpusim"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class InputError(Error, ValueError):
    """An argument or a file is wrong."""

    __module__ = "tpusim"


class UnsupportedError(Error, NotImplementedError):
    """A gap in tpusim. It says nothing about a real TPU."""

    __module__ = "tpusim"


class CompileError(Error):
    """The real compiler would refuse the kernel."""

    __module__ = "tpusim"


class KernelFault(Error, RuntimeError):
    """The kernel went wrong while it ran."""

    __module__ = "tpusim"


class KernelWarning(UserWarning):
    """Something to know about a kernel that ran. Its text starts with the warning's code."""

    __module__ = "tpusim"
