"""Dependent terms as data, which is why a new formula of known terms compiles nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import address_of
from unnormstat.core.arrays import Array
from unnormstat.ergm.graph.adjacency import empty_adjacency
from unnormstat.ergm.terms.base import Dependent, Settings, check_table


class TermTable(NamedTuple):
    """The dependent terms: the address of each one's change statistic, and its settings."""

    addresses: Array
    #: Term t writes entries ``starts[t]`` up to ``starts[t + 1]`` of the change.
    starts: Array
    options: Array
    labels: Array
    tables: Array


def term_table(blocks: Sequence[Dependent], n: int) -> TermTable:
    options = np.zeros((len(blocks), max([0, *(len(b.options) for b in blocks)])), np.int64)
    labels = np.zeros((len(blocks), n), np.int64)
    shape = np.max([(0, 0), *(block.table.shape for block in blocks)], axis=0)
    check_table(len(blocks) * int(shape.prod()))
    tables = np.zeros((len(blocks), *shape))
    for t, block in enumerate(blocks):
        options[t, : len(block.options)] = block.options
        if block.labels is not None:
            labels[t, : len(block.labels)] = block.labels
        tables[t, : block.table.shape[0], : block.table.shape[1]] = block.table
    whole, real = np.zeros(1, np.int64), np.zeros(1)
    examples = empty_adjacency(2, False, 1), 0, 1, Settings(whole, whole, real[None]), real
    addresses = np.array([address_of(block.change, *examples) for block in blocks], np.int64)
    starts = np.cumsum([0, *(len(block.names) for block in blocks)])
    return TermTable(
        addresses=addresses, starts=starts, options=options, labels=labels, tables=tables
    )
