"""Records which of JAX's rules for lowering to a TensorCore the tests reach."""

import functools

from jax._src.pallas.mosaic import core, lowering
from jax.experimental.pallas import tpu  # noqa: F401  (It registers more of them.)

_RULES = lowering.lowering_rules[core.CoreType.TC]
reached = set()


def names():
    return {primitive.name for primitive in _RULES}


def _recording(name, rule):
    @functools.wraps(rule)
    def recording_rule(*args, **params):
        result = rule(*args, **params)
        reached.add(name)
        return result

    return recording_rule


def record():
    _RULES.update({primitive: _recording(primitive.name, rule) for primitive, rule in _RULES.items()})
