"""Constraints that hold dyads, and bounds by class."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import unnormstat as us

GRAPH = nx.Graph([(0, 1), (2, 3)])
nx.set_node_attributes(GRAPH, dict(enumerate("xxyy")), "a")
nx.set_node_attributes(GRAPH, dict(enumerate("xyxy")), "b")


def marking(*pairs):
    return nx.compose(nx.empty_graph(4), nx.Graph(pairs))


CLASSES = pd.DataFrame({"x": [0, 0, 1, 1], "y": [1, 1, 0, 0]}, index=[3, 2, 1, 0])
COVARIATES = {
    "tied": marking((0, 1)),
    "untied": marking((0, 2), (1, 3)),
    "classes": CLASSES == 1,
    "most": CLASSES[["y", "x"]],
}


@pytest.mark.parametrize(
    ("constraints", "free"),
    [
        ("fixedas(present=tied, absent=untied)", "03 12 23"),
        ("fixedas(untied) + sparse", "01 03 12 23"),
        ("fixallbut(untied)", "02 13"),
        ("Dyads(fix=~nodematch('a') + nodematch('b'))", "03 12"),
        ("Dyads(vary=~nodematch('a') + nodematch('b'))", "01 02 13 23"),
        ("Dyads(~nodematch('a'), ~nodefactor('b'))", "01 02 03 12 13 23"),
        ("Dyads(~nodematch('a'), ~edgecov(tied))", "01 02 03 12 13"),
    ],
)
def test_the_right_dyads_are_free(constraints, free):
    model = us.ERGM(GRAPH, "edges", constraints=constraints, covariates=COVARIATES)
    assert [
        f"{a}{b}" for a, b in model.spec.coding.network.pairs(model.spec.family.all_sites())
    ] == free.split()


def test_observed_leaves_only_the_unobserved_dyads_to_simulate():
    model = us.ERGM(GRAPH, "edges", constraints="observed", missing_dyads=[(0, 3)])
    drawn = {tuple(sorted(draw.edges)) for draw in model.simulate([0.0], 60, seed=1)}
    assert drawn == {((0, 1), (2, 3)), ((0, 1), (0, 3), (2, 3))}
    with pytest.raises(us.DataError, match="without the constraint observed"):
        model.fit()


def test_bounds_by_class_are_matched_by_label():
    """Each node may have one partner of its own class and none of the other: four networks."""
    model = us.ERGM(GRAPH, "edges", constraints="bd(classes, most)", covariates=COVARIATES)
    assert model.log_partition([0.0, -np.inf]).value == pytest.approx(np.log(4))


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ("fixedas(present=untied)", r"2 dyads as present.*\(0, 2\)"),
        ("fixedas(absent=tied)", "as absent"),
        ("fixallbut(tide)", "Did you mean 'tied'"),
        ("Dyads(~triangle)", "dyad-independent"),
        ("b1degrees", "two-mode"),
        ("observed", "every dyad was observed"),
        ("bd('a', maxout=c(0, 1))", "Node 0 has 1 partners of class 'x', but may have 0 to 0"),
        ("bd(4)", "Name each bound"),
    ],
)
def test_bad_constraints_are_refused(constraints, message):
    with pytest.raises(ValueError, match=message):
        us.ERGM(GRAPH, "edges", constraints=constraints, covariates=COVARIATES)
