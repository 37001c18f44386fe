"""A test of whether two groups share a network of items."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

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
from unnormstat.core.run import Run
from unnormstat.items.base_model import TableModel
from unnormstat.items.model import PairwiseIsing
from unnormstat.items.regularized import METHOD
from unnormstat.items.results import NetworkResults
from unnormstat.items.shuffling import Pool
from unnormstat.postfit.report import Report
from unnormstat.postfit.wald import Wald, wald_of

_PERMUTATIONS = 999
# With fewer rows than this for each parameter, the Wald statistic is far from chi-squared.
_ROWS_PER_PARAMETER = 10


@dataclass(frozen=True, repr=False, eq=False)
class GroupComparison(Report):
    """A test that two groups have the same couplings, as ``compare_groups`` returns it.

    Attributes
    ----------
    method : {"wald", "permutation"}
        The test that was made.
    statistic : float
        Wald's chi-squared or, as in ``wald_test``, F; or the absolute difference that the
        permutations tested.
    df : int
        The number of couplings compared.
    pvalue : float
        Of the test of the whole network.
    mcse : float
        The Monte Carlo error of a permutation p-value, and otherwise 0.
    """

    method: str
    statistic: float
    df: int
    pvalue: float
    mcse: float
    _edges: pd.DataFrame
    _headline: str
    _permutations: int = 0

    @property
    def table(self) -> pd.DataFrame:
        """Each coupling in both groups, the difference, and its plain and adjusted p-values."""
        return self._edges.copy()

    def _shown(self) -> pd.DataFrame:
        return self._edges.sort_values("pvalue", kind="stable")

    def _notes(self) -> list[str]:
        error = f" ± {self.mcse:.2g}" if self.mcse else ""
        notes = [f"{self._headline}, p = {self.pvalue:.3g}{error}."]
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
    *,
    paired: bool = False,
    statistic: str = "auto",
    permutations: int | None = None,
    seed: Seed = None,
    n_jobs: int | None = None,
) -> GroupComparison:
    """Test whether two groups have the same couplings.

    Unpenalised fits get a Wald test, which lets the fields h differ. Ridge and eLasso fits get a
    permutation test: rows are shuffled between the groups and both are fitted again, so its null
    hypothesis is that the fields are the same too.

    Parameters
    ----------
    a, b : Results, PairwiseIsing, PairwisePotts or DataFrame
        A fit for each group. A model, or a table of binary items, is first fitted by maximum
        likelihood. Items are matched by name.
    paired : bool, default False
        The rows are the same people twice, matched by the tables' index. This takes the permutation
        test, which then swaps each person's two rows or not, at random.
    statistic : {"auto", "maximum", "strength"}, default "auto"
        Use the permutation test, of the largest difference in a coupling or of the difference in
        global strength, the sum of the absolute couplings. ``"auto"`` is Wald's where that
        applies, and otherwise ``"maximum"``.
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
    if permutations is not None:
        check_amount("permutations", permutations)
    run = Run(seed)
    first, second = _fitted(a, run), _fitted(b, run)
    items, couplings = _matching(first.model, second.model)
    second = second._coded_like(first)
    is_shuffled = permutations or paired or statistic != "auto"
    if not (is_shuffled or _is_penalized(first) or _is_penalized(second)):
        own = np.flatnonzero(first.model._family.dependent)
        table = _side_by_side(first.params.iloc[own], second.record.params[couplings])
        return _wald_test(table, _couplings(first, own).minus(_couplings(second, couplings)))
    network = first._network
    theirs = second._network.matrix().to_numpy()[items[network.first], items[network.second]]
    table = _side_by_side(pd.Series(network.weights, network.names), theirs)
    pool = Pool(first, second, items, paired=paired)
    shuffled = pool.shuffled_weights(permutations or _PERMUTATIONS, run, n_jobs)
    return _permutation_test(table, shuffled, statistic, paired)


def _side_by_side(ours: pd.Series, theirs: Array) -> pd.DataFrame:
    return pd.DataFrame({"a": ours, "b": theirs, "difference": ours - theirs})


def _fitted(group: Any, run: Run) -> NetworkResults:
    if isinstance(as_pandas(group), pd.DataFrame | np.ndarray):
        group = PairwiseIsing(group)
    if isinstance(group, TableModel):
        group = group.fit(seed=run.generator())
    if not isinstance(group, NetworkResults):
        raise TypeError(
            f"Each group must be a PairwiseIsing or PairwisePotts fit or model, "
            f"or a table, not {group!r}."
        )
    if not group.converged:
        raise EstimationError("A group's fit has not converged. Give it more time first.")
    return group


def _is_penalized(results: NetworkResults) -> bool:
    return results.method == METHOD or results.record.settings["ridge"] > 0


def _matching(first: Any, second: Any) -> tuple[Array, Array]:
    """Where the second group's model has each of the first's items, and each of its couplings."""
    ours, theirs = first._meanings(), second._meanings()
    if unshared := sorted(ours.keys() ^ theirs.keys()):
        raise DataError(f"The groups need the same items, but only one has {quoted(unshared)}.")
    if unlike := [item for item in ours if ours[item] != theirs[item]]:
        raise DataError(
            f"The groups differ in the model, in the levels or in which value is on for "
            f"{quoted(unlike)}. Recode one, merging any level that the other lacks."
        )
    places = dict(
        zip(second._coupling_keys(), np.flatnonzero(second._family.dependent), strict=True)
    )
    if places.keys() != set(keys := first._coupling_keys()):
        raise DataError("The groups allow different pairs to interact. Give both the same graph=.")
    if not keys:
        raise DataError("The models have no couplings to compare.")
    return pd.Index(list(theirs)).get_indexer(list(ours)), np.array([places[key] for key in keys])


def _couplings(results: NetworkResults, places: Array) -> Wald:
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


def _wald_test(table: pd.DataFrame, gaps: Wald) -> GroupComparison:
    test, each, q = gaps.joint_test(), gaps.pvalues.to_numpy(), len(table)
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


def _permutation_test(
    table: pd.DataFrame, shuffled: Array, statistic: str, paired: bool
) -> GroupComparison:
    """``shuffled`` is a (permutation, group, edge) array."""
    count, sizes = len(shuffled), np.abs(table["difference"].to_numpy())

    def pvalues(null: Array, observed: Array) -> Array:
        # A tie counts against significance, whatever the rounding.
        return np.asarray((1 + (null + 1e-9 >= observed).sum(axis=0)) / (1 + count))

    gaps = np.abs(shuffled[:, 0] - shuffled[:, 1])
    largest = gaps.max(axis=1)
    # Holding each edge to the largest gap of any keeps the family's error rate, however few the
    # permutations are beside the edges (Westfall and Young 1993).
    edges = table.assign(pvalue=pvalues(gaps, sizes), adjusted=pvalues(largest[:, None], sizes))
    null, observed, what = largest, sizes.max(), "networks: largest difference"
    if statistic == "strength":
        a, b = table[["a", "b"]].abs().sum()
        null, observed = np.abs(np.abs(shuffled).sum(axis=2) @ [1, -1]), abs(a - b)
        what = f"global strength: {a:.3f} against {b:.3f}, a difference of"
    pvalue = float(pvalues(null, observed))
    return GroupComparison(
        method="permutation",
        statistic=float(observed),
        df=len(sizes),
        pvalue=pvalue,
        mcse=float(np.sqrt(pvalue * (1 - pvalue) / count)),
        _edges=edges,
        _headline=f"{'Paired p' if paired else 'P'}ermutation test of equal {what} {observed:.3f}",
        _permutations=count,
    )
