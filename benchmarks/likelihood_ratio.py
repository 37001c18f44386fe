"""The coverage of likelihood-ratio intervals on the near-critical bed, without ``conf_int``.

    python benchmarks/likelihood_ratio.py

All fields of the bed share one log Z(α, β). It is tabulated once, from pooled draws, so that the
test of the true values can be made on many more fields than can be fitted.
"""

import numpy as np
from scipy import optimize, stats
from scipy.special import logsumexp

import unnormstat as us

MODEL, TRUTH, DRAWS = us.Ising(np.eye(32)), np.array([0.0, 0.8]), 4000
POINTS = [(a, b) for a in (0, 0.012, 0.035, 0.08) for b in (0.68, 0.73, 0.77, 0.8, 0.83, 0.86, 0.9)]
# Distances from the truth, on a grid that has 0 in it.
ALPHAS, BETAS = 0.002 * np.arange(-60, 61), 0.004 * np.arange(-40, 30)
# About the statistics' mean. Turning every site over reflects the first of them in it.
CENTRE = np.array([512.0, 1570.0])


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


def coverage(fields, log_partition):
    falls = []
    for on, agreeing in fields:
        surface = ALPHAS[:, None] * on + BETAS * agreeing - log_partition
        falls.append(surface.max() - [surface[ALPHAS == 0].max(), surface[:, BETAS == 0].max()])
    return (2 * np.array(falls) < stats.chi2.ppf(0.95, 1)).mean(axis=0)


if __name__ == "__main__":
    shares = coverage(simulated(TRUTH, 20_000, 8, 99), tabulated_log_partition())
    print(f"Coverage on 20,000 fields: {shares[0]:.3f} for alpha, {shares[1]:.3f} for beta")
