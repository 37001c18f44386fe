"""Fits to series of networks, to lists of them and to target statistics, beside ergmx.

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
