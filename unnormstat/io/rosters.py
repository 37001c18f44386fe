"""Adjacency lists and rosters: each row has a node, and then those that it names."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted
from unnormstat.io.edge_lists import indexed
from unnormstat.io.layout import ID_NAMES, UNNAMED, Expected, Layout, read_ragged, stem
from unnormstat.io.nodes import NodeTable, id_key, with_modes_apart, without_no_answers
from unnormstat.io.remarks import note
from unnormstat.io.sheets import Rows
from unnormstat.io.text import File
from unnormstat.io.ties import HEAD, RELATION, TAIL, Rules, Ties, column_named, is_column
from unnormstat.io.values import as_text, has_code, is_missing, is_number


def read_roster(
    source: Any, nodes: NodeTable | None, layout: Layout, rules: Rules, ego: Any, targets: Any
) -> Ties:
    """``ego`` and ``targets``, if given, name the columns of the node and of its nominations."""
    name, header, rows = _rows(source, nodes, layout)
    if not rows.cells.size:
        raise DataError(f"{name} has no rows of nodes.")
    row, column = rows.places
    if rows.separator == " " and len({*map(stem, header)}) == len(header) and np.ptp(rows.widths):
        header = []  # it was a title, cut into words
    width = rows.widths.max()
    names = header + header[-1:] * (width - len(header)) or list(range(width))
    columns, stems = list(range(len(names))), [stem(column) for column in names]
    has_index = len(header) > 2 and header[0] in UNNAMED and stems[1] != stems[2]
    if len(names) > 1 and (has_index if layout.index_col is None else is_column(layout.index_col)):
        columns.remove(names.index(layout.index_col) if layout.index_col in header else 0)
    # Whoever answers is in the first column, or in the only one outside a series such as friend1.
    counts = Counter(stems)
    alone = [k for k in columns if counts[stems[k]] == 1]
    first = alone[0] if len(alone) == 1 and stems[columns[0]] else columns[0]
    first = first if ego is None else names.index(column_named(ego, names, "source", name))
    columns.remove(first)
    at, ids = indexed(rows.cells, are_written=isinstance(source, File))
    is_listed = np.array([nodes is not None and nodes.mentions(node) for node in ids], bool)
    is_blank = np.array([is_missing(as_text(node)) for node in ids], bool) & ~is_listed
    is_coded = has_code(pd.Series(ids, dtype=object), rules.codes).to_numpy()
    senders = at[rows.starts + np.minimum(first, rows.widths - 1)]
    if len(odd := np.flatnonzero(is_blank[senders] | (rows.widths <= first))):
        raise DataError(f"A row of {name} does not start with a node: {quoted(rows[odd[0]])}.")

    is_filled = ~(is_blank | is_coded)[at]
    if targets:
        series = {"": [names.index(column_named(c, names, "target", name)) for c in targets]}
    elif len({stems[k] for k in columns}) > 1:
        answers = {k: at[is_filled & (column == k)] for k in columns}
        is_known = is_listed | np.isin(range(len(ids)), senders)
        series = _series(names, answers, ids, is_known, rules, name)
    else:
        series = {stems[columns[0]] if columns else "": columns}
    relation = np.select([np.isin(column, own) for own in series.values()], range(len(series)), -1)
    is_filled &= relation >= 0
    if not is_filled.any() and nodes is None:
        raise DataError(f"No row of {name} names a second node. Is each row in a single cell?")

    # With two modes, those who are named are other nodes than those who answer.
    places, used = pd.factorize(np.r_[senders, at[is_filled] + len(ids) * bool(rules.bipartite)])
    table = pd.DataFrame({TAIL: places[row[is_filled]], HEAD: places[len(rows) :]})
    table[RELATION] = pd.Categorical.from_codes(relation[is_filled], list(series))
    ties = Ties(table, [ids[k % len(ids)] for k in used], name, "list")
    if rules.bipartite:
        ties = replace(ties, modes=(used >= len(ids)).astype(int).tolist())
        ties = with_modes_apart(ties, [names[first], 1], nodes, False)
    elif nodes is None:
        # A bare list need not give a row to a node that names nobody, but a roster does.
        silent = set(map(id_key, ties.nodes)) - {id_key(ids[k]) for k in senders}
        silent = silent if header else silent & {"0"}
        if silent:
            raise DataError(
                f"{quoted(sorted(silent))} are named in {name} but have no row. Name the codes for "
                "no answer in na_values=, or list all the nodes in nodes=."
            )
    return without_no_answers(ties, places[: len(rows)], nodes, rules, has_attributes=False)


def _rows(source: Any, nodes: NodeTable | None, layout: Layout) -> tuple[str, list[Any], Rows]:
    if isinstance(source, File):
        if source.suffix == ".adjlist" and layout.header == "infer":
            layout = replace(layout, header=None)
        expected = Expected("roster", nodes.mentions if nodes else None, _is_header)
        return source.name, *read_ragged(source, layout, expected)
    table = source.reset_index() if source.index.name is not None else source
    widths = np.full(len(table), table.shape[1])
    rows = Rows(table.to_numpy(object).ravel(), widths, np.arange(len(table)))
    return "the roster", list(table), rows


def _is_header(row: list[str]) -> bool:
    return len(row) > 1 and row[0].lower() in ("", "ego", "source", *ID_NAMES)


def _series(
    header: list[Any],
    answers: dict[int, Array],
    ids: list[Any],
    is_known: Array,
    rules: Rules,
    name: str,
) -> dict[str, list[int]]:
    """The columns of each relation: a numbered series such as friend1, friend2, or else all."""

    def holds_nodes(k: int) -> bool:
        named = answers[k]
        # A grade or an age may look like an id, but has few values.
        is_varied = 5 * len(set(named)) > len(named) or not is_number(str(ids[named[0]]))
        is_alike = any(word in str(header[k]).lower() for word in numbered)
        return is_alike or (is_varied and 2 * is_known[named].sum() >= len(named))

    series = defaultdict(list)
    for k in answers:
        series[stem(header[k])].append(k)
    numbered = {word: at for word, at in series.items() if len(at) > 1 and word}
    others = [k for k in answers if len(answers[k]) and stem(header[k]) not in numbered]
    if numbered:
        odd = [k for k in others if holds_nodes(k) and rules.relation is None]
    else:
        odd = [k for k in others if not (rules.bipartite or holds_nodes(k))]
    if odd:
        raise DataError(
            f"{quoted(header[k] for k in odd)} in {name} may or may not hold nominations. List the "
            "columns that do in target=, and name the codes for no answer in na_values=."
        )
    if numbered and others:
        note(f"The columns {quoted(header[k] for k in others)} of {name} were left out.")
    return numbered or {"": list(answers)}
