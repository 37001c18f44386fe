"""A test of whether two groups share a network of items."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, EstimationError, check_count, quoted, warn
from unnormstat.core.frames import as_pandas
from unnormstat.core.linalg import Cholesky
from unnormstat.core.run import Run
from unnormstat.items.model import PairwiseIsing
from unnormstat.items.regularized import METHOD, regularized_params
from unnormstat.items.results import PairResults, edge_index
from unnormstat.results.replicates import Failure, describe_failures, run_replicates
from unnormstat.results.report import Report

_PERMUTATIONS = 999
# With fewer rows than this for each parameter, the Wald statistic is far from chi-squared.
_ROWS_PER_PARAMETER = 10


@dataclass(frozen=True, repr=False, eq=False)
class GroupComparison(Report):
    """A test that every coupling is the same in two groups."""

    #: ``"wald"`` or ``"permutation"``.
    method: str
    #: Wald's chi-squared on ``df`` couplings, or the largest difference in any of them.
    statistic: float
    df: int
    pvalue: float
    #: The Monte Carlo error of a permutation p-value.
    mcse: float
    _edges: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """Each coupling in both groups, the difference, and its plain and Holm p-values."""
        return self._edges.copy()

    def _shown(self) -> pd.DataFrame:
        return self._edges.sort_values("pvalue", kind="stable")

    def _notes(self) -> list[str]:
        if self.method == "wald":
            head = f"Wald test of equal couplings: chi2({self.df}) = {self.statistic:.2f}"
        else:
            head = f"Permutation test of equal networks: largest difference {self.statistic:.3f}"
        error = f" ± {self.mcse:.2g}" if self.mcse else ""
        return [f"{head}, p = {self.pvalue:.3g}{error}."]


def compare_groups(
    a: Any,
    b: Any,
    *,
    permutations: int | None = None,
    seed: Seed = None,
    n_jobs: int | None = None,
) -> GroupComparison:
    """Test whether two independent groups have the same couplings.

    Unpenalised fits get a Wald test, which lets the fields h differ. Ridge and eLasso fits get
    the permutation test of van Borkulo et al. (2023): rows are shuffled between the groups and
    both are fitted again, so its null hypothesis is that the fields are the same too.

    Parameters
    ----------
    a, b : Results, PairwiseIsing or DataFrame
        A fit for each group. A model or a table is first fitted by maximum likelihood. Items are
        matched by name.
    permutations : int, optional
        Use the permutation test, with this many shuffles. Penalised fits take 999 by default.
    seed : int or numpy.random.Generator, optional
    n_jobs : int, optional
        The number of processes that share the permutations; by default, the available cores.
    """
    if permutations is not None:
        check_count("permutations", permutations)
    run = Run(seed)
    first, second = _fitted(a, run), _fitted(b, run)
    if second.model._family.pairs.coding != first.model._family.pairs.coding:
        second = second.with_coding(first.model._family.pairs.coding)
    items, couplings = _matching(first, second)
    own = np.flatnonzero(first.model._family.dependent)
    values = {"a": first._record.params[own], "b": second._record.params[couplings]}
    table = pd.DataFrame(values, index=edge_index(first))
    table["difference"] = table["a"] - table["b"]
    if permutations is None and not (_is_penalized(first) or _is_penalized(second)):
        return _wald_test(table, _covariance(first, own) + _covariance(second, couplings))
    shuffled = _shuffled_differences(
        first, second, items, permutations or _PERMUTATIONS, run, n_jobs
    )
    return _permutation_test(table, shuffled)


def _fitted(group: Any, run: Run) -> PairResults:
    if isinstance(as_pandas(group), pd.DataFrame | np.ndarray):
        group = PairwiseIsing(group)
    if isinstance(group, PairwiseIsing):
        group = group.fit(seed=run.generator())
    if not isinstance(group, PairResults):
        raise TypeError(f"Each group must be a PairwiseIsing fit, model or table, not {group!r}.")
    if not group.converged:
        raise EstimationError("A group's fit has not converged. Give it more time first.")
    return group


def _is_penalized(results: PairResults) -> bool:
    return results.method == METHOD or results._record.settings["ridge"] > 0


def _matching(first: PairResults, second: PairResults) -> tuple[Array, Array]:
    """Where the second group has each of the first's items, and each of its couplings."""
    one, other = first.model._family, second.model._family
    if unshared := sorted(set(one.items) ^ set(other.items)):
        raise DataError(f"The groups need the same items, but only one has {quoted(unshared)}.")
    items = pd.Index(other.items).get_indexer(one.items)
    ons = [first.model._named_on(), second.model._named_on()]
    if unlike := sorted({item for item, _ in ons[0].items() ^ ons[1].items()}):
        raise DataError(f"The groups differ in which value is on for {quoted(unlike)}. Recode one.")
    couplings = other.pairs.index[items[one.pairs.first], items[one.pairs.second]]
    if (couplings < 0).any() or one.pairs.width != other.pairs.width:
        raise DataError("The groups allow different pairs to interact. Give both the same graph=.")
    if not len(couplings):
        raise DataError("The models have no couplings to compare.")
    return items, couplings


def _covariance(results: PairResults, couplings: Array) -> Array:
    if results._record.covariance is None:
        raise ValueError("The Wald test needs standard errors. Fit with them, or set permutations.")
    if results.nobs < _ROWS_PER_PARAMETER * results.df_model:
        warn(
            f"A group has {results.nobs} rows for {results.df_model} parameters, too few to trust "
            "the Wald test. Pass permutations=999."
        )
    else:
        results._check_joint_test(len(couplings))
    return results._record.covariance[np.ix_(couplings, couplings)]


def _with_pvalues(table: pd.DataFrame, pvalues: Array) -> pd.DataFrame:
    # statsmodels' Holm method runs the garbage collector, which takes longer than a small fit.
    order, adjusted = np.argsort(pvalues), np.empty(len(pvalues))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return table.assign(pvalue=pvalues, adjusted=np.minimum(adjusted, 1.0))


def _wald_test(table: pd.DataFrame, covariance: Array) -> GroupComparison:
    gaps = table["difference"].to_numpy()
    statistic = float(gaps @ Cholesky(covariance).solve(gaps))
    edges = _with_pvalues(table, 2 * ndtr(-np.abs(gaps) / np.sqrt(np.diag(covariance))))
    pvalue = float(chdtrc(len(gaps), statistic))
    return GroupComparison("wald", statistic, len(gaps), pvalue, 0.0, edges)


def _permutation_test(table: pd.DataFrame, shuffled: Array) -> GroupComparison:
    sizes, count = np.abs(table["difference"].to_numpy()), len(shuffled)
    # A tie counts against significance, whatever the rounding.
    shuffled = np.abs(shuffled) + 1e-9
    edges = _with_pvalues(table, (1 + (shuffled >= sizes).sum(axis=0)) / (1 + count))
    pvalue = float(1 + (shuffled.max(axis=1) >= sizes.max()).sum()) / (1 + count)
    mcse = float(np.sqrt(pvalue * (1 - pvalue) / count))
    return GroupComparison("permutation", float(sizes.max()), len(sizes), pvalue, mcse, edges)


def _shuffled_differences(
    first: PairResults,
    second: PairResults,
    items: Array,
    count: int,
    run: Run,
    n_jobs: int | None,
) -> Array:
    recipes = [results._record.estimator for results in (first, second)]
    if recipes[0] != recipes[1]:
        raise ValueError(f"Fit both groups in the same way, not by {recipes[0]} and {recipes[1]}.")
    for results in (first, second):
        if results._record.has_dependent_rows or results.model._family.has_sampling_weights:
            raise ValueError(
                "Rows that are serially dependent, clustered or given sampling weights cannot be "
                "shuffled. Compare unpenalised fits, by the Wald test."
            )
    one, other = (
        np.repeat(fit.model._answers(), fit.model._family.copies, axis=0) for fit in (first, second)
    )
    pooled = np.vstack([one, other[:, items]])
    jobs = ((first.model, pooled, recipes[0], run.generator()) for _ in range(count))
    outcomes = run_replicates(_refit_shuffled, jobs, n_jobs)
    differences = [outcome for outcome in outcomes if not isinstance(outcome, Failure)]
    if not differences:
        raise EstimationError(describe_failures(outcomes))
    if len(differences) < count:
        warn(f"The permutations that failed were left out. {describe_failures(outcomes)}")
    return np.array(differences)


def _refit_shuffled(
    model: PairwiseIsing, pooled: Array, recipe: dict[str, Any], rng: np.random.Generator
) -> Array:
    def refit(answers: Array) -> Array:
        if recipe["method"] == METHOD:
            states = answers.astype(np.uint8)
            return regularized_params(states, model._family.pairs, recipe, Run(n_jobs=1))
        group = model._with_answers(answers)
        found = group.fit(**recipe, seed=rng, n_jobs=1, progress=False)
        if not found.converged:
            raise EstimationError("The fit did not converge.")
        return found._record.params

    one, other = np.split(rng.permutation(pooled), [model._nobs])
    return (refit(one) - refit(other))[model._family.dependent]
