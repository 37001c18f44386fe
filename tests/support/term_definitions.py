"""Each term by its plain definition, on a dense adjacency matrix ``y`` and node attributes."""

from itertools import combinations, permutations
from math import comb

import networkx as nx
import numpy as np
import pandas as pd

KINDS = ("undirected", "directed", "two-mode")


def random_network(n, density, is_directed, seed):
    """A graph with attributes, and a covariate to go with it."""
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(n, density, seed=seed, directed=is_directed)
    for node in graph:
        graph.nodes[node].update(group="abc"[node % 3], age=float(rng.integers(1, 5)))
        graph.nodes[node]["sex"] = "FFMF"[node % 4]
    weights = rng.normal(size=(n, n)).round(2)
    distance = pd.DataFrame(weights if is_directed else weights + weights.T)
    return graph, with_distance(distance)


def with_distance(distance):
    """The covariates that the definitions use, all made from one."""
    both_ways = distance + distance.T
    return {"distance": distance, "both_ways": both_ways, "near": 1 * (both_ways < 1)}


def network_of_kind(kind, n, density, seed):
    """A graph, and the options that ``ERGM`` needs for it. The first half is mode 1."""
    graph, covariates = random_network(n, density, kind == "directed", seed)
    if kind != "two-mode":
        return graph, {"covariates": covariates}
    nx.set_node_attributes(graph, {node: int(node >= n // 2) for node in graph}, "mode")
    graph.remove_edges_from([(a, b) for a, b in graph.edges if (a < n // 2) == (b < n // 2)])
    return graph, {"covariates": covariates, "bipartite": "mode"}


class Plain:
    def __init__(self, graph, covariates=None):
        self.y = nx.to_numpy_array(graph, dtype=int)
        self.graph, self.n, self.is_directed = graph, len(graph), graph.is_directed()
        self.group, self.age, self.sex, mode = (
            np.array([value for _, value in graph.nodes(data=name)])
            for name in ("group", "age", "sex", "mode")
        )
        self.modes = {"b1": mode == 0, "b2": mode == 1}
        self.distance = covariates["distance"].to_numpy() if covariates else None
        self.near = self.distance + self.distance.T < 1 if covariates else None
        self.dyads = list((permutations if self.is_directed else combinations)(range(self.n), 2))

    @property
    def ties(self):
        return [dyad for dyad in self.dyads if self.y[dyad]]

    def toggle(self, i, j):
        (self.graph.remove_edge if self.y[i, j] else self.graph.add_edge)(i, j)
        self.y[i, j] ^= 1
        self.y[j, i] ^= not self.is_directed

    def may_tie(self, dyad):
        return self.modes["b1"][list(dyad)].sum() == self.modes["b1"].any()

    def over_ties(self, value):
        return sum(value(i, j) for i, j in self.ties)

    def over_ends(self, ends, x):
        return (self.degrees(ends) * x[self.nodes(ends)]).sum()

    def nodes(self, ends):
        return self.modes.get(ends, np.ones(self.n, bool))

    def of_partners(self, ends, x, y=None):
        """For each node that has partners, their values."""
        y = self.y if y is None else y
        return [x[row > 0] for row in (y.T if ends == "i" else y)[self.nodes(ends)] if row.any()]

    def leaves(self, ends, centre):
        """For each node of a mode and of one sex, how many partners it has of each sex."""
        rows = self.y[self.nodes(ends) & (self.sex == centre)]
        return {sex: rows @ (self.sex == sex) for sex in "FM"}

    def within(self, attribute):
        return self.y * (attribute[:, None] == attribute)

    def degrees(self, ends, y=None):
        return (self.y if y is None else y).sum(axis=int(ends != "i"))[self.nodes(ends)]

    def degrees_by_sex(self, ends):
        return [self.degrees(ends)[self.sex[self.nodes(ends)] == sex] for sex in "FM"]

    def shared(self, pairs, kind="OTP", y=None):
        """The number of shared partners of each pair of the sort."""
        y = self.y if y is None else y
        counts = {"OTP": y @ y, "ITP": y.T @ y.T, "OSP": y @ y.T, "ISP": y.T @ y}
        counts["RTP"] = (y * y.T) @ (y * y.T)
        keep = {"esp": y == 1, "nsp": y == 0, "dsp": y >= 0}
        keep |= {f"{name}dsp": np.outer(mode, mode) for name, mode in self.modes.items()}
        return np.array([counts[kind][dyad] for dyad in self.dyads if keep[pairs][dyad]])

    def census(self):
        if self.is_directed:
            return list(nx.triadic_census(self.graph).values())
        sizes = [self.y[np.ix_(t, t)].sum() // 2 for t in combinations(range(self.n), 3)]
        return [sizes.count(k) for k in range(4)]

    def trails(self, first, last):
        """Walks i, j, k, l along three distinct ties; the middle one is j→k."""
        name = tuple if self.is_directed else frozenset
        arcs, count = [tuple(arc) for arc in np.argwhere(self.y).tolist()], 0
        for j, k in arcs:
            starts = [arc for arc in arcs if arc[first == "R"] == j]
            stops = [arc for arc in arcs if arc[last == "L"] == k]
            count += sum(len({name(a), name((j, k)), name(b)}) == 3 for a in starts for b in stops)
        return count / (1 if self.is_directed else 2)

    def matching_paths(self, mode, centres=True):
        """For each two nodes of a mode and of one sex, the two-paths through these centres."""
        alike = np.outer(self.modes[mode], self.modes[mode]) & (self.sex[:, None] == self.sex)
        return np.triu((self.y * centres) @ self.y * alike, 1)

    def matches_of_ties(self, mode):
        """For each tie, how many others at its far end are of its near end's sex."""
        arcs = np.argwhere(self.y * self.modes[mode][:, None])
        return np.array([self.y[k] @ (self.sex == self.sex[i]) - 1 for i, k in arcs])


def geometric(count, decay):
    return (np.exp(decay) * (1 - (1 - np.exp(-decay)) ** count)).sum()


def tally(counts, wanted):
    return [(counts == k).sum() for k in wanted]


def stars(degrees, k):
    return sum(comb(d, k) for d in degrees)


def transitive(y):
    return (y @ y * y).sum()


def cyclic(y):
    return np.trace(y @ y @ y) / 3


def triangles(g, y):
    return transitive(y) + cyclic(y) if g.is_directed else transitive(y) / 6


def of_sex(g, sex):
    return g.y * np.outer(g.sex == sex, g.sex == sex)


def cycles(graph, lengths):
    found = [len(cycle) for cycle in nx.simple_cycles(graph, max(lengths))]
    return [found.count(k) for k in lengths]


def mixing(g, rows, columns, cells):
    def count(i, j, cell):
        is_either_way = not g.is_directed and not g.modes["b1"].any()
        ways = [rows[i] + columns[j], *[rows[j] + columns[i]] * is_either_way]
        return cell in ways if rows is columns else ways.count(cell)

    return [sum(count(i, j, cell) for i, j in g.ties) for cell in cells.split()]


def degree_terms(e):
    """The terms that exist for each sort of end: '', 'i', 'o', 'b1' or 'b2'."""
    terms = {
        f"{e}degree(0:2)": lambda g: tally(g.degrees(e), (0, 1, 2)),
        f"{e}degree(0:1, 'sex')": lambda g: [tally(d, (0, 1)) for d in g.degrees_by_sex(e)],
        f"{e}degrange(0:1, c(2, Inf))": lambda g: [sum(g.degrees(e) < 2), sum(g.degrees(e) > 0)],
        f"{e}degrange(0, 2, 'sex', TRUE)": lambda g: sum(g.degrees(e, g.within(g.sex)) < 2),
        f"{e or 'k'}star(1:3)": lambda g: [stars(g.degrees(e), k) for k in (1, 2, 3)],
        f"{e or 'k'}star(2, 'sex')": lambda g: stars(g.degrees(e, g.within(g.sex)), 2),
        f"gw{e}degree(0.5, fixed=TRUE)": lambda g: geometric(g.degrees(e), 0.5),
        f"gw{e}degree(1, TRUE, 'sex', levels='M')": lambda g: geometric(g.degrees_by_sex(e)[1], 1),
    }
    stem = e if e.startswith("b") else f"node{e}"
    terms[f"{stem}cov('age')"] = lambda g: g.over_ends(e, g.age)
    terms[f"{stem}covrange('age')"] = lambda g: sum(np.ptp(x) for x in g.of_partners(e, g.age))
    terms[f"{stem}factordistinct('group', -1)"] = lambda g: sum(
        len(set(x) - {"a"}) for x in g.of_partners(e, g.group)
    )
    terms[f"{stem}factor('group')"] = lambda g: [g.over_ends(e, g.group == k) for k in "bc"]
    per_node = {"i": "receiver", "o": "sender"}.get(e, f"{e}sociality")
    terms[per_node] = lambda g: g.degrees(e)[1:]
    if not e.startswith("b"):
        terms[f"{e}degree1.5"] = lambda g: sum(g.degrees(e) ** 1.5)
    if e not in ("i", "o"):
        terms[f"{e}concurrent('sex')"] = lambda g: [sum(d > 1) for d in g.degrees_by_sex(e)]
    return terms


def partner_terms(pairs, kind=None):
    option, kind = f", type='{kind}'" if kind else "", kind or "OTP"
    return {
        f"{pairs}(0:2{option})": lambda g: tally(g.shared(pairs, kind), (0, 1, 2)),
        f"gw{pairs}(0.4, fixed=TRUE{option})": lambda g: geometric(g.shared(pairs, kind), 0.4),
    }


def nodematch_terms(mode, other):
    name, by = f"{mode}nodematch", f"by{other}attr"
    return {
        f"{name}('sex')": lambda g: g.matching_paths(mode).sum(),
        f"{name}('sex', TRUE)": lambda g: [g.matching_paths(mode)[g.sex == k].sum() for k in "FM"],
        f"{name}('sex', alpha=0)": lambda g: (g.matching_paths(mode) > 0).sum(),
        f"{name}('sex', beta=0.3)": lambda g: (g.matches_of_ties(mode) ** 0.3).sum() / 2,
        f"{name}('sex', alpha=0.5, {by}='group')": lambda g: [
            np.sqrt(g.matching_paths(mode, g.group == k)).sum() for k in "abc"
        ],
    }


def mixed_star_terms(e):
    def two_stars(g, centre, a, b):
        leaves = g.leaves(e, centre)
        return stars(leaves[a], 2) if a == b else leaves[a] @ leaves[b]

    cells = ["FF", "MF", "FM", "MM"] if e == "b1" else ["FF", "FM", "MF", "MM"]
    return {
        f"{e}mindegree(0:2)": lambda g: [sum(g.degrees(e) >= k) for k in range(3)],
        f"{e}starmix(2, 'sex', 1)": lambda g: [two_stars(g, c, a, a) for c, a in cells[1:]],
        f"{e}starmix(3, 'sex', diff=FALSE)": lambda g: [
            sum(stars(counts, 3) for counts in g.leaves(e, c).values()) for c in "FM"
        ],
        f"{e}twostar('sex')": lambda g: [
            two_stars(g, c, a, b) for a, b in ("FF", "FM", "MM") for c in "FM"
        ],
    }


def dyad_states(g):
    alone = g.y * (1 - g.y.T)
    return [np.triu(y * (g.distance + g.distance.T)).sum() for y in (g.y * g.y.T, alone.T, alone)]


ANY = {
    "smalldiff('age', 1)": lambda g: g.over_ties(lambda i, j: abs(g.age[i] - g.age[j]) <= 1),
    "attrcov('sex', matrix(c(1, -2, -2, 5), 2))": lambda g: g.over_ties(
        lambda i, j: {"FF": 1, "MM": 5}.get(g.sex[i] + g.sex[j], -2)
    ),
    "hamming(near)": lambda g: sum(
        g.y[dyad] != g.near[dyad] for dyad in g.dyads if g.may_tie(dyad)
    ),
    "localtriangle(near)": lambda g: triangles(g, g.y * g.near[: g.n, : g.n]),
    "edges": lambda g: len(g.ties),
    "meandeg": lambda g: g.y.sum() / g.n,
    "isolates": lambda g: nx.number_of_isolates(g.graph),
    "twopath": lambda g: g.shared("dsp").sum(),
    "nodecov('age')": lambda g: g.over_ties(lambda i, j: g.age[i] + g.age[j]),
    "nodecov(~log(age) * (sex == 'F'))": lambda g: (
        (g.y.sum(0) * g.is_directed + g.y.sum(1)) @ (np.log(g.age) * (g.sex == "F"))
    ),
    "absdiff('age')": lambda g: g.over_ties(lambda i, j: abs(g.age[i] - g.age[j])),
    "absdiff('age', pow=2)": lambda g: g.over_ties(lambda i, j: (g.age[i] - g.age[j]) ** 2),
    "absdiffcat('age')": lambda g: [
        g.over_ties(lambda i, j, k=k: abs(g.age[i] - g.age[j]) == k)
        for k in np.unique(abs(g.age[:, None] - g.age))[1:]
    ],
    "diff('age')": lambda g: g.over_ties(lambda i, j: g.age[i] - g.age[j]),
    "diff('age', 0, 'h-t', 'posonly')": lambda g: g.over_ties(lambda i, j: g.age[j] > g.age[i]),
    "nodefactor('group')": lambda g: [
        g.over_ties(lambda i, j, k=k: sum(g.group[[i, j]] == k)) for k in "bc"
    ],
    "nodematch('group')": lambda g: g.over_ties(lambda i, j: g.group[i] == g.group[j]),
    "nodematch('group', diff=TRUE)": lambda g: [
        g.over_ties(lambda i, j, k=k: g.group[i] == g.group[j] == k) for k in "abc"
    ],
    "mm(group ~ sex)": lambda g: mixing(g, g.group, g.sex, "bF cF aM bM cM"),
    "edgecov(distance)": lambda g: g.over_ties(lambda i, j: g.distance[i, j]),
    "edgecov(distance):nodematch('sex')": lambda g: g.over_ties(
        lambda i, j: g.distance[i, j] * (g.sex[i] == g.sex[j])
    ),
    "cycle(3:6)": lambda g: cycles(g.graph, (3, 4, 5, 6)),
    "gwdsp(0.4, fixed=TRUE)": lambda g: geometric(g.shared("dsp"), 0.4),
}
ONE_MODE = {
    "density": lambda g: len(g.ties) / len(g.dyads),
    "triangle": lambda g: triangles(g, g.y),
    "triangle('sex')": lambda g: triangles(g, g.within(g.sex)),
    "triangle('sex', diff=TRUE)": lambda g: [triangles(g, of_sex(g, k)) for k in "FM"],
    "triangle('sex', levels='M')": lambda g: triangles(g, of_sex(g, "M")),
    "triadcensus(TRUE)": lambda g: g.census(),
    "gwesp(0, fixed=TRUE)": lambda g: sum(g.shared("esp") > 0),
    "gwesp(0.7, fixed=TRUE)": lambda g: geometric(g.shared("esp"), 0.7),
    "transitiveties": lambda g: sum(g.shared("esp") > 0),
    "cyclicalties": lambda g: sum(g.shared("esp", "ITP") > 0),
    "transitiveties('sex')": lambda g: sum(g.shared("esp", "OTP", g.within(g.sex)) > 0),
    "cyclicalties('sex')": lambda g: sum(g.shared("esp", "ITP", g.within(g.sex)) > 0),
}
UNDIRECTED = {
    **degree_terms(""),
    **partner_terms("esp"),
    **partner_terms("dsp"),
    **partner_terms("nsp"),
    "altkstar(1.5, TRUE)": lambda g: sum(
        stars(g.degrees(""), k) / (-1.5) ** (k - 2) for k in range(2, g.n)
    ),
    "kstar(2, 'group', 1)": lambda g: stars(g.degrees("", g.within(g.group == "a")), 2),
    "balance": lambda g: sum(g.census()[1::2]),
    "opentriad": lambda g: g.census()[2],
    "concurrentties('sex')": lambda g: [(d - 1).clip(0).sum() for d in g.degrees_by_sex("")],
    "isolatededges": lambda g: sum(len(part) == 2 for part in nx.connected_components(g.graph)),
    "sociality('sex')": lambda g: g.degrees("", g.within(g.sex))[1:],
    "dyadcov(distance)": lambda g: g.over_ties(lambda i, j: g.distance[i, j]),
    "threetrail": lambda g: g.trails("R", "R"),
    "nodemix('group')": lambda g: mixing(g, g.group, g.group, "ab bb ac bc cc"),
}
DIRECTED = {
    **degree_terms("i"),
    **degree_terms("o"),
    **{
        term: definition
        for pairs in ("esp", "dsp", "nsp")
        for kind in ("OTP", "ITP", "RTP", "OSP", "ISP")
        for term, definition in partner_terms(pairs, kind).items()
    },
    "mutual": lambda g: (g.y * g.y.T).sum() / 2,
    "mutual('sex', diff=TRUE)": lambda g: [(of_sex(g, k) * g.y.T).sum() / 2 for k in "FM"],
    "mutual(by='group', levels=-1)": lambda g: [(g.y * g.y.T)[g.group == k].sum() for k in "bc"],
    "asymmetric": lambda g: (g.y > g.y.T).sum(),
    "asymmetric('sex', levels='F')": lambda g: (of_sex(g, "F") > g.y.T).sum(),
    "ttriple": lambda g: transitive(g.y),
    "ctriple": lambda g: cyclic(g.y),
    "ctriple('sex')": lambda g: cyclic(g.within(g.sex)),
    "ttriple('group', levels=1)": lambda g: transitive(g.within(g.group == "a")),
    "transitive": lambda g: transitive(g.y),
    "intransitive": lambda g: g.shared("nsp").sum(),
    "simmelian": lambda g: g.census()[15],
    "nearsimmelian": lambda g: g.census()[14],
    "simmelianties": lambda g: sum(g.shared("esp", "OTP", g.y * g.y.T) > 0),
    "dyadcov(both_ways)": dyad_states,
    "nodecovrange('age')": lambda g: sum(np.ptp(x) for e in "io" for x in g.of_partners(e, g.age)),
    "nodefactordistinct('group')": lambda g: sum(
        len(set(x)) for x in g.of_partners("", g.group, g.y + g.y.T)
    ),
    "attrcov('sex', rbind(1:2, 3:4))": lambda g: (
        mixing(g, g.sex, g.sex, "FF FM MF MM") @ np.arange(1, 5)
    ),
    "m2star": lambda g: g.shared("dsp").sum(),
    "balance": lambda g: g.census()[2] + g.census()[15],
    "threetrail": lambda g: [g.trails(first, last) for first in "RL" for last in "RL"],
    "cycle(2)": lambda g: cycles(g.graph, [2]),
    "cycle(c(5, 3), semi=TRUE)": lambda g: cycles(g.graph.to_undirected(), (5, 3)),
    "nodemix('sex')": lambda g: mixing(g, g.sex, g.sex, "MF FM MM"),
}
TWO_MODE = {
    **degree_terms("b1"),
    **degree_terms("b2"),
    **partner_terms("b1dsp"),
    "gwb1nsp(0.4)": lambda g: geometric(g.shared("b1dsp", "OTP"), 0.4),
    "gwb2nsp(0.4, fixed=TRUE)": lambda g: geometric(g.shared("b2dsp", "OTP"), 0.4),
    **partner_terms("b2dsp"),
    **mixed_star_terms("b1"),
    **mixed_star_terms("b2"),
    **nodematch_terms("b1", "b2"),
    **nodematch_terms("b2", "b1"),
    "density": lambda g: len(g.ties) / g.modes["b1"].sum() / g.modes["b2"].sum(),
    "threetrail": lambda g: g.trails("R", "R"),
    "nodemix('sex')": lambda g: mixing(g, g.sex, g.sex, "MF FM MM"),
}
DEFINITIONS = {
    "undirected": ANY | ONE_MODE | UNDIRECTED,
    "directed": ANY | ONE_MODE | DIRECTED,
    "two-mode": ANY | TWO_MODE,
}


def plain_statistics(graph, terms, covariates=None):
    plain = Plain(graph, covariates)
    known = DEFINITIONS[KINDS[2 if plain.modes["b1"].any() else graph.is_directed()]]
    return np.concatenate([np.ravel(known[term](plain)) for term in terms]).astype(float)
