"""The ``ExponentialFamily`` model: any statistics that a user can write as a function."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, check_choice, quoted
from unnormstat.core.family import States
from unnormstat.core.parameters import Parameters
from unnormstat.core.row_labels import RowLabels
from unnormstat.core.user_function import UserFunction
from unnormstat.custom.binary import CustomBinaryFamily
from unnormstat.custom.continuous import CustomContinuousFamily
from unnormstat.custom.counts import CountFamily
from unnormstat.custom.tables import as_columns, checked_support, table_on
from unnormstat.inputs.weights import (
    count_unobserved,
    has_labels,
    split_weights,
    weight_arguments,
    weight_facts,
)
from unnormstat.legacy import Model, ModelBase
from unnormstat.mcmc.statistics import Statistics
from unnormstat.model import keeps_remarks
from unnormstat.spec import Feature

#: Rows × columns × statistics, which is what pseudo-likelihood and score matching store.
MAX_CELLS = 200_000_000
_EXAMPLES = 16
_BASE = "log_base"


class ExponentialFamily(Model):
    """Your own model, log p(x) = θ·T(x) + log_base(x) − log Z(θ).

    Each function takes one observation as a 1-D array of floats. It is compiled where numba can
    compile it, and otherwise runs in Python with a warning.

    Parameters
    ----------
    data : DataFrame or array_like
        One row for each independent observation; a Series or 1-D array is one column. Binary
        data and counts may have NaN where a value is unobserved.
    statistics : callable
        From x to T(x): a tuple, list or 1-D array. Binary x holds 0 and 1, or -1 and +1 if the
        data do.
    names : list of str, optional
        A name for each statistic's parameter. The default is ``theta[0]``, ``theta[1]``, ...
    support : {"binary", "count", "real", "positive", "circular"} or tuple, default "binary"
        Counts are 0, 1, 2, ... Circular data are in radians, and the functions must have period
        2π. A pair of numbers, ``(low, high)``, is an open interval.
    change : callable, optional
        For binary data, ``change(x, i)`` is T with ``x[i]`` on minus T with it off. It makes
        sampling faster, and is checked against ``statistics``.
    log_base : callable, optional
        From x to the part of its log density that has no parameter.
    gradient, laplacian : callable, optional
        For score matching, T's Jacobian (a row for each statistic) and each statistic's
        Laplacian. They are checked against ``statistics``, and by default found numerically.
    weights : array_like, Series or str, optional
        A weight for each row, or the name of the column that holds them. A Series is matched by
        its index. Rows of weight 0 are left out.
    weight_type : {"frequency", "sampling"}, default "frequency"
        Frequency weights count equal rows. Sampling weights, of any scale, are a survey's: they
        take sandwich errors, and have no ``aic``.
    unpenalized : list of str, optional
        The parameters that ``ridge`` leaves alone, such as an intercept.

    Raises
    ------
    DataError
        If the data lie outside the support, or a function gives the wrong shape, a value that is
        not finite, or one that disagrees with ``statistics``.

    Notes
    -----
    Compiled code keeps the values that outside variables had when the model was built. A saved fit
    does not hold the functions, so pass them to ``load`` again.

    Examples
    --------
    A normal density has θ = (μ/σ², −1/2σ²). These values have mean 1 and variance 1/4.

    >>> import unnormstat as us
    >>> def normal(x):
    ...     return x[0], x[0] ** 2
    >>> values = [0.3, 0.9, 1.1, 1.7]
    >>> model = us.ExponentialFamily(values, normal, names=["x", "x2"], support="real")
    >>> model.fit("sm", cov_type="none").params.round(2).to_dict()
    {'x': 4.0, 'x2': -2.0}
    """

    _family: CustomBinaryFamily | CountFamily | CustomContinuousFamily

    @keeps_remarks
    def __init__(
        self,
        data: Any,
        statistics: Callable[[Array], Any],
        *,
        names: Sequence[str] | None = None,
        support: str | tuple[float, float] = "binary",
        change: Callable[[Array, int], Any] | None = None,
        log_base: Callable[[Array], float] | None = None,
        gradient: Callable[[Array], Any] | None = None,
        laplacian: Callable[[Array], Any] | None = None,
        weights: Any = None,
        weight_type: str = "frequency",
        unpenalized: Sequence[str] | None = None,
    ) -> None:
        support = self._support = checked_support(support)
        self._functions = {
            "statistics": statistics,
            "change": change,
            "log_base": log_base,
            "gradient": gradient,
            "laplacian": laplacian,
        }
        is_discrete = support in ("binary", "count")
        applies = {
            "change": support == "binary",
            "gradient": not is_discrete,
            "laplacian": not is_discrete,
        }
        if idle := [
            name for name in applies if self._functions[name] is not None and not applies[name]
        ]:
            raise ValueError(f"{idle[0]} has no use with {support=}; leave it out.")
        table, rows = split_weights(
            as_columns(data), weights, weight_type, is_labelled=has_labels(data)
        )
        if is_discrete:
            rows = rows.keeping(table.notna().any(axis=1).to_numpy())
        table, self._given_rows = table[rows.labels.is_kept], rows.labels
        self._table = table_on(support, table)
        examples = self._table.values[:: 1 + len(self._table.values) // _EXAMPLES]
        checked = {
            name: UserFunction(function, name, examples, takes_site=name == "change")
            for name, function in self._functions.items()
            if function is not None or name == "statistics"
        }
        _check_shapes(checked, self._table.values.size)
        labels = _names(names, checked["statistics"].size)
        whole = Statistics(checked["statistics"], checked.get("log_base"))
        family, units = self._table.family(whole, checked)
        family = rows.weigh(family)
        family.observed  # noqa: B018  (T must be finite at every row)
        spared = (
            [unpenalized]
            if isinstance(unpenalized, str)
            else list(() if unpenalized is None else unpenalized)
        )
        for name in spared:
            check_choice("unpenalized parameter", name, labels)
        parameters = Parameters.plain(labels, np.array([name not in spared for name in labels]))
        if log_base is not None:
            parameters = parameters.with_fixed_statistic(1.0)
        super().__init__(family, replace(parameters, units=units))

    @property
    def _nobs(self) -> int:
        """The rows. A single row is like a field, whose observed sites count."""
        family = self._family
        return family.n_obs if family.n_obs > 1 else family.data.size - count_unobserved(family)

    @property
    def _statistic_names(self) -> list[str]:
        has_base = self._functions["log_base"] is not None
        return [*self.param_names, _BASE] if has_base else self.param_names

    def _encode(self, data: Any) -> tuple[States, dict[int, Array]]:
        return self._table.encode(data)

    def _decode(self, states: States) -> pd.DataFrame:
        return self._table.decode(np.asarray(states), {})

    def _own_table(self) -> pd.DataFrame:
        return self._table.decode(self._family.data, self._family.unobserved)

    def _has_same_data(self, other: ModelBase) -> bool:
        if not isinstance(other, ExponentialFamily):
            return False
        ours, theirs = self._own_table(), other._own_table()
        if set(ours.columns) == set(theirs.columns):
            theirs = theirs[ours.columns]
        return (
            ours.set_axis(range(ours.shape[1]), axis=1).equals(
                theirs.set_axis(range(theirs.shape[1]), axis=1)
            )
            and np.array_equal(self._family.weights, other._family.weights)
            and self._family.sample_space() == other._family.sample_space()
        )

    def _arguments(self) -> dict[str, Any]:
        data = self._own_table()
        functions = {name: given for name, given in self._functions.items() if given is not None}
        weights = weight_arguments(self._family, RowLabels.numbered(len(data)))
        arguments = {"data": data, "names": self.param_names, "support": self._support}
        if not (is_penalized := self._parameters.penalized).all():
            arguments["unpenalized"] = np.array(self.param_names)[~is_penalized].tolist()
        return arguments | functions | weights

    def _describe(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"Columns": self._family.data.shape[1], "Rows": self._family.n_obs}
        facts, missing = facts | weight_facts(self._family), count_unobserved(self._family)
        return facts | self._table.describe() | ({"Missing values": missing} if missing else {})

    def _features(self, states: States) -> dict[str, Feature]:
        return self._table.features(np.asarray(states))


def _check_shapes(functions: dict[str, UserFunction], n_values: int) -> None:
    main = functions["statistics"]
    if len(main.shape) > 1 or main.size == 0:
        raise DataError(
            f"statistics must return a flat sequence of numbers, but it returned shape "
            f"{main.shape}. Note that x is a 1-D array even for one column, whose value is x[0]."
        )
    for name, size in {"change": main.size, "log_base": 1}.items():
        if name in functions and (functions[name].size != size or len(functions[name].shape) > 1):
            raise DataError(f"{name} must return {size} numbers, not {functions[name].shape}.")
    if n_values * main.size > MAX_CELLS:
        raise DataError(
            f"Rows × columns × statistics is {n_values * main.size:,}, and the limit is "
            f"{MAX_CELLS:,}. Use fewer rows or statistics, or PairwiseIsing for a pairwise model."
        )


def _names(names: Sequence[str] | None, count: int) -> list[str]:
    if names is None:
        return [f"theta[{k}]" for k in range(count)]
    labels = [names] if isinstance(names, str) else [str(name) for name in names]
    if len(labels) != count:
        raise DataError(f"statistics returns {count} values, but there are {len(labels)} names.")
    if len({*labels, _BASE}) <= count:
        raise DataError(f"names must differ, and none may be {_BASE!r}; they are {quoted(labels)}.")
    return labels
