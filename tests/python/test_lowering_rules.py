"""Names the operations that JAX can put into a TPU kernel and that no test has, as after a new release."""

import pytest

from tests import lowering_rules

#: Rules that give no operation of their own to run.
OUT_OF_REACH = {
    "add_dependency": "gives its operand",
    "broadcast_to": "only raises",
    "custom_fusion": "lowers its jaxpr in place",
    "dim_as_value": "is only for exports with symbolic shapes",
    "eval_jaxpr": "lowers its jaxpr in place",
    "random_wrap": "gives its operand",
    "reshard": "gives its operand",
    "stage": "gives its operand",
}


def test_every_lowering_rule_is_reached(request):
    """`conftest.py` runs it last."""
    files = {item.path for item in request.session.items}
    if request.config.option.keyword or not files >= {*request.path.parent.glob("test_*.py")} - {
        request.path.with_name("test_installed_tree.py")
    }:
        pytest.skip("needs the whole suite")
    unreached = lowering_rules.names() - lowering_rules.reached - OUT_OF_REACH.keys()
    assert not unreached, f"no test has a kernel with {', '.join(sorted(unreached))}"
