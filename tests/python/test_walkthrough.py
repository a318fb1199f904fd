"""What docs/tutorial/walkthrough.md says of its example is true."""

import json
import re
import sys

from tests.support import ROOT, tool


def test_the_walkthrough_leads_from_exposed_casts_to_a_busy_mxu(tmp_path):
    table = tool(sys.executable, ROOT / "examples" / "int4_walkthrough.py", tmp_path).stdout.splitlines()
    assert table[1].split()[:4] == ["1", "v4", "512", "256"]
    assert len(table) == 7

    data = re.search(r'application/json">(.*?)</script>', (tmp_path / "both.html").read_text())[1]
    slow, fast = (run["launches"][0]["report"] for run in json.loads(data)["runs"])
    assert (slow["bound_by"], fast["bound_by"]) == ("vpu", "mxu")
    assert slow["overhead"]["compat"]["cycles"] > 0.4 * slow["cycles"]
    assert fast["overhead"]["compat"]["instructions"] == slow["overhead"]["compat"]["instructions"] / 16
    assert fast["cycles"] < slow["cycles"] / 3
    assert "product = jnp.dot" in (tmp_path / "slow.html").read_text()
