"""The operations beyond arithmetic: gathers, views of references, random numbers, the MXU by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src.state.utils import bitcast
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim
from tests.support import (
    BF16,
    F32,
    HBM,
    I32,
    SMEM,
    Shape,
    assert_as_on_cpu,
    assert_equal,
    estimate,
    normal,
    on_vmem,
    simulate,
    whole,
    wide,
)


def any_floats(seed, shape=(64, 128)):
    """Every exponent, both signs, and the values at which recipes go wrong."""
    x = np.random.default_rng(seed).integers(0, 1 << 32, shape, np.uint32).view(F32)
    x[:16] = normal((16, 128), seed=seed) * 4
    x[16] = np.arange(128) * np.pi / 2
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 3e38, 2.0**-126]
    x[17, :81] = (np.repeat if seed else np.tile)(special, 9)
    return np.where(np.abs(x) < 2.0**-126, np.copysign(0, x), x).astype(F32)


@pytest.mark.parametrize(
    ("function", "reference", "ulp"),
    [
        (jnp.sin, np.sin, 3),
        (jnp.cos, np.cos, 3),
        (jnp.tan, np.tan, 6),
        (lax.erf, lambda x: lax.erf(x.astype(F32)), 6),
        (lax.atan2, np.arctan2, 4),
        (lax.rem, np.fmod, 0),
    ],
)
def test_functions_hold_over_the_whole_range(function, reference, ulp):
    args = [any_floats(seed) for seed in range(2 if function in (lax.atan2, lax.rem) else 1)]
    got, _ = simulate(on_vmem(function), *args)
    with np.errstate(all="ignore"):
        want = wide(reference(*map(wide, args)))
    np.testing.assert_allclose(got, want, rtol=ulp * 2.0**-23, atol=2.0**-125)


@pytest.mark.parametrize("dtype", [I32, jnp.uint32])
def test_division_by_constants(dtype):
    info = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(info.min, info.max, (8, 128), dtype, endpoint=True)
    x[0, :3] = info.min, info.max, 0
    divisors = [
        np.dtype(dtype).type(d)
        for d in [3, 7, 641, 2**31 - 1, *([-1, -8, -10, -(2**31)] if info.min else [2**31 + 1])]
    ]

    def body(x):
        return [f(x, d) for d in divisors for f in (lax.div, lax.rem)]

    assert_equal(simulate(on_vmem(body), x)[0], body(x))


@pytest.mark.parametrize("device", ["v4", "v6e", "8t"])
@pytest.mark.parametrize("dtype", [F32, BF16, jnp.int8])
@pytest.mark.parametrize(
    ("shape", "axis", "count"),
    [
        ((8, 128), 0, 20),
        ((8, 128), 1, 300),
        ((2, 21, 130), 1, 1),
        ((9, 300), 1, 5),
        ((1, 128), 0, 8),
        ((200,), 0, 256),
    ],
)
def test_gather(shape, axis, count, dtype, device):
    x = whole(shape, dtype, -99, 99)
    picks = whole((*shape[:axis], count, *shape[axis + 1 :]), I32, 0, shape[axis])
    numbers = lax.GatherDimensionNumbers(
        (), (axis,), (axis,), *[tuple(a for a in range(x.ndim) if a != axis)] * 2
    )

    def body(x, picks):
        return lax.gather(x, picks[..., None], numbers, (1,) * x.ndim, mode="promise_in_bounds")

    got, report = simulate(on_vmem(body), x, picks, device=device, compat="all")
    assert_equal(got, np.take_along_axis(x, picks, axis))
    assert "undefined-output" not in [warning.code for warning in report.warnings]


@pytest.mark.parametrize("dtype", [F32, BF16])
@pytest.mark.parametrize(("axis", "stride_axis"), [(1, 0), (0, 1)])
def test_a_roll_with_a_stride(axis, stride_axis, dtype):
    def kernel(amount, x, fixed, varying):
        fixed[...] = pltpu.roll(x[...], 5, axis, stride=3, stride_axis=stride_axis)
        varying[...] = pltpu.roll(x[...], amount[0], axis, stride=3, stride_axis=stride_axis)

    x = whole((16, 256), dtype, -99, 99)
    call = pl.pallas_call(kernel, [Shape(x.shape, dtype)] * 2, in_specs=[SMEM, pl.BlockSpec()])
    want = np.stack(
        [np.roll(line, 5 + 3 * i) for i, line in enumerate(np.moveaxis(x, stride_axis, 0))], stride_axis
    )
    assert_equal(simulate(call, np.array([5], I32), x)[0], [want, want])


@pytest.mark.parametrize(
    ("dtype", "strides"), [(F32, (8, 1)), (F32, (2, 3)), (BF16, (3, 1)), (jnp.int8, (2, 2))]
)
def test_strided_loads_and_stores(dtype, strides):
    window = pl.ds(1, 7, strides[0]), pl.ds(2, 70, strides[1])

    def kernel(x, picked, patched):
        picked[...] = x[window]
        patched[...] = jnp.zeros_like(patched)
        patched[window] = picked[...]

    x = whole((64, 256), dtype, 1, 99)
    got, _ = simulate(pl.pallas_call(kernel, [Shape((7, 70), dtype), Shape(x.shape, dtype)]), x, compat="all")
    where = np.s_[1 : 1 + 7 * strides[0] : strides[0], 2 : 2 + 70 * strides[1] : strides[1]]
    patched = np.zeros_like(x)
    patched[where] = x[where]
    assert_equal(got, [x[where], patched])


def test_lines_in_one_bank_take_a_load_each():
    def loads(stride):
        def kernel(x, out):
            out[...] = x[pl.ds(0, 96, stride), :]

        report = estimate(
            pl.pallas_call(kernel, Shape((96, 128), F32)), Shape((96 * 33, 128), F32), device="v4"
        )
        return report.units["vmem"].busy_cycles

    assert [loads(stride) for stride in (1, 4, 8, 16, 32, 33)] == [12, 12, 24, 48, 96, 12]


VIEWS = {
    "narrower": (lambda r, i: r.at[1, pl.ds(8 * i, 8)].bitcast(BF16), lambda x: bitcast(x[1, 8:16], BF16)),
    "there_and_back": (
        lambda r, i: r.bitcast(jnp.int8).at[i, 32:64, 128:].bitcast(jnp.int16),
        lambda x: bitcast(x[1, 8:16, 128:], jnp.int16),
    ),
    "merged": (
        lambda r, i: r.at[pl.ds(i, 2)].reshape(32, 256).at[8:24],
        lambda x: x[1:3].reshape(32, 256)[8:24],
    ),
    "split": (
        lambda r, i: r.reshape(64, 256).at[pl.ds(16 * i, 32), :128].reshape(4, 8, 128).at[i],
        lambda x: x[1, 8:16, :128],
    ),
}


@pytest.mark.parametrize("by_copy", [None, "vmem", "hbm"])
@pytest.mark.parametrize("name", VIEWS)
def test_a_view_reads_and_writes_the_memory_under_it(name, by_copy):
    view, reference = VIEWS[name]
    x = whole((4, 16, 256), I32, 0x100, 0x3F00) * 0x10001
    want = reference(jnp.asarray(x))

    def kernel(one, x, part, copy):
        if by_copy:
            pltpu.sync_copy(view(x, one[0]), part)
            pltpu.sync_copy(x, copy)
            pltpu.sync_copy(part, view(copy, one[0] - 1))
        else:
            part[...] = view(x, one[0])[...]
            copy[...] = x[...]
            view(copy, one[0] - 1)[...] = part[...]

    whole_array = HBM if by_copy == "hbm" else pl.BlockSpec()
    call = pl.pallas_call(
        kernel, [want, x], in_specs=[SMEM, whole_array], out_specs=[pl.BlockSpec(), whole_array]
    )
    (part, copy), report = simulate(call, np.array([1], I32), x)
    assert_equal(part, want)
    assert (copy != x).any() and np.isin(copy, x).all() and not report.warnings


def test_a_reshape_that_would_move_data_is_named():
    def kernel(x, out):
        out[...] = x.reshape(16, 128)[...]

    with pytest.raises(tpusim.UnsupportedError, match=r"(?s)change its tiles.*gap.*test_tensorcore\.py"):
        estimate(pl.pallas_call(kernel, Shape((16, 128), F32)), Shape((8, 256), F32))


@pytest.mark.parametrize(
    ("dtype", "field"), [(F32, BF16), (I32, jnp.int8), (jnp.int16, jnp.int4), (jnp.int8, jnp.int4)]
)
def test_fields_pack_and_unpack(dtype, field):
    count = jax.dtypes.itemsize_bits(dtype) // jax.dtypes.itemsize_bits(field)
    parts = [whole((9, 130), dtype, -8, 8, seed) for seed in range(count)]

    def body(*parts):
        packed = pltpu.pack_elementwise(parts, packed_dtype=field)
        return packed, *[
            pltpu.unpack_elementwise(packed, index=i, packed_dtype=field, unpacked_dtype=dtype)
            for i in range(count)
        ]

    (packed, *again), report = simulate(on_vmem(body), *parts)
    assert_equal(again, parts)
    width = jax.dtypes.itemsize_bits(field)
    lowest = parts[0].astype(field).view(f"u{(width + 7) // 8}")
    assert_equal(wide(packed) % 2**width, wide(lowest) % 2**width)
    assert not report.warnings


def draws(*seeds):
    def kernel(first, second):
        if seeds:
            pltpu.prng_seed(*seeds)
        first[...] = pltpu.prng_random_bits(first.shape)
        second[...] = pltpu.prng_random_bits(second.shape)

    bits, report = simulate(pl.pallas_call(kernel, [Shape((32, 200), I32)] * 2))
    return np.stack(bits), {warning.code for warning in report.warnings}


def test_random_bits_follow_from_the_seed_and_are_uniform():
    bits, warnings = draws(1, 2)
    assert warnings == {"random-bits-differ"}
    assert_equal(draws(1, 2)[0], bits)
    everything = np.stack([bits, draws(2, 1)[0], draws(1, 3)[0], draws(2, 2)[0]])
    assert len(np.unique(everything)) > everything.size - 5
    ones = np.unpackbits(everything.view(np.uint8)).reshape(-1, 32).mean(0)
    np.testing.assert_allclose(ones, 0.5, atol=0.01)
    assert "undefined-output" in draws()[1]


@pytest.mark.parametrize("dtype", [BF16, jnp.float8_e5m2, jnp.float8_e4m3fn])
def test_stochastic_rounding_is_unbiased_between_the_neighbours(dtype):
    values = np.array([1.07, -3.3, 0.0051, -3e-5, 2.0, 0, np.nan], F32)
    x = np.repeat(values[:, None], 8192, 1)
    noise = np.random.default_rng(0).integers(0, 1 << 32, x.shape, np.uint32)
    got = wide(
        simulate(on_vmem(lambda x, noise: pltpu.stochastic_round(x, noise, target_dtype=dtype)), x, noise)[0]
    )
    assert np.isnan(got[-1]).all()
    for value, row in zip(values[:-1], got, strict=False):
        assert len(np.unique(row)) <= 2 and abs(row.mean() - value) <= 0.03 * np.ptp(row)


def by_hand(x, w, out):
    pltpu.matmul_push_rhs(w[0], staging_register=0, mxu_index=1)
    pltpu.matmul_push_rhs(w[1], staging_register=1, mxu_index=1, transpose=True)

    def multiply(add, pop):
        add(load_staged_rhs=1)
        pl.loop(0, 2)(lambda _: add())
        add(load_staged_rhs=0)
        out[...] = pop()

    def with_reference(acc):
        multiply(
            lambda **options: pltpu.matmul_acc_lhs(acc, x[...], **options), lambda: pltpu.matmul_pop(acc)
        )

    if hasattr(pltpu, "ACC"):  # JAX 0.12.
        pl.run_scoped(with_reference, pltpu.ACC(1)(out.shape, F32))
    else:
        multiply(
            lambda **options: pltpu.matmul_acc_lhs(128, x[...], 1, **options),
            lambda: pltpu.matmul_pop(128, out.shape, F32, 1),
        )


def test_the_mxu_by_hand():
    x, w = whole((48, 256), BF16), whole((2, 256, 256), BF16)
    call = pl.pallas_call(by_hand, Shape(x.shape, F32))
    assert_equal(simulate(call, x, w, device="7x")[0], wide(x) @ (wide(w[0]) + 3 * wide(w[1]).T))
    with pytest.raises(
        (tpusim.CompileError, ValueError), match=r"(?i)accumulator"
    ):  # JAX 0.12 sees it first.
        estimate(call, x, w, device="v6e")


def test_debug_print_writes_each_line_once(capfd):
    def kernel(x, out):
        pl.debug_print("step {} is {}", pl.program_id(0), 255 + pl.program_id(0))
        pl.debug_print("first", x[0, 0])
        pl.debug_print("corner {}", x[:2, :3].astype(BF16))
        out[...] = x[...]

    x = np.arange(8 * 128, dtype=F32).reshape(8, 128) + 0.5
    _, report = simulate(pl.pallas_call(kernel, x, grid=(2,)), x)
    assert report.overhead["cast"].cycles >= 0  # A rerun, which must stay silent.
    rest = "first 0.5\ncorner bf16[2,3]\n[0.5, 1.5, 2.5]\n[128, 130, 130]\n"
    assert capfd.readouterr().err == f"step 0 is 255\n{rest}step 1 is 256\n{rest}"


@pytest.mark.parametrize("count", [3, 4, 11])
def test_a_loop_that_is_partly_unrolled(count):
    def body(x):
        return jax.lax.fori_loop(2, 2 + count, lambda i, total: 2 * total + i, x, unroll=4)

    assert_as_on_cpu(body, whole((8, 128), I32))


def test_a_delay_takes_its_time():
    def time_us(nanoseconds):
        def kernel(out):
            pl.delay(nanoseconds)
            out[...] = jnp.zeros_like(out)

        return estimate(pl.pallas_call(kernel, Shape((8, 128), F32))).time_us

    assert time_us(12_000) - time_us(2_000) == pytest.approx(10)


def test_a_failed_check_is_a_fault():
    def kernel(n, out):
        pl.debug_check(n[0] > 0, "n must be positive")
        out[...] = jnp.zeros_like(out)

    call = pl.pallas_call(kernel, Shape((8, 128), F32), in_specs=[SMEM])
    with pl.enable_debug_checks():
        simulate(call, np.array([1], I32))
        with pytest.raises(tpusim.KernelFault, match=r"(?s)n must be positive.*test_tensorcore\.py"):
            simulate(call, np.array([0], I32))


def test_a_pipeline_in_the_kernel_may_copy_the_padding_of_tiles():
    def kernel(x, out):
        block = pl.BlockSpec((16, 128), lambda i, j: (i, j))

        def double(x, out):
            out[...] = 2 * x[...]

        pltpu.emit_pipeline(double, grid=(2, 2), in_specs=[block], out_specs=block)(x, out)

    x = whole((21, 200))
    got, report = simulate(pl.pallas_call(kernel, x, in_specs=[HBM], out_specs=HBM), x)
    assert_equal(got, 2 * x)
    assert not report.warnings and report.hbm.read_bytes == 24 * 256 * 4


def test_an_output_block_can_be_revisited():
    def kernel(x, out):
        out[...] = jnp.where(pl.program_id(0) == 0, 0, out[...]) + x[...]

    def call(x, rows):
        revisited = pl.Buffered(1, revisit=pl.RevisitMode.ANY)
        return pl.pallas_call(
            kernel,
            Shape((8, 384), F32),
            grid=(rows, 3),
            in_specs=[pl.BlockSpec((8, 128), lambda i, j: (pl.num_programs(0) - 1 - i, j))],
            out_specs=pl.BlockSpec((8, 128), lambda i, j: (0, j), pipeline_mode=revisited),
        )(x)

    x = whole((32, 384))
    got, report = simulate(call, x, 3)
    assert_equal(got, x.reshape(4, 8, 384)[:3].sum(0))
    assert not report.warnings


def test_a_window_that_never_moves_has_one_buffer():
    specs = [pl.BlockSpec((8, 128), index) for index in (lambda i, j: (i, 0), lambda i, j: (j, 0))]
    x = Shape((32, 128), F32)
    report = estimate(pl.pallas_call(lambda *refs: None, x, grid=(4, 1), in_specs=specs), x, x)
    assert [buffer.copies for buffer in report.vmem.buffers] == [2, 1, 1]


@pytest.mark.parametrize("space", [SMEM, pl.BlockSpec()])
def test_a_narrow_sum_is_refused_unless_everything_is_emulated(space):
    def kernel(x, out):
        where = 0 if space is SMEM else ...
        out[where] = x[where] + x[where]

    x = np.array([100], np.int8)
    call = pl.pallas_call(kernel, x, in_specs=[space], out_specs=space)
    with pytest.raises(tpusim.CompileError, match="Not implemented: Only"):
        estimate(call, x)
    assert_equal(simulate(call, x, compat="all")[0], x + x)
