"""Seeded random JAX programs give the same values through `tpusim.profile` as on the CPU.

Every value stays a small whole number, so that neither the order of sums nor excess precision matters.
TPUSIM_SEEDS=500 tries more.
"""

import math
import os
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from tests.support import BF16, F32, I32, assert_program_as_on_cpu, whole

SEEDS = range(int(os.environ.get("TPUSIM_SEEDS", "24")))
SIZES = [1, 2, 3, 4, 6, 8, 12, 16, 17, 40, 128, 130, 256, 700]
MOST_ELEMENTS = 200_000


def random_shape(rng):
    while True:
        shape = tuple(rng.choice(SIZES) for _ in range(rng.randint(1, 4)))
        if math.prod(shape) <= MOST_ELEMENTS // 4:
            return shape


def small(x, dtype):
    return ((x.astype(I32) & 7) - 3).astype(dtype)


class Program:
    """Each `step_` takes an array and gives another, and may use any that was made before."""

    def __init__(self, seed, args):
        self.rng = random.Random(seed)
        self.arrays = list(args)

    def run(self, steps):
        names = [name for name in dir(self) if name.startswith("step_")]
        for _ in range(steps):
            x = self.rng.choice(self.arrays[-3:])
            y = getattr(self, self.rng.choice(names))(x, self.rng.randrange(x.ndim))
            if 0 < y.size <= MOST_ELEMENTS and y.ndim <= 5:
                self.arrays.append(jnp.atleast_1d(y))
        return self.arrays[-1], *self.rng.sample(self.arrays, 2)

    def other(self, shape, dtype):
        """An earlier array, cut or repeated to this shape."""
        fitting = [x for x in self.arrays if x.shape == shape]
        return (
            self.rng.choice(fitting) if fitting else jnp.resize(self.rng.choice(self.arrays), shape)
        ).astype(dtype)

    def indices(self, shape, size):
        return self.other(shape, I32) * self.rng.choice([1, 5, size // 3 + 1])

    def step_combine(self, x, axis):
        shape = tuple(size if self.rng.random() < 0.7 else 1 for size in x.shape)
        y = self.other(shape, x.dtype)
        return self.rng.choice([jnp.maximum(x, y), small(x * y + x, x.dtype), jnp.where(x > y, -x, y)])

    def step_cast(self, x, axis):
        return x.astype(self.rng.choice([F32, BF16, I32, jnp.int8]))

    def step_iota(self, x, axis):
        return small(x.astype(I32) + lax.broadcasted_iota(I32, x.shape, axis), x.dtype)

    def step_transpose(self, x, axis):
        return x.transpose(self.rng.sample(range(x.ndim), x.ndim))

    def step_reshape(self, x, axis):
        shape, left = [], x.size
        for _ in range(self.rng.randint(0, 3)):
            shape.append(self.rng.choice([size for size in SIZES if left % size == 0]))
            left //= shape[-1]
        return x.reshape(self.rng.sample([*shape, left], len(shape) + 1))

    def step_broadcast(self, x, axis):
        return jnp.repeat(jnp.expand_dims(x, axis + self.rng.randint(0, 1)), self.rng.choice(SIZES[:9]), axis)

    def step_slice(self, x, axis):
        start = self.rng.randrange(x.shape[axis])
        return lax.slice_in_dim(
            x, start, self.rng.randint(start + 1, x.shape[axis]), self.rng.choice([1, 1, 2, 3]), axis
        )

    def step_reverse(self, x, axis):
        return jnp.flip(x, axis)

    def step_pad(self, x, axis):
        padding = [(0, 0, 0)] * x.ndim
        padding[axis] = self.rng.randint(-1, 9), self.rng.randint(0, 9), self.rng.choice([0, 0, 1])
        return lax.pad(x, x.dtype.type(2), padding)

    def step_concatenate(self, x, axis):
        return jnp.concatenate([x, -self.other(x.shape, x.dtype)], axis)

    def step_window(self, x, axis):
        size = self.rng.randint(1, x.shape[axis])
        part = lax.dynamic_slice_in_dim(x, self.indices((), x.shape[axis]), size, axis)
        updated = lax.dynamic_update_slice_in_dim(x, -part, self.indices((), x.shape[axis]), axis)
        return self.rng.choice([part, updated])

    def step_reduce(self, x, axis):
        axes = tuple({axis, self.rng.randrange(x.ndim)})
        keeps = self.rng.random() < 0.5
        total = small(x.astype(F32).sum(axes, keepdims=keeps), x.dtype)
        centred = small(x - x.max(axes, keepdims=True), x.dtype)
        return self.rng.choice([total, centred, x.min(axes, keepdims=keeps), small(x.argmax(axis), x.dtype)])

    def step_dot(self, x, axis):
        batch = [own for own in range(x.ndim) if own != axis and self.rng.random() < 0.3]
        sizes = [x.shape[axis], *(x.shape[own] for own in batch), self.rng.choice(SIZES)]
        if math.prod(sizes) > MOST_ELEMENTS:
            return x
        order = self.rng.sample(range(len(sizes)), len(sizes))
        y = self.other(tuple(sizes[i] for i in order), x.dtype)
        axes = (
            ((axis,), (order.index(0),)),
            (tuple(batch), tuple(order.index(i + 1) for i in range(len(batch)))),
        )
        if jnp.issubdtype(x.dtype, jnp.integer):
            return small(lax.dot_general(x, y, axes, preferred_element_type=I32), x.dtype)
        return small(lax.dot_general(x.astype(F32), y.astype(F32), axes), x.dtype)

    def step_gather(self, x, axis):
        return jnp.take(x, self.indices((self.rng.choice(SIZES[:10]),), x.shape[axis]), axis, mode="clip")

    def step_scatter(self, x, axis):
        rows = self.indices((self.rng.choice(SIZES[:9]),), x.shape[axis])
        place = x.at[(slice(None),) * axis + (rows,)]
        return small(place.add(place.get(mode="clip"), mode="drop"), x.dtype)

    def step_order(self, x, axis):
        return self.rng.choice([jnp.sort(x, axis), small(x.astype(I32).cumsum(axis), x.dtype)])

    def step_scan(self, x, axis):
        rows = jnp.moveaxis(x, axis, 0)[:5]
        return lax.scan(lambda total, row: (small(total + row, x.dtype), total), rows[0], rows)[1]


class ShardedProgram(Program):
    def __init__(self, seed, args, mesh):
        super().__init__(seed, args)
        self.mesh = mesh

    def step_shard(self, x, axis):
        return lax.with_sharding_constraint(x, random_sharding(self.rng, x.shape, self.mesh))

    step_shard_again = step_shard_once_more = step_shard


def random_sharding(rng, shape, mesh):
    spec, left = [[] for _ in shape], list(shape)
    for name in rng.sample(list(mesh.shape), len(mesh.shape)):
        fitting = [axis for axis, size in enumerate(left) if size % mesh.shape[name] == 0]
        if fitting and rng.random() < 0.8:
            axis = rng.choice(fitting)
            spec[axis].append(name)
            left[axis] //= mesh.shape[name]
    return NamedSharding(mesh, P(*(tuple(names) or None for names in spec)))


def random_arguments(rng):
    return [whole(random_shape(rng), rng.choice([F32, BF16, I32]), -3, 5, seed) for seed in range(2)]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_on_one_chip(seed):
    rng = random.Random(seed)
    device = rng.choice(["v4", "v5e", "v6e", "7x"])
    assert_program_as_on_cpu(lambda *args: Program(seed, args).run(10), *random_arguments(rng), device=device)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_a_random_program_on_a_mesh(seed):
    rng = random.Random(-seed)
    shape = rng.choice([(2, 2), (4, 2), (2, 3)])
    mesh = Mesh(np.reshape(jax.devices()[: math.prod(shape)], shape), ("x", "y"))
    args = [jax.device_put(x, random_sharding(rng, x.shape, mesh)) for x in random_arguments(rng)]
    assert_program_as_on_cpu(
        lambda *args: ShardedProgram(seed, args, mesh).run(8), *args, device=rng.choice(["v5e", "v5p"])
    )
