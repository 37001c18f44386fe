"""Published networks, which are clustered and often degenerate, beside ergmx and R's ergm.

The folder has ``networks/index.json``, with each network's ``nodes`` and whether it is
``directed``; ``networks/NAME.edges.csv.gz``, two columns of node numbers from 0; and optionally
``networks/NAME.nodes.csv``, with an ``id`` column. Its ``fits.json`` maps "NAME/model" to any of
``formula``, ``taper``, ``degenerate``, and the reference ``coef`` and ``se``. Other undirected
networks get the usual formula. Our fits work to 0.1 standard errors, and peers to their defaults.
"""

import json
import multiprocessing
import re
import time

import networkx as nx
import numpy as np
import pandas as pd
from networks import OUT_OF_TIME, Fit, ergmx_fit, fits_in_r, our_fit, require_near
from timing import OPTIONS, print_head, print_row

import unnormstat as us

FORMULA = "edges + gwdegree(0.5, fixed=TRUE) + gwesp(0.5, fixed=TRUE)"
# In standard errors: our tolerance, the references' own error, and how far out a peer may be.
TOLERANCE, REFERENCE_ERROR, PEER_MISS = 0.1, 0.06, 0.5


def read_graph(folder, name, entry):
    graph = nx.empty_graph(entry["nodes"], nx.DiGraph if entry["directed"] else nx.Graph)
    graph.add_edges_from(pd.read_csv(folder / f"{name}.edges.csv.gz").to_numpy().tolist())
    if (nodes := folder / f"{name}.nodes.csv").exists():
        nx.set_node_attributes(graph, pd.read_csv(nodes, index_col="id").to_dict("index"))
    return graph


def ours(graph, formula, taper=None, limit=None):
    """A ``Fit``, or words for what happened instead; and the seconds."""
    start = time.process_time()
    try:
        model = us.ERGM(graph, formula, taper=taper)
        found = our_fit(model, 1, mc_tol=TOLERANCE, max_time=limit) or OUT_OF_TIME
    except us.DegeneracyError:
        found = "degenerate"
    return found, time.process_time() - start


def _ergmx(graph, formula):
    try:
        return ergmx_fit(graph, formula, 1) or "not converged"
    except Exception:
        return "failed"


def in_ergmx(graph, formula):
    # Leaving the block ends the worker, which cannot otherwise be stopped.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(described, ("", None))  # so that its imports do not count
        try:
            return pool.apply_async(_ergmx, (graph, formula)).get(OPTIONS.limit)
        except multiprocessing.TimeoutError:
            return OUT_OF_TIME


def in_r(graph, formula):
    found = fits_in_r(graph, {"formula": formula}, [1])
    return found if isinstance(found, str) else found[0]


def described(fit, reference):
    """A fit's seconds, with its worst miss in the estimates and in the standard errors."""
    if not isinstance(fit, Fit):
        return fit
    if reference is None or reference is fit:
        return f"{fit.seconds:.3g} s"
    miss, ratios = (abs(fit.coef - reference.coef) / reference.se).max(), fit.se / reference.se
    verdict = "wrong: " if miss > PEER_MISS else ""
    return f"{verdict}{fit.seconds:.3g} s; {miss:.2f} SE, {abs(ratios - 1).max():.0%}"


def fits():
    if OPTIONS.folder is None:
        print("\nThe real networks are skipped: name their folder with --folder.")
        return
    folder = OPTIONS.folder / "networks"
    index = json.loads((folder / "index.json").read_text())
    cases = json.loads((OPTIONS.folder / "fits.json").read_text())
    named = {name.partition("/")[0] for name in cases}
    cases |= {
        f"{name}/plain": {} for name in index if not (name in named or index[name]["directed"])
    }
    for taper in (None, 2):  # to load the kernels
        ours(nx.Graph(nx.les_miserables_graph().edges), FORMULA, taper)

    peers = {"ergmx": in_ergmx, "R": in_r}
    peers = {name: fit for name, fit in peers.items() if name in OPTIONS.peers}
    print_head("Network", "Ties", "unnormstat", *peers)
    seconds = {}
    for name, case in cases.items():
        if not re.search(OPTIONS.only, name):
            continue
        network, formula = name.partition("/")[0], case.get("formula", FORMULA)
        graph = read_graph(folder, network, index[network])
        own, seconds[name] = ours(graph, formula, case.get("taper"), OPTIONS.own_limit)
        reference = own if isinstance(own, Fit) else None
        if own is OUT_OF_TIME:
            del seconds[name]
        elif "coef" in case or "degenerate" in case:
            assert (own == "degenerate") == case.get("degenerate", False), f"{name}: {own}"
        if "coef" in case:
            reference = Fit(0.0, np.array(case["coef"]), np.array(case["se"]), REFERENCE_ERROR)
        if isinstance(own, Fit):
            own = own._replace(seconds=seconds[name])
            require_near(name, [own], reference, se_within=0.25)
        elif own == "degenerate":
            own = f"degenerate, {seconds[name]:.3g} s"
        theirs = ["–" if "taper" in case else fit(graph, formula) for fit in peers.values()]
        cells = [described(own, reference if "coef" in case else None)]
        cells += [described(fit, reference) for fit in theirs]
        print_row(name, f"{graph.number_of_edges():,}", *cells)
    print("\nAfter the seconds: the largest miss of an estimate, and that of a standard error.")
    print(f"Each peer's fit had {OPTIONS.limit:g} s. Peers are not run on tapered models.")
    if {"enron/plain", "pgp/plain"} <= seconds.keys():
        print(f"Enron took {seconds['enron/plain'] / seconds['pgp/plain']:.3g} times PGP's time.")
