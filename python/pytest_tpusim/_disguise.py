"""Makes the CPU answer as a TPU when a test asks what it is running on.

JAX's own machinery must go on seeing a CPU, since that is what it compiles for. So the answer
depends on who asks.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
from jax._src import test_util
from jax._src.pallas.mosaic import tpu_info


def _asked_by_machinery() -> bool:
    """Whether the caller of the function that calls this is part of JAX's core, or of tpusim."""
    module = sys._getframe(2).f_globals.get("__name__", "")
    return module != test_util.__name__ and module.startswith(("jax._src.", "jaxlib.", "tpusim."))


def _attribute(name: str, answer: Any) -> Any:
    usual = getattr(jax.Device, name)
    disguised = property(lambda device: usual.__get__(device) if _asked_by_machinery() else answer)
    return mock.patch.object(jax.Device, name, disguised)


def _with_tpu_backend(name: str) -> Any:
    usual: Callable[..., Any] = getattr(jax, name)

    def function(*args: Any, **kwargs: Any) -> Any:
        def real(value: Any) -> Any:
            return "cpu" if value == "tpu" else value

        return usual(*map(real, args), **{key: real(value) for key, value in kwargs.items()})

    return mock.patch.object(jax, name, function)


@contextlib.contextmanager
def as_tpu() -> Iterator[None]:
    """As the chip of the enclosing `tpusim.device` block."""
    patches = [
        _attribute("platform", "tpu"),
        _attribute("device_kind", tpu_info.get_device_kind()),
        mock.patch.object(jax.Device, "num_cores", tpu_info.get_num_device_cores(), create=True),
        mock.patch.object(jax, "default_backend", lambda: "cpu" if _asked_by_machinery() else "tpu"),
        mock.patch.object(test_util, "device_under_test", lambda: "tpu"),
        *map(_with_tpu_backend, ("devices", "local_devices", "device_count", "local_device_count")),
    ]
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(patch)
        yield
