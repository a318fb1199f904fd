"""What the tests of several chips share."""

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import AbstractMesh, AxisType, Mesh
from jax.sharding import PartitionSpec as P

from tests.support import F32, Shape

DMA, REGULAR = pltpu.SemaphoreType.DMA, pltpu.SemaphoreType.REGULAR
TILE = Shape((8, 128), F32)


def abstract_mesh(shape, axes):
    return AbstractMesh(shape, axes, (AxisType.Auto,) * len(axes))


def core_mesh(**options):
    if hasattr(pltpu, "create_tensorcore_mesh"):
        return pltpu.create_tensorcore_mesh("core", **options)
    return pltpu.TensorCoreMesh(axis_name="core", **options)


def over(chips, function, out_specs=P("x")):  # noqa: B008
    """Shards rows over the axis "x": of these devices, or of an abstract mesh if given a number."""
    if isinstance(chips, int):
        mesh = abstract_mesh((chips,), ("x",))
    else:
        mesh = Mesh(np.array([jax.devices()[chip] for chip in chips]), ("x",))
    return jax.shard_map(function, mesh=mesh, in_specs=P("x"), out_specs=out_specs, check_vma=False)


def call(kernel, *scratch, **options):
    """A kernel whose result is like its operand."""
    return lambda x: pl.pallas_call(kernel, Shape(x.shape, x.dtype), scratch_shapes=scratch, **options)(x)


def me():
    return jax.lax.axis_index("x")


def peer(offset):
    return jax.lax.rem(me() + offset, jax.lax.axis_size("x"))


def remote(source, target, sent, received, offset=1):
    return pltpu.make_async_remote_copy(source, target, sent, received, peer(offset))


def sending_to(offsets):
    """Sends the shard to each offset at once, and adds up what arrives."""

    def function(x):
        def kernel(x, out, inbox, sent, received):
            copies = [remote(x, inbox.at[i], sent.at[i], received.at[i], o) for i, o in enumerate(offsets)]
            for copy in copies:
                copy.start()
            for copy in copies:
                copy.wait()
            out[...] = sum(inbox[i] for i in range(len(offsets)))

        count = len(offsets)
        return call(kernel, pltpu.VMEM((count, *x.shape), x.dtype), DMA((count,)), DMA((count,)))(x)

    return function
