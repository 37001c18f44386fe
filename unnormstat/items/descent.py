"""The maximum of a wide pseudo-likelihood by preconditioned L-BFGS, with no p × p matrix.

Give all of an item's rows their mean weight. With centred items, the Hessian then takes a change X
in the couplings to D·X·C + C·X·D, where D holds each item's total weight and C is the items'
covariance. One generalised eigenproblem inverts that.
"""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg

from unnormstat.core.arrays import Array
from unnormstat.items.rows import Pairs

_MAX_STEPS, _MEMORY = 200, 20
# A squared distance to the maximum, in standard errors.
_THERE = 1e-11

#: From η to the value, the gradient, each item's total weight, and the least chance of a miss.
Evaluation = Callable[[Array], tuple[float, Array, Array, float]]


def proven_maximum(evaluate: Evaluation, pairs: Pairs, values: Array, ridge: float) -> Array | None:
    """The maximum, with ``ridge`` on the couplings, or None unless it is surely finite and unique.

    If the objective rose for ever in some direction, the preconditioned decrement would be at
    least four times the square of the least miss. That proof needs complete rows.
    """
    means, covariance = values.mean(axis=0), np.cov(values.T, bias=True)
    spreads = np.sqrt(np.diag(covariance))
    if not spreads.all():
        return None
    if not ridge and linalg.eigvalsh(covariance / np.outer(spreads, spreads))[0] < 1e-9:
        return None
    penalty = np.where(np.arange(pairs.width) >= pairs.n_items, ridge, 0.0)
    eta, memory = np.zeros(pairs.width), deque[tuple[Array, Array]](maxlen=_MEMORY)
    value, gradient, weights, least_miss = evaluate(eta)
    for _ in range(_MAX_STEPS):
        if weights.min() < 1e-8:
            return None
        scales, axes = linalg.eigh(covariance + np.diag(ridge / (2 * weights)), np.diag(weights))
        precondition = partial(_solve, pairs, means, weights, scales, axes)
        decrement = gradient @ precondition(gradient)
        if decrement < _THERE and (ridge or decrement < least_miss**2):
            return eta
        step = _quasi_newton_step(gradient, memory, precondition)
        for _halving in range(30):
            trial = eta + step
            new_value, slope, weights, least_miss = evaluate(trial)
            new_value -= float(penalty @ trial**2) / 2
            slope -= penalty * trial
            if new_value - value >= 1e-4 * (gradient @ step) - 1e-13 * abs(value):
                break
            step /= 2
        else:
            return None
        if step @ (gradient - slope) > 0:
            memory.append((step, gradient - slope))
        eta, value, gradient = trial, new_value, slope
    return None


def _solve(
    pairs: Pairs, means: Array, weights: Array, scales: Array, axes: Array, gradient: Array
) -> Array:
    """The Newton step under the approximate Hessian."""
    singles, products = pairs.split(gradient)
    shift = np.outer(singles, means)
    is_coupled = pairs.index >= pairs.n_items
    centred = np.where(is_coupled, products - shift - shift.T, 0.0)
    change = axes @ (axes.T @ centred @ axes / np.add.outer(scales, scales)) @ axes.T
    change[~is_coupled] = 0.0
    return pairs.join(singles / weights - change @ means, change)


def _quasi_newton_step(
    gradient: Array, memory: deque[tuple[Array, Array]], precondition: Callable[[Array], Array]
) -> Array:
    """L-BFGS's two loops, over the recent steps and the fall in the gradient that each brought."""
    shares = []
    for move, fall in reversed(memory):
        shares.append(move @ gradient / (move @ fall))
        gradient = gradient - shares[-1] * fall
    step = precondition(gradient)
    if memory:
        move, fall = memory[-1]
        step *= move @ fall / (fall @ precondition(fall))
    for (move, fall), share in zip(memory, reversed(shares), strict=True):
        step += (share - fall @ step / (move @ fall)) * move
    return step
