"""The key under which a checkpoint keeps a row: a digest of all that the row depends on."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tpusim import _native
from tpusim._jax import hooks, jaxprs, programs
from tpusim._jax.route import LoweringRoute
from tpusim._kernel import Target

_lowering_for = functools.cache(LoweringRoute)


@functools.cache
def _model_digest() -> str:
    """A digest of the simulator's build, because another build may count other cycles."""
    with open(_native.__file__, "rb") as library:
        return hashlib.file_digest(library, "sha256").hexdigest() + jax.__version__


def key_of(
    function: Callable[..., Any], args: Sequence[Any], options: dict[str, Any], is_whole_program: bool
) -> str:
    """The key of a call of `estimate` or `profile`. It covers the values of all arrays that have any."""
    target = Target.named(options["device"], "on")
    route = _lowering_for(target, target.checked(options.get("topology")))
    if is_whole_program:
        lowered = programs.lower(function, args, route)
        module = f"whole program on {lowered.chips}: {lowered.module}"
    else:
        with hooks.routed_to(route):
            module = jaxprs.text_for_tpu(function, args)
    digest = hashlib.sha256(
        repr([_model_digest(), sorted(options.items()), target.file_contents, target.xla_flags]).encode()
    )
    digest.update(module.encode())
    for leaf in jax.tree.leaves(args):
        if not isinstance(leaf, jax.ShapeDtypeStruct):
            is_key = jax.dtypes.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)
            digest.update(np.asarray(jax.random.key_data(leaf) if is_key else leaf).tobytes())
    return digest.hexdigest()
