"""`pytest --tpusim=v5e` runs a suite of TPU tests, unchanged, on the simulator.

pytest loads this package in every run. So it stands apart from `tpusim`, and imports JAX only when
the option is given: a suite's own `conftest.py` may want to configure JAX first.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tpusim", "running TPU tests on a simulated TPU")
    group.addoption("--tpusim", metavar="DEVICE", help="a generation, such as v5e, or a device file")
    group.addoption("--tpusim-compat", default="on", metavar="MODE", help="on, off or all")
    group.addoption("--tpusim-layouts", default="mosaic", metavar="MODE", help="mosaic or best")
    group.addoption("--tpusim-mxu-numerics", default="auto", metavar="MODE", help="auto, fast or exact")
    group.addoption("--tpusim-races", default="fault", metavar="MODE", help="fault or warn")
    group.addoption(
        "--tpusim-uninitialized-memory", default="undefined", metavar="MODE", help="undefined or zero"
    )
    group.addoption("--tpusim-topology", metavar="SHAPE", help="how the chips are joined, such as 2x4")
    group.addoption("--tpusim-chips", type=int, metavar="N", help="how many devices JAX has")
    group.addoption("--tpusim-update", action="store_true", help="store the goldens of `tpusim_golden`")
    group.addoption(
        "--tpusim-cycle-tolerance",
        type=float,
        default=0.02,
        metavar="SHARE",
        help="how far cycles may be from a golden's",
    )


@pytest.fixture
def tpusim_golden(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """`tpusim_golden(function, *args)` runs it on the simulator, and compares with stored bits and cycles."""
    from pytest_tpusim._goldens import GoldenChecker

    return GoldenChecker(request)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Sets up the device early, because a `conftest.py` may already ask which one it is on."""
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    _start(config, config.option)


def _start(config: pytest.Config, options: object) -> None:
    settings = vars(options)
    if settings.get("tpusim") is None or config.pluginmanager.has_plugin("tpusim-suite"):
        return
    os.environ["JAX_PLATFORMS"] = "cpu"
    from pytest_tpusim._suite import SimulatedSuite

    names = ("chips", "compat", "layouts", "mxu_numerics", "races", "uninitialized_memory", "topology")
    suite = SimulatedSuite(settings["tpusim"], **{name: settings[f"tpusim_{name}"] for name in names})
    config.pluginmanager.register(suite, "tpusim-suite")
    config.add_cleanup(suite.close)
