"""The launches that the tests of pages and traces look at."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import PartitionSpec

from tests.python.meshes import abstract_mesh
from tests.support import BF16, F32, HBM, I32, Shape, estimate


def emulated(device="v4", rows=16, depth=1024, **options):
    """A matmul whose int4 weights v4 has to convert again for every block of rows."""

    def int4_matmul(x_ref, w_ref, out_ref):
        product = jnp.dot(x_ref[...], w_ref[...], preferred_element_type=F32)
        out_ref[...] = jnp.exp(product)

    specs = [pl.BlockSpec((rows, depth), lambda i: (i, 0)), pl.BlockSpec((depth, 512), lambda i: (0, 0))]
    out = pl.BlockSpec((rows, 512), lambda i: (i, 0))
    call = pl.pallas_call(
        int4_matmul, Shape((256, 512), F32), grid=(256 // rows,), in_specs=specs, out_specs=out
    )
    return estimate(call, Shape((256, depth), BF16), Shape((depth, 512), jnp.int4), device=device, **options)


def doubling(steps, rows=8, name="double"):
    """With few rows, it waits for a copy in every step."""

    def kernel(x_ref, out_ref):
        out_ref[...] = 2 * x_ref[...]

    x, block = Shape((steps * rows, 128), F32), pl.BlockSpec((rows, 128), lambda i: (i, 0))
    return pl.pallas_call(kernel, x, grid=(steps,), in_specs=[block], out_specs=block, name=name), x


def irregular(steps):
    """Each step loops as often as a random number says, so little of it folds."""

    def kernel(trips, out_ref):
        @pl.loop(0, trips[pl.program_id(0) % trips.shape[0]] + pl.program_id(0) // trips.shape[0])
        def _(_):
            out_ref[...] += 1

    block = pl.BlockSpec((8, 128), lambda i, _: (0, 0))
    grid = pltpu.PrefetchScalarGridSpec(num_scalar_prefetch=1, grid=(steps,), out_specs=block)
    trips = np.random.default_rng(0).integers(1, 30, 32749, I32)
    return estimate(pl.pallas_call(kernel, Shape((8, 128), F32), grid_spec=grid), trips)


def ring_shift(chips=4):
    """Each chip sends its shard to the next."""

    def shift(x_ref, out_ref, sent, received):
        following = jax.lax.rem(jax.lax.axis_index("x") + 1, chips)
        copy = pltpu.make_async_remote_copy(
            x_ref, out_ref, sent, received, (following,), pl.DeviceIdType.MESH
        )
        copy.start()
        copy.wait()

    semaphores = [pltpu.SemaphoreType.DMA] * 2
    call = pl.pallas_call(
        shift, Shape((512, 512), F32), in_specs=[HBM], out_specs=HBM, scratch_shapes=semaphores
    )
    mesh, spec = abstract_mesh((chips,), ("x",)), PartitionSpec("x")
    sharded = jax.shard_map(call, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    return estimate(sharded, Shape((chips * 512, 512), F32), topology="2x2")
