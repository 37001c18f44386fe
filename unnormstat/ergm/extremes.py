"""Which statistics are provably as low or as high as they can be.

The likelihood then rises for ever with that coefficient, whatever the others are. With unobserved
dyads this must hold however they are filled in. Signs are -1 for lowest, +1 for highest, else 0.
"""

from collections.abc import Sequence

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.ergm.effects.dyads import Dyads
from unnormstat.ergm.effects.strata import signs_in, signs_outside
from unnormstat.ergm.samplers.moves import ALL_BUT_FORBIDDEN, CERTAIN
from unnormstat.ergm.terms.base import Dependent
from unnormstat.mcmc.discrete.family import NO_SITES, BinaryFamily

_ROUNDING = 1e-8
_MAX_ENUMERATED = 12


def dyadic_extremes(dyads: Dyads, ties: Array, unobserved: Array) -> Array:
    """A sum over dyads is at its extreme when every toggle moves it the same way."""
    negative_tie, positive_tie = signs_in(dyads.values_at(ties[dyads.are_free(ties)]))
    negative_other, positive_other = signs_outside(dyads, np.union1d(ties, unobserved))
    can_fall, can_rise = positive_tie | negative_other, negative_tie | positive_other
    return can_fall.astype(float) - can_rise


def dependent_extremes(
    family: BinaryFamily, blocks: Sequence[Dependent], dyads: Dyads, has_least_degrees: bool
) -> Array:
    """Compare the dependent statistics with the bounds that their terms state."""
    if not blocks:
        return np.zeros(0)
    ties, unobserved = family.data[0], family.unobserved.get(0, NO_SITES)
    observed, is_free = family.observed[0, family.dependent], dyads.are_free(ties)
    is_count = by_column(blocks, [block.is_count for block in blocks])
    never_falls = by_column(blocks, [block.never_falls for block in blocks])
    is_plain = by_column(blocks, [block.decay is None for block in blocks])

    least = np.where(is_count, 0.0, -np.inf)
    # In a series, a count may be positive with no ties at all.
    if not is_free.all() or family.empty_summary()[family.dependent].any():
        least = np.where(never_falls & is_plain, _statistics(family, ties[~is_free]), least)
    # A constraint that keeps degrees up may be all that holds a statistic at its most.
    most = by_column(blocks, [np.inf if has_least_degrees else block.most for block in blocks])
    is_lowest = np.abs(observed - least) < _ROUNDING
    is_highest = np.abs(observed - most) < _ROUNDING

    if len(unobserved):
        is_lowest &= _stays_put(family, is_lowest, never_falls)
        is_highest &= never_falls | _stays_put(family, is_highest & ~never_falls, never_falls)
    elif len(ties) in (0, family.n_sites) and dyads.are_all_free:
        is_highest |= is_count & ~is_lowest & _no_toggle_raises(family)
    # A count that can only be zero is reported as lowest.
    return np.where(is_lowest, -1.0, is_highest)


def may_split_space(blocks: Sequence[Dependent], eta: Array) -> bool:
    """Whether these coefficients may leave gaps between graphs that no single toggle crosses."""
    if not ((eta < ALL_BUT_FORBIDDEN) | (eta > CERTAIN)).any():
        return False
    # A curved term weights its counts smoothly, so at any finite value it leaves no gap.
    is_plain = by_column(blocks, [block.decay is None for block in blocks])
    is_ceiling = eta < np.where(is_plain, ALL_BUT_FORBIDDEN, -CERTAIN)
    is_floor = eta > CERTAIN
    # Under ceilings on what never falls, all graphs meet at the empty one; over floors, the full.
    never_falls = by_column(blocks, [block.never_falls for block in blocks])
    return bool(
        (is_ceiling.any() and is_floor.any()) or not never_falls[is_ceiling | is_floor].all()
    )


def by_column(blocks: Sequence[Dependent], values: Sequence[Array | float]) -> Array:
    return np.concatenate(
        [np.full(len(block.names), value) for block, value in zip(blocks, values, strict=True)]
    )


def _statistics(family: BinaryFamily, ties: Array) -> Array:
    return family.summarize([ties])[0, family.dependent]


def _stays_put(family: BinaryFamily, asked: Array, never_falls: Array) -> Array:
    """Marks those ``asked`` statistics that the unobserved dyads are sure not to change."""
    ties, unobserved = family.data[0], family.unobserved[0]
    observed = family.observed[0, family.dependent]
    if asked.any() and len(unobserved) <= _MAX_ENUMERATED:
        completions = family.enumerated(ties, unobserved)[:, family.dependent]
        return asked & (np.abs(completions - observed) < _ROUNDING).all(axis=0)
    # What never falls is highest with every such dyad tied. A few ties usually show a rise.
    stays, n_tied = asked & never_falls, 0
    while stays.any() and n_tied < len(unobserved):
        n_tied = 4 * n_tied + 16
        filled = np.union1d(ties, unobserved[:n_tied])
        stays &= np.abs(_statistics(family, filled) - observed) < _ROUNDING
    return stays


def _no_toggle_raises(family: BinaryFamily) -> Array:
    """In an empty or complete graph, such a count has all that there is."""
    sites, _ = family.strata(family.data[0], NO_SITES)
    changes, is_tie = family.changes(family.data, [sites])
    gains = np.where(is_tie[:, None], -changes, changes)[:, family.dependent]
    return np.asarray(gains.max(axis=0) < _ROUNDING)
