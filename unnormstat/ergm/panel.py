"""The exact likelihood of a series with unobserved dyads in networks that others follow.

A transition's Z depends on the network before it, so such dyads cannot be summed over as those of
the last network are. But if a tie depends only on its own pair of nodes, now and one step earlier,
each pair is a hidden Markov chain. The forward algorithm then gives the likelihood, and the
identity of Louis (1982) gives the observed information.

A *unit* is a dyad, or both dyads of a pair if they depend on each other, and its *state* has a bit
for each. A *step* is a unit in one transition. A *spell* is a unit's steps from a state that is
known up to the next such state, or to its last step.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import log_softmax, logsumexp

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted, silenced
from unnormstat.core.family import Exact, Family, States, Unsupported
from unnormstat.core.objectives import Objective
from unnormstat.core.run import Run
from unnormstat.ergm.family import GraphFamily
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.spec import NetworkCoding, assemble, transferred
from unnormstat.mcmc.discrete.family import NO_SITES, Deferred
from unnormstat.spec import Spec

C = TypeVar("C", bound=NetworkCoding[Any])

MAX_DYADS, MAX_CELLS = 4_000_000, 2**26
# Stands in for log 0, and unlike -inf can be subtracted from itself.
_NEVER = -1e30
# Half of what stands in for one step of a statistic whose coefficient is infinite.
_IMPOSSIBLE = 500.0


@dataclass(frozen=True)
class Spells(Objective):
    """The log-likelihood of independent spells, which are listed from the longest down."""

    #: By kind of step, earlier state and later state: T, less its value with no later tie.
    tables: Array
    #: By kind of step, the later states that the constraints allow.
    is_feasible: Array
    #: For each step, its kind and the later states that agree with what was observed.
    kinds: Array
    agrees: Array
    #: The spells' first steps, then the second steps of those that have one, and so on.
    levels: list[Array]
    #: For each spell, the state that it starts from and the number of spells that it stands for.
    starts: Array
    weights: Array

    def _log_chances(self, eta: Array) -> Array:
        energies = np.where(self.is_feasible[:, None], self.tables @ eta, _NEVER)
        return np.asarray(log_softmax(energies, axis=2))

    def _forward(self, eta: Array) -> Iterator[tuple[Array, Array, Array]]:
        """For each level's steps, given all that was observed before them: the log chance of
        each later state; of each earlier and later state with the step's own observation; and of
        that observation.
        """
        log_chances, states = self._log_chances(eta), np.arange(self.agrees.shape[1])
        before = np.where(self.starts[:, None] == states, 0.0, _NEVER)
        for steps in self.levels:
            ahead = before[: len(steps), :, None] + log_chances[self.kinds[steps]]
            joint = np.where(self.agrees[steps, None], ahead, _NEVER)
            later = logsumexp(joint, axis=1)
            seen = logsumexp(later, axis=1)
            yield logsumexp(ahead, axis=1), joint, seen
            before = later - seen[:, None]

    def _smoothed(self, eta: Array) -> tuple[float, list[Array], list[Array]]:
        """The value; and by level, the chances of the earlier state given the later one and the
        past, and those of both states given everything, times the spell's weight.
        """
        value, backward, both = 0.0, list[Array](), list[Array]()
        after = np.empty((0, self.agrees.shape[1]))
        for _, joint, seen in reversed(list(self._forward(eta))):
            weights, later = self.weights[: len(seen)], logsumexp(joint, axis=1)
            value += float(weights @ seen)
            shares = weights[:, None] * np.exp(later - seen[:, None])
            shares[: len(after)] = after
            backward.insert(0, np.exp(joint - later[:, None]))
            both.insert(0, backward[0] * shares[:, None])
            after = both[0].sum(axis=2)
        return value, backward, both

    def _scores(self, eta: Array, both: list[Array]) -> tuple[Array, Array, Array]:
        """By kind and states: the step's score, its chance, and how often it is expected."""
        chances, counts = np.exp(self._log_chances(eta)), np.zeros(self.tables.shape[:3])
        for steps, shares in zip(self.levels, both, strict=True):
            np.add.at(counts, self.kinds[steps], shares)
        means = np.einsum("kab,kabp->kap", chances, self.tables)
        return self.tables - means[:, :, None], chances, counts

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        value, _, both = self._smoothed(eta)
        scores, _, counts = self._scores(eta, both)
        return value, np.tensordot(counts, scores, 3)

    def information(self, eta: Array) -> Array:
        """That of the complete data, less the variance of their score given what was observed."""
        _, backward, both = self._smoothed(eta)
        scores, chances, counts = self._scores(eta, both)
        excess = counts.sum(axis=2, keepdims=True) * chances - counts
        information = np.tensordot(scores * excess[..., None], scores, ((0, 1, 2), (0, 1, 2)))
        # The mean of a spell's score so far, given its current state.
        so_far = np.zeros((*self.agrees[self.levels[0]].shape, len(eta)))
        totals = np.zeros((len(self.weights), len(eta)))
        for steps, back, shares in zip(self.levels, backward, both, strict=True):
            own, so_far = scores[self.kinds[steps]], so_far[: len(steps)]
            added = np.einsum("nab,nabp->nap", shares, own)
            across = np.tensordot(so_far, added, ((0, 1), (0, 1)))
            information -= across + across.T
            totals[: len(steps)] += added.sum(axis=1)
            so_far = np.einsum("nab,nabp->nbp", back, so_far[:, :, None] + own)
        return np.asarray(information + totals.T / self.weights @ totals)

    def is_ruled_out(self, eta: Array) -> bool:
        """Whether an infinite coefficient leaves some observation no chance."""
        return any(seen.min() < -_IMPOSSIBLE for *_, seen in self._forward(eta))

    def forecasts(self, eta: Array) -> Array:
        """For each step, the log chance of each later state given the earlier observations."""
        found = np.zeros(self.agrees.shape)
        for steps, (ahead, *_) in zip(self.levels, self._forward(eta), strict=True):
            found[steps] = ahead
        return found

    def completions(self, eta: Array, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """Without end, each step's earlier and later state, drawn given all that was observed."""
        joints = [joint for _, joint, _ in self._forward(eta)]

        def drawn(log_weights: Array) -> Array:
            return np.asarray(np.argmax(log_weights + rng.gumbel(size=log_weights.shape), axis=1))

        while True:
            earlier, later = np.zeros((2, len(self.kinds)), np.int64)
            following = NO_SITES
            for steps, joint in zip(self.levels[::-1], joints[::-1], strict=True):
                ending = drawn(logsumexp(joint[len(following) :], axis=1))
                later[steps] = np.r_[following, ending]
                earlier[steps] = following = drawn(joint[np.arange(len(steps)), :, later[steps]])
            yield earlier, later

    def only(self, spells: Array, weights: Array) -> "Spells":
        levels = [steps[spells[spells < len(steps)]] for steps in self.levels]
        levels = [steps for steps in levels if len(steps)]
        return replace(self, levels=levels, starts=self.starts[spells], weights=weights)

    def merged(self) -> "Spells":
        """One spell for all that are alike."""
        size = 2 ** self.agrees.shape[1]
        codes = 1 + self.kinds * size + _as_number(self.agrees)
        alike = self.starts
        for steps in self.levels:
            own = np.pad(codes[steps], (0, len(alike) - len(steps)))
            alike = pd.factorize(alike * (codes.max() + 1) + own)[0]
        _, first, counts = np.unique(alike, return_index=True, return_counts=True)
        return self.only(first, counts.astype(float))


def _as_number(bits: Array) -> Array:
    return np.asarray(bits @ 2 ** np.arange(bits.shape[1]))


def _as_bits(states: Array, width: int) -> Array:
    return np.asarray(states[:, None] >> np.arange(width) & 1, bool)


@dataclass(frozen=True)
class Panel:
    """A series as spells."""

    #: The dyads of each step.
    sites: Array
    spells: Spells
    #: Dyads that follow an unobserved state which the model says nothing about, as it says nothing
    #: about the first network. Like that network, they are conditioned on.
    left_out: Array

    def dyads_on(self, states: Array) -> Array:
        return np.sort(self.sites[_as_bits(states, self.sites.shape[1])])


def _on(spec: Spec[Any, C], network: Network) -> Spec[Any, C]:
    """The model on the same nodes, with other ties."""
    coding = replace(spec.coding, network=network)
    if coding.log.basis.is_for_new_data:
        return transferred(spec, coding)
    with silenced():
        return assemble(coding)


def over_gaps(spec: Spec[Any, C], depth: int) -> Spec[Any, C]:
    """From the model that takes each unobserved earlier dyad for a non-tie, the one that sums
    over its values. The formula looks ``depth`` networks back.
    """
    network = spec.coding.network
    if not depth or not len(network.hidden):
        return spec

    def family_after(earlier: Array) -> Any:
        return _on(spec, network.having(earlier={1: earlier})).family

    try:
        if depth > 1:
            raise Unsupported(f"the formula has a lag of {depth}")
        if spec.family.taper is not None:
            raise Unsupported("the model is tapered")
        panel = _read_panel(network, spec.family, family_after)
    except Unsupported as reason:
        pairs = quoted(next(own for own in network.pairs_by_network(network.hidden) if own)[:3])
        raise DataError(
            f"Networks before the last have {len(network.hidden):,} unobserved dyads, such as "
            f"{pairs}. They cannot be summed over, because {reason}. Fill them in, or remove the "
            "nodes that were not observed from those networks."
        ) from None
    if len(panel.left_out):
        spec = _on(spec, network.leaving_out(panel.left_out))
    if len(panel.spells.levels) == 1:
        return spec
    return replace(spec, family=PanelFamily(spec.family, panel))


def plain(spec: Spec[Any, C]) -> Spec[GraphFamily, C]:
    """The model before ``over_gaps``, for whatever only describes the data."""
    is_panel = isinstance(spec.family, PanelFamily)
    return replace(spec, family=spec.family.plain) if is_panel else spec


def completions(
    spec: Spec["PanelFamily", C], eta: Array, rng: np.random.Generator
) -> Iterator[Spec[GraphFamily, C]]:
    """Without end, the model of the series with its gaps drawn given all that was observed."""
    network, panel = spec.coding.network, spec.family.panel
    before, after = (np.setdiff1d(x, panel.sites) for x in (network.earlier[1], network.ties))
    for earlier, later in panel.spells.completions(eta, rng):
        filled = network.having(
            earlier={1: np.union1d(before, panel.dyads_on(earlier))},
            ties=np.union1d(after, panel.dyads_on(later)),
            unobserved=NO_SITES,
            hidden=np.setdiff1d(network.hidden, panel.sites),
        )
        yield _on(spec, filled)


def _read_panel(
    network: Network, family: GraphFamily, family_after: Callable[[Array], GraphFamily]
) -> Panel:
    """``family_after`` gives the model had other dyads been tied before each transition."""
    earlier, hidden = network.earlier[1], network.hidden
    if family.is_constrained or not all(block.is_reciprocal for block in family.dependents):
        raise Unsupported(
            "ties depend on other pairs of nodes, as they do not with only dyad-independent terms "
            "and mutual"
        )
    if family.n_sites > MAX_DYADS:
        raise Unsupported(f"there are over {MAX_DYADS:,} dyads")
    names = pd.factorize(np.fromiter(network.own_labels, object))[0]
    sites = _units(network, names, family, family_after)
    is_hidden = np.asarray(np.isin(sites, hidden).any(axis=1))
    steps, levels = _levels(network, names, sites, is_hidden)
    left_out, sites = np.delete(sites, steps, axis=0).ravel(), sites[steps]
    is_free, is_tie = family.dyads.are_free(sites.ravel()), np.isin(sites, family.data[0])
    is_open = np.isin(sites, family.unobserved.get(0, NO_SITES))
    if (is_open | ~is_free.reshape(sites.shape)).all():
        raise DataError(
            "No dyad is observed in two networks of the series, so nothing is known of change."
        )
    states = _as_bits(np.arange(2 ** sites.shape[1]), sites.shape[1])
    is_same = states == is_tie[:, None]
    is_feasible = (is_same | is_free.reshape(sites.shape)[:, None]).all(axis=2)

    rows = []
    for state in states:
        other = family_after(np.sort(sites[:, state], axis=None))
        if not np.array_equal(other.dyads.are_free(sites.ravel()), is_free):
            raise Unsupported("the constraints depend on the earlier network")
        rows += _statistics_by_state(other, sites)
    table = sparse.hstack([*rows, sparse.csr_array(is_feasible * 1.0)], format="csr")
    kinds, first = _distinct_rows(table)
    if len(first) * table.shape[1] > MAX_CELLS:
        raise Unsupported("too many dyads have statistics of their own")
    tables = table[first].toarray()[:, : -len(states)]
    spells = Spells(
        tables=tables.reshape(len(first), len(states), len(states), -1),
        is_feasible=is_feasible[first],
        kinds=kinds,
        agrees=(is_same | is_open[:, None]).all(axis=2),
        levels=levels,
        starts=_as_number(np.isin(sites[levels[0]], earlier)),
        weights=np.ones(len(levels[0])),
    )
    return Panel(sites, spells, np.sort(left_out[family.dyads.are_free(left_out)]))


def _units(
    network: Network,
    names: Array,
    family: GraphFamily,
    family_after: Callable[[Array], GraphFamily],
) -> Array:
    """A row of sites for each step. A pair's two dyads have the same order in each transition."""
    free = family.all_sites()
    if not network.is_directed:
        return free[:, None]
    tails, heads = nodes_of(free)
    there = np.unique(np.where(names[tails] < names[heads], free, site_of(heads, tails)))
    pairs = np.column_stack([there, site_of(*nodes_of(there)[::-1])])
    if family.dependents:
        return pairs
    alone = family_after(NO_SITES)
    for own, reverse in (pairs.T, pairs.T[::-1]):
        answered = family_after(np.sort(reverse)).sparse_changes(NO_SITES, own)
        if (answered != alone.sparse_changes(NO_SITES, own)).nnz:
            return pairs
    return free[:, None]


def _levels(
    network: Network, names: Array, sites: Array, is_hidden: Array
) -> tuple[Array, list[Array]]:
    """The steps that belong to a spell, and the ``Spells.levels`` among them."""
    tails, heads = nodes_of(sites[:, 0])
    ends = names[np.array([tails, heads])]
    units = site_of(*(ends if network.is_directed else np.sort(ends, axis=0)))
    order = np.lexsort((network.network_of[tails], units))
    units, times, is_hidden = units[order], network.network_of[tails[order]], is_hidden[order]
    goes_on = is_hidden & np.r_[False, (np.diff(units) == 0) & (np.diff(times) == 1)]
    firsts = np.flatnonzero(~goes_on)
    lengths = np.diff(firsts, append=len(order))[~is_hidden[firsts]]
    by_length = np.argsort(-lengths, kind="stable")
    firsts, lengths = firsts[~is_hidden[firsts]][by_length], lengths[by_length]
    levels = [order[firsts[lengths > k] + k] for k in range(lengths.max(initial=1))]
    steps = np.sort(np.concatenate(levels))
    return steps, [np.searchsorted(steps, level) for level in levels]


def _statistics_by_state(family: GraphFamily, sites: Array) -> list[sparse.csr_array]:
    there = np.ascontiguousarray(sites[:, 0])
    one_way = family.sparse_changes(NO_SITES, there)
    rows = [sparse.csr_array(one_way.shape), one_way]
    if sites.shape[1] == 1:
        return rows
    back = np.ascontiguousarray(sites[:, 1])
    answering = family.sparse_changes(np.sort(there), back)
    return [*rows, family.sparse_changes(NO_SITES, back), one_way + answering]


def _distinct_rows(table: sparse.csr_array) -> tuple[Array, Array]:
    """A number for each row that equal rows share, and the first row to have each number."""
    scales = abs(table).max(axis=0).toarray().ravel()
    weights = np.random.default_rng(0).normal(size=(2, len(scales))) / np.where(scales, scales, 1)
    kinds = pd.factorize(table @ weights[0] + 1j * (table @ weights[1]))[0]
    return kinds, np.unique(kinds, return_index=True)[1]


def refuse(what: str) -> NoReturn:
    raise ValueError(
        f"{what} is not available where a network with unobserved dyads is followed by another. "
        "Such a series has method='mle' with the default cov_type, llf, profile intervals, "
        "logpdf, predict, gof and simulate. For the rest, remove the nodes that were not observed "
        "from that network."
    )


class PanelFamily(Family):
    """The transitions of such a series. Estimators get its likelihood, and no chains."""

    has_fixed_count = is_constrained = False

    def __init__(self, plain: GraphFamily, panel: Panel) -> None:
        """``plain`` takes each unobserved earlier dyad for a non-tie, and serves to describe."""
        self.plain, self.panel, self.data = plain, panel, plain.data
        self.unobserved = {0: plain.unobserved.get(0, NO_SITES)}
        self.dyads, self.dependents, self.space = plain.dyads, plain.dependents, plain.space
        self.n_sites, self.sweep_size = plain.n_sites, plain.sweep_size
        # Once the hidden states are summed over, every statistic ties a unit's steps together.
        self.dependent = np.ones(len(plain.dependent), bool)

    @cached_property
    def _spells(self) -> Spells:
        return self.panel.spells.merged()

    def exact_likelihood(self) -> Any:
        return self._spells

    def exact(self) -> Exact:
        return Exact(Deferred(lambda: refuse("log Z")), cost=0.0)

    def initial_objective(self) -> Objective:
        """The spells that were observed in full, whose likelihood is concave."""
        spells = self._spells
        is_whole = spells.agrees[spells.levels[0]].sum(axis=1) == 1
        if not is_whole.any():
            raise Unsupported("no step was observed in full")
        return spells.only(np.flatnonzero(is_whole), spells.weights[is_whole])

    def independent_log_partition(self, eta: Array, observation: int | None = None) -> float:
        """At η = 0, where the earlier networks do not matter."""
        return self.plain.independent_log_partition(eta, observation)

    def rules_out(self, eta: Array) -> bool:
        return self._spells.is_ruled_out(eta)

    def chances(self, eta: Array) -> Array:
        """Of a tie at each site, given what was observed before, and beside it in its network."""
        sites, spells = self.panel.sites, self.panel.spells
        forecasts, states = spells.forecasts(eta), np.arange(spells.agrees.shape[1])
        found = np.empty(sites.shape)
        for k in range(sites.shape[1]):
            logs = np.where(spells.agrees | spells.agrees[:, states ^ 1 << k], forecasts, _NEVER)
            is_on = _as_bits(states, sites.shape[1])[:, k]
            found[:, k] = np.exp(logsumexp(logs[:, is_on], axis=1) - logsumexp(logs, axis=1))
        order = np.argsort(sites, axis=None)
        return found.ravel()[order[np.searchsorted(sites.ravel()[order], self.all_sites())]]

    def all_sites(self) -> Array:
        return self.plain.all_sites()

    def summarize(self, states: States) -> Array:
        return self.plain.summarize(states)

    @property
    def n_replicates(self) -> int:
        return self.plain.n_replicates

    def require_single_flips(self) -> NoReturn:
        raise Unsupported("a network with unobserved dyads is followed by another")

    def pseudo_likelihood(self, *arguments: Any) -> NoReturn:
        self.require_single_flips()

    def replicate_scores(self, eta: Array, run: Run) -> NoReturn:
        refuse("A sandwich")

    def chain(self, *arguments: Any, **options: Any) -> NoReturn:
        refuse("Sampling by Markov chains")

    def with_data(self, data: States, unobserved: dict[int, Array]) -> NoReturn:
        refuse("A draw of each transition, as data,")
