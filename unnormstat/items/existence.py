"""The plain reasons why a table of items has no finite estimate."""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, NoEstimateError, listing, quoted
from unnormstat.items.layout import ItemLayout

#: The information matrix of this many takes a gigabyte.
MAX_PARAMETERS = 12_000
_VALUES = ("off", "on")


def refuse_too_wide(n_parameters: int) -> None:
    if n_parameters > MAX_PARAMETERS:
        raise DataError(
            f"The model has {n_parameters:,} parameters, and fit() is limited to "
            f"{MAX_PARAMETERS:,}. Use fit_regularized(), or allow fewer pairs with graph=."
        )


def refuse_constant_items(indicators: Array, items: list[str]) -> None:
    """Of binary items. ``indicators`` marks the answers, by row, item and level."""
    constant = np.flatnonzero((indicators.sum(axis=0) == 0).any(axis=1))
    if len(constant):
        raise NoEstimateError(
            f"These columns are constant: {quoted(items[k] for k in constant)}. Their fields h "
            "have infinite estimates, with or without a penalty such as ridge=1, which acts on "
            "the couplings only. Remove them."
        )


def refuse_empty_cells(indicators: Array, items: list[str], layout: ItemLayout) -> None:
    """Likewise."""
    off, on = indicators[..., 0], indicators[..., 1]
    # With missing answers, rows that show only one of a pair may keep its estimate finite.
    is_complete = np.asarray((on | off).all(axis=0))
    is_judged = (layout.product >= 0) & np.outer(is_complete, is_complete)
    ones = on.astype(float)
    both = ones.T @ ones
    only = np.diag(both)[:, None] - both
    tables = np.array([len(on) - both - only - only.T, only.T, only, both])
    if causes := _empty_pairs(tables == 0, is_judged, items):
        raise NoEstimateError(
            f"Some pairs have an empty cell in their 2×2 table: {listing(causes, 5)}. Without a "
            "penalty their couplings have infinite estimates. Pass ridge=1, or remove a column "
            "from each pair."
        )
    if causes := _empty_triples(only + only.T, len(on), is_judged, items):
        raise NoEstimateError(
            "No finite estimate exists, though no 2×2 table is empty: some triples never show a "
            f"pattern or its opposite, which sends their couplings to infinity: "
            f"{listing(causes, 5)}. Pass ridge=1, or remove a column from each triple."
        )


def _empty_pairs(is_empty: Array, is_judged: Array, items: list[str]) -> list[str]:
    causes = []
    for i, j in np.argwhere(np.triu(is_empty.any(axis=0) & is_judged)):
        a, b, cells = items[i], items[j], is_empty[:, i, j]
        if cells[1] and cells[2]:
            causes.append(f"{a!r} and {b!r} are duplicates")
        else:
            cell = int(cells.argmax())
            causes.append(f"{a!r} is never {_VALUES[cell // 2]} with {b!r} {_VALUES[cell % 2]}")
    return causes


def _empty_triples(differences: Array, n: int, is_judged: Array, items: list[str]) -> list[str]:
    """``differences`` counts the rows where two items differ, which is all that this takes."""
    causes = []
    for i, name in enumerate(items):
        others = np.flatnonzero(is_judged[i])
        block = np.ix_(others, others)
        via = np.add.outer(differences[i, others], differences[i, others])
        is_triangle = np.triu(is_judged[block])
        for j, k in others[np.argwhere(is_triangle & (via == differences[block]))]:
            causes.append(f"{name!r} never differs from both {items[j]!r} and {items[k]!r}")
        for j, k in others[np.argwhere(is_triangle & (via + differences[block] == 2 * n))]:
            if i < j:
                causes.append(f"{name!r} never equals both {items[j]!r} and {items[k]!r}")
    return causes
