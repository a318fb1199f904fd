"""The generated pages of the manual say what their sources and the product say today."""

import random
import re
import tomllib

import jax
import pytest

from scripts import reference
from tests import support_table
from tests.support import ROOT

FOLDER = ROOT / "docs" / "reference"

pytestmark = pytest.mark.skipif(jax.__version__ != "0.10.2", reason="the pages are made with this JAX")


@pytest.mark.parametrize("page", reference.PAGES)
def test_a_generated_page_is_current(page):
    assert (FOLDER / page).read_text() == reference.text_of(page), "run `make tables`"


def test_every_key_of_every_generation_is_described():
    described = set(re.findall(r"\w+", (FOLDER / "device-keys.md").read_text()))
    formats = {"e4m3fn", "e2m1"}  # These stand where the page shows other formats.
    for path in (ROOT / "isa" / "generations").glob("*.toml"):
        for name, table in tomllib.loads(path.read_text()).items():
            keys = {name, *table} if isinstance(table, dict) else set()
            assert keys <= described | formats, path.name


def test_a_sample_of_the_support_table_holds():
    rows = [line.strip("| ").split(" | ") for line in support_table.PAGE.read_text().splitlines()]
    stored = {
        (row[0], name, device): cell
        for row in rows
        if row[0] in support_table.OPERATIONS
        for name in row[1].split(", ")
        for device, cell in zip(support_table.DEVICES, row[2:], strict=True)
    }
    assert {key[:2] for key in stored} == set(support_table.CELLS)
    for key in random.Random(0).sample(sorted(stored), 40):
        assert support_table.outcome_of(*key) == stored[key], f"{key}: run `make tables`"
