"""tpusim's exceptions. Each class says whose problem it is: the caller's, the kernel's or ours."""

from __future__ import annotations


class Error(Exception):
    """The base class of tpusim's exceptions. An attribute is None if it does not apply.

    Attributes:
        code: XLA's error code, such as "E1001".
        location: The line or the file that it is about, such as "kernel.py:12".
        operation: The MLIR operation with its types or, of a fault, the instruction.
        remedy: What to change.
    """

    __module__ = "tpusim"

    def __init__(
        self,
        message: str,
        code: str | None = None,
        location: str | None = None,
        operation: str | None = None,
        remedy: str | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.location = location
        self.operation = operation
        self.remedy = remedy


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
    """A warning about a kernel that ran. Its text starts with the warning's code."""

    __module__ = "tpusim"
