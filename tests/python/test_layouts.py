"""What layouts cost, the search for better ones, and the command that draws them."""

import json

import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl

import tpusim
from kernels.lower import stablehlo_text
from tests.support import (
    BF16,
    F32,
    Shape,
    assert_as_on_cpu,
    assert_equal,
    estimate,
    on_vmem,
    run_kernel,
    simulate,
    whole,
)


def shifted_sum(x, y, z):
    moved = x[:, 70:582]
    total = moved + y
    return total + z


SUMMANDS = whole((64, 640)), whole((64, 512)), whole((64, 512), seed=1)


def line_of(offset):
    return f"test_layouts.py:{shifted_sum.__code__.co_firstlineno + offset}"


def test_a_relayout_names_the_operations_that_disagreed():
    report = estimate(on_vmem(shifted_sum), *SUMMANDS)
    assert sum(one.instructions for one in report.relayouts) == report.overhead["relayout"].instructions
    (first,) = [one.what for one in report.relayouts if one.location.endswith(line_of(2))]
    assert first.startswith("vector.load at ")
    assert (
        "gives {0,0},(8,128), but arith.addf takes {0,70},(8,128) from vector.extract_strided_slice" in first
    )
    assert first.endswith(line_of(1))
    assert report.layout_search is None


def test_the_search_says_what_it_saved_and_where():
    usual = estimate(on_vmem(shifted_sum), *SUMMANDS)
    best = assert_as_on_cpu(shifted_sum, *SUMMANDS, layouts="best")
    assert (len(usual.relayouts), len(best.relayouts)) == (3, 1)
    assert best.layout_search.saved_cycles == usual.cycles - best.cycles > 0
    assert sum(line.cycles for line in best.layout_search.lines) == best.layout_search.saved_cycles
    assert f"the search saved {best.layout_search.saved_cycles:,} cycles" in str(best)


GAINS = {
    "one_transpose_for_two": (lambda x, y: x.T + y.T, (256, 256), F32),
    "rows_loaded_into_place": (lambda x, y: x[3:131] + y[5:133], (136, 512), F32),
    "heads_stay_dense": (lambda x, y: jnp.tanh(x.reshape(64, 2, 128)).reshape(64, 256) + y, (64, 256), F32),
}


@pytest.mark.parametrize("name", GAINS)
def test_the_search_finds_a_gain(name):
    body, shape, dtype = GAINS[name]
    x = Shape(shape, dtype)
    assert estimate(on_vmem(body), x, x, layouts="best").layout_search.saved_cycles > 0


def test_a_kernel_with_nothing_to_gain_keeps_its_cycles():
    call, x = on_vmem(lambda x: x * 2), Shape((64, 256), BF16)
    best = estimate(call, x, layouts="best")
    assert best.cycles + best.layout_search.saved_cycles == estimate(call, x).cycles
    with pytest.raises(tpusim.InputError, match="mosaic"):
        estimate(call, x, layouts="fastest")


def test_the_best_layouts_survive_a_dump(tmp_path):
    def cycles(*args):
        return json.loads(run_kernel(*args, "--json", "-").stdout)["reports"][0]["cycles"]

    module = tmp_path / "sum.mlir"
    module.write_text(stablehlo_text(on_vmem(shifted_sum), *SUMMANDS))
    best = cycles(module, "--layouts", "best", "--dump-passes", tmp_path / "stages")
    (stage,) = (tmp_path / "stages").glob("*search-layouts.mlir")
    assert cycles(stage) == best < cycles(module)


def test_a_drawing_shows_each_sublane_lane_and_slot():
    text = run_kernel("--vector", "bf16[9,200]", "--draw", "{1,70},(8,128)").stdout
    rows = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if "Sublane" in line
    ]
    assert "4 vregs, 2 by 2" in text
    assert rows[0] == ["Sublane 0", ".", "[0, 0:58] in lanes 70:128"]
    assert rows[5] == ["Sublane 5", "[1, 58:186]", "[2, 58:186]"]


@pytest.mark.parametrize("device", ["v4", "v6e", "8t"])
def test_a_conversion_is_priced_each_way(device):
    text = run_kernel(
        "--vector", "f32[64,2048]", "--draw", "native", "--convert-to", "(1,128)", "--device", device
    ).stdout
    table = [line.split("|")[1:3] for line in text.splitlines()[-4:]]
    cycles = {way.strip(): int(count) for way, count in table}
    assert (
        cycles["No conversion"]
        < cycles["The planner's"]
        == min(cycles["In registers"], cycles["Through VMEM"])
    )


@pytest.mark.parametrize(
    ("vector", "layout", "phrase"),
    [
        ("f32[8", "native", "no vector type"),
        ("f32[8,128]", "(16,128)", "at most 8 rows"),
        ("s8[99999,99999]", "native", "no VMEM"),
    ],
)
def test_a_wrong_drawing_is_explained(vector, layout, phrase):
    assert phrase in run_kernel("--vector", vector, "--draw", layout, status=2).stderr


@pytest.mark.parametrize("device", ["v4", "v6e", "8t"])
def test_a_load_repeats_one_row_for_free(device):
    """Mosaic loads such a row with a stride of 0. A row that is cut out of a vreg needs a permute."""
    x = whole((32, 128))

    def scaled_by(row_of):
        def kernel(x, out):
            out[...] = x[...] * row_of(x)

        got, report = simulate(pl.pallas_call(kernel, Shape(x.shape, F32)), x, device=device)
        assert_equal(got, x * x[19])
        return report.instructions.get("vperm.slane", 0)

    assert (scaled_by(lambda x: x[19:20]), scaled_by(lambda x: x[...][19:20])) == (0, 1)
