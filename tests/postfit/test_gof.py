"""Goodness of fit: further statistics, threads, the clock and the labels of its plot."""

from itertools import combinations

import networkx as nx
import numpy as np
import pytest

import unnormstat as us
from unnormstat.core.errors import OutOfTime
from unnormstat.core.run import Run

GRAPH = nx.Graph([(0, 1), (0, 2), (1, 2), (2, 3), (3, 4), (2, 4), (4, 5), (1, 5)])


def test_further_statistics_have_their_known_means():
    fit, p = us.ERGM(GRAPH, "edges").fit(), 8 / 15
    gof = fit.gof(400, seed=1, terms="~degree + triadcensus + distance + model", n_jobs=1)
    draws = gof.simulated["Further statistics"]
    assert gof.observed["Further statistics"].tolist() == [8, 9, 2]
    expected = 20 * np.array([3 * p * (1 - p) ** 2, 3 * p**2 * (1 - p), p**3])
    assert (abs(draws.mean() - expected) < 5 * draws.sem()).all()
    # Each triad holds this many ties, and each tie lies in four triads.
    assert (draws @ [1, 2, 3] == 4 * gof.simulated["Model statistics"]["edges"]).all()
    assert "Further statistics" not in fit.gof(2, terms="espartners").simulated
    with pytest.raises(us.FormulaError, match="triangle"):
        fit.gof(terms="triangel")
    with pytest.raises(ValueError, match="formula of network terms"):
        us.PairwiseIsing(us.datasets.lsat()).fit().gof(terms="edges")


def test_further_statistics_keep_to_their_nodes():
    graph = us.datasets.davis()
    shuffled = nx.Graph()
    shuffled.add_nodes_from(sorted(graph.nodes(data=True), key=lambda node: str(node[0])[::-1]))
    shuffled.add_edges_from(graph.edges)
    nx.set_node_attributes(shuffled, {node: len(str(node)) for node in graph}, "size")
    fit = us.ERGM([shuffled, shuffled], "edges", bipartite="bipartite").fit()
    found = fit.gof(2, seed=1, terms="b1cov('size')").observed["Further statistics"].item()
    women = [node for node, mode in graph.nodes(data="bipartite") if mode == 0]
    assert found == 2 * sum(len(str(node)) * graph.degree[node] for node in women)


def test_monitored_statistics_are_those_of_the_draws():
    model = us.ERGM(GRAPH, "edges + triangle", constraints="bd(maxout=4)")
    options = {"params": [-0.2, 0.3], "n": 7, "seed": 1, "burnin": 3, "thin": 2}
    table = model.simulate(**options, output="statistics", monitor="~isolates + edges + kstar(2)")
    assert list(table) == ["edges", "triangle", "isolates", "kstar2"]
    for row, graph in zip(table.to_numpy(), model.simulate(**options), strict=True):
        stars = sum(d * (d - 1) / 2 for _, d in graph.degree)
        triangles = sum(nx.triangles(graph).values()) / 3
        assert list(row) == [len(graph.edges), triangles, nx.number_of_isolates(graph), stars]


def test_a_series_takes_further_statistics():
    waves = [us.datasets.sampson(k) for k in (1, 2, 3)]
    fit = us.TERGM(waves, "Form(~edges) + Persist(~edges)").fit()
    returned = sum(wave.has_edge(b, a) for wave in waves[1:] for a, b in wave.edges) / 2
    assert fit.gof(2, seed=1, terms="mutual").observed["Further statistics"].item() == returned
    draws = fit.simulate(3, seed=1, monitor="edges")
    kept_and_formed = draws.iloc[:, :2].sum(axis=1) - sum(len(wave.edges) for wave in waves[:2])
    assert draws["edges"].equals(kept_and_formed.rename("edges"))


def test_one_seed_gives_one_result_on_any_number_of_threads():
    fit = us.ERGM(nx.gnm_random_graph(300, 600, seed=1), "edges").fit()
    one, three = (fit.gof(21, seed=2, n_jobs=n_jobs, terms="triangle") for n_jobs in (1, 3))
    assert one.table.equals(three.table)
    assert len(one.simulated["Degree"].drop_duplicates()) == 21


@pytest.mark.parametrize("share", [0.0, 0.1])
def test_a_check_that_runs_out_of_time_reports_what_it_has(monkeypatch, share):
    def report(self, stage, done=0.0):
        if stage == "goodness of fit" and done >= share:
            raise OutOfTime

    fit = us.ERGM(GRAPH, "edges").fit()
    monkeypatch.setattr(Run, "report", report)
    if not share:
        with pytest.raises(TimeoutError):
            fit.gof(100, max_time=1000)
        return
    with pytest.warns(UserWarning, match="20 of 100"):
        assert "From 20 simulated" in str(fit.gof(100, max_time=1000))


def test_every_statistic_is_named_in_a_crowded_plot():
    fit = us.ERGM(us.datasets.sampson(), "edges + sender").fit()
    figure = fit.gof(8, seed=1, n_jobs=1).plot()
    figure.draw_without_rendering()
    (axis,) = (axis for axis in figure.axes if axis.get_title() == "Model statistics")
    labels = axis.get_yticklabels()
    assert [label.get_text() for label in labels] == fit.model.param_names
    boxes = [label.get_window_extent() for label in labels]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
