"""Model × method × unobserved values × offset × weights × covariates × operator, by enumeration.

Each case is a few independent observations. Each lists all its states, with their statistics
worked out from the definitions, so the likelihood and the pseudo-likelihood are plain sums.
"""

import itertools
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

import unnormstat as us

METHODS = ["mle", "mcmcmle", "mple", "nce", "cd", "ed"]
PAIRS = list(itertools.permutations(range(3), 2))
TAILS, HEADS = np.transpose(PAIRS)
BACK = [PAIRS.index((j, i)) for i, j in PAIRS]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@dataclass
class Observation:
    states: np.ndarray
    statistics: np.ndarray
    values: np.ndarray
    weight: float = 1.0

    @classmethod
    def drawn(cls, states, statistics, theta, rng, has_gaps, weight=1.0):
        values = states[rng.choice(len(states), p=softmax(statistics @ theta))].astype(float)
        if has_gaps and rng.random() < 0.4:
            values[rng.integers(len(values))] = np.nan
        return cls(states, statistics, values, weight)

    def log_likelihood(self, theta):
        energy = self.statistics @ theta
        agrees = ((self.states == self.values) | np.isnan(self.values)).all(axis=1)
        return logsumexp(energy[agrees]) - logsumexp(energy)

    def pseudo_likelihood(self, theta):
        energy, differs = self.statistics @ theta, self.states != self.values
        (own,) = energy[~differs.any(axis=1)]
        given_rest = (differs.sum(axis=1, keepdims=True) == differs).T
        return np.sum(own - logsumexp(energy, b=given_rest, axis=1))


def every_state(levels, sites):
    return np.array(list(itertools.product(range(levels), repeat=sites)))


def items(rng, has_gaps, levels, has_weights, has_covariate):
    states, ages = every_state(levels, 3), rng.integers(-1, 2, 120)
    thresholds = (states[:, :, None] == np.arange(1, levels)).reshape(len(states), -1)
    plain = np.c_[thresholds, states[:, [0, 0, 1]] * states[:, [1, 2, 2]]]
    tables = [np.c_[plain, age * states] if has_covariate else plain for age in ages]
    theta, weights = (
        rng.normal(0, 0.2, tables[0].shape[1]),
        1 + has_weights * rng.integers(3, size=120),
    )
    rows = [
        Observation.drawn(states, table, theta, rng, has_gaps, weight)
        for table, weight in zip(tables, weights, strict=True)
    ]
    options = {"weights": weights} if has_weights else {}
    options |= {"exog": {"age": ages}} if has_covariate else {}
    kind = us.PairwiseIsing if levels == 2 else us.PairwisePotts
    return lambda: kind(pd.DataFrame([row.values for row in rows]), **options), rows, {}


def chain(x):
    return x.sum(), (x[:-1] * x[1:]).sum()


def own_model(rng, has_gaps, has_weights):
    states, weights = every_state(2, 4), 1 + has_weights * rng.integers(3, size=60)
    table = np.array([chain(x) for x in states])
    rows = [Observation.drawn(states, table, [-0.4, 0.5], rng, has_gaps, w) for w in weights]
    data, options = [row.values for row in rows], {"weights": weights} if has_weights else {}
    return lambda: us.ExponentialFamily(np.array(data), chain, **options), rows, {}


def fields(rng, has_gaps, levels, has_covariate):
    states, damp = every_state(levels, 4), rng.normal(size=4)
    is_level = states[:, :, None] == np.arange(1, levels)
    agreements = (states[:, [0, 2, 0, 1]] == states[:, [1, 3, 2, 3]]).sum(axis=1)
    table = np.column_stack([is_level.sum(axis=1), *[damp @ is_level] * has_covariate, agreements])
    theta = rng.normal(0.1, 0.2, table.shape[1])
    rows = [Observation.drawn(states, table, theta, rng, has_gaps) for _ in range(40)]
    data, kind = (
        np.reshape([row.values for row in rows], (-1, 2, 2)),
        us.Ising if levels == 2 else us.Potts,
    )
    return (
        lambda: kind(data, exog={"damp": damp.reshape(2, 2)} if has_covariate else None),
        rows,
        {},
    )


#: The formula around a term, and the ties that the term then sees, from the ties and those before.
OPERATORS = {
    "plain": ("{}", lambda y, before: y),
    "N": ("N(~{})", lambda y, before: y),
    "F": ("F(~{}, ~nodematch('side'))", lambda y, before: y * (TAILS + HEADS == 1)),
    "S": ("S(~{}, ~keep)", lambda y, before: y * (TAILS + HEADS == 3)),
    "Form": ("Form(~{})", lambda y, before: np.maximum(y, before)),
    "Persist": ("Persist(~{})", lambda y, before: np.minimum(y, before)),
    "counts": ("{}", lambda y, before: y),
}


def graph_of(values):
    graph = nx.empty_graph(3, nx.DiGraph)
    graph.add_edges_from((*pair, {"n": y}) for pair, y in zip(PAIRS, values, strict=True) if y > 0)
    for node in graph:
        graph.nodes[node].update(side=node // 2, keep=node > 0)
    return graph


def networks(rng, has_gaps, operator, has_offset, has_covariate):
    text, view = OPERATORS[operator]
    is_series, is_valued = operator in ("Form", "Persist"), operator == "counts"
    states, x = every_state(2 + is_valued, 6), rng.uniform(0.5, 1.5, (3, 3))
    terms = ["sum" if is_valued else "edges", text.format("mutual")]
    terms += [text.format("edgecov(x)")] * has_covariate + ["offset(nodeicov('side'))"] * has_offset
    theta = np.r_[-0.3, 0.6, [0.2] * has_covariate, [0.4] * has_offset]
    before, rows = np.array([1, 0, 1, 0, 1, 0]), []
    first = graph_of(before)
    for k in range(60):
        y = view(states, before)
        columns = [states.sum(axis=1), np.minimum(y, y[:, BACK]).sum(axis=1) / 2]
        columns += [y @ x[TAILS, HEADS]] * has_covariate + [states @ (HEADS // 2)] * has_offset
        may_lack = has_gaps and (k == 59 or not is_series)
        rows.append(Observation.drawn(states, np.column_stack(columns), theta, rng, may_lack))
        if may_lack and is_series:
            rows[-1].values[0] = np.nan
        before = rows[-1].values
    graphs = [graph_of(row.values) for row in rows]
    gaps = [list(itertools.compress(PAIRS, np.isnan(row.values))) for row in rows]
    options = {"covariates": {"x": pd.DataFrame(x)}, "offset_coef": [0.4] * has_offset}
    options |= {"response": "n", "reference": "DiscUnif(0,2)"} if is_valued else {}
    kind = us.TERGM if is_series else us.ERGM
    graphs, gaps = [first] * is_series + graphs, [[]] * is_series + gaps
    offsets = {len(theta) - 1: 0.4} if has_offset else {}
    return lambda: kind(graphs, " + ".join(terms), missing_dyads=gaps, **options), rows, offsets


def cases():
    """Every combination of a model's features, with the methods taking turns."""
    both = (False, True)
    grids = {
        items: {"levels": (2, 3), "has_weights": both, "has_covariate": both},
        own_model: {"has_weights": both},
        fields: {"levels": (2, 3), "has_covariate": both},
        networks: {"operator": OPERATORS, "has_offset": both, "has_covariate": both},
    }
    rng = np.random.default_rng(0)
    for build, grid in grids.items():
        for has_gaps, *values in itertools.product(both, *grid.values()):
            method = rng.choice(
                METHODS[:3] if has_gaps else METHODS, p=[0.45, 0.45, 0.1] if has_gaps else None
            )
            features = {"has_gaps": has_gaps, **dict(zip(grid, values, strict=True))}
            shown = [name if value is True else value for name, value in features.items() if value]
            label = "-".join(map(str, [build.__name__, method, *shown]))
            yield pytest.param(build, features, str(method), rng.integers(10**6), id=label)


def best(rows, objective, offsets):
    """The maximum over the free parameters, its standard errors, and the objective itself."""
    p = rows[0].statistics.shape[1] - len(offsets)
    # Observations that are alike need working out only once.
    kinds = {}
    for row in rows:
        key = row.statistics.tobytes(), row.values.tobytes()
        kinds[key] = row, row.weight + kinds.get(key, (row, 0))[1]

    def total(free):
        theta = np.r_[free, list(offsets.values())]
        return sum(weight * objective(row, theta) for row, weight in kinds.values())

    return minimize(lambda free: -total(free), np.zeros(p)).x, total


@pytest.mark.slow_except("items-mle*", "own_model*", "fields-mple*", "networks-mle-S*")
@pytest.mark.parametrize(("build", "features", "method", "seed"), list(cases()))
def test_features_together(build, features, method, seed, tmp_path):
    new_model, rows, offsets = build(np.random.default_rng(seed), **features)
    if features["has_gaps"] and method == "mple":
        with pytest.raises(ValueError, match="unobserved"):
            new_model().fit(method)
        return
    fit = new_model().fit(method, seed=1, mc_tol=0.1, n_jobs=1)
    mle, log_likelihood = best(rows, Observation.log_likelihood, offsets)
    params, errors = fit.params.to_numpy()[: len(mle)], fit.bse.to_numpy()[: len(mle)]
    assert fit.converged
    assert fit.params.iloc[len(mle) :].tolist() == list(offsets.values())
    if fit.method == "exact":
        np.testing.assert_allclose(params, mle, atol=1e-4)
    elif method == "mple":
        wanted = best(rows, Observation.pseudo_likelihood, offsets)[0]
        np.testing.assert_allclose(params, wanted, atol=1e-4)
    else:
        # Four Monte Carlo errors. cd and ed solve other equations, with an efficiency above 0.8.
        assert (np.abs(params - mle) < (1.0 if method in ("cd", "ed") else 0.4) * errors).all()
    steps = 0.1 * np.diag(errors)
    corners = [
        [
            sum(a * b * log_likelihood(mle + a * u + b * v) for a in (1, -1) for b in (1, -1))
            for u in steps
        ]
        for v in steps
    ]
    ratios = 1 / np.sqrt(np.diag(np.linalg.inv(-np.array(corners) / 0.04)))
    # The reported errors over the MLE's own. Those of other methods are noisier, and a bit larger.
    assert np.abs(np.log(ratios)).max() < (0.01 if fit.method == "exact" else 0.3)
    fit.save(tmp_path / "fit")
    loaded = us.load(tmp_path / "fit", **({"statistics": chain} if build is own_model else {}))
    assert loaded.llf == pytest.approx(log_likelihood(params), abs=1e-6 + 4 * loaded.llf_mcse)
