"""What every report shares: a table with notes for a terminal or a notebook, and panels."""

import html
import math
import textwrap
from abc import ABC, abstractmethod
from typing import Any

import pandas as pd

from unnormstat.core.errors import printable

_MAX_ROWS = 120


class Report(ABC):
    @property
    @abstractmethod
    def table(self) -> pd.DataFrame:
        """The numbers."""

    def _shown(self) -> pd.DataFrame:
        return self.table

    def _notes(self) -> list[str]:
        return []

    def __repr__(self) -> str:
        table = self._shown().to_string(float_format=_short, max_rows=_MAX_ROWS)
        notes = [textwrap.fill(note, 100) for note in self._notes()]
        return printable("\n".join([table, *notes]))

    def _repr_html_(self) -> str:
        table = self._shown().to_html(float_format=_short, max_rows=_MAX_ROWS)
        return table + "".join(f"<p>{html.escape(note)}</p>" for note in self._notes())


def _short(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


# What every plot shares. matplotlib is imported only here, and only when first plotting.


def panels(
    count: int, *, width: float = 2.8, height: float = 2.4, columns: int = 4, share_y: bool = False
) -> tuple[Any, list[Any]]:
    """A figure with ``count`` axes, in rows of at most ``columns``."""
    from matplotlib import pyplot

    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    figure, grid = pyplot.subplots(
        rows,
        columns,
        figsize=(width * columns + 0.6, height * rows + 0.3),
        sharey=share_y,
        squeeze=False,
        layout="constrained",
    )
    for spare in grid.flat[count:]:
        spare.remove()
    for axis in grid.flat[:count]:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, list(grid.flat[:count])


def literal(label: Any) -> str:
    """A user's label as text that matplotlib will not read as mathematics."""
    return str(label).replace("$", r"\$")
