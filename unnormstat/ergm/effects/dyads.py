"""The dyads of a network: which are free, and their dyad-independent statistics.

An ordinary model holds all these statistics in a table with a row for each class pair. When
that would be large, the terms that tell the most nodes apart leave it, if they have a ``Form``.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse, stats
from scipy.special import expit, logit

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError
from unnormstat.ergm.effects.classes import MAX_PAIRS, Classes, Nodes, PairIndex, classes_of
from unnormstat.ergm.effects.steps import DyadOdds, Effects, alias_table
from unnormstat.ergm.effects.untabled import Forms
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.terms.base import Dyadic
from unnormstat.ergm.terms.forms import AtEnds, Form, Listed, smallest_sizes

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
        self.nodes = Nodes(network.network_of, network.is_second, network.is_directed)
        is_tabled = _choose_tabled(self.nodes, blocks, fixing)
        tabled = [block for block, is_in in zip(blocks, is_tabled, strict=True) if is_in]
        others = [block for block, is_in in zip(blocks, is_tabled, strict=True) if not is_in]
        by_node = [block for block in others if not isinstance(block.values, Listed)]
        widths = [len(block.names) for block in blocks]
        #: Marks the statistics that are in ``table``.
        self.is_tabled = np.repeat(np.array(is_tabled, bool), widths)

        attributes = _attributes([*tabled, *fixing])
        self.classes = Classes(self.nodes, attributes)
        #: Classes within which only listed dyads differ. They are ``classes`` in an ordinary model.
        self.finest = self.classes
        if by_node:
            self.finest = Classes(self.nodes, [*attributes, *_attributes(by_node)])
            bins = _bins(network, by_node, self.classes.n_pairs)
            self.classes = Classes(self.nodes, [*attributes, *bins])
        self._fill_table(tabled, fixing)
        self.forms = Forms(blocks, is_tabled, self.classes)

    def _fill_table(self, blocks: Sequence[Dyadic], fixing: Sequence[Dyadic]) -> None:
        classes = self.classes
        if _cells(classes, blocks) > MAX_TABLE_CELLS:
            raise DataError(
                f"The formula tells {len(classes):,} classes of nodes apart, which makes too large "
                "a table of dyads. Round or group the continuous attributes in interactions, "
                "operators, constraints and terms of your own."
            )
        self.table = np.zeros((classes.n_pairs, self.is_tabled.sum()))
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
            if blocks:
                self.table[pairs] = np.column_stack([block.values(*ends) for block in blocks])
            for rule in fixing:
                self.counts[pairs] *= ~np.reshape(rule.values(*ends), (len(pairs), -1)).any(axis=1)
        self.is_free, self.are_all_free = self.counts > 0, bool(self.counts.sum() == n_dyads)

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
        units = self.forms.units.copy()
        units[self.is_tabled] = smallest_sizes(self.table)
        return np.where(np.isfinite(units), units, 1.0)

    def are_free(self, sites: Array) -> Array:
        pairs = self.classes.pair_of(sites)
        return (pairs >= 0) & self.is_free[pairs]

    def tally(self, sites: Array) -> Array:
        """How many of these sites are free dyads of each class pair."""
        pairs = self.classes.pair_of(sites[self.are_free(sites)])
        return np.bincount(pairs, minlength=len(self.counts))

    def values_at(self, sites: Array) -> sparse.csr_array:
        """A row of all the statistics for each of these dyads."""
        rows = sparse.csr_array(self.table[self.classes.pair_of(sites)])
        if self.is_tabled.all():
            return rows
        entries = rows.data, np.flatnonzero(self.is_tabled)[rows.indices], rows.indptr
        return sparse.csr_array(entries, (len(sites), self.width)) + self.forms.values_at(sites)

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
            table=self.table,
            table_columns=columns[self.is_tabled],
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
        log_odds = self.table @ eta[self.is_tabled]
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
            by_pair=self.table @ own[self.is_tabled],
            choice=alias_table(weights),
            chances=chances / weights.sum(),
        )


def _attributes(blocks: Sequence[Dyadic]) -> list[Array]:
    return [attribute for block in blocks for attribute in block.attributes]


def _cells(classes: Classes, blocks: Sequence[Dyadic]) -> int:
    """The memory that a table takes, with its buffers, in numbers."""
    return classes.n_pairs * (sum(len(block.names) for block in blocks) + 8)


def _choose_tabled(nodes: Nodes, blocks: Sequence[Dyadic], fixing: Sequence[Dyadic]) -> list[bool]:
    """Whether each block goes in the table."""
    n, is_tabled = len(nodes.network_of), [True] * len(blocks)
    movable = [k for k, block in enumerate(blocks) if isinstance(block.values, Form)]
    for k in sorted(movable, key=lambda k: -classes_of(blocks[k].attributes, n).max()):
        tabled = [block for block, is_in in zip(blocks, is_tabled, strict=True) if is_in]
        if _cells(Classes(nodes, _attributes([*tabled, *fixing])), tabled) <= _SMALL_TABLE_CELLS:
            break
        is_tabled[k] = False
    return is_tabled


def _bins(network: Network, blocks: Sequence[Dyadic], n_pairs: int) -> list[Array]:
    """Coarse attributes, within whose levels these blocks give the nodes much the same odds."""
    scores = [score for block in blocks for score in _scores(network, block)]
    count = min(int((_BINNED_PAIRS / n_pairs) ** (0.5 / len(scores))), _MAX_BINS)
    return [(stats.rankdata(score, "min") - 1) * count // network.n for score in scores]


def _scores(network: Network, block: Dyadic) -> Sequence[Array]:
    """Numeric attributes themselves; for the levels of a factor, their mean degrees."""
    form = block.values
    if not isinstance(form, AtEnds) or len(block.names) <= len(block.attributes):
        return block.attributes
    tails, heads = nodes_of(network.ties)
    ends = np.r_[tails if form.of_tail.nnz else [], heads if form.of_head.nnz else []]
    levels = classes_of(block.attributes, network.n)
    sizes = np.bincount(levels)
    return [(np.bincount(levels[ends.astype(int)], minlength=len(sizes)) / sizes)[levels]]
