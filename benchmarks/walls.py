"""Models that would need a table over all pairs of nodes. Each case has a process of its own."""

import tracemalloc
from functools import partial
from itertools import pairwise

import networkx as nx
import numpy as np
from released import in_new_process
from scale import FORMULA, network
from timing import SEEDS, print_head, print_row, require_same, timed, timed_runs

import unnormstat as us


def _plain(n):
    return {"network": network(n), "formula": FORMULA}


def _attribute(n):
    """The attribute is noise, so the model that drew the network is still right."""
    graph = network(n)
    nx.set_node_attributes(graph, dict(enumerate(np.random.default_rng(0).normal(size=n))), "x")
    return {"network": graph, "formula": f"{FORMULA} + nodecov('x') + absdiff('x')"}


def _covariate(n):
    """A network in which the ties of an earlier, random one often persist."""
    graph, options = network(n), {"covariates": {"before": nx.gnm_random_graph(n, n, seed=1)}}
    options["formula"] = f"{FORMULA} + edgecov(before)"
    params = [np.log(0.9 / n), 1.5, np.log(n) / 3 - 1.15, np.log(n) - 1.5]
    (drawn,) = us.ERGM(graph, **options).simulate(params, seed=0, burnin=60, thin=1)
    return {"network": drawn, **options}


def _nodes(n):
    rng = np.random.default_rng(0)
    sending, receiving = rng.normal(scale=0.4, size=(2, n - 1))
    formula = "edges + sender + receiver + mutual"
    model = us.ERGM(nx.gnm_random_graph(n, 12 * n, seed=0, directed=True), formula)
    params = [np.log(10 / n), *sending, *receiving, 2.0]
    return {"network": model.simulate(params, seed=0, burnin=60, thin=1)[0], "formula": formula}


def _list(count):
    """Networks of twelve nodes."""
    graph = nx.cycle_graph(12)
    nx.set_node_attributes(graph, {node: node % 4 for node in graph}, "group")
    graphs = us.ERGM(graph, FORMULA).simulate([-2.0, 1.0, 0.3], count, seed=0)
    return {"network": graphs, "formula": FORMULA}


CASES = {"plain": _plain, "attribute": _attribute, "covariate": _covariate}
CASES |= {"nodes": _nodes, "list": _list}


def _measure(case, size, seeds=SEEDS):
    us.ERGM(**CASES[case](min(size, 150))).fit(seed=1, mc_tol=0.5, n_jobs=1)
    arguments = CASES[case](size)

    def converges(seed):  # keeps no result, so the peak memory is that of one fit
        return us.ERGM(**arguments).fit(seed=seed, n_jobs=1).converged

    seconds, converged = timed_runs(converges, seeds=seeds)
    assert all(converged)
    return seconds


def attributes(n=100_000):
    """One seed, because each fit takes minutes."""
    print_head(f"MLE with gwesp on {n:,} nodes", "Seconds", "Peak GB", "× time")
    titles = {
        "plain": "Alone",
        "attribute": "With `nodecov` and `absdiff` of a continuous attribute",
        "covariate": "With a sparse `edgecov`",
    }
    found = {case: in_new_process(_measure, case, n, [1]) for case in titles}
    for case, (seconds, gigabytes) in found.items():
        print_row(titles[case], seconds, gigabytes, seconds / found["plain"][0])


def node_effects(n=1000):
    print_head("`edges + sender + receiver + mutual`", "Seconds", "Peak GB")
    print_row(f"{n:,} nodes", *in_new_process(_measure, "nodes", n))


def lists(counts=(30, 300, 3000)):
    print_head("MLE on networks of 12 nodes", "Seconds", "Peak GB", "× the row above")
    before = None
    for count in counts:
        seconds, gigabytes = in_new_process(_measure, "list", count)
        print_row(f"{count:,} networks", seconds, gigabytes, seconds / before if before else "")
        before = seconds


def series(sizes=(2000, 12_000)):
    """Operators on transitions, against the same model written with a covariate. The target is
    at most 1.5 times its time and memory.
    """
    print_head("Nodes", "Form + Persist, s", "edgecov, s", "Ratio of time", "Ratio of memory")
    for size in (20, *sizes):
        waves = [nx.gnm_random_graph(size, 2 * size, seed=k, directed=True) for k in range(3)]
        for earlier, later in pairwise(waves):
            later.add_edges_from(list(earlier.edges)[::2])
        models = (
            partial(us.TERGM, waves, "Form(~edges) + Persist(~edges)"),
            partial(us.TERGM, waves, "edges + edgecov(before)", covariates={"before": waves[:-1]}),
        )
        (ours, fit, peak), (theirs, other, other_peak) = map(_fitted_with_peak, models)
        require_same("the series", fit.params, other.params.cumsum(), within=1e-6)
        if size in sizes:  # the first only compiles
            print_row(f"{size:,}", ours, theirs, ours / theirs, peak / other_peak)


def _fitted_with_peak(build):
    seconds, fit = timed(lambda: build().fit())
    tracemalloc.start()
    build().fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, fit, peak
