"""Files as people really save them run like clean ones, and nothing leaves a damaged one."""

import json
import os
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tpusim
from kernels.lower import stablehlo_text
from tests.support import assert_equal, estimate, on_vmem, run_kernel, tool, whole

X = whole((16, 256))
KERNEL = on_vmem(lambda x: 2 * x + jnp.roll(x, 1, 0))
LOG = "I1225 09:31:07.180021 139 lower.py:12] "

#: From clean text to the bytes of a file.
ENCODINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian utf-16": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "blank lines": lambda text: f"\n\n{text}\n\n".encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}
PASTES = {
    "log lines": lambda text: f"{LOG}Lowering the module (1 of 2\n{text}\n{LOG}Done in 3 s }}\n",
    "markdown": lambda text: f"# It's slow\n\n```mlir\n{text}\n```\nAny \"ideas?\n",
    "after a jaxpr": lambda text: f"{jax.make_jaxpr(KERNEL)(X)}\n\nThe Mosaic module for it:\n{text}",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.mlir").write_text(stablehlo_text(KERNEL, X))
    np.save("x.npy", X)
    return tmp_path


def outcome(kernel="k.mlir", *flags, inputs="x.npy"):
    """Checks the values, and returns the cycles."""
    done = run_kernel(kernel, "--input", inputs, "--output", "y.npy", "--json", "-", *flags)
    assert_equal(np.load("y.npy"), 2 * X + np.roll(X, 1, 0))
    return json.loads(done.stdout)["reports"][0]["cycles"]


def forms():
    located = jax.jit(KERNEL).trace(X).lower(lowering_platforms=("tpu",))
    return {
        "stablehlo": Path("k.mlir").read_text(),
        "debug locations": located.as_text(debug_info=True),
        "generic": tool("tpu-opt", "k.mlir", "--mlir-print-op-generic", "--mlir-print-debuginfo").stdout,
        "imported": tool("tpu-opt", "k.mlir", "--tpu-import", "--mlir-print-debuginfo").stdout,
        "listing": run_kernel("k.mlir", "--dump").stdout,
    }


def test_every_form_survives_every_editor_and_paste():
    clean = outcome()
    for form, text in forms().items():
        variants = {name: encode(text) for name, encode in ENCODINGS.items()}
        variants |= {name: paste(text).encode() for name, paste in PASTES.items()}
        if form != "listing":
            variants["a logger's prefix"] = (LOG + text).encode()
        for name, contents in variants.items():
            Path("saved").write_bytes(contents)
            assert outcome("./saved") == clean, (form, name)


def test_tpu_opt_takes_the_same():
    text = Path("k.mlir").read_text()
    Path("saved.mlir").write_bytes(ENCODINGS["powershell"](PASTES["log lines"](text)))
    assert tool("tpu-opt", "saved.mlir").stdout == tool("tpu-opt", "k.mlir").stdout


def test_an_error_in_a_pasted_module_has_the_line_of_the_file():
    text = PASTES["markdown"](Path("k.mlir").read_text().replace("return %0", "return %7"))
    Path("saved.mlir").write_text(text)
    line = 1 + text[: text.index("%7")].count("\n")
    assert f"saved.mlir:{line}:" in run_kernel("saved.mlir", status=2).stderr


def test_a_log_of_two_modules_is_not_guessed_at():
    Path("two.mlir").write_text(f"{LOG}\n".join([Path("k.mlir").read_text()] * 2))
    assert re.search("holds 2 modules.*lines 1 and", run_kernel("two.mlir", status=2).stderr)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_device_file(encoding):
    Path("same.toml").write_bytes(ENCODINGS[encoding]('extends = "v6e"\n# Größe\n'))
    assert outcome("k.mlir", "--device", "same.toml") == estimate(KERNEL, X, device="v6e").cycles


def test_arrays_in_any_order_and_compressed():
    for array in (np.asfortranarray(X), X.astype(">f4"), np.asfortranarray(X.astype(">f8"))):
        np.save("odd.npy", array)
        np.savez_compressed("odd.npz", array)
        assert outcome(inputs="odd.npy") == outcome(inputs="odd.npz")


@pytest.mark.parametrize("name", ["a b, 'c' {d} %s #1", "größe 核", os.fsdecode(b"latin-\xe9"), "x" * 245])
def test_odd_paths(name):
    Path("k.mlir").rename(f"{name}.mlir")
    Path("x.npy").rename(f"{name}.npy")
    Path(f"{name}.toml").write_text('extends = "v5e"')
    flags = ["--device", f"{name}.toml", "--html", f"{name}.html", "--trace", f"{name}.json"]
    assert outcome(f"{name}.mlir", *flags, inputs=f"{name}.npy") > 0
    assert json.loads(Path(f"{name}.json").read_text())["traceEvents"]
    tpusim.estimate(KERNEL, X, device=Path(f"{name}.toml")).save_html(f"{name}.htm")
    assert Path(f"{name}.htm").stat().st_size > 0


@pytest.mark.parametrize("flag", ["--output", "--json", "--html", "--trace"])
def test_a_full_disk_leaves_the_old_file_and_no_other(flag, folder):
    Path("old.npz").write_text("precious")
    before = set(folder.iterdir())
    done = tool("prlimit", "--fsize=100", "run-kernel", "k.mlir", flag, "old.npz", status=2)
    assert done.stderr == "run-kernel: cannot write old.npz: File too large\n"
    assert Path("old.npz").read_text() == "precious"
    assert set(folder.iterdir()) == before


def test_a_replaced_file_keeps_its_link_and_its_permissions():
    Path("private.npy").touch(0o600)
    Path("y.npy").symlink_to("private.npy")
    outcome()
    assert Path("y.npy").is_symlink() and Path("private.npy").stat().st_mode & 0o777 == 0o600
