"""The eLasso (van Borkulo et al. 2014): each item's lasso regression on the others.

A coupling is the mean of its pair's two slopes. Covariates are in every regression, unpenalised.

With missing answers, an item's regression takes the rows that have its own answer. The other
answers are imputed many times, from a dense model that is fitted by stochastic EM. Imputations
repeat that model's noise as if it were data, so a slope's price in the extended BIC is multiplied
by the ratio of the regression's rows to those that have both answers.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from unnormstat.core.arrays import Array
from unnormstat.core.errors import (
    DataError,
    OutOfTime,
    check_choice,
    check_positive,
    is_silenced,
    quoted,
)
from unnormstat.core.family import Family, Unsupported
from unnormstat.core.parameters import Parameters
from unnormstat.core.problem import Estimate, Problem
from unnormstat.core.run import Run
from unnormstat.core.solver import Target, maximize
from unnormstat.estimators import MLE, Estimator
from unnormstat.inference.initial import solve_from_zero
from unnormstat.items.existence import MAX_PARAMETERS
from unnormstat.items.family import ItemFamily, Items, TableFamily
from unnormstat.items.kernels.binary import BinaryLayout
from unnormstat.items.kernels.levels import LevelLayout
from unnormstat.items.lasso import LogisticPaths, MultinomialPath

_ITEMS_PER_BLOCK = 25
# Copies of each incomplete row, the Gibbs sweeps in each round of EM, and the most rounds.
_IMPUTATIONS, _SWEEPS, _MAX_ROUNDS = 20, 3, 25
# Beyond this many incomplete rows, equal ones share their copies.
_MAX_APART = 20_000
# The dense model's ridge on its couplings, and the slight one that keeps the rest finite.
_RIDGE, _SLIGHT_RIDGE = 1.0, 0.01


@dataclass(frozen=True)
class ELasso(Estimator):
    """``fit_regularized`` documents its options."""

    gamma: float = 0.25
    rule: str = "and"
    thresholds: str = "nodewise"

    name, title = "elasso", "eLasso (nodewise)"
    takes_missing = selects = True

    def __post_init__(self) -> None:
        check_positive("gamma", self.gamma, or_zero=True)
        check_choice("rule", self.rule, ("and", "or"))
        check_choice("thresholds", self.thresholds, ("nodewise", "means"))

    @property
    def options(self) -> dict[str, Any]:
        return super().options | {"gamma": float(self.gamma), "rule": self.rule}

    def check(self, family: Family) -> None:
        _items(family)

    def chosen_for(self, problem: Problem) -> Estimator:
        if problem.family.has_sampling_weights:
            raise ValueError(
                "The eLasso is tuned by the extended BIC, which sampling weights do not have. Use "
                "fit(ridge=1)."
            )
        if problem.ridge or problem.start is not None or problem.cov_type not in ("auto", "none"):
            raise ValueError("The eLasso takes no ridge, start_params or cov_type. Leave them out.")
        return super().chosen_for(problem)

    def estimate(self, problem: Problem) -> Estimate:
        try:
            return self.fit(problem)
        except OutOfTime:
            warning = "The eLasso ran out of time, and has no estimates. Give it a longer max_time."
            unknown = np.full(len(problem.parameters.names), np.nan)
            return Estimate(unknown, None, "none", np.nan, converged=False, warnings=[warning])

    def fit(self, problem: Problem) -> Estimate:
        family = _items(problem.family)
        plain, layout = family.plain, family.layout
        is_rare = _too_rare(plain)
        takes_part = np.bincount(layout.owner, ~is_rare) > 0
        if not is_silenced():  # a replicate goes on, with no edges for such an item
            plain.refuse_constant_items()
            _refuse_infinite_effects(problem, family)
        if isinstance(layout, BinaryLayout):
            plain = plain.with_layout(layout.in_coding("01"))
        rows = _Rows.of(plain, family.covariates, problem.run)
        params = _nodewise(plain, rows, is_rare, self.gamma, self.rule, problem.run)
        if isinstance(layout, BinaryLayout) and layout.off:
            conversion = layout.in_coding("01").conversion(
                layout.coding, len(params) - layout.width
            )
            params = conversion @ params
        estimate = Estimate(params, None, "none", np.nan if plain.unobserved else 0.0)
        if not takes_part.all():
            estimate.warnings.append(
                "These items have one of their answers in only one row: "
                f"{quoted(np.array(plain.items)[~takes_part].tolist())}. That is too few to judge "
                "a coupling by, so they are left out of the regressions and have no edges."
            )
        if self.thresholds == "means":
            estimate = _matching_means(problem, family, estimate)
        problem.record(self.name, estimate.theta)
        return estimate


def _items(family: Family) -> Items:
    if not isinstance(family, ItemFamily | TableFamily):
        raise Unsupported("it is for PairwiseIsing and PairwisePotts")
    return family


def _too_rare(plain: ItemFamily) -> Array:
    """Marks the features that leave their commonest value less than twice, as glmnet refuses.

    Two items endorsed by the same single row would otherwise get a huge coupling.
    """
    counts = plain.freq_weights[:, None] * plain.is_seen[:, plain.layout.owner]
    features = plain.layout.features(plain.data).astype(np.int64)
    columns = zip((features - features.min()).T, counts.T, strict=True)
    return np.asarray(counts.sum(axis=0) - [np.bincount(*column).max() for column in columns] < 2)


def _with_couplings(problem: Problem, family: Items, params: Array) -> Problem:
    """The problem of all the other parameters, with the couplings held at ``params``."""
    is_kept, parameters = ~family.dependent | (params != 0), problem.parameters
    sparse = family.with_layout(family.layout.keeping(is_kept[family.dependent]))
    kept = Parameters.plain(np.array(parameters.names)[is_kept].tolist(), sparse.dependent)
    kept = replace(kept, units=parameters.units[is_kept]).fixing(sparse.dependent, params[is_kept])
    # The ridge has no free coupling to act on. It only tells the checks that empty cells are safe.
    return Problem(sparse, kept, problem.run, mc_tol=problem.mc_tol, cov_type="none", ridge=1.0)


def _refuse_infinite_effects(problem: Problem, family: Items) -> None:
    """No penalty acts on covariates, so they must have estimates when there are no couplings."""
    if family.covariates.shape[1]:
        alone = _with_couplings(problem, family, np.zeros(len(family.dependent)))
        solve_from_zero(alone, alone.family.observed_pseudo_likelihood(), "likelihood", None)


def _matching_means(problem: Problem, family: Items, sparse: Estimate) -> Estimate:
    """The likelihood's maximum with the couplings held, at which the model has the data's means."""
    held = _with_couplings(problem, family, sparse.theta)
    found = MLE().chosen_for(held).estimate(held)
    parameters, is_own = found.parameters or held.parameters, ~held.family.dependent
    theta, mcse = sparse.theta.copy(), np.full(len(sparse.theta), sparse.mcse)
    errors = np.zeros(len(is_own))
    errors[parameters.free] = found.mcse
    theta[~family.dependent] = parameters.full(found.theta)[is_own]
    mcse[~family.dependent] += errors[is_own]
    warnings = sparse.warnings + found.warnings
    return Estimate(theta, None, "none", mcse, found.converged, warnings, {"Thresholds": "means"})


@dataclass(frozen=True)
class _Rows:
    """Distinct complete rows, with how many of the data's each stands for."""

    states: Array
    #: False where an answer is imputed.
    is_seen: Array
    covariates: Array
    counts: Array

    @classmethod
    def of(cls, plain: ItemFamily, covariates: Array, run: Run) -> "_Rows":
        is_seen = plain.is_seen
        rows = cls(plain.data * is_seen, is_seen, covariates, plain.freq_weights * 1.0).merged()
        return _imputed(plain, rows, run) if plain.unobserved else rows

    def at(self, places: Array) -> Self:
        parts = self.states, self.is_seen, self.covariates, self.counts
        return type(self)(*(part[places] for part in parts))

    def merged(self) -> Self:
        covariates = np.ascontiguousarray(self.covariates).view(np.uint8)
        cells = np.hstack([2 * self.states + self.is_seen, covariates])
        keys = np.ascontiguousarray(cells).view(f"V{cells.shape[1]}").ravel()
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        return replace(self.at(firsts), counts=np.bincount(kinds, self.counts))


def _imputed(plain: ItemFamily, rows: _Rows, run: Run) -> _Rows:
    """With many copies of each incomplete row, drawn given its answers."""
    layout, rng = plain.layout, run.generator()
    n_effects = rows.covariates.shape[1] * layout.n_features
    if layout.width + n_effects > MAX_PARAMETERS:
        raise DataError(
            f"Imputing the missing answers takes a model of {layout.width + n_effects:,} "
            f"parameters, and the limit is {MAX_PARAMETERS:,}. Build the model with "
            "missing='drop', or allow fewer pairs with graph=."
        )
    # The slight ridge is slight only on standardised covariates, and not on, say, a year.
    covariates = _standardized(rows.covariates, rows.counts)[0]
    missed = 1 - (rows.counts @ rows.is_seen).min() / rows.counts.sum()
    # Equal rows are imputed apart, so that the noise of it falls with the data's own.
    is_complete = rows.is_seen.all(axis=1)
    apart = np.ceil(rows.counts * min(1.0, _MAX_APART / rows.counts[~is_complete].sum()))
    copies = np.where(is_complete, 1, _IMPUTATIONS * apart.astype(int))
    places = np.arange(len(copies)).repeat(copies)
    given = rows.covariates[places]
    rows = replace(rows, covariates=covariates, counts=rows.counts / copies).at(places)
    for item, counts in enumerate(np.tensordot(plain.weights, plain.indicators, 1)):
        counts = counts[: layout.levels[item]] + 1e-9  # a resample may have no answer to it
        gaps = np.flatnonzero(~rows.is_seen[:, item])
        rows.states[gaps, item] = rng.choice(len(counts), len(gaps), p=counts / counts.sum())
    is_coupling = np.pad(plain.dependent, (0, n_effects))
    parameters = Parameters.plain([""] * len(is_coupling), is_coupling)
    penalty, eta = np.where(is_coupling, _RIDGE, _SLIGHT_RIDGE), np.zeros(len(is_coupling))
    # Each round leaves roughly the root of the missing share of the error, and 1% will do.
    rounds = int(np.clip(np.ceil(2 * np.log(0.01) / np.log(min(missed, 0.99))), 3, _MAX_ROUNDS))
    for done in range(rounds):
        run.report("imputing", done / rounds)
        some = rows.merged()
        objective = plain.regressions(some.states, some.is_seen, some.covariates)
        target = Target(objective.weighted(some.counts), parameters, penalty)
        eta = maximize(target, eta, lambda _: run.check(), rough=True)
        for _ in range(_SWEEPS):
            _draw_missing(plain, eta, rows, rng, run)
    return replace(rows, covariates=given).merged()


def _standardized(columns: Array, counts: Array) -> tuple[Array, Array, Array]:
    """With the means and the spreads that were taken out."""
    means = counts @ columns / counts.sum()
    spreads = np.sqrt(counts @ (columns - means) ** 2 / counts.sum())
    spreads[spreads < 1e-12 * np.abs(means) + 1e-300] = 1.0
    return (columns - means) / spreads, means, spreads


def _draw_missing(
    plain: ItemFamily, eta: Array, rows: _Rows, rng: np.random.Generator, run: Run
) -> None:
    """A Gibbs sweep, in place. A row's copies take evenly spaced variates, which is less noisy."""
    layout, spacing = plain.layout, np.arange(_IMPUTATIONS) / _IMPUTATIONS
    for item in np.flatnonzero(~rows.is_seen.all(axis=0)):
        run.check()
        places = np.flatnonzero(~rows.is_seen[:, item])
        logs = layout.log_weights(eta, layout.features(rows.states[places]))[:, item]
        logs += layout.shifted_levels(layout.shifts(eta, rows.covariates[places]))[:, item]
        offsets = rng.random((len(places) // _IMPUTATIONS, 1)) / _IMPUTATIONS
        variates = rng.permuted(offsets + spacing, axis=1)
        bounds = softmax(logs[:, : layout.levels[item]], axis=1).cumsum(axis=1)[:, :-1]
        rows.states[places, item] = (variates.reshape(-1, 1) >= bounds).sum(axis=1)


def _nodewise(
    plain: ItemFamily, rows: _Rows, is_rare: Array, gamma: float, rule: str, run: Run
) -> Array:
    """All the parameters; for binary items, in the 0/1 coding."""
    layout, owner, n_features = plain.layout, plain.layout.owner, plain.layout.n_features
    columns = np.hstack([layout.features(rows.states), rows.covariates])
    design, means, spreads = _standardized(columns, rows.counts)

    together = (rows.is_seen.T * rows.counts @ rows.is_seen)[np.ix_(owner, owner)]
    is_candidate = (layout.product >= 0) & np.outer(~is_rare, ~is_rare) & (together > 0)
    prices = np.zeros((n_features, design.shape[1]))
    ratios = np.diag(together)[:, None] / np.maximum(together, 1e-300)
    prices[:, :n_features] = np.where(is_candidate, ratios, np.inf)
    prices[is_rare] = np.inf

    slopes, thresholds = np.zeros(prices.shape), np.zeros((plain.n_sites, plain.n_levels))

    def regress(items: Array) -> None:
        """Items that are seen in the same rows."""
        is_used = rows.is_seen[:, items[0]]
        used, counts, answers = design[is_used], rows.counts[is_used], rows.states[is_used].T[items]
        is_own = np.isin(owner, items)
        if isinstance(layout, BinaryLayout) and not is_rare[items[0]]:
            paths = LogisticPaths(np.c_[used, np.ones(len(used))], counts, answers, prices[is_own])
            coefs = paths.best_on_path(gamma, run)
            slopes[is_own] = coefs[:, :-1] / spreads
            thresholds[items, 1] = coefs[:, -1] - slopes[is_own] @ means
            return
        # Resampled rows may lack some levels.
        (item,), (levels, answers) = items, np.unique(answers[0], return_inverse=True)
        own = layout.own_features(item) if isinstance(layout, LevelLayout) else np.eye(2)[:, 1:]
        logs = np.full(plain.n_levels, -np.inf)
        logs[levels] = np.log(np.bincount(answers, counts))
        if len(levels) > 1 and not is_rare[is_own].all():
            path = MultinomialPath(used, counts, answers, own[levels], prices[is_own])
            scaled, intercepts = path.split(path.best_on_path(gamma, run)[0])
            slopes[is_own] = scaled / spreads
            logs[levels] = intercepts - own[levels] @ (slopes[is_own] @ means)
        thresholds[item] = logs - logs[0] if 0 in levels else np.inf

    # Binary items that have every answer share one design, and move together by matrix products.
    is_alone = np.ones(plain.n_sites, bool)
    if isinstance(layout, BinaryLayout):
        is_alone = is_rare | ~rows.is_seen.all(axis=0)
    alike = np.flatnonzero(~is_alone)
    blocks = [alike[k : k + _ITEMS_PER_BLOCK] for k in range(0, len(alike), _ITEMS_PER_BLOCK)]
    run.report("regressions")
    run.map(regress, [*blocks, *np.flatnonzero(is_alone)[:, None]], design.size * n_features)

    # A regression selects an item if it gives any of that item's features a slope.
    slopes, effects = np.hsplit(slopes, [n_features])
    selects = np.zeros((plain.n_sites,) * 2, bool)
    selects[tuple(owner[np.argwhere(slopes).T])] = True
    is_edge = selects & selects.T if rule == "and" else selects | selects.T
    a, b = layout.first, layout.second
    couplings = np.where(is_edge[owner[a], owner[b]], (slopes + slopes.T)[a, b] / 2, 0.0)
    has_threshold = np.arange(1, plain.n_levels) < layout.levels[:, None]
    return np.r_[thresholds[:, 1:][has_threshold], couplings, effects.T.ravel()]
