import json

import numpy as np
import pytest

import tpusim
from tests.mx import prove
from tests.mx.witnesses import CONFIGURATIONS, flushes, name_of
from tests.support import tool
from tpusim import mx


def hex_of(value):
    return f"{value.view(np.uint32):#010x}"


@pytest.mark.parametrize("config", CONFIGURATIONS, ids=name_of)
def test_each_witness_reproduces(config):
    tree, mode = config["tree"], {"flush_to_zero": flushes(config)}
    for witness in config["witnesses"]:
        for side in ("at", "beyond"):
            codes = witness[side]["scale_a"], witness[side]["scale_b"]
            results = mx.block_dot(tree, witness["a"], witness["b"], *codes, **mode)
            assert [*map(hex_of, results)] == [witness[side]["direct"], witness[side]["factored"]]
            assert mx.hoist_is_safe(tree, *codes, **mode) is (side == "at")


def test_ranges_include_both_ends():
    assert mx.hoist_is_safe("sequential:32", (65, 185), range(65, 187))
    assert not mx.hoist_is_safe("sequential:32", (65, 186), range(65, 187))
    assert not mx.hoist_is_safe("sequential:32", (64, 185), range(65, 187))
    assert mx.hoist_is_safe("balanced:32", (54, 186), (53, 186), flush_to_zero=False)


def test_a_counterexample_has_scales_from_the_ranges():
    found = mx.find_counterexample([3, [[2, 0], 1]], (100, 188), (120, 188))
    assert (found.scale_a, found.scale_b, found.direct, found.factored) == (188, 188, np.inf, 36 * 2.0**122)
    assert (found.a, found.b) == ([7, 0, 7, 15], [7, 0, 7, 7])
    assert found.reason == "the sum of two codes can be 376, and is safe only from 130 to 375"


@pytest.mark.parametrize(
    ("tree", "codes", "message"),
    [
        ([0, 0], 127, "lacks 1"),
        ([0, 1, 2], 127, "expected ']' at character 5"),
        (0, 127, "from 2 to 32 leaves, not 1"),
        ("balanced:33", 127, "from 2 to 32 leaves, not 33"),
        ("[" * 9999, 127, "too deep"),
        ([0, 1], 256, "scale_a must be a code from 0 to 255"),
        ([0, 1], (130, 120), "not '130:120'"),
        ([0, 1], 1.5, "scale_a must be a code, a range or"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_questions(tree, codes, message):
    with pytest.raises(tpusim.InputError, match=message):
        mx.hoist_is_safe(tree, codes, 127)


def test_the_command():
    assert tool("mx-check", "--scale-a", "65:185", "--scale-b", "65:186").stdout.startswith("Safe")
    text = tool("mx-check", "--scale-a", "186", "--scale-b", "186", status=1).stdout
    assert "inf (0x7f800000)" in text and "0x7f7c0000" in text
    flags = ["--tree", "[[0,1],2]", "--scale-a", "53:60", "--scale-b", "53", "--underflow", "gradual"]
    answer = json.loads(tool("mx-check", *flags, "--json", status=1).stdout)
    assert (answer["schema"], answer["safe"]) == (1, False)
    assert (answer["counterexample"]["direct"], answer["counterexample"]["factored"]) == (
        "0x00000000",
        "0x00000001",
    )
    assert "--scale-b" in tool("mx-check", "--scale-a", "1", status=2).stderr
    assert "not '9:3'" in tool("mx-check", "--scale-a", "9:3", "--scale-b", "1", status=2).stderr


@pytest.mark.parametrize(
    ("tree", "flush_to_zero", "bounds"),
    [
        ([0, 1], False, (-147, 122)),
        (prove.sequential(4), False, (-147, 121)),
        (prove.balanced(8), True, (-124, 120)),
        (prove.sequential(32), True, (-124, 117)),
    ],
)
def test_z3_confirms_the_bounds(tree, flush_to_zero, bounds):
    assert prove.confirm_exponents(tree, flush_to_zero) == bounds


def test_z3_confirms_which_codes_scale_exactly():
    assert [prove.scaling_is_exact(code, True) for code in (1, 2, 252, 253)] == [False, True, True, False]
    assert prove.scaling_is_exact(0, False)
