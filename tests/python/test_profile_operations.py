"""The kernels that tpusim writes for a whole program's operations, against JAX on the CPU."""

import subprocess
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tpusim
from examples.transformer_pipeline import block, weight_shapes
from tests.support import (
    BF16,
    F32,
    I32,
    Shape,
    assert_equal,
    assert_program_as_on_cpu,
    normal,
    on_vmem,
    whole,
)


def check(function, *args, **options):
    """`profile` reads MLIR's generic form. The command line must read the usual one too."""
    subprocess.run(
        ["tpu-opt"], input=tpusim.lower(function, *args), text=True, stdout=subprocess.DEVNULL, check=True
    )
    return assert_program_as_on_cpu(function, *args, **options)


def steps_of(profile):
    return [operation.name for operation in profile.operations]


@pytest.mark.parametrize("dtype", [F32, BF16, I32, jnp.int8])
def test_data_movement(dtype):
    def moves(x, v):
        return (
            x.transpose(2, 0, 1),
            x.transpose(1, 0, 2),
            x.reshape(3, -1),
            x[1:, 8:16, :128],
            x[:, 3:9, 5:77],
            x[:, ::3, 1::2],
            x[::-1],
            v[2:9],
            jnp.concatenate([x, x[:, :5]], 1),
            jnp.concatenate([x[..., 70:], x[..., :70]], -1),
            lax.pad(x[0], dtype(7), [(1, -2, 1), (-3, 4, 0)]),
            lax.dynamic_slice(x, (5, jnp.int32(1) + 1, 0), (2, 4, 140)),
            lax.dynamic_update_slice(x, x[:1, :2, :3], (1, 7, 100)),
            lax.broadcast_in_dim(x[0, :4, :5], (5, 2, 4), (2, 0)),
            x + lax.broadcasted_iota(dtype, x.shape, 1),
        )

    check(moves, whole((3, 20, 140), dtype), whole((11,), dtype))


def test_float_functions():
    def functions(x):
        positive = jnp.abs(x) + 0.1
        unary = (
            jnp.tanh,
            jnp.exp,
            jnp.expm1,
            jax.nn.sigmoid,
            lax.erf,
            lax.erfc,
            jnp.sin,
            jnp.sign,
            jnp.floor,
        )
        return (
            [f(x) for f in unary],
            [f(positive) for f in (jnp.log, jnp.log1p, jnp.sqrt, lax.rsqrt)],
            (
                positive**x,
                jnp.clip(x, -0.5, 0.5),
                jnp.where((x > 0) & ~(x > 1), x, 2),
                jnp.isfinite(x / (x > 0)),
            ),
            x + np.arange(40, dtype=F32),
        )

    check(functions, normal((9, 40)), share=1e-5)


def test_integers_booleans_and_casts():
    def functions(n, x, flag):
        small = n.astype(jnp.int8)
        return (
            (n // 3, n % 5, -n, ~n, n << (n & 63), lax.shift_right_logical(n, n & 63), jnp.sign(n)),
            (
                small * small,
                n.astype(jnp.uint32) > 7,
                x.astype(I32),
                x.astype(BF16).astype(F32),
                flag ^ (n > 0),
            ),
            (
                lax.bitcast_convert_type(x, I32),
                lax.reduce_precision(x, 8, 7),
                flag.any(0),
                flag.all(),
                n.max(1),
            ),
        )

    n = whole((5, 9), I32, -100, 100)
    check(functions, n, normal((5, 9)) * 9, n > 50)


def test_reductions_that_span_blocks_and_overhang_them():
    def reductions(x):
        return (
            x.sum(),
            x.sum(0),
            (x - 9).max(1),
            x.min((0, 2)),
            lax.reduce(x, 3.0, lax.max, (2,)),
            (x + 1).sum(2),
        )

    check(reductions, whole((3, 1031, 130)))
    check(lambda x: (x.sum(1), x * 2), whole((9, 33_001), BF16, 0, 2).astype(F32))


@pytest.mark.parametrize(
    ("spec", "lhs", "rhs"),
    [
        ("mk,kn->mn", (530, 641), (641, 70)),
        ("km,kn->nm", (20, 33), (20, 9)),
        ("bqhd,bkhd->bhqk", (2, 10, 3, 8), (2, 12, 3, 8)),
        ("bsd,bsf->df", (2, 5, 7), (2, 5, 9)),
        ("k,kn->n", (40,), (40, 6)),
        ("mk,k->m", (6, 40), (40,)),
        ("m,n->mn", (5,), (6,)),
    ],
)
def test_dots(spec, lhs, rhs):
    check(partial(jnp.einsum, spec), whole(lhs), whole(rhs))


def test_lookups_and_their_gradients():
    def loss(table, ids):
        logits = jnp.take(table, ids, axis=0, mode="clip")
        return (jnp.take_along_axis(logits, ids[..., None] % 5, -1) ** 2).sum()

    check(jax.value_and_grad(loss), whole((9, 5)), whole((2, 6), I32, 0, 12))


def test_a_dots_precision_is_kept():
    x = normal((16, 64))
    check(lambda x: jnp.dot(x, x.T, precision="highest"), x, share=1e-6)
    with pytest.raises(AssertionError):
        check(lambda x: jnp.dot(x, x.T), x, share=1e-5)


def test_elementwise_chains_are_one_kernel_and_transposes_fold_into_dots():
    x = whole((16, 16))
    assert len(steps_of(check(lambda x: (y := x + 1, y * x - 2), x))) == 1
    assert steps_of(check(lambda x: (x.T @ x).T, x)) == ["dot"]


def test_a_pallas_kernel_runs_as_it_is():
    x = whole((8, 128))
    run = tpusim.profile(lambda x: sum(on_vmem(lambda x: (x * x, -x))(x + 1)), x, values=True)
    assert_equal(run.outputs, (x + 1) * x)
    assert steps_of(run) == ["add", "kernel", "add"]


@pytest.mark.parametrize(("device", "dtype", "share"), [("v5e", F32, 2e-2), ("v4", BF16, 6e-2)])
def test_a_transformer_block_and_its_gradient(device, dtype, share):
    weights = {
        name: normal(w.shape, dtype, seed) / 8
        for seed, (name, w) in enumerate(weight_shapes(32, dtype).items())
    }
    loss = jax.value_and_grad(lambda w, x: (block(w, x, heads=2).astype(F32) ** 2).mean(), (0, 1))
    check(
        loss,
        jax.tree.map(lambda w: w.astype(dtype), weights),
        normal((2, 12, 32), dtype),
        share=share,
        device=device,
    )


NARROW = [
    jnp.int8,
    jnp.uint8,
    jnp.int16,
    jnp.int4,
    jnp.float8_e4m3fn,
    jnp.float8_e5m2,
    jnp.float4_e2m1fn,
    bool,
]


@pytest.mark.parametrize("dtype", [F32, BF16, *NARROW])
def test_every_type_can_be_moved_and_looked_up(dtype):
    def moves(x, rows, start):
        return (
            x.T,
            x[rows],
            x[:, rows],
            x.at[rows[:1]].set(x[:1]),
            jnp.concatenate([x, x[::-1]], 1),
            lax.dynamic_slice(x, (start, start), (5, 131)),
            lax.dynamic_update_slice(x, x[:3, :7], (start, 3 * start)),
            jnp.where(jnp.arange(257) % 3 == 0, x, x[:1]),
            x.astype(F32),
        )

    check(moves, whole((35, 257), dtype, 0, 4), whole((9,), I32, 0, 35), np.int32(3))


@pytest.mark.parametrize("device", ["v3", "v4", "v5e", "v6e", "7x"])
@pytest.mark.parametrize(
    ("lhs", "rhs", "result"),
    [
        (jnp.int8, jnp.int8, I32),
        (jnp.int4, jnp.int4, I32),
        (jnp.uint8, jnp.uint8, I32),
        (I32, I32, I32),
        (BF16, jnp.int4, F32),
        (BF16, jnp.int8, BF16),
        (jnp.float8_e4m3fn, jnp.float8_e5m2, F32),
        (BF16, jnp.float4_e2m1fn, F32),
    ],
)
def test_dots_of_narrow_and_mixed_types(lhs, rhs, result, device):
    x, w = whole((17, 60), lhs, 0, 3), whole((60, 130), rhs, 0, 3)
    dot = partial(lax.dot_general, dimension_numbers=(((1,), (0,)), ((), ())), preferred_element_type=result)
    got = tpusim.profile(dot, x, w, values=True, device=device).outputs
    assert_equal(got, (x.astype(F32) @ w.astype(F32)).astype(result))


@pytest.mark.parametrize("depth", [512, 2500, 5000])
def test_the_work_after_a_large_dot_runs_a_tile_behind_it(depth):
    def layer(x, w, bias):
        y = jnp.maximum(x @ w + bias, 0) * bias - jnp.abs(bias)
        return y, y.sum(1), (jnp.abs(x @ w[::-1] - 3) * bias + 1).max(0)

    check(layer, whole((1100, depth), F32, -1, 2), whole((depth, 1030), F32, -1, 2), whole((1030,)))


def test_an_int32_dot_wraps_and_is_exact():
    x = np.random.default_rng(0).integers(-(2**31), 2**31, (9, 40), np.int32)
    check(lambda x: x @ x.T, x)


@pytest.mark.parametrize("group", [32, 128, 512])
def test_weights_are_dequantised_inside_their_dot(group):
    def layer(x, w, scales):
        return x @ (w.astype(BF16).reshape(-1, group, 256) * scales[:, None]).reshape(w.shape)

    args = (
        whole((16, 1024), BF16, 0, 2),
        whole((1024, 256), jnp.int4, -1, 2),
        whole((1024 // group, 256), BF16, 1, 3),
    )
    assert len(check(layer, *args).operations) == 1


@pytest.mark.parametrize("mode", ["clip", "fill"])
def test_gathers(mode):
    def lookups(x, i, j):
        return (
            x.at[i].get(mode=mode, fill_value=7),
            x.at[i, j].get(mode=mode, fill_value=7),
            x.at[:, j, 3:9].get(mode=mode, fill_value=7),
            x.at[i[:, None], :, j[None]].get(mode=mode, fill_value=7),
            jnp.take_along_axis(x, jnp.argsort(x, 1)[:, :2], 1),
            jax.vmap(lambda row, k: lax.dynamic_slice(row, (k, k), (2, 5)))(x[:6], j),
        )

    check(lookups, whole((11, 7, 20)), whole((6,), I32, -13, 14), whole((6,), I32, -9, 9, seed=1))


@pytest.mark.parametrize("dtype", [F32, BF16, I32])
def test_scatters_combine_repeats_and_drop_what_is_outside(dtype):
    def updates(x, i, u):
        return (
            x.at[i].add(u),
            x.at[i].max(u),
            x.at[i].min(u, mode="clip"),
            x.at[i, i].add(u[:, 0]),
            x.at[:, i].add(u[:, :11].T),
            jax.ops.segment_sum(u, i, 5),
            jnp.zeros(9, I32).at[i].add(1),
        )

    check(updates, whole((11, 130), dtype), whole((41,), I32, -3, 14), whole((41, 130), dtype, seed=1))


@pytest.mark.parametrize("shape", [(1,), (7,), (5000,), (3, 129), (40, 3, 20)])
def test_sorts_are_stable_and_put_nan_last(shape):
    x = whole(shape, F32, -9, 9)
    x.flat[::5], x.flat[1::7] = np.nan, -0.0
    n = whole(shape, I32, seed=1)
    check(
        lambda x, n: (
            jnp.sort(x),
            jnp.argsort(x, 0),
            lax.sort((n, x), num_keys=1),
            lax.top_k(n, 1 + shape[-1] // 3),
        ),
        x,
        n,
    )
    check(lambda x: (x.argmax(), x.argmin(-1), jnp.nanmax(x, 0)), x)


@pytest.mark.parametrize("shape", [(1,), (20_000,), (70, 300), (3, 1100, 2)])
def test_cumulative_operations(shape):
    last = len(shape) - 1
    check(
        lambda x: (
            x.cumsum(0),
            lax.cummax(x, last),
            lax.cumsum(x, last // 2, reverse=True),
            (x > 0).cumsum(),
        ),
        whole(shape),
    )


def test_threefry_gives_the_same_bits():
    def draws(key):
        first, second = jax.random.split(jax.random.fold_in(key, 3))
        return (
            jax.random.bits(first, (5, 333)),
            jax.random.bits(second, (77,), jnp.uint8),
            jax.random.uniform(first, (9, 130)),
            jax.random.randint(second, (40,), -5, 1000),
            jax.random.bernoulli(first, 0.3, (64, 128)),
            jax.random.permutation(second, 50),
            jax.random.key_data(second),
        )

    check(draws, jax.random.key(11))
    check(
        lambda key: (jax.random.normal(key, (500,)), jax.random.gumbel(key, (500,))),
        jax.random.key(1),
        share=1e-4,
    )


@pytest.mark.parametrize(
    ("image", "filters", "options"),
    [
        ((2, 3, 20), (5, 3, 4), {"window_strides": (3,), "padding": "SAME"}),
        ((2, 4, 9, 8), (6, 4, 3, 2), {"window_strides": (1, 2), "padding": ((2, 0), (-1, 3))}),
        (
            (1, 4, 9, 8),
            (6, 2, 3, 3),
            {"window_strides": (1, 1), "padding": "VALID", "feature_group_count": 2},
        ),
        ((2, 6, 7, 7), (6, 1, 3, 3), {"window_strides": (2, 2), "padding": "SAME", "feature_group_count": 6}),
        (
            (2, 3, 5, 6),
            (4, 3, 2, 3),
            {"window_strides": (1, 1), "padding": ((1, 1), (2, 2)), "lhs_dilation": (2, 3)},
        ),
        ((2, 3, 11, 9), (4, 3, 3, 2), {"window_strides": (2, 1), "padding": "VALID", "rhs_dilation": (2, 3)}),
        ((1, 2, 4, 5, 6), (3, 2, 2, 2, 2), {"window_strides": (1, 1, 2), "padding": "SAME"}),
        ((3, 5, 4, 4), (7, 5, 1, 1), {"window_strides": (1, 1), "padding": "VALID"}),
    ],
)
def test_convolutions_and_their_gradients(image, filters, options):
    def both_ways(x, w):
        y, pull_back = jax.vjp(partial(lax.conv_general_dilated, **options), x, w)
        return y, pull_back(y % 3)

    assert "convolution" in {
        operation.kind for operation in check(both_ways, whole(image), whole(filters)).operations
    }


@pytest.mark.parametrize(
    ("window", "strides", "padding"), [((2, 2), (2, 2), "VALID"), ((3, 3), (2, 1), "SAME")]
)
@pytest.mark.parametrize(("start", "combine"), [(-np.inf, lax.max), (0.0, lax.add)])
def test_pooling_and_its_gradient(window, strides, padding, start, combine):
    def pooled(x):
        return (lax.reduce_window(x, start, combine, (1, *window, 1), (1, *strides, 1), padding) ** 2).sum()

    check(jax.value_and_grad(pooled), whole((2, 9, 10, 5)))


@pytest.mark.parametrize("sizes", [(30, 30, 30, 10), (0, 100, 0, 0), (1, 0, 17, 2), (0, 0, 0, 0)])
def test_ragged_dots_and_their_gradients(sizes):
    def both_ways(x, w, sizes):
        y, pull_back = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, w)
        return y.astype(BF16), pull_back(y % 3)

    check(both_ways, whole((100, 40)), whole((4, 40, 130)), np.array(sizes, np.int32))


def test_loops_and_branches_that_only_the_run_decides():
    def collatz(n, x):
        def step(state):
            n, x, steps = state
            n, x = lax.cond(
                n % 2 == 0, lambda: (n // 2, x + 1), lambda: (3 * n + 1, x.at[steps % 4].set(-x[0]))
            )
            return n, x, steps + 1

        return lax.while_loop(lambda state: state[0] != 1, step, (n, x, 0))

    def nested(n, x):
        def row(carry, y):
            return lax.fori_loop(0, n, lambda i, total: total + i * y, carry), carry

        return lax.scan(row, x[0], x, reverse=True), lax.fori_loop(0, 0, lambda _, y: y + 1, x), x

    check(collatz, np.int32(7), whole((4, 130)))
    check(nested, np.int32(3), whole((4, 130)))


def test_what_a_loop_updates_in_place_is_not_lost_to_other_readers():
    def fill(x):
        def swap(i, pair):
            a, b = pair
            return b.at[i].set(a[i] + 1), a.at[i].add(b[i - 1])

        return lax.fori_loop(0, 5, swap, (x, x)), x + 1

    check(fill, whole((5, 9)))


def test_arrays_without_elements_and_programs_without_work():
    x = whole((3, 0))
    check(lambda x, y: (x.sum(1), x @ x.T, jnp.concatenate([x, y], 1), x + 1, y, 5.0), x, whole((3, 2)))
    assert check(lambda y: y, whole((3, 2))).time_us == 0


def test_functions_of_the_standard_library():
    def functions(x):
        return (
            jax.nn.gelu(x, approximate=False),
            jax.nn.softplus(x),
            jax.nn.logsumexp(x, 1),
            jnp.std(x, 0),
            jnp.median(x, 1),
            jnp.arctan2(x, x[::-1]),
            jnp.arcsin(x / 9),
            jnp.sinh(x),
            jnp.cbrt(x),
            x**3,
            jnp.round(x, 1),
            jnp.tril(x),
            jnp.trace(x),
            jnp.searchsorted(jnp.sort(x[0]), x[1]),
            jnp.unique(x.astype(I32), size=5),
            jnp.nonzero(x > 1, size=7),
            jnp.repeat(x, 3, 1),
            jnp.roll(x, x[0, 0].astype(I32), 1),
            lax.associative_scan(jnp.add, x),
            lax.approx_max_k(x, 3),
            jax.scipy.special.gammaln(jnp.abs(x) + 1),
        )

    check(functions, normal((9, 40)), share=1e-4)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: jnp.fft.rfft(x).real, "fft"),
        (lambda x: jax.pure_callback(np.sin, x, x), "host callbacks"),
        (lambda x: x.astype(jnp.float16) * 2, "f16"),
    ],
)
def test_what_is_not_supported_names_its_line(function, cause):
    with pytest.raises(tpusim.UnsupportedError, match=rf"(?s){cause}.*test_profile_operations.py:\d+"):
        tpusim.profile(function, Shape((8,), F32))
