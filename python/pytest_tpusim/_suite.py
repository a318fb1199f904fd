"""Runs each test in a `tpusim.device` block, and counts the tests that launched a kernel."""

from __future__ import annotations

import collections
import contextlib
import functools
import textwrap
from collections.abc import Generator
from typing import Any

import jax
import pytest

import tpusim
from pytest_tpusim import _disguise, _jax_test_modules
from tpusim import _warnings
from tpusim._device import Block, simulating
from tpusim._kernel import LaunchOptions, Target

#: The property of a test's report, and of its JUnit entry, that counts its launches.
_LAUNCHES = "tpusim_launches"
#: The property of a failed test's report for each fault and each warning of its kernels.
_FINDING = "tpusim_finding"
_FINDINGS = pytest.StashKey[list[str]]()
_OUTCOMES = ("passed", "failed", "passed without a launch", "skipped")


class SimulatedSuite:
    def __init__(
        self, device: str, chips: int | None, compat: str, layouts: str, topology: str | None, **options: Any
    ) -> None:
        self._device = device
        self._counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        if chips is not None:
            if chips < 1:
                raise pytest.UsageError(f"--tpusim-chips must be at least 1, not {chips}")
            jax.config.update("jax_num_cpu_devices", chips)
        self._target_of = functools.partial(Target.named, device, compat, layouts)
        try:
            target = self._target_of()
            self._options = LaunchOptions(topology=target.checked(topology), **options)
        except tpusim.Error as error:
            raise pytest.UsageError(f"--tpusim: {error}") from None
        # Imports and fixtures run kernels too, so one block lasts for the whole run.
        self._stack = contextlib.ExitStack()
        self._stack.enter_context(simulating(target, Block(self._options, counts_untimed=False)))
        self._stack.enter_context(_disguise.as_tpu(target, self._options))
        _jax_test_modules.provide()

    def close(self) -> None:
        self._stack.close()

    def pytest_report_header(self) -> str:
        return f"tpusim: Pallas TPU kernels run on a simulated {self._device}"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        """Runs a test in a block. A fault that the test has already seen is not raised again."""
        block = Block(self._options, counts_untimed=False)
        try:
            # A test's module may have set `LIBTPU_INIT_ARGS`, which is part of the target.
            with simulating(self._target_of(), block):
                yield
        finally:
            golden = getattr(item, "funcargs", {}).get("tpusim_golden")  # It has blocks of its own.
            item.user_properties.append(
                (_LAUNCHES, len(block.run.reports) + (golden.launches if golden else 0))
            )
            found = [*map(str, block.faults), *map(str, block.run.warnings)]
            item.stash[_FINDINGS] = found
        _warnings.issue(block.run.warnings)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.failed and report.when == "call":
            report.user_properties += [(_FINDING, text) for text in item.stash.get(_FINDINGS, [])]
        return report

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
        for report in terminalreporter.getreports("failed"):
            if found := [text for name, text in getattr(report, "user_properties", ()) if name == _FINDING]:
                terminalreporter.line(f"\nThe kernels of {report.nodeid}:")
                terminalreporter.line(textwrap.indent("\n".join(found), "  "))
