"""How the time and memory of an ALAAM grow. Each size has a process of its own."""

import networkx as nx
import numpy as np
from released import in_new_process
from timing import print_head, print_row, require_same, timed

import unnormstat as us

FORMULA = "y ~ sender + reciprocity + contagion + mutual_contagion + x"
TRUTH = [-1.0, -0.1, 0.1, 0.25, 0.2, 0.5]


def _network(n):
    """Each actor names about four others, and two fifths of the arcs are returned."""
    rng = np.random.default_rng(0)
    arcs = rng.integers(n, size=(3 * n, 2))
    arcs = arcs[arcs[:, 0] != arcs[:, 1]]
    graph = nx.DiGraph()
    graph.add_nodes_from((i, {"y": i % 2, "x": x}) for i, x in enumerate(rng.normal(size=n)))
    graph.add_edges_from(np.vstack([arcs, arcs[: len(arcs) // 4, ::-1]]).tolist())
    (drawn,) = us.ALAAM(graph, FORMULA).simulate(TRUTH, seed=0, burnin=100, thin=1)
    nx.set_node_attributes(graph, drawn.to_dict(), "y")
    return graph


def _measure(n):
    us.ALAAM(_network(500), FORMULA).fit(seed=1, mc_tol=0.5)  # to load the kernels
    building, model = timed(us.ALAAM, _network(n), FORMULA)
    fitting, result = timed(model.fit, seed=1, n_jobs=1, progress=False)
    assert result.converged
    require_same("The estimate and the truth", result.params, TRUTH, within=4 * result.bse)
    return building, fitting


def alaam(sizes=(10_000, 100_000)):
    """Time, and the memory beyond that of a tiny model, may grow at most twice as fast as n."""
    print_head("ALAAM by MLE", "Building (s)", "Fitting (s)", "Peak GB", "× time", "× memory")
    in_new_process(_measure, 500)  # compiling would count as the least memory
    least, before = in_new_process(_measure, 500)[1], None
    for n in sizes:
        seconds, gigabytes = in_new_process(_measure, n)
        costs = np.array([n, sum(seconds), gigabytes - least])
        growth = ["", ""] if before is None else (costs / before)[1:]
        print_row(f"{n:,} nodes", *seconds, gigabytes, *growth)
        assert before is None or max(growth) < 2 * n / before[0], "The growth is not linear."
        before = costs
