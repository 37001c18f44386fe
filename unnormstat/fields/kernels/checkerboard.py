"""Vectorised Gibbs sampling on a 4-neighbour lattice.

The lattice gets a border and an odd row length, and is read as one long line. Even and odd
places are then the two colours of a checkerboard, and each site's neighbours lie at fixed
offsets in the other colour. So half a sweep is a single loop with no branches.
"""

from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined, kernel
from unnormstat.core.arrays import Array
from unnormstat.core.family import Chain
from unnormstat.core.random import next_bits, next_uniform_pair
from unnormstat.fields.sites import Grid, SiteGraph

# Odds are float32, which overflows near exp(88).
_LARGEST_LOG_ODDS = 60.0


class Board(NamedTuple):
    """Arrays of shape (colour, place). A spin is ±1, or 0 where there is no site."""

    spins: Array
    movable: Array
    exists: Array
    field_odds: Array
    #: (covariate, colour, place)
    covariates: Array
    #: On a torus, (colour, k) gives a border place and the place that it copies.
    ghosts: Array
    half_row: int
    #: exp(β), vertical then horizontal.
    bond_odds: Array


class BoardLayout:
    """Moves values between sites and places on the board."""

    def __init__(self, graph: SiteGraph, grid: Grid) -> None:
        rows, columns = grid.exists.shape
        self.graph, self.row_length = graph, (columns + 2) | 1
        self.size = ((rows + 2) * self.row_length + 1) // 2
        places = np.arange(rows + 2)[:, None] * self.row_length + np.arange(columns + 2)
        self.places = places[1:-1, 1:-1][grid.exists]
        self.exists = self.spread(np.ones(graph.n_sites, np.int8))
        self.covariates = np.zeros((graph.design.shape[1] - 1, 2, self.size))
        for k, covariate in enumerate(graph.design.T[1:]):
            self.covariates[k] = self.spread(covariate)
        self.ghosts = np.zeros((2, 0, 2), np.int64)
        if grid.is_periodic:
            sources = np.pad(places[1:-1, 1:-1], 1, mode="wrap")
            pairs = np.column_stack([places[places != sources], sources[places != sources]])
            self.ghosts = np.array([pairs[pairs[:, 0] % 2 == colour] // 2 for colour in (0, 1)])

    def spread(self, values: Array) -> Array:
        line = np.zeros(2 * self.size, values.dtype)
        line[self.places] = values
        return np.ascontiguousarray(line.reshape(-1, 2).T)

    def gather(self, board: Array) -> Array:
        return board.T.ravel()[self.places]

    def board(self, spins: Array, field_odds: Array, couplings: Array, is_movable: Array) -> Board:
        return Board(
            spins=self.spread(spins),
            movable=self.spread(is_movable.astype(np.int8)),
            exists=self.exists,
            field_odds=field_odds,
            covariates=self.covariates,
            ghosts=self.ghosts,
            half_row=(self.row_length + 1) // 2,
            bond_odds=np.exp(couplings[[0, -1]]).astype(np.float32),
        )


def has_two_colours(grid: Grid | None) -> bool:
    if grid is None or grid.neighbors != 4:
        return False
    return not grid.is_periodic or all(side % 2 == 0 for side in grid.exists.shape)


def fits_float32(fields: Array, couplings: Array) -> bool:
    return bool(np.abs(fields).max() + 4 * np.abs(couplings).max() < _LARGEST_LOG_ODDS)


class CheckerboardChain(Chain):
    def __init__(
        self,
        layout: BoardLayout,
        fields: Array,
        couplings: Array,
        state: Array,
        is_movable: Array,
        stream: Array,
    ) -> None:
        self.layout, self.stream = layout, stream
        field_odds = layout.spread(np.exp(fields.astype(np.float32)))
        self.board = layout.board(2 * state.astype(np.int8) - 1, field_odds, couplings, is_movable)

    def run(self, out: Array, thin: int) -> None:
        graph = self.layout.graph
        _sweeps(self.board, graph.n_sites, graph.bond_counts, self.stream, out, thin)

    def state(self) -> Array:
        return (self.layout.gather(self.board.spins) > 0).astype(np.uint8)


@inlined
def neighbouring_spins(board: Board, colour: int) -> tuple[Array, Array, Array, Array]:
    """The spins above, below, left and right of this colour's places from ``half_row`` on."""
    other, half = board.spins[1 - colour], board.half_row
    return (
        other[colour:],
        other[2 * half - 1 + colour :],
        other[half - 1 + colour :],
        other[half + colour :],
    )


@inlined
def copy_ghosts(board: Board, colour: int) -> None:
    for ghost in board.ghosts[colour]:
        board.spins[colour, ghost[0]] = board.spins[colour, ghost[1]]


@inlined
def _pull(spin: int, odds: np.float32, inverse: np.float32) -> np.float32:
    return odds if spin > 0 else inverse if spin < 0 else np.float32(1.0)


@inlined
def _update_colour(board: Board, colour: int, key: np.uint64) -> None:
    half = board.half_row
    spins, movable = board.spins[colour, half:], board.movable[colour, half:]
    field_odds = board.field_odds[colour, half:]
    above, below, left, right = neighbouring_spins(board, colour)
    vertical, horizontal = board.bond_odds[0], board.bond_odds[1]
    per_vertical, per_horizontal = np.float32(1.0) / vertical, np.float32(1.0) / horizontal
    for k in range(len(spins) - half + 1 - colour):
        odds = (
            field_odds[k]
            * _pull(above[k], vertical, per_vertical)
            * _pull(below[k], vertical, per_vertical)
            * _pull(left[k], horizontal, per_horizontal)
            * _pull(right[k], horizontal, per_horizontal)
        )
        key, u, rest = next_uniform_pair(key)
        drawn = np.int8(1) if u < rest * odds else np.int8(-1)
        # Arithmetic, because a conditional here sends the compiler down its scalar path.
        spins[k] += movable[k] * (drawn - spins[k])
    copy_ghosts(board, colour)


@inlined
def _summarize(board: Board, n_sites: int, bond_counts: Array, out: Array) -> None:
    above, below, left, right = neighbouring_spins(board, 0)
    spins, exists = board.spins[0, board.half_row :], board.exists[0, board.half_row :]
    vertical = horizontal = magnetisation = np.int32(0)
    # Every bond has one end of each colour.
    for k in range(len(spins) - board.half_row + 1):
        spin = np.int8(spins[k] * exists[k])
        vertical = np.int32(vertical + np.int8(spin * (above[k] + below[k])))
        horizontal = np.int32(horizontal + np.int8(spin * (left[k] + right[k])))
    for colour in range(2):
        spins, exists = board.spins[colour], board.exists[colour]
        for k in range(len(spins)):
            magnetisation = np.int32(magnetisation + np.int8(spins[k] * exists[k]))
    out[0] = (n_sites + magnetisation) / 2
    for column in range(len(board.covariates)):
        total = 0.0
        for colour in range(2):
            for k in range(board.spins.shape[1]):
                total += board.covariates[column, colour, k] * (board.spins[colour, k] > 0)
        out[1 + column] = total
    if len(bond_counts) == 1:
        out[-1] = (bond_counts[0] + vertical + horizontal) / 2
    else:
        out[-2], out[-1] = (bond_counts[0] + vertical) / 2, (bond_counts[1] + horizontal) / 2


@kernel
def _sweeps(
    board: Board, n_sites: int, bond_counts: Array, stream: Array, out: Array, thin: int
) -> None:
    copy_ghosts(board, 1)
    for draw in range(len(out)):
        for half_sweep in range(2 * thin):
            _update_colour(board, half_sweep % 2, next_bits(stream))
        _summarize(board, n_sites, bond_counts, out[draw])


# Vectorised Gibbs sampling of a Potts field, on the same board.
#
# Here a spin is a level plus 1, and ``field_odds`` is by (level, colour, place). A stretch of the
# board is passed over once for each level, so that every loop is free of branches.


_STRETCH = 1024


class _Work(NamedTuple):
    """For each place of a stretch."""

    #: Row v is the total weight of the levels up to v.
    totals: Array
    #: The running total. A loop from one row of ``totals`` to the next would not be vectorised,
    #: because the compiler cannot tell that the rows do not overlap.
    whole: Array
    thresholds: Array
    drawn: Array


class PottsCheckerboardChain(Chain):
    def __init__(
        self,
        layout: BoardLayout,
        fields: Array,
        couplings: Array,
        state: Array,
        is_movable: Array,
        stream: Array,
    ) -> None:
        self.layout, self.stream = layout, stream
        odds = np.broadcast_to(np.exp(fields).astype(np.float32), (len(state), fields.shape[1]))
        field_odds = np.array([layout.spread(column) for column in odds.T])
        self.board = layout.board(state.astype(np.int8) + 1, field_odds, couplings, is_movable)
        self.work = _Work(
            totals=np.empty((len(field_odds), _STRETCH), np.float32),
            whole=np.empty(_STRETCH, np.float32),
            thresholds=np.empty(_STRETCH, np.float32),
            drawn=np.empty(_STRETCH, np.int8),
        )

    def run(self, out: Array, thin: int) -> None:
        _level_sweeps(self.board, self.work, self.stream, out, thin)

    def state(self) -> Array:
        return (self.layout.gather(self.board.spins) - 1).astype(np.uint8)


@inlined
def _level_pull(spin: int, own: np.int8, odds: np.float32) -> np.float32:
    return odds if spin == own else np.float32(1.0)


@inlined
def _add_weights(board: Board, work: _Work, colour: int, first: int, size: int) -> None:
    above, below, left, right = neighbouring_spins(board, colour)
    above, below, left, right = above[first:], below[first:], left[first:], right[first:]
    vertical, horizontal, whole = board.bond_odds[0], board.bond_odds[1], work.whole
    for k in range(size):
        whole[k] = 0.0
    for level in range(len(board.field_odds)):
        field_odds = board.field_odds[level, colour, board.half_row + first :]
        totals, own = work.totals[level], np.int8(level + 1)
        for k in range(size):
            totals[k] = whole[k] = whole[k] + (
                field_odds[k]
                * _level_pull(above[k], own, vertical)
                * _level_pull(below[k], own, vertical)
                * _level_pull(left[k], own, horizontal)
                * _level_pull(right[k], own, horizontal)
            )


@inlined
def _draw_levels(work: _Work, size: int, key: np.uint64) -> None:
    thresholds, drawn, whole = work.thresholds, work.drawn, work.whole
    for k in range(size):
        key, u, _ = next_uniform_pair(key)
        thresholds[k], drawn[k] = u * np.float32(2.0**-31) * whole[k], 1
    for level in range(len(work.totals) - 1):
        totals = work.totals[level]
        for k in range(size):
            drawn[k] += np.int8(totals[k] < thresholds[k])


@inlined
def _update_levels(board: Board, work: _Work, colour: int, stream: Array) -> None:
    half, drawn = board.half_row, work.drawn
    count = board.spins.shape[1] - 2 * half + 1 - colour
    for first in range(0, count, _STRETCH):
        size = min(_STRETCH, count - first)
        _add_weights(board, work, colour, first, size)
        _draw_levels(work, size, next_bits(stream))
        spins, movable = board.spins[colour, half + first :], board.movable[colour, half + first :]
        for k in range(size):
            spins[k] += movable[k] * (drawn[k] - spins[k])
    copy_ghosts(board, colour)


@inlined
def _count_levels(board: Board, out: Array) -> None:
    n_others = len(board.field_odds) - 1
    for colour in range(2):
        spins, exists = board.spins[colour], board.exists[colour]
        for other in range(n_others):
            count, own = np.int32(0), np.int8(other + 2)
            for k in range(len(spins)):
                count = np.int32(count + np.int8((spins[k] == own) & exists[k]))
            out[other] += count
        for column in range(len(board.covariates)):
            for k in range(len(spins)):
                if spins[k] > 1:
                    entry = (column + 1) * n_others + spins[k] - 2
                    out[entry] += board.covariates[column, colour, k]


@inlined
def _summarize_levels(board: Board, out: Array) -> None:
    for k in range(len(out)):
        out[k] = 0.0
    _count_levels(board, out)
    above, below, left, right = neighbouring_spins(board, 0)
    spins, exists = board.spins[0, board.half_row :], board.exists[0, board.half_row :]
    vertical = horizontal = np.int32(0)
    # Every bond has one end of each colour.
    for k in range(len(spins) - board.half_row + 1):
        up, down = np.int8(spins[k] == above[k]), np.int8(spins[k] == below[k])
        back, on = np.int8(spins[k] == left[k]), np.int8(spins[k] == right[k])
        vertical = np.int32(vertical + np.int8(exists[k] * (up + down)))
        horizontal = np.int32(horizontal + np.int8(exists[k] * (back + on)))
    # With a single kind of bond, these are the same entry.
    out[(len(board.covariates) + 1) * (len(board.field_odds) - 1)] += vertical
    out[-1] += horizontal


@kernel
def _level_sweeps(board: Board, work: _Work, stream: Array, out: Array, thin: int) -> None:
    copy_ghosts(board, 1)
    for draw in range(len(out)):
        for half_sweep in range(2 * thin):
            _update_levels(board, work, half_sweep % 2, stream)
        _summarize_levels(board, out[draw])
