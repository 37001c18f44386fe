"""All of a valued model that does not depend on the free dyads' counts."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from unnormstat._jit.decorators import address_of
from unnormstat.core.arrays import Array
from unnormstat.ergm.effects.dyads import Dyads
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.graph.ties import layer, layers_of, no_ties
from unnormstat.ergm.samplers.term_table import term_table
from unnormstat.ergm.terms.base import Dependent, Dyadic
from unnormstat.ergm.terms.bound import BoundTerm
from unnormstat.ergm.terms.counts import Counts, Valued
from unnormstat.ergm.terms.forms import places_in
from unnormstat.ergm.terms.transforms import NONZERO, ReferenceMeasure, Transform
from unnormstat.ergm.valued.system import Dependence, Independent, ValuedSystem, fill
from unnormstat.mcmc.discrete.family import NO_SITES

_TABULATED_COUNTS = 128
_MAX_OPTIONS = 4


class CountDesign:
    def __init__(
        self,
        network: Network,
        terms: Sequence[BoundTerm],
        reference: ReferenceMeasure,
        every: Array,
        fixed_counts: Array,
    ) -> None:
        """``fixed_counts`` runs beside ``every`` dyad, and is NaN at the free ones."""
        self.reference, self.is_directed = reference, network.is_directed
        self.every, self.is_free = every, np.isnan(fixed_counts)
        #: The dyad of each site.
        self.dyads = every[self.is_free]
        #: The count of every dyad when every site is off.
        self.background = np.where(self.is_free, reference.lowest, fixed_counts)
        self.network_of, self.sizes = network.network_of, np.bincount(network.network_of)
        ranks = np.argsort(np.argsort(self.network_of, kind="stable"))
        #: Each node's place in its own network.
        self.place = ranks - (np.cumsum(self.sizes) - self.sizes)[self.network_of]

        blocks = [term.block for term in terms]
        starts = np.cumsum([0, *(len(block.names) for block in blocks)]).tolist()
        self.width = starts[-1]
        #: The dependent terms by their first column: those of counts, and the binary ones.
        self.valued: dict[int, Valued] = {}
        self.binary: dict[int, Dependent] = {}
        self._ranges: list[Transform] = []
        transforms: dict[int, Transform] = {}
        for start, term, block in zip(starts[:-1], terms, blocks, strict=True):
            if isinstance(block, Valued):
                self.valued[start] = block
            elif isinstance(block, Dependent):
                self.binary[start] = block
                self._ranges.append(term.transforms[0])
            else:
                transforms |= dict(enumerate(term.transforms, start))
        self.dependent = ~np.isin(np.arange(self.width), list(transforms))
        self.transforms = list(dict.fromkeys(transforms.values()))
        #: For each dyad-independent statistic's column, its place in ``transforms``.
        self.transform_of = np.full(self.width, -1)
        self.transform_of[~self.dependent] = [self.transforms.index(t) for t in transforms.values()]

        dyads = Dyads(network, [block for block in blocks if isinstance(block, Dyadic)])
        self.units = np.ones(self.width)
        self.units[~self.dependent] = dyads.units
        found, columns = dyads.values_at(every), np.flatnonzero(~self.dependent)
        entries = found.data, columns[found.indices], found.indptr
        covariates = sparse.csr_array(entries, (len(every), self.width))
        #: A row for each site.
        self.covariates = covariates[self.is_free]
        self._independent_empty = np.zeros(self.width)
        for k, transform in enumerate(self.transforms):
            is_own = self.transform_of == k
            self._independent_empty[is_own] = (transform.of(self.background) @ covariates)[is_own]
        #: Sites of one group have the same covariates.
        self.groups = dyads.classes.pair_of(self.dyads)
        self.are_groups_exact = bool(dyads.is_tabled.all())

    def __getstate__(self) -> dict[str, Any]:
        # The addresses of compiled terms mean nothing in another process.
        return {name: x for name, x in vars(self).items() if name != "_empty"}

    @property
    def dependents(self) -> dict[int, Dependent]:
        return {**self.valued, **self.binary}

    def slopes(self, eta: Array) -> Array:
        """For each site, the coefficient of each transform."""
        is_own = self.transform_of[:, None] == np.arange(len(self.transforms))
        return np.ascontiguousarray(self.covariates @ np.where(is_own, eta[:, None], 0.0))

    def counts(self, state: Array) -> Array:
        """Of ``every`` dyad, fixed ones included."""
        counts = self.background.copy()
        counts[self.is_free] += state
        return counts

    @cached_property
    def reverses(self) -> Array:
        """For each site of a directed network, where the opposite dyad is in ``every``."""
        tails, heads = nodes_of(self.dyads)
        return places_in(self.every, site_of(heads, tails))

    def empty_summary(self) -> Array:
        return self._empty.summary

    def system(self, eta: Array, free: Array, scale: float) -> ValuedSystem:
        """A new system with every site off."""
        empty = self._empty
        # Fixed dyads, and a lowest count above zero, are ties even then.
        layers = copy.deepcopy(empty.layers)
        counts = empty.counts._replace(
            net=layer(layers, 0).net,
            values=empty.counts.values.copy(),
            totals=empty.counts.totals.copy(),
        )
        return empty._replace(
            x=empty.x.copy(),
            summary=empty.summary.copy(),
            free=free,
            weights=empty.weights.copy(),
            counts=counts,
            layers=layers,
            scale=scale,
            eta=np.array(eta, float),
            slopes=self.slopes(eta),
            change=empty.change.copy(),
        )

    @cached_property
    def _empty(self) -> ValuedSystem:
        n, size, (tails, heads) = len(self.place), int(self.sizes.max()), nodes_of(self.dyads)
        ranges = list(dict.fromkeys([NONZERO, *self._ranges]))
        layers = layers_of(no_ties(n, self.is_directed, len(self.every)), len(ranges))
        counts = Counts(
            net=layer(layers, 0).net,
            values=np.zeros((n, size)),
            place=self.place,
            network_of=self.network_of,
            sizes=self.sizes,
            totals=np.zeros((len(self.sizes), 2)),
        )
        site_at = np.full((n, size), -1)
        site_at[tails, self.place[heads]] = np.arange(len(tails))
        summary = self._independent_empty.copy()
        for start, block in self.binary.items():
            by_network = np.full((len(self.sizes), len(block.names)), block.empty)
            summary[start : start + len(block.names)] = by_network.sum(axis=0)
        system = ValuedSystem(
            x=np.zeros(len(self.dyads), np.int64),
            summary=summary,
            free=NO_SITES,
            weights=np.zeros(self.reference.n_levels),
            counts=counts,
            layers=layers,
            dyads=self.dyads,
            site_at=site_at,
            lowest=self.reference.lowest,
            n_levels=self.reference.n_levels,
            scale=1.0,
            independent=self._independent(),
            dependence=self._dependence(counts, ranges),
            eta=np.zeros(self.width),
            slopes=self.slopes(np.zeros(self.width)),
            change=np.zeros(self.dependent.sum()),
        )
        if (is_tie := self.background > 0).any():
            fill(system, self.every[is_tie], self.background[is_tie])
        return system

    def _independent(self) -> Independent:
        low = np.arange(min(self.reference.highest + 1, _TABULATED_COUNTS))
        tabulated = np.empty((len(low), len(self.transforms)))
        for k, transform in enumerate(self.transforms):
            tabulated[:, k] = transform.of(low)
        return Independent(
            transforms=np.array(self.transforms, float).reshape(-1, 3),
            tabulated=tabulated,
            starts=self.covariates.indptr.astype(np.int64),
            columns=self.covariates.indices.astype(np.int64),
            covariates=self.covariates.data,
            transform_of=self.transform_of,
        )

    def _dependence(self, counts: Counts, ranges: list[Transform]) -> Dependence:
        options = np.zeros((len(self.valued), _MAX_OPTIONS), np.int64)
        for row, block in zip(options, self.valued.values(), strict=True):
            row[: len(block.options)] = block.options
        examples = counts, 0, 1, 0.0, np.zeros(1, np.int64), np.zeros(1)
        addresses = [address_of(block.change, *examples) for block in self.valued.values()]
        columns = [start + k for start, b in self.dependents.items() for k in range(len(b.names))]
        return Dependence(
            addresses=np.array(addresses, np.int64),
            options=options,
            binary=term_table(list(self.binary.values()), len(self.place)),
            layer_of=np.array([ranges.index(own) for own in self._ranges], np.int64),
            ranges=np.array([(own.a, own.b) for own in ranges]),
            columns=np.array(columns, np.int64),
        )
