"""Tries each feature on a small model of each kind. As a script, it prints the manual's table."""

import warnings

import networkx as nx
import numpy as np
import pandas as pd

import unnormstat as us

QUICK = {"mc_tol": 0.5, "seed": 1, "n_jobs": 1}
TIES = nx.Graph([(0, 1), (0, 2), (1, 2), (2, 3), (3, 4), (4, 5), (1, 3)])
LATER = nx.Graph([(0, 1), (0, 2), (1, 2), (2, 4), (3, 4), (0, 5), (1, 5)])
COUNTS = nx.Graph([(a, b, {"n": 1 + (a + b) % 2}) for a, b in TIES.edges])


def with_gap(values, missing):
    values = np.array(values, float)
    values.flat[3] = np.nan if missing else values.flat[3]
    return values


def levels(count, *shape):
    return np.random.default_rng(0).integers(count, size=shape)


def network(graph, formula, **fixed):
    def build(missing=False, **options):
        gaps = [(0, 4)] if missing else None
        return us.ERGM(graph, formula, missing_dyads=gaps, **fixed, **options)

    return build


def series(missing=False, **options):
    gaps = [[], [(0, 4)]] if missing else None
    return us.TERGM([TIES, LATER], "edges + triangle + memory", missing_dyads=gaps, **options)


def actors(missing=False, **options):
    graph = nx.gnm_random_graph(14, 20, seed=1)
    nx.set_node_attributes(graph, dict(enumerate(with_gap(levels(2, 14), missing))), "y")
    return us.ALAAM(graph, "y ~ contagion", **options)


def of_array(kind, values, *arguments, **fixed):
    def build(missing=False, **options):
        return kind(with_gap(values, missing), *arguments, **fixed, **options)

    return build


def of_pairs(x):
    return x.sum(), x[0] * x[1]


def of_powers(x):
    return x.sum(), (x**2).sum()


MODELS = {
    "`ERGM`": network(TIES, "edges + triangle"),
    "Tapered": network(TIES, "edges + triangle", taper=2),
    "Valued": network(COUNTS, "sum + nonzero + nodecovar", response="n", reference="Binomial(2)"),
    "`TERGM`": series,
    "`ALAAM`": actors,
    "`Ising`": of_array(us.Ising, levels(2, 6, 6)),
    "`Potts`": of_array(us.Potts, levels(3, 5, 5)),
    "Binary items": of_array(us.PairwiseIsing, levels(2, 120, 3)),
    "Ordinal items": of_array(us.PairwisePotts, levels(3, 120, 2)),
    "Own, binary": of_array(us.ExponentialFamily, levels(2, 120, 3), of_pairs),
    "Own, continuous": of_array(
        us.ExponentialFamily, levels(90, 120, 2) / 30, of_powers, support="real"
    ),
}


class Flow(us.estimators.MEstimator):
    def objective(self, family, sample):
        def minus_flow(margin):
            flow = np.exp(-margin / 2)
            return -flow, flow / 2, -flow / 4

        return family.change_statistics(sample).objective(minus_flow)


def by(method):
    return lambda build, fit: build().fit(method, cov_type="none", **QUICK)


FEATURES = {
    **{f'`"{name}"`': by(name) for name in ("exact", "mcmcmle", "nce", "mple", "cd", "ed", "sm")},
    "An estimator on change statistics": by(Flow()),
    "`fit_regularized`": lambda build, fit: build().fit_regularized(),
    "Missing data": lambda build, fit: build(missing=True).fit(**QUICK),
    "`weights=`": lambda build, fit: build(weights=pd.Series(2, range(120))).fit(**QUICK),
    "`llf`, `aic`, `bic`": lambda build, fit: int(fit.aic),
    "`predict`": lambda build, fit: fit.predict(),
    "`get_margeff`": lambda build, fit: fit.get_margeff(),
    "`roc`": lambda build, fit: fit.roc(),
    "`simulate`, `gof`": lambda build, fit: (fit.simulate(seed=1), fit.gof(5, seed=1, n_jobs=1)),
    "`bootstrap`, `study`": lambda build, fit: (
        fit.bootstrap(2, seed=1, n_jobs=1),
        fit.model.study(fit.params, "mle", replicates=2, **QUICK),
    ),
}


def column(build):
    """A feature that is absent or refused has a dash. A fit that fails is no refusal, so raises."""
    cells = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = build().fit(**QUICK)
        for use in FEATURES.values():
            try:
                use(build, fit)
                cells.append("✓")
            except us.EstimationError:
                raise
            except (ValueError, TypeError, AttributeError, NotImplementedError):
                cells.append("–")
    return cells


if __name__ == "__main__":
    print("| |", " | ".join(MODELS), "|\n" + "|---" * (len(MODELS) + 1) + "|")
    for row in zip(FEATURES, *map(column, MODELS.values()), strict=True):
        print("|", " | ".join(row), "|")
