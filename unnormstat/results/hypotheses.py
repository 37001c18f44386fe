"""Linear hypotheses about parameters whose names hold brackets, commas, dots or spaces."""

import re
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from formulaic.utils.constraints import LinearConstraints
from scipy.linalg import qr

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
        constraints = LinearConstraints.from_spec(hypotheses, labels)
        matrix = np.asarray(constraints.constraint_matrix, float)
        values = np.ravel(constraints.constraint_values).astype(float)
        is_sound = np.isfinite(np.c_[matrix, values]).all() and matrix.any(axis=1).all()
    except Exception:  # formulaic has errors of its own
        is_sound = False
    if not is_sound or not len(values):
        raise ValueError(
            f"Cannot read the hypothesis {given!r}. Give linear equations such as "
            f"'{names[0]} = 0', or a matrix with a column for each of the {len(names)} parameters."
        )
    return matrix, values


def independent_hypotheses(matrix: Array, values: Array) -> tuple[Array, Array]:
    """The same hypotheses, without those that follow from the others."""
    sizes = np.abs(matrix).max(axis=0)
    scaled = matrix[:, sizes > 0] / sizes[sizes > 0]
    rank = np.linalg.matrix_rank(scaled)
    if rank == len(matrix):
        return matrix, values
    if np.linalg.matrix_rank(np.c_[scaled, values / (np.abs(values).max() or 1.0)]) > rank:
        raise ValueError("The hypotheses contradict each other.")
    kept = np.sort(qr(scaled.T, mode="r", pivoting=True)[1][:rank])
    return matrix[kept], values[kept]


def _with_plain_names(text: str, names: list[str]) -> tuple[str, list[str]]:
    plain = {name: f"p{k}" for k, name in enumerate(names)}
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"`?(?<![\w.])({longest_first})(?![\w.\[])`?")
    for word in re.findall(r"(?:[\w.]|(?<=\d[eE])[+-])+(?:\[.*?\])?", pattern.sub(" ", text)):
        if not re.fullmatch(_NUMBER, word):
            raise ValueError(f"Unknown parameter {word!r}. {suggestion(word, names)}")
    # formulaic would read the chain a = b = 0 as one equation, and has no exponents in numbers.
    text = re.sub(rf"(?<!\w){_NUMBER}", _in_full, pattern.sub(lambda found: plain[found[1]], text))
    chains = [part.split("=") if "=" in part else [part, "0"] for part in text.split(",")]
    equations = [f"({a}) - ({b})" for sides in chains for a, b in pairwise(_opened(sides))]
    return ", ".join(equations), list(plain.values())


def _in_full(number: re.Match[str]) -> str:
    return np.format_float_positional(float(number[0]), trim="0")


def _opened(sides: list[str]) -> list[str]:
    """Without the brackets that statsmodels' manual puts around a whole equation."""
    if sides[0].count("(") > sides[0].count(")"):
        return [sides[0].replace("(", "", 1), *sides[1:-1], sides[-1].rpartition(")")[0]]
    return sides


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
