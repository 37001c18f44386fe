"""How slowly chains forget where they were."""

import numpy as np
from scipy import fft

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
    """Split R-hat for each column of a (chain, draw, column) array; 1 for a constant column.

    It is near 1 when both halves of every chain have the same mean (Gelman et al. 2013).
    """
    n = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :n], draws[:, -n:]])
    halves = halves - halves[:1, :1]
    within = halves.var(axis=1, ddof=1).mean(axis=0)
    pooled = within * (n - 1) / n + halves.mean(axis=1).var(axis=0, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(pooled > 1e-20, np.sqrt(pooled / within), 1.0)
