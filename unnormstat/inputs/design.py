"""Covariates as columns of numbers. formulaic codes the terms, and evaluates nothing."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.errors import DataError, quoted


def design_matrix(
    factors: Mapping[str, Any], index: pd.Index, terms: Sequence[Sequence[str]] | None = None
) -> pd.DataFrame:
    """A column for each coefficient but the intercept, named as statsmodels names it.

    A factor is numbers, the columns of a basis, or a Categorical whose first category is the
    reference; its values are taken by position. A term lists the factors that it multiplies, and
    by default each factor is a term.
    """
    from formulaic import Formula
    from formulaic.parser.types import Factor, Term

    # A user's name might mean something to formulaic, as "1" and "Intercept" do.
    aliases = {name: f"\0{k}\0" for k, name in enumerate(factors)}
    context = {aliases[name]: _by_position(values) for name, values in factors.items()}
    products = [
        Term([Factor(aliases[name], eval_method="lookup") for name in term])
        for term in ([[name] for name in factors] if terms is None else terms)
    ]
    formula: Any = Formula([Term([Factor("1", eval_method="literal")]), *products])
    rows = pd.DataFrame(index=pd.RangeIndex(len(index)))
    matrix = formula.get_model_matrix(rows, context=context, na_action="ignore")
    own = list(factors)
    names = pd.Index([re.sub(r"\x00(\d+)\x00", lambda k: own[int(k[1])], x) for x in matrix][1:])
    if names.has_duplicates:
        raise DataError(
            f"Two columns of the design would be called {quoted(names[names.duplicated()])}. "
            "Rename that column of the table."
        )
    return pd.DataFrame(np.asarray(matrix, float)[:, 1:], index, names)


def _by_position(values: Any) -> Any:
    return values.reset_index(drop=True) if isinstance(values, pd.Series) else values
