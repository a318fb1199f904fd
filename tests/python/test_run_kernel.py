"""`run-kernel`: its files, its goldens, its passes and its messages."""

import base64
import json
import re
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl

from kernels import lower
from kernels.lower import stablehlo_text
from tests.support import (
    BF16,
    F32,
    ROOT,
    Shape,
    assert_equal,
    on_vmem,
    run_kernel,
    save_safetensors,
    tool,
    whole,
)

X, Y = whole((16, 256)), whole((16, 256), BF16, seed=1)


def two_stores(x, y, out):
    out[:8] = x[:8] + y[:8]
    out[8:] = x[8:] * y[8:]


def call(x, y):
    spec = pl.BlockSpec((16, 128), lambda i: (0, i))
    return pl.pallas_call(two_stores, Shape(X.shape, F32), grid=(2,), in_specs=[spec, spec], out_specs=spec)(
        x, y
    )


WANT = np.concatenate([(X + Y)[:8], (X * Y)[8:]])
CHECK = ["--input", "in.npz", "--expect", "golden.npz"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.mlir").write_text(stablehlo_text(call, X, Y))
    np.savez("in.npz", X, Y)
    np.savez("golden.npz", out0=WANT)
    return tmp_path


def cycles(*args):
    return json.loads(run_kernel(*args, "--json", "-").stdout)["reports"][0]["cycles"]


def bytecode(folder):
    return base64.b64decode(re.search(r"body\\22: \\22(.*?)\\22", (folder / "k.mlir").read_text())[1])


@pytest.mark.skipif(jax.__version__ != "0.10.2", reason="they are lowered by the oldest JAX")
def test_built_in_kernels_are_in_step_with_their_source(folder):
    (folder / "fresh").mkdir()
    tool("env", "-C", ROOT, sys.executable, "-m", "kernels.lower", folder / "fresh")
    texts = [
        {path.name: path.read_text() for path in place.iterdir()}
        for place in (folder / "fresh", ROOT / "kernels" / "lowered")
    ]
    assert texts[0] == texts[1], "run `make kernels`"
    for name in lower.BUILT_IN:
        assert cycles(name) == cycles(name, "--timing-only")


def test_every_form_of_a_kernel_runs_alike(folder):
    (folder / "k.bc").write_bytes(bytecode(folder))
    (folder / "windows.mlir").write_bytes(
        b"\xef\xbb\xbf" + (folder / "k.mlir").read_bytes().replace(b"\n", b"\r\n")
    )
    (folder / "dumped.listing").write_text(run_kernel("k.mlir", "--dump").stdout)
    tool("tpu-opt", "k.bc", "-o", "stable.mlir")
    tool("tpu-opt", "k.mlir", "--mlir-print-op-generic", "-o", "generic.mlir")
    run_kernel("k.mlir", "--dump-passes", "stages")
    stages = sorted((folder / "stages").iterdir())
    assert [stages[0].name, stages[-1].name] == ["00-import.mlir", f"{len(stages) - 1:02}-scheduled.listing"]
    tool("tpu-opt", stages[2], "--tpu-legalize", "--emit-bytecode", "-o", "opt.bc")
    forms = ["k.mlir", "k.bc", "windows.mlir", "dumped.listing", "stable.mlir", "generic.mlir", *stages]
    assert len({cycles(form, *CHECK) for form in forms}) == 1
    assert cycles("opt.bc", *CHECK) > 0


def test_a_late_stage_keeps_its_device(folder):
    run_kernel("k.mlir", "--device", "v6e", "--dump-passes", "stages")
    for stage in sorted((folder / "stages").iterdir())[-3:]:
        assert " on v6e" in run_kernel(stage).stdout
        assert "v6e" in run_kernel(stage, "--device", "v5e", status=2).stderr


def test_kernels_in_a_chain(folder):
    (folder / "chain.mlir").write_text(
        stablehlo_text(lambda x, y: on_vmem(lambda x: (-x, x.astype(BF16)))(call(x, y)), X, Y)
    )
    run = json.loads(
        run_kernel("chain.mlir", "--input", "in.npz", "--output", "out.npz", "--json", "-").stdout
    )
    assert run["schema"] == 1
    assert run["time_us"] == pytest.approx(run["reports"][0]["time_us"] + run["reports"][1]["time_us"])
    out = np.load("out.npz")
    assert_equal([out["out0"], out["out1"].view(BF16)], [-WANT, WANT])


def test_inputs_as_people_save_them(folder):
    np.save("x.npy", np.asfortranarray(X.astype(">f8")))
    np.save("y.npy", Y.astype(np.float16))
    np.savez_compressed("small.npz", in1=Y.astype(np.int64), in0=X)
    save_safetensors(folder / "in.safetensors", in1=Y, in0=X)
    for files in (["x.npy", "y.npy"], ["small.npz"], ["in.safetensors"]):
        flags = [word for name in files for word in ("--input", name)]
        assert run_kernel("k.mlir", *flags, "--expect", "golden.npz").stderr == ""
    np.savez("fine.npz", X, X + 2**-12)
    assert "converting f32 to bf16 changed" in run_kernel("k.mlir", "--input", "fine.npz").stderr


def test_narrow_arrays_go_in_and_out_as_numpy_saves_them(folder):
    x = whole((64, 128), jnp.int4, -8, 8)
    (folder / "narrow.mlir").write_text(stablehlo_text(on_vmem(lambda x: x.astype(jnp.float8_e4m3fn)), x))
    np.save("x.npy", x)
    run_kernel("narrow.mlir", "--input", "x.npy", "--output", "out.npz")
    assert_equal(np.load("out.npz")["out0"].view(jnp.float8_e4m3fn), x)
    run_kernel("narrow.mlir", "--input", "x.npy", "--expect", "out.npz")


def test_a_difference_names_its_elements_and_their_stores():
    golden = WANT.copy()
    golden[2, 130] += 1
    golden[11, 7] += 100
    np.savez("golden.npz", out0=golden)
    message = run_kernel("k.mlir", *CHECK, status=1).stderr
    line = two_stores.__code__.co_firstlineno
    assert "out0 differs in 2 of 4,096 elements" in message
    assert re.search(
        rf"first at \[2, 130\]: got {WANT[2, 130]:g} .* expected {golden[2, 130]:g} "
        rf".*test_run_kernel.py:{line + 1}\n",
        message,
    )
    assert re.search(rf"worst at \[11, 7\].*test_run_kernel.py:{line + 2}\n", message)


@pytest.mark.parametrize(
    ("flag", "enough", "too_little"), [("--ulp", 2, 1), ("--rtol", 1e-6, 1e-8), ("--atol", 1e-5, 1e-8)]
)
def test_tolerances(flag, enough, too_little):
    np.savez("golden.npz", out0=np.where(WANT == 0, WANT, (WANT.view(np.int32) + 2).view(F32)))
    run_kernel("k.mlir", *CHECK, flag, enough)
    run_kernel("k.mlir", *CHECK, flag, too_little, status=1)


@pytest.mark.parametrize(
    ("golden", "cause"),
    [
        ({"result": WANT}, "names [result]"),
        ({"out0": WANT[:8]}, "another shape"),
        ({"out0": Y}, "another type"),
    ],
)
def test_a_golden_that_does_not_fit_says_how(golden, cause):
    np.savez("golden.npz", **golden)
    assert cause in run_kernel("k.mlir", *CHECK, status=2).stderr


def test_nothing_is_overwritten_or_half_written(folder):
    before = (folder / "golden.npz").read_bytes()
    assert "golden" in run_kernel("k.mlir", *CHECK, "--output", "./golden.npz", status=2).stderr
    assert "limit" in run_kernel("k.mlir", "--max-cycles", "10", "--output", "golden.npz", status=1).stderr
    assert (folder / "golden.npz").read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--device", "v9"], "v5e"),
        (["--input", "golden.npz"], "takes 2 inputs"),
        (["--input", "k.mlir"], "k.mlir is not a .npy"),
        (["--output", "absent/out.npz"], "absent/out.npz"),
        (["--passes", "cse,no-such-pass"], "no-such-pass"),
        (["--passes", "func.func(cse"], "brackets"),
        (["--load-pass-plugin", "in.npz"], "cannot load the plugin in.npz"),
        (["--timing-only", "--output", "out.npz"], "--timing-only"),
        (["--frobnicate"], "--frobnicate"),
    ],
)
def test_wrong_usage(flags, cause):
    assert cause in run_kernel("k.mlir", *flags, status=2).stderr


@pytest.mark.parametrize("name", ["k.mlir", "k.bc", "k.listing", "in.npz", "x.npy", "in.safetensors"])
def test_a_truncated_file_is_named(name, folder):
    (folder / "k.bc").write_bytes(bytecode(folder))
    (folder / "k.listing").write_text(run_kernel("k.mlir", "--dump").stdout)
    np.save("x.npy", X)
    save_safetensors(folder / "in.safetensors", in0=X, in1=Y)
    contents = (folder / name).read_bytes()
    for length in {0, 5, 9, 40, *range(100, len(contents) - 5, len(contents) // 7)}:
        (folder / f"cut-{name}").write_bytes(contents[:length])
        args = [f"cut-{name}"] if name.startswith("k.") else ["k.mlir", "--input", f"cut-{name}"]
        assert f"cut-{name}" in run_kernel(*args, status=2).stderr


def test_an_operation_without_a_kernel_is_our_gap(folder):
    (folder / "host.mlir").write_text(stablehlo_text(lambda x, y: jnp.fft.rfft(call(x, y)).real, X, Y))
    assert re.search(r"(?s)gap.*at host.mlir:\d+", run_kernel("host.mlir", status=2).stderr)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["kernel.py"], "kernel.py is Python"),
        (["in.npz"], "give those with --input"),
        (["k.mlir", "in.npz"], "needs its own --input"),
        (["k.mlir", "--trace", "-"], "only --json can go to standard output"),
        (["k.mlir", "--html", "absent/page.html"], "its folder does not exist"),
        (["k.mlir", "--mpmd-explain"], "takes a program over several meshes"),
    ],
)
def test_a_newcomers_mistakes_are_caught_before_the_run(arguments, message):
    done = run_kernel(*arguments, status=2)
    assert message in done.stderr and not done.stdout


def test_a_mismatch_recalls_that_the_inputs_were_random():
    run_kernel("k.mlir", "--input", "in.npz", "--output", "golden.npz")
    assert (
        "inputs were random, from --seed 0" in run_kernel("k.mlir", "--expect", "golden.npz", status=1).stderr
    )


def test_a_kernel_from_a_pipe_serves_both_runs_of_a_page(folder):
    command = "tpu-opt k.mlir --tpu-import | run-kernel - --html both.html --against device=v4 --json -"
    assert json.loads(tool("bash", "-c", command).stdout)["reports"][0]["device"] == "v5e"
    assert (folder / "both.html").exists()


def test_a_listing_without_instructions_warns_of_its_unwritten_result(tmp_path):
    (tmp_path / "empty").write_text(
        'tpusim-listing 1\nkernel "empty" device:"v5e" vmem_limit:1024\n'
        'buffer b0 "out" hbm output f32[8,128] tiling:2x8 result:0\nend\n'
    )
    done = run_kernel(tmp_path / "empty")
    assert "undefined-output" in done.stdout + done.stderr


def test_an_empty_array_of_absurd_sizes_is_refused(tmp_path):
    with open(tmp_path / "x.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": True, "shape": (2**40, 2**40, 0)}
        np.lib.format.write_array_header_1_0(file, header)
    assert "limit of 2^40" in run_kernel("softmax", "--input", tmp_path / "x.npy", status=2).stderr
