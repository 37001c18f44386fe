"""The table of several fits."""

import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import unnormstat as us


@pytest.fixture(scope="module")
def fits():
    graph = us.datasets.florentine()
    nx.set_node_attributes(graph, {n: 1e6 * w for n, w in graph.nodes(data="wealth")}, "lire")
    return {
        "Base": us.ERGM(graph, "edges").fit(),
        "<b>$5 & 10%</b>": us.ERGM(graph, "edges + nodecov(~wealth^2)").fit(),
        "Lire": us.ERGM(graph, "offset(edges) + nodecov('lire')", offset_coef=[-2.5]).fit(),
    }


def test_every_number_is_shown_to_a_tenth_of_its_error(fits):
    for fit in fits.values():
        lines = str(us.table([fit])).splitlines()
        for name in fit.bse.dropna().index:
            at = next(k for k, line in enumerate(lines) if line.startswith(f"{name} "))
            value, error = (line.split()[-1] for line in lines[at : at + 2])
            assert float(value.rstrip("*")) == pytest.approx(
                fit.params[name], abs=fit.bse[name] / 10
            )
            assert float(error.strip("()")) == pytest.approx(fit.bse[name], rel=0.06)
            assert value.count("*") == np.sum(fit.pvalues[name] < np.array([0.05, 0.01, 0.001]))


def test_the_footer_and_the_notes(fits):
    text = str(us.table(fits))
    assert re.search(rf"AIC +{2 - 2 * (20 * np.log(1 / 6) + 100 * np.log(5 / 6)):.2f} ", text)
    assert "Lire: Fixed, not estimated: offset(edges)" in text
    assert "same data" not in text
    other = us.ERGM(us.datasets.karate(), "edges").fit()
    assert "not all of the same data" in " ".join(str(us.table([fits["Base"], other])).split())


def test_labels_stay_text(fits):
    latex, html = us.table(fits).as_latex(), us.table(fits)._repr_html_()
    assert r"\textless{}b\textgreater{}\$5 \& 10\%" in latex
    assert r"wealth\textasciicircum{}2" in latex
    assert r"\times 10^{-" in latex
    rows = [line for line in latex.splitlines() if line.endswith(r"\\")]
    assert {len(re.findall(r"(?<!\\)&", row)) for row in rows} == {3}
    assert "&lt;b&gt;" in html
    assert "<b>" not in html


def test_only_fits_make_a_table(fits):
    with pytest.raises(TypeError, match="not ERGM"):
        us.table([fits["Base"].model])
    with pytest.raises(ValueError, match="empty"):
        us.table({})


def test_rows_are_renamed_ordered_and_omitted():
    graph = us.datasets.karate()
    fits = [us.ERGM(graph, f"{base} + nodematch('club')").fit() for base in ("edges", "density")]
    labels = {"nodematch.club": "Same <club>", "edges": "Baseline", "density": "Baseline"}
    table = us.table(fits, labels=labels, order=["nodematch.club"], intervals=True)
    assert str(us.table(fits, labels=pd.Series(labels))) == str(us.table(fits, labels=labels))
    lines = table.as_text().splitlines()
    assert [line.split()[0] for line in lines[3:7:2]] == ["Same", "Baseline"]
    assert lines[4].split() == ["[1.45,", "2.77]"] * 2  # 2.1114 ± 1.96 × 0.3381
    assert "Same &lt;club&gt;" in table.as_html()
    assert "$[1.45, 2.77]$" in table.as_latex()
    text = us.table(fits, omit=["edges", "density"]).as_text()
    assert "edges" not in text
    assert "Not shown: 2" in " ".join(text.split())
    with pytest.raises(ValueError, match="Did you mean 'edges'"):
        us.table(fits, omit=["edge"])
    with pytest.raises(ValueError, match="would share a label"):
        us.table(fits, labels={"edges": "x", "nodematch.club": "x"})


def test_without_the_likelihood_nothing_is_simulated():
    model = us.ERGM(us.datasets.karate(), "edges + gwesp(0.25, fixed=TRUE)")
    fit = model.fit("mple", cov_type="none")
    text = us.table([fit], likelihood=False).as_text()
    assert "likelihood" not in text
    assert fit.record.log_likelihood is None
