"""The distributions that ``gof`` compares: statnet's, and those of counts."""

import re
from typing import Any

import numpy as np
from scipy import sparse

from unnormstat.core.arrays import Array
from unnormstat.ergm.constraints.degrees import row_degrees
from unnormstat.ergm.graph.distances import pairs_by_distance, pairs_by_partners
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.language.syntax import parse, right_side
from unnormstat.ergm.terms.objects import Formula, as_formula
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
