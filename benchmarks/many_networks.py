"""Fits to series of networks, to lists and to target statistics, and the bootstrap, beside ergmx.

``many_networks.json`` has the models, their reference estimates (exact, or from a long chain) and
the synthetic networks. The households of Goeyvaerts et al. (2018) are read from ergmx's copy.
"""

import json
import statistics
from functools import cache, partial
from pathlib import Path

import ergmx
import networkx as nx
import numpy as np
from timing import print_head, print_row, require_same, timed_runs

import unnormstat as us

SPECS = json.loads((Path(__file__).parent / "many_networks.json").read_text())


@cache
def households():
    return ergmx.datasets.load("Goeyvaerts", backend="networkx")


def load(name):
    if name.startswith("samplk"):
        return nx.convert_node_labels_to_integers(us.datasets.sampson(int(name[-1])))
    if name.startswith("household"):
        return households()[int(name.removeprefix("household")) - 1]
    spec = SPECS["synthetic"][name]
    graph = (nx.DiGraph if spec["directed"] else nx.Graph)(**spec["graph"])
    for node, values in enumerate(zip(*spec["nodes"].values(), strict=True)):
        graph.add_node(node, **dict(zip(spec["nodes"], values, strict=True)))
    graph.add_edges_from(spec["edges"])
    return graph


def ours(case, graphs, seed):
    if case["kind"] == "target":
        model = us.ERGM(graphs[0], case["formula"], target_stats=case["target_stats"])
    else:
        model = (us.TERGM if case["kind"] == "temporal" else us.ERGM)(graphs, case["formula"])
    result = model.fit(seed=seed, n_jobs=1, progress=False)
    assert result.converged, f"The fit did not converge on {case['id']}."
    return result.params.to_numpy()


def theirs(case, graphs, seed):
    options = {"seed": seed, "eval_loglik": False}
    if case["kind"] == "target":
        fit = ergmx.ergm(graphs[0], case["formula"], target_stats=case["target_stats"], **options)
    elif case["kind"] == "temporal":
        fit = ergmx.tergm(graphs, case["formula"], **options)
    else:
        fit = ergmx.ergm(ergmx.Networks(*graphs), case["formula"], **options)
    return np.array(list(fit.coef.values()) if hasattr(fit.coef, "values") else fit.coef)


def fits():
    print_head("Model", "unnormstat (s)", "ergmx (s)", "× ergmx")
    ratios = []
    for case in SPECS["cases"]:
        graphs, seconds = [load(name) for name in case["networks"]], []
        ours(case, graphs, 0)
        for fit in (ours, theirs):
            time, estimates = timed_runs(partial(fit, case, graphs))
            what, within = f"{fit.__name__} on {case['id']}", 0.5 * np.array(case["se"])
            require_same(what, np.mean(estimates, axis=0), case["coef"], within=within)
            seconds.append(time)
        ratios.append(seconds[1] / seconds[0])
        print_row(case["id"], *seconds, ratios[-1])
    print_row("Geometric mean", "", "", statistics.geometric_mean(ratios))


def changing_series(n, length, seed=0):
    """Directed ties that last and are answered, among nodes of which a tenth are away each time."""
    rng, ties, waves = np.random.default_rng(seed), np.zeros((n, n), bool), []
    groups, ages = rng.integers(3, size=n), rng.normal(size=n)
    for _ in range(length + 5):
        odds = np.log(2 / n) + 3.5 * ties + 1.0 * ties.T + 0.6 * (groups[:, None] == groups)
        ties = (rng.logistic(size=(n, n)) < odds - 0.5) & ~np.eye(n, dtype=bool)
        graph = nx.from_numpy_array(ties, create_using=nx.DiGraph, edge_attr=None)
        for node, data in graph.nodes(data=True):
            data.update(group="abc"[groups[node]], age=float(ages[node]))
        graph.remove_nodes_from(np.flatnonzero(rng.random(n) < 0.1).tolist())
        waves.append(graph)
    return waves[5:]


BTERGM = {
    "counts": "edges + mutual + ttriple + nodematch('group') + memory(type='stability') + delrecip",
    "continuous": "edges + mutual + gwesp(0.5, fixed=TRUE) + absdiff('age') "
    "+ timecov(transform='t') + memory(type='autoregression', lag=2)",
}


def our_bootstrap(waves, formula, seed):
    fit = us.TERGM(waves, formula).fit("mple", cov_type="none", n_jobs=1, progress=False)
    draws = fit.bootstrap(1000, kind="rows", seed=seed).draws
    return fit.params.to_numpy(), draws.std().to_numpy()


def their_bootstrap(waves, formula, seed):
    fit = ergmx.btergm(waves, formula, R=1000, seed=seed)
    return np.array(list(fit.coef.values())), np.std(fit.boot, axis=0, ddof=1)


def bootstrap():
    """The fit and 1,000 replicates over time steps, where nodes join and leave."""
    print_head("Nodes", "Waves", "Terms", "unnormstat (s)", "ergmx (s)", "× ergmx")
    for n, length in (30, 10), (60, 15):
        waves = changing_series(n, length)
        for name, formula in BTERGM.items():
            us.TERGM(waves, formula).fit("mple", cov_type="none")
            ours, found = timed_runs(partial(our_bootstrap, waves, formula))
            theirs, expected = timed_runs(partial(their_bootstrap, waves, formula))
            (params, errors), (their_params, their_errors) = np.mean([found, expected], axis=1)
            require_same(f"Estimates of {name}", params, their_params, within=1e-6)
            require_same(f"Errors of {name}", errors, their_errors, within=0.1 * their_errors)
            print_row(n, length, name, ours, theirs, theirs / ours)
