"""How the time and memory of the MLE grow, and its slowest network, beside the release."""

import numpy as np
from released import in_new_process
from scale import FORMULA, network, network_truth
from timing import SEEDS, print_head, print_row, require_same, timed

import unnormstat as us

LATTICE_TRUTH = [0.05, 0.6]
_TITLES = "MLE", "Seconds", "Peak GB"


def _fit(model, seed):
    """The seconds of making the model and fitting it, with the estimates and their errors.

    The tolerance is given, since the default is relaxed on large networks.
    """
    seconds, result = timed(lambda: model().fit(seed=seed, mc_tol=0.03, n_jobs=1, progress=False))
    assert result.converged
    return seconds, result.params.to_numpy(), result.bse.to_numpy()


def _fit_network(graph, formula, seed=1):
    warm = graph.subgraph(list(graph)[:60]) if len(graph) < 1000 else network(100)
    us.ERGM(warm, formula).fit(seed=1, max_time=1, progress=False)  # to load the kernels
    return _fit(lambda: us.ERGM(graph, formula), seed)


def _fit_lattice(side):
    def field(side):
        start = us.Ising(np.eye(side, dtype=np.int8))
        return start.simulate(LATTICE_TRUTH, seed=0, burnin=100, thin=1)[0]

    us.Ising(field(100)).fit(seed=1, mc_tol=0.5)
    data = field(side)
    return _fit(lambda: us.Ising(data), 1)


def _checked(found, truth):
    (seconds, params, bse), gigabytes = found
    require_same("The estimate and the truth", params, truth, within=5 * bse)
    return seconds, gigabytes


def networks(sizes=(10_000, 100_000), beside_release=(10_000, 100_000)):
    print_head(*_TITLES, "× the row above", "Release (s)", "× faster")
    before = None
    for n in sizes:
        graph = network(n)
        found = in_new_process(_fit_network, graph, FORMULA)
        seconds, gigabytes = _checked(found, network_truth(n))
        beside = "", ""
        if n in beside_release:
            (old, params, bse), _ = in_new_process(_fit_network, graph, FORMULA, released=True)
            require_same(f"{n:,} nodes, standard errors", found[0][2], bse, within=0.15 * bse)
            require_same(f"{n:,} nodes", found[0][1], params, within=0.2 * bse)
            beside = old, old / seconds
        print_row(f"{n:,} nodes", seconds, gigabytes, seconds / before if before else "", *beside)
        before = seconds


def networks_alone():
    networks(beside_release=())


def million():
    networks([1_000_000], beside_release=())


def lattices(sides=(648, 2048)):
    print_head(*_TITLES, "× the row above")
    before = None
    for side in sides:
        seconds, gigabytes = _checked(in_new_process(_fit_lattice, side), LATTICE_TRUTH)
        print_row(f"{side}×{side} lattice", seconds, gigabytes, seconds / before if before else "")
        before = seconds


def dixon(seeds=SEEDS):
    from networks import Case  # here, since it imports what the release lacks

    case, seconds = Case("dixon_gwesp"), []
    for released in (False, True):
        job = _fit_network, case.graph, case.spec["formula"]
        runs = [in_new_process(*job, seed, released=released)[0] for seed in seeds]
        case.require_mle("unnormstat", [params for _, params, _ in runs])
        seconds.append(float(np.median([run[0] for run in runs])))
    print_head("MLE", "Seconds", "Release (s)", "× faster")
    print_row("dixon_gwesp", *seconds, seconds[1] / seconds[0])
