"""Vectorised Gibbs sampling of a Potts field, on the board of ``fields/checkerboard.py``.

Here a spin is a level plus 1, and ``field_odds`` is by (level, colour, place). A stretch of the
board is passed over once for each level, so that every loop is free of branches.
"""

from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined, kernel
from unnormstat.core.arrays import Array
from unnormstat.core.family import Chain
from unnormstat.core.random import next_bits, next_uniform_pair
from unnormstat.fields.checkerboard import Board, Layout, copy_ghosts, neighbouring_spins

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
        layout: Layout,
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
        _sweeps(self.board, self.work, self.stream, out, thin)

    def state(self) -> Array:
        return (self.layout.gather(self.board.spins) - 1).astype(np.uint8)


@inlined
def _pull(spin: int, own: np.int8, odds: np.float32) -> np.float32:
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
                * _pull(above[k], own, vertical)
                * _pull(below[k], own, vertical)
                * _pull(left[k], own, horizontal)
                * _pull(right[k], own, horizontal)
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
def _update_colour(board: Board, work: _Work, colour: int, stream: Array) -> None:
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
def _summarize(board: Board, out: Array) -> None:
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
def _sweeps(board: Board, work: _Work, stream: Array, out: Array, thin: int) -> None:
    copy_ghosts(board, 1)
    for draw in range(len(out)):
        for half_sweep in range(2 * thin):
            _update_colour(board, work, half_sweep % 2, stream)
        _summarize(board, out[draw])
