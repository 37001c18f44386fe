"""The coverage of likelihood-ratio intervals near the critical point, without ``conf_int``.

    python benchmarks/likelihood_ratio.py [SIDE [FITTED]]

All fields of one size share one log Z(α, β). It is tabulated once, from pooled draws, so that the
test of the true values can be made on many more fields than can be fitted. The first FITTED of them
also get ``conf_int(method="profile")``, to show what its Monte Carlo error adds.
"""

import sys
import warnings

import numpy as np
from scipy import optimize, stats
from scipy.special import logsumexp

import unnormstat as us

SIDE, FITTED = (int(x) for x in [*sys.argv[1:], *[32, 0][len(sys.argv) - 1 :]])
MODEL, TRUTH, DRAWS = us.Ising(np.eye(SIDE)), np.array([0.0, 0.8]), 4000
# Smaller fields have wider intervals.
SCALE = 32 / SIDE
SHIFTS = [
    (a, b) for a in (0, 0.012, 0.035, 0.08) for b in (-0.12, -0.07, -0.03, 0, 0.03, 0.06, 0.1)
]
POINTS = TRUTH + SCALE * np.array(SHIFTS)
# Distances from the truth, on a grid that has 0 in it.
ALPHAS, BETAS = SCALE * 0.002 * np.arange(-60, 61), SCALE * 0.004 * np.arange(-40, 30)
# About the statistics' mean. Turning every site over reflects the first of them in it.
CENTRE = np.array([SIDE**2 / 2, 1.583 * SIDE * (SIDE - 1)])


def simulated(params, n, thin, seed):
    options = {"output": "statistics", "sampler": "cluster", "burnin": 100}
    return MODEL.simulate(params, n, thin=thin, seed=seed, **options).to_numpy() - CENTRE


def tabulated_log_partition():
    draws = np.vstack([simulated(point, DRAWS, 3, seed) for seed, point in enumerate(POINTS)])
    draws, points = (np.vstack([x, x * [-1, 1]]) for x in (draws, POINTS - TRUTH))
    # Draws that nearly agree are merged at their mean.
    cells = np.unique(np.round(draws / [4, 2]), axis=0, return_inverse=True)[1].ravel()
    counts = np.bincount(cells)
    means = np.array([np.bincount(cells, column) for column in draws.T]) / counts
    energies = points @ means

    def bennett(log_z):
        mixture = logsumexp(energies - log_z[:, None], axis=0)
        shares = np.exp(energies - log_z[:, None] - mixture) @ counts / DRAWS
        return counts @ mixture / DRAWS + log_z.sum(), 1 - shares

    start, strict = np.zeros(len(points)), {"ftol": 1e-14, "gtol": 1e-6}
    log_z = optimize.minimize(bennett, start, jac=True, method="L-BFGS-B", options=strict).x
    weights = counts * np.exp(-logsumexp(energies - log_z[:, None], axis=0))
    by_alpha, by_beta = np.exp(np.outer(ALPHAS, means[0])), np.exp(np.outer(BETAS, means[1]))
    return np.log(by_alpha * weights @ by_beta.T)


def covers(fields, log_partition):
    falls = []
    for on, agreeing in fields:
        surface = ALPHAS[:, None] * on + BETAS * agreeing - log_partition
        falls.append(surface.max() - [surface[ALPHAS == 0].max(), surface[:, BETAS == 0].max()])
    return 2 * np.array(falls) < stats.chi2.ppf(0.95, 1)


def profile_covers(field, seed):
    ends = us.Ising(field).fit(seed=seed, mc_tol=0.1, n_jobs=1).conf_int(method="profile")
    return (ends[0] <= TRUTH) & (ends[1] >= TRUTH)


def show(what, covered):
    alpha, beta = np.mean(covered, axis=0)
    print(f"{what}, on {len(covered):,} fields: {alpha:.3f} for alpha, {beta:.3f} for beta")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    log_partition = tabulated_log_partition()
    show("Tabulated", covers(simulated(TRUTH, 20_000, 8, 99), log_partition))
    if FITTED:
        fields = MODEL.simulate(TRUTH, FITTED, seed=98, sampler="cluster", burnin=100, thin=20)
        tabulated = covers([MODEL.statistics(field) - CENTRE for field in fields], log_partition)
        fitted = np.array([profile_covers(field, seed) for seed, field in enumerate(fields)])
        show("Tabulated", tabulated)
        show("conf_int", fitted)
        show("The two agree", tabulated == fitted)
