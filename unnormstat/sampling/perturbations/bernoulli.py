"""The Bernoulli perturbation: flip each site independently, about one site in all.

In each stage, every site is hit by a Poisson process of rate 1/d, and flips if it is hit at all.
Ones and zeros flip alike, so no offset is needed. A many-valued site takes a symmetric shift.

Sparse data are stratified by a row's *key* hits, those on its ones or notable sites. Some rows
have none. The others have one planted, in turn at every such site and stage, and are weighted by
one over their number of key hits (the Mecke equation for a Poisson process).
"""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Family, States
from unnormstat.core.jit import inlined, kernel
from unnormstat.core.random import poisson, uniform
from unnormstat.sampling.perturbations.base import Contrasts, Perturbation, discrete
from unnormstat.sampling.perturbations.picking import (
    Notable,
    count_free,
    find_notable,
    is_among,
    notable_in,
)
from unnormstat.sampling.primitives import (
    System,
    apply_shift,
    copy_into,
    count_shift,
    is_free,
    is_on,
    random_shift,
    random_site,
    restore,
    sites_in,
)

# A Poisson count with mean 1 never comes near this.
_MOST_FLIPS = 64
_CHANCE_OF_NO_HIT = float(np.exp(-1.0))
# Rows are stratified when they expect fewer hits than this on the ones.
_FEW_HITS = 1.0
# The shares of the rows that are planted on ones and on notable sites.
_ONES_SHARE, _NOTABLE_SHARE = 0.35, 0.15
_NO_SITE = _NO_KEYS = -1
# What is noted of each site that a stage flips.
_SITE, _IS_KEY, _SHIFT = range(3)


class Bernoulli(Perturbation, by_name=True):
    name = "bernoulli"

    def draw(
        self, family: Family, pilot: Array, states: States, count: int, m: int, stream: Array
    ) -> Contrasts:
        family = discrete(family)
        out, weights = (
            family.new_summaries(len(states), count, m + 1),
            np.ones((len(states), count)),
        )
        start = (*family.on_sites(states), family.origins(states), find_notable(family, states))
        work = np.empty((2, 3, _MOST_FLIPS), np.int64), out, weights
        family.run(pilot, lambda s: _draw_rows(s, *start, family.n_sites, stream.copy(), *work))
        return Contrasts(out.reshape(weights.size, m + 1, -1), weights=weights.ravel())


@inlined
def _place_of(site: int, sites: Array) -> int:
    """Where the site is listed, or -1."""
    found = -1
    for place in range(len(sites)):
        found = place if sites[place] == site else found
    return found


@inlined
def _undo(system: System, flips: Array, count: int) -> None:
    for step in range(count):
        apply_shift(system, flips[_SITE, step], -flips[_SHIFT, step])


@inlined
def _stratum(
    ones: Array, notable: Array, n_free: int, size: int, per_site: float, position: float
) -> tuple[int, int, float]:
    """The stratum at a position in [0, 1): its planted stage and site, and its weight."""
    notable_share = _NOTABLE_SHARE if len(notable) else 0.0
    if position >= _ONES_SHARE + notable_share:
        chance = np.exp(-(n_free + len(notable)) * per_site)
        return _NO_KEYS, _NO_SITE, chance / (1.0 - _ONES_SHARE - notable_share)
    is_one = position < _ONES_SHARE
    sites, share = (ones, _ONES_SHARE) if is_one else (notable, notable_share)
    cells = size * len(sites)
    cell = int((position if is_one else position - _ONES_SHARE) / share * cells)
    stage, place = divmod(min(cell, cells - 1), len(sites))
    return stage, sites[place], len(sites) * per_site / share


@kernel
def _draw_rows(
    system: System,
    on: Array,
    starts: Array,
    origins: Array,
    all_notable: Notable,
    n_sites: int,
    stream: Array,
    flips: Array,
    out: Array,
    weights: Array,
) -> None:
    count, size = out.shape[1], out.shape[2]
    for k in range(len(out)):
        restore(system, on[starts[k] : starts[k + 1]], origins[k])
        ones, notable = sites_in(on[starts[k] : starts[k + 1]]), notable_in(all_notable, k)
        n_free, per_site, phase = count_free(system, ones), size / n_sites, uniform(stream)
        is_stratified = 0.0 < n_free * per_site < _FEW_HITS
        for r in range(count):
            row, stage, planted, weight = out[k, r], size, _NO_SITE, 1.0
            if is_stratified:
                position = (r + phase) / count
                stage, planted, weight = _stratum(ones, notable, n_free, size, per_site, position)
                if planted != _NO_SITE and not is_free(system, planted):
                    planted, weight = _NO_SITE, 0.0
            copy_into(origins[k], system.summary)
            first, n_first, n_keys = flips[0], 0, 0
            # Stage 0 goes from x to y, whose summary waits in the datum's place.
            for j in range(size):
                chosen, n = flips[min(j, 1)], 0
                hits = min(poisson(stream, 1.0, _CHANCE_OF_NO_HIT), _MOST_FLIPS - 1)
                for hit in range(-(j == stage and planted != _NO_SITE), hits):
                    site = planted if hit < 0 else random_site(system, stream)
                    is_key = False
                    if is_stratified:
                        # What counts is the site's value in x, which stage 0 may have changed.
                        place = _place_of(site, first[_SITE, :n_first])
                        is_key = is_on(system, site) if place < 0 else first[_IS_KEY, place] == 1
                        is_key = is_key or is_among(notable, all_notable.sieve, site)
                    n_keys += is_key
                    is_barred = is_key and stage == _NO_KEYS
                    if not is_barred and _place_of(site, chosen[_SITE, :n]) < 0:
                        chosen[_SITE, n], chosen[_IS_KEY, n] = site, is_key
                        chosen[_SHIFT, n], n = random_shift(system, site, stream), n + 1
                # An alternative's last flip need only be counted, which saves undoing it.
                n_applied = n if j == 0 else max(n - 1, 0)
                for step in range(n):
                    count_shift(system, chosen[_SITE, step], chosen[_SHIFT, step])
                    if step < n_applied:
                        apply_shift(system, chosen[_SITE, step], chosen[_SHIFT, step])
                copy_into(system.summary, row[j])
                if j == 0:
                    n_first = n
                else:
                    _undo(system, chosen, n_applied)
                    copy_into(row[0], system.summary)
            _undo(system, first, n_first)
            copy_into(origins[k], row[0])
            weights[k, r] = weight / n_keys if planted != _NO_SITE else weight
