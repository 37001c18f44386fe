"""The summary in each format, and what Results inherits from statsmodels."""

import csv
import io
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.iolib.summary2 import summary_col

import unnormstat as us
from tests.support.seams import inside
from tests.support.signatures import is_ours

AWKWARD = ["<script>x</script>", r"$\frac{a$ & 5%", r"\input{x}_1^~#", "a long name, " * 6]


@pytest.fixture(scope="module")
def lsat():
    return us.PairwiseIsing(us.datasets.lsat()).fit()


@pytest.fixture(scope="module")
def awkward():
    table = us.datasets.lsat().iloc[:, :4].set_axis(AWKWARD, axis=1)
    return us.PairwiseIsing(table).fit()


def test_the_tables_have_one_width(lsat, awkward):
    for result in (lsat, awkward):
        tables = str(result.summary()).split("\n\n")[0]
        assert len(set(map(len, tables.splitlines()))) == 1


def test_labels_stay_text_in_html(awkward):
    summary, tags, texts = awkward.summary(), set(), []
    summary.add_extra_txt(["<b>a note</b>"])
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed(summary._repr_html_())
    assert tags <= {"table", "caption", "tr", "th", "td", "p", "br", "span"}
    assert all(name in "".join(texts) for name in [*awkward.params.index, "<b>a note</b>"])


def test_labels_stay_text_in_latex(awkward):
    latex = awkward.summary().as_latex()
    assert r"h[\$\textbackslash{}frac\{a\$ \& 5\%]" in latex
    assert r"\input" not in latex
    assert not re.search(r"(?<!\\)[$%#_^~<>|]", latex)


def test_labels_stay_in_one_cell_of_csv(awkward):
    first_cells = [row[0] for row in csv.reader(io.StringIO(awkward.summary().as_csv()))]
    assert set(awkward.params.index) <= set(first_cells)


def test_labels_stay_text_in_plots(awkward):
    from matplotlib import pyplot

    figure = awkward.model.compare({r"$\no$": {"method": "exact"}}).plot([f"h[{AWKWARD[1]}]"])
    assert figure.axes[0].get_title() == r"h[\$\frac{a\$ & 5%]"
    figure.draw_without_rendering()  # bad mathematics would raise here
    pyplot.close(figure)


def test_hypotheses_by_name(lsat, awkward):
    karate = us.ERGM(us.datasets.karate(), "edges + gwesp(0.25, fixed=TRUE)").fit("mple", seed=1)
    for result in (lsat, awkward, karate):
        (a, b), covariance = result.params.index[-2:], result.cov_params()
        estimate = result.params[a] - 2 * result.params[b] - 0.1
        variance = covariance.loc[a, a] - 4 * covariance.loc[a, b] + 4 * covariance.loc[b, b]
        test = result.t_test(f"{a} = 2*{b} + 1e-1")
        assert test.tvalue.item() == pytest.approx(estimate / np.sqrt(variance))


def test_joint_hypotheses_in_every_form(lsat):
    names = ["J[Q1,Q2]", "h[Q3]"]
    estimate = lsat.params[names]
    statistic = estimate @ np.linalg.solve(lsat.cov_params(column=names), estimate)
    labelled = pd.DataFrame(np.eye(2), columns=names)
    matrix = labelled.reindex(columns=lsat.params.index, fill_value=0).to_numpy()
    for form in ("J[Q1,Q2] = 0, h[Q3] = 0", names, labelled, matrix, (matrix, [0, 0])):
        test = lsat.wald_test(form)
        assert test.statistic == pytest.approx(statistic)
        assert test.pvalue == pytest.approx(stats.chi2.sf(statistic, 2))


@pytest.mark.parametrize(
    ("hypothesis", "cause"),
    [
        ("J[Q2,Q1] = 0", r"Unknown parameter 'J\[Q2,Q1\]'"),
        ("p1 = 0", "Unknown parameter 'p1'"),
        ("h[Q1] * h[Q2] = 0", "linear equations"),
        ([1, 0], "a column for each of the 15"),
    ],
)
def test_a_bad_hypothesis_is_refused(lsat, hypothesis, cause):
    with pytest.raises(ValueError, match=cause):
        lsat.t_test(hypothesis)


def test_an_offset_spoils_no_other_test():
    formula = "edges + offset(nodematch('club'))"
    result = us.ERGM(us.datasets.karate(), formula, offset_coef=[1.0]).fit()
    assert result.t_test("edges = 0").tvalue.item() == pytest.approx(result.tvalues["edges"])
    with pytest.raises(ValueError, match="fixed or infinite"):
        result.t_test(f"{result.params.index[1]} = 0")
    assert f"{result.params['edges']:.4f}" in str(summary_col([result]))


def test_summary_col(lsat):
    table = summary_col([lsat, lsat], info_dict={"N": lambda result: str(result.nobs)})
    for shown in ("J[Q1,Q2]", f"{lsat.params['J[Q1,Q2]']:.4f}", "1000"):
        assert shown in table.as_text()
        assert shown in table.as_latex()


def test_every_inherited_name_is_ours_or_refused(lsat):
    inherited = {name for name in dir(LikelihoodModelResults) if not name.startswith("_")}
    ours = [base for base in us.Results.__mro__ if is_ours(base)]
    assert inherited <= {name for base in ours for name in vars(base)}
    for name in ("t_test_pairwise", "wald_test_terms", "remove_data"):
        with pytest.raises(NotImplementedError, match="t_test or wald_test"):
            getattr(lsat, name)()


@pytest.mark.parametrize(
    ("terms", "notes"),
    [
        ("nodeifactor('group') + nodeofactor('group')", ["level of group: Loyal"]),
        (
            "nodeifactor('group') + nodeofactor('group', levels=-3)",
            ["level of group in nodeifactor: Loyal", "level of group in nodeofactor: Turks"],
        ),
        (
            "nodefactor('group', levels=1) + nodefactor('group', levels=2)",
            ["level of group: Turks"],
        ),
        ("nodefactor('group', levels=2)", ["levels of group: Loyal, Turks"]),
        ("nodefactor('group') + nodefactor('group', levels=1)", []),
    ],
)
def test_notes_on_reference_levels_agree(terms, notes):
    assert inside(us.ERGM(us.datasets.sampson(), terms)).notes() == [
        f"Reference {x}." for x in notes
    ]
