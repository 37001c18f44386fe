"""Dependent valued ERGMs beside ergmx. The references are exact, or from a long chain."""

import statistics

import networkx as nx
import numpy as np
from networks import REFERENCE_ERROR, Fit, ergmx_fit, our_fit, require_near
from timing import SEEDS, print_head, print_row, timed

import unnormstat as us

TRIADS = "transitiveweights('min', 'max', 'min')"
# The reference, the formula, the estimates and their errors, and whether ergmx finishes.
MONKS = {
    "samplk_mutual": (
        "Binomial(3)",
        "sum + nonzero + mutual(form='min')",
        [[-0.02504, -3.53715, 1.30554], [0.1717, 0.2946, 0.2259]],
        True,
    ),
    "samplk_discunif": (
        "DiscUnif(0,3)",
        "sum + nonzero + mutual(form='nabsdiff') + nodematch('group', form='sum')",
        [[-0.43308, -1.35486, 0.48480, 0.82886], [0.1814, 0.2840, 0.1263, 0.1423]],
        True,
    ),
    "samplk_transitive": (
        "Binomial(3)",
        f"sum + nonzero + mutual(form='min') + {TRIADS} + cyclicalweights('min', 'max', 'min')",
        [[-0.0408, -3.4710, 1.3808, 0.2128, -0.2477], [0.1892, 0.3171, 0.2392, 0.1638, 0.1416]],
        False,
    ),
}
CLUB = {
    "zach_transitive": (
        "Poisson",
        f"sum + nonzero + nodefactor('role', levels=-2) + absdiff('faction.id') + {TRIADS}",
        [
            [0.6783, -4.2250, 0.3697, 0.3619, -0.1867, 0.4632],
            [0.1213, 0.2502, 0.1042, 0.1024, 0.0344, 0.1028],
        ],
        False,
    )
}


def nominations():
    """In how many of the three waves one monk named another."""
    waves = [us.datasets.sampson(wave) for wave in (1, 2, 3)]
    graph = nx.compose_all(waves)
    for tie, data in graph.edges.items():
        data["nominations"] = sum(wave.has_edge(*tie) for wave in waves)
    return nx.convert_node_labels_to_integers(graph)


def _seconds(who, fit, answer, se_within):
    fit(0)
    found = [fit(seed) for seed in SEEDS]
    assert None not in found, f"{who} did not converge."
    require_near(who, found, Fit(0.0, *np.array(answer), REFERENCE_ERROR), se_within)
    return statistics.median(fit.seconds for fit in found)


def _row(name, graph, formula, answer, peer_finishes, **options):
    def ours(method):
        def fit(seed):
            seconds, model = timed(us.ERGM, graph, formula, **options)
            found = our_fit(model, seed, method)
            return found and found._replace(seconds=seconds + found.seconds)

        return _seconds(f"unnormstat on {name}", fit, answer, 0.1)

    def theirs(seed):
        return ergmx_fit(graph, formula, seed, **options)

    default, sampled = ours("mle"), ours("mcmcmle")
    if not peer_finishes:
        print_row(name, default, sampled, "not run", "", "")
        return None
    peer = _seconds(f"ergmx on {name}", theirs, answer, 0.25)
    print_row(name, default, sampled, peer, peer / default, peer / sampled)
    return peer / default


def fits():
    print_head("Model", "`mle` (s)", "`mcmcmle` (s)", "ergmx (s)", "× for `mle`", "× for `mcmcmle`")
    data = (nominations(), "nominations", MONKS), (us.datasets.zach(), "contexts", CLUB)
    ratios = [
        _row(name, graph, *rest, response=response, reference=reference)
        for graph, response, cases in data
        for name, (reference, *rest) in cases.items()
    ]
    print_row("Geometric mean", "", "", "", statistics.geometric_mean(filter(None, ratios)), "")
