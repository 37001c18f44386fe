"""Goodness of fit: the distributions that ``gof`` compares, and each network's residuals."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unnormstat.core.arrays import Array
from unnormstat.ergm.constraints.rules import row_degrees
from unnormstat.ergm.graph.distances import pairs_by_distance, pairs_by_partners
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.language.syntax import parse, right_side
from unnormstat.ergm.terms.objects import Formula, as_formula
from unnormstat.postfit.report import Report, literal, panels
from unnormstat.spec import Feature

# In a larger network, distances are measured from a fixed, evenly spread sample of the nodes.
_MAX_NODES_FOR_ALL_PAIRS = 2000
_SAMPLED_SOURCES = 200
# Higher counts are grouped, in classes that double in width.
_SINGLE_COUNTS = 16
_PERCENTILES = np.arange(0, 101, 10)
# The words of statnet's gof that are not terms. Nearly all name what is shown anyway.
_SHOWN_ANYWAY = re.compile("(i|o|b1|b2)?degree|espartners|distance|model")
_AS_TERMS = {"dspartners": "dsp(0:10)"}


def features(network: Network, ties: Array) -> dict[str, Feature]:
    n, (tails, heads) = network.n, nodes_of(ties)
    if not network.is_directed:
        tails, heads = np.r_[tails, heads], np.r_[heads, tails]
    matrix = sparse.csr_array((np.ones(len(tails), bool), (tails, heads)), shape=(n, n))
    degrees = row_degrees(ties, n, network.is_directed)
    if network.is_directed:
        by_title = {"In-degree": degrees[n:], "Out-degree": degrees[:n]}
    elif network.n_first:
        first, second = np.split(degrees, [network.n_first])
        by_title = {"Degree in mode 1": first, "Degree in mode 2": second}
    else:
        by_title = {"Degree": degrees}
    tables = {title: Feature.of_counts(np.bincount(x), "degree") for title, x in by_title.items()}

    of_ties, of_pairs = pairs_by_partners(matrix)
    if network.n_first:
        # The ends of a tie are of different modes, so they never share a partner.
        counts, sizes = of_pairs // 2, np.bincount(2 * network.network_of + network.is_second)
        counts[0] = (sizes * (sizes - 1) // 2).sum() - counts[1:].sum()
        tables["Shared partners within a mode"] = Feature.of_counts(counts, "shared partners")
    else:
        counts = of_ties if network.is_directed else of_ties // 2
        tables["Edgewise shared partners"] = Feature.of_counts(counts, "shared partners")
    return tables | _distances(network, matrix)


def _distances(network: Network, matrix: sparse.csr_array) -> dict[str, Feature]:
    """How many pairs in one network are each distance apart; infinite if no path joins them."""
    n, sources, title = network.n, np.arange(network.n), "Geodesic distance"
    if is_sampled := n > _MAX_NODES_FOR_ALL_PAIRS:
        sources = np.linspace(0, n - 1, _SAMPLED_SOURCES).astype(int)
        title += f" from {_SAMPLED_SOURCES} nodes"
    counts = pairs_by_distance(matrix, sources)
    pairs = np.bincount(network.network_of)[network.network_of[sources]].sum()
    found = np.r_[counts[1:], pairs - counts.sum()]
    if not (network.is_directed or is_sampled):
        found //= 2
    return {title: Feature(found, np.append(np.arange(1, len(found)), np.inf), "distance")}


def count_features(network: Network, every: Array, counts: Array) -> dict[str, Feature]:
    (tails, heads), ties = nodes_of(every), counts[counts > 0]
    grouped = np.where(ties < _SINGLE_COUNTS, ties, 2 ** np.floor(np.log2(ties)))
    values, frequencies = np.unique(grouped.astype(int), return_counts=True)
    label = "count"
    tables = {"Tie value": Feature(frequencies, values, label)}

    sent, received = (np.bincount(end, counts, network.n) for end in (tails, heads))
    if network.is_directed:
        strengths = {"In-strength": received, "Out-strength": sent}
    elif first := network.n_first:
        strengths = {"Strength in mode 1": sent[:first], "Strength in mode 2": received[first:]}
    else:
        strengths = {"Node strength": sent + received}
    for title, by_node in strengths.items():
        tables[title] = Feature(np.percentile(by_node, _PERCENTILES), _PERCENTILES, "percentile")
    return tables


def beyond_defaults(terms: Any) -> Formula | None:
    """The terms for ``gof``, without the words for what it always shows."""
    formula = as_formula(terms)
    tree, kept = right_side(parse(str(formula))), []
    for part in tree.parts if tree.is_a("binary", "+") else [tree]:
        if not _SHOWN_ANYWAY.fullmatch(part.text):
            kept.append(_AS_TERMS.get(part.text, part.text))
    return Formula(" + ".join(kept), formula.own_terms) if kept else None


# Goodness of fit network by network (Krivitsky, Coletti and Hens 2023).

_MAX_PANELS, _LABELLED_BEYOND, _MAX_LABELS = 24, 2.0, 5


class NetworkResiduals(Report):
    """Each network against simulations, as ``gof_by_network`` returns them. It prints as a table.

    Each attribute has a row for each network, or each transition of a series, and a column for
    each statistic.

    Attributes
    ----------
    observed : pandas.DataFrame
        The statistics of the data.
    mean : pandas.DataFrame
        Their simulated means.
    sd : pandas.DataFrame
        Their simulated standard deviations.
    pvalues : pandas.DataFrame
        Two-sided p-values, which count the data as one more simulation.
    """

    def __init__(
        self, observed: Array, draws: Array, index: pd.Index, names: Sequence[str]
    ) -> None:
        def labelled(values: Array) -> pd.DataFrame:
            return pd.DataFrame(values, index, pd.Index(names, name="statistic"))

        slack, self._n = 1e-9 * (1.0 + np.abs(observed)), len(draws)
        tails = np.minimum((draws <= observed + slack).sum(0), (draws >= observed - slack).sum(0))
        self.observed, self.mean = labelled(observed), labelled(draws.mean(axis=0))
        self.sd = labelled(np.where(np.ptp(draws, axis=0) > slack, draws.std(axis=0, ddof=1), 0.0))
        self.pvalues = labelled(np.minimum(1.0, 2 * (tails + 1) / (self._n + 1)))

    @property
    def residuals(self) -> pd.DataFrame:
        """Pearson residuals, (observed − mean) / sd; NaN where a statistic never varied."""
        return (self.observed - self.mean) / self.sd.where(self.sd > 0)

    @property
    def table(self) -> pd.DataFrame:
        """The attributes and residuals together, with a row for each network and statistic."""
        parts = {
            "observed": self.observed,
            "mean": self.mean,
            "sd": self.sd,
            "residual": self.residuals,
            "p": self.pvalues,
        }
        return pd.DataFrame({name: part.stack() for name, part in parts.items()})

    def _notes(self) -> list[str]:
        return [
            f"From {self._n} simulations. Under a model that fits, each statistic's residuals have "
            "a mean near 0 and a variance near 1."
        ]

    def plot(self) -> Any:
        """Draw the residuals against the simulated means, and label the largest beyond ±2.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each of the first 24 statistics.

        Examples
        --------
        >>> import unnormstat as us
        >>> waves = [us.datasets.sampson(k) for k in (1, 2, 3)]
        >>> figure = us.ERGM(waves, "edges").fit().gof_by_network(50, seed=1).plot()
        """
        names = self.observed.columns[:_MAX_PANELS]
        figure, axes = panels(len(names), width=3.2, columns=3, share_y=True)
        for axis, name in zip(axes, names, strict=True):
            means, residuals = self.mean[name], self.residuals[name]
            axis.axhspan(-_LABELLED_BEYOND, _LABELLED_BEYOND, color="0.92", lw=0)
            axis.axhline(0.0, color="0.45", lw=0.8)
            axis.plot(means, residuals, "o", color="C0", ms=3.5)
            sizes = residuals.abs().nlargest(_MAX_LABELS)
            for network in sizes.index[sizes > _LABELLED_BEYOND]:
                point = means[network], residuals[network]
                axis.annotate(literal(network), point, (3, 3), textcoords="offset points", size=7)
            axis.set_title(literal(name), fontsize="medium")
        figure.supxlabel("Simulated mean", fontsize="medium")
        figure.supylabel("Pearson residual", fontsize="medium")
        return figure
