"""The manual's examples run as they are written, and its links lead somewhere.

A page is a script. Unless it starts with its own imports, it goes on from the tutorial's. Its commands run
among the files that came before them. The lines of its `text` blocks must be among those that it prints,
in their order. `<!-- not run -->` exempts the next block.
"""

import re
import shlex
import sys
from pathlib import Path

import jax
import pytest

from tests.support import ROOT, tool

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md")), ROOT / "tests/accuracy/README.md"]
TUTORIAL = ROOT / "docs/tutorial/first-kernel.md"
#: The release of JAX whose output the manual shows. Others lower their own kernels a little differently.
SHOWN_ON = "0.10.2"

#: test_installed_tree.py and test_walkthrough.py run the programs that these two describe.
RUN_ELSEWHERE = ("passes.md", "walkthrough.md")

EXAMPLE = re.compile(
    r"(?P<exempt><!-- not run -->\n+)?"
    r"(?:^```python\n(?P<python>(?s:.*?))^```$|(?P<commands>(?:^    (?:run-kernel|tpu-opt|mx-check) .*\n)+))",
    re.MULTILINE,
)


def statements_of(page):
    for example in EXAMPLE.finditer(page.read_text()):
        if example["exempt"]:
            continue
        if example["python"]:
            yield example["python"].rstrip()
        for line in (example["commands"] or "").splitlines():
            yield f"__import__('subprocess').run({shlex.split(line)}, check=True)"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in RUN_ELSEWHERE and any(statements_of(page))],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path):
    statements = list(statements_of(page))
    if not statements[0].startswith("import "):
        statements[:0] = statements_of(TUTORIAL)
    script = tmp_path / "example.py"
    script.write_text("\n".join(statements))
    output = tool("env", "-C", tmp_path, sys.executable, script).stdout.replace(f"{tmp_path}/", "")

    if jax.__version__ != SHOWN_ON:
        return
    printed = iter(output.splitlines())
    for block in re.findall(r"^```text\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL):
        for line in block.splitlines():
            assert line == "..." or line in printed, output


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_paths_exist(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)
    folders = "cmake|compiler|examples|isa|kernels|python|runtime|scripts|sim|tests|tools|traces"
    for path in re.findall(rf"`((?:{folders})/[\w./]*)`", text):
        assert Path(ROOT, path).exists()
