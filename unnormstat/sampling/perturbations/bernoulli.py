"""The Bernoulli perturbation: flip each site independently, about one site in all."""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Family, States
from unnormstat.core.jit import inlined, kernel
from unnormstat.core.random import below, poisson
from unnormstat.sampling.perturbations.base import Contrasts, Perturbation, binary
from unnormstat.sampling.primitives import (
    System,
    copy_into,
    count_flip,
    is_free,
    is_on,
    random_site,
    restore,
    toggle,
)

# A Poisson count with a mean of a few never comes near this.
_MOST_FLIPS = 1024


class Bernoulli(Perturbation, by_name=True):
    """Ones flip with probability ε₁ and zeros with ε₀, in both stages.

    With ρ the share of ones, ε₀/ε₁ = √(ρ/(1 − ρ)), so that sparse data still lose some ones.
    The offset is −log(ε₀/ε₁) times the number of ones.
    """

    name = "bernoulli"

    def draw(
        self, family: Family, pilot: Array, states: States, count: int, m: int, stream: Array
    ) -> Contrasts:
        family = binary(family)
        d = family.n_sites
        share = float(np.clip(family.share_on, 0.5 / d, 1 - 0.5 / d))
        ratio = np.sqrt(share / (1 - share))
        flip_one = 1 / (d * (share + (1 - share) * ratio))
        flip_one *= min(1.0, 0.5 / (flip_one * max(1.0, ratio)))
        # A site that is hit at least once by a Poisson process of this rate is flipped.
        rates = -np.log1p(-np.array([flip_one * ratio, flip_one]))

        out = family.new_summaries(len(states), count, m + 1)
        gained = np.zeros((len(states), count, m + 1))
        start = (*family.on_sites(states), family.origins(states))
        flips = np.empty((2, _MOST_FLIPS), np.int64)
        family.run(
            pilot, lambda s: _draw_rows(s, *start, d, rates, stream.copy(), flips, out, gained)
        )
        offsets = -np.log(ratio) * gained.reshape(-1, m + 1)
        return Contrasts(out.reshape(len(offsets), m + 1, -1), offsets)


@inlined
def _append_once(site: int, flips: Array, n: int) -> int:
    for k in range(n):
        if flips[k] == site:
            return n
    flips[n] = site
    return min(n + 1, len(flips) - 1)


@inlined
def _choose_flips(
    system: System,
    on: Array,
    changed: Array,
    n_sites: int,
    rates: Array,
    chances: tuple[float, float, float],
    stream: Array,
    flips: Array,
) -> tuple[int, int]:
    """Choose the sites to flip, where all the ones are among ``on`` and ``changed``.

    Returns how many there are, and the gain in the number of ones.
    """
    n = 0
    for _ in range(poisson(stream, n_sites * rates[0], chances[0])):
        site = random_site(system, stream)
        if not is_on(system, site):
            n = _append_once(site, flips, n)
    n_zeros = n
    for _ in range(poisson(stream, len(on) * rates[1], chances[1])):
        site = on[below(stream, len(on))]
        if is_on(system, site) and is_free(system, site):
            n = _append_once(site, flips, n)
    for site in changed:
        if poisson(stream, rates[1], chances[2]) > 0 and is_on(system, site):
            n = _append_once(site, flips, n)
    return n, 2 * n_zeros - n


@kernel
def _draw_rows(
    system: System,
    on: Array,
    starts: Array,
    origins: Array,
    n_sites: int,
    rates: Array,
    stream: Array,
    flips: Array,
    out: Array,
    gained: Array,
) -> None:
    first, second = flips[0], flips[1]
    for k in range(len(out)):
        ones = on[starts[k] : starts[k + 1]]
        restore(system, ones, origins[k])
        chances = np.exp(-n_sites * rates[0]), np.exp(-len(ones) * rates[1]), np.exp(-rates[1])
        for r in range(out.shape[1]):
            row = out[k, r]
            copy_into(origins[k], system.summary)
            n_first = gain_first = 0
            # Stage 0 goes from x to y, whose summary waits in the datum's place.
            for j in range(len(row)):
                chosen = second if j else first
                n, gain = _choose_flips(
                    system, ones, first[:n_first], n_sites, rates, chances, stream, chosen
                )
                for step in range(n):
                    count_flip(system, chosen[step])
                    if j == 0 or step < n - 1:
                        toggle(system, chosen[step])
                copy_into(system.summary, row[j])
                if j == 0:
                    n_first, gain_first = n, gain
                else:
                    for step in range(n - 1):
                        toggle(system, chosen[step])
                    copy_into(row[0], system.summary)
                    gained[k, r, j] = gain_first + gain
            for step in range(n_first):
                toggle(system, first[step])
            copy_into(origins[k], row[0])
