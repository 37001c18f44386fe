"""Site covariates as columns of numbers, with an indicator for each level of a categorical one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted
from unnormstat.fields.domains import MAX_VALUES, Domain
from unnormstat.inputs.binary_values import as_numbers
from unnormstat.inputs.design import design_matrix
from unnormstat.inputs.levels import check_levels

MAX_COVARIATES = 500


class Covariates(NamedTuple):
    #: By name, a number for each site.
    columns: dict[str, Array]
    #: Sentences that state each categorical covariate's reference level.
    notes: list[str]


def read_covariates(exog: Any, domain: Domain, taken: list[str]) -> Covariates:
    """The columns of ``exog``, none of which may have a name in ``taken``."""
    covariates = Covariates(columns={}, notes=[])
    if exog is None:
        return covariates
    exog = domain.covariate_table(exog)
    if not isinstance(exog, Mapping | pd.DataFrame):
        raise DataError("exog must map each covariate's name to its values: exog={'name': z}.")
    _check_count(len(exog.keys()), domain)
    for name, given in exog.items():
        what = f"Covariate {name!r}"
        cells, kinds = domain.cells(given, what)
        levels = _levels(cells, kinds, what)
        if levels is None:
            _check_count(len(covariates.columns) + 1, domain)
            columns = {str(name): as_numbers(cells, what)}
            _check_complete(np.isfinite(columns[str(name)]), domain, what)
        else:
            _check_complete(pd.notna(cells), domain, what)
            _check_count(len(covariates.columns) + len(levels) - 1, domain, what)
            factor = pd.Series(pd.Categorical.from_codes(levels.get_indexer(cells), levels))
            indicators = design_matrix({str(name): factor}, factor.index)
            columns = {label: column.to_numpy() for label, column in indicators.items()}
            covariates.notes.append(f"The reference level of {name} is {quoted(levels[:1])}.")
        if clashes := columns.keys() & {*taken, *covariates.columns}:
            raise DataError(
                f"A covariate cannot be called {quoted(clashes)}, which is already a parameter."
            )
        covariates.columns.update(columns)
    return covariates


def _check_count(count: int, domain: Domain, categorical: str | None = None) -> None:
    most = min(MAX_COVARIATES, MAX_VALUES // domain.exists.size)
    if count > most:
        cause = f" {categorical} takes one for each level but its first." if categorical else ""
        raise DataError(f"There are {count} covariates; this field's limit is {most}.{cause}")


def _check_complete(is_known: Array, domain: Domain, what: str) -> None:
    if len(bad := np.flatnonzero(~is_known)):
        raise DataError(
            f"{what} is missing or infinite at {len(bad)} sites, such as "
            f"{domain.label(bad[0])!r}. Fill them in, or exclude them with mask=."
        )


def _levels(cells: Array, kinds: list[Any], what: str) -> pd.Index | None:
    """The levels that occur, in a Categorical's order or else sorted; None for numbers."""
    if any(isinstance(kind, pd.CategoricalDtype) for kind in kinds):
        levels = pd.Categorical(cells).categories
        # Each column of a lattice's table may have its own categories; the fullest set the order.
        orders = [kind.categories for kind in kinds if isinstance(kind, pd.CategoricalDtype)]
        if levels.isin(order := max(orders, key=len)).all():
            levels = order[order.isin(levels)]
    elif pd.api.types.infer_dtype(cells[pd.notna(cells)]) == "string":
        levels = pd.Categorical(cells.astype(object)).categories
        if pd.to_numeric(levels, errors="coerce").notna().mean() > 0.5:
            raise DataError(
                f"{what} holds numbers written as text: {quoted(levels, 4)}. Convert them with "
                "pandas.to_numeric or, if they name levels, with astype('category')."
            )
    else:
        return None
    check_levels(levels, what, is_stated=any(isinstance(k, pd.CategoricalDtype) for k in kinds))
    if len(levels) == 1:
        raise DataError(f"{what} has the one level {quoted(levels)} at every site. Leave it out.")
    return levels
