"""Random numbers in a form that the compiler can vectorise, for the tuned samplers."""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.jit import inlined


@inlined
def next_uniform_pair(key: np.uint64) -> tuple[np.uint64, np.float32, np.float32]:
    """The next key, and u and 1 − u for a uniform u, times 2³¹. Each is exact where it is small.

    This is SplitMix64, whose state is a mere counter, so that a loop over it can be vectorised.
    """
    key += np.uint64(0x9E3779B97F4A7C15)
    bits = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    u, half = np.int32(bits >> np.uint64(33)), np.float32(0.5)
    return key, np.float32(u) + half, np.float32(np.int32(0x7FFFFFFF - u)) + half


@inlined
def _log(x: np.float32) -> np.float32:
    """log x to single precision, from its exponent and a series, since np.log is not vectorised."""
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23)  # 0x3F3504F3 is √½
    mantissa = np.int32(bits - (exponent << np.int32(23))).view(np.float32)
    s = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    square = s * s
    series = np.float32(2 / 3) + square * (np.float32(2 / 5) + square * np.float32(2 / 7))
    return np.float32(np.int32(exponent)) * np.float32(np.log(2)) + s * (
        np.float32(2) + square * series
    )


@inlined
def draw_logistic(variates: Array, scale: np.float32, key: np.uint64) -> None:
    """Fill in ``scale`` times logistic variates. One lies below z with log-odds z."""
    for k in range(len(variates)):
        key, u, rest = next_uniform_pair(key)
        variates[k] = scale * _log(u / rest)
