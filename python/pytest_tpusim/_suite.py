"""Runs each test in a `tpusim.device` block, and counts the tests that launched a kernel."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Generator, Iterator
from typing import Any

import jax
import pytest

import tpusim
from pytest_tpusim import _disguise, _jax_test_modules

#: The property of a test's report, and of its JUnit entry, that counts its launches.
_LAUNCHES = "tpusim_launches"
_OUTCOMES = ("passed", "failed", "passed without a launch", "skipped")


class SimulatedSuite:
    def __init__(self, device: str, chips: int | None, **options: Any) -> None:
        self._device = device
        self._options = options
        self._counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        if chips is not None:
            if chips < 1:
                raise pytest.UsageError(f"--tpusim-chips must be at least 1, not {chips}")
            jax.config.update("jax_num_cpu_devices", chips)
        # Imports and fixtures run kernels too, so one block lasts for the whole run.
        self._stack = contextlib.ExitStack()
        try:
            self._stack.enter_context(self._block())
        except tpusim.Error as error:
            raise pytest.UsageError(f"--tpusim: {error}") from None
        self._stack.enter_context(_disguise.as_tpu())
        _jax_test_modules.provide()

    def close(self) -> None:
        self._stack.close()

    @contextlib.contextmanager
    def _block(self) -> Iterator[tpusim.Run]:
        """A fault was raised in the test, which may have expected it. So it is not raised again."""
        with contextlib.ExitStack() as stack:
            yield stack.enter_context(tpusim.device(self._device, **self._options))
            with contextlib.suppress(tpusim.Error):
                stack.close()

    def pytest_report_header(self) -> str:
        return f"tpusim: Pallas TPU kernels run on a simulated {self._device}"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        with self._block() as run:
            try:
                return (yield)
            finally:
                item.user_properties.append((_LAUNCHES, len(run.reports)))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.passed and report.when != "call":
            return
        idle = report.passed and not dict(report.user_properties).get(_LAUNCHES)
        self._counts[report.nodeid.split("::")[0]]["passed without a launch" if idle else report.outcome] += 1

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section(f"tests on a simulated {self._device}")
        for file, counts in sorted(self._counts.items()):
            line = ", ".join(f"{counts[outcome]} {outcome}" for outcome in _OUTCOMES if counts[outcome])
            terminalreporter.line(f"{file}: {line}")
