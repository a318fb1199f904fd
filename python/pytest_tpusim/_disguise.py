"""Makes the exceptions and the device checks of a TPU test suite work as they would on a TPU.

What the devices say of themselves is the same as in any `tpusim.device` block.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import jax
from jax._src import test_util
from jax._src.pallas.mosaic import error_handling

import tpusim
from pytest_tpusim import _dots, _narrow_updates
from tpusim import _errors
from tpusim._kernel import LaunchOptions, Target


class CompileError(tpusim.CompileError, error_handling.MosaicError, jax.errors.JaxRuntimeError):  # type: ignore[misc]
    """A refusal that is also one of the two exceptions that JAX raises for it on a TPU."""


@contextlib.contextmanager
def as_tpu(target: Target, options: LaunchOptions) -> Iterator[None]:
    patches: list[Any] = [
        mock.patch.object(test_util, "device_under_test", lambda: "tpu"),
        mock.patch.object(_errors, "CompileError", CompileError),
        _dots.on_the_chip(target, options),
        _narrow_updates.in_place(),
    ]
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(patch)
        yield
