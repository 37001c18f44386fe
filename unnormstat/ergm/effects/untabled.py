"""The statistics that are kept out of the table, gathered from the forms of their terms."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from unnormstat.core.arrays import Array
from unnormstat.ergm.effects.classes import Classes
from unnormstat.ergm.effects.steps import Untabled
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.terms.forms import AtEnds, ByNode, Difference, places_in, smallest_sizes


class Forms:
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
