"""What a reader has to say besides its result. Both kinds are stored with it, for the summary."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import networkx as nx
import pandas as pd

from unnormstat.core.errors import warn

_P = ParamSpec("_P")
_T = TypeVar("_T")
_REMARKS: ContextVar[dict[str, list[str]]] = ContextVar("remarks")


def note(sentence: str) -> None:
    """A fact that needs no action."""
    _REMARKS.get().setdefault("reading_notes", []).append(sentence)


def warning(sentence: str) -> None:
    """A warning that qualifies a right result. It is issued only if the reading succeeds."""
    _REMARKS.get().setdefault("reading_warnings", []).append(sentence)


def keeps_remarks(reader: Callable[_P, _T]) -> Callable[_P, _T]:
    @wraps(reader)
    def read(*arguments: _P.args, **options: _P.kwargs) -> _T:
        token = _REMARKS.set({})
        try:
            result = reader(*arguments, **options)
            remarks = {kind: list(dict.fromkeys(said)) for kind, said in _REMARKS.get().items()}
        finally:
            _REMARKS.reset(token)
        for sentence in remarks.get("reading_warnings", []):
            warn(sentence)
        parts: Any = result.values() if isinstance(result, dict) else [result]
        for part in parts:
            if isinstance(part, nx.Graph | pd.DataFrame):
                store = part.graph if isinstance(part, nx.Graph) else part.attrs
                # Text, a line for each, because networkx cannot write a list to GraphML.
                store.update({kind: "\n".join(said) for kind, said in remarks.items()})
        return result

    return read
