"""Seeded chains of operations on awkward shapes, against JAX on the CPU."""

import math
import os
import random

import jax
import jax.numpy as jnp
import pytest

from tests.support import BF16, DEVICES, F32, I32, assert_as_on_cpu, what_if, whole

SEEDS = range(int(os.environ.get("TPUSIM_RANDOM_KERNELS", "150")))
TYPES = [F32, F32, BF16, I32, jnp.int8, jnp.int16]


def random_shape(rng):
    rows = rng.choice([1, 2, 3, 8, 9, 16, 24, 33, 64, 130])
    columns = rng.choice([1, 5, 64, 128, 129, 256, 300])
    return rng.choice(
        [(rows, columns)] * 4 + [(rng.choice([1, 2, 3]), rows, columns), (rng.choice([columns, 1500]),)]
    )


# Each takes a random source and the value so far, and keeps the values small and whole.
def slice_(rng, x):
    starts = [rng.choice([0, rng.randrange(size)]) for size in x.shape]
    ends = [
        rng.choice([size, rng.randrange(start, size) + 1])
        for start, size in zip(starts, x.shape, strict=True)
    ]
    return jax.lax.slice(x, starts, ends)


def transpose(rng, x):
    return x.transpose(rng.sample(range(x.ndim), x.ndim))


def reshape(rng, x):
    first = rng.choice([d for d in range(1, min(x.size, 256) + 1) if x.size % d == 0])
    return x.reshape(rng.choice([(first, -1), (-1, first), (1, first, -1), (-1,)]))


def concatenate(rng, x):
    axis = rng.randrange(x.ndim)
    part = jax.lax.slice_in_dim(x, rng.randrange(x.shape[axis]), None, axis=axis)
    return jnp.concatenate(rng.sample([x, part, jnp.ones_like(part)], 3), axis)


def broadcast(rng, x):
    axis = rng.randrange(x.ndim)
    start = rng.randrange(x.shape[axis])
    return jnp.maximum(x, jnp.broadcast_to(jax.lax.slice_in_dim(x, start, start + 1, axis=axis), x.shape))


def shifted(rng, x):
    axis = rng.randrange(x.ndim)
    shift = rng.randrange(x.shape[axis])
    ahead = jax.lax.slice_in_dim(x, shift, None, axis=axis)
    return jnp.minimum(ahead, jax.lax.slice_in_dim(x, 0, x.shape[axis] - shift, axis=axis))


def select(rng, x):
    index = jax.lax.broadcasted_iota(I32, x.shape, rng.randrange(x.ndim))
    mask = (index % rng.choice([2, 3]) == 0) ^ (x.astype(F32) > 0)
    return jnp.where(mask, x, (index % 4).astype(x.dtype))


def move_mask(rng, x):
    return rng.choice([transpose, slice_])(rng, x.astype(F32) > 0).astype(I32).astype(x.dtype)


def cast(rng, x):
    return x.astype(F32).astype(rng.choice(TYPES))


def reduce(rng, x):
    if x.ndim < 2:
        return x
    total = rng.choice([jnp.sum, jnp.max, jnp.min])(
        x.astype(F32), rng.randrange(x.ndim), keepdims=rng.random() < 0.5
    )
    return jnp.clip(total, -100, 100).astype(x.dtype)


def matmul(rng, x):
    if x.ndim != 2 or max(x.shape) > 512:
        return x
    axis = rng.randrange(2)
    operand = x.astype(F32).astype(rng.choice([F32, BF16]))
    product = jax.lax.dot_general(
        operand, operand, (((axis,), (axis,)), ((), ())), preferred_element_type=F32
    )
    return (product.astype(I32) % 7).astype(x.dtype)


def loop(rng, x):
    return jax.lax.fori_loop(
        0,
        3,
        lambda i, pair: (pair[1], jnp.maximum(pair[0], -pair[1])),
        (x.astype(F32), jnp.ones(x.shape, F32)),
    )[1]


STEPS = [
    slice_,
    transpose,
    reshape,
    concatenate,
    broadcast,
    shifted,
    select,
    move_mask,
    cast,
    reduce,
    matmul,
    loop,
]


def random_kernel(seed):
    rng = random.Random(seed)
    x = whole(random_shape(rng), rng.choice(TYPES), -9, 10, seed)
    steps = [(step, rng.random()) for step in rng.choices(STEPS, k=rng.randint(2, 5))]

    def body(x):
        for step, its_seed in steps:
            result = step(random.Random(its_seed), x)
            padded = math.prod(result.shape[:-1]) * max(result.shape[-1], 128)
            x = result if padded < 150_000 else x
        return x

    return body, x


@pytest.mark.parametrize("seed", SEEDS)
def test_random_kernel(seed, tmp_path):
    body, x = random_kernel(seed)
    devices = [*DEVICES, what_if(tmp_path, "registers = { vector = 8, mask = 8 }")]  # The last spills a lot.
    layouts = "best" if seed % 3 == 0 else "mosaic"
    assert_as_on_cpu(body, x, device=devices[seed % len(devices)], compat="all", layouts=layouts)
