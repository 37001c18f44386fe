"""Gradient-informed flips, which favour the sites that the initial estimate ψ would like to change.

With Δ_i the exact change in ψ·T from flipping site i, a site has weight w_i = exp(Δ_i/2). Both
stages use the same proposal q, so the offset is log q(y|x_j) − log q(x_j|y). Every candidate
needs all d weights, which makes these perturbations slow on large models.
A many-valued site has a weight for each shift, and the way back is by the opposite shifts.
"""

from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined, kernel, subroutine
from unnormstat.core.arrays import Array
from unnormstat.core.family import Family, States, Unsupported
from unnormstat.core.random import uniform
from unnormstat.estimators.perturbations.base import Contrasts, Perturbation, discrete
from unnormstat.mcmc.discrete.family import DiscreteFamily
from unnormstat.mcmc.discrete.primitives import (
    UNBOUNDED,
    System,
    apply_shift,
    copy_into,
    log_gain,
    restore,
    shift,
    shifted_value,
)


class Moves(NamedTuple):
    """Every shift of every site."""

    sites: Array
    shifts: Array
    #: The place of the move that undoes each.
    opposites: Array


def _all_moves(family: DiscreteFamily) -> Moves:
    sites = family.all_sites()
    counts = family.levels_at(sites) - 1
    firsts = np.repeat(np.cumsum(counts) - counts, counts)
    shifts = np.arange(counts.sum()) - firsts + 1
    return Moves(np.repeat(sites, counts), shifts, firsts + np.repeat(counts, counts) - shifts)


class GradientGrid(Perturbation, by_name=True):
    """Flip one site, drawn in proportion to its weight."""

    name = "grad_grid"
    is_informed = True
    flips_one = True

    def check(self, family: Family) -> None:
        super().check(family)
        if discrete(family).n_levels == UNBOUNDED:
            raise Unsupported(f"the {self.name!r} perturbation cannot weigh every value of a count")

    def updates_per_row(self, family: Family, m: int) -> float:
        return (m + 1) * discrete(family).n_sites * (discrete(family).n_levels - 1)

    def draw(
        self, family: Family, initial: Array, states: States, count: int, m: int, stream: Array
    ) -> Contrasts:
        family = discrete(family)
        moves, out = _all_moves(family), family.new_summaries(len(states), count, m + 1)
        offsets = np.empty(out.shape[:3])
        start = (*family.on_sites(states), family.origins(states), moves, self.flips_one)
        work = np.empty((3, len(moves.sites))), np.empty((2, len(moves.sites)), np.int64)
        family.run(initial, lambda s: _draw_rows(s, *start, stream.copy(), *work, out, offsets))
        return Contrasts(out.reshape(-1, *out.shape[2:]), offsets.reshape(-1, m + 1))


class GradientBernoulli(GradientGrid, by_name=True):
    """Flip each site independently, with odds of its weight over d − 1."""

    name = "grad_bernoulli"
    flips_one = False


@subroutine
def _weigh(system: System, moves: Moves, flips_one: bool, weights: Array) -> float:
    """Fill in the weights. q of a set of flips is their product, over exp(the result)."""
    scale = 1.0 if flips_one else 1.0 / max(1, len(weights) - 1)
    total, product = 0.0, 1.0
    for k, site in enumerate(moves.sites):
        gain = log_gain(system, site, shifted_value(system, site, moves.shifts[k]))
        weights[k] = scale * np.exp(min(max(gain / 2, -300.0), 300.0))
        if flips_one:
            total += weights[k]
        else:
            product *= 1.0 + weights[k]
            if product > 1e100:
                total, product = total + np.log(product), 1.0
    return np.log(total) if flips_one else total + np.log(product)


@inlined
def _choose(weights: Array, log_total: float, flips_one: bool, stream: Array, out: Array) -> int:
    """Draw the places to flip, and return how many there are."""
    if flips_one:
        rest, place = uniform(stream) * np.exp(log_total) - weights[0], 0
        while rest > 0.0 and place < len(weights) - 1:
            place += 1
            rest -= weights[place]
        out[0] = place
        return 1
    # One uniform decides how long the run of sites that stay as they are will be.
    n, level = 0, 1.0 - uniform(stream)
    for place in range(len(weights)):
        level *= 1.0 + weights[place]
        if level > 1.0:
            out[n], n, level = place, n + 1, 1.0 - uniform(stream)
    return n


@inlined
def _log_proposal(weights: Array, log_total: float, places: Array) -> float:
    total = -log_total
    for place in places:
        total += np.log(weights[place])
    return total


@inlined
def _log_return(weights: Array, log_total: float, places: Array, moves: Moves) -> float:
    """The log chance of the moves that undo those at these places."""
    total = -log_total
    for place in places:
        total += np.log(weights[moves.opposites[place]])
    return total


@kernel
def _draw_rows(
    system: System,
    on: Array,
    starts: Array,
    origins: Array,
    moves: Moves,
    flips_one: bool,
    stream: Array,
    weights: Array,
    flips: Array,
    out: Array,
    offsets: Array,
) -> None:
    """``out[k, r]`` is state k, x, and then alternatives that are each drawn from one perturbed y.

    Going from x to y, and from y to an alternative, each takes the weights where it starts.
    ``offsets`` undoes that bias. The system returns to y after each alternative, and to x after
    each row.
    """
    at_x, at_y, at_alternative = weights[0], weights[1], weights[2]
    for k in range(len(out)):
        restore(system, on[starts[k] : starts[k + 1]], origins[k])
        total_x = _weigh(system, moves, flips_one, at_x)
        for r in range(out.shape[1]):
            row = out[k, r]
            first = flips[0, : _choose(at_x, total_x, flips_one, stream, flips[0])]
            copy_into(origins[k], system.summary)
            for place in first:
                shift(system, moves.sites[place], moves.shifts[place])
            # The summary of y waits in the datum's place.
            copy_into(system.summary, row[0])
            total_y = _weigh(system, moves, flips_one, at_y)
            offsets[k, r, 0] = _log_proposal(at_x, total_x, first)
            offsets[k, r, 0] -= _log_return(at_y, total_y, first, moves)
            for j in range(1, len(row)):
                second = flips[1, : _choose(at_y, total_y, flips_one, stream, flips[1])]
                for place in second:
                    shift(system, moves.sites[place], moves.shifts[place])
                copy_into(system.summary, row[j])
                total = _weigh(system, moves, flips_one, at_alternative) if len(second) else total_y
                offsets[k, r, j] = _log_return(at_alternative, total, second, moves)
                offsets[k, r, j] -= _log_proposal(at_y, total_y, second)
                for place in second:
                    apply_shift(system, moves.sites[place], -moves.shifts[place])
                copy_into(row[0], system.summary)
            for place in first:
                apply_shift(system, moves.sites[place], -moves.shifts[place])
            copy_into(origins[k], row[0])
