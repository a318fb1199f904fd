"""`tpu-hoist-mx-scales` on the simulator. Expected bits come from the witnesses or from NumPy."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl

import tpusim
from kernels.lower import stablehlo_text
from tests.mx.witnesses import CONFIGURATIONS, name_of
from tests.support import BF16, F32, I32, Shape, estimate, normal, on_vmem, run_kernel, simulate, whole
from tpusim import mx

FP4 = jnp.float4_e2m1fn
DIRECT = jax.jit(partial(mx.matmul, form="direct"))
# The worst tree, which is also how the simulator's MXU adds by default.
(CONFIG,) = (config for config in CONFIGURATIONS if name_of(config) == "sequential-32-bf16-ftz")
WITNESSES = {witness["bound"]: witness for witness in CONFIG["witnesses"]}


def hoist(options=""):
    return f"tpu-hoist-mx-scales{{{options}}}"


def bits(values):
    return np.asarray(values).view(np.uint32)


def reasons(report):
    return "\n".join(warning.message for warning in report.warnings if warning.code.startswith("mx-"))


def one_block(codes, scale):
    codes = np.array(codes, np.uint8)
    return (codes[::2] | codes[1::2] << 4).reshape(1, 1, 16), np.full((1, 1), scale, np.uint8)


def operands_of(witness, side):
    x, w = (one_block(witness[name], witness[side][f"scale_{name}"]) for name in "ab")
    return x, mx.pack(*w)


def run_witness(bound, side, passes):
    # A fused multiply-add, as in the fast mode, would keep the products that the chip flushes.
    numerics = "exact" if bound == "exponent_min" else "fast"
    result, report = simulate(
        DIRECT, *operands_of(WITNESSES[bound], side), passes=passes, mxu_numerics=numerics
    )
    return f"{bits(result).item():#010x}", report


@pytest.mark.parametrize("bound", WITNESSES)
def test_the_bits_stay_on_a_bound_and_beyond_it(bound):
    cycles = {}
    for side in ("at", "beyond"):
        guarded, report = run_witness(bound, side, hoist("when=safe"))
        assert run_witness(bound, side, "")[0] == guarded == WITNESSES[bound][side]["direct"]
        assert "scales hoisted: a guard" in reasons(report)
        cycles[side] = report.body_cycles
    assert cycles["at"] != cycles["beyond"], "the guard did not tell the two apart"


@pytest.mark.parametrize("bound", WITNESSES)
def test_a_forced_rewrite_differs_beyond_a_bound(bound):
    at, beyond = WITNESSES[bound]["at"], WITNESSES[bound]["beyond"]
    assert run_witness(bound, "at", hoist("when=forced"))[0] == at["direct"]
    assert run_witness(bound, "beyond", hoist("when=forced"))[0] == beyond["factored"] != beyond["direct"]


def test_a_declared_range_is_checked():
    declared = hoist("when=safe lhs-codes=100:185 rhs-codes=100:186")
    result, report = run_witness("exponent_max", "at", declared)
    assert result == WITNESSES["exponent_max"]["at"]["direct"]
    assert "the declaration" in reasons(report)
    with pytest.raises(
        tpusim.KernelFault, match=r"(?s)broken promise.*left operand.*100 to 185.*_products.py"
    ):
        run_witness("exponent_max", "beyond", declared)


def test_run_kernel_names_the_forced_pass(tmp_path):
    def body(a, b, a_scale, b_scale):
        return dot(a.astype(F32) * power(a_scale), b.astype(F32) * power(b_scale))

    witness = WITNESSES["exponent_max"]
    a, b = (np.tile(np.array(witness[name], np.uint8), (8, 1)).view(FP4) for name in "ab")
    inputs = a, b.T.copy(), np.full((8, 1), 186, np.uint8), np.full((1, 8), 186, np.uint8)
    (tmp_path / "kernel.mlir").write_text(stablehlo_text(on_vmem(body), *inputs))
    np.savez(tmp_path / "in.npz", *inputs)
    np.savez(tmp_path / "golden.npz", out0=np.full((8, 8), np.inf, F32))
    command = [tmp_path / "kernel.mlir", "--input", tmp_path / "in.npz", "--expect", tmp_path / "golden.npz"]
    command += ["--device", "7x", "--check-passes", "--passes"]
    assert "on 7x the code is scheduled" in run_kernel(*command, hoist()).stdout
    assert "mx-scales-hoisted" in run_kernel(*command, hoist("when=safe")).stdout
    failure = run_kernel(*command, hoist("when=forced"), status=1).stderr
    assert "first pass to change a bit is tpu-hoist-mx-scales" in failure and "0x7f7c0000" in failure


@pytest.mark.parametrize(("device", "numerics"), [("v2", "fast"), ("v6e", "exact"), ("8t", "fast")])
def test_sums_that_round_keep_their_bits(device, numerics):
    """Activations and scales of many sizes, on the bounds for activations and beyond them."""
    blocks = whole((16, 4, 16), np.uint8, 0, 256)
    lowest = -102 if device == "v2" else -118  # It has no bf16 matmul.
    spread = np.clip(np.abs(normal((8, 128))), 1, 1.9) * np.sign(normal((8, 128), seed=1))
    spread *= 2.0 ** whole((8, 128), I32, 0, 21)
    cases = [(0, 120), (lowest + 10, 117), (lowest + 9, 117), (-120, 110), (90, 127), (91, 127), (104, 127)]
    outcomes = {}
    for passes in ("", hoist("when=safe")):
        with tpusim.device(device, passes=passes, mxu_numerics=numerics) as tpu:
            outcomes[passes] = [
                bits(
                    DIRECT(
                        (spread * 2.0**low).astype(BF16),
                        mx.pack(blocks, whole((16, 4), np.uint8, code, code + 10)),
                    )
                )
                for low, code in cases
            ]
    np.testing.assert_array_equal(*outcomes.values())
    factored = [report.body_cycles == tpu.reports[0].body_cycles for report in tpu.reports]
    assert factored == [True, True, False, False, True, False, False]


def power(codes):
    return lax.bitcast_convert_type(codes.astype(I32) << 23, F32)


def dot(a, b, dimensions=(((1,), (0,)), ((), ())), dtype=BF16):
    return lax.dot_general(a.astype(dtype), b.astype(dtype), dimensions, preferred_element_type=F32)


def by_block(x, weights):
    return sum(dot(x[:, k : k + 32], weights[k : k + 32]) for k in range(0, len(weights), 32))


def in_blocks(codes, powers):
    return (codes.astype(F32).reshape(-1, 32, 128) * powers[:, None, :]).reshape(codes.shape)


def from_bytes(codes):
    """As kernels for chips without fp4 decode it."""
    size = codes.astype(I32) & 7
    halves = jnp.where(size < 2, size, (2 + (size & 1)) << (jnp.maximum(size >> 1, 1) - 1))
    return jnp.where(codes.astype(I32) & 8, -halves, halves).astype(F32) * 0.5


X, CODES, SCALES = (
    normal((8, 64), BF16),
    whole((64, 128), np.uint8, 0, 16),
    whole((2, 128), np.uint8, 110, 140),
)
SPELLINGS = {
    "a tile, then slices": lambda x, w, s: by_block(x, in_blocks(w, power(s))),
    "scales repeated as codes": lambda x, w, s: by_block(
        x, w.astype(F32) * power(jnp.repeat(s.astype(I32), 32, 0))
    ),
    "in bf16": lambda x, w, s: dot(x[:, :32], power(s[:1]).astype(BF16) * w[:32].astype(F32).astype(BF16)),
    "in f32": lambda x, w, s: dot(x[:, :32], w[:32].astype(F32) * power(s[1:]), dtype=F32),
    "weights on the left": lambda x, w, s: dot(
        (w[:32].astype(F32) * power(s[:1])).T, x[:, :32], (((1,), (1,)), ((), ()))
    ),
    "batched": lambda x, w, s: dot(
        jnp.stack([x[:, :32], x[:, 32:]]),
        w.astype(F32).reshape(2, 32, 128) * power(s)[:, None, :],
        (((2,), (1,)), ((0,), (0,))),
    ),
    "one result feeds the next": lambda x, w, s: by_block(
        by_block(x, in_blocks(w, power(s)))[:, :64], in_blocks(w, power(s))
    ),
    "in a loop": lambda x, w, s: lax.fori_loop(
        0, 3, lambda _, total: total + by_block(x, in_blocks(w, power(s))), jnp.zeros((8, 128))
    ),
}


def assert_same_bits(function, *args, options="when=safe", device="v6e"):
    after, report = simulate(function, *args, device=device, passes=hoist(options))
    np.testing.assert_array_equal(bits(after), bits(simulate(function, *args, device=device)[0]))
    assert "not hoisted" not in reasons(report) and "scales hoisted" in reasons(report)
    return report


@pytest.mark.parametrize("name", SPELLINGS)
def test_other_spellings_of_the_direct_form(name):
    # Forced, so that a wrong rewrite cannot hide behind the fallback.
    for options in ("when=safe", "when=forced"):
        assert_same_bits(on_vmem(SPELLINGS[name]), X, CODES.view(FP4), SCALES, options=options)


def test_elements_that_integer_operations_decode():
    assert_same_bits(
        on_vmem(lambda x, w, s: by_block(x, in_blocks(from_bytes(w), power(s)))), X, CODES, SCALES
    )


@pytest.mark.parametrize("scale", [0.0, -0.0, 1e-40, 1.1, -2.0, np.inf, np.nan])
def test_scales_that_are_no_power_of_two(scale):
    powers = np.ones((1, 128), F32)
    powers[0, :64] = scale
    assert_same_bits(
        on_vmem(lambda x, w, s: dot(x, w.astype(F32) * s)), X[:, :32], CODES[:32].view(FP4), powers
    )


def test_a_store_between_blocks_is_seen_by_the_next_guard():
    def kernel(x, w, s, out, powers):
        powers[...] = power(s[:1])
        out[...] = dot(x[:, :32], w[:32].astype(F32) * powers[...])
        powers[...] = power(s[1:]) * 1.1
        out[...] += dot(x[:, 32:], w[32:].astype(F32) * powers[...])

    call = pl.pallas_call(kernel, [Shape((8, 128), F32), Shape((1, 128), F32)])
    assert_same_bits(lambda *args: call(*args)[0], X, CODES.view(FP4), SCALES)


def test_clamped_scales_need_no_guard():
    def body(a, b, s, high):
        powers = power(jnp.clip(s.astype(I32), 65, high))
        return dot(a.astype(F32) * powers[1:, :1], b.astype(F32) * powers[:1])

    args = CODES[:8, :32].view(FP4), CODES[:32].view(FP4), whole((2, 128), np.uint8, 0, 256)
    proven = on_vmem(partial(body, high=185))
    assert "the kernel itself keeps to codes 65 to 185" in reasons(assert_same_bits(proven, *args))
    # Nothing tests the scales, so they are no control input.
    assert estimate(proven, *(Shape(x.shape, x.dtype) for x in args), passes=hoist("when=safe")).cycles > 0
    assert "can be 372" in reasons(assert_same_bits(on_vmem(partial(body, high=186)), *args))


E4M3 = jnp.float8_e4m3fn
DECLINED = {
    "sums 64 products at once": lambda x, w, s: dot(x, in_blocks(w, power(s))),
    "hides which scale": lambda x, w, s: dot(x[:, :32], in_blocks(w, power(s))[16:48]),
    "not shown to be the same": lambda x, w, s: dot(x[:, :32], w[:32].astype(F32) * power(s[:1, :32]).T),
    "7x sums e4m3fn products in 9 bits": lambda x, w, s: dot(
        x[:, :32], w[:32].astype(F32) * power(s[:1]), dtype=E4M3
    ),
    "pass through e4m3fn": lambda x, w, s: dot(x[:, :32], (w[:32].astype(F32) * power(s[:1])).astype(E4M3)),
    "no operand of a matmul": lambda x, w, s: dot(x[:, :32], (w[:32].astype(F32) + 1) * power(s[:1])),
}


@pytest.mark.parametrize("reason", DECLINED)
def test_it_says_why_it_declines(reason):
    args = X, CODES.view(FP4), SCALES
    report = estimate(on_vmem(DECLINED[reason]), *args, device="7x", passes=hoist("when=forced"))
    assert reason in reasons(report) and "scales hoisted" not in reasons(report)


def test_by_default_it_rewrites_only_where_that_is_faster():
    def body(a, b, s):
        powers = power(jnp.clip(s.astype(I32), 100, 150))
        return dot(a.astype(F32) * powers[1:, :1], b.astype(F32) * powers[:1])

    choices = set()
    # Many small blocks leave the VPU the most to do, and a guard is dear beside one.
    many = on_vmem(
        lambda a, b, s: sum(body(a, b[k : k + 32], s[k // 16 : k // 16 + 2]) for k in range(0, 512, 32))
    )
    few = on_vmem(SPELLINGS["in f32"])
    for function, args in [
        (many, (CODES[:8, :32].view(FP4), np.tile(CODES, (8, 4)).view(FP4), np.tile(SCALES, (16, 4)))),
        (few, (X, CODES.view(FP4), SCALES)),
    ]:
        direct, factored, chosen = (
            estimate(function, *args, passes=passes).body_cycles
            for passes in ("", hoist("when=safe"), hoist())
        )
        assert chosen == min(direct, factored)
        choices.add(factored < direct)
    assert choices == {True, False}


@pytest.mark.parametrize(
    ("options", "message"), [("when=never", "not 'never'"), ("rhs-codes=9:3", "rhs-codes must")]
)
def test_bad_options(options, message):
    with pytest.raises(tpusim.InputError, match=message):
        estimate(on_vmem(SPELLINGS["in f32"]), X, CODES.view(FP4), SCALES, passes=hoist(options))
