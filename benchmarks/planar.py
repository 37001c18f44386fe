"""The seven usual planar distributions, their 32-bit codes, and their entropies."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import digamma

_MAGNITUDE_BITS = 15
_NEIGHBOURS = 5


def _on_circle(angles):
    return np.column_stack([np.cos(angles), np.sin(angles)])


def two_spirals(n, rng):
    turns = 3 * np.pi * np.sqrt(rng.random(n))
    arm = turns[:, None] * _on_circle(turns) * [-1, 1] + rng.uniform(0, 0.5, (n, 2))
    return rng.choice([-1, 1], (n, 1)) * arm / 3 + rng.normal(0, 0.1, (n, 2))


def eight_gaussians(n, rng):
    centres = 4 * _on_circle(rng.integers(8, size=n) * np.pi / 4)
    return (centres + rng.normal(0, 0.5, (n, 2))) / np.sqrt(2)


def circles(n, rng):
    rings = rng.choice([0.5, 1], (n, 1)) * _on_circle(rng.uniform(0, 2 * np.pi, n))
    return 3 * (rings + rng.normal(0, 0.08, (n, 2)))


def moons(n, rng):
    upper = _on_circle(rng.uniform(0, np.pi, n))
    arcs = np.where(rng.random((n, 1)) < 0.5, upper, [1, 0.5] - upper)
    return 2 * (arcs + rng.normal(0, 0.1, (n, 2))) - [1, 0.2]


def pinwheel(n, rng):
    along, across = rng.normal(1, 0.3, n), rng.normal(0, 0.1, n)
    angles = rng.integers(5, size=n) * 2 * np.pi / 5 + 0.25 * np.exp(along)
    points = 2 * (along + 1j * across) * np.exp(-1j * angles)
    return np.column_stack([points.real, points.imag])


def swiss_roll(n, rng):
    turns = rng.uniform(1.5 * np.pi, 4.5 * np.pi, n)
    return (turns[:, None] * _on_circle(turns) + rng.normal(size=(n, 2))) / 5


def checkerboard(n, rng):
    columns = rng.integers(-2, 2, n)
    rows = 2 * rng.integers(-1, 1, n) + columns % 2
    return 2 * (np.column_stack([columns, rows]) + rng.random((n, 2)))


#: Each set's generator, and the scale at which it is rounded.
SETS = {
    "2spirals": (two_spirals, 5979),
    "8gaussians": (eight_gaussians, 5424),
    "circles": (circles, 5725),
    "moons": (moons, 5888),
    "pinwheel": (pinwheel, 5453),
    "swissroll": (swiss_roll, 6173),
    "checkerboard": (checkerboard, 5462),
}


def encoded(points, scale):
    """For each coordinate, a sign bit and the Gray code of its scaled and truncated magnitude."""
    magnitudes = np.minimum(np.abs(points) * scale, 2**_MAGNITUDE_BITS - 1).astype(np.uint16)
    words = (magnitudes ^ (magnitudes >> 1)) | ((points < 0).astype(np.uint16) << _MAGNITUDE_BITS)
    return np.unpackbits(words.astype(">u2").view(np.uint8), axis=1)


def surprisals(points, others, scale):
    """−log p of each point's code, from its distance to the nearest of some other draws.

    Their mean is the Kozachenko–Leonenko estimate of the entropy. No fitted model enters it.
    """
    radii = KDTree(others).query(points, [_NEIGHBOURS])[0][:, 0]
    return np.log(np.pi * (scale * radii) ** 2) + digamma(len(others) + 1) - digamma(_NEIGHBOURS)
