"""Names the operations that JAX can put into a TPU kernel and that no test has, as after a new release."""

from pathlib import Path

import pytest

from tests import lowering_rules

#: Rules that give no operation of their own to run.
OUT_OF_REACH = {
    "add_dependency": "gives its operand",
    "broadcast_to": "only raises",
    "custom_fusion": "lowers its jaxpr in place",
    "dim_as_value": "is only for exports with symbolic shapes",
    "eval_jaxpr": "lowers its jaxpr in place",
    "masked_cummin on a subcore": "is bound only by the rule for a minimum",
    "random_wrap": "gives its operand",
    "reshard": "gives its operand",
    "stage": "gives its operand",
}


@pytest.mark.skipif(not lowering_rules.RECORD, reason="`make test` runs it after the whole suite")
def test_every_lowering_rule_is_reached():
    reached = set(Path(lowering_rules.RECORD).read_text().splitlines())
    unreached = lowering_rules.names() - reached - OUT_OF_REACH.keys()
    assert not unreached, f"no test has a kernel with {', '.join(sorted(unreached))}"
