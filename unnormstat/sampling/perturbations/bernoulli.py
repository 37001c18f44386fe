"""The Bernoulli perturbation: flip each site independently, about one site in all.

In each stage, sites are hit by Poisson processes: one over all sites, which flips zeros, and a
faster one over the ones. A site that is hit at least once flips.

Sparse data are stratified by a row's *key* hits, those on its ones or notable sites. Some rows
have none. The others have one planted, in turn at every such site and stage, and are weighted by
one over their number of key hits (the Mecke equation for a Poisson process).
"""

from typing import NamedTuple

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Family, States
from unnormstat.core.jit import inlined, kernel
from unnormstat.core.random import below, poisson, uniform
from unnormstat.sampling.perturbations.base import Contrasts, Perturbation, binary
from unnormstat.sampling.perturbations.picking import Notable, find_notable, is_among, notable_in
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
# Rows are stratified when they expect fewer hits than this on the ones.
_FEW_HITS = 1.5
_NO_SITE = -1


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
        d, least = family.n_sites, 0.5 / (family.n_sites * len(family.data))
        share = float(np.clip(family.share_on, least, 1 - least))
        ratio = np.sqrt(share / (1 - share))
        flip_one = min(1 / (d * (share + (1 - share) * ratio)), 0.5 / max(1.0, ratio))
        rates = -np.log1p(-flip_one * ratio), -np.log1p(-flip_one)

        out = family.new_summaries(len(states), count, m + 1)
        gained, weights = np.zeros(out.shape[:3]), np.ones(out.shape[:2])
        start = (*family.on_sites(states), family.origins(states), find_notable(family, states))
        work = np.empty((2, _MOST_FLIPS), np.int64), out, gained, weights
        family.run(pilot, lambda s: _draw_rows(s, *start, d, *rates, stream.copy(), *work))
        offsets = -np.log(ratio) * gained.reshape(-1, m + 1)
        return Contrasts(out.reshape(len(offsets), m + 1, -1), offsets, weights.ravel())


class _Hits(NamedTuple):
    """One state's processes: each one's mean number of hits, and its chance of none."""

    on_all: tuple[float, float]
    on_ones: tuple[float, float]
    on_one_site: tuple[float, float]
    ones: Array
    notable: Array
    sieve: Array


@inlined
def _process(mean: float) -> tuple[float, float]:
    return mean, np.exp(-mean)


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
    hits: _Hits,
    changed: Array,
    planted_zero: int,
    planted_one: int,
    has_keys: bool,
    stream: Array,
    flips: Array,
) -> tuple[int, int, int]:
    """One stage's flips, from a state that differs from the datum at ``changed``.

    Returns how many there are, the gain in the number of ones, and the number of key hits.
    """
    n = keys = 0
    for hit in range(-(planted_zero != _NO_SITE), poisson(stream, *hits.on_all)):
        site = planted_zero if hit < 0 else random_site(system, stream)
        is_key = is_among(hits.notable, hits.sieve, site)
        keys += is_key
        if (has_keys or not is_key) and not is_on(system, site):
            n = _append_once(site, flips, n)
    n_zeros = n
    for hit in range(-(planted_one != _NO_SITE), poisson(stream, *hits.on_ones) if has_keys else 0):
        site = planted_one if hit < 0 else hits.ones[below(stream, len(hits.ones))]
        keys += 1
        if is_on(system, site) and is_free(system, site):
            n = _append_once(site, flips, n)
    for site in changed:
        if uniform(stream) > hits.on_one_site[1] and is_on(system, site):
            n = _append_once(site, flips, n)
    return n, 2 * n_zeros - n, keys


@inlined
def _stratum(
    hits: _Hits, zero_rate: float, size: int, position: float
) -> tuple[int, int, int, float]:
    """The stratum at a position in [0, 1): the planted stage, zero and one, and the weight."""
    on_ones, on_notable = size * hits.on_ones[0], size * len(hits.notable) * zero_rate
    ones_share, notable_share = (0.4, 0.25) if len(hits.notable) else (0.5, 0.0)
    if position < ones_share:
        cell = int(position / ones_share * size * len(hits.ones) * (1 - 1e-15))
        stage, place = divmod(cell, len(hits.ones))
        return stage, _NO_SITE, hits.ones[place], on_ones / ones_share
    if position < ones_share + notable_share:
        cell = int((position - ones_share) / notable_share * size * len(hits.notable) * (1 - 1e-15))
        stage, place = divmod(cell, len(hits.notable))
        return stage, hits.notable[place], _NO_SITE, on_notable / notable_share
    return -1, _NO_SITE, _NO_SITE, np.exp(-on_ones - on_notable) / (1 - ones_share - notable_share)


@kernel
def _draw_rows(
    system: System,
    on: Array,
    starts: Array,
    origins: Array,
    notable: Notable,
    n_sites: int,
    zero_rate: float,
    one_rate: float,
    stream: Array,
    flips: Array,
    out: Array,
    gained: Array,
    weights: Array,
) -> None:
    first, second, count, size = flips[0], flips[1], out.shape[1], out.shape[2]
    for k in range(len(out)):
        ones = on[starts[k] : starts[k + 1]]
        restore(system, ones, origins[k])
        processes = (
            _process(n_sites * zero_rate),
            _process(len(ones) * one_rate),
            _process(one_rate),
        )
        hits = _Hits(*processes, ones, notable_in(notable, k), notable.sieve)
        is_stratified, phase = 0.0 < size * hits.on_ones[0] < _FEW_HITS, uniform(stream)
        for r in range(count):
            row, stage, zero, one, weight = out[k, r], size, _NO_SITE, _NO_SITE, 1.0
            if is_stratified:
                stage, zero, one, weight = _stratum(hits, zero_rate, size, (r + phase) / count)
            copy_into(origins[k], system.summary)
            n_first = gain_first = n_keys = 0
            # Stage 0 goes from x to y, whose summary waits in the datum's place.
            for j in range(size):
                chosen, planted = second if j else first, (zero, one) if j == stage else (-1, -1)
                n, gain, keys = _choose_flips(
                    system,
                    hits,
                    first[:n_first],
                    planted[0],
                    planted[1],
                    stage >= 0,
                    stream,
                    chosen,
                )
                n_keys += keys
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
            weights[k, r] = weight / n_keys if 0 <= stage < size else weight
