"""The flags of each command, as its own help gives them."""

import argparse
import os
import subprocess
from collections.abc import Iterator
from typing import Any

import pytest_tpusim
from scripts.reference.markdown import code, opening, table

COMMANDS = {
    "run-kernel": "Compiles and runs a saved kernel or program. See [its guide](../how-to/run-kernel.md).",
    "mx-check": "Says whether [MXFP4 scales](../how-to/mxfp4.md#when-the-scales-may-move) may move.",
    "tpusim-types": "[Ranks the operand types](../how-to/advice.md) of one matmul.",
}


class _OptionList(argparse.ArgumentParser):
    """Takes the place of pytest's parser, and keeps the options that the plugin adds."""

    def getgroup(self, *names: str) -> "_OptionList":
        return self

    def addoption(self, flag: str, **details: Any) -> None:
        self.add_argument(flag, **details)


def lines() -> Iterator[str]:
    yield from opening("The command line", "the help of each command")
    for command, purpose in COMMANDS.items():
        text = subprocess.check_output([command, "--help"], text=True, env=os.environ | {"COLUMNS": "100"})
        yield from ("", f"## `{command}`", "", purpose, "", "```text")
        yield from (line.rstrip() for line in text.strip().splitlines())
        yield "```"
    yield from ("", "## `tpu-opt`", "")
    yield "It takes the flags of MLIR's `mlir-opt`, and has a flag for each of [our passes](passes.md)."
    yield from ("", "## `pytest`", "", "[The plugin](../how-to/pytest.md) adds these options.")
    options: Any = _OptionList(add_help=False)
    pytest_tpusim.pytest_addoption(options)
    yield from table(
        ["Option", "Default", "Meaning"],
        (
            [code(f"{it.option_strings[0]} {it.metavar or ''}".strip()), code(str(it.default or "")), it.help]
            for it in options._actions
        ),
    )
