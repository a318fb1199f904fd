"""Records which of JAX's rules for lowering to a TensorCore the tests reach.

The tests run in several processes, so each appends the names to the file that TPUSIM_RULES names.
"""

import functools
import os

from jax._src.pallas.mosaic import core, lowering
from jax.experimental.pallas import tpu  # noqa: F401  (It registers more of them.)

RECORD = os.environ.get("TPUSIM_RULES")
_RULES = lowering.lowering_rules[core.CoreType.TC]


def names():
    return {primitive.name for primitive in _RULES}


@functools.cache
def _note(name):
    with open(RECORD, "a") as file:
        print(name, file=file)


def _recording(name, rule):
    @functools.wraps(rule)
    def recording_rule(*args, **params):
        result = rule(*args, **params)
        _note(name)
        return result

    return recording_rule


def record():
    if RECORD:
        _RULES.update({primitive: _recording(primitive.name, rule) for primitive, rule in _RULES.items()})
