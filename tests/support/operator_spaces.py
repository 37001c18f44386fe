"""Samplers of models with operators, whose views must follow every kind of move."""

from dataclasses import replace

import networkx as nx
import numpy as np

import unnormstat as us
from tests.support.ergm_spaces import graph_space
from tests.support.operator_definitions import RULES, across_groups, on, since, without_first
from tests.support.spaces import SamplerCase


def directed(graph):
    filtered, weak = on(across_groups(graph), "edges", "mutual"), RULES["weak"](graph)
    return np.r_[filtered, on(weak, "triangle"), np.log(on(graph, "edges").clip(np.exp(-1)))]


def undirected(graph):
    return np.r_[on(without_first(graph), "triangle"), on(across_groups(graph), "isolates")]


DIRECTED = "F(~edges + mutual, ~!nodematch('group')) + Symmetrize(~triangle) + Log(~edges, -1)"
UNDIRECTED = "S(~triangle, ~-1) + F(~isolates, ~!nodematch('group'))"


def space_of(formula, definition, n, keep=lambda graph: True, **options):
    space = graph_space(n, formula is DIRECTED, ["edges"], keep)
    model = us.ERGM(space.outcomes[len(space.outcomes) // 3], formula, **options)
    return replace(space, model=model, definition=definition)


CASES = [
    SamplerCase(
        f"operators-{sampler}",
        lambda: space_of(DIRECTED, directed, 4),
        [-0.8, 1.0, 0.5, -0.9],
        {"sampler": sampler},
    )
    for sampler in ("metropolis", "gibbs")
] + [
    SamplerCase(
        "operators-fixed-count",
        lambda: space_of(UNDIRECTED, undirected, 5, lambda g: g.size() == 4, constraints="edges"),
        [1.0, 0.6],
    ),
    SamplerCase("operators-forbidden", lambda: space_of(UNDIRECTED, undirected, 5), [0.5, -np.inf]),
]

EARLIER = nx.DiGraph([(0, 1), (1, 0), (1, 2), (2, 3), (0, 2)])


def transition_space():
    def definition(graph):
        formed, kept, changed = (since(x, graph, EARLIER) for x in ("Form", "Persist", "Change"))
        return np.r_[on(formed, "edges", "ttriple"), -on(kept, "edges"), on(changed, "mutual")]

    space = graph_space(4, True, ["edges"])
    formula = "Form(~edges + ttriple) + Diss(~edges) + Change(~mutual)"
    model = us.TERGM([EARLIER, space.outcomes[1000]], formula)
    return replace(space, model=model, definition=definition, split=lambda x: [g for (g,) in x])


CASES.append(SamplerCase("operators-transition", transition_space, [-1.8, 0.4, -0.8, 0.9]))
