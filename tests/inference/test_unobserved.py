"""Whether an estimate is finite when some values are unobserved, against enumeration."""

import itertools
from functools import cache

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

import unnormstat as us

PAIRS = list(itertools.permutations(range(4), 2))
GRAPHS = np.array(list(itertools.product((0, 1), repeat=12)))
BOSS = "nodeofactor('boss')"
pytestmark = pytest.mark.filterwarnings("ignore::unnormstat.BoundaryWarning")


@pytest.fixture(params=["exact", "mcmcmle", "only simulation"])
def options(request, monkeypatch):
    if request.param == "only simulation":
        monkeypatch.setattr("unnormstat.estimators.mcmcmle.CHEAP", 0)
    method = "exact" if request.param == "exact" else "mcmcmle"
    return {"method": method, "seed": 1, "mc_tol": 0.05, "n_jobs": 1}


@cache
def statistics():
    ties = np.zeros((len(GRAPHS), 4, 4))
    ties[:, *np.transpose(PAIRS)] = GRAPHS
    return {
        "edges": GRAPHS.sum(axis=1),
        "mutual": (ties * ties.swapaxes(1, 2)).sum(axis=(1, 2)) / 2,
        "ttriple": (ties @ ties * ties).sum(axis=(1, 2)),
        BOSS: ties[:, 0].sum(axis=1),
    }


def highest(table, agrees, rng):
    """The best of several climbs, and minus the log-likelihood as a function."""
    distinct, counts = np.unique(table, axis=0, return_counts=True)

    def loss(theta):
        return logsumexp(distinct @ theta, b=counts) - logsumexp(table[agrees] @ theta)

    starts = rng.normal(size=(6, table.shape[1])) * np.array([0, 1, 2, 3, 5, 8])[:, None]
    return min((minimize(loss, x, tol=1e-9) for x in starts), key=lambda found: found.fun), loss


def digraph(ties, n=4):
    graph = nx.empty_graph(n, nx.DiGraph)
    graph.add_edges_from(ties)
    nx.set_node_attributes(graph, {node: int(node == 0) for node in graph}, "boss")
    return graph


@pytest.mark.parametrize("seed", range(24))
def test_a_fit_is_the_highest_point_or_there_is_none(seed):
    rng = np.random.default_rng(seed)
    terms = [["edges", "ttriple"], ["edges", "mutual", BOSS], ["edges", "mutual"]][seed % 3]
    ties, is_seen = rng.random(12) < 0.4, rng.permutation(12) >= 3
    ties[:3] &= seed % 2 == 0
    table = np.column_stack([statistics()[term] for term in terms])
    best, loss = highest(table, (ties == GRAPHS)[:, is_seen].all(axis=1), rng)
    is_finite = np.abs(best.x).max() < 7
    model = us.ERGM(
        digraph(itertools.compress(PAIRS, ties & is_seen)),
        " + ".join(terms),
        missing_dyads=list(itertools.compress(PAIRS, ~is_seen)),
    )
    try:
        params = model.fit().params.to_numpy()
    except us.NoEstimateError:
        assert not is_finite
    else:
        assert np.isfinite(params).all() == is_finite
        assert loss(params.clip(-100, 100)) < best.fun + 1e-6


def bosses(count, ties):
    """Copies of one office, whose boss is never seen to send a tie."""
    unobserved = [[(0, 2), (0, 3), (0, 4)]] * count
    graphs = [digraph(ties, 5)] * count
    return us.ERGM(graphs, f"edges + mutual + {BOSS}", missing_dyads=unobserved)


def test_ties_to_a_silent_node_can_make_its_coefficient_finite():
    """The values are those of the product over pairs of nodes, which are independent here."""
    ties, wanted = [(1, 2), (2, 1), (2, 0), (3, 0), (4, 0), (3, 4)], [-2.67, 4.34, 1.89]
    np.testing.assert_allclose(bosses(1, ties).fit("exact").params, wanted, atol=0.01)
    fit = bosses(20, ties).fit(seed=1)
    assert (fit.method, fit.converged) == ("mcmcmle", True)
    assert ((fit.params - wanted).abs() < 0.15 * fit.bse).all()


def test_without_such_ties_it_stays_infinite():
    fit = bosses(20, [(1, 2), (2, 1), (1, 0), (3, 4), (4, 3), (2, 3)]).fit(seed=1, mc_tol=0.1)
    assert np.isinf(fit.params).tolist() == [False, False, True]


@pytest.mark.parametrize("model", [us.Ising, us.Potts])
def test_neighbours_speak_for_the_unobserved_sites_of_a_field(model, options):
    """The covariate marks one observed site, which is off, and six gaps among sites that are on."""
    field, covariate = np.tile(np.repeat([1.0, 0.0], 6), 3), np.zeros(36)
    gaps = [1, 4, 13, 16, 25, 28]
    field[gaps], covariate[[*gaps, 6]] = np.nan, 1.0

    def log_sum(theta, values):
        message = np.zeros(2)
        for k, (y, z) in enumerate(zip(values, covariate, strict=True)):
            own = np.where(np.isnan(y) | (np.arange(2) == y), [0, theta[0] + theta[1] * z], -np.inf)
            message = own + (logsumexp(theta[2] * np.eye(2) + message, axis=1) if k else 0)
        return logsumexp(message)

    wanted = minimize(lambda t: log_sum(t, field * np.nan) - log_sum(t, field), [0, 0, 0.3]).x
    fit = model(field[None], exog={"z": covariate[None]}).fit(**options)
    assert ((fit.params - wanted).abs() < 0.2 * fit.bse).all()


def test_a_local_maximum_below_the_limit_at_infinity_is_refused(options):
    graph = digraph([(0, 2), (2, 0), (2, 1), (3, 2)])
    model = us.ERGM(graph, "edges + ttriple", missing_dyads=[(0, 1), (3, 0), (2, 3)])
    with pytest.raises(us.NoEstimateError, match="ttriple → -inf"):
        model.fit(**options)


def test_counts_returned_to_a_silent_node_can_make_its_coefficient_finite():
    counts = {(1, 2): 2, (2, 1): 2, (2, 0): 2, (3, 0): 2, (4, 0): 2, (3, 4): 1}
    graph, unobserved = digraph(counts, 5), [(0, 2), (0, 3), (0, 4)]
    nx.set_edge_attributes(graph, counts, "n")
    values = np.array(list(itertools.product(range(3), repeat=2)))

    def loss(theta):
        total = 0.0
        for i, j in itertools.combinations(range(5), 2):
            energy = np.c_[values.sum(axis=1), values.min(axis=1), values[:, 0] * (i == 0)] @ theta
            agrees = ((i, j) in unobserved) | (values[:, 0] == counts.get((i, j), 0))
            agrees &= values[:, 1] == counts.get((j, i), 0)
            total += logsumexp(energy) - logsumexp(energy[agrees])
        return total

    fit = us.ERGM(
        [graph] * 20,
        f"sum + mutual + {BOSS}",
        response="n",
        reference="DiscUnif(0,2)",
        missing_dyads=[unobserved] * 20,
    ).fit(seed=1)
    assert ((fit.params - minimize(loss, np.zeros(3)).x).abs() < 0.2 * fit.bse).all()
