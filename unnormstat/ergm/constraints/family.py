"""An ERGM whose degrees, or whose number of ties, are bounded or fixed."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import expit

from unnormstat.core.arrays import Array
from unnormstat.core.design import Design
from unnormstat.core.errors import NoEstimateError
from unnormstat.core.family import Family, States, Taper, Unsupported
from unnormstat.core.objectives import Logistic, SumOverObservations
from unnormstat.core.parameters import Parameters
from unnormstat.core.random import Streams
from unnormstat.ergm.constraints.counting import (
    log_sum_by_network,
    log_sum_by_row,
    log_sum_with_degrees,
    tilt,
)
from unnormstat.ergm.constraints.rules import row_degrees
from unnormstat.ergm.effects.dyads import Dyads
from unnormstat.ergm.family import GraphFamily
from unnormstat.ergm.graph.adjacency import IN, OUT, Adjacency, degree
from unnormstat.ergm.samplers import moves
from unnormstat.ergm.samplers.moves import (
    CHAIN,
    EXCHANGE,
    HANDOVER,
    PIVOT,
    ROTATION,
    SWAP,
    TOGGLE,
    Space,
)
from unnormstat.ergm.samplers.system import GraphSystem
from unnormstat.ergm.samplers.walk import take_walk
from unnormstat.ergm.terms.base import Block, Dependent, Settings


def family_on(
    space: Space, blocks: Sequence[Block], dyads: Dyads, data: States, unobserved: dict[int, Array]
) -> GraphFamily:
    is_constrained = space.keeps_count or bounded_rows(space, dyads.n).any()
    return (ConstrainedFamily if is_constrained else GraphFamily)(
        space, blocks, dyads, data, unobserved
    )


def bounded_rows(space: Space, n: int) -> Array:
    return (space.lower > 0) | (space.upper < n)


class ConstrainedFamily(GraphFamily):
    is_constrained = True

    @cached_property
    def sides(self) -> list[Array]:
        """The sets of adjacency rows that hold each dyad once: tails and heads, if they differ."""
        rows, space = np.arange(len(self.space.lower)), self.space
        if self.dyads.is_directed:
            return np.split(rows, 2)
        is_first = space.peers[:, 0] < space.others[:, 0]
        return [rows[is_first], rows[~is_first]] if space.is_two_mode else []

    @cached_property
    def is_pinned(self) -> Array:
        return self.space.lower == self.space.upper

    @cached_property
    def has_fixed_count(self) -> bool:
        pinned_sides = [self.is_pinned[rows].all() for rows in self.sides]
        return bool(self.space.keeps_count or self.is_pinned.all() or any(pinned_sides))

    def require_single_flips(self) -> None:
        raise Unsupported("its constraints do not let each dyad change on its own")

    def is_spanned_by_toggles(self, eta: Array) -> bool:
        return False

    def move_shares(self, eta: Array) -> Array:
        if self.is_pinned.all():
            shares = {SWAP: 0.75, ROTATION: 0.23, CHAIN: 0.02}
        elif not self.has_fixed_count:
            shares = {TOGGLE: 0.65, PIVOT: 0.25, SWAP: 0.05, ROTATION: 0.02, CHAIN: 0.03}
        elif any(self.is_pinned[rows].all() for rows in self.sides):
            shares = {PIVOT: 0.85, SWAP: 0.07, ROTATION: 0.03, HANDOVER: 0.02, CHAIN: 0.03}
        else:
            shares = {
                EXCHANGE: 0.7,
                PIVOT: 0.2,
                SWAP: 0.03,
                ROTATION: 0.02,
                HANDOVER: 0.02,
                CHAIN: 0.03,
            }
        own, across_gaps = moves.shares_of(shares), super().move_shares(eta)
        return own if across_gaps is None else own + across_gaps / 2

    def _shift(self, eta: Array) -> float:
        # It cancels in every ratio, but makes ties proposed in proportion to their odds.
        if not self.has_fixed_count:
            return 0.0
        log_odds = self.dyads.typical_log_odds(eta[~self.dependent])
        return tilt(log_odds, self.dyads.counts, self.share_on * self.n_sites)

    def restarted_chains(
        self, eta: Array, states: States, sweeps: float, count: int, stream: Array
    ) -> tuple[Array, Array]:
        steps = max(1, round(sweeps * self.sweep_size / 2))
        out, summaries = self.new_summaries(len(states), 2 * count), self.summarize(states)

        def task(system: GraphSystem) -> None:
            walk = moves.new_walk(self.space, self.dyads, self.move_shares(eta), len(eta))
            own = stream.copy()
            for state, summary, rows in zip(states, summaries, out, strict=True):
                take_walk(system, walk, own, rows, steps, state, summary)

        self.run(eta, task)
        return out[:, ::2].reshape(-1, len(eta)), out[:, 1::2].reshape(-1, len(eta))

    def initial_objective(self) -> SumOverObservations:
        """The pseudo-likelihood with the constraints ignored, which is good enough to start."""
        if not self.has_fixed_count:
            return super().initial_objective()
        if self._is_sparse:
            raise Unsupported("it has too many node effects for an initial estimate")
        sites, weights = self.initial_strata()
        return _WithIntercept(*self.changes(self.data, [sites]), weights)

    def check_estimable(self, penalized: bool) -> None:
        values = self.dyads.table[self.dyads.is_free]
        counts_ties = ((np.ptp(values, axis=0) == 0) & (values[0] != 0)).any()
        if self.has_fixed_count or self.unobserved or self.has_targets or not counts_ties:
            return
        degrees = row_degrees(self.data[0], self.dyads.n, self.dyads.is_directed)
        for rows in self.sides or [np.arange(self.dyads.n)]:
            for bounds in (self.space.lower, self.space.upper):
                if (degrees == bounds)[rows].all() and degrees.any():
                    raise NoEstimateError(
                        "Every node's degree is at its bound, so the number of ties is at its "
                        "extreme and its coefficient is infinite. Leave out the edges term, and "
                        "fix those degrees with the constraint degrees, odegrees or idegrees."
                    )

    @cached_property
    def held_constant(self) -> Array:
        """Marks the statistics that stay as observed while the network is shuffled."""
        if not self.has_fixed_count:
            return np.zeros(len(self.dependent), bool)
        chain = self.chain(self.no_parameters, self.data[0], Streams(0).new())
        draws, observed = self.new_summaries(20), self.observed[0]
        stays, rounding = np.ones(len(observed), bool), 1e-9 * (self.units + np.abs(observed))
        for _ in range(np.clip(10_000 // self.sweep_size, 1, 100)):
            chain.run(draws, 1)
            stays &= (np.abs(draws - observed) <= rounding).all(axis=0)
            if not stays.any():
                break
        # A statistic at its extreme may be too rare to move, and is dealt with as such.
        return stays & (self.extremes() == 0)

    @cached_property
    def _bounded_side(self) -> Array | None:
        """The side that has all the bounds, if any does. Its rows are then independent."""
        is_bounded = bounded_rows(self.space, self.dyads.n)
        for rows in self.sides:
            adds_nothing = not self.space.keeps_count or self.is_pinned[rows].all()
            if is_bounded[rows].sum() == is_bounded.sum() and adds_nothing and not self.unobserved:
                return rows
        return None

    @property
    def is_countable(self) -> bool:
        """Whether ``independent_log_partition`` is available. If not, see ``relaxed``."""
        return self._bounded_side is not None or not bounded_rows(self.space, self.dyads.n).any()

    @property
    def bridged(self) -> Array:
        return ~self.marking(self.dyads.is_tabled)

    def independent_log_partition(self, eta: Array, observation: int | None = None) -> float:
        if not self.is_countable:
            raise Unsupported("the networks that meet its constraints cannot be counted")
        dyads, ties = self.dyads, self.data[0]
        log_odds = dyads.table @ eta[~self.bridged]
        fixed = float(log_odds[dyads.classes.pair_of(ties[~dyads.are_free(ties)])].sum())
        fixed += float(eta @ self._empty)
        if self._bounded_side is None:
            return fixed + log_sum_by_network(dyads, log_odds, ties)
        return fixed + log_sum_by_row(dyads, self.space, log_odds, ties, self._bounded_side)

    def countable(self, parameters: Parameters, tol: float, seed: int) -> tuple[Family, Parameters]:
        if self.is_countable:
            return self, parameters
        if self.is_pinned.all():
            return FixedDegrees(self, Streams(Streams(seed).generator()).new(), tol), parameters
        return self.relaxed(), parameters.with_fixed_statistic(-np.inf)

    def relaxed(self) -> GraphFamily:
        """The family without its bounds on degree, and with a last statistic: by how much they
        are broken. With −inf on that it has this family's Z, and bridges can reach it.
        """
        space, n = self.space, self.dyads.n
        bounds = np.column_stack([space.lower, space.upper]).astype(float)
        lacking = np.bincount(np.resize(space.network_of, len(bounds)), space.lower)[:, None]
        excess = Dependent(["excess"], _excess_change, table=bounds, empty=lacking)
        opened = space._replace(
            lower=np.zeros_like(space.lower),
            upper=np.full_like(space.upper, n),
            keeps_count=self.has_fixed_count,
        )
        relaxed = family_on(opened, [*self.blocks, excess], self.dyads, self.data, self.unobserved)
        relaxed.extra_shares = self.move_shares(self.no_parameters)
        relaxed.bounded = self
        if self.taper is not None:
            relaxed.taper = Taper(np.r_[self.taper.strengths, 0.0], np.r_[self.taper.centre, 0.0])
        return relaxed


class FixedDegrees(ConstrainedFamily):
    """The family for one estimate of log Z, whose reference has the Monte Carlo error ``mcse``."""

    def __init__(self, family: ConstrainedFamily, stream: Array, tol: float) -> None:
        super().__init__(family.space, family.blocks, family.dyads, family.data, family.unobserved)
        self.stream, self.tol, self.mcse, self.taper = stream, tol, 0.0, family.taper

    @property
    def reference_mcse(self) -> float:
        return self.mcse

    def initial_objective(self) -> SumOverObservations:
        # Bridges then start from equal odds, where the weights vary least.
        raise Unsupported("this model needs no initial estimate")

    def independent_log_partition(self, eta: Array, observation: int | None = None) -> float:
        by_pair = self.dyads.table @ eta[~self.bridged]
        choosers = self.sides[0] if self.sides else np.arange(self.dyads.n)
        found = log_sum_with_degrees(
            self.dyads, by_pair, self.data[0], choosers, self.stream, self.tol
        )
        self.mcse = found.mcse
        return float(eta @ self._empty) + found.value


def _excess_change(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    for node, side in ((tail, OUT), (head, IN)):
        row, before = node + side * net.inward, degree(net, node, side)
        out[0] += 1.0 * (before >= settings.table[row, 1]) - (before < settings.table[row, 0])


class _WithIntercept(Logistic):
    """A logistic regression with an intercept profiled out, since the number of ties is given."""

    def __init__(self, changes: Array, outcomes: Array, weights: Array) -> None:
        super().__init__(Design(changes), outcomes, weights, np.array([0, len(weights)]))
        self._changes, self._outcomes = changes, outcomes

    def _log_odds(self, eta: Array) -> Array:
        log_odds = self.rows.dot(eta)
        return log_odds + tilt(log_odds, self.weights, float(self.weights @ self._outcomes))

    def _centred(self, chances: Array) -> tuple[Array, Array]:
        variances = self.weights * chances * (1.0 - chances)
        changes = self._changes - self._changes[np.argmax(variances)]
        return changes - variances @ changes / max(variances.sum(), 1e-300), variances

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        log_odds = self._log_odds(eta)
        value = -self.weights @ np.logaddexp(0.0, -self.signs * log_odds)
        residuals = self.weights * self.signs * expit(-self.signs * log_odds)
        return float(value), residuals @ self._centred(expit(log_odds))[0]

    def information(self, eta: Array) -> Array:
        changes, variances = self._centred(expit(self._log_odds(eta)))
        return changes.T * variances @ changes

    def scores(self, eta: Array) -> Array:
        return self.evaluate(eta)[1][None]
