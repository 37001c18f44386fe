"""Nearly collinear terms are named, and ordinary models raise no alarm."""

import networkx as nx
import numpy as np
import pytest

import unnormstat as us

RNG = np.random.default_rng(0)
AGES = RNG.integers(20, 60, 30).astype(float)
YEARS = 2000.0 + np.arange(6)
PAIR = "nodecov('age') + nodecov('exact_age')"
GRAPH = nx.gnp_random_graph(30, 0.15, seed=2)
for name, values in {
    "age": AGES,
    "exact_age": AGES + RNG.normal(0, 0.03, 30),
    "year": RNG.integers(2000, 2004, 30),
}.items():
    nx.set_node_attributes(GRAPH, dict(enumerate(values.tolist())), name)
FIELD, HEIGHT, SLOPE = RNG.integers(2, size=(30, 30)), *RNG.normal(size=(2, 30, 30))
ROWS = RNG.integers(2, size=(300, 6))


def trend(x):
    return x.sum(), (x * YEARS).sum()


def two_trends(x):
    return x.sum(), (x * YEARS).sum(), (x * (YEARS - 1900) ** 2).sum()


def lost_in_rounding(x):
    return x.sum(), (x * YEARS).sum(), (x * YEARS**2).sum()


def normal(x):
    return x[0], x[0] ** 2


@pytest.mark.parametrize("method", ["mle", "mple", "nce", "cd", "ed"])
def test_every_method_names_the_pair(method):
    model = us.ERGM(GRAPH, f"edges + nodecov('year') + {PAIR} + gwesp(0.25, fixed=TRUE)")
    with pytest.warns(UserWarning, match=r"nearly collinear: nodecov.age, nodecov.exact_age\."):
        result = model.fit(method, seed=1, mc_tol=0.2, cov_type="none")
    assert "nearly collinear" in " ".join(str(result.summary()).split())


def test_a_relation_among_three_covariates_of_a_field():
    total = HEIGHT + SLOPE + np.random.default_rng(1).normal(0, 0.01, HEIGHT.shape)
    with pytest.warns(UserWarning, match=r"nearly collinear: a, b, total\."):
        us.Ising(FIELD, exog={"a": HEIGHT, "b": SLOPE, "total": total}).fit("mple", cov_type="none")


def test_a_users_statistics():
    with pytest.warns(UserWarning, match=r"nearly collinear: theta\[1\], theta\[2\]\."):
        us.ExponentialFamily(ROWS, two_trends).fit()
    with pytest.raises(us.NoEstimateError, match="collinear"):
        us.ExponentialFamily(ROWS, lost_in_rounding).fit()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "build",
    [
        lambda: us.ERGM(GRAPH, "edges + nodecov('age') + nodecov('year') + absdiff('age')"),
        lambda: us.ERGM(us.datasets.karate(), "edges + gwesp(0.5, fixed=FALSE)"),
        lambda: us.Ising(FIELD[:8, :8], exog={"year": 2000 + HEIGHT[:8, :8]}),
        lambda: us.PairwiseIsing(us.datasets.lsat()),
        lambda: us.ExponentialFamily(ROWS, trend),
        lambda: us.ExponentialFamily(2000 + 10 * HEIGHT.ravel(), normal, support="real"),
    ],
)
def test_ordinary_models_raise_no_alarm(build):
    assert "collinear" not in str(build().fit(seed=1, mc_tol=0.2).summary())
