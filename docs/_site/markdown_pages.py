"""Reads a plain Markdown page as a notebook, so that the site runs its Python examples."""

import re

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

EXAMPLE = re.compile(r"^```python\n(.*?)\n```$", re.DOTALL | re.MULTILINE)
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def read(text: str) -> nbformat.NotebookNode:
    """Make a code cell of each fenced Python block, and a Markdown cell of what lies between."""
    prose, *rest = EXAMPLE.split(text)
    cells = [new_markdown_cell(prose)]
    for code, following in zip(rest[::2], rest[1::2], strict=True):
        cells += [new_code_cell(code), new_markdown_cell(following)]
    page = new_notebook(cells=cells, metadata={"kernelspec": KERNEL})
    if not rest:
        page.metadata["mystnb"] = {"execution_mode": "off"}
    return page
