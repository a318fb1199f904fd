"""Each recipe for the narrow floats, on every code. The chip's conversions decide which one runs."""

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

from tests.support import BF16, F32, Shape, estimate, on_vmem, simulate, what_if

E4M3, E5M2, B11, FP4 = jnp.float8_e4m3fn, jnp.float8_e5m2, jnp.float8_e4m3b11fnuz, jnp.float4_e2m1fn
SIBLINGS = '[["e5m2", "e4m3b11fnuz"], ["f32"]], [["f32"], ["e5m2", "e4m3b11fnuz"]]'
CONVERSIONS = {
    "none": "[]",
    "siblings": f"[{SIBLINGS}]",
    "siblings_and_nibbles": f'[{SIBLINGS}, [["s4"], ["s8"]]]',
    "all": f'[{SIBLINGS}, [["e4m3fn", "e2m1"], ["f32"]], [["f32"], ["e4m3fn"]], [["e2m1"], ["e4m3fn"]]]',
}


@pytest.fixture(params=CONVERSIONS)
def chip(request, tmp_path):
    return what_if(tmp_path, f"vpu.conversions = {CONVERSIONS[request.param]}", "v6e")


def codes_of(dtype):
    return np.arange(1 << ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)


def assert_same_bits(got, want):
    """Any NaN will do for a NaN."""
    got, want = got.astype(F32), want.astype(F32)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got)[~np.isnan(want)], np.signbit(want)[~np.isnan(want)])


@pytest.mark.parametrize("wide", [F32, BF16])
@pytest.mark.parametrize("dtype", [E4M3, E5M2, B11, FP4])
def test_every_code_widens_exactly_beside_any_other(chip, dtype, wide):
    """67 rows leave undefined padding in the same words as data."""
    x = np.random.default_rng(0).choice(codes_of(dtype), (67, 256))
    got, report = simulate(on_vmem(lambda x: x.astype(wide)), x, device=chip, compat="all")
    assert_same_bits(got, x.astype(F32))
    assert "undefined-output" not in {warning.code for warning in report.warnings}


@pytest.mark.parametrize("dtype", [E4M3, E5M2, B11, FP4])
def test_every_tie_and_its_neighbours_round_as_in_ml_dtypes(chip, dtype):
    values = np.unique(codes_of(dtype).astype(F32))
    values = values[np.isfinite(values)]
    beyond = values[-1] + (values[-1] - values[-2]) * np.array([0.5, 1, 100], F32)
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2, beyond, -beyond])
    points = points[points != 0]
    near = [np.nextafter(points, F32(side)) for side in (-np.inf, np.inf)]
    special = [0.0, -0.0, 1e-30, -1e-30, np.inf, -np.inf, *([] if dtype is FP4 else [np.nan])]
    x = np.resize(np.concatenate([points, *near, np.array(special, F32)]), (64, 128))
    got, _ = simulate(on_vmem(lambda x: x.astype(dtype)), x, device=chip, compat="all")
    assert_same_bits(got, x.astype(dtype))


def test_each_conversion_that_a_chip_gains_makes_the_cast_shorter(tmp_path):
    def instructions(name):
        chip = what_if(tmp_path, f"vpu.conversions = {CONVERSIONS[name]}", "v6e")
        report = estimate(
            on_vmem(lambda x: x.astype(F32)), Shape((512, 128), E4M3), device=chip, compat="all"
        )
        return report.overhead["cast"].instructions

    assert instructions("none") > 2 * instructions("siblings") > 4 * instructions("all")
