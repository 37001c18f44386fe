"""The manual's table of models against features is what the code does."""

from pathlib import Path

import pytest

from tests.docs.what_works import FEATURES, MODELS, column

PAGE = Path(__file__).parents[2] / "docs/what-works.md"


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_the_table_is_true(model):
    lines = [line for line in PAGE.read_text(encoding="utf-8").splitlines() if line[:2] == "| "]
    head, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    stated = {row[0]: row[head.index(model)] for row in rows}
    assert all("✓" in row for row in rows)  # or the trial itself is at fault
    assert stated == dict(zip(FEATURES, column(MODELS[model]), strict=True))
