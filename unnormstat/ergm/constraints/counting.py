"""Sums over sets of independent dyads whose number of ties is held within bounds."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from unnormstat.core.arrays import Array
from unnormstat.ergm.constraints.degrees import row_degrees
from unnormstat.ergm.effects.dyads import Dyads
from unnormstat.ergm.samplers.moves import CERTAIN, Space


def tilt(log_odds: Array, counts: Array, mean: float) -> float:
    """What to add to all the log-odds for this expected number of ties, or as near as can be."""
    is_open = (np.abs(log_odds) < CERTAIN) & (counts > 0)
    if not is_open.any():
        return 0.0
    mean -= counts[log_odds >= CERTAIN].sum()
    log_odds, counts = log_odds[is_open], counts[is_open]
    mean = float(np.clip(mean, 0.25, counts.sum() - 0.25))
    reach = np.abs(log_odds).max() + 50.0
    return brentq(lambda t: counts @ expit(log_odds + t) - mean, -reach, reach, xtol=1e-6)


def log_sum_within(log_odds: Array, counts: Array, low: int, high: int) -> float:
    """log Σ exp(the ties' log-odds), over the ways to have from ``low`` to ``high`` ties.

    There are ``counts[k]`` dyads with ``log_odds[k]``. The odds are tilted until such numbers of
    ties are typical, and their chances then come from the characteristic function.
    """
    is_forced, is_open = log_odds >= CERTAIN, np.abs(log_odds) < CERTAIN
    forced, forced_energy = counts[is_forced].sum(), counts[is_forced] @ log_odds[is_forced]
    log_odds, counts = log_odds[is_open], counts[is_open]
    low, high = max(low - forced, 0), min(high - forced, counts.sum())
    if low > high:
        return -np.inf
    centre = round(np.clip(counts @ expit(log_odds), low, high))
    shift = 0.0 if low < centre < high else tilt(log_odds, counts, centre)
    if centre < high:
        shift = max(shift, 0.0)
    elif low < centre:
        shift = min(shift, 0.0)
    chances = expit(log_odds + shift)

    half = int(10 * np.sqrt(counts @ (chances * (1 - chances)))) + 25
    size, transform = 2 * half + 1, np.zeros(half + 1, complex)
    for k in range(half + 1):
        turn = np.exp(-2j * np.pi * k / size)
        transform[k] = np.exp(counts @ np.log(1 - chances + chances * turn))
        if abs(transform[k]) < 1e-18:
            break
    totals = np.arange(max(low, centre - half), min(high, centre + half) + 1)
    mass = np.fft.irfft(transform, size)[totals % size] @ np.exp(-shift * (totals - centre))
    unbounded = counts @ np.logaddexp(0.0, log_odds + shift)
    return float(forced_energy + unbounded - shift * centre + np.log(mass))


def log_sum_by_network(dyads: Dyads, log_odds: Array, ties: Array) -> float:
    """Over the free dyads, where each network has as many ties as among ``ties``."""
    classes, tally, pairs = dyads.classes, dyads.tally(ties), np.arange(len(log_odds))
    network = classes.network_of[classes.ends(pairs)[0]]
    parts = np.split(pairs, np.flatnonzero(np.diff(network)) + 1)
    return sum(
        log_sum_within(log_odds[own], dyads.counts[own], tally[own].sum(), tally[own].sum())
        for own in parts
    )


def log_sum_by_row(dyads: Dyads, space: Space, log_odds: Array, ties: Array, rows: Array) -> float:
    """Over the free dyads, where each is in just one of ``rows`` and only those are bounded."""
    classes, n, total = dyads.classes, dyads.n, 0.0
    fixed = row_degrees(ties[~dyads.are_free(ties)], n, dyads.is_directed)[rows]
    facts = classes.of_node[rows % n], space.lower[rows] - fixed, space.upper[rows] - fixed
    distinct, repeats = np.unique(np.column_stack(facts), axis=0, return_counts=True)
    for (own, low, high), times in zip(distinct, repeats, strict=True):
        network = classes.network_of[own]
        others = np.arange(*np.searchsorted(classes.network_of, [network, network + 1]))
        pairs = classes.number(others, own) if rows[0] >= n else classes.number(own, others)
        counts, is_free = (
            classes.sizes[others] - (others == own),
            (pairs >= 0) & dyads.is_free[pairs],
        )
        total += times * log_sum_within(log_odds[pairs[is_free]], counts[is_free], low, high)
    return total
