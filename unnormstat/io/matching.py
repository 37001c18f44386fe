"""The nodes that the ties use, matched to those of a node table, with their modes."""

import re
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted
from unnormstat.io.ids import (
    Written,
    check_distinct,
    check_present,
    id_key,
    is_whole,
    labels_of,
    lookalikes,
)
from unnormstat.io.nodes import NodeTable, records
from unnormstat.io.remarks import note, warning
from unnormstat.io.ties import HEAD, TAIL, Rules, Ties
from unnormstat.io.values import code_key, is_missing

#: The attributes in which networkx, igraph and people keep a node's mode.
MODE_NAMES = ("bipartite", "type", "mode")


def graph_of_nodes(ties: Ties, table: NodeTable | None, rules: Rules) -> tuple[nx.Graph, Array]:
    """A graph with no ties, and the place in it of each of ``ties.nodes``."""
    graph, listed = nx.Graph(), []
    if table is not None:
        column = table.id_column(ties.nodes)
        listed = table.ids(column)
        check_present(table.table[column], table.name)
        check_distinct(listed, table.name)
    labels = labels_of([*listed, *ties.nodes])
    listed, used = labels[: len(listed)], labels[len(listed) :]
    covered = {0, 1}
    if table is None:
        graph.add_nodes_from(used)
        if ties.form == "list":
            note("An edge list cannot show isolates. Any that it lacks are not in the network.")
            graph.graph["isolates_unknown"] = True
    else:
        attributes = table.attributes(column)
        if ties.modes is not None:  # the table may list the nodes of one mode only
            known = set(listed)
            covered = {mode for x, mode in zip(used, ties.modes, strict=True) if x in known} or {0}
            others = [x for x, mode in zip(used, ties.modes, strict=True) if mode not in covered]
            graph.add_nodes_from(others if covered == {1} else [])
        graph.add_nodes_from(zip(listed, records(attributes), strict=True))
        graph.add_nodes_from(others if covered == {0} else [])
        _check_match(graph, used, listed, table.name, column, is_complete=ties.form == "matrix")
        kinds = attributes.select_dtypes("category").dtypes
        if levels := {name: kind.categories.tolist() for name, kind in kinds.items()}:
            graph.graph["levels"] = levels
    for label, data in zip(used, ties.attributes or [], strict=False):
        graph.nodes[label].update(data | graph.nodes[label])

    modes = _modes(graph, ties, used, covered, rules.bipartite)
    nx.set_node_attributes(graph, modes, "bipartite")
    if modes and rules.bipartite is not False:
        graph.graph["two_mode"] = "bipartite"
    for mode in (0, 1):
        _check_spelling(graph, [x for x in graph if modes.get(x, 0) == mode], ties, set(listed))
    place = dict(zip(graph, range(len(graph)), strict=True))
    return graph, np.array([place[label] for label in used], int)


def _check_match(
    graph: nx.Graph, used: list[Any], listed: list[Any], name: str, column: Any, is_complete: bool
) -> None:
    if unknown := [label for label in dict.fromkeys(used) if label not in graph]:
        alike = lookalikes([*unknown, *listed])
        raise DataError(
            f"{len(unknown)} ids are not in {name}: {quoted(unknown)}. Its ids, in column "
            f"{column!r}, are {quoted(listed, 3)}. Add the nodes, correct the ids, or name the "
            f"codes for no answer in na_values=."
            + (f" These differ only by case, spaces, dots or zeros: {alike}." if alike else "")
        )
    if is_complete and (absent := set(listed) - set(used)):
        raise DataError(
            f"The node table has ids that the matrix lacks: {quoted(sorted(absent, key=str))}. "
            "Remove them, or give them rows and columns."
        )


def _check_spelling(graph: nx.Graph, labels: list[Any], ties: Ties, listed: set[Any]) -> None:
    if alike := lookalikes(labels):
        said = f"These ids differ only by case, spaces, dots or zeros: {alike}."
        if ties.form == "list" and not listed.issuperset(labels):
            raise DataError(f"{said} Spell each node one way, or list them all in nodes=.")
        warning(f"{said} Each is listed as a node, and was kept as one.")
        graph.graph["distinct_ids"] = True


def _modes(
    graph: nx.Graph, ties: Ties, used: list[Any], covered: set[int], bipartite: bool | None
) -> dict[Any, int]:
    """0 or 1 for each node, or nothing for a network of one mode."""
    modes = {} if ties.modes is None else dict(zip(used, ties.modes, strict=True))
    if modes and (len(modes) == len(graph) or len(covered) == 1):
        return dict.fromkeys(graph, min(covered)) | modes
    is_asked = bool(modes or bipartite)
    if not is_asked and (ties.form != "graph" or bipartite is False):
        return {}
    # Otherwise an attribute must give it: one with two values, which every tie joins.
    table = pd.DataFrame([data for _, data in graph.nodes(data=True)], list(graph), dtype=object)
    for name in [c for c in table if modes or str(c).lower() in MODE_NAMES]:
        values = table[name].loc[used].to_numpy()
        tails, heads = (values[ties.table[end].to_numpy(int)] for end in (TAIL, HEAD))
        levels = set(table[name])
        if len(levels) != 2 or table[name].isna().any() or not len(tails) or any(tails == heads):
            continue
        is_mode = len(set(tails)) == 1 if modes else is_asked or levels == {0, 1}
        if is_mode:
            first = tails[0] if modes or isinstance(tails[0], str) else min(levels)
            return {node: int(value != first) for node, value in table[name].items()}
    if is_asked:
        raise DataError(
            f"The mode of {quoted([node for node in graph if node not in modes], 3)} is unknown. "
            "Give the nodes an attribute 'bipartite', of 0 for the first mode and 1 for the second."
        )
    return {}


def with_modes_apart(
    ties: Ties, ends: list[Any], nodes: NodeTable | None, may_be_swapped: bool
) -> Ties:
    """Where both modes use an id, the one without a node table is named after its column."""
    modes, keys = ties.modes or [], list(map(id_key, ties.nodes))
    listed = [nodes is not None and nodes.table.columns[0] == end for end in ends]
    renamed = int(not listed[1])
    is_clash = any(listed) and any(
        nodes and nodes.mentions(x) for x, mode in zip(keys, modes, strict=True) if mode == renamed
    )
    if len(set(keys)) == len(keys) and not is_clash:
        return ties
    pairs = ((keys[a], keys[b]) for a, b in zip(ties.table[TAIL], ties.table[HEAD], strict=True))
    if may_be_swapped and nx.is_bipartite(nx.Graph(pairs)):
        raise DataError(
            f"Some ids are in both columns of {ties.name}. If each column has a mode of its own, "
            f"pass source={ends[0]!r} and target={ends[1]!r}. If some rows are the other way "
            "round, pass nodes= with a column 'bipartite' of 0 and 1."
        )
    return renamed_mode(
        ties, renamed, ends[renamed] if isinstance(ends[renamed], str) else "column"
    )


def renamed_mode(ties: Ties, mode: int, prefix: str) -> Ties:
    pairs = zip(ties.nodes, ties.modes or [], strict=True)
    ids = [Written(f"{prefix} {id_key(node)}") if own == mode else node for node, own in pairs]
    example = ids[(ties.modes or []).index(mode)]
    note(f"Both modes use the same ids, so those of one are written as in {example!r}.")
    return replace(ties, nodes=ids)


# Codes for no answer, where a list of ties has them in place of a node.


_NO_ANSWER = re.compile(r"(?i)none|nobody|no ?one|no answer|unknown|refused|missing|[-?]+")


def without_no_answers(
    ties: Ties, senders: Array, nodes: NodeTable | None, rules: Rules, *, has_attributes: bool
) -> Ties:
    """Leave out the rows that name a code for no answer, and refuse what may be such a code."""
    ids = ties.nodes
    silent = np.flatnonzero(np.bincount(senders, minlength=len(ids)) == 0).tolist()
    if nodes is not None:
        silent = [k for k in silent if not nodes.mentions(ids[k])] if rules.codes else []
    suspects = set() if nodes else _suspects(ties, silent)
    # A code for an attribute, such as 9, may also be the id of a node.
    coded = silent if nodes or not has_attributes else sorted(suspects & {*silent})
    coded = [k for k in coded if _code_of(ids[k]) in rules.codes] if rules.codes else []
    if odd := [ids[k] for k in sorted(suspects - {*coded})]:
        raise DataError(
            f"{quoted(odd, 4)} in {ties.name} could be a node or a missing value. Name the codes "
            "for no answer in na_values=, correct any slips, or list all the nodes in nodes=."
        )
    if not coded:
        return ties
    is_kept = ~np.isin(range(len(ids)), coded)
    table, place = ties.table[~ties.table[HEAD].isin(coded)], np.cumsum(is_kept) - 1
    return replace(
        ties,
        table=table.assign(**{end: place[table[end]] for end in (TAIL, HEAD)}),
        nodes=[ids[k] for k in np.flatnonzero(is_kept)],
        modes=ties.modes and np.array(ties.modes)[is_kept].tolist(),
    )


def _code_of(node: Any) -> float | str:
    return "" if pd.isna(node) is True else code_key(node)


def _suspects(ties: Ties, silent: list[int]) -> set[int]:
    """Ids such as NA, words among numbers, and those named only, like 99 beyond the others."""
    texts = list(map(id_key, ties.nodes))
    words = [k for k, text in enumerate(texts) if not (text.isascii() and text.isdecimal())]
    found = {k for k in words if is_missing(texts[k]) and isinstance(ties.nodes[k], str | float)}
    found |= {k for k in {*words} & {*silent} if _NO_ANSWER.fullmatch(texts[k])}
    if len(words) < len(texts) / 4 and ties.modes is None:
        found |= {k for k in words if not re.fullmatch(r"-?[0-9.]+", texts[k])}
    codes = [k for k in silent if re.fullmatch(r"-[1-9]\d*|9+[789]|88+|77+", texts[k])]
    if codes:
        others = [int(x) for k, x in enumerate(texts) if k not in codes and is_whole(x)]
        low, high = min(others, default=0), max(others, default=0)
        found |= {k for k in codes if int(texts[k]) < 0 <= low or int(texts[k]) > 1.25 * high > 0}
        found |= set(codes) if not others else set()
    return found
