"""Small networks whose terms are kept out of the table, as those of large ones are."""

from unittest import mock

import networkx as nx
import numpy as np

from tests.support import ergm_spaces
from tests.support.spaces import SamplerCase
from tests.support.term_definitions import random_network
from unnormstat.ergm.effects import dyads


def untabled(binned_pairs=6):
    return mock.patch.multiple(dyads, _SMALL_TABLE_CELLS=0, _BINNED_PAIRS=binned_pairs)


def sparse_network(n, density, is_directed, seed):
    """Most of its covariate is zero."""
    graph, covariates = random_network(n, density, is_directed, seed)
    distance = covariates["distance"]
    return graph, {"distance": distance.where(distance.abs() > 0.7, 0.0)}


def space(*arguments, binned_pairs=6, **options):
    with untabled(binned_pairs), mock.patch.object(ergm_spaces, "random_network", sparse_network):
        found = ergm_spaces.graph_space(*arguments, **options)
    assert not found.model.spec.family.dyads.is_tabled.all()
    return found


MIXED = ["edges", "nodecov('age')", "gwesp(0.7, fixed=TRUE)", "absdiff('age')", "edgecov(distance)"]
DIRECTED = ["mutual", "sender", "edges", "diff('age')", "edgecov(distance)"]
CASES = [
    SamplerCase("untabled-mixed", lambda: space(5, False, MIXED), [-2.5, 0.3, 0.5, -0.5, 0.9]),
    SamplerCase(
        "untabled-binned",
        lambda: space(5, False, MIXED, binned_pairs=100),
        [-2.5, 0.3, 0.5, -0.5, 0.9],
    ),
    SamplerCase(
        "untabled-gibbs",
        lambda: space(4, False, MIXED),
        [-2.5, 0.3, 0.5, -0.5, 0.9],
        {"sampler": "gibbs"},
    ),
    SamplerCase(
        "untabled-directed",
        lambda: space(4, True, DIRECTED),
        [1.2, 0.8, -np.inf, -0.6, -1.5, 0.4, 0.9],
    ),
    SamplerCase(
        "untabled-constrained",
        lambda: space(
            5,
            False,
            MIXED[1:],
            lambda graph: graph.number_of_edges() == 4,
            nx.path_graph(5).edges,
            constraints="edges",
        ),
        [0.3, 0.5, -0.5, 0.9],
    ),
]
