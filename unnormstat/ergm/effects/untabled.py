"""The statistics that are kept out of the table, gathered from the forms of their terms."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from unnormstat.core.arrays import Array
from unnormstat.ergm.effects.classes import Classes
from unnormstat.ergm.effects.steps import Untabled
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.terms.base import Dyadic
from unnormstat.ergm.terms.forms import AtEnds, Difference, Form, Listed, places_in


class Forms:
    """Its columns are all the dyad-independent statistics, and it has zeros for tabled ones."""

    def __init__(self, blocks: Sequence[Dyadic], is_tabled: list[bool], classes: Classes) -> None:
        starts = np.cumsum([0, *(len(block.names) for block in blocks)]).tolist()
        self.n, self.width = len(classes.of_node), starts[-1]
        self.units = np.full(self.width, np.inf)
        self.lowest, self.highest = np.zeros((2, self.width))
        #: Marks the statistics that come from the attributes of a dyad's two nodes.
        self.is_by_node = np.zeros(self.width, bool)
        forms: dict[int, Form] = {}
        for k, block in enumerate(blocks):
            if not is_tabled[k] and isinstance(form := block.values, Form):
                own, forms[starts[k]] = slice(starts[k], starts[k + 1]), form
                self.lowest[own], self.highest[own] = form.bounds()
                self.units[own], self.is_by_node[own] = form.units(), not isinstance(form, Listed)

        self._differences = {k: form for k, form in forms.items() if isinstance(form, Difference)}
        covariates = {k: form for k, form in forms.items() if isinstance(form, Listed)}
        #: The dyads at which an untabled covariate is not zero, in order.
        self.listed = _dyads_among([form.sites for form in covariates.values()], classes)
        at_ends = {k: form for k, form in forms.items() if isinstance(form, AtEnds)}
        pieces = [(0, k, form.of_tail) for k, form in at_ends.items()]
        pieces += [(self.n, k, form.of_head) for k, form in at_ends.items()]
        ends = nodes_of(self.listed)
        pieces += [(2 * self.n, k, form(*ends)[:, None]) for k, form in covariates.items()]
        # The rows of ``Untabled``, and one of zeros for the dyads that are not listed.
        self._rows = _assembled(pieces, (2 * self.n + len(self.listed) + 1, self.width))

    def node_values_at(self, sites: Array) -> sparse.csr_array:
        """The statistics that are ``is_by_node``, for each of these dyads."""
        tails, heads = nodes_of(sites)
        gaps = [(0, k, form(tails, heads)[:, None]) for k, form in self._differences.items()]
        at_ends = self._rows[tails] + self._rows[self.n + heads]
        return at_ends + _assembled(gaps, at_ends.shape)

    def values_at(self, sites: Array) -> sparse.csr_array:
        values = self.node_values_at(sites)
        if len(self.listed):
            values += self._rows[2 * self.n + places_in(self.listed, sites)]
        return values

    def for_kernels(self, columns: Array) -> Untabled:
        """With the statistics moved to these ``columns`` of a summary."""
        attributes = np.empty((self.n, len(self._differences)))
        rules = np.empty((len(self._differences), 4))
        for place, (k, form) in enumerate(self._differences.items()):
            attributes[:, place] = form.x
            rules[place] = columns[k], form.power, form.if_above, form.if_below
        return Untabled(
            starts=self._rows.indptr.astype(np.int64),
            columns=columns[self._rows.indices],
            values=self._rows.data,
            listed=self.listed,
            listed_starts=np.searchsorted(self.listed, site_of(np.arange(self.n + 1), 0)),
            attributes=attributes,
            rules=rules,
        )


def _dyads_among(parts: list[Array], classes: Classes) -> Array:
    """The distinct sites that are dyads, each only once even if undirected."""
    sites = np.unique(np.concatenate([np.empty(0, np.int64), *parts]))
    tails, heads = nodes_of(sites)
    return sites[(classes.pair_of(sites) >= 0) & (classes.is_directed | (tails < heads))]


def _assembled(
    pieces: Sequence[tuple[int, int, Array | sparse.csr_array]], shape: tuple[int, int]
) -> sparse.csr_array:
    """A matrix that has each piece with its first entry at the given row and column."""
    total = sparse.csr_array(shape)
    for row, column, piece in pieces:
        entries = sparse.coo_array(piece)
        total += sparse.csr_array((entries.data, (entries.row + row, entries.col + column)), shape)
    return total
