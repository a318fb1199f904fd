"""What the tests of SparseCores share."""

import jax
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

from tests.support import Shape, simulate

LANES = {"v5p": 8, "v6e": 8, "7x": 16}
every_width = pytest.mark.parametrize("device", ["v6e", "7x"])


def vector_mesh(cores=1, subcores=1):
    return plsc.VectorSubcoreMesh(
        core_axis_name="core", subcore_axis_name="subcore", num_cores=cores, num_subcores=subcores
    )


def on_subcores(body, out, scratch=(), cores=1, subcores=1, **params):
    """The mesh asks for the chip, so it is made only when the function is traced."""
    params = pltpu.CompilerParams(**params)
    return lambda *args: pl.kernel(
        body, out_type=out, mesh=vector_mesh(cores, subcores), scratch_types=scratch, compiler_params=params
    )(*args)


def in_vmem(body, out, **params):
    """One subcore runs `body` on copies of the inputs and the outputs in its VMEM."""

    def call(*args):
        arrays = [*args, *jax.tree.leaves(out)]

        def kernel(*refs):
            in_hbm, own = refs[: len(arrays)], refs[len(arrays) :]
            pltpu.sync_copy(in_hbm[: len(args)], own[: len(args)])
            body(*own)
            pltpu.sync_copy(own[len(args) :], in_hbm[len(args) :])

        return on_subcores(kernel, out, [pltpu.VMEM(x.shape, x.dtype) for x in arrays], **params)(*args)

    return call


def on_vectors(function, like, *args, device, **params):
    def body(*refs):
        results = jax.tree.leaves(function(*(ref[...] for ref in refs[: len(args)])))
        for ref, result in zip(refs[len(args) :], results, strict=True):
            ref[...] = result.astype(ref.dtype)

    out = jax.tree.map(lambda x: Shape(x.shape, x.dtype), like)
    values, report = simulate(in_vmem(body, out, **params), *args, device=device)
    assert not report.warnings
    return values
