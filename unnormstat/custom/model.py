"""The ``ExponentialFamily`` model: any statistics that a user can write as a function."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, check_choice, quoted
from unnormstat.core.parameters import Parameters
from unnormstat.core.user_function import UserFunction
from unnormstat.custom.codings import BASE, Functions, as_columns, checked_support, read_rows
from unnormstat.inputs.weights import has_labels, split_weights
from unnormstat.mcmc.statistics import Statistics
from unnormstat.model import Model, keeps_remarks
from unnormstat.spec import Spec

#: Distinct rows × columns × statistics, which is what pseudo-likelihood and score matching store.
MAX_CELLS = 200_000_000
_EXAMPLES = 16
_DISCRETE = ("binary", "count")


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
        support = checked_support(support)
        optional = {"change": change, BASE: log_base, "gradient": gradient, "laplacian": laplacian}
        functions = {"statistics": statistics} | {
            k: f for k, f in optional.items() if f is not None
        }
        _check_useful(functions, support)
        table, rows = split_weights(
            as_columns(data), weights, weight_type, is_labelled=has_labels(data)
        )
        if support in _DISCRETE:
            rows = rows.keeping(table.notna().any(axis=1).to_numpy())
        coding, sample = read_rows(table[rows.labels.is_kept], support, functions)
        examples = coding.values(sample.states[:: 1 + len(sample.states) // _EXAMPLES])
        checked = {
            name: UserFunction(function, name, examples, takes_site=name == "change")
            for name, function in functions.items()
        }
        _check_shapes(checked)
        labels = _names(names, checked["statistics"].size)
        whole = Statistics(checked["statistics"], checked.get(BASE))
        family, units = coding.family(whole, checked, sample)
        family = rows.weigh(family)
        _check_size(family.merged()[0].data.size * len(labels))
        family.observed_total()  # T must be finite at every row
        parameters = Parameters.plain(labels, _are_penalized(labels, unpenalized))
        if log_base is not None:
            parameters = parameters.with_fixed_statistic(1.0)
        self.spec = Spec(family, replace(parameters, units=units), coding, rows.labels)


def _check_useful(functions: Functions, support: str | tuple[float, float]) -> None:
    applies = {"change": support == "binary"}
    applies |= dict.fromkeys(["gradient", "laplacian"], support not in _DISCRETE)
    if idle := [name for name in functions if not applies.get(name, True)]:
        raise ValueError(f"{idle[0]} has no use with {support=}; leave it out.")


def _are_penalized(names: list[str], unpenalized: Sequence[str] | None) -> Array:
    given = [unpenalized] if isinstance(unpenalized, str) else unpenalized
    spared = [] if given is None else list(given)
    for name in spared:
        check_choice("unpenalized parameter", name, names)
    return np.array([name not in spared for name in names])


def _check_shapes(functions: dict[str, UserFunction]) -> None:
    main = functions["statistics"]
    if len(main.shape) > 1 or main.size == 0:
        raise DataError(
            f"statistics must return a flat sequence of numbers, but it returned shape "
            f"{main.shape}. Note that x is a 1-D array even for one column, whose value is x[0]."
        )
    for name, size in {"change": main.size, "log_base": 1}.items():
        if name in functions and (functions[name].size != size or len(functions[name].shape) > 1):
            raise DataError(f"{name} must return {size} numbers, not {functions[name].shape}.")


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise DataError(
            f"Distinct rows × columns × statistics is {cells:,}, and the limit is "
            f"{MAX_CELLS:,}. Use fewer rows or statistics, or PairwiseIsing for a pairwise model."
        )


def _names(names: Sequence[str] | None, count: int) -> list[str]:
    if names is None:
        return [f"theta[{k}]" for k in range(count)]
    labels = [names] if isinstance(names, str) else [str(name) for name in names]
    if len(labels) != count:
        raise DataError(f"statistics returns {count} values, but there are {len(labels)} names.")
    if len({*labels, BASE}) <= count:
        raise DataError(f"names must differ, and none may be {BASE!r}; they are {quoted(labels)}.")
    return labels
