"""Edge lists: which columns hold the two ends, and what the file says of direction and modes."""

import re
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted
from unnormstat.io.layout import UNNAMED, Expected, Layout, check_names, read_sheet, stem
from unnormstat.io.nodes import (
    MODE_NAMES,
    NodeTable,
    Written,
    check_present,
    id_key,
    with_modes_apart,
    without_no_answers,
)
from unnormstat.io.text import File
from unnormstat.io.ties import ARC, HEAD, TAIL, Rules, Ties, column_named, is_column, role
from unnormstat.io.values import WORDS, as_text, code_key, is_number, without_codes

# Names of the ends that do not imply a direction, and those that do.
_ENDS = [
    *(("source", "target"), ("from", "to"), ("tail", "head"), ("ego", "alter"), ("src", "dst")),
    ("node1", "node2"),
]
_DIRECTED_ENDS = [
    *(("sender", "receiver"), ("sender", "recipient"), ("origin", "destination")),
    *(("nominator", "nominee"), ("citing", "cited"), ("follower", "followee")),
]
# As the collections SNAP and KONECT write above their edge lists.
_DECLARATION = re.compile(r"(?im)^(?:# *(directed|undirected)|% *(asym|sym|bip))\b")
_FOR_ROSTERS = "If each row lists a node and its nominations, pass format='adjlist'"


def read_edge_list(
    source: Any, nodes: NodeTable | None, layout: Layout, rules: Rules, stated_ends: list[Any]
) -> Ties:
    """The ties of a File or a DataFrame."""
    sheet, table, name, row_labels = None, source, "the edge list", getattr(source, "index", None)
    if isinstance(source, File):
        expected = Expected("ties", nodes.mentions if nodes else None, _is_header)
        sheet = read_sheet(source, layout, expected)
        table, name, row_labels = sheet.cells, sheet.name, sheet.row_labels
    check_names(table.columns, name)
    if not stated_ends:
        _refuse_matrix(table, row_labels, name)
    table = table[[column for column in table if column not in UNNAMED]]
    ends = [column_named(end, table.columns, "source= or target", name) for end in stated_ends]
    taken = {str(x).lower() for x in (rules.weight, rules.by, *ends) if is_column(x)}
    free = [column for column in table if str(column).lower() not in taken]
    weights = [column for column in free if _plain(column) in ("weight", "weights")]
    if list(table) in ([0, 1, 2], ["V1", "V2", "V3"]):  # with no names, the third is the weight
        weights = [column for column in table.columns[2:] if column in free]
    ends = ends or _ends(table[free], weights, name, nodes, rules)

    others = [column for column in table if column not in ends]
    if sheet:
        rows = pd.DataFrame({column: sheet.attribute(column) for column in others}, table.index)
    else:
        rows = without_codes(table[others], rules.codes)
    if weights and not is_column(rules.weight):
        rows = rows.rename(columns={weights[0]: "weight"})
    rows = _with_arcs(rows, name)
    comment = _DECLARATION.search(source.text, 0, 2000) if sheet and sheet.separator else None
    word = (comment[1] or comment[2]).lower() if comment else None
    is_said = rules.directed is not None or rules.bipartite or word or ARC in rows
    if not is_said and named_ends(ends, _DIRECTED_ENDS):
        raise DataError(
            f"The columns {quoted(ends)} of {name} suggest that ties have a direction. Pass "
            "directed=True or directed=False."
        )

    pairs = table[ends].to_numpy(object)
    # Each column is a mode, unless the node table gives the modes.
    is_split = word == "bip" or bool(rules.bipartite)
    if is_split and nodes and any(str(column).lower() in MODE_NAMES for column in nodes.table):
        is_split = not all(map(nodes.mentions, pairs.ravel()))
    at, ids = indexed(pairs, are_written=sheet is not None, are_apart=is_split)
    if pd.isna(np.fromiter(ids, object)).any() or any(isinstance(x, str) and not x for x in ids):
        for end in ends[:1] if "" in rules.codes else ends:
            check_present(table[end], name)
    ties = Ties(
        rows.assign(**{TAIL: at[:, 0], HEAD: at[:, 1]}),
        ids,
        name,
        "list",
        direction=None if word is None else word in ("directed", "asym"),
        modes=np.isin(range(len(ids)), at[:, 1]).astype(int).tolist() if is_split else None,
    )
    ties = without_no_answers(ties, at[:, 0], nodes, rules, has_attributes=bool(others))
    is_open = not (stated_ends or word) and (bool(named_ends(ends)) or ends == [0, 1])
    return with_modes_apart(ties, ends, nodes, may_be_swapped=is_open) if is_split else ties


def indexed(cells: Array, *, are_written: bool, are_apart: bool = False) -> tuple[Array, list[Any]]:
    """Each cell's place among the distinct ids. Columns that ``are_apart`` share no node."""
    if are_apart:
        (a, first), (b, second) = (indexed(column, are_written=are_written) for column in cells.T)
        return np.column_stack([a, b + len(first)]), first + second
    at, ids = pd.factorize(cells.ravel(), use_na_sentinel=False)
    # A column of whole numbers with gaps holds floats.
    whole = (int(x) if isinstance(x, float) and x.is_integer() else x for x in ids)
    return at.reshape(cells.shape), list(map(Written, ids) if are_written else whole)


def _with_arcs(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Add ARC if a column gives each tie's direction, as Gephi's Type does."""
    for column, values in rows.items():
        if pd.api.types.infer_dtype(values) in ("floating", "integer") and column != "directed":
            continue
        words = {x: str(x).strip().lower() for x in values.dropna().unique()[:100]}
        meaning = {"directed": 1.0, "undirected": 0.0, "mutual": 0.0}
        if str(column).lower() == "directed":
            meaning |= WORDS | {"1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0}
        elif not {"directed", "undirected"} & {*words.values()}:
            continue
        if odd := [x for x, word in words.items() if word not in meaning]:
            raise DataError(
                f"{column!r} in {name} says whether a tie is directed, but also has {quoted(odd)}. "
                "Write Directed or Undirected in each row."
            )
        arcs = values.map({x: meaning[word] for x, word in words.items()}).astype(float)
        if words:
            return rows.drop(columns=column).assign(**{ARC: arcs.fillna(arcs.max()) == 1})
    return rows


def _plain(name: Any) -> str:
    return re.sub(r"[\W_]|(node)?[ _]?id$", "", str(name).lower())


def _is_header(row: list[str]) -> bool:
    has_names = bool(named_ends(row)) or row[:2] == ["V1", "V2"]
    return has_names or not row[0] or any(_plain(cell) in ("weight", "weights") for cell in row)


def named_ends(names: list[Any], known: list[tuple[str, str]] | None = None) -> list[Any]:
    by_plain = {_plain(name): name for name in reversed(names)}
    pairs = known or [*_ENDS, *_DIRECTED_ENDS]
    return next(([by_plain[a], by_plain[b]] for a, b in pairs if {a, b} <= {*by_plain}), [])


def _refuse_matrix(table: pd.DataFrame, row_labels: Any, name: str) -> None:
    """A matrix has its rows' labels above its columns too, or else is all 0 and 1."""
    if min(table.shape) < 3 or named_ends(list(table)):
        return
    across = {id_key(label) for label in table.columns}
    is_counted = list(table.columns) == list(range(table.shape[1]))
    is_labelled = len(table) <= len(across) and any(
        len(down := set(map(id_key, labels))) == len(table) and down <= across
        for labels in ([] if row_labels is None else row_labels, table.iloc[:, 0])
    )
    top = table.head(100).items()
    n_binary = sum({*map(code_key, column.dropna().unique())} <= {0, 1, ""} for _, column in top)
    if (is_labelled and not is_counted) or n_binary >= max(3, table.shape[1] - 1):
        raise DataError(f"{name} looks like a matrix, not a list of ties. Use read_adjacency.")


def _ends(
    table: pd.DataFrame, weights: list[Any], name: str, nodes: NodeTable | None, rules: Rules
) -> list[Any]:
    """By their names; or the only two columns that can hold nodes."""
    columns = [column for column in table if column not in weights]
    if len(columns) < 2:
        raise DataError(
            f"An edge list needs a column for each end of a tie, but {name} has only "
            f"{quoted(table)}."
        )
    ends = named_ends(columns) or named_ends(columns[:3], [("u", "v"), ("i", "j"), ("v1", "v2")])
    possible = [column for column in columns if role(column) in (None, "counter")]
    # A name such as "start" may mislead, so first columns that share ids are never ruled out.
    if not ends and possible[:2] != columns[:2]:
        first, second = (_ids_in(table[column]) for column in columns[:2])
        possible = columns if len(possible) < 2 or first & second else possible
    if not ends and len(possible) > 2:
        stems = [stem(column) for column in possible]
        twins = [c for c in possible if stems.count(stem(c)) == 2 and isinstance(c, str)]
        possible = twins if twins == possible[:2] else _holders_of_nodes(table[possible], nodes)
    ends = ends or possible
    heads = [c for c in columns if ends and stem(c) == stem(ends[-1]) != stem(ends[0])]
    if len(ends) != 2 or len(heads) > 1:
        raise DataError(
            f"It is not clear which of the columns {quoted(columns)} in {name} are the ends of a "
            f"tie. Name them in source= and target=. {_FOR_ROSTERS}."
        )
    spare = [c for c in table if c not in ends and role(c) in (None, "counter")]
    if rules.weight is None and (more := _further_nominations(table[[*ends, *spare]])):
        raise DataError(
            f"Column {more[0]!r} of {name} holds nodes too. {_FOR_ROSTERS}. If each row is one "
            f"tie, name its ends in source= and target=, or its score in weight={more[0]!r}."
        )
    return ends


def _ids_in(column: pd.Series) -> set[str]:
    return {id_key(as_text(value)) for value in column.dropna().unique()} - {""}


def _holders_of_nodes(table: pd.DataFrame, nodes: NodeTable | None) -> list[Any]:
    """The columns that the node table knows; or the first two, if no other is like them."""
    ids = {column: _ids_in(table[column]) for column in table}
    if nodes is not None:
        return [c for c, keys in ids.items() if sum(map(nodes.mentions, keys)) > len(keys) / 2]
    first, second, *others = ids
    both = ids[first] | ids[second]
    is_text = {c: not all(map(is_number, keys)) for c, keys in ids.items()}
    are_alike = ids[first] & ids[second] or [c for c in ids if is_text[c]] == [first, second]
    if are_alike and not any(len(ids[c] & both) > len(ids[c]) / 2 for c in others):
        return [first, second]
    return []


def _further_nominations(table: pd.DataFrame) -> list[Any]:
    """Where each node has one row, the columns of nodes that are never that row's own two."""
    if min(table.shape) < 3 or not table.iloc[:, 0].is_unique:
        return []
    keys = table.map(lambda value: id_key(as_text(value)))
    (_, tails), (_, heads), *others = keys.items()
    return [
        column
        for column, values in others
        if ((values != tails) & (values != heads)).all()
        and min(values.isin(tails).mean(), heads.isin(tails).mean()) > 0.7
        and values[values.isin(tails)].nunique() > 1
    ]
