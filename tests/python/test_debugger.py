"""`run-kernel --debug`, with its commands from a file."""

import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from tests.support import F32, HBM, Shape, run_kernel

X = np.arange(3 * 8 * 128, dtype=np.float32).reshape(24, 128)


def kernel(x, table, out, row, done):
    copy = pltpu.make_async_copy(table, row, done)
    copy.start()
    shifted = x[...] + 0.5
    copy.wait()
    out[...] = jnp.sqrt(shifted - row[...])


def line(offset):
    return f"test_debugger.py:{kernel.__code__.co_firstlineno + offset}"


@pytest.fixture
def debug(tmp_path):
    """Runs the commands, and returns each one's answer after the first stop."""
    block, scratch = (
        pl.BlockSpec((8, 128), lambda i: (i, 0)),
        [pltpu.VMEM((8, 128), F32), pltpu.SemaphoreType.DMA],
    )
    call = pl.pallas_call(
        kernel, Shape(X.shape, F32), grid=(3,), in_specs=[block, HBM], out_specs=block, scratch_shapes=scratch
    )
    table = np.zeros((8, 128), np.float32)
    table[2, 5] = 1000
    text = jax.jit(call).trace(X, table).lower(lowering_platforms=("tpu",)).as_text(debug_info=True)
    (tmp_path / "kernel.mlir").write_text(text)
    np.savez(tmp_path / "inputs.npz", in0=X, in1=table)

    def run(*commands, flags=(), status=0):
        (tmp_path / "commands").write_text("\r\n".join(["# A comment.", *commands]))
        files = "--input", tmp_path / "inputs.npz", "--debug-commands", tmp_path / "commands"
        output = run_kernel(tmp_path / "kernel.mlir", *files, *flags, status=status).stdout
        return [answer.partition("\n")[2] for answer in output.split("(tpu) ")[1:]]

    return run


def test_a_line_stops_in_each_step_and_has_its_value_at_the_end_of_its_block(debug):
    show = f"print {line(3)}[1, 0:2]"
    answers = debug(
        f"break {line(3)}", "continue", show, "finish", show, "c", show, "finish", show, "delete", "c"
    )
    assert line(3) in answers[1] and "grid step (0)" in answers[1] and "grid step (1)" in answers[5]
    assert [answers[i].splitlines()[1] for i in (2, 4, 6, 8)] == [
        f"  [1, 0] {values}" for values in ("? ?", "128.5 129.5", "? ?", "1152.5 1153.5")
    ]
    assert "cycles, bound by" in answers[-1]


def test_breakpoints_at_a_step_and_a_cycle(debug):
    answers = debug("break step 2", "break cycle 700", "c", "c", "info breakpoints", "quit")
    assert answers[2].startswith("Breakpoint 2") and int(re.search(r"cycle (\d+)", answers[2])[1]) >= 700
    assert answers[3].startswith("Breakpoint 1") and "grid step (2)" in answers[3]
    assert answers[4] == "  1 step 2\n" and answers[5] == ""


def test_stepping_by_bundle_takes_cycles_and_by_line_changes_the_line(debug):
    answers = debug("break step 0", "c", *["step"] * 3, *["stepi"] * 4, "list", "q")
    assert [re.search(r"test_debugger.py:\d+", answer)[0] for answer in answers[1:5]] == [
        *map(line, (2, 3, 4, 5))
    ]
    cycles = [int(re.search(r"cycle (\d+)", answer)[1]) for answer in answers[4:9]]
    assert cycles == sorted(set(cycles))
    assert re.search(rf"=> +{cycles[-1]} ", answers[9])


def test_registers_buffers_semaphores_and_copies(debug):
    answers = debug(
        f"break {line(4)}",
        "c",
        "info copies",
        "info semaphores",
        "print in0[0, 1, 2:4]",
        "print b0[23]",
        "p s0",
        "q",
    )
    assert re.search(rf"4096 bytes from in1 in hbm .* at .*{line(2)}", answers[2])
    assert "scratch1" in answers[3]
    assert answers[4].endswith("[0, 1, 2] 130 131\n") and "[23, 0] 2944 2945" in answers[5]
    assert answers[6].startswith("s0 = ")
    stopped = debug(f"break {line(3)}", "c", "finish", "list", "q")[3]
    register = re.search(r"(v\d+) = vadd.f32", stopped)[1]
    assert debug(f"break {line(3)}", "c", "finish", f"print {register}[7, 127]", "q")[3].endswith("1023.5\n")


def test_a_fault_stops_with_the_state_intact_and_is_still_the_verdict(debug):
    answers = debug(
        "c", f"print {line(3)}[2, 5]", "print scratch0[2, 5]", "quit", flags=["--debug-nans"], status=1
    )
    assert "element [2, 5]" in answers[0] and "math.sqrt(-738.5)" in answers[0] and "Fault at" in answers[0]
    assert answers[1].endswith("261.5\n") and answers[2].endswith("1000\n")


@pytest.mark.parametrize(
    "command",
    [
        "fly",
        "break",
        "break x.py",
        "break step a",
        "delete 9",
        "core 7",
        "info",
        "print",
        "print v999",
        "print v0.f99",
        "print in0[9]",
        "print in0[0,0,0,0]",
        "print in0[1",
        "print 1",
        "print nothing",
    ],
)
def test_a_wrong_command_is_an_error_and_the_run_goes_on(debug, command):
    answer, rest = debug(command, "c")
    assert answer.startswith("error: ") and "cycles, bound by" in rest


def test_debugging_changes_no_cycle(debug, tmp_path):
    debug("break step 1", "c", "step", "finish", flags=["--json", tmp_path / "debugged.json"])
    plain = run_kernel(tmp_path / "kernel.mlir", "--timing-only", "--json=-").stdout
    assert json.loads((tmp_path / "debugged.json").read_text())["time_us"] == json.loads(plain)["time_us"]
