"""J, the variance of the replicates' summed scores, without assuming that the model is right.

Replicates may be independent (White 1982), dependent within clusters (Liang and Zeger 1986), or
a series (Newey and West 1987). The options and their defaults are statsmodels'.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import check_choice, check_count, check_flag, suggestion
from unnormstat.core.family import Family
from unnormstat.core.problem import Problem
from unnormstat.core.row_labels import RowLabels

ROBUST = ("sandwich", "cluster", "hac")
_SPELLINGS = {"HC0": "sandwich", "hc0": "sandwich", "HAC": "hac"}
_KEYWORDS = {"cluster": ("groups", "use_correction"), "hac": ("maxlags", "use_correction")}
_FEWEST, _SHORTEST_SERIES = 5, 100


class CovarianceOptions(NamedTuple):
    """The fields of ``Problem`` that say which errors are wanted."""

    cov_type: str
    cov_kwds: dict[str, Any]
    groups: Array | None = None


def covariance_options(
    family: Family, labels: RowLabels, cov_type: str, cov_kwds: Mapping[str, Any] | None
) -> CovarianceOptions:
    """Check what ``fit`` was given, and match any groups to the replicates."""
    check_choice("cov_type", cov_type, ("auto", "simulated", *ROBUST, "none", *_SPELLINGS))
    cov_type = _SPELLINGS.get(cov_type, cov_type)
    keywords = _checked_keywords(cov_type, cov_kwds)
    if cov_type == "simulated" and family.has_sampling_weights:
        raise ValueError("Rows with sampling weights cannot be simulated. Use cov_type='sandwich'.")
    if cov_type == "auto" and family.has_sampling_weights:
        cov_type = "sandwich"
    if cov_type not in ROBUST:
        return CovarianceOptions(cov_type, keywords)
    if cov_type != "hac":
        check_enough_replicates(family, f"cov_type={cov_type!r}", "cov_type='auto'")
    if cov_type == "cluster":
        groups = _cluster_numbers(labels, keywords.get("groups"))
        return CovarianceOptions(cov_type, keywords | {"groups": groups}, groups)
    if cov_type == "hac":
        _check_series(family, keywords.get("maxlags"))
        # A row that the model dropped leaves a gap, so that lags keep their meaning.
        places = np.flatnonzero(labels.is_kept)
        return CovarianceOptions(cov_type, keywords, places - places[0])
    return CovarianceOptions(cov_type, keywords)


def check_enough_replicates(family: Family, what: str, alternative: str) -> None:
    if (n := max(family.n_obs, family.n_replicates)) < _FEWEST:
        raise ValueError(
            f"{what} measures the spread among replicates (rows, fields or networks), and needs at "
            f"least {_FEWEST}, not {n}. Use {alternative}, which assumes that the model is right, "
            "and check that with gof()."
        )


def _checked_keywords(cov_type: str, cov_kwds: Mapping[str, Any] | None) -> dict[str, Any]:
    if cov_kwds is not None and not isinstance(cov_kwds, Mapping):
        raise TypeError("cov_kwds must be a dict, such as {'groups': g} or {'maxlags': 5}.")
    keywords, valid = dict(cov_kwds or {}), _KEYWORDS.get(cov_type, ())
    if unknown := [name for name in keywords if name not in valid]:
        owners = [other for other, names in _KEYWORDS.items() if unknown[0] in names]
        hint = f"It belongs to cov_type={owners[0]!r}." if owners else suggestion(unknown[0], valid)
        raise ValueError(f"cov_type={cov_type!r} takes no {unknown[0]!r} in cov_kwds. {hint}")
    check_flag("use_correction", keywords.get("use_correction", False))
    return keywords


def _cluster_numbers(labels: RowLabels, groups: Any) -> Array:
    if groups is None:
        raise ValueError("cov_type='cluster' needs cov_kwds={'groups': g}, a label for each row.")
    if isinstance(groups, str):
        if groups not in labels.index.names:
            raise ValueError(
                f"groups={groups!r} is no level of the data's index. Pass the column itself, as "
                f"in cov_kwds={{'groups': table[{groups!r}]}}."
            )
        groups = labels.index.get_level_values(groups)
    numbers, distinct = pd.factorize(labels.aligned(groups, "groups"))
    if len(distinct) < _FEWEST:
        raise ValueError(
            f"cov_type='cluster' measures the spread among clusters, and needs at least {_FEWEST}, "
            f"not {len(distinct)}. With so few, fit each group by itself."
        )
    return np.asarray(numbers, np.int64)


def _check_series(family: Family, maxlags: int | None) -> None:
    if family.n_obs > len(family.data):
        raise ValueError(
            "cov_type='hac' needs the rows in the order of time, but frequency weights count rows "
            "in no order. Pass the whole series."
        )
    n = family.n_replicates
    if maxlags is not None:
        check_count("maxlags", maxlags, least=0)
    least = _SHORTEST_SERIES if maxlags is None else _FEWEST * (maxlags + 1)
    if n < least:
        setting = "" if maxlags is None else f" with {maxlags=}"
        raise ValueError(
            f"cov_type='hac'{setting} needs a series of at least {least} rows or replicates, but "
            f"there are {n}. Use cov_type='auto', or a small cov_kwds={{'maxlags': k}}."
        )


def n_clusters(settings: Mapping[str, Any]) -> int:
    """Of a fit with these settings; 0 if it has none."""
    groups = settings.get("cov_kwds", {}).get("groups")
    return 0 if groups is None else int(groups.max()) + 1


def replicate_weights(family: Family) -> tuple[Array, Array]:
    """Each replicate's weight, and how many copies it stands for."""
    if family.n_replicates == len(family.data):
        return family.weights, family.copies
    return np.ones(family.n_replicates), np.ones(family.n_replicates, int)


def score_variance(
    problem: Problem, scores: Array, noise: Array | float = 0.0
) -> tuple[Array, Array | None]:
    """J from each replicate's weighted score, less the part that is Monte Carlo ``noise``.

    Also each replicate's cluster, or stretch of the series, if those are what is independent.
    """
    weights, copies = replicate_weights(problem.family)
    centred = scores - np.outer(weights, scores.sum(axis=0) / weights.sum())
    if problem.cov_type == "cluster":
        return _of_clusters(problem, centred, copies.sum()) - noise, problem.groups
    if problem.cov_type == "hac":
        variance, stretches = _of_series(problem, centred)
        return variance - noise, stretches
    # The copies of a row share one simulation, whose noise counts once for each copy here, but
    # once for each pair of them in the sum.
    return centred.T / copies @ centred - noise * (copies.sum() / np.sum(copies**2.0)), None


def _of_clusters(problem: Problem, scores: Array, n: float) -> Array:
    assert problem.groups is not None
    count, p = problem.groups.max() + 1, scores.shape[1]
    sums = np.zeros((count, p))
    np.add.at(sums, problem.groups, scores)
    if not problem.cov_kwds.get("use_correction", True):
        return sums.T @ sums
    return sums.T @ sums * (count / (count - 1) * ((n - 1) / (n - p) if n > p else 1.0))


def _of_series(problem: Problem, scores: Array) -> tuple[Array, Array]:
    (n, p), maxlags = scores.shape, problem.cov_kwds.get("maxlags")
    places = np.arange(n) if problem.groups is None else problem.groups
    series = np.zeros((places[-1] + 1, p))
    series[places] = scores
    width = _bandwidth(series) if maxlags is None else maxlags + 1
    # Bartlett's weights are what summing over every window of that width gives.
    running = np.cumsum(np.pad(series, ((width, width - 1), (0, 0))), axis=0)
    windows = running[width:] - running[:-width]
    variance = windows.T @ windows / width
    if maxlags is None:
        variance /= 1 - width / len(series)  # what centring has taken away
    if problem.cov_kwds.get("use_correction") and n > p:
        variance *= n / (n - p)
    return variance, places // width


def _bandwidth(series: Array) -> int:
    """Twice Andrews's (1991), which minimises squared error: intervals cover better so."""
    lag_one = (series[1:] * series[:-1]).sum(axis=0) / ((series**2).sum(axis=0) + 1e-300)
    persistence = np.mean((2 * lag_one / (1 - np.minimum(lag_one**2, 0.98))) ** 2)
    width = np.ceil(2 * 1.1447 * (persistence * len(series)) ** (1 / 3))
    return int(np.clip(width, 1, len(series) // 5))
