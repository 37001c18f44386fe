"""Series with unobserved dyads before the last network, against sums over every completion."""

from itertools import combinations, pairwise, permutations, product

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit, logsumexp
from statsmodels.tools.numdiff import approx_hess

import unnormstat as us

SEPARABLE = "Form(~edges) + Persist(~edges)"


def series(n, length, seed, directed=True, form=0.25, persist=0.65):
    rng, waves, ties = np.random.default_rng(seed), [], set()
    pairs = list((permutations if directed else combinations)(range(n), 2))
    for k in range(length):
        chances = {pair: 0.4 if not k else persist if pair in ties else form for pair in pairs}
        ties = {pair for pair in pairs if rng.random() < chances[pair]}
        waves.append(nx.DiGraph() if directed else nx.Graph())
        # The order of the nodes, which decides their numbers, changes from wave to wave.
        waves[-1].add_nodes_from((i, {"x": np.sin(i + k)}) for i in rng.permutation(n).tolist())
        waves[-1].add_edges_from(ties)
    return waves


def separable(old, new, _):
    return [sum(a or b for a, b in zip(old, new, strict=True)), np.dot(old, new)]


def reciprocal(old, new, x):
    union = np.maximum(old, new)
    return [union.sum(), union.all(), np.dot(old, new), sum(new) * x]


def delayed(old, new, _):
    return [sum(new), np.dot(2 * np.array(old) - 1, new), np.dot(old[::-1], new)]


def by_enumeration(waves, gaps, statistics, by_pair):
    """The log-likelihood as a function, by summing over each unit's unobserved values."""
    nodes = sorted(set().union(*waves))
    if by_pair:
        units = [((i, j), (j, i)) for i, j in combinations(nodes, 2)]
    else:
        units = [(p,) for p in (permutations if waves[0].is_directed() else combinations)(nodes, 2)]
    states, sums = list(product((0, 1), repeat=len(units[0]))), []
    for unit in units:
        options = []
        for wave, unseen in zip(waves, gaps, strict=True):
            values = [(0, 1) if p in unseen else (int(wave.has_edge(*p)),) for p in unit]
            options.append(list(product(*values)) if set(unit[0]) <= set(wave) else [None])
            if len(options[-1]) > 1 and (len(options) == 1 or options[-2] == [None]):
                options[-1] = [None]  # nothing is known of the unit yet
        histories = []
        for history in product(*options):
            steps = []
            for wave, (old, new) in zip(waves[1:], pairwise(history), strict=True):
                if old is not None and new is not None:
                    x = sum(wave.nodes[i]["x"] for i in unit[0])
                    own = np.array(statistics(old, new, x), float)
                    steps.append([statistics(old, other, x) - own for other in states])
            histories.append(steps)
        if histories[0]:
            sums.append(np.array(histories))
    return lambda theta: sum(logsumexp(-logsumexp(x @ theta, axis=2).sum(axis=1)) for x in sums)


def absent(nodes, n):
    return [(i, j) for i in nodes for j in range(n) if i != j]


CASES = {
    "separable": (SEPARABLE, separable, True, False),
    "undirected": (SEPARABLE, separable, False, False),
    "mutual": ("Form(~edges + mutual) + Persist(~edges) + nodecov('x')", reciprocal, True, True),
    "delrecip": ("edges + memory + delrecip", delayed, True, True),
}


def panel(case, first=()):
    formula, statistics, directed, by_pair = CASES[case]
    waves = series(9, 5, 1, directed)
    waves[0].remove_node(8)
    waves[3].remove_node(7)
    rows = [first, [0, 1, 8], [1, 2, 7], [3], [3, 4]]
    gaps = [
        [p for p in absent(own, 9) if set(p) <= set(wave) and (directed or p[0] < p[1])]
        for own, wave in zip(rows, waves, strict=True)
    ]
    model = us.TERGM(waves, formula, missing_dyads=gaps)
    return model, by_enumeration(waves, gaps, statistics, by_pair)


@pytest.mark.parametrize("first", [(), (0, 5)])
@pytest.mark.parametrize("case", CASES)
def test_fit_equals_enumeration(case, first, tmp_path):
    model, likelihood = panel(case, first)
    fit = model.fit()
    best = minimize(lambda theta: -likelihood(theta), np.zeros(len(fit.params)))
    assert fit.method == "exact"
    assert fit.params.to_numpy() == pytest.approx(best.x, abs=1e-4)
    assert fit.llf == pytest.approx(-best.fun)
    assert fit.llnull == pytest.approx(likelihood(0 * best.x))
    assert fit.llnull == pytest.approx(-fit.nobs * np.log(2))
    covariance = np.linalg.inv(-approx_hess(fit.params.to_numpy(), likelihood))
    assert fit.cov_params().to_numpy() == pytest.approx(covariance, rel=1e-3, abs=1e-6)
    assert fit.logpdf().item() == pytest.approx(fit.llf)
    assert fit.logpdf(with_marks(fit.model)).item() == pytest.approx(fit.llf)
    fit.save(tmp_path / "fit")
    assert us.load(tmp_path / "fit").logpdf(with_marks(fit.model)).item() == pytest.approx(fit.llf)


def with_marks(model):
    arguments = model.spec.coding.arguments(model.spec)
    for wave, gaps in zip(arguments["networks"], arguments["missing_dyads"], strict=True):
        wave.graph["missing_dyads"] = gaps
    return arguments["networks"]


def test_profile_intervals_and_ratio_tests():
    model, likelihood = panel("separable")
    fit = model.fit()
    for end in fit.conf_int(method="profile").iloc[0]:
        best = minimize(lambda x, end=end: -likelihood(np.r_[end, x]), [0.0])
        assert 2 * (fit.llf + best.fun) == pytest.approx(3.8415, abs=0.01)
    smaller = us.TERGM(with_marks(model), "Change(~edges)").fit()
    best = minimize(lambda x: -likelihood(np.r_[x, -x]), [0.0])
    assert fit.compare_lr_test(smaller)[0] == pytest.approx(2 * (fit.llf + best.fun), abs=1e-5)


def test_fixed_dyads_and_offsets():
    waves, gaps = series(8, 3, 2), [[], absent([0, 1], 8), []]
    for wave in waves:
        nx.set_node_attributes(wave, {i: i // 4 for i in wave}, "class")
    formula = "Form(~edges) + offset(Persist(~edges))"
    options = {"constraints": "blockdiag('class')", "offset_coef": [0.4]}
    for wave in waves:
        wave.remove_edges_from([(i, j) for i, j in wave.edges if i // 4 != j // 4])
    fit = us.TERGM(waves, formula, missing_dyads=gaps, **options).fit()
    parts = [
        by_enumeration([wave.subgraph(nodes) for wave in waves], gaps, separable, False)
        for nodes in (range(4), range(4, 8))
    ]
    best = minimize(lambda x: -sum(part(np.r_[x, 0.4]) for part in parts), [0.0])
    assert (fit.params.iloc[0], fit.llf) == pytest.approx((best.x.item(), -best.fun), abs=1e-4)
    with pytest.raises(us.DataError, match="no chance"):
        us.TERGM(waves, formula, missing_dyads=gaps, offset_coef=[np.inf])


@pytest.fixture(scope="module")
def large():
    """A fit, its chain's transition matrix, and which dyads of the middle wave are hidden."""
    waves, gaps = series(30, 3, 3, form=0.1, persist=0.7), absent(range(12), 30)
    fit = us.TERGM(waves, SEPARABLE, missing_dyads=[[], gaps, []]).fit()
    chances = expit(fit.params.to_numpy())
    ties = [nx.to_numpy_array(wave, range(30), int) for wave in waves]
    return fit, np.column_stack([1 - chances, chances]), ties


def test_predictions_go_by_what_was_observed_before(large):
    fit, step, (first, middle, _) = large
    expected = np.where(np.arange(30)[:, None] < 12, (step @ step)[first, 1], step[middle, 1])
    np.fill_diagonal(expected, np.nan)
    found = fit.predict()[1].sort_index().sort_index(axis=1)
    assert found.to_numpy() == pytest.approx(expected, nan_ok=True)
    assert 0.7 < fit.roc().auc < 0.9


def test_simulations_start_from_the_hidden_dyads_given_both_neighbours(large):
    fit, step, (first, middle, last) = large
    smoothed = step[first, 1] * step[1, last] / (step @ step)[first, last]
    middle = np.where(np.arange(30)[:, None] < 12, smoothed, middle)
    is_dyad = ~np.eye(30, dtype=bool)
    expected = (middle * step[1, 1] + (1 - middle) * step[0, 1])[is_dyad].sum()
    draws = fit.simulate(210, seed=1)
    assert len(draws) == 210
    assert np.mean([len(draw[1].edges) for draw in draws]) == pytest.approx(expected, abs=3.5)
    parts = fit.gof_by_network(200, terms="edges", seed=2)
    assert parts.observed.iloc[0].item() == pytest.approx(middle[is_dyad].sum(), abs=5)
    assert parts.mean.iloc[1].item() == pytest.approx(expected, abs=3.5)
    table = fit.gof(100, terms="Persist(~mutual)", seed=3).table
    assert table.loc["Model statistics", "p"].min() > 0.5
    assert len(fit.simulate(7, output="statistics", seed=4)) == 7


def test_forecast_fills_in_the_last_wave():
    waves, gaps = series(12, 3, 4), absent(range(6), 12)
    model = us.TERGM(waves, SEPARABLE, missing_dyads=[[], gaps, gaps])
    step = np.array([[0.95, 0.05], [0.1, 0.9]])
    first, _, last = (nx.to_numpy_array(wave, range(12), int) for wave in waves)
    hidden = np.linalg.matrix_power(step, 3)[first, 1]
    chances = np.where(np.arange(12)[:, None] < 6, hidden, step[last, 1])
    futures = model.simulate(logit(step[:, 1]), 80, time_slices=1, seed=1)
    found = np.mean([len(future[0].edges) for future in futures])
    assert found == pytest.approx(chances[~np.eye(12, dtype=bool)].sum(), abs=1.7)


def test_gaps_in_the_first_wave_alone_leave_an_ordinary_series():
    waves, gaps = series(9, 7, 5), absent([0, 1], 9)
    fit = us.TERGM(waves, SEPARABLE, missing_dyads=[gaps, *[[]] * 6]).fit("mple")
    likelihood = by_enumeration(waves, [gaps, *[[]] * 6], separable, False)
    assert fit.llf == pytest.approx(likelihood(fit.params.to_numpy()))
    assert fit.nobs == 6 * 72 - 16
    assert "16 dyads were left out" in str(fit.summary())
    assert fit.predict()[0].loc[0].isna().all()
    copies = fit.spec.coding.resampled(fit.spec, np.array([2, 0, 0, 0, 0, 1]))
    assert copies.nobs == 3 * 72 - 32


def test_a_formula_without_lags_takes_gaps_anywhere():
    waves, gaps = series(6, 3, 6), [[(0, 1)], [(1, 2), (2, 3)], []]
    ours = us.TERGM(waves, "edges + ttriple", missing_dyads=gaps).fit(seed=1)
    theirs = us.ERGM(waves[1:], "edges + ttriple", missing_dyads=gaps[1:]).fit(seed=1)
    assert ours.params.to_numpy() == pytest.approx(theirs.params.to_numpy())


@pytest.mark.parametrize(
    ("formula", "constraints", "cause"),
    [
        ("Form(~edges + ttriple) + Persist(~edges)", None, "other pairs"),
        (SEPARABLE, "bd(maxout=7)", "other pairs"),
        ("edges + memory(lag=2)", None, "lag of 2"),
    ],
)
def test_what_cannot_be_summed_is_refused_with_a_remedy(formula, constraints, cause):
    waves, gaps = series(9, 4, 7), [[], absent([0], 9), [], []]
    with pytest.raises(us.DataError, match=f"(?i){cause}.*remove the nodes"):
        us.TERGM(waves, formula, constraints=constraints, missing_dyads=gaps)
    waves[1].remove_node(0)
    assert us.TERGM(waves, formula, constraints=constraints).spec.nobs > 0


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.bootstrap(5),
        lambda fit: fit.bootstrap(5, kind="rows"),
        lambda fit: fit.diagnostics(),
        lambda fit: fit.entropy(),
        lambda fit: fit.get_margeff(),
        lambda fit: fit.logpdf(fit.simulate()[0]),
        lambda fit: fit.model.log_partition(fit.params),
        lambda fit: fit.model.fit("mple"),
        lambda fit: fit.model.fit("mcmcmle"),
        lambda fit: fit.model.fit(cov_type="sandwich"),
        lambda fit: fit.model.study(fit.params, "mle", replicates=2),
        lambda fit: fit.model.posterior(),
        lambda fit: fit.model.change_statistics(),
    ],
)
def test_what_needs_chains_or_replicates_is_refused(call):
    waves = series(6, 7, 8)
    fit = us.TERGM(waves, SEPARABLE, missing_dyads=[[], [(0, 1)], *[[]] * 5]).fit()
    with pytest.raises(ValueError, match=r"unobserved|not observed"):
        call(fit)


def test_two_modes_with_a_covariate_for_each_wave():
    """The pairs within a mode are no dyads, which here is the same as fixing them."""
    waves = series(8, 4, 10, directed=False, form=0.3)
    for wave in waves:
        nx.set_node_attributes(wave, {i: i // 4 for i in wave}, "mode")
        wave.remove_edges_from([(i, j) for i, j in wave.edges if i // 4 == j // 4])
    gaps = [[], [(0, 4), (0, 5), (1, 6)], [(0, 4), (2, 7)], []]
    near = {"near": series(8, 4, 11, directed=False)}
    formula, options = f"{SEPARABLE} + edgecov(near)", {"missing_dyads": gaps, "covariates": near}
    two = us.TERGM(waves, formula, bipartite="mode", **options).fit()
    one = us.TERGM(waves, formula, constraints="Dyads(fix=~nodematch('mode'))", **options).fit()
    assert two.params.to_numpy() == pytest.approx(one.params.to_numpy(), abs=1e-6)
    assert (two.llf, two.nobs) == pytest.approx((one.llf, 3 * 16 - 5))


def test_a_coefficient_for_each_node_of_each_transition():
    """With no weight on the past, the series is a list."""
    waves, gaps = series(12, 3, 15, form=0.45, persist=0.55), absent([0], 12)
    formula = "receiver(nodes=TRUE) + offset(memory)"
    fit = us.TERGM(waves, formula, missing_dyads=[[], gaps, []], offset_coef=[0.0]).fit()
    plain = us.ERGM(waves[1:], "receiver(nodes=TRUE)", missing_dyads=[gaps, []]).fit()
    assert fit.params.to_numpy()[:-1] == pytest.approx(plain.params.to_numpy(), abs=1e-6)


def test_what_would_take_an_unobserved_dyad_for_a_non_tie_is_refused():
    waves, gaps = series(8, 3, 12), [(0, 1)]
    with pytest.raises(ValueError, match=r"tapered|taper is"):
        us.TERGM(waves, SEPARABLE, missing_dyads=[gaps, [], []], taper=2)
    never = us.TERGM(waves, SEPARABLE, missing_dyads=[gaps] * 3)
    with pytest.raises(us.DataError, match="never observed"):
        never.simulate([0, 0], time_slices=1)
    lagless = us.TERGM(waves, "edges", missing_dyads=[[], gaps, []]).fit()
    with pytest.raises(us.DataError, match="look back"):
        lagless.gof(5, terms="Persist(~edges)")


def test_a_wave_that_nobody_answered():
    waves, everyone = series(12, 4, 9), absent(range(12), 12)
    gaps = [[], everyone, [], []]
    fit = us.TERGM(waves, SEPARABLE, missing_dyads=gaps).fit()
    likelihood = by_enumeration(waves, gaps, separable, False)
    best = minimize(lambda theta: -likelihood(theta), [-1.0, 1.0])
    assert fit.params.to_numpy() == pytest.approx(best.x, abs=1e-4)
    # Two steps of a chain that tends to stay look like two of one that tends to change.
    with pytest.raises(us.NoEstimateError):
        us.TERGM(waves[:3], SEPARABLE, missing_dyads=gaps[:3]).fit()
