"""On two-level data, the binary kernels and the many-valued ones must agree."""

import networkx as nx
import numpy as np
import pytest

import unnormstat as us

RNG = np.random.default_rng(0)
FIELD, DAMP = us.datasets.heather(step=4)[:12, :6].astype(float), RNG.normal(size=(12, 6))
WITH_GAPS = np.where(RNG.random(FIELD.shape) < 0.08, np.nan, FIELD)
RING = nx.circulant_graph(30, [1, 2])
CASES = {
    "plain": {"data": FIELD},
    "torus": {"data": FIELD[:6, :4], "boundary": "periodic", "anisotropic": True},
    "covariate": {"data": FIELD, "exog": {"damp": DAMP}, "neighbors": 8, "mask": DAMP < 1.5},
    "gaps": {"data": WITH_GAPS},
    "graph": {"data": dict(enumerate(FIELD.ravel()[:30])), "graph": RING},
}


def both(case):
    binary, levels = us.Ising(**CASES[case]), us.Potts(**CASES[case])
    assert [model.spec.family.is_binary for model in (binary, levels)] == [True, False]
    return binary, levels


@pytest.mark.parametrize("case", CASES)
def test_sums_agree(case):
    models = both(case)
    np.testing.assert_allclose(*(model.statistics() for model in models))
    binary, levels = fits = [model.fit("exact") for model in models]
    for name in ("params", "bse", "llf"):
        np.testing.assert_allclose(*(getattr(fit, name) for fit in fits), atol=1e-6)
    np.testing.assert_allclose(binary.predict(), np.asarray(levels.predict())[..., 1], atol=1e-6)
    if case != "gaps":
        estimates = [model.fit("mple", cov_type="none").params for model in models]
        np.testing.assert_allclose(*estimates, atol=1e-6)


@pytest.mark.parametrize("sampler", ["gibbs", "metropolis", "cluster"])
@pytest.mark.parametrize("case", ["torus", "covariate"])
def test_samplers_agree(case, sampler):
    options = {"output": "statistics", "sampler": sampler, "seed": 1}
    ours, theirs = (m.simulate([0.1, 0.3, 0.2], 3000, **options).to_numpy() for m in both(case))
    assert (abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 0.12 * ours.std(axis=0)).all()
    np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.1)


def test_restorations_agree():
    field = us.datasets.heather()[:30, :6]
    noisy = field ^ (np.random.default_rng(1).random(field.shape) < 0.2)
    fits = [model(field).fit() for model in (us.Ising, us.Potts)]
    binary, levels = (fit.restore(noisy, flip_prob=0.2, seed=1) for fit in fits)
    np.testing.assert_array_equal(binary.mode, levels.mode)
    np.testing.assert_allclose(binary.marginals, levels.marginals[..., 1], atol=0.03)
