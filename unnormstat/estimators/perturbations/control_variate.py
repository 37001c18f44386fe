"""A control variate for energy discrepancy with the Bernoulli perturbation.

Among many sites, the few that a row flips seldom interact. Its score is then nearly that of an
*additive* row, in which each hit changes T by Δ, as it would by itself in x. The additive score's
mean can be computed, so that only the difference between the two is left to chance.

Let a stage's *gain* A be the sum of η·Δ over its hits: a compound Poisson variable. With Gumbel
variables G, an alternative's softmax share is the chance that its A + G exceeds both that of each
rival and the datum's −A + G. By the Mecke equation, the additive score's mean is then

    −(1/d) Σ_sites Δ · φ(η·Δ),

where φ(u) is the expected share of the alternatives that contain one further hit of gain u, summed
over the stages in which it may fall. The additive row rounds each η·Δ to a grid, on which φ is a
few convolutions. Rounding costs a little variance, and adds no bias.
"""

import numpy as np
from scipy.fft import irfft, rfft

from unnormstat.core.arrays import Array
from unnormstat.core.design import Design, equal_groups
from unnormstat.core.family import Family, States
from unnormstat.core.objectives import LogSumExp
from unnormstat.estimators.perturbations.base import Contrasts, Perturbation
from unnormstat.estimators.perturbations.bernoulli import Bernoulli, draw_rows
from unnormstat.estimators.perturbations.picking import notable_among
from unnormstat.mcmc.discrete.family import NO_SITES, DiscreteFamily

# A finer grid would leave only rare interactions, whose variance is too hard to measure for mcse.
_STEP = 0.25
# The grid is a circle, but it takes over 20 hits of the largest gain to reach its far side.
_MAX_STEPS, _GRID_SIZE = 96, 4096
_GRID = _STEP * np.fft.fftfreq(_GRID_SIZE, 1 / _GRID_SIZE)
_GUMBEL_CDF, _GUMBEL_PDF = rfft(np.exp(-np.exp(-_GRID))), rfft(np.exp(-_GRID - np.exp(-_GRID)))

_MIN_SITES = 100
# The exact mean is paid for once for each state, and must not cost more than the rows it saves.
_MAX_STRATA_PER_SWEEP, _MIN_SWEEP_PER_STATE = 50, 8
_MAX_CELLS = 20_000_000


def is_worthwhile(family: Family, perturbation: Perturbation, w: float) -> bool:
    """Whether the control applies, and the observations are few and large enough to gain by it."""
    if not (isinstance(family, DiscreteFamily) and family.is_binary):
        return False
    if perturbation != Bernoulli() or w != 1:
        return False
    if family.states_from(family.observed) is not None:
        return False  # a summary is not T itself
    if family.n_sites < _MIN_SITES:
        return False
    if family.sweep_size < _MIN_SWEEP_PER_STATE * len(family.data):
        return False
    most = min(_MAX_STRATA_PER_SWEEP * family.sweep_size, _MAX_CELLS / len(family.dependent))
    return len(family.strata(family.data[0], NO_SITES)[0]) <= most


def rows_and_control(
    family: Family, eta: Array, states: States, *, parts: int, count: int, m: int, stream: Array
) -> tuple[Contrasts, Array]:
    """``parts`` × ``count`` rows for each state, and each part's additive score less its mean."""
    assert isinstance(family, DiscreteFamily)
    strata = [family.strata(state, NO_SITES) for state in states]
    notable = [notable_among(family, x, *own) for x, own in zip(states, strata, strict=True)]
    drawn, stages, hits = draw_rows(
        family,
        [state for state in states for _ in range(parts)],
        [sites for sites in notable for _ in range(parts)],
        count=count,
        m=m,
        stream=stream,
        lists_hits=True,
    )
    part_starts = np.searchsorted(stages, count * (m + 1) * np.arange(len(states) * parts + 1))
    changes, means = [], []
    for k, (sites, sizes) in enumerate(strata):
        own_hits = hits[part_starts[k * parts] : part_starts[(k + 1) * parts]]
        both = _flip_changes(family, states[k], np.r_[sites, own_hits])
        means.append(additive_mean(both[: len(sites)], sizes / family.n_sites, eta, m))
        changes.append(both[len(sites) :])
    of_hits = Design(np.concatenate(changes))
    shares = _hit_shares(_steps(of_hits.dot(eta)), stages, len(drawn.summaries), m)
    row_weights = np.asarray(drawn.weights)[stages // (m + 1)] / count
    scores = -of_hits.sums(shares * row_weights, part_starts)
    return drawn, scores - np.repeat(means, parts, axis=0)


def _flip_changes(family: DiscreteFamily, state: Array, sites: Array) -> Array:
    """Δ at each of these sites."""
    changes, values = family.changes([state], [sites])
    return changes * (1.0 - 2.0 * values)[:, None]


def _steps(gains: Array) -> Array:
    """Gains on the grid. Its odd offset keeps round numbers clear of the boundaries."""
    return np.floor(np.clip(gains / _STEP, -_MAX_STEPS, _MAX_STEPS) + 0.49713).astype(np.int64)


def _hit_shares(steps: Array, stages: Array, n_rows: int, m: int) -> Array:
    """For each hit, the share of its additive row's alternatives that contain it."""
    gains = _STEP * np.bincount(stages, steps, n_rows * (m + 1)).reshape(n_rows, m + 1)
    gains[:, 0] *= -1
    softmax = LogSumExp(Design(gains.reshape(-1, 1)), starts=equal_groups(gains.size, m + 1))
    shares = softmax.shares(np.ones(1))
    shares[:: m + 1] = 1.0 - shares[:: m + 1]
    return shares[stages]


def additive_mean(changes: Array, chances: Array, eta: Array, m: int) -> Array:
    """The additive score's mean, if a hit has each row of ``changes`` with these chances."""
    places = _steps(changes @ eta) % _GRID_SIZE
    gain = np.exp(rfft(np.bincount(places, chances, _GRID_SIZE)) - 1.0)  # the transform of A's law
    density = gain * _GUMBEL_PDF
    beats_rivals = irfft(gain * _GUMBEL_CDF) ** (m - 1)
    beats_datum = gain.conj() * _GUMBEL_CDF
    # The further hit raises one alternative or, in the first stage, lowers the datum.
    raised = density.conj() * rfft(beats_rivals * irfft(beats_datum))
    lowered = rfft(irfft(density) * beats_rivals).conj() * beats_datum
    share = m * _STEP * irfft(raised + lowered)
    return -(chances * share[places]) @ changes
