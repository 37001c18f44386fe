"""The dyad-independent terms as kernels see them: one tuple, and four steps on it.

A statistic is a sum of up to four parts: a table with a row for each class pair, effects of the
two ends, values at listed dyads, and differences that are computed when needed. Every formula
has the same type of tuple, with the unused parts empty, so a new formula compiles nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined, kernel, subroutine
from unnormstat.core.arrays import Array
from unnormstat.core.random import below, uniform
from unnormstat.ergm.effects.classes import PairIndex, pair_at
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.terms.forms import powered_difference

#: The entries of a row of ``Untabled.rules``.
_COLUMN, _POWER, _IF_ABOVE, _IF_BELOW, _ATTRIBUTE, _SCALE = range(6)


class Untabled(NamedTuple):
    """The statistics that are not in the table."""

    #: A sparse matrix by rows: one for each node as a tail, one for each as a head, and then one
    #: for each listed dyad.
    starts: Array
    columns: Array
    values: Array
    #: An entry, or a rule, is multiplied by this column of ``scales``, unless that is -1.
    scale_of: Array
    #: A row for each class pair.
    scales: Array
    #: The listed dyads in order, and where each tail's begin.
    listed: Array
    listed_starts: Array
    #: For differences, columns of the nodes' values, and rows that say what to compute.
    attributes: Array
    rules: Array


class Effects(NamedTuple):
    """Its columns are those of the model's summary."""

    pairs: PairIndex
    #: The nodes in order of class. For each class pair, ``spans`` has where its tails start
    #: among them and how many there are, and the same for its heads.
    members: Array
    spans: Array
    table: Array
    table_columns: Array
    has_untabled: bool
    untabled: Untabled


class DyadOdds(NamedTuple):
    """``Effects`` at one η."""

    eta: Array
    #: For each class pair, the log-odds from the table.
    by_pair: Array
    #: An alias table over the class pairs and then the listed dyads. Beside it, the chance of
    #: drawing one given dyad through each of those.
    choice: Array
    chances: Array


@inlined
def place_in_list(untabled: Untabled, tail: int, head: int) -> int:
    """A dyad's place among the listed ones, or -1."""
    if len(untabled.listed) == 0:
        return -1
    site = site_of(tail, head)
    low, high = untabled.listed_starts[tail], untabled.listed_starts[tail + 1]
    while low < high:
        middle = (low + high) // 2
        if untabled.listed[middle] == site:
            return middle
        low, high = (middle + 1, high) if untabled.listed[middle] < site else (low, middle)
    return -1


@subroutine
def _visit_untabled(
    untabled: Untabled, tail: Any, head: Any, pair: Any, sign: float, vector: Array
) -> float:
    """With a ``sign`` of 0, multiply the dyad's untabled values by a vector. Otherwise add them
    to it with that sign.
    """
    n, place, total = len(untabled.attributes), place_in_list(untabled, tail, head), 0.0
    for part in range(3 if place >= 0 else 2):
        row = tail if part == 0 else n + head if part == 1 else 2 * n + place
        for entry in range(untabled.starts[row], untabled.starts[row + 1]):
            value = untabled.values[entry] * _scale(untabled, pair, untabled.scale_of[entry])
            total += _use(vector, untabled.columns[entry], value, sign)
    for k in range(len(untabled.rules)):
        rule = untabled.rules[k]
        x = int(rule[_ATTRIBUTE])
        gap = untabled.attributes[tail, x] - untabled.attributes[head, x]
        value = powered_difference(gap, rule[_IF_ABOVE], rule[_IF_BELOW], rule[_POWER])
        value *= _scale(untabled, pair, int(rule[_SCALE]))
        total += _use(vector, int(rule[_COLUMN]), value, sign)
    return total


@inlined
def _scale(untabled: Untabled, pair: int, column: int) -> float:
    return 1.0 if column < 0 else untabled.scales[pair, column]


@inlined
def _use(vector: Array, column: int, value: Array, sign: float) -> float:
    if sign:
        vector[column] += sign * value
    return vector[column] * value


@inlined
def dyad_log_odds(effects: Effects, odds: DyadOdds, tail: int, head: int, pair: int) -> float:
    """η times the dyad's values. Here and below, an undirected dyad has its lower node first."""
    log_odds = odds.by_pair[np.uint64(pair)]
    if effects.has_untabled:
        log_odds += _visit_untabled(
            effects.untabled, np.int64(tail), np.int64(head), np.int64(pair), 0.0, odds.eta
        )
    return log_odds


@inlined
def add_dyad(
    effects: Effects, tail: int, head: int, pair: int, sign: float, summary: Array
) -> None:
    """Add the dyad's values to a summary, or take them away."""
    for k in range(len(effects.table_columns)):
        summary[np.uint64(effects.table_columns[k])] += sign * effects.table[np.uint64(pair), k]
    if effects.has_untabled:
        _visit_untabled(
            effects.untabled, np.int64(tail), np.int64(head), np.int64(pair), sign, summary
        )


@inlined
def draw_dyad(effects: Effects, choice: Array, stream: Array) -> tuple[int, int, int]:
    """A free dyad from an alias table: its two nodes, in either order if undirected, and pair."""
    position = uniform(stream) * len(choice)
    cell = np.uint64(position)
    pair = np.uint64(cell if position - cell < choice[cell, 0] else choice[cell, 1])
    spans, members = effects.spans, effects.members
    if np.int64(pair) >= len(spans):
        tail, head = nodes_of(effects.untabled.listed[np.int64(pair) - len(spans)])
        return tail, head, pair_at(effects.pairs, tail, head)
    is_within = spans[pair, 0] == spans[pair, 2]
    first = spans[pair, 0] + below(stream, spans[pair, 1])
    second = spans[pair, 2] + below(stream, spans[pair, 3] - is_within)
    second += is_within & (second >= first)
    return members[np.uint64(first)], members[np.uint64(second)], int(np.int64(pair))


@inlined
def chance_of_dyad(effects: Effects, odds: DyadOdds, tail: int, head: int, pair: int) -> float:
    """The chance that ``draw_dyad`` gives this dyad from ``odds.choice``."""
    chance, place = odds.chances[np.uint64(pair)], place_in_list(effects.untabled, tail, head)
    return chance if place < 0 else chance + odds.chances[len(effects.spans) + place]


def alias_table(weights: Array) -> Array:
    """Walker's table for drawing in proportion to the weights: (chance to stay, else where)."""
    table = np.empty((len(weights), 2))
    _fill_alias_table(weights, table, np.empty(len(weights), np.int64))
    return table


@kernel
def _fill_alias_table(weights: Array, table: Array, order: Array) -> None:
    n, total = len(weights), 0.0
    for weight in weights:
        total += weight
    n_light, first_heavy = 0, n
    for k in range(n):
        table[k, 0], table[k, 1] = weights[k] / total * n, k
        if table[k, 0] < 1.0:
            order[n_light], n_light = k, n_light + 1
        else:
            first_heavy -= 1
            order[first_heavy] = k
    # A heavy entry that has given enough away becomes the last of the light ones.
    for position in range(n):
        if position >= first_heavy or first_heavy == n:
            break
        light, heavy = order[position], order[first_heavy]
        table[light, 1] = heavy
        table[heavy, 0] -= 1.0 - table[light, 0]
        first_heavy += table[heavy, 0] < 1.0
