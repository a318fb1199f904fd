"""Watches, the search for NaNs, and what tells launches apart."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim
from tests.python.meshes import over
from tests.support import BF16, F32, I32, Shape, assert_equal, estimate, on_vmem, simulate, whole


def line_of(function, offset):
    return f"test_inspection.py:{function.__code__.co_firstlineno + offset}"


def in_blocks(body, rows, **options):
    def function(x):
        def kernel(x, out):
            out[...] = body(x[...])

        block = pl.BlockSpec((rows, x.shape[1]), lambda i: (i, 0))
        grid = (pl.cdiv(x.shape[0], rows),)
        return pl.pallas_call(
            kernel, Shape(x.shape, x.dtype), grid=grid, in_specs=[block], out_specs=block, **options
        )(x)

    return function


def values_of(report, line):
    return [hit.value for hit in report.watched[line]]


def many_kinds(x, w):
    product = jnp.dot(x, w, preferred_element_type=F32)
    largest = product.max(axis=1, keepdims=True)
    is_top = product == largest
    narrow = jnp.where(is_top, 3, product / 64).astype(BF16)
    turned = narrow.T
    small = turned.astype(I32).astype(jnp.int8)
    return product, largest, is_top.astype(I32), narrow, turned, small


@pytest.mark.parametrize("layouts", ["mosaic", "best"])
@pytest.mark.parametrize(
    ("device", "rows", "columns"), [("v4", 40, 200), ("v5e", 512, 384), ("v6e", 13, 130), ("7x", 256, 512)]
)
def test_every_line_has_its_logical_value_whatever_the_layout(device, rows, columns, layouts):
    args = whole((rows, 256), BF16), whole((256, columns), BF16)
    lines = [line_of(many_kinds, offset) for offset in range(1, 7)]
    options = {"device": device, "layouts": layouts, "compat": "all"}
    results, report = simulate(on_vmem(many_kinds), *args, watch=lines, debug_nans=True, **options)
    for line, want in zip(lines, results, strict=True):
        (got,) = values_of(report, line)
        assert not got.mask.any() and got.dtype == (bool if line == lines[2] else want.dtype)
        assert_equal(got.data.reshape(want.shape), want)
    assert report.cycles == estimate(on_vmem(many_kinds), *args, **options).cycles


def swaps_in_a_loop(x):
    def step(_, pair):
        total = pair[0] + pair[1]
        return pair[1], total

    _, last = jax.lax.fori_loop(0, 4, step, (x, x))
    return last * 2


def test_a_line_in_a_loop_has_a_hit_for_each_trip_and_the_loop_its_result():
    x, lines = whole((1024, 128)), [line_of(swaps_in_a_loop, offset) for offset in (2, 5)]
    _, report = simulate(on_vmem(swaps_in_a_loop), x, watch=lines)
    assert_equal([value.data for value in values_of(report, lines[0])], [x * n for n in (2, 3, 5, 8)])
    assert_equal([value.data for value in values_of(report, lines[1])], [x * 8])


def helper(x):
    return x * x


def calls_a_helper(x):
    squared = helper(x + 1)
    return squared - 1


def test_a_call_has_its_result_and_what_lies_beyond_the_array_is_masked():
    x, line = whole((20, 128)), line_of(calls_a_helper, 1)
    _, report = simulate(in_blocks(calls_a_helper, 8), x, watch=line)
    value = np.ma.concatenate(values_of(report, line))
    assert value.mask[20:].all() and not value.mask[:20].any()
    assert_equal(value.data[:20], (x + 1) ** 2)


def test_a_line_that_only_calls_jitted_functions_of_jaxs_has_its_value_and_its_cycles():
    def body(x, y):
        clipped = jnp.clip(x, y, 2)
        return jnp.where(clipped, x, y)

    x, y, line = whole((64, 128)), whole((64, 128), seed=1), line_of(body, 1)
    _, report = simulate(on_vmem(body), x, y, watch=line)
    assert_equal(values_of(report, line)[0].data, np.clip(x, y, 2))
    assert all(entry.location == "pipeline" or ".py:" in entry.location for entry in report.lines)


def test_hits_name_their_core_and_chip_and_a_filter_picks_steps():
    x, line = whole((4 * 32, 128)), line_of(helper, 1)
    function = in_blocks(helper, 8, compiler_params=pltpu.CompilerParams(dimension_semantics=["parallel"]))
    _, report = simulate(over(range(4), function), x, device="v5p", watch=[line], watch_steps=[(1,), 2])
    hits = report.watched[line]
    assert [(hit.chip, hit.core, hit.grid_step) for hit in hits] == [
        (chip, core, (core + 1,)) for chip in range(4) for core in range(2)
    ]
    assert_equal(hits[-1].value.data, x[112:120] ** 2)


def test_a_function_that_was_compiled_before_can_be_watched():
    function, x, line = jax.jit(on_vmem(helper)), whole((8, 128)), line_of(helper, 1)
    for watch in [], [line], []:
        with tpusim.device(watch=watch) as tpu:
            function(x)
        assert [len(hits) for hits in tpu.reports[0].watched.values()] == [1] * len(watch)


def test_the_hits_of_a_launch_are_bounded():
    x, line = np.ones((64 * 1024, 1024), np.float32), line_of(helper, 1)
    with pytest.warns(tpusim.KernelWarning, match="watch-truncated"):
        _, report = simulate(in_blocks(helper, 512), x, watch=line)
    assert 128 << 20 < sum(value.nbytes for value in values_of(report, line)) <= 256 << 20


def test_a_line_that_never_ran_warns_and_a_bad_one_is_refused():
    with pytest.warns(tpusim.KernelWarning, match="watch-not-hit"):
        simulate(on_vmem(helper), whole((8, 128)), watch=line_of(helper, 1).removeprefix("test_"))
    for options in (
        {"watch": ["kernel.py"]},
        {"watch": 12},
        {"watch_steps": [0]},
        {"watch": "k.py:1", "watch_steps": [(-1,)]},
    ):
        with pytest.raises(tpusim.InputError, match="watch"):
            tpusim.device(**options)


def ratio(x):
    ratios = x / x
    return ratios + 1


def with_element(value, dtype=F32):
    x = whole((32, 256), dtype, 1, 5)
    x[19, 130] = value
    return x


@pytest.mark.parametrize(("device", "dtype"), [("v5e", F32), ("v5e", BF16), ("7x", BF16)])
def test_a_nan_names_its_line_step_element_and_operands(device, dtype):
    x = with_element(0, dtype)
    x[0, 0] = np.nan  # No line makes this one.
    with pytest.raises(
        tpusim.KernelFault, match=r"(?s)element \[3, 130\].*\(0, (0|inf)\).*grid step \(1\)"
    ) as fault:
        simulate(in_blocks(ratio, 16), x, device=device, debug_nans=True)
    assert fault.value.location.endswith(line_of(ratio, 1))


def test_jaxs_own_option_holds_where_it_is_set():
    function, x = jax.jit(on_vmem(ratio)), with_element(0)
    with pytest.raises(tpusim.KernelFault, match="NaN"), tpusim.device() as tpu:
        assert np.isnan(function(x)[19, 130])
        with jax.debug_nans(True):
            function(x)
    assert len(tpu.reports) == 1


def test_a_nan_from_a_matmul_gives_the_ranges_of_its_operands():
    with pytest.raises(tpusim.KernelFault, match=r"tpu.matmul\(f32\[32,256\] from 1 to inf, .* from 0 to 0"):
        simulate(on_vmem(jnp.dot), with_element(np.inf), np.zeros((256, 128), F32), debug_nans=True)


@pytest.mark.parametrize("device", ["v4", "7x"])
@pytest.mark.parametrize(
    ("body", "value"),
    [
        (lambda x: jnp.where(x > 0, x / x, 0), 0),
        (lambda x: x - x.max(axis=1, keepdims=True), np.nan),
        (lambda x: x * x.sum(axis=0, keepdims=True), np.nan),
        (lambda x: x.astype(BF16).max(axis=0, keepdims=True).astype(F32) + x, np.nan),
        (lambda x: jnp.sin(x) + jnp.tanh(x) + jax.nn.gelu(x) + x**2.5 + jnp.log1p(x), 0),
    ],
)
def test_a_nan_that_is_dropped_or_only_passed_on_is_no_alarm(body, value, device):
    x = with_element(value)[:27, :200]
    got, _ = simulate(on_vmem(body), x, device=device, debug_nans=True)
    np.testing.assert_array_equal(np.isnan(got), np.isnan(body(x)))


@pytest.mark.parametrize("has_values", [True, False])
def test_launches_of_one_jitted_kernel_have_their_own_scopes(has_values):
    layer = jax.jit(in_blocks(helper, 8))

    def model(x):
        for name in "first", "zweite Schicht ü":
            with jax.named_scope(name):
                x = jax.lax.fori_loop(0, 1, lambda _, x: layer(x), x)
        return x

    x = whole((24, 128))
    if has_values:
        with tpusim.device() as run:
            jax.jit(model)(x)
    else:
        run = tpusim.estimate(model, x)
    assert [(report.scope, report.grid) for report in run.reports] == [
        ("first", (3,)),
        ("zweite Schicht ü", (3,)),
    ]
    assert all("test_inspection.py:" in report.call_site for report in run.reports)


def test_a_pickled_run_keeps_its_figures_its_text_and_its_hits(tmp_path):
    line = line_of(many_kinds, 4)
    with tpusim.device(watch=line, compat="all") as run:
        on_vmem(many_kinds)(whole((16, 128), BF16), whole((128, 128), BF16))
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(run))))
    assert str(copy) == str(run) and copy.reports[0].to_dict() == run.reports[0].to_dict()
    assert_equal(values_of(copy.reports[0], line)[0].data, values_of(run.reports[0], line)[0].data)
    with pytest.raises(tpusim.InputError, match="pickled"):
        copy.save_html(tmp_path / "page.html")
