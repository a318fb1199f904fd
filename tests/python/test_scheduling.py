"""Ways of writing the same work that have to cost alike, and give the same values."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from tests.support import (
    BF16,
    F32,
    HBM,
    Shape,
    assert_as_on_cpu,
    assert_equal,
    estimate,
    on_vmem,
    run_kernel,
    simulate,
    what_if,
    whole,
)

SIDES = {"v4": 128, "v5e": 128, "v5p": 128, "v6e": 256, "7x": 256}


def sliced_product(shape, rows, depth, columns):
    m, k, n = shape

    def kernel(x, w, out):
        for i in range(0, m, rows):
            for j in range(0, n, columns):
                out[i : i + rows, j : j + columns] = sum(
                    jnp.dot(
                        x[i : i + rows, d : d + depth],
                        w[d : d + depth, j : j + columns],
                        preferred_element_type=F32,
                    )
                    for d in range(0, k, depth)
                )

    return pl.pallas_call(kernel, Shape((m, n), F32))


@pytest.mark.parametrize("seed", range(15))
def test_slicings_of_one_product_cost_alike(seed):
    random = np.random.default_rng(seed)
    device = list(SIDES)[seed % len(SIDES)]
    shape = m, k, n = [int(size) for size in random.choice([512, 1024], 3)]
    slices = [int(max(size >> random.integers(4), SIDES[device])) for size in shape]
    slices[0] = max(slices[0], 256)  # Fewer rows do not cover the time that the weights take to load.
    args = Shape((m, k), BF16), Shape((k, n), BF16)
    one, many = (estimate(sliced_product(shape, *sizes), *args, device=device) for sizes in (shape, slices))
    assert many.body_cycles == pytest.approx(one.body_cycles, rel=0.12), (device, shape, slices)


@pytest.mark.parametrize("seed", range(10))
def test_jobs_that_are_split_among_the_mxus_give_the_product(seed):
    random = np.random.default_rng(seed)
    device = list(SIDES)[seed % len(SIDES)]
    slices = [int(random.choice(sizes)) for sizes in ([8, 48, 272, 1104], [128, 384, 640], [128, 384])]
    shape = m, k, n = [size * int(random.integers(1, 3)) for size in slices]
    x, w = whole((m, k), BF16), whole((k, n), BF16, seed=1)
    got, _ = simulate(sliced_product(shape, *slices), x, w, device=device)
    assert_equal(got, x.astype(F32) @ w.astype(F32))


@pytest.mark.parametrize("device", ["v5e", "v6e", "7x"])
def test_a_product_of_one_tile_of_weights_uses_every_mxu(device, tmp_path):
    side = SIDES[device]
    dot = on_vmem(lambda x, w: jnp.dot(x, w, preferred_element_type=F32).astype(BF16))
    args = Shape((4096, side), BF16), Shape((side, side), BF16)
    all_units, one_unit = (
        estimate(dot, *args, device=chip).body_cycles
        for chip in (device, what_if(tmp_path, "mxu.count = 1", device))
    )
    assert all_units < 0.6 * one_unit


def test_a_job_that_its_instructions_do_not_match_is_refused(tmp_path):
    listing = tmp_path / "job.listing"
    listing.write_text(
        'tpusim-listing 2\nkernel "k" device:"v5e"\nsite @0 "" 0 ""\nL0:\n  mxu.job tiles:1, steps:2\nend\n'
    )
    assert "mxu.job" in run_kernel(listing, "--timing-only", status=2).stderr


@pytest.mark.parametrize("device", ["v5e", "v6e", "7x"])
@pytest.mark.parametrize("compare", [jnp.less, jnp.less_equal, jnp.equal, jnp.not_equal, jnp.greater])
def test_bf16_comparisons_of_special_values(device, compare):
    special = np.array([0, -0.0, 1, -1, 1.0078125, np.inf, -np.inf, np.nan, 3e38, 2e-38], F32).astype(BF16)
    x, y = np.random.default_rng(0).choice(special, (2, 48, 256))

    def pick(x, y):
        ones, twos = jnp.ones_like(x), jnp.full_like(x, 2)
        return jnp.where(compare(x, y), ones, twos), jnp.where(compare(x, 1) & (y > 0), ones, twos)

    assert_as_on_cpu(pick, x, y, device=device)


def test_a_bf16_compare_and_select_takes_what_a_maximum_twice_does():
    x = Shape((512, 128), BF16)
    picked, largest = (
        estimate(on_vmem(body), x, x, device="v6e").units["vpu"].busy_cycles
        for body in (lambda x, y: jnp.where(x > y, x, y), jnp.maximum)
    )
    assert picked == 2 * largest


@pytest.mark.parametrize("device", ["v5e", "7x"])
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        (BF16, (32, 2, 256)),
        (F32, (16, 4, 128)),
        (jnp.int8, (32, 4, 384)),
        (BF16, (2, 24, 2, 128)),
        (BF16, (5, 2, 128)),
    ],
)
def test_rows_that_are_stored_in_short_runs_stack_as_they_load(device, dtype, shape):
    assert_as_on_cpu(lambda x: x.reshape(*shape[:-3], -1, shape[-1]), whole(shape, dtype), device=device)


def test_a_copy_of_pieces_pays_for_how_far_apart_they_lie():
    def cycles(columns):
        def kernel(x, out, window):
            pltpu.sync_copy(x.at[:, :128], window)
            out[...] = window[:8]

        scratch = [pltpu.VMEM((4096, 128), F32)]
        call = pl.pallas_call(kernel, Shape((8, 128), F32), in_specs=[HBM], scratch_shapes=scratch)
        return estimate(call, Shape((4096, columns), F32)).cycles

    assert cycles(128) == cycles(256) < cycles(512) < cycles(1024) == cycles(4096)


@pytest.mark.parametrize(("rounds", "bound"), [(0, "hbm"), (12, "hbm"), (32, "vpu"), (60, "vpu")])
def test_the_bound_is_what_saves_most_when_it_is_faster(rounds, bound, tmp_path):
    def kernel(x, out):
        value = x[...]
        for _ in range(rounds):
            value = value * 3 + 1
            value = jnp.maximum(value, 7)
        out[...] = value

    x, block = Shape((64 * 512, 512), F32), pl.BlockSpec((512, 512), lambda i: (i, 0))
    call = pl.pallas_call(kernel, x, grid=(64,), in_specs=[block], out_specs=block)
    faster = {
        "hbm": "dma.read_gb_per_s = 1500\ndma.write_gb_per_s = 1300\ndma.mixed_gb_per_s = 1300",
        "vpu": "slots.vector = 8",
    }
    cycles = {
        unit: estimate(call, x, device=what_if(tmp_path, figures)).cycles for unit, figures in faster.items()
    }
    assert estimate(call, x).bound_by == min(cycles, key=cycles.get) == bound
