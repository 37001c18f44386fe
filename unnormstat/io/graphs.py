"""From the table of ties to graphs: their nodes, their direction, and each dyad once."""

from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted
from unnormstat.io.nodes import NodeTable, graph_of_nodes, records
from unnormstat.io.remarks import note, warning
from unnormstat.io.ties import (
    ARC,
    HEAD,
    RELATION,
    STATE,
    TAIL,
    Rules,
    State,
    Ties,
    attribute_columns,
    is_column,
    of_relations,
    role,
    scored,
)

_MARKS = {
    "missing_dyads": State.UNOBSERVED,
    "structural_zeros": State.STRUCTURAL_ZERO,
    "structural_ones": State.STRUCTURAL_ONE,
}


def graphs_of(ties: Ties, table: NodeTable | None, rules: Rules) -> dict[Any, nx.Graph]:
    """A graph for each value of ``rules.by``, or else one, all on the same nodes."""
    ties = of_relations(ties, rules)
    if rules.self_loops == "drop":  # whatever their scores
        ties = replace(ties, table=ties.table[ties.table[TAIL] != ties.table[HEAD]])
    rows = scored(ties, rules)
    empty, places = graph_of_nodes(ties, table, rules)
    labels = np.fromiter(empty, object, len(empty))
    rows = rows.assign(**{end: places[rows[end].to_numpy(int)] for end in (TAIL, HEAD)})
    rows = _without_loops(rows, labels, rules.self_loops)

    is_two_mode = ties.modes is not None or "two_mode" in empty.graph
    rows, is_directed = _as_dyads(rows, labels, ties, rules, is_two_mode)
    if "two_mode" in empty.graph:
        _check_modes(rows, empty, labels)
    if "weight" in rows and (rows["weight"].fillna(0) % 1 == 0).all():
        rows = rows.astype({"weight": "Int64"})
    if is_column(rules.weight) and isinstance(rules.weight, str):
        rows = rows.assign(**{rules.weight: rows["weight"]})
    names, codes = rows[RELATION].cat.categories.tolist(), rows[RELATION].cat.codes
    empty = nx.DiGraph(empty) if is_directed else empty
    graphs = {name: empty.copy() if k else empty for k, name in enumerate(names)}
    for k, graph in enumerate(graphs.values()):
        _add_ties(graph, rows[codes == k], labels)
    return graphs


def _add_ties(graph: nx.Graph, rows: pd.DataFrame, labels: Array) -> None:
    tied = rows[rows[STATE] >= State.PRESENT]
    columns = [labels[tied[end].to_numpy()].tolist() for end in (TAIL, HEAD)]
    if names := attribute_columns(tied):
        columns.append(records(tied[names]))
    graph.add_edges_from(zip(*columns, strict=True))
    marks = {name: _pairs(rows[rows[STATE] == state], labels) for name, state in _MARKS.items()}
    mark_dyads(graph, marks)


def mark_dyads(graph: nx.Graph, marks: dict[str, list[tuple[Any, Any]]]) -> None:
    if marks["missing_dyads"]:
        graph.graph["missing_dyads"] = marks["missing_dyads"]
    fixed = {name: pairs for name, pairs in marks.items() if name != "missing_dyads"}
    if any(fixed.values()):
        graph.graph.update(fixed)
    if any(marks.values()):
        # The pairs must still find their nodes after the user has relabelled them.
        nx.set_node_attributes(graph, {node: node for node in graph}, "missing_dyads_label")


def _pairs(rows: pd.DataFrame, labels: Array) -> list[tuple[Any, Any]]:
    return list(zip(labels[rows[TAIL].to_numpy()], labels[rows[HEAD].to_numpy()], strict=True))


def _keys(rows: pd.DataFrame, n: int, is_ordered: bool = True) -> pd.Series:
    """A number for each row's dyad, within its relation."""
    a, b = rows[TAIL].to_numpy(np.int64), rows[HEAD].to_numpy(np.int64)
    if not is_ordered:
        a, b = np.minimum(a, b), np.maximum(a, b)
    return pd.Series((rows[RELATION].cat.codes.to_numpy(np.int64) * n + a) * n + b, rows.index)


def _reversed(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.rename(columns={TAIL: HEAD, HEAD: TAIL})


def _without_loops(rows: pd.DataFrame, labels: Array, self_loops: str) -> pd.DataFrame:
    is_loop = rows[TAIL] == rows[HEAD]
    looped = labels[rows.loc[is_loop & (rows[STATE] >= State.PRESENT), TAIL].to_numpy()]
    if len(looped) and self_loops == "raise":
        raise DataError(
            f"There are {len(looped)} self-loops, at {quoted(dict.fromkeys(looped))}. Pass "
            "self_loops='drop' to leave them out."
        )
    return rows[~is_loop].reset_index(drop=True)


def _check_modes(rows: pd.DataFrame, graph: nx.Graph, labels: Array) -> None:
    modes = np.array([mode for _, mode in graph.nodes(data="bipartite")])
    is_within = (modes[rows[TAIL]] == modes[rows[HEAD]]) & (rows[STATE] >= State.PRESENT)
    if within := _pairs(rows[is_within], labels):
        raise DataError(
            f"{len(within)} ties join nodes of the same mode, such as {quoted(within, 3)}. Remove "
            "them, or pass bipartite=False."
        )


def _as_dyads(
    rows: pd.DataFrame, labels: Array, ties: Ties, rules: Rules, is_two_mode: bool
) -> tuple[pd.DataFrame, bool]:
    """A row for each dyad, and whether the network is directed."""
    n = len(labels)
    said = bool(rows[ARC].any()) if ARC in rows and len(rows) else ties.direction
    if rules.directed and said is False:
        raise DataError(
            "The file says that the network is undirected. Leave directed= out, and convert the "
            "graph with to_directed()."
        )
    if said is True and ARC in rows and rules.directed is not False and not is_two_mode:
        # Among arcs, an undirected tie goes both ways.
        edges = rows[~rows[ARC].astype(bool)]
        returned = _reversed(edges)[~_keys(_reversed(edges), n).isin(_keys(edges, n))]
        rows = pd.concat([rows, returned], ignore_index=True)
    is_directed = said is True and not is_two_mode if rules.directed is None else rules.directed

    if not is_two_mode and (ties.form == "matrix" or said == "if asymmetric"):
        rows = _once(rows, labels, rules, is_ordered=True)
        odd = _pairs(rows[_differs_from_reverse(rows, n)], labels)
        if rules.directed is None and said and not rules.symmetrize:
            is_directed = bool(odd)
        if is_directed and not odd and len(rows):
            warning("The matrix is symmetric, so every tie is returned. Is the network undirected?")
        if is_directed:
            return rows, True
        if ties.form == "matrix" or not odd:
            return _symmetrized(rows, odd, rules.symmetrize, n), False
    dyads = _once(rows, labels, rules, is_ordered=is_directed)
    if rules.directed is None and not is_directed and said is not False:
        n_both_ways = _keys(rows, n).nunique() - len(dyads)
        if 0 < n_both_ways < len(dyads):
            raise DataError(
                f"{n_both_ways} of {len(dyads)} ties are listed both ways, as in a directed "
                "network. Pass directed=True or directed=False."
            )
    return dyads, is_directed


def _opposites(rows: pd.DataFrame, n: int) -> pd.DataFrame:
    """The state and weight of each row's reverse."""
    cells = rows.reindex(columns=[STATE, "weight"]).set_axis(_keys(rows, n))
    found = cells.reindex(_keys(_reversed(rows), n)).set_axis(rows.index)
    return found.fillna({STATE: State.ABSENT.value}).astype({STATE: int})


def _differs_from_reverse(rows: pd.DataFrame, n: int) -> pd.Series:
    other = _opposites(rows, n)
    gap = (rows.get("weight", np.nan) / other["weight"] - 1).abs()
    return (rows[STATE] != other[STATE]) | (gap > 1e-9)


def _symmetrized(rows: pd.DataFrame, odd: list[Any], rule: str | None, n: int) -> pd.DataFrame:
    """One cell for each pair. It is unobserved unless the observed direction settles it."""
    if odd and rule is None:
        raise DataError(
            f"The matrix is not symmetric, for example at {quoted(odd, 3)}. Pass directed=True, or "
            "make it undirected with read_adjacency's symmetrize='either' (a tie in either "
            "direction) or 'both'."
        )
    other, pick = _opposites(rows, n), np.fmin if rule == "both" else np.fmax
    rows = rows.assign(**{c: pick(rows[c], other[c]) for c in (STATE, "weight") if c in rows})
    return rows[~_keys(rows, n, is_ordered=False).duplicated()]


def _once(rows: pd.DataFrame, labels: Array, rules: Rules, *, is_ordered: bool) -> pd.DataFrame:
    """One row for each dyad. Nothing that differs between its rows is lost unasked."""
    n, is_merged = len(labels), rules.duplicates == "merge"
    has_scores = "weight" in rows
    if is_merged:
        rows = rows.assign(weight=rows["weight"].fillna(1) if has_scores else 1.0)
    dyad = _keys(rows, n, is_ordered)
    if dyad.is_unique:
        return rows
    # A tie that someone reports is observed; a dyad is not absent if one report is lacking.
    best = rows[STATE].groupby(dyad).transform("max")
    is_kept = (rows[STATE] == State.UNOBSERVED) == (best == State.UNOBSERVED)
    rows, dyad = rows[is_kept], dyad[is_kept]
    is_first = ~dyad.duplicated()
    if rules.duplicates == "drop":
        return rows[is_first]

    tied = rows[STATE] != State.UNOBSERVED
    others = [c for c in attribute_columns(rows) if c != "weight"]
    varies = {
        c: rows[c].map(repr, na_action="ignore").groupby(dyad).transform("nunique", dropna=False)
        > 1
        for c in [*attribute_columns(rows), STATE]
    }
    if not is_merged and (is_again := _keys(rows, n).duplicated() & tied).any():
        repeats = list(dict.fromkeys(_pairs(rows[is_again], labels)))
        split = [f", or by={c!r} for a graph of each" for c in others if varies[c][is_again].all()]
        raise DataError(
            f"{len(repeats)} ties are listed more than once: {quoted(repeats, 4)}. Pass "
            f"duplicates='merge' to add them up, or 'drop' to keep the first{''.join(split[:1])}."
        )
    counts = ["weight"] if has_scores and not is_merged else []
    if not has_scores and rules.weight is None:
        numeric = rows[others].infer_objects().convert_dtypes().select_dtypes("number")
        counts = [c for c in numeric if role(c) in (None, "score")]
    for column in counts:
        if is_merged:
            raise DataError(
                f"Rows are to be merged, but {column!r} may be a count. Pass weight={column!r} to "
                "add it up, or weight=False to count the rows."
            )
        if (differs := varies[column] | varies[STATE]).any():
            raise DataError(
                f"The tie {_pairs(rows[differs], labels)[0]} has another "
                f"{rules.weight if is_column(rules.weight) else column!r} one way than the other. "
                "Pass directed=True; or, to add them, directed=False and duplicates='merge'"
                f"{'' if has_scores else f', with weight={column!r}'}."
            )
    if lost := [column for column in others if varies[column].any()]:
        note(f"{quoted(lost)} differed between the rows of one tie, and was left out.")
    rows = rows.drop(columns=lost).assign(**{STATE: best})
    if is_merged:
        rows["weight"] = rows["weight"].groupby(dyad).transform("sum")
    return rows[is_first]
