"""log Z of independent dyads whose number of ties, or whose degrees, are constrained."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from unnormstat._jit.decorators import inlined, kernel
from unnormstat.core.arrays import Array
from unnormstat.core.family import LogPartition, Unsupported
from unnormstat.core.random import uniform
from unnormstat.ergm.constraints.rules import row_degrees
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


# log Z for independent dyads with every degree fixed, by sequential importance sampling.
#
# Nodes choose all their partners in turn, by conditional Poisson sampling (Chen, Diaconis, Holmes
# and Liu 2005). A dead end has weight zero, so the mean weight is unbiased for Z.

MAX_NODES = 2000
_MIN_EFFECTIVE, _MAX_WORK = 200, 3e10


def log_sum_with_degrees(
    dyads: Dyads, by_pair: Array, ties: Array, choosers: Array, stream: Array, tol: float
) -> LogPartition:
    """log Σ exp(the ties' log-odds), over the networks with the degrees of ``ties``.

    ``by_pair`` has the log-odds of each class pair. Every tie has an end among the ``choosers``.
    """
    n = dyads.n
    if n > MAX_NODES or by_pair[dyads.is_free].max() > CERTAIN:
        raise Unsupported(
            f"With every degree fixed, log Z and the log-likelihood need at most {MAX_NODES:,} "
            "nodes and no coefficient of +inf. Compare models with wald_test."
        )
    is_free, top = dyads.are_free(ties), by_pair[dyads.is_free].max()
    node_class = dyads.classes.of_node
    pairs = dyads.classes.number(node_class[:, None], node_class)
    odds = np.exp(np.minimum(by_pair - top, 0.0))[pairs]
    odds[(pairs < 0) | ~dyads.is_free[pairs]] = 0.0
    np.fill_diagonal(odds, 0.0)
    if dyads.is_directed:
        odds = np.block([[0 * odds, odds], [odds.T, 0 * odds]])
    degrees = row_degrees(ties[is_free], n, dyads.is_directed)
    choosers = choosers[np.argsort(-degrees[choosers], kind="stable")]
    known = by_pair[dyads.classes.pair_of(ties[~is_free])].sum() + top * is_free.sum()
    found = _log_mean_weight(odds, degrees, choosers, stream, tol)
    return LogPartition(float(known) + found.value, found.mcse)


def _log_mean_weight(
    odds: Array, degrees: Array, choosers: Array, stream: Array, tol: float
) -> LogPartition:
    start = np.array([degrees, odds @ degrees, (odds > 0) @ (1.0 * (degrees > 0))])
    buffers = start.copy(), np.empty(len(odds)), np.empty((len(odds) + 1, degrees.max() + 1))
    work, batches, total = len(odds) * (degrees.sum() + len(odds)), [], 0
    while True:
        batches.append(np.empty(int(np.clip(1e8 / work, 1, 2000))))
        _log_weights(odds, choosers, start, *buffers, stream, batches[-1])
        total += len(batches[-1])
        log_weights = np.concatenate(batches)
        effective, top = 0.0, log_weights.max()
        if np.isfinite(top):
            weights = np.exp(log_weights - top)
            effective = weights.sum() ** 2 / (weights @ weights)
            mcse = float(weights.std() / weights.mean() / np.sqrt(total))
        if effective >= _MIN_EFFECTIVE and mcse <= tol:
            return LogPartition(float(top + np.log(weights.mean())), mcse)
        if total * work > _MAX_WORK or total > 1e7:
            raise Unsupported(
                "The networks with these degrees could not be counted accurately, so there is "
                "no log Z or log-likelihood. Compare models with wald_test."
            )


@kernel
def _log_weights(
    odds: Array,
    choosers: Array,
    start: Array,
    state: Array,
    appeal: Array,
    sums: Array,
    stream: Array,
    out: Array,
) -> None:
    """Draw networks with the wanted degrees, and write the log importance weight of each.

    Each chooser takes all its remaining partners at once, with a chance proportional to the
    product of their ``appeal``. The weight gathers the true odds over that chance, so any positive
    appeal is valid; one that favours nodes with few options left makes dead ends rare.

    The rows of ``state`` are each node's ties still needed; the sum of its odds with all the
    ends still needed; and how many partners are still open to it.
    """
    n, needed, supply, n_open = len(odds), state[0], state[1], state[2]
    for draw in range(len(out)):
        for j in range(n):
            needed[j], supply[j], n_open[j] = start[0, j], start[1, j], start[2, j]
        out[draw] = 0.0
        for i in choosers:
            left, total = int(needed[i]), 1e-300
            if left == 0:
                continue
            for j in range(n):
                urgency = needed[j] * n_open[j] / max(n_open[j] - needed[j], 0.01)
                appeal[j] = urgency * odds[i, j] / max(supply[j], odds[i, j], 1e-300)
                total += appeal[j]
            # sums[j, k] adds up the products of the appeals of any k nodes from j onwards.
            for k in range(left + 1):
                sums[n, k] = k == 0
            for j in range(n - 1, -1, -1):
                appeal[j], sums[j, 0] = appeal[j] * left / total, 1.0
                for k in range(1, left + 1):
                    sums[j, k] = sums[j + 1, k] + appeal[j] * sums[j + 1, k - 1]
            out[draw] += np.log(sums[0, left])
            if sums[0, left] == 0.0:
                break
            _use_up(odds[i], i, needed[i], state)
            for j in range(n):
                if left and uniform(stream) * sums[j, left] < appeal[j] * sums[j + 1, left - 1]:
                    out[draw] += np.log(odds[i, j] / appeal[j])
                    _use_up(odds[j], j, 1.0, state)
                    left -= 1


@inlined
def _use_up(odds: Array, node: int, ends: float, state: Array) -> None:
    state[0, node] -= ends
    for other in range(len(odds)):
        state[1, other] -= ends * odds[other]
        state[2, other] -= state[0, node] == 0 and odds[other] > 0
