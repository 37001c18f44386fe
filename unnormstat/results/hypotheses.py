"""Linear hypotheses about parameters whose names hold brackets, commas, dots or spaces."""

import re
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.formula._manager import FormulaManager

from unnormstat.core.arrays import Array
from unnormstat.core.errors import suggestion
from unnormstat.core.frames import as_pandas, is_unlabelled

_NUMBER = r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


def linear_hypotheses(hypotheses: Any, names: list[str]) -> tuple[Array, Array]:
    """R and q in Rθ = q, from any of statsmodels' forms: text, a matrix, or a pair (R, q)."""
    if isinstance(hypotheses, list | tuple) and all(isinstance(h, str) for h in hypotheses):
        hypotheses = ", ".join(hypotheses)
    hypotheses = as_pandas(hypotheses)
    labels, given = names, hypotheses
    if isinstance(hypotheses, str):
        hypotheses, labels = _with_plain_names(hypotheses, names)
    elif hasattr(hypotheses, "reindex"):
        hypotheses = _by_name(hypotheses, names)
    elif isinstance(hypotheses, tuple) and len(hypotheses) == 2:
        hypotheses = _pair_by_name(as_pandas(hypotheses[0]), as_pandas(hypotheses[1]), names)
    elif isinstance(hypotheses, list) and all(isinstance(h, pd.Series) for h in hypotheses):
        hypotheses = np.vstack([_by_name(row, names) for row in hypotheses])
    try:
        constraints = FormulaManager().get_linear_constraints(hypotheses, labels)
    except Exception:  # patsy and formulaic have errors of their own
        raise ValueError(
            f"Cannot read the hypothesis {given!r}. Give linear equations such as "
            f"'{names[0]} = 0', or a matrix with a column for each of the {len(names)} parameters."
        ) from None
    return np.asarray(constraints.constraint_matrix), np.ravel(constraints.constraint_values)


def _with_plain_names(text: str, names: list[str]) -> tuple[str, list[str]]:
    plain = {name: f"p{k}" for k, name in enumerate(names)}
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"`?(?<![\w.])({longest_first})(?![\w.\[])`?")
    for word in re.findall(r"(?:[\w.]|(?<=\d[eE])[+-])+(?:\[.*?\])?", pattern.sub(" ", text)):
        if not re.fullmatch(_NUMBER, word):
            raise ValueError(f"Unknown parameter {word!r}. {suggestion(word, names)}")
    return pattern.sub(lambda found: plain[found[1]], text), list(plain.values())


def _pair_by_name(weights: Any, values: Any, names: list[str]) -> tuple[Any, Any]:
    """R's columns by parameter, and q by the labels of R's rows."""
    if not isinstance(weights, pd.Series | pd.DataFrame):
        return weights, values
    if (
        weights.ndim == 2
        and isinstance(values, pd.Series)
        and not values.index.equals(weights.index)
    ):
        if set(values.index) == set(weights.index):
            values = values.loc[weights.index]
        elif not (is_unlabelled(values.index) or is_unlabelled(weights.index)):
            raise ValueError("In the pair (R, q), q must have the same labels as the rows of R.")
    return _by_name(weights, names), np.asarray(values)


def _by_name(weights: Any, names: list[str]) -> Array:
    """A Series or DataFrame labelled by parameter, in the parameters' order."""
    table = weights.to_frame().T if weights.ndim == 1 else weights
    if list(table.columns) == list(range(len(names))):
        return table.to_numpy(float)
    if unknown := [name for name in table.columns if name not in names]:
        raise ValueError(f"Unknown parameter {unknown[0]!r}. {suggestion(unknown[0], names)}")
    return table.reindex(columns=names, fill_value=0).to_numpy(float)
