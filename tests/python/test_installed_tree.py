"""Other projects build against what `cmake --install` gives."""

import re
import sys
from pathlib import Path

import pytest

from kernels.lower import stablehlo_text
from tests.support import BUILD, F32, ROOT, Shape, estimate, on_vmem, tool


@pytest.fixture
def prefix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tool("cmake", "--install", BUILD, "--prefix", "elsewhere")
    return Path("elsewhere").rename(tmp_path / "prefix")  # It can be moved.


def build(example, folder, prefix):
    tool("cmake", "-S", example, "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    tool("cmake", "--build", folder)


def test_a_program_links_the_library(prefix):
    build(ROOT / "examples" / "library", "program", prefix)
    square, x = on_vmem(lambda x: x @ x + 1), Shape((128, 128), F32)
    Path("small.mlir").write_text(stablehlo_text(square, x))
    cycles = estimate(square, x, device="v6e").cycles
    printed = tool("program/example", "small.mlir", "v6e").stdout
    assert printed == f"first result 129, {cycles} cycles, estimated {cycles}\n"

    Path("large.mlir").write_text(stablehlo_text(on_vmem(lambda x: x + 1), Shape((8192, 8192), F32)))
    assert tool("program/example", "large.mlir", "v6e", status=1).stderr.startswith("refused: E1001")
    assert "unknown device 'v9'" in tool("program/example", "small.mlir", "v9", status=1).stderr


def test_the_example_plugin_builds_against_an_installed_tree(prefix):
    example = ROOT / "examples" / "pass_plugin"
    build(example, "plugin", prefix)
    tool(sys.executable, example / "make_golden.py", "case")
    plugin = "--load-pass-plugin=plugin/libexample_passes.so"

    optimised = tool(
        "prefix/bin/tpu-opt",
        "case/kernel.mlir",
        plugin,
        "-p",
        "builtin.module(tpu-import,example-skip-widening,cse)",
    )
    assert "tpu.matmul" in optimised.stdout and "arith.extf" not in optimised.stdout

    command = [
        "prefix/bin/run-kernel",
        "case/kernel.mlir",
        plugin,
        "--input",
        "case/inputs.npz",
        "--expect",
        "case/golden.npz",
        "--check-passes",
    ]
    assert re.search(
        r"example-skip-widening +[\d,]+ +\S+ +same",
        tool(*command, "--passes", "example-skip-widening").stdout,
    )
    caught = tool(*command, "--passes", "cse,example-skip-any-cast,func.func(canonicalize)", status=1)
    assert "the first pass to change a bit is example-skip-any-cast\n" in caught.stderr
    assert "make_golden.py:" in caught.stderr
