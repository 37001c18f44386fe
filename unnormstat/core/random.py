"""Random numbers inside kernels: numpy's SFC64 generator, with its state in a plain array."""

import numpy as np

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import check_count


class Streams:
    """Hands out independent generator states in a fixed order, all from one seed."""

    def __init__(self, seed: Seed) -> None:
        if isinstance(seed, np.random.Generator):
            seed = int(seed.integers(2**32))
        elif seed is None:
            seed = int(np.random.default_rng().integers(2**32))
        check_count("seed", seed, least=0)
        self.seed = int(seed)
        self._sequence = np.random.SeedSequence(self.seed)

    def new(self) -> Array:
        """The state of a fresh stream, for one chain or task."""
        return np.random.SFC64(self._sequence.spawn(1)[0]).state["state"]["state"]

    def generator(self) -> np.random.Generator:
        """A fresh stream for use in numpy."""
        return np.random.default_rng(self._sequence.spawn(1)[0])


@inlined
def next_bits(stream: Array) -> np.uint64:
    a, b, c, counter = stream[0], stream[1], stream[2], stream[3]
    bits = a + b + counter
    stream[0] = b ^ (b >> np.uint64(11))
    stream[1] = c + (c << np.uint64(3))
    stream[2] = ((c << np.uint64(24)) | (c >> np.uint64(40))) + bits
    stream[3] = counter + np.uint64(1)
    return bits


@inlined
def uniform(stream: Array) -> float:
    """Uniform on [0, 1)."""
    return np.int64(next_bits(stream) >> np.uint64(11)) * 2.0**-53


@inlined
def below(stream: Array, n: int) -> int:
    """Uniform on 0, ..., n - 1."""
    return int(uniform(stream) * n)


@inlined
def coin(stream: Array, log_odds: float) -> bool:
    """True with these log-odds."""
    return uniform(stream) * (1.0 + np.exp(-log_odds)) < 1.0


@inlined
def poisson(stream: Array, mean: float, chance_of_zero: float) -> int:
    """A Poisson count by inversion, for a small mean; the caller supplies exp(-mean)."""
    count, term, rest = 0, chance_of_zero, uniform(stream) - chance_of_zero
    while rest > 0.0 and term > 0.0:
        count += 1
        term *= mean / count
        rest -= term
    return count


# Random numbers in a form that the compiler can vectorise, for the tuned samplers.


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
