"""A table with notes, which prints well in a terminal and in a notebook."""

import html
import textwrap
from abc import ABC, abstractmethod

import pandas as pd

from unnormstat.core.console import printable

_MOST_ROWS = 120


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
        table = self._shown().to_string(float_format=_short, max_rows=_MOST_ROWS)
        notes = [textwrap.fill(note, 100) for note in self._notes()]
        return printable("\n".join([table, *notes]))

    def _repr_html_(self) -> str:
        table = self._shown().to_html(float_format=_short, max_rows=_MOST_ROWS)
        return table + "".join(f"<p>{html.escape(note)}</p>" for note in self._notes())


def _short(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"
