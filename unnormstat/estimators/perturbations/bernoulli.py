"""The Bernoulli perturbation: flip each site independently, about one site in all.

In each stage, every site is hit by a Poisson process of rate 1/d, and flips if it is hit at all.
Ones and zeros flip alike, so no offset is needed. A many-valued site takes a symmetric shift.

Sparse data are stratified by a row's *key* hits, those on its ones or notable sites. Some rows
have none. The others have one planted, in turn at every such site and stage, and are weighted by
one over their number of key hits (the Mecke equation for a Poisson process).
"""

import numpy as np

from unnormstat._jit.decorators import inlined, kernel, subroutine
from unnormstat.core.arrays import Array
from unnormstat.core.errors import check_positive
from unnormstat.core.family import Family, States, Unsupported
from unnormstat.core.random import poisson, uniform
from unnormstat.estimators.perturbations.base import Contrasts, Perturbation, discrete
from unnormstat.estimators.perturbations.picking import (
    Notable,
    count_free,
    is_among,
    notable_by_state,
    notable_in,
)
from unnormstat.mcmc.discrete.family import DiscreteFamily
from unnormstat.mcmc.discrete.primitives import (
    System,
    apply_shift,
    copy_into,
    count_shift,
    is_free,
    is_on,
    random_shift,
    random_site,
    restore,
    shift,
    sites_in,
)

# A Poisson count with mean 1 never comes near this.
_MAX_FLIPS = 64
_MAX_SITES_AT_A_RATE = 5_000_000
_CHANCE_OF_NO_HIT = float(np.exp(-1.0))
# Rows are stratified when they expect fewer hits than this on the ones.
_FEW_HITS = 1.0
# The shares of the rows that are planted on ones and on notable sites.
_ONES_SHARE, _NOTABLE_SHARE = 0.35, 0.15
_NO_SITE = _NO_KEYS = -1
# What is noted of each site that a stage flips.
_SITE, _IS_KEY, _SHIFT = range(3)


class Bernoulli(Perturbation, by_name=True):
    """Flip each site independently: from x to y, and again from y to each alternative.

    Parameters
    ----------
    rate : float, optional
        Each site's chance of a flip, between 0 and 1. The default flips about one site in all,
        as ``perturbation="bernoulli"`` does. Many flips make the alternatives too easy to tell
        from the data, which costs precision or leaves no finite estimate.

    Examples
    --------
    >>> import unnormstat as us
    >>> model = us.PairwiseIsing(us.datasets.lsat())
    >>> result = model.fit("ed", perturbation=us.perturbations.Bernoulli(0.3), mc_tol=0.2, seed=1)
    """

    name = "bernoulli"

    def __init__(self, rate: float | None = None) -> None:
        if rate is not None:
            check_positive("rate", rate)
            if rate >= 1:
                raise ValueError(f"rate is each site's chance of a flip, so below 1, not {rate!r}.")
        self.rate = rate

    def __repr__(self) -> str:
        return f"Bernoulli({self.rate})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bernoulli) and other.rate == self.rate

    def __hash__(self) -> int:
        return hash(self.rate)

    def check(self, family: Family) -> None:
        super().check(family)
        if self.rate is not None and discrete(family).n_sites > _MAX_SITES_AT_A_RATE:
            raise Unsupported(f"a chosen rate is limited to {_MAX_SITES_AT_A_RATE:,} sites")

    def updates_per_row(self, family: Family, m: int) -> float:
        flips = 1.0 if self.rate is None else max(1.0, self.rate * discrete(family).n_sites)
        return flips * super().updates_per_row(family, m)

    def draw(
        self, family: Family, initial: Array, states: States, count: int, m: int, stream: Array
    ) -> Contrasts:
        family = discrete(family)
        if self.rate is not None:
            return flips_at_rate(family, initial, states, count, m, self.rate, stream)
        notable = notable_by_state(family, states)
        return draw_rows(family, states, notable, count=count, m=m, stream=stream)[0]


def draw_rows(
    family: DiscreteFamily,
    states: States,
    notable: list[Array],
    *,
    count: int,
    m: int,
    stream: Array,
    lists_hits: bool = False,
) -> tuple[Contrasts, Array, Array]:
    """The rows and, if wanted, each hit's stage and site. Stages are counted on from row to row."""
    out, weights = family.new_summaries(len(states), count, m + 1), np.ones((len(states), count))
    # Twice as many as can be expected, with a planted hit in every row.
    hit_list = np.empty((2, 2 * weights.size * (m + 2) + 200 if lists_hits else 0), np.int64)
    start = (*family.on_sites(states), family.origins(states), Notable.of(notable), family.n_sites)
    flips = np.empty((2, 3, _MAX_FLIPS), np.int64)

    def task(system: System) -> None:
        hit_list[:] = _NO_SITE
        _draw_rows(system, *start, stream.copy(), flips, out, weights, hit_list)

    family.run(family.no_parameters, task)
    stages, sites = hit_list[:, : np.count_nonzero(hit_list[0] != _NO_SITE)]
    return Contrasts(out.reshape(weights.size, m + 1, -1), weights=weights.ravel()), stages, sites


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
    hit_list: Array,
) -> None:
    count, size, n_listed = out.shape[1], out.shape[2], 0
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
                hits = min(poisson(stream, 1.0, _CHANCE_OF_NO_HIT), _MAX_FLIPS - 1)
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
                    if not is_barred and n_listed < hit_list.shape[1]:
                        hit_list[0, n_listed] = (k * count + r) * size + j
                        hit_list[1, n_listed], n_listed = site, n_listed + 1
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


# The Bernoulli perturbation at a chosen rate. The gaps between flipped sites are geometric.


def flips_at_rate(
    family: DiscreteFamily,
    initial: Array,
    states: States,
    count: int,
    m: int,
    rate: float,
    stream: Array,
) -> Contrasts:
    out, sites = family.new_summaries(len(states), count, m + 1), family.all_sites()
    start, log_stay = (*family.on_sites(states), family.origins(states)), float(np.log1p(-rate))
    flips = np.empty((2, len(sites), 2), np.int64)
    family.run(
        initial, lambda s: _draw_rows_at_rate(s, *start, sites, log_stay, stream.copy(), flips, out)
    )
    return Contrasts(out.reshape(len(states) * count, m + 1, -1))


@subroutine
def _flip_some(system: System, sites: Array, log_stay: float, stream: Array, flips: Array) -> int:
    """Notes a (site, shift) row in ``flips`` for each, and returns their number."""
    place, count = -1.0, 0
    while True:
        place += 1.0 + np.floor(np.log(1.0 - uniform(stream)) / log_stay)
        if place >= len(sites):
            return count
        site = sites[int(place)]
        flips[count, 0], flips[count, 1] = site, random_shift(system, site, stream)
        shift(system, site, flips[count, 1])
        count += 1


@subroutine
def _flip_back(system: System, flips: Array, count: int, summary: Array) -> None:
    for step in range(count):
        apply_shift(system, flips[step, 0], -flips[step, 1])
    copy_into(summary, system.summary)


@kernel
def _draw_rows_at_rate(
    system: System,
    on: Array,
    starts: Array,
    origins: Array,
    sites: Array,
    log_stay: float,
    stream: Array,
    flips: Array,
    out: Array,
) -> None:
    for k in range(len(out)):
        restore(system, on[starts[k] : starts[k + 1]], origins[k])
        for r in range(out.shape[1]):
            row = out[k, r]
            # The summary of y waits in the datum's place.
            n_first = _flip_some(system, sites, log_stay, stream, flips[0])
            copy_into(system.summary, row[0])
            for j in range(1, len(row)):
                count = _flip_some(system, sites, log_stay, stream, flips[1])
                copy_into(system.summary, row[j])
                _flip_back(system, flips[1], count, row[0])
            _flip_back(system, flips[0], n_first, origins[k])
            copy_into(origins[k], row[0])
