"""The dyads of a network: which are free, and their dyad-independent statistics.

An ordinary model holds all these statistics in a table with a row for each class pair. When
that would be large, it keeps only what their ``DyadForm`` has by class: listed dyads leave it, and
then the parts by node that tell the most nodes apart.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse, stats
from scipy.special import expit, logit

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError
from unnormstat.ergm.effects.classes import MAX_PAIRS, Classes, PairIndex, Pairing, classes_of
from unnormstat.ergm.effects.steps import DyadOdds, Effects, Untabled, alias_table
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.terms.base import Dyadic
from unnormstat.ergm.terms.forms import (
    AtEnds,
    ByClass,
    ByNode,
    Difference,
    Part,
    distinct,
    places_in,
    placing,
    smallest_sizes,
)

# Enough for 10,000 undirected nodes that all differ, with four dyad-independent statistics.
MAX_TABLE_CELLS = 650_000_000
_SMALL_TABLE_CELLS = 2_000_000
# To guide proposals, untabled attributes are cut into bins that make up to this many class pairs.
_BINNED_PAIRS, _MAX_BINS, _PROBES = 20_000, 32, 8
# Bins are only a guide, so this share of proposals ignores them.
_UNGUIDED = 0.1


class Dyads:
    def __init__(
        self, network: Network, blocks: Sequence[Dyadic], fixing: Sequence[Dyadic] = ()
    ) -> None:
        """Dyads are fixed wherever one of ``fixing`` has a value other than zero."""
        self.n, self.is_directed = network.n, network.is_directed
        self.nodes = Pairing(network.network_of, network.is_second, network.is_directed)
        starts = np.cumsum([0, *(len(block.names) for block in blocks)])
        held = _divide(self.nodes, blocks, fixing)
        #: Marks the statistics that are wholly in ``table``.
        self.is_tabled = np.repeat(np.array([x.is_whole for x in held], bool), np.diff(starts))
        places = [np.arange(*ends) for ends in pairwise(starts)]
        by_node = [
            part.mapped(placing(own, self.width))
            for own, x in zip(places, held, strict=True)
            for part in x.by_node
        ]

        attributes = [*_table_attributes(held), *_attributes(fixing)]
        self.classes = Classes(self.nodes, attributes)
        #: Classes within which only listed dyads differ. They are ``classes`` in an ordinary model.
        self.finest = self.classes
        if by_node:
            self.finest = Classes(self.nodes, [*attributes, *_attributes(by_node)])
            bins = _bins(network, by_node, self.classes.n_pairs)
            self.classes = Classes(self.nodes, [*attributes, *bins])
        # The whole statistics come first, and then those that have other parts too.
        tabled = sorted(
            (k for k, x in enumerate(held) if x.tabled), key=lambda k: not held[k].is_whole
        )
        self._columns = np.concatenate([np.zeros(0, np.int64), *(places[k] for k in tabled)])
        scales = [[part.scale] for part in by_node if part.scale]
        cells = self._tabulate([*(held[k].tabled for k in tabled), *scales], fixing)
        self._cells, scaling = map(np.ascontiguousarray, np.hsplit(cells, [len(self._columns)]))
        self.forms = UntabledParts(by_node, scaling, self.classes, self.width)
        self._list_exceptions(blocks, places, [x.listed for x in held])

    @property
    def table(self) -> Array:
        """A row for each class pair, of the statistics that are ``is_tabled``."""
        return self._cells[:, : self.is_tabled.sum()]

    def _list_exceptions(
        self, blocks: Sequence[Dyadic], places: list[Array], listed: list[Array]
    ) -> None:
        every = self._dyads_among(np.concatenate([np.zeros(0, np.int64), *listed]))
        values, extra = (sparse.csr_array((len(every), self.width)) for _ in range(2))
        for block, own, sites in zip(blocks, places, listed, strict=True):
            if len(sites := self._dyads_among(sites)):
                down, across = (
                    placing(np.searchsorted(every, sites), len(every)).T,
                    placing(own, self.width),
                )
                rows = block.sparse_rows(sites)
                values += down @ rows @ across
                extra += down @ (rows - self._usual_at(sites)[:, own]) @ across
        self.forms.list_dyads(every, extra)
        self._listed_units, self._listed_signs = smallest_sizes(values), signs_in(values)

    def _dyads_among(self, sites: Array) -> Array:
        """The distinct sites that are dyads, each only once even if undirected."""
        tails, heads = nodes_of(sites := distinct(sites))
        return sites[(self.classes.pair_of(sites) >= 0) & (self.is_directed | (tails < heads))]

    def _tabulate(self, sums: Sequence[Sequence[Part]], fixing: Sequence[Dyadic]) -> Array:
        """The table of these sums of parts, side by side. It also counts the free dyads."""
        classes, width = self.classes, sum(parts[0].width for parts in sums)
        if _cells(classes, width) > MAX_TABLE_CELLS:
            raise DataError(
                f"The formula tells {len(classes):,} classes of nodes apart, which makes too large "
                "a table of dyads. Round or group the continuous attributes in interactions, "
                "operators, constraints and terms of your own."
            )
        table = np.zeros((classes.n_pairs, width))
        #: The number of free dyads in each class pair.
        self.counts = np.zeros(classes.n_pairs, np.int64)
        n_dyads = 0
        for pairs in classes.in_parts():
            self.counts[pairs] = classes.count(*classes.ends(pairs))
            n_dyads += self.counts[pairs].sum()
            pairs = pairs[self.counts[pairs] > 0]
            if not len(pairs):
                continue
            ends = nodes_of(classes.example(*classes.ends(pairs)))
            if sums:
                table[pairs] = np.hstack([sum(part(*ends) for part in parts) for parts in sums])
            for rule in fixing:
                self.counts[pairs] *= ~np.reshape(rule.values(*ends), (len(pairs), -1)).any(axis=1)
        self.is_free, self.are_all_free = self.counts > 0, bool(self.counts.sum() == n_dyads)
        return table

    @property
    def width(self) -> int:
        return len(self.is_tabled)

    @property
    def is_countable(self) -> bool:
        """Whether there are few enough different dyads to sum over them all."""
        return self.finest.n_held <= MAX_PAIRS

    @property
    def units(self) -> Array:
        """The smallest step of each statistic."""
        units = np.minimum(self.forms.units, self._listed_units)
        units[self._columns] = np.minimum(units[self._columns], smallest_sizes(self._cells))
        return np.where(np.isfinite(units), units, 1.0)

    @property
    def possible_signs(self) -> Array:
        """At least every sign that ``signs_in`` could find among the dyads."""
        signs = self.forms.signs | self._listed_signs
        signs[:, self._columns] |= signs_in(self._cells)
        return signs

    def are_free(self, sites: Array) -> Array:
        pairs = self.classes.pair_of(sites)
        return (pairs >= 0) & self.is_free[pairs]

    def tally(self, sites: Array) -> Array:
        """How many of these sites are free dyads of each class pair."""
        pairs = self.classes.pair_of(sites[self.are_free(sites)])
        return np.bincount(pairs, minlength=len(self.counts))

    def values_at(self, sites: Array) -> sparse.csr_array:
        """A row of all the statistics for each of these dyads."""
        values = self._usual_at(sites)
        return values + self.forms.extra_at(sites) if len(self.forms.listed) else values

    def _usual_at(self, sites: Array) -> sparse.csr_array:
        """As if no dyad were listed."""
        rows = sparse.csr_array(self._cells[self.classes.pair_of(sites)])
        if self.is_tabled.all():
            return rows
        entries = rows.data, self._columns[rows.indices], rows.indptr
        return sparse.csr_array(entries, (len(sites), self.width)) + self.forms.node_values_at(
            sites
        )

    def free_degrees(self) -> Array:
        """How many free dyads each node is in; if directed, as a tail and then as a head."""
        classes = self.classes
        ends = classes.ends(np.arange(classes.n_pairs))
        sides = np.array([np.bincount(end, self.counts, len(classes)) for end in ends])
        totals = sides if self.is_directed else sides.sum(axis=0, keepdims=True)
        return (totals // classes.sizes)[:, classes.of_node].ravel().astype(np.int64)

    @cached_property
    def free_sites(self) -> Array:
        singles = Classes(self.nodes, [np.arange(self.n)])
        if singles.n_held > MAX_PAIRS:
            raise DataError(f"This needs a list of every dyad, and {self.n:,} nodes have too many.")
        parts = []
        for pairs in singles.in_parts():
            first, second = singles.ends(pairs)
            sites = singles.example(first, second)[first != second]
            parts.append(sites[self.are_free(sites)])
        return np.sort(np.concatenate(parts), kind="stable")

    @cached_property
    def index(self) -> PairIndex:
        classes = self.classes
        layout = np.column_stack([classes.begin, classes.end, classes.offset])
        return PairIndex(classes.of_node, layout, self.is_free, self.is_directed)

    @cached_property
    def _spans(self) -> Array:
        starts, sizes = self.classes.starts, self.classes.sizes
        first, second = self.classes.ends(np.arange(len(self.counts)))
        spans = np.column_stack([starts[first], sizes[first], starts[second], sizes[second]])
        return spans.astype(np.int32)

    def effects(self, columns: Array) -> Effects:
        """For kernels, whose summary has these statistics in ``columns``."""
        return Effects(
            pairs=self.index,
            members=self.classes.members,
            spans=self._spans,
            table=self._cells,
            table_columns=columns[self._columns],
            has_untabled=not self.is_tabled.all(),
            untabled=self.forms.for_kernels(columns),
        )

    @cached_property
    def uniform_choice(self) -> Array:
        return alias_table(self.counts.astype(float))

    @cached_property
    def _probes(self) -> sparse.csr_array:
        """The untabled values of a few dyads of each free class pair, as if none were listed."""
        pairs = np.flatnonzero(self.is_free)
        each = int(np.clip(_PROBES * _BINNED_PAIRS // len(pairs), 1, _PROBES))
        sites = self.classes.sample(np.repeat(pairs, each), np.random.default_rng(0))
        return self.forms.node_values_at(sites)

    def typical_log_odds(self, eta: Array) -> Array:
        """For each class pair, the log-odds of its dyads: exactly so if all is in the table."""
        log_odds = self._cells @ eta[self._columns]
        if self.forms.is_by_node.any():
            probed = (self._probes @ eta).reshape(self.is_free.sum(), -1)
            chances = expit(log_odds[self.is_free, None] + probed).mean(axis=1)
            log_odds[self.is_free] = logit(chances.clip(1e-300, 1 - 1e-12))
        return log_odds

    def odds(self, eta: Array, columns: Array, shift: float = 0.0) -> DyadOdds:
        """Dyads are drawn about as often as they would be tied if ``shift`` were added to all the
        log-odds. ``eta`` is the whole model's, and has these statistics in ``columns``.
        """
        own, listed = eta[columns], self.forms.listed
        chances = expit(self.typical_log_odds(own) + shift)
        if self.forms.is_by_node.any():
            chances += _UNGUIDED * np.average(chances, weights=self.counts)
        if len(listed):
            chances *= 1 - self.tally(listed) / np.maximum(self.counts, 1)
        # The floor keeps a tie proposable where only the dependent terms make it likely.
        chances = np.maximum(chances, 1e-12)
        weights = self.counts * chances
        if len(listed):
            lacking = expit(self.values_at(listed) @ own + shift)
            lacking -= chances[self.classes.pair_of(listed)]
            extra = np.maximum(lacking, 0.0) * self.are_free(listed)
            chances, weights = np.r_[chances, extra], np.r_[weights, extra]
        return DyadOdds(
            eta=np.array(eta, float),
            by_pair=self._cells @ own[self._columns],
            choice=alias_table(weights),
            chances=chances / weights.sum(),
        )


def signs_in(values: Array | sparse.csr_array) -> Array:
    """Whether each column has a negative value, and whether it has a positive one."""
    return np.array([(values < 0).sum(axis=0), (values > 0).sum(axis=0)]) > 0


def _attributes(blocks: Sequence[Dyadic | Part]) -> list[Array]:
    return [attribute for block in blocks for attribute in block.attributes]


def _cells(classes: Classes, width: int) -> int:
    """The memory that a table takes, with its buffers, in numbers."""
    return classes.n_pairs * (width + 8)


class _Held(NamedTuple):
    """Where a block's values are."""

    tabled: Sequence[Part]
    by_node: Sequence[ByNode] = ()
    listed: Array = np.zeros(0, np.int64)

    @property
    def is_whole(self) -> bool:
        return bool(self.tabled) and not self.by_node and not len(self.listed)


def _table_attributes(held: Sequence[_Held]) -> list[Array]:
    scales = [part.scale for x in held for part in x.by_node if part.scale]
    return _attributes([*(part for x in held for part in x.tabled), *scales])


def _divide(nodes: Pairing, blocks: Sequence[Dyadic], fixing: Sequence[Dyadic]) -> list[_Held]:
    """Take from the table what tells the most nodes apart, until it is small."""
    held = [_Held([ByClass(b.values, b.attributes, len(b.names))]) for b in blocks]
    forms, n = [block.form for block in blocks], len(nodes.network_of)

    def is_small() -> bool:
        classes = Classes(nodes, [*_table_attributes(held), *_attributes(fixing)])
        width = sum(x.tabled[0].width for x in held if x.tabled)
        return _cells(classes, width) <= _SMALL_TABLE_CELLS

    if is_small():
        return held
    for k, form in enumerate(forms):
        held[k] = _Held(form.parts, (), form.listed)
    movable = [k for k, form in enumerate(forms) if form.by_node]
    for k in sorted(movable, key=lambda k: -classes_of(_attributes(forms[k].by_node), n).max()):
        if is_small():
            break
        by_class = [part for part in forms[k].parts if isinstance(part, ByClass)]
        held[k] = _Held(by_class, forms[k].by_node, forms[k].listed)
    return held


def _bins(network: Network, parts: Sequence[ByNode], n_pairs: int) -> list[Array]:
    """Coarse attributes, within whose levels these parts give the nodes much the same odds."""
    shapes = {id(part.shape): part for part in parts}
    scores = [score for part in shapes.values() for score in _scores(network, part)]
    count = min(int((_BINNED_PAIRS / n_pairs) ** (0.5 / len(scores))), _MAX_BINS)
    return [(stats.rankdata(score, "min") - 1) * count // network.n for score in scores]


def _scores(network: Network, part: ByNode) -> Sequence[Array]:
    """Numeric attributes themselves; for the levels of a factor, their mean degrees."""
    form = part.shape
    if not isinstance(form, AtEnds) or form.of_tail.shape[1] <= len(part.reads):
        return part.reads
    tails, heads = nodes_of(network.ties)
    ends = np.r_[tails if form.of_tail.nnz else [], heads if form.of_head.nnz else []]
    levels = classes_of(part.reads, network.n)
    sizes = np.bincount(levels)
    return [(np.bincount(levels[ends.astype(int)], minlength=len(sizes)) / sizes)[levels]]


# The statistics that are kept out of the table, gathered from the forms of their terms.


class UntabledParts:
    """Parts by node, and what listed dyads add to all else. Its columns are all the
    dyad-independent statistics.
    """

    def __init__(
        self, parts: Sequence[ByNode], scales: Array, classes: Classes, width: int
    ) -> None:
        """``scales`` has a row for each class pair, and a column for each part with a scale."""
        self.n, self.width, self._classes, self._scales = (
            len(classes.of_node),
            width,
            classes,
            scales,
        )
        self.units = np.full(width, np.inf)
        #: Whether each statistic may be negative in some part, and whether it may be positive.
        self.signs = np.zeros((2, width), bool)
        #: Marks the statistics that come from the attributes of a dyad's two nodes.
        self.is_by_node = np.zeros(width, bool)
        #: The dyads that are exceptions, in order.
        self.listed = np.zeros(0, np.int64)
        # A row for each listed dyad, and one of zeros for all the others.
        self._extra = sparse.csr_array((1, width))
        # Each has its column of ``scales``, or -1.
        self._at_ends: dict[int, sparse.csr_array] = {}
        self._differences: list[tuple[int, Difference, sparse.csr_array]] = []
        columns = iter(range(scales.shape[1]))
        for part in parts:
            self._add(part, -1 if part.scale is None else next(columns))

    def _add(self, part: ByNode, scale: int) -> None:
        shape, weights = part.shape, sparse.coo_array(part.weights)
        if isinstance(shape, AtEnds):
            rows = sparse.csr_array(sparse.vstack([shape.of_tail, shape.of_head]) @ part.weights)
            self._at_ends[scale] = self._at_ends[scale] + rows if scale in self._at_ends else rows
        else:
            self._differences.append((scale, shape, part.weights))
        scales = np.ones((1, 1)) if scale < 0 else self._scales[:, [scale]]
        ends = np.array(shape.bounds())[:, weights.row] * weights.data
        ends = np.vstack([ends * scales.min(), ends * scales.max()])
        np.logical_or.at(self.signs[0], weights.col, (ends < 0).any(axis=0))
        np.logical_or.at(self.signs[1], weights.col, (ends > 0).any(axis=0))
        sizes = shape.units()[weights.row] * np.abs(weights.data) * smallest_sizes(scales)
        np.minimum.at(self.units, weights.col, sizes)
        self.is_by_node[weights.col] = True

    def list_dyads(self, sites: Array, extra: sparse.csr_array) -> None:
        """Add a row of ``extra`` to the statistics of each of these sorted dyads."""
        is_kept = np.diff(extra.indptr) > 0
        self.listed = sites[is_kept]
        self._extra = sparse.csr_array(sparse.vstack([extra[is_kept], self._extra[[-1]]], "csr"))

    def node_values_at(self, sites: Array) -> sparse.csr_array:
        """The parts by node, for each of these dyads."""
        tails, heads = nodes_of(sites)
        parts = [(k, rows[tails] + rows[self.n + heads]) for k, rows in self._at_ends.items()]
        for k, shape, weights in self._differences:
            parts.append((k, sparse.csr_array(shape(tails, heads)[:, None]) @ weights))
        total = sparse.csr_array((len(sites), self.width))
        pairs = self._classes.pair_of(sites) if self._scales.size else sites[:0]
        for k, rows in parts:
            if k >= 0:
                rows.data *= np.repeat(self._scales[pairs, k], np.diff(rows.indptr))
            total += rows
        return total

    def extra_at(self, sites: Array) -> sparse.csr_array:
        return self._extra[places_in(self.listed, sites)]

    def for_kernels(self, columns: Array) -> Untabled:
        """With the statistics moved to these ``columns`` of a summary."""
        pieces = [(k, 0, sparse.coo_array(rows)) for k, rows in self._at_ends.items()]
        pieces.append((-1, 2 * self.n, sparse.coo_array(self._extra)))
        rows = np.concatenate([first + piece.row.astype(np.int64) for _, first, piece in pieces])
        order = np.argsort(rows, kind="stable")
        attributes = np.empty((self.n, len(self._differences)))
        rules = []
        for place, (k, shape, weights) in enumerate(self._differences):
            attributes[:, place] = shape.x
            rules += [
                (
                    columns[column],
                    shape.power,
                    weight * shape.if_above,
                    weight * shape.if_below,
                    place,
                    k,
                )
                for column, weight in zip(weights.indices, weights.data, strict=True)
            ]
        return Untabled(
            starts=np.searchsorted(rows[order], np.arange(2 * self.n + len(self.listed) + 1)),
            columns=np.concatenate([columns[piece.col] for *_, piece in pieces])[order],
            values=np.concatenate([piece.data for *_, piece in pieces])[order],
            scale_of=np.concatenate([np.full(piece.nnz, k) for k, _, piece in pieces])[order],
            scales=self._scales,
            listed=self.listed,
            listed_starts=np.searchsorted(self.listed, site_of(np.arange(self.n + 1), 0)),
            attributes=attributes,
            rules=np.array(rules, float).reshape(-1, 6),
        )
