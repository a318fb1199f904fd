"""Past each of tpusim's limits there is a clear error, and below it the right answer."""

import json
import re
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim
from kernels.lower import stablehlo_text
from tests.support import (
    BF16,
    F32,
    HBM,
    I32,
    ROOT,
    SMEM,
    Shape,
    assert_equal,
    estimate,
    on_vmem,
    run_kernel,
    simulate,
    tool,
    what_if,
    whole,
    wide,
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal_of(text, *flags):
    Path("k.mlir").write_text(text)
    return run_kernel("k.mlir", *flags, status=2).stderr


@pytest.mark.parametrize("size", [2**17 + 1, 2**63 - 1])
def test_a_mesh_of_too_many_devices(size):
    text = f"""!a = !mpmd.mesh_tensor<"a", tensor<2xf32>>
    func.func @main(%x: !a) -> !a attributes {{topology = #mpmd.topology<<"a": <["x"={size}]>>>}} {{
      return %x : !a
    }}"""
    assert "from 1 to 131072 devices" in refusal_of(text)


@pytest.mark.parametrize("other", ["i32", "!other.tensor<2>"])
def test_a_value_that_is_no_array_between_meshes(other):
    text = f"""func.func @main(%x: {other}) -> {other}
        attributes {{topology = #mpmd.topology<<"a": <["x"=2]>>>}} {{
      return %x : {other}
    }}"""
    assert f"values of type {other}" in refusal_of(text)


def test_a_logistic_of_a_reference():
    text = """!ref = memref<8x128xf32>
    module attributes {stable_mosaic.version = 20 : i64} {
      "stable_mosaic.func.func"() ({
      ^bb0(%x: !ref):
        %y = "stable_mosaic.tpu.logistic"(%x) : (!ref) -> !ref
        "stable_mosaic.func.return"() : () -> ()
      }) {function_type = (!ref) -> (), sym_name = "kernel"} : () -> ()
    }"""
    assert "tpu.logistic" in refusal_of(text)


def test_a_file_that_never_ends():
    assert "/dev/zero is larger than 256 MiB" in run_kernel("/dev/zero", status=2).stderr


@pytest.mark.parametrize(
    ("opening", "closing"), [("module {", "}"), ("[", "]"), ("tuple<", ">"), ('"a.b"() ({', "}) : () -> ()")]
)
@pytest.mark.parametrize("depth", [300, 499, 990, 100_000])
def test_deep_nesting(opening, closing, depth):
    nest = opening * depth + closing * depth
    text = f"module {{ {nest} }}" if "{" in opening else f"module attributes {{a.b = {nest}}} {{}}"
    if "{" in opening or depth > 1000:
        assert "deep, which is tpusim's limit" in refusal_of(text)
    else:
        assert "is empty" in refusal_of(text)


def test_deep_nesting_by_aliases():
    aliases = [f"#l{i + 1} = loc(callsite(#l{i} at #l0))" for i in range(50_000)]
    text = "\n".join(['#l0 = loc("k.py":1:1)', *aliases, "module {} loc(#l50000)"])
    assert "attributes nest more than 1000 deep" in refusal_of(text)


@pytest.mark.parametrize(("depth", "calls"), [(5000, 1), (60, 2)])
def test_calls_that_nest_or_multiply(depth, calls):
    names = ["main", *(f"f{i}" for i in range(depth))]
    functions = [
        f"func.func @{name}() {{ {f'call @{next_name}() : () -> () ' * calls * bool(next_name)} return }}"
        for name, next_name in zip(names, [*names[1:], None], strict=True)
    ]
    assert "tpusim's limit of 1048576 calls, nested 200 deep" in refusal_of("\n".join(functions))


@pytest.mark.parametrize(
    "text",
    ["func.func @main() { return %x#2147483647 : i32 }", "module attributes {a.b = array<index: 1>} {}"],
)
def test_text_that_mlirs_parser_does_not_survive(text):
    assert "k.mlir is not valid MLIR" in refusal_of(text)


def test_bytecode_that_claims_an_impossible_length():
    Path("k.mlir").write_text("module attributes {a.b = [7, 7, 7, 7, 7, 7, 7, 7, 7]} {}")
    tool("tpu-opt", "k.mlir", "--emit-bytecode", "-o", "k.bc")
    # The code of an array, its length, and nine times the number of one attribute.
    damaged, count = re.subn(
        rb"\x01\x13(.)\1{8}", b"\x01\x00" + b"\x7f" * 8 + b"\x01", Path("k.bc").read_bytes()
    )
    Path("k.bc").write_bytes(damaged)
    assert count == 1
    assert "k.bc is damaged" in run_kernel("k.bc", status=2).stderr


def test_bytecode_whose_array_holds_itself():
    Path("k.mlir").write_text("module attributes {a.b = [7, 7, 7, 7, 7, 7, 7, 7, 7]} {}")
    tool("tpu-opt", "k.mlir", "--emit-bytecode", "-o", "k.bc")
    sound, refusals = Path("k.bc").read_bytes(), []
    for attribute in range(8):
        itself = b"\x01\x13" + bytes([2 * attribute + 1] * 9)
        Path("k.bc").write_bytes(re.sub(rb"\x01\x13(.)\1{8}", itself, sound))
        refusals.append(run_kernel("k.bc", status=2).stderr)
    assert any("k.bc is damaged" in refusal for refusal in refusals)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('buffer b0 "x" hbm input f32[8,128] tiling:2x8 operand:5', "is operand 5, where 0 comes next"),
        ('buffer b0 "x" hbm output f32[8,128] tiling:2x8 result:1', "is result 1, where 0 comes next"),
        ("L0:\ns1 = smov 0\nv1 = vstv s1", "two registers of different files have one number"),
    ],
)
def test_a_listing_with_wrong_numbers(body, cause):
    head = 'tpusim-listing 1\nkernel "k" device:"v5e"\nsite @0 "k.py" 1 "kernel"'
    assert cause in refusal_of(f"{head}\n{body}\nend")


def test_a_shape_whose_size_overflows():
    text = f"func.func @main(%x: tensor<{2**40}x{2**40}xf32>) {{ return }}"
    assert "k.mlir:1: tensor<" in refusal_of(text) and "2^40 elements" in refusal_of(text)


def test_a_kernel_that_unrolls_too_far():
    def body(x):
        return jnp.sum(jax.lax.broadcasted_iota(I32, (2**17, 2**17), 0), axis=0, keepdims=True)[:, :128] + x

    with pytest.raises(tpusim.UnsupportedError, match=r"(?s)unrolls to more than.*test_limits.py"):
        estimate(on_vmem(body), Shape((1, 128), I32))


def test_too_many_chips():
    with pytest.raises(tpusim.InputError, match="more than 131072 chips"):
        tpusim.device("v5p", topology="16x16x16:33")


def copy_in_hbm(x, rows=None):
    def kernel(count, x, out):
        part = pl.ds(0, x.shape[0] if rows is None else count[0])
        pltpu.sync_copy(x.at[part], out.at[part])

    return pl.pallas_call(kernel, x, in_specs=[SMEM, HBM], out_specs=HBM)(jnp.array([rows or 0]), x)


def test_arrays_larger_than_the_host_can_only_be_timed(tmp_path):
    text = stablehlo_text(
        lambda x: pl.pallas_call(pltpu.sync_copy, x, in_specs=[HBM], out_specs=HBM)(x),
        Shape((2**20, 2**19), F32),
    )
    roomy = "--device", what_if(tmp_path, "memory.hbm_gb = 5000")
    assert "the arrays would take 2048.0 GiB" in refusal_of(text, *roomy)
    (report,) = json.loads(run_kernel("k.mlir", *roomy, "--timing-only", "--json", "-").stdout)["reports"]
    assert report["hbm"]["read_bytes"] == 2**41


def test_a_wait_for_more_bytes_than_a_word_counts():
    gib = [
        estimate(copy_in_hbm, Shape((size << 8, 1024, 1024), F32)).cycles / size for size in (1, 2, 3, 4, 7)
    ]
    assert gib == pytest.approx([gib[0]] * 5, rel=0.01)
    x = Shape((1024, 1024, 1024), F32)
    assert estimate(lambda x: copy_in_hbm(x, 256), x).cycles == pytest.approx(gib[0], rel=0.01)
    with pytest.raises(tpusim.UnsupportedError, match="tpusim's limit of 2 GiB for a copy of dynamic size"):
        estimate(lambda x: copy_in_hbm(x, 512), x)


THREADS = """
import concurrent.futures, threading
from tests.python.test_limits import check_one_thread
barrier = threading.Barrier(6)
with concurrent.futures.ThreadPoolExecutor(6) as pool:
    list(pool.map(lambda n: (barrier.wait(), check_one_thread(n)), range(6)))
"""


def check_one_thread(number):
    device, x = ("v5e", "v6e", "v4")[number % 3], whole((512, 256), BF16, seed=number)
    gram = on_vmem(lambda x: jnp.dot(x, x.T, preferred_element_type=F32))
    for _ in range(3):
        values, report = simulate(gram, x, device=device)
        assert_equal(values, wide(x) @ wide(x).T)
        assert (report.device, report.cycles) == (device, estimate(gram, x, device=device).cycles)


def test_threads_simulate_at_once_from_the_first_use():
    tool("env", "-C", ROOT, sys.executable, "-c", THREADS)


def test_a_dynamic_grid_does_not_wrap():
    def function(side):
        return pl.pallas_call(
            lambda out: out.set(jnp.zeros_like(out)), Shape((8, 128), F32), grid=(side, side)
        )()

    assert estimate(function, jnp.int32(3)).cycles > 0
    with pytest.raises(tpusim.UnsupportedError, match=r"2\^31 steps"):
        estimate(function, jnp.int32(2**16))
