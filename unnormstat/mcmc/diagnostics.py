"""How slowly chains forget where they were."""

import numpy as np
from scipy import fft
from scipy.special import ndtri

from unnormstat.core.arrays import Array


def autocorrelation_times(draws: Array) -> Array:
    """Draws per independent draw, for each column of a (chain, draw, column) array.

    Uses Geyer's (1992) initial monotone sequence. Disagreement between the chains counts as
    autocorrelation, as in Vehtari et al. (2021). A constant column gets 1.
    """
    n_chains, n, _ = draws.shape
    means = draws.mean(axis=1, keepdims=True)
    size = fft.next_fast_len(2 * n, real=True)
    power = (np.abs(fft.rfft(draws - means, size, axis=1)) ** 2).mean(axis=0)
    autocovariance = fft.irfft(power, size, axis=0)[: n - n % 2] / n
    between = means[:, 0].var(axis=0, ddof=1) if n_chains > 1 else 0.0
    variance = autocovariance[0] + between
    varies = variance > (1e-10 * np.abs(means).max(axis=(0, 1))) ** 2 + 1e-200
    within = autocovariance[0] * n / (n - 1)
    correlation = 1.0 - (within - autocovariance) / np.where(varies, variance, 1.0)
    correlation[0] = 1.0
    pairs = np.minimum.accumulate(correlation[0::2] + correlation[1::2], axis=0)
    times = 2.0 * np.maximum(pairs, 0.0).sum(axis=0) - 1.0
    return np.where(varies, np.maximum(times, 1.0), 1.0)


def r_hat(draws: Array) -> Array:
    """Rank-normalised split R-hat for each column of a (chain, draw, column) array.

    It is near 1 when both halves of every chain agree in location and in spread, and so it
    notices a chain that has frozen (Vehtari et al. 2021). A constant column gets 1.
    """
    n = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :n], draws[:, -n:]]).astype(float)
    # Rounding in a running sum must not break the ties of a statistic that has not moved.
    grain = 1e-10 * np.abs(halves).max(axis=(0, 1)) + 1e-300
    halves = np.round(halves / grain)
    folded = np.abs(halves - np.median(halves, axis=(0, 1)))
    return np.maximum(
        _variance_ratio(_normal_scores(halves)), _variance_ratio(_normal_scores(folded))
    )


def _normal_scores(draws: Array) -> Array:
    """Each draw's rank among all those of its column, as a quantile of the normal distribution."""
    from scipy.stats import rankdata

    ranks = rankdata(draws.reshape(-1, draws.shape[2]), axis=0)
    return ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(draws.shape)


def _variance_ratio(chains: Array) -> Array:
    n = chains.shape[1]
    within = chains.var(axis=1, ddof=1).mean(axis=0)
    pooled = within * (n - 1) / n + chains.mean(axis=1).var(axis=0, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(pooled > 1e-20, np.sqrt(pooled / within), 1.0)
