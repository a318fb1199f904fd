"""Passes that are written in Python, and goldens that hold bits and cycles."""

import json
import sys

import jax.numpy as jnp
import numpy as np
import pytest

import tpusim
from pytest_tpusim._golden_file import Golden
from tests.support import F32, Shape, assert_equal, normal, on_vmem, run_kernel, simulate, tool

X = normal((16, 128))
subtract_three = on_vmem(lambda x: x - 3)


def adds(text):
    return text.replace("arith.subf", "arith.addf")


def test_compile_gives_each_distinct_kernel_with_stages_that_run(tmp_path):
    def function(x):
        return subtract_three(on_vmem(jnp.exp)(x))

    first, second = tpusim.compile(function, Shape(X.shape, F32), device="v6e", passes=[adds, "cse"])
    assert (
        list(second.stages)[:4] == ["import", "adds", "cse", "tpu-expand-grid"] and "cse.2" in second.stages
    )
    assert "math.exp" in first.stages["import"] and "arith.addf" in second.stages["adds"]
    (tmp_path / "stage.mlir").write_text(second.stages["adds"])
    assert run_kernel(tmp_path / "stage.mlir", "--device=v6e", "--dump").stdout == second.listing


def test_a_pass_changes_what_runs():
    assert_equal(simulate(subtract_three, X, passes=adds)[0], X + 3)


def test_check_passes_names_the_first_element_that_a_pass_changes():
    checks = tpusim.check_passes(subtract_three, X, passes=["cse,canonicalize", adds], device="v4")
    assert [(check.name, check.same_bits) for check in checks] == [
        ("cse", True),
        ("canonicalize", True),
        ("adds", False),
    ]
    assert checks[2].difference.startswith("out0 differs in 2,048 of 2,048 elements, first at [0, 0]")


@pytest.mark.parametrize(
    ("broken", "error", "message"),
    [
        (lambda text: None, tpusim.InputError, "must return the module's text"),
        (
            lambda text: text[: len(text) // 2],
            tpusim.InputError,
            "what the pass '<lambda>' returned is not valid",
        ),
        (lambda text: text.replace("arith.subf", "arith.subi"), tpusim.InputError, "not valid MLIR"),
        (lambda text: "module {}", tpusim.InputError, "no imported kernel"),
        (lambda text: 1 / 0, ZeroDivisionError, "division"),
        (3, tpusim.InputError, "passes must be"),
    ],
)
def test_a_broken_pass_is_named(broken, error, message):
    with pytest.raises(error, match=message):
        tpusim.estimate(subtract_three, X, passes=broken)


SUITE = """
import jax, jax.numpy as jnp, numpy as np, pytest
from jax.experimental import pallas as pl

@pytest.mark.parametrize("name", ["a/b", "a_b"])
def test_it(tpusim_golden, name):
    def kernel(x, out):
        value = x[...].astype(jnp.float32)
        for _ in range({rounds}):
            value = jnp.maximum(value * 2, -100) / 2
        out[...] = value.astype(out.dtype)

    x = np.full((512, 128), {fill} + len(name.split("/")), jnp.bfloat16)
    call = pl.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype))
    tpusim_golden(call, x)
    tpusim_golden(call, x * 2, device="v4")
"""


def test_the_fixture_holds_bits_and_cycles(tmp_path):
    def pytest_with(*flags, rounds=2, fill=1, status):
        (tmp_path / "test_k.py").write_text(SUITE.format(rounds=rounds, fill=fill))
        command = [sys.executable, "-B", "-m", "pytest", "--disable-plugin-autoload", "-p", "pytest_tpusim"]
        return tool(*command, tmp_path / "test_k.py", *flags, status=status).stdout

    pytest_with("--tpusim-update", status=0)
    files = sorted((tmp_path / "tpusim_goldens" / "test_k").iterdir())
    assert len(files) == 4
    assert "2 passed\n" in pytest_with("--tpusim=v5e", status=0)

    old = Golden.load(files[-1])
    Golden(old.outputs, old.cycles, old.lines, "0.0.1").save(files[-1])
    output = pytest_with(rounds=9, fill=2, status=1)
    assert "first at [0, 0]: got 3.0 (0x4040), expected 2.0 (0x4000)" in output
    assert "grew most:\nE         test_k.py:10: " in output
    assert "Both runs are of" in output and "from tpusim 0.0.1" in output


def test_a_golden_that_is_damaged_or_newer_says_so(tmp_path):
    path = tmp_path / "golden.npz"
    Golden([X], 5, {}, "0.1.0").save(path)
    whole = path.read_bytes()
    for contents in (
        b"",
        b"version https://git-lfs.github.com/spec/v1\n",
        whole[:200],
        whole[:99] + b"x" * 50 + whole[149:],
    ):
        path.write_bytes(contents)
        with pytest.raises(tpusim.InputError, match="damaged"):
            Golden.load(path)
    np.savez(path, about=np.frombuffer(b'{"format": 2}', np.uint8))
    with pytest.raises(tpusim.InputError, match="has format 2"):
        Golden.load(path)


def test_run_kernel_holds_a_run_to_the_cycles_of_a_golden(tmp_path):
    path = tmp_path / "golden.npz"
    report = json.loads(run_kernel("softmax", "--output", path, "--output-cycles", "--json=-").stdout)[
        "reports"
    ][0]
    with np.load(path) as stored:
        assert stored["cycles"] == report["cycles"]
        outputs = [stored["out0"]]
    run_kernel("softmax", "--expect", path)
    Golden(outputs, int(report["cycles"] * 0.9), {}, "0.1.0").save(path)
    assert f"takes {report['cycles']:,} cycles" in run_kernel("softmax", "--expect", path, status=1).stderr
    run_kernel("softmax", "--expect", path, "--cycle-tolerance=0.2")
