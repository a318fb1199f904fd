"""Stand-ins for two modules that JAX's own tests import, and that its wheel leaves out."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
import types
from typing import Any

from jax._src import test_util
from jax.experimental import pallas as pl


class _PallasCase(test_util.JaxTestCase):
    """The base class of JAX's Pallas tests. It skips their copies for interpret mode."""

    INTERPRET = False

    def setUp(self) -> None:
        if self.INTERPRET:
            self.skipTest("interpret mode does not use the simulator")
        super().setUp()  # type: ignore[no-untyped-call]

    def pallas_call(self, *args: Any, **kwargs: Any) -> Any:
        return pl.pallas_call(*args, **kwargs)


@functools.cache
def _use_fixed_examples(max_examples: int = 30) -> None:
    hypothesis = importlib.import_module("hypothesis")
    hypothesis.settings.register_profile(
        "tpusim",
        max_examples=max_examples,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=[hypothesis.Phase.explicit, hypothesis.Phase.generate],
    )
    hypothesis.settings.load_profile("tpusim")


_MODULES: dict[str, dict[str, Any]] = {
    "jax._src.pallas.pallas_test_util": {"PallasTest": _PallasCase, "PallasTPUTest": _PallasCase},
    "jax._src.hypothesis_test_util": {
        "setup_hypothesis": _use_fixed_examples,
        "hypothesis_is_thread_safe": lambda: False,
        "HypothesisShardedTestCase": test_util.JaxTestCase,
        "HypothesisShardedTestLoader": test_util.JaxTestLoader,
    },
}


def provide() -> None:
    """Installs the stand-ins, except for modules that this JAX has, as one installed from source does."""
    for name, contents in _MODULES.items():
        if name in sys.modules or importlib.util.find_spec(name):
            continue
        module = sys.modules[name] = types.ModuleType(name)
        vars(module).update(contents)
        package, _, leaf = name.rpartition(".")
        setattr(sys.modules[package], leaf, module)
