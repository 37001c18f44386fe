"""log Z for independent dyads with every degree fixed, by sequential importance sampling.

Nodes choose all their partners in turn, by conditional Poisson sampling (Chen, Diaconis, Holmes
and Liu 2005). A dead end has weight zero, so the mean weight is unbiased for Z.
"""

import numpy as np

from unnormstat._jit.decorators import inlined, kernel
from unnormstat.core.arrays import Array
from unnormstat.core.family import LogPartition, Unsupported
from unnormstat.core.random import uniform
from unnormstat.ergm.constraints.degrees import row_degrees
from unnormstat.ergm.effects.dyads import Dyads
from unnormstat.ergm.samplers.moves import CERTAIN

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
