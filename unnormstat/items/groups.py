"""A test of whether groups share a network of items."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import (
    DataError,
    EstimationError,
    check_choice,
    check_flag,
    quoted,
    warn,
)
from unnormstat.core.frames import as_pandas
from unnormstat.core.limits import check_amount
from unnormstat.core.row_labels import RowLabels
from unnormstat.core.run import Run
from unnormstat.fitting import Plan
from unnormstat.items.coding import ItemSpec
from unnormstat.items.kernels.binary import BinaryLayout
from unnormstat.items.model import ItemModel, PairwiseIsing
from unnormstat.items.network import BRIDGE_MEASURES, MEASURES, ItemNetwork
from unnormstat.items.results import ItemResults
from unnormstat.items.stability import network_plan, refitted_network
from unnormstat.postfit.refits import (
    Failure,
    describe_failures,
    has_lost_too_many,
    refit_many,
    seeds_for,
)
from unnormstat.postfit.report import Report
from unnormstat.postfit.wald import Wald, wald_of

_PERMUTATIONS = 999
# With fewer rows than this for each parameter, the Wald statistic is far from chi-squared.
_ROWS_PER_PARAMETER = 10


@dataclass(frozen=True, repr=False, eq=False)
class GroupComparison(Report):
    """A test that groups have the same couplings, as ``compare_groups`` returns it.

    Attributes
    ----------
    method : {"wald", "permutation"}
        The test that was made.
    statistic : float
        Wald's chi-squared or, as in ``wald_test``, F; or the absolute difference that the
        permutations tested.
    df : int
        The number of couplings compared, times one less than the number of groups.
    pvalue : float
        Of the test of the whole network.
    mcse : float
        The Monte Carlo error of a permutation p-value, and otherwise 0.
    centrality : pandas.DataFrame or None
        If it was asked for: each item's centrality in each group, with the columns of ``table``.
    """

    method: str
    statistic: float
    df: int
    pvalue: float
    mcse: float
    _edges: pd.DataFrame
    _headline: str
    _permutations: int = 0
    centrality: pd.DataFrame | None = None

    @property
    def table(self) -> pd.DataFrame:
        """Each coupling in each group, the difference, and its plain and adjusted p-values.

        The difference is a − b or, of more groups, the largest less the smallest.
        """
        return self._edges.copy()

    def _shown(self) -> pd.DataFrame:
        return self._edges.sort_values("pvalue", kind="stable")

    def _notes(self) -> list[str]:
        error = f" ± {self.mcse:.2g}" if self.mcse else ""
        notes = [f"{self._headline}, p = {self.pvalue:.3g}{error}."]
        if self.centrality is not None:
            differ = quoted(self.centrality.index[self.centrality["adjusted"] <= 0.05]) or "no item"
            name = self.centrality.columns.name.replace("_", " ")
            notes.append(f"At 5%, adjusted for the number of items, {name} differs for {differ}.")
        if not self._permutations:
            return [*notes, "The adjusted p-values are Holm's."]
        return [
            *notes,
            f"With {self._permutations} permutations, no p-value can be below "
            f"{1 / (1 + self._permutations):.2g}. The adjusted ones compare each difference with "
            "the largest in a permutation.",
        ]


def compare_groups(
    a: Any,
    b: Any,
    *more: Any,
    paired: bool = False,
    statistic: str = "auto",
    centrality: str | None = None,
    groups: Any = None,
    permutations: int | None = None,
    seed: Seed = None,
    n_jobs: int | None = None,
) -> GroupComparison:
    """Test whether two or more groups have the same couplings.

    Unpenalised fits get a Wald test, which lets the fields h differ. Ridge and eLasso fits get a
    permutation test: rows are shuffled between the groups and all are fitted again, so its null
    hypothesis is that the fields are the same too.

    Parameters
    ----------
    a, b : Results, PairwiseIsing, PairwisePotts or DataFrame
        A fit for each group. A model, or a table of binary items, is first fitted by maximum
        likelihood. Items are matched by name.
    *more : Results, PairwiseIsing, PairwisePotts or DataFrame
        Further groups, which the tables call c, d and so on.
    paired : bool, default False
        The rows are the same people each time, matched by the tables' index. This takes the
        permutation test, which then shuffles each person's own rows.
    statistic : {"auto", "maximum", "strength"}, default "auto"
        Use the permutation test, of the largest difference in a coupling or of the difference in
        global strength, the sum of the absolute couplings. ``"auto"`` is Wald's where that
        applies, and otherwise ``"maximum"``.
    centrality : str, optional
        Use the permutation test, and also test each item's value of this column of a fit's
        ``centrality()``, such as ``"strength"``.
    groups : mapping, Series or list, optional
        For a bridge centrality, the group of each item.
    permutations : int, optional
        Use the permutation test, with this many shuffles. The default is 999.
    seed : int or numpy.random.Generator, optional
        Makes the shuffles, and any fits that simulate, reproducible.
    n_jobs : int, optional
        The number of processes that share the permutations; by default, the available cores.

    Returns
    -------
    GroupComparison
        With ``statistic``, ``pvalue``, and a ``table`` that tests each coupling.

    Raises
    ------
    DataError
        If the groups differ in their items, their levels or the pairs that may interact.
    EstimationError
        If a group has no estimate, or its fit has not converged.

    References
    ----------
    van Borkulo, van Bork, Boschloo, Kossakowski, Tio, Schoevers, Borsboom and Waldorp (2023).
    Comparing network structures on three aspects: a permutation test. Psychological Methods 28,
    1273-1285.

    Examples
    --------
    >>> import unnormstat as us
    >>> votes = us.datasets.house_votes()
    >>> parties = [rows[["V1", "V2", "V10"]] for _, rows in votes.groupby("republican")]
    >>> test = us.compare_groups(*parties)
    >>> print(f"{test.method}: {test.statistic:.1f} on {test.df} df, p = {test.pvalue:.2f}")
    wald: 3.4 on 3 df, p = 0.34
    """
    check_flag("paired", paired)
    check_choice("statistic", statistic, ("auto", "maximum", "strength"))
    if centrality is not None:
        check_choice("centrality", centrality, MEASURES + BRIDGE_MEASURES)
    if (groups is None) == (centrality in BRIDGE_MEASURES):
        raise ValueError(f"groups= and centrality={quoted(BRIDGE_MEASURES)} need each other.")
    if permutations is not None:
        check_amount("permutations", permutations)
    if 2 + len(more) > len(ascii_lowercase):
        raise ValueError(f"At most {len(ascii_lowercase)} groups can be compared.")
    run = Run(seed)
    fits = [_fitted(group, run) for group in (a, b, *more)]
    items, couplings = zip(*(_matching(fits[0].spec, fit.spec) for fit in fits), strict=True)
    if isinstance(layout := fits[0].spec.family.layout, BinaryLayout):
        fits = [_in_coding(fit, layout.coding) for fit in fits]
    is_shuffled = permutations or paired or centrality or statistic != "auto"
    if not (is_shuffled or any(map(_is_penalized, fits))):
        return _wald_test(list(map(_couplings, fits, couplings)))

    network = fits[0].spec.coding.network(fits[0].spec, fits[0].record.params)
    observed = np.array(
        [
            fit.couplings().to_numpy()[own[network.first], own[network.second]]
            for fit, own in zip(fits, items, strict=True)
        ]
    )
    measure = partial(_centralities, network.grouped(groups), centrality or "strength")
    if centrality and np.isnan(measure(observed)).any():
        raise ValueError("Edges between nominal items have no sign. Test their strength instead.")
    shuffled = _Pool(fits, items, paired).shuffled(permutations or _PERMUTATIONS, run, n_jobs)
    test = _permutation_test(network.names, observed, shuffled, statistic, paired)
    if centrality is None:
        return test
    table = _tested(network.items, measure(observed), np.array(list(map(measure, shuffled))))
    return replace(test, centrality=table.rename_axis(columns=centrality))


def _in_coding(fit: ItemResults, coding: str) -> ItemResults:
    layout = fit.spec.family.layout
    return (
        fit.with_coding(coding)
        if isinstance(layout, BinaryLayout) and layout.coding != coding
        else fit
    )


def _centralities(network: ItemNetwork, name: str, weights: Array) -> Array:
    """From each group's edges, a row for each."""
    return np.array([replace(network, weights=row).measure(name) for row in weights])


def _side_by_side(names: Any, values: Array) -> pd.DataFrame:
    """``values`` has a row for each group."""
    table = pd.DataFrame(values.T, names, list(ascii_lowercase[: len(values)]))
    return table.assign(difference=values[0] - values[1] if len(values) == 2 else np.ptp(values, 0))


def _fitted(group: Any, run: Run) -> ItemResults:
    if isinstance(as_pandas(group), pd.DataFrame | np.ndarray):
        group = PairwiseIsing(group)
    if isinstance(group, ItemModel):
        group = group.fit(seed=run.generator())
    if not isinstance(group, ItemResults):
        raise TypeError(
            f"Each group must be a PairwiseIsing or PairwisePotts fit or model, "
            f"or a table, not {group!r}."
        )
    if not group.converged:
        raise EstimationError("A group's fit has not converged. Give it more time first.")
    return group


def _is_penalized(results: ItemResults) -> bool:
    estimator = results.record.estimator
    return bool(estimator and estimator.selects) or results.record.settings["ridge"] > 0


def _matching(first: ItemSpec, second: ItemSpec) -> tuple[Array, Array]:
    """Where the second group's model has each of the first's items, and each of its couplings."""
    ours, theirs = first.coding.meanings(first), second.coding.meanings(second)
    if unshared := sorted(ours.keys() ^ theirs.keys()):
        raise DataError(f"The groups need the same items, but only one has {quoted(unshared)}.")
    if unlike := [item for item in ours if ours[item] != theirs[item]]:
        raise DataError(
            f"The groups differ in the model, in the levels or in which value is on for "
            f"{quoted(unlike)}. Recode one, merging any level that the other lacks."
        )
    places = dict(zip(_coupling_keys(second), np.flatnonzero(second.family.dependent), strict=True))
    if places.keys() != set(keys := _coupling_keys(first)):
        raise DataError("The groups allow different pairs to interact. Give both the same graph=.")
    if not keys:
        raise DataError("The models have no couplings to compare.")
    return pd.Index(list(theirs)).get_indexer(list(ours)), np.array([places[key] for key in keys])


def _coupling_keys(spec: ItemSpec) -> list[Hashable]:
    """What each coupling is, whatever the order of the columns."""
    layout, items = spec.family.layout, spec.family.plain.items
    places = np.arange(layout.n_features) - np.searchsorted(layout.owner, layout.owner)
    features = [(items[item], place) for item, place in zip(layout.owner, places, strict=True)]
    products = zip(layout.first, layout.second, strict=True)
    return [frozenset((features[a], features[b])) for a, b in products]


def _couplings(results: ItemResults, places: Array) -> Wald:
    try:
        couplings = wald_of(results.spec, results.record).at(places).require_errors()
    except ValueError as error:
        raise ValueError(
            f"The Wald test needs standard errors. {error} Or set permutations."
        ) from None
    if results.nobs < _ROWS_PER_PARAMETER * results.df_model:
        warn(
            f"A group has {results.nobs} rows for {results.df_model} parameters, too few to trust "
            "the Wald test. Pass permutations=999."
        )
    return couplings


def _holm(pvalues: Array) -> Array:
    # statsmodels' Holm method runs the garbage collector, which takes longer than a small fit.
    order, adjusted = np.argsort(pvalues), np.empty(len(pvalues))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)


def _wald_test(groups: list[Wald]) -> GroupComparison:
    first, others = groups[0], groups[1:]
    table = _side_by_side(first.estimates.index, np.array([x.estimates for x in groups]))
    gaps, n = _differences(first, others), len(table)
    test, q = gaps.joint_test(), n * len(others)
    if len(others) == 1:
        each = gaps.pvalues.to_numpy()
    else:
        each = np.array([gaps.at(np.arange(k, q, n)).joint_test().pvalue for k in range(n)], float)
    name = f"F({q}, {test.df_denom:.0f})" if test.distribution == "F" else f"chi2({q})"
    return GroupComparison(
        method="wald",
        statistic=float(test.statistic),
        df=q,
        pvalue=float(test.pvalue),
        mcse=0.0,
        _edges=table.assign(pvalue=each, adjusted=_holm(each)),
        _headline=f"Wald test of equal couplings: {name} = {test.statistic:.2f}",
    )


def _differences(first: Wald, others: list[Wald]) -> Wald:
    """Of each other group from the first, one group after another."""
    each, n = [first.minus(other) for other in others], len(first.estimates)
    covariance = np.tile(first.covariance, (len(others),) * 2)
    for k, gaps in enumerate(each):
        covariance[k * n : (k + 1) * n, k * n : (k + 1) * n] = gaps.covariance
    # The fewest degrees of freedom of any pair, which errs on the safe side.
    pairs = [one.minus(other) for one, other in combinations([first, *others], 2)]
    df, joint_df = min(x.df for x in pairs), min(x.joint_df for x in pairs)
    return Wald(pd.concat([gaps.estimates for gaps in each]), covariance, df, joint_df)


def _pvalues(null: Array, observed: Array) -> Array:
    # A tie counts against significance, whatever the rounding.
    return np.asarray((1 + (null + 1e-9 >= observed).sum(axis=0)) / (1 + len(null)))


def _tested(names: Any, observed: Array, shuffled: Array) -> pd.DataFrame:
    """``observed`` is a (group, value) array, and ``shuffled`` has one for each permutation.

    Holding each difference to the largest of any keeps the family's error rate, however few the
    permutations are beside the values (Westfall and Young 1993).
    """
    sizes, gaps = np.ptp(observed, axis=0), np.ptp(shuffled, axis=1)
    return _side_by_side(names, observed).assign(
        pvalue=_pvalues(gaps, sizes), adjusted=_pvalues(gaps.max(axis=1, keepdims=True), sizes)
    )


def _permutation_test(
    names: list[str], observed: Array, shuffled: Array, statistic: str, paired: bool
) -> GroupComparison:
    null, size = np.ptp(shuffled, axis=1).max(axis=1), np.ptp(observed, axis=0).max()
    what = "networks: largest difference"
    if statistic == "strength":
        strengths = np.abs(observed).sum(axis=1)
        null, size = np.ptp(np.abs(shuffled).sum(axis=2), axis=1), np.ptp(strengths)
        listed = " against ".join(f"{strength:.3f}" for strength in strengths)
        what = f"global strength: {listed}, a difference of"
    pvalue = float(_pvalues(null, size))
    return GroupComparison(
        method="permutation",
        statistic=float(size),
        df=len(names) * (len(observed) - 1),
        pvalue=pvalue,
        mcse=float(np.sqrt(pvalue * (1 - pvalue) / len(shuffled))),
        _edges=_tested(names, observed, shuffled),
        _headline=f"{'Paired p' if paired else 'P'}ermutation test of equal {what} {size:.3f}",
        _permutations=len(shuffled),
    )


class _Pool:
    """The groups' rows in one model, to be dealt out afresh."""

    def __init__(self, fits: list[ItemResults], items: tuple[Array, ...], paired: bool) -> None:
        """``items`` says where each group has each of the first's."""
        self.plan, *others = (network_plan(fit.record) for fit in fits)
        for plan in others:
            if plan != self.plan:
                raise ValueError(
                    f"Fit the groups in the same way, not by {_options(self.plan)} and "
                    f"{_options(plan)}."
                )
        for fit in fits:
            if fit.record.has_dependent_rows or fit.spec.family.has_sampling_weights:
                raise ValueError(
                    "Rows that are serially dependent, clustered or given sampling weights cannot "
                    "be shuffled. Compare unpenalised fits, by the Wald test."
                )
            if fit.spec.family.covariates.shape[1]:
                raise ValueError(
                    "Rows with covariates cannot be shuffled between groups. Compare unpenalised "
                    "fits of independent groups, by the Wald test."
                )
        families = [fit.spec.family.plain for fit in fits]
        answers = np.vstack([x.answers[:, own] for x, own in zip(families, items, strict=True)])
        pooled = families[0].with_answers(answers)
        #: By group, how many copies it has of each of the pool's rows.
        self.counts = block_diag(*(family.freq_weights for family in families))
        if (self.counts > 1).any():
            if paired:
                raise ValueError("paired=True needs a row for each person, not frequency weights.")
            pooled = pooled.weighted(self.counts.sum(axis=0).astype(float))
        self.spec = replace(fits[0].spec, family=pooled, given_rows=None)
        self.partners = _partners([fit.spec.rows for fit in fits]) if paired else None

    def shuffled(self, count: int, run: Run, n_jobs: int | None) -> Array:
        """The edges, as a (permutation, group, edge) array."""
        outcomes = refit_many(self._deal, self._edges, seeds_for(run, count), n_jobs)
        weights = [outcome for outcome in outcomes if not isinstance(outcome, Failure)]
        if has_lost_too_many(outcomes):
            raise EstimationError(
                f"{describe_failures(outcomes)} That is over a fifth, so there is no valid test."
            )
        if len(weights) < count:
            warn(f"The permutations that failed were left out. {describe_failures(outcomes)}")
        return np.array(weights)

    def _deal(self, _: int, seed: int) -> Array:
        """Other ``counts``."""
        rng, counts = np.random.default_rng(seed), self.counts.copy()
        if self.partners is None:
            left = counts.sum(axis=0)
            for own in counts:
                own[:] = rng.multivariate_hypergeometric(left, own.sum())
                left -= own
        else:
            counts[:, self.partners] = counts[:, rng.permuted(self.partners, axis=1)]
        return counts

    def _edges(self, counts: Array, seed: int) -> list[Array]:
        groups = [self.spec.coding.resampled(self.spec, own) for own in counts]
        return [refitted_network(self.plan, x, seed + k).weights for k, x in enumerate(groups)]


def _options(plan: Plan) -> dict[str, Any]:
    shared = {"method": plan.estimator.name, "ridge": plan.ridge, "mc_tol": plan.mc_tol}
    return shared | plan.estimator.options


def _partners(groups: list[RowLabels]) -> Array:
    """Each person's places in the pool. Whoever lost a row keeps the others in place."""
    matches = [_match(groups[0], rows) for rows in groups]
    starts = np.cumsum([0, *(rows.is_kept.sum() for rows in groups)])
    in_all = np.all([rows.is_kept[own] for rows, own in zip(groups, matches, strict=True)], axis=0)
    if not in_all.any():
        raise DataError("paired=True needs people who answered every time, and there are none.")
    places = [
        start + np.cumsum(rows.is_kept)[own] - 1
        for start, rows, own in zip(starts, groups, matches, strict=False)
    ]
    return np.column_stack(places)[in_all]


def _match(one: RowLabels, other: RowLabels) -> Array:
    """Where the other group has each of the one's people."""
    if len(one.index) != len(other.index):
        raise DataError(
            f"paired=True needs the same people in both groups, but they have {len(one.index)} and "
            f"{len(other.index)} rows. Keep those in both: a.align(b, join='inner', axis=0)."
        )
    match = np.arange(len(one.index))
    if not one.index.equals(other.index):
        advice = "Index both tables by person or, if they are in one order, reset both indexes."
        if not (
            one.is_labelled and other.is_labelled and one.index.is_unique and other.index.is_unique
        ):
            raise DataError(f"paired=True needs a distinct label on each row of both. {advice}")
        match = other.index.get_indexer(one.index)
        if (match < 0).any():
            raise DataError(
                f"Only the first group has the rows {quoted(one.index[match < 0], 5)}. {advice}"
            )
    return match
