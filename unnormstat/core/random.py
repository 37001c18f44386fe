"""Random numbers inside kernels: numpy's SFC64 generator, with its state in a plain array."""

import numpy as np

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import check_count
from unnormstat.core.jit import inlined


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
