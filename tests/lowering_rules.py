"""Records which of JAX's rules for lowering to a TPU the tests reach.

The tests run in several processes, so each appends the names to the file that TPUSIM_RULES names.
"""

import functools
import os

from jax._src.pallas.mosaic import core, lowering
from jax.experimental.pallas import tpu, tpu_sc  # noqa: F401  (They register more of them.)

RECORD = os.environ.get("TPUSIM_RULES")
_OF_TENSOR_CORE = lowering.lowering_rules[core.CoreType.TC]
#: The table, the primitive and the name of each rule. A subcore's counts only if it is not the TensorCore's.
_RULES = [(_OF_TENSOR_CORE, primitive, primitive.name) for primitive in _OF_TENSOR_CORE] + [
    (table, primitive, f"{primitive.name} on a subcore")
    for table in lowering.lowering_rules.values()
    for primitive, rule in table.items()
    if rule is not _OF_TENSOR_CORE.get(primitive)
]


def names():
    return {name for _, _, name in _RULES}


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
    for table, primitive, name in _RULES if RECORD else ():
        table[primitive] = _recording(name, table[primitive])
