"""The published errors, and the schedules and instruction counts that they rest on."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

from tests.accuracy import cross_validation, publish, results
from tests.support import (
    BF16,
    DEVICES,
    F32,
    I32,
    Shape,
    assert_as_on_cpu,
    assert_equal,
    estimate,
    normal,
    on_vmem,
    simulate,
    what_if,
)

RECORD = results.read_record()


OPERANDS = {
    "wide": F32,
    "int8": jnp.int8,
    "int4": jnp.int4,
    "fp8": jnp.float8_e4m3fn,
    "fp4": jnp.float4_e2m1fn,
}


def report_on(device, operand_type="wide"):
    x = Shape((64, 128), OPERANDS[operand_type])
    return estimate(on_vmem(lambda x: -x.astype(F32)), x, device=device, compat="all")


def test_the_record_has_every_row_and_is_what_is_published():
    assert [result.row for result in RECORD] == results.counted_rows()
    for path, text in publish.texts(RECORD).items():
        assert path.read_text() == text, path


@pytest.mark.parametrize("group", ["v4_dma", "v4_pipeline", "v4_vmem_ops", "v5e_scale_sweep"])
def test_a_quick_group_is_no_worse_than_recorded(group):
    replayed = [results.replay(result.row) for result in results.by_group(RECORD)[group]]
    assert results.regressions(replayed, RECORD) == []


def test_a_group_that_got_worse_is_named():
    group = results.by_group(RECORD)["v4_dma"]
    slower = [dataclasses.replace(result, simulated_us=1.1 * result.simulated_us) for result in group]
    assert results.regressions(slower, RECORD)[0].startswith("v4_dma: median rose")


@pytest.mark.parametrize(("device", "operand_type"), results.by_kind(RECORD))
def test_a_report_states_the_held_out_error_for_its_chip_and_operands(device, operand_type):
    members = results.by_kind(RECORD)[device, operand_type]
    report = report_on(device, operand_type)
    assert (report.operand_type, report.accuracy.measurements) == (operand_type, len(members))
    median = results.score(members, "held_out_us").median
    assert report.accuracy.median_percent == pytest.approx(median, abs=0.05)
    assert f"median {report.accuracy.median_percent:.1f}%" in str(report)


@pytest.mark.parametrize("device", DEVICES)
def test_cross_validation_refits_every_fitted_figure(device):
    assert set(cross_validation.fitted_figures(device)) == set(cross_validation.PRIORS.get(device, ()))


def test_a_figure_that_no_other_row_depends_on_falls_back_to_its_prior():
    rows = results.by_group(RECORD)["v7x_tokamax_xent"]
    assert cross_validation.refit("7x", rows, effects={}) == pytest.approx(
        cross_validation.PRIORS["7x"], rel=0.005
    )


def test_a_report_says_when_nothing_was_measured(tmp_path):
    no_rows = {"measurements": 0, "median_percent": None, "p90_percent": None}
    for device, operand_type, in_json in (
        ("v3", "wide", None),
        (what_if(tmp_path, "mxu.count = 8"), "wide", None),
        ("v5e", "int4", no_rows),
    ):
        report = report_on(device, operand_type)
        assert report.accuracy is None and report.to_dict()["accuracy"] == in_json
        assert "No time measured" in str(report)


def test_v4_multiplies_integers_exactly_in_33_instructions():
    x, y = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 16, 128), np.int32)
    x[0, :4], y[0, :4] = [-1, -(2**31), 2**31 - 1, 0], [-1, -1, 2**31 - 1, 7]
    assert assert_as_on_cpu(jnp.multiply, x, y, device="v4").units["vpu"].busy_cycles == 33
    assert_as_on_cpu(lambda x, y: (x * 1000003, x // 7, x % 12345, x // (y >> 9 | 1)), x, y, device="v4")


def test_sines_do_not_depend_on_an_integer_multiplier():
    x = normal((16, 128)) * np.exp2(np.arange(-8, 120, dtype=F32))
    assert_equal(*(simulate(on_vmem(jnp.sin), x, device=device)[0] for device in ("v4", "v5e")))


@pytest.mark.parametrize(("dtype", "cycles_per_vreg"), [(F32, 8), (I32, 4)])
def test_v4_adds_floats_in_one_slot_alone(dtype, cycles_per_vreg):
    def sums(x):
        a, b = x, x
        for _ in range(8):
            a, b = a + b, a
        return a

    cycles = estimate(on_vmem(sums), Shape((1024, 128), dtype), device="v4").body_cycles
    assert 128 * cycles_per_vreg <= cycles <= 1.15 * 128 * cycles_per_vreg


@pytest.mark.parametrize("device", ["v5p", "7x"])
def test_softmax_hides_between_two_matmuls(device):
    def attend(q, k, v):
        scores = jnp.dot(q, k, preferred_element_type=F32)
        return jnp.dot(jnp.exp2(scores - scores.max(axis=1, keepdims=True)).astype(BF16), v)

    shapes = [Shape(shape, BF16) for shape in ((4096, 128), (128, 256), (256, 128))]
    report = estimate(on_vmem(lambda q, k, v: attend(q, k, v.astype(F32))), *shapes, device=device)
    assert report.units["mxu"].busy_cycles > 0.65 * report.body_cycles
