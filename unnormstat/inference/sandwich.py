"""J, the variance of the replicates' summed scores, without assuming that the model is right.

Replicates may be independent (White 1982), dependent within clusters (Liang and Zeger 1986), or
a series (Newey and West 1987). The options and their defaults are statsmodels'.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from unnormstat.core.arrays import Array
from unnormstat.core.design import equal_groups
from unnormstat.core.errors import check_choice, check_count, check_flag, suggestion
from unnormstat.core.family import AFFORDABLE, Family
from unnormstat.core.problem import Problem
from unnormstat.core.row_labels import RowLabels
from unnormstat.mcmc.chains import Chains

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
    if family.taper is not None:
        raise ValueError(
            f"A taper ties the networks together, so cov_type={cov_type!r} cannot take them for "
            "replicates. Use cov_type='auto', or bootstrap(kind='rows')."
        )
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
    if (n := family.replicate_weights[1].sum()) < _FEWEST:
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
    return family.replicate_weights


def score_variance(
    problem: Problem, scores: Array, noise: Array | float = 0.0
) -> tuple[Array, Array | None]:
    """J from each replicate's weighted score, less the part that is Monte Carlo ``noise``.

    Also each replicate's cluster, or stretch of the series, if those are what is independent.
    """
    weights, freq_weights = replicate_weights(problem.family)
    centred = scores - np.outer(weights, scores.sum(axis=0) / weights.sum())
    if problem.cov_type == "cluster":
        return _of_clusters(problem, centred, freq_weights.sum()) - noise, problem.groups
    if problem.cov_type == "hac":
        variance, stretches = _of_series(problem, centred)
        return variance - noise, stretches
    # The copies of a row share one simulation, whose noise counts once for each copy here, but
    # once for each pair of them in the sum.
    return centred.T / freq_weights @ centred - noise * (
        freq_weights.sum() / np.sum(freq_weights**2.0)
    ), None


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


# Each replicate's part of the likelihood's gradient: E[T | what was observed] − E T.


# The noise in a mean of this many completions adds well under a per cent to a variance.
_COMPLETIONS, _SWEEPS_APART, _BURNIN = 400, 4, 100
_CELLS = 2**24


def likelihood_scores(problem: Problem, eta: Array) -> Array:
    """A row for each replicate, times its weight. E T is the rows' mean, as it is at the MLE."""
    family = problem.family
    if (of_parts := family.replicate_scores(eta, problem.run)) is not None:
        return of_parts
    if family.is_independent():
        return family.observed_pseudo_likelihood().scores(eta)
    means = np.array(family.rows(family.observed).dense(), float)
    if family.unobserved and family.is_cheap_exactly(AFFORDABLE):
        for k in family.unobserved:
            problem.run.check()
            means[k] = _exact_mean(family, eta, k)
    elif family.unobserved:
        means[list(family.unobserved)] = _simulated_means(problem, eta)
    return family.weights[:, None] * (means - np.average(means, axis=0, weights=family.weights))


def _exact_mean(family: Family, eta: Array, k: int) -> Array:
    completions = (
        family.with_data(family.data[k : k + 1], {0: family.unobserved[k]}).exact().completions
    )
    assert completions is not None
    return completions.evaluate(eta)[1]


def _simulated_means(problem: Problem, eta: Array) -> Array:
    family, incomplete, parts = problem.family, list(problem.family.unobserved), []
    size = max(1, _CELLS // (_COMPLETIONS * family.observed.shape[1]))
    for first in range(0, len(incomplete), size):
        chains = Chains.completing(family, incomplete[first : first + size], problem.run)
        rows = family.rows(np.concatenate(chains.draw(eta, _COMPLETIONS, _SWEEPS_APART, _BURNIN)))
        shares = np.full(len(rows), 1 / _COMPLETIONS)
        parts.append(rows.sums(shares, equal_groups(len(rows), _COMPLETIONS)))
    return np.concatenate(parts)


# How many independent parts each coefficient's sandwich error really rests on.
#
# The fit pulls the score of a dominant part towards zero. So where a coefficient is determined by
# one network or one cluster, the spread of the scores leaves out nearly all of its variance.


# An error is left as statsmodels has it below the first widening, and withheld above the second.
_NEGLIGIBLE, _HOPELESS = 1.05, 1.5


@dataclass(frozen=True)
class Parts:
    """The replicates, clusters or stretches of a series whose scores are taken as independent."""

    count: int
    #: For each coefficient, the number of equal parts that would be as informative (Carter,
    #: Schnepel and Steigerwald 2017).
    effective: Array

    @classmethod
    def of(cls, problem: Problem, theta: Array, bread: Array, labels: Array | None) -> "Parts":
        """``labels`` numbers each replicate's part, unless each is a part by itself."""
        family, parameters = problem.family, problem.parameters
        weights, freq_weights = replicate_weights(family)
        variances = (weights**2 / freq_weights)[:, None]
        if family.n_replicates != len(family.data):
            directions = parameters.jacobian(theta) @ bread
            variances = family.replicate_variances(
                parameters.natural(theta), directions, problem.run
            )
        if labels is not None:
            labels = np.unique(labels, return_inverse=True)[1]
            variances = np.column_stack([np.bincount(labels, column) for column in variances.T])
            freq_weights = np.ones(len(variances), int)
        shares = variances / np.maximum(variances.sum(axis=0), 1e-300)
        effective = 1 / np.maximum((1 / freq_weights) @ shares**2, 1 / freq_weights.sum())
        return cls(int(freq_weights.sum()), np.broadcast_to(effective, len(theta)))

    @property
    def widening(self) -> Array:
        """The factor for each standard error, or NaN where no factor would save it.

        It allows for the scores' shrinkage and for the lost degrees of freedom, against those of
        equal parts, as the adjusted errors of Imbens and Kolesár (2016) do.
        """
        count, effective = self.count, np.maximum(self.effective, 1.5)
        factors = np.sqrt((1 - 1 / count) / (1 - 1 / effective))
        factors *= stdtrit(effective - 1, 0.975) / stdtrit(count - 1, 0.975)
        return np.select([factors < _NEGLIGIBLE, factors < _HOPELESS], [1.0, factors], np.nan)


def effective_scores(problem: Problem, bread: Array, scores: Array, variances: Array) -> Array:
    """For each coefficient, the number of equal scores that would measure its variance as well.

    It is small where the variance comes from a few rare rows, such as those of a sparse cell.
    """
    freq_weights = replicate_weights(problem.family)[1]
    influences = scores @ bread / np.sqrt(np.maximum(variances, 1e-300))
    influences **= 4
    return np.asarray(1 / np.maximum(freq_weights**-3.0 @ influences, 1 / freq_weights.sum()))
