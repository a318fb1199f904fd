"""The ten generations, device files, compat mode and the MXU's own summation."""

import csv
import json
import runpy
from fractions import Fraction
from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim
from kernels.lower import stablehlo_text
from kernels.matmul import matmul
from tests.support import (
    BF16,
    DEVICES,
    F32,
    I32,
    ROOT,
    Shape,
    assert_equal,
    estimate,
    normal,
    on_vmem,
    run_kernel,
    simulate,
    what_if,
    whole,
    wide,
)

I8, I4, E4M3, E5M2, FP4 = jnp.int8, jnp.int4, jnp.float8_e4m3fn, jnp.float8_e5m2, jnp.float4_e2m1fn
B11 = jnp.float8_e4m3b11fnuz
TYPES = [F32, BF16, E4M3, E5M2, B11, FP4, I8, I4]


@pytest.mark.parametrize(
    "chip", [chip for chip in pltpu.ChipVersion if chip.value != "7"], ids=lambda chip: chip.value
)
def test_a_generation_agrees_with_jax(chip):
    info = pltpu.get_tpu_info_for_chip(chip, 1)
    (ours,) = json.loads(run_kernel("--list-devices", "--device", chip.value, "--json", "-").stdout)[
        "devices"
    ]
    assert [
        ours[key] for key in ("sublanes", "mxus", "mxu_side", "accumulators", "vmem_bytes", "smem_bytes")
    ] == [
        info.num_sublanes,
        info.num_mxus,
        info.mxu_column_size,
        info.num_accumulators,
        info.vmem_capacity_bytes,
        info.smem_capacity_bytes,
    ]
    assert ours["hbm_bytes"] == pytest.approx(info.hbm_capacity_bytes, rel=0.01)
    with tpusim.device(chip.value):
        assert pltpu.get_tpu_info().chip_version == chip

    peaks = {(pair["lhs"], pair["rhs"]): pair["ops_per_second"] for pair in ours["matmuls"]}
    for lhs in TYPES:
        for rhs in TYPES:
            is_newer_than_jax = chip.value == "8i" and rhs == I4
            assert is_newer_than_jax or (
                (lhs.dtype.name, rhs.dtype.name) in peaks
            ) == info.is_matmul_supported(lhs, rhs)
    if chip.value == "7x":  # JAX's peaks are for 2.2 GHz, and the chip's default power state has 1.9.
        peaks = {pair: peak * 2.2 / 1.9 for pair, peak in peaks.items()}
    # JAX's peak for v3 would need a clock that no source gives.
    assert peaks["float32", "float32"] == pytest.approx(
        info.bf16_ops_per_second, rel=0.13 if chip.value == "v3" else 0.01
    )
    if chip.value == "8t":  # Its device file says why the other peaks differ.
        return
    for name, peak in [
        ("int8", info.int8_ops_per_second),
        ("int4", info.int4_ops_per_second),
        ("float8_e5m2", info.fp8_ops_per_second),
    ]:
        assert not peak or peaks[name, name] == pytest.approx(peak, rel=0.01)


@pytest.mark.parametrize(
    ("figures", "cause"),
    [
        ("core.xlus = 0", r"what_if.toml:2: `core.xlus` must be a whole number from 1"),
        ("mxu.cuont = 8", r"what_if.toml:2: unknown key `mxu.cuont`"),
        ("vpu.features = ['teleport']", "bf16_arithmetic"),
        ("format = 2", "format 1, not 2"),
        ("core = ", "what_if.toml:2"),
    ],
)
def test_a_bad_device_file_says_where(figures, cause, tmp_path):
    with pytest.raises(tpusim.InputError, match=cause):
        tpusim.device(what_if(tmp_path, figures))


def test_a_what_if_chip(tmp_path):
    big = Shape((1024, 1024), BF16)
    plain, doubled = (
        estimate(partial(matmul, block=(512, 1024, 1024)), big, big, device=device)
        for device in ("v5e", what_if(tmp_path, "mxu.count = 8"))
    )
    assert (doubled.device, 2 * doubled.units["mxu"].busy_cycles) == (
        "what_if",
        plain.units["mxu"].busy_cycles,
    )
    assert set(doubled.assumed) - set(plain.assumed) == {"mxu.count"}


def dot(device, lhs, rhs, depth=256, **options):
    total = I32 if jnp.issubdtype(lhs, jnp.integer) and jnp.issubdtype(rhs, jnp.integer) else F32
    x, w = whole((24, depth), lhs), whole((depth, 130), rhs)
    got, report = simulate(
        on_vmem(partial(jnp.dot, preferred_element_type=total)), x, w, device=device, **options
    )
    assert_equal(got, wide(x) @ wide(w))
    return report


def codes(report):
    return {warning.code for warning in report.warnings}


@pytest.mark.parametrize("device", DEVICES)
def test_all_runs_any_pair(device):
    for shift, lhs in enumerate(TYPES):
        dot(device, lhs, TYPES[(shift + DEVICES.index(device)) % len(TYPES)], compat="all")


@pytest.mark.parametrize(
    ("device", "lhs", "rhs", "rewrite", "warns"),
    [
        ("7x", I8, I8, "s8 by s8 as bf16 by bf16", False),
        ("7x", I4, I4, "s4 by s4 as e4m3fn by e4m3fn", False),
        ("7x", E4M3, BF16, "e4m3fn by bf16 as bf16 by bf16", False),
        ("v5e", BF16, I8, "bf16 by s8 as bf16 by f32", False),
        ("v5e", BF16, E4M3, "bf16 by e4m3fn as bf16 by bf16", True),
    ],
)
def test_on_emulates_and_off_refuses(device, lhs, rhs, rewrite, warns):
    report = dot(device, lhs, rhs)
    (listed,) = report.rewrites
    assert (listed.what, listed.instructions) == (
        f"matmul of {rewrite}",
        report.overhead["compat"].instructions,
    )
    assert codes(report) == (
        {"real-compiler-may-refuse"} if warns else {"integer-sums-may-round"} if lhs == I4 else set()
    )
    remedy = ".astype(jnp.int8)" if lhs == I4 else ".astype(jnp.bfloat16)"
    assert all(remedy in warning.message for warning in report.warnings)
    with pytest.raises(
        tpusim.CompileError, match=r'(?s)astype.*compat="on".*support.py:\d+.*tpu.matmul'
    ) as refusal:
        dot(device, lhs, rhs, compat="off")
    assert refusal.value.code == (None if rhs == BF16 else "E2001")


@pytest.mark.parametrize(
    ("device", "lhs", "rhs", "having"),
    [
        ("v4", I8, I8, "v5e, v5p, v6e"),
        ("v4", BF16, E5M2, "v5e"),
        ("v3", BF16, BF16, "v4i"),
        ("v6e", BF16, FP4, None),
    ],
)
def test_on_refuses_what_a_real_tpu_refuses(device, lhs, rhs, having):
    with pytest.raises(
        tpusim.CompileError, match=r'(?s)E2001.*Unsupported matmul RHS type on target.*compat="all"'
    ) as refusal:
        dot(device, lhs, rhs)
    assert (
        f"that has it: {having}" in str(refusal.value) if having else "that has it" not in str(refusal.value)
    )
    assert "real-compiler-may-refuse" in codes(dot(device, lhs, rhs, compat="all"))


@pytest.mark.parametrize("device", ["v4", "v5e", "v6e"])
def test_an_emulated_s8_by_s4_is_no_slower_than_casts_by_hand(device):
    def by_hand(a, b):
        return jnp.dot(a.astype(BF16), b.astype(BF16), preferred_element_type=F32).astype(I32)

    def cycles(function):
        operands = Shape((32, 128), jnp.int8), Shape((128, 128), jnp.int4)
        return estimate(on_vmem(function), *operands, device=device, compat="all").body_cycles

    assert cycles(lambda a, b: jnp.dot(a, b, preferred_element_type=I32)) <= cycles(by_hand)


def test_narrow_tiles_of_a_transposed_product_have_the_bits_of_the_whole():
    def product(q, k):
        return jnp.einsum("qd,kd->qk", q, k, preferred_element_type=F32)

    q, k = normal((512, 192), BF16).reshape(2, 256, 192)
    with tpusim.device("v6e"):
        whole, tile = on_vmem(product)(q, k), on_vmem(product)(q[:64], k[:64])
    np.testing.assert_array_equal(tile, whole[:64, :64])


def test_integer_sums_in_f32_warn_only_when_they_can_round():
    assert [codes(dot("7x", I8, I8, depth)) for depth in (1024, 1152)] == [set(), {"integer-sums-may-round"}]


def test_narrow_arithmetic_needs_compat_mode_where_the_vpu_lacks_it():
    x, square = Shape((16, 128), BF16), on_vmem(lambda x: x * x)
    assert estimate(square, x, device="v6e", compat="off").overhead["compat"].instructions == 0
    assert [rewrite.what for rewrite in estimate(square, x).rewrites] == ["arith.mulf on bf16 in 32 bits"]
    with pytest.raises(tpusim.CompileError, match="Compatibility mode disabled"):
        estimate(square, x, compat="off")


def test_xlas_flag_works_in_a_kernel_and_on_the_command_line(tmp_path):
    def square(flags):
        params = pltpu.CompilerParams(flags=flags)
        return pl.pallas_call(lambda x, out: out.set(x[...] * x[...]), x, compiler_params=params)

    x = Shape((16, 128), BF16)
    with pytest.raises(tpusim.CompileError):
        estimate(square({"xla_mosaic_compat_mode": False}), x)
    assert estimate(square({"xla_mosaic_compat_mode": True}), x, compat="off").rewrites
    (tmp_path / "k.mlir").write_text(stablehlo_text(square(None), x))
    run_kernel(tmp_path / "k.mlir", "--xla_mosaic_compat_mode=true")
    run_kernel(tmp_path / "k.mlir", "--xla_mosaic_compat_mode=false", status=1)


def test_casts_hide_under_the_mxu_but_not_without_it():
    def exposed(rows):
        x, w = Shape((rows, 512), BF16), Shape((512, 512), jnp.float8_e4m3fn)
        report = estimate(on_vmem(partial(jnp.dot, preferred_element_type=F32)), x, w, compat="all")
        return report.overhead["compat"].cycles / report.body_cycles

    assert exposed(2048) < 0.03 < 0.1 < exposed(16)


def test_accumulators_take_the_sums_off_the_vpu():
    x = Shape((512, 1024), BF16)
    product = on_vmem(lambda x, y: jnp.dot(x, y.T, preferred_element_type=F32))
    assert estimate(product, x, x, device="7x").units["vpu"].busy_cycles == 0
    assert estimate(product, x, x, device="v6e").units["vpu"].busy_cycles > 0


def first_sum(device, dtype, products, columns=128, numerics="exact"):
    x, w = np.zeros((32, 256), dtype), np.zeros((256, columns), dtype)
    for k, (a, b) in products.items():
        x[0, k], w[k, 0] = a, b
    got, _ = simulate(
        on_vmem(partial(jnp.dot, preferred_element_type=F32)), x, w, device=device, mxu_numerics=numerics
    )
    return Fraction(float(got[0, 0]))


def test_exact_numerics_follow_the_rules_of_each_chip():
    # Each of these is lost when added to 1 in f32, but a group sums its four products first.
    small = {0: (1, 1), 1: (2**-12, 2**-12), 2: (2**-12, 2**-12)}
    assert first_sum("v5e", BF16, small, numerics="fast") == 1
    assert first_sum("v5e", BF16, small) == 1 + Fraction(1, 2**23)
    # A group keeps 26 bits below its largest product on v6e, and 27 on 7x.
    cancelling = {0: (1, 1), 1: (-1, 1), 2: (2**-13, 2**-14)}
    assert [first_sum(device, BF16, cancelling) for device in ("v6e", "7x")] == [0, Fraction(1, 2**27)]
    # On 7x, a wide array puts product 128 in the group of product 0, and a split one does not.
    apart = {0: (1, 1), 1: (-1, 1), 128: (2**-14, 2**-14)}
    assert [first_sum("7x", BF16, apart, columns) for columns in (256, 128)] == [0, Fraction(1, 2**28)]
    # Its fp8 sums keep 9 bits.
    assert first_sum("7x", E4M3, {0: (16, 32), 4: (1, 1), 8: (1, 3)}) == 516


@pytest.mark.parametrize(("device", "dtype"), [("v4", BF16), ("v5p", BF16), ("v5e", E5M2), ("8i", BF16)])
def test_exact_numerics_refuse_to_guess(device, dtype):
    with pytest.raises(tpusim.UnsupportedError, match="is not known"):
        first_sum(device, dtype, {})


def test_the_manual_shows_todays_tables():
    assert run_kernel("--list-devices").stdout in (ROOT / "docs" / "reference" / "devices.md").read_text(), (
        "run `make tables`"
    )
    records_of = runpy.run_path(ROOT / "scripts" / "refresh-type-costs")["records_of"]
    _, *fresh = records_of(run_kernel("--compat-costs", "--device", "v6e").stdout)
    stored = csv.reader((ROOT / "docs" / "reference" / "compat-costs.csv").read_text().splitlines())
    assert fresh == [record for record in stored if record[3] == "v6e"], "run `make tables`"


@pytest.mark.parametrize("dtype", [jnp.float8_e4m3fn, jnp.float8_e5m2])
def test_by_default_fp8_sums_are_as_coarse_as_the_chips(dtype):
    call = on_vmem(partial(jnp.dot, preferred_element_type=F32))
    x, w = normal((32, 384), dtype), normal((384, 256), dtype)
    default, exact, fast = (
        simulate(call, x, w, device="7x", mxu_numerics=name)[0] for name in ("auto", "exact", "fast")
    )
    assert_equal(default, exact)
    assert 1e-3 < np.abs(default - fast).max() / np.abs(fast).max() < 0.05
    for device, lhs in [("7x", x.astype(BF16)), ("8i", x)]:
        assert [it.code for it in simulate(call, lhs, w, device=device)[1].warnings] == [
            "sums-may-be-coarser"
        ]
