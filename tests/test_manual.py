"""What the manual says of the source, where building the site would not notice a change."""

import ast
import re
from pathlib import Path

import unnormstat as us

TOP = Path(__file__).parents[1]


def test_the_messages_that_the_manual_explains_exist():
    trees = (ast.parse(path.read_bytes()) for path in TOP.glob("unnormstat/**/*.py"))
    nodes = (node for tree in trees for node in ast.walk(tree))
    source = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    page = (TOP / "docs/troubleshooting.md").read_text(encoding="utf-8")
    cells = re.findall(r'^\| "(.*?)" \|', page, re.MULTILINE)
    fragments = [part for cell in cells for part in re.split('", "| … ', cell)]
    assert fragments
    assert [part for part in fragments if part not in source] == []


def test_the_citation_is_of_this_version():
    assert f"\nversion: {us.__version__}\n" in (TOP / "CITATION.cff").read_text(encoding="utf-8")
