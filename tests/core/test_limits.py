"""An absurd amount of work is refused before any of it is done."""

import numpy as np
import pytest

import unnormstat as us

ABSURD = 10**12


@pytest.fixture(scope="module")
def fit():
    return us.PairwiseIsing(us.datasets.lsat()).fit()


CALLS = {
    "simulate n": lambda fit: fit.simulate(ABSURD),
    "simulate thin": lambda fit: fit.simulate(thin=ABSURD),
    "simulate burnin": lambda fit: fit.simulate(burnin=ABSURD),
    "both thin": lambda fit: fit.simulate(np.int32(10**6), thin=np.int32(10**6)),
    "gof n": lambda fit: fit.gof(10**7),
    "diagnostics n": lambda fit: fit.diagnostics(10**8),
    "bootstrap replicates": lambda fit: fit.bootstrap(ABSURD),
    "elasso replicates": lambda fit: fit.model.fit_regularized().bootstrap(ABSURD),
    "study replicates": lambda fit: fit.model.study(fit.params, ["mle"], replicates=ABSURD),
    "posterior draws": lambda fit: fit.model.posterior(draws=ABSURD),
    "groups permutations": lambda fit: us.compare_groups(fit, fit, permutations=ABSURD),
    "nce n_noise": lambda fit: fit.model.fit("nce", n_noise=ABSURD),
    "ed m": lambda fit: fit.model.fit("ed", m=ABSURD),
    "cd sweeps": lambda fit: fit.model.fit("cd", sweeps=1e12),
    "short sweeps": lambda fit: fit.model.fit("cd", sweeps=1e-12),
    "persistent sweeps": lambda fit: fit.model.fit("cd", sweeps=ABSURD, persistent=True),
    "fit n_jobs": lambda fit: fit.model.fit(n_jobs=ABSURD),
}


@pytest.mark.parametrize("call", CALLS)
def test_the_refusal_names_the_option_and_its_limit(fit, call):
    with pytest.raises(ValueError, match=rf"\b{call.split()[1]}\b.* the limit is \d"):
        CALLS[call](fit)


def test_the_size_of_a_draw_counts():
    model = us.ERGM(us.datasets.karate(), "edges")
    with pytest.raises(ValueError, match=r"GB of memory.* at most [\d,]+\.$"):
        model.simulate([-2.0], 10**7)
