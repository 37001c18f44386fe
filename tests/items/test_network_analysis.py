"""Centrality, its stability, difference tests, paired groups and the pictures of a network."""

from functools import cache
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import unnormstat as us
from unnormstat.items.network import ItemNetwork
from unnormstat.items.stability import CaseStability


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def star(n, seed=0):
    """The hub decides three items, ever more weakly, and the last is independent."""
    rng = np.random.default_rng(seed)
    hub = rng.integers(2, size=(n, 1))
    rows = hub ^ (rng.random((n, 5)) < [0.0, 0.1, 0.75, 0.38, 0.5])
    return pd.DataFrame(rows, columns=["hub", "a", "b", "c", "$d$"])


@cache
def sparse():
    return us.PairwiseIsing(star(1500)).fit_regularized()


@cache
def resampled():
    return us.PairwiseIsing(star(1500)).fit().bootstrap(60, kind="rows", seed=1, n_jobs=1)


def test_centrality_of_a_small_network():
    """The way from a to c through b, of length 1/2 + 1/4, is shorter than their own edge."""
    edges = np.array([0, 1, 0, 2]), np.array([1, 2, 2, 3]), list("wxyz")
    found = ItemNetwork(pd.Index(list("abcd")), *edges, np.array([2, -4, 1, 0.0])).centrality()
    wanted = {
        "strength": [3, 6, 5, 0],
        "expected_influence": [3, -2, -3, 0],
        "closeness": np.array([2 / 1.25, 2 / 0.75, 2 / 1.0, 0]) * 2 / 3,
        "betweenness": [0, 1 / 3, 0, 0],
    }
    pd.testing.assert_frame_equal(found, pd.DataFrame(wanted, list("abcd"), dtype=float))


def test_centrality_is_a_table_with_a_plot():
    found = sparse().centrality()
    np.testing.assert_allclose(found["strength"], sparse().couplings().abs().sum())
    axes = found.plot().axes
    assert (len(axes), axes[0].get_yticklabels()[-1].get_text()) == (4, "hub")


def test_difference_tests_follow_the_draws():
    draws, table = resampled().draws, resampled().differences().table
    row = table.loc[("J[hub,a]", "J[hub,c]")]
    wanted = (draws["J[hub,a]"] - draws["J[hub,c]"]).quantile([0.025, 0.975])
    np.testing.assert_allclose(row[["2.5%", "97.5%"]].astype(float), wanted)
    assert (len(table), row["differs"]) == (45, True)
    assert resampled().differences("strength").table.loc[("hub", "c"), "differs"]
    strengths = draws.filter(regex=r"J\[hub").abs().sum(axis=1)
    assert resampled().centrality().loc[("strength", "hub"), "97.5%"] == pytest.approx(
        strengths.quantile(0.975)
    )
    assert len(resampled().plot("centrality").axes) == 4
    assert len(resampled().differences().plot().axes[0].get_xticklabels()) == 10
    with pytest.raises(ValueError, match="at least 200 replicates"):
        resampled().differences(alpha=0.01)


def test_the_bootstrap_plot_shows_every_edge():
    rows = np.random.default_rng(0).integers(2, size=(60, 13))
    figure = us.PairwiseIsing(rows).fit_regularized().bootstrap(2, seed=1, n_jobs=1).plot()
    assert len(figure.axes[0].collections[0].get_segments()) == 78


def test_a_clear_network_is_stable_and_noise_is_not():
    clear = us.PairwiseIsing(star(3000)).fit().bootstrap(40, kind="case", seed=1, n_jobs=1)
    assert clear.coefficient[["couplings", "strength"]].tolist() == [0.75, 0.75]
    assert len(clear.plot().axes[0].lines) == 6
    noise = us.PairwiseIsing(np.random.default_rng(0).integers(2, size=(400, 7))).fit()
    assert noise.bootstrap(60, kind="case", seed=1, n_jobs=1).coefficient["couplings"] < 0.5


def test_the_coefficient_is_the_last_level_that_holds():
    levels = pd.Index(np.repeat([0.1, 0.3, 0.5, 0.7], 20), name="dropped")
    draws = pd.DataFrame(0.9, levels, ["x", "y", "z", "flat"])
    draws.iloc[[20, 40, 41], 0] = [0.6, 0.6, np.nan]
    draws.iloc[:2, 1] = 0.0
    found = CaseStability(draws, np.array([True, True, True, False]), []).coefficient
    np.testing.assert_array_equal(found, [0.3, 0.0, 0.7, np.nan])


def test_the_elasso_drops_cases_too():
    assert sparse().bootstrap(10, kind="case", seed=1, n_jobs=1).coefficient["strength"] > 0.5


@pytest.mark.parametrize("coding", ["01", "pm1"])
def test_thresholds_can_reproduce_the_means(coding):
    rows = star(200)
    model = us.PairwiseIsing(rows, coding=coding)
    fit = model.fit_regularized(thresholds="means")
    pd.testing.assert_frame_equal(fit.couplings(), model.fit_regularized().couplings())
    states, binary = np.array(list(product([0, 1], repeat=5))), fit.with_coding("01")
    energies = (
        states @ binary.params[:5]
        + (states @ binary.couplings().to_numpy() * states).sum(axis=1) / 2
    )
    np.testing.assert_allclose(np.average(states, axis=0, weights=np.exp(energies)), rows.mean())


def test_paired_pvalue_is_that_of_every_swap():
    """Only the people who changed matter, so their 2⁶ swaps can be listed."""
    before = star(60).iloc[:, :2]
    after = before.copy()
    after.iloc[:6, 1] = 1 - after.iloc[:6, 1]

    def gap(swaps):
        is_swapped = np.r_[swaps, np.zeros(54, bool)][:, None]
        groups = np.where(is_swapped, after, before), np.where(is_swapped, before, after)
        a, b = (np.log(np.bincount(rows @ [2, 1])) @ [1, -1, -1, 1] for rows in groups)
        return abs(a - b)

    gaps = np.array([gap(np.array(swaps)) for swaps in product([False, True], repeat=6)])
    wanted = (gaps >= gaps[0] - 1e-9).mean()
    shuffled = after.sample(frac=1, random_state=0).iloc[:, ::-1]
    found = us.compare_groups(before, shuffled, paired=True, permutations=199, seed=1, n_jobs=1)
    assert found.statistic == pytest.approx(gaps[0])
    assert abs(found.pvalue - wanted) < 0.005 + 4 * np.sqrt(wanted * (1 - wanted) / 199)


def test_paired_rows_must_be_the_same_people():
    rows = star(200)
    for other, message in (
        (rows[1:], "200 and 199 rows"),
        (rows.set_axis(range(1, 201)), "rows 0"),
    ):
        with pytest.raises(us.DataError, match=message):
            us.compare_groups(rows, other, paired=True)
    with_gap = rows.astype(float)
    with_gap.iloc[7] = np.nan
    assert us.compare_groups(rows, with_gap, paired=True, permutations=9, n_jobs=1).pvalue == 1


def test_global_strength_and_the_max_statistic():
    a = us.PairwiseIsing(star(400)).fit()
    b = us.PairwiseIsing(star(400, seed=1).assign(a=np.arange(400) % 2)).fit()
    found = us.compare_groups(a, b, statistic="strength", permutations=39, seed=1, n_jobs=1)
    strengths = [fit.centrality()["strength"].sum() / 2 for fit in (a, b)]
    assert found.statistic == pytest.approx(strengths[0] - strengths[1])
    # Holm's method could give no less than 10 / 40.
    assert found.table.loc["J[hub,a]", "adjusted"] == 1 / 40
    assert (found.table["adjusted"] >= found.table["pvalue"]).all()


def test_counted_rows_are_shuffled_one_by_one():
    patterns = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
    a, b = (us.PairwiseIsing(patterns, weights=w) for w in ([400, 100, 100, 400], [250] * 4))
    assert us.compare_groups(a, b, permutations=19, seed=1, n_jobs=1).pvalue == 1 / 20


def places(figure):
    return {text.get_text(): text.get_position() for text in figure.axes[0].texts}


def test_plot_options():
    figure = sparse().plot(
        groups={"core": ["hub", "a"], "_rest": ["b"]}, labels={"a": "Sleep"}, minimum=1.5
    )
    (axis,) = figure.axes
    assert set(places(figure)) == {"hub", "Sleep", "b", "c", r"\$d\$"}
    assert (
        len(axis.collections[0].get_segments())
        == (sparse().couplings().abs() >= 1.5).sum().sum() / 2
    )
    assert [text.get_text() for text in axis.get_legend().get_texts()][-2:] == ["core", "_rest"]
    with pytest.raises(ValueError, match="names 'e'"):
        sparse().plot(labels={"e": "E"})


def test_fits_share_a_layout():
    other = us.PairwiseIsing(star(300, seed=1).iloc[:, ::-1], graph=nx.path_graph("abc")).fit()
    assert places(sparse().plot(pos=[sparse(), other])) == places(other.plot(pos=[other, sparse()]))


def test_counts_are_drawn_on_a_log_scale():
    assert sparse().gof(5, seed=1).plot().axes[0].get_yscale() == "symlog"
