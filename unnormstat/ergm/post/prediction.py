"""The probability of each tie, or its expected count, and how well those rank the ties."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.integrate import trapezoid
from scipy.special import expit, logit

from unnormstat._jit.decorators import kernel
from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, warn
from unnormstat.core.run import Run
from unnormstat.ergm.constraints.rules import row_degrees
from unnormstat.ergm.family import GraphFamily
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.samplers.system import GraphSystem
from unnormstat.ergm.valued.family import ValuedFamily
from unnormstat.mcmc.chains import N_CHAINS, Chains
from unnormstat.mcmc.discrete.family import NO_SITES
from unnormstat.mcmc.discrete.primitives import log_odds
from unnormstat.postfit.report import Report, panels

MAX_NODES = 10_000
_MAX_DRAWS, _MIN_DRAWS = 2000, 200
_COMPLETIONS = 400
_SITES_PER_CALL = 1_000_000


def tie_probabilities(network: Network, family: GraphFamily, eta: Array, seed: Seed) -> Array:
    """At each of the family's sites."""
    if (np.bincount(network.network_of) ** 2).sum() > MAX_NODES**2:
        raise DataError(
            f"predict gives a value for every pair of nodes, and takes at most as many as "
            f"{MAX_NODES:,} nodes have. Use simulate() instead."
        )
    if family.has_fixed_count:
        return _frequencies(family.all_sites(), _draws(family, eta, seed))
    if family.unobserved and (eta[family.dependent].any() or family.is_constrained):
        return _over_completions(family, eta, seed)
    return expit(_conditional_log_odds(family, eta, family.data[0]))


@kernel
def _log_odds_at(system: GraphSystem, sites: Array, out: Array) -> None:
    for k in range(len(sites)):
        out[k] = log_odds(system, sites[k])


def _conditional_log_odds(family: GraphFamily, eta: Array, state: Array) -> Array:
    sites, system = family.all_sites(), family.loaded_system(eta, state, NO_SITES)
    out = np.empty(len(sites))
    for first in range(0, len(sites), _SITES_PER_CALL):
        some = slice(first, first + _SITES_PER_CALL)
        _log_odds_at(system, sites[some], out[some])
    if family.is_constrained:
        n, is_directed, space = family.dyads.n, family.dyads.is_directed, family.space
        (tails, heads), is_tie = nodes_of(sites), np.isin(sites, state)
        degrees = row_degrees(state, n, is_directed)
        for rows in (tails, heads + n if is_directed else heads):
            out[is_tie & (degrees == space.lower)[rows]] = np.inf
            out[~is_tie & (degrees == space.upper)[rows]] = -np.inf
    return out


def _draws(family: GraphFamily, eta: Array, seed: Seed) -> Iterator[Array]:
    """Networks from the model, with the observed dyads kept if any are unobserved."""
    total = int(np.clip(5e7 / family.n_sites, _MIN_DRAWS, _MAX_DRAWS))
    sites = [family.unobserved[0]] * N_CHAINS if family.unobserved else None
    with Run(seed, progress=None) as run:
        chains = Chains(family, run, sites=sites)
        for states in chains.batches_of_states(eta, total, chains.warm_up(eta)):
            yield from states


def _frequencies(sites: Array, states: Iterator[Array]) -> Array:
    counts, total = np.zeros(len(sites)), 0
    for state in states:
        counts[np.searchsorted(sites, state[np.isin(state, sites)])] += 1
        total += 1
    return counts / total


def _over_completions(family: GraphFamily, eta: Array, seed: Seed) -> Array:
    """Average over the unobserved dyads.

    The completions are drawn given every observed dyad. To leave one out, use that the odds of
    its other value are the mean, over those completions, of its conditional odds.
    """
    sites = family.all_sites()
    is_unobserved = np.isin(sites, family.unobserved[0])
    signs = np.where(np.isin(sites, family.data[0]), -1, 1)
    other_odds, chances, total = np.zeros(len(sites)), np.zeros(is_unobserved.sum()), 0
    for state in _draws(family, eta, seed):
        conditional = _conditional_log_odds(family, eta, state)
        other_odds += np.exp(np.minimum(signs * conditional, 300.0))
        chances += expit(conditional[is_unobserved])
        total += 1
    result = np.where(signs > 0, other_odds, total) / (other_odds + total)
    if not family.is_spanned_by_toggles(eta):
        # Some completions are possible only with the other value, and those are never drawn.
        warn(
            "With bounds on degree or an infinite coefficient of a dependent term, only the "
            "unobserved dyads are predicted. The observed ones are NaN."
        )
        result[:] = np.nan
    result[is_unobserved] = chances / total
    return result


def labelled(network: Network, sites: Array, values: Array) -> Any:
    """For each network, a matrix with these values, zero at other dyads and a NaN diagonal."""
    whole = sparse.csr_array((values, nodes_of(sites)), (network.n, network.n))
    whole = whole if network.is_directed else whole + whole.T
    tables = []
    for numbers in network.numbers:
        rows = columns = np.array(list(numbers.values()))
        if network.n_first:
            rows, columns = rows[rows < network.n_first], rows[rows >= network.n_first]
        index, names = (
            pd.Index([network.own_labels[k] for k in axis], tupleize_cols=False)
            for axis in (rows, columns)
        )
        own = whole[rows].tocoo()
        order = np.argsort(columns)
        matrix = np.zeros((len(rows), len(columns)))
        matrix[own.row, order[np.searchsorted(columns[order], own.col)]] = own.data
        matrix[rows[:, None] == columns] = np.nan
        tables.append(pd.DataFrame(matrix, index, names))
    return network.as_given(tables)


def expected_values(family: ValuedFamily, eta: Array, seed: Seed) -> Array:
    """Each site's mean, given the other sites that were observed.

    The unobserved ones are drawn given every observed site. To leave one of those out, each draw
    is weighted by one over the chance of that site's own value.
    """
    family.require_normalizable(eta)
    sites = family.all_sites()
    if not (family.unobserved and eta[family.dependent].any()):
        return family.conditionals(eta, family.data[0], sites)[0]
    is_unobserved = np.isin(sites, family.unobserved[0])
    means, log_total = np.zeros(len(sites)), np.full(len(sites), -np.inf)
    with Run(seed, progress=None) as run:
        chains = Chains(family, run, sites=[family.unobserved[0]] * N_CHAINS)
        for states in chains.batches_of_states(eta, _COMPLETIONS, chains.warm_up(eta)):
            for state in states:
                own, log_chances = family.conditionals(eta, state, sites)
                log_weights = np.where(is_unobserved, 0.0, -log_chances)
                log_total = np.logaddexp(log_total, log_weights)
                means += np.exp(log_weights - log_total) * (own - means)
    return means


# How well predicted probabilities rank ties above non-ties.

# Log-odds that agree to this many decimals differ only by rounding, and share a rank.
_DECIMALS = 10


class ROC(Report):
    """How well a fit ranks the ties, as its ``roc`` returns it. It prints as a table.

    Attributes
    ----------
    auc : float
        The area under the ROC curve: the chance that a tie is ranked above a non-tie, with equal
        ranks counting a half. Guessing gives 0.5.
    average_precision : float
        The area under the precision-recall curve, taken in steps. Guessing gives the density.
    curve : pandas.DataFrame
        If each dyad with at least the probability ``threshold`` is called a tie: the
        ``false_positive_rate``, the ``recall`` (or true positive rate) and the ``precision``.
    """

    def __init__(self, chances: Array, is_tie: Array) -> None:
        self._n_ties, self._n_dyads = int(is_tie.sum()), len(is_tie)
        if not 0 < self._n_ties < self._n_dyads:
            raise ValueError(
                f"roc needs both ties and non-ties, but {self._n_ties:,} of the "
                f"{self._n_dyads:,} observed dyads are ties. Use logpdf() to score these data."
            )
        keys = -np.round(logit(chances), _DECIMALS)
        _, first, rank = np.unique(keys, return_index=True, return_inverse=True)
        hits, called = np.cumsum(np.bincount(rank, is_tie)), np.cumsum(np.bincount(rank))
        recall, precision = hits / self._n_ties, hits / called
        false_alarms = (called - hits) / (self._n_dyads - self._n_ties)
        self.auc = float(trapezoid(np.r_[0, recall], np.r_[0, false_alarms]))
        self.average_precision = float(np.diff(recall, prepend=0) @ precision)
        self.curve = pd.DataFrame(
            {"false_positive_rate": false_alarms, "recall": recall, "precision": precision},
            pd.Index(chances[first], name="threshold"),
        )

    @property
    def table(self) -> pd.DataFrame:
        """Both areas, beside what guessing would give."""
        return pd.DataFrame(
            {
                "model": [self.auc, self.average_precision],
                "guessing": [0.5, self._n_ties / self._n_dyads],
            },
            ["auc", "average_precision"],
        )

    def _notes(self) -> list[str]:
        return [
            f"From {self._n_ties:,} ties among {self._n_dyads:,} dyads. Each dyad is predicted "
            "given the other observed dyads."
        ]

    def plot(self) -> Any:
        """Draw the ROC and precision-recall curves, with what guessing would give dashed.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each curve.

        Examples
        --------
        >>> import unnormstat as us
        >>> figure = us.ERGM(us.datasets.karate(), "edges + nodematch('club')").fit().roc().plot()
        """
        figure, (left, right) = panels(2, width=3.3, height=3.3)
        false_alarms, recall, precision = self.curve.to_numpy().T
        guess = {"color": "0.55", "linestyle": "--", "linewidth": 0.9}
        left.plot([0, 1], [0, 1], **guess)
        left.plot(np.r_[0, false_alarms], np.r_[0, recall])
        left.set(xlabel="False positive rate", ylabel="True positive rate")
        left.set_title(f"ROC: area {self.auc:.3f}", fontsize="medium")
        right.plot([0, 1], [self._n_ties / self._n_dyads] * 2, **guess)
        right.step(np.r_[0, recall], np.r_[precision[0], precision], where="pre")
        right.set(xlabel="Recall", ylabel="Precision")
        right.set_title(f"Average precision {self.average_precision:.3f}", fontsize="medium")
        for axis in (left, right):
            axis.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
        return figure
