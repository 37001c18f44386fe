"""Ties as a file lists them, and the checks on their way into a graph."""

import re
from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.errors import DataError, check_choice, check_flag, quoted, suggestion, warn
from unnormstat.io.values import Codes, code_key, is_number

MAX_NODES = 10_000_000
_YES = {"1", "1.0", "true", "yes", "y"}
_NO = {"0", "0.0", "false", "no", "n"}
_RELATION_NAMES = re.compile(r"(?i)relation(ship)?|layer|network|wave|((tie|edge)[ _.]?)?type")
_COUNTER_NAMES = re.compile(r"(?i).*id|key|index|time.*|start|end|onset|terminus|directed")


class Tie(NamedTuple):
    tail: Any
    head: Any
    data: dict[Any, Any]


@dataclass(frozen=True)
class Ties:
    """Ties as they were listed, before any check."""

    listed: list[Tie]
    name: str
    #: The nodes that the file itself lists, with their attributes.
    nodes: dict[Any, dict[Any, Any]] = field(default_factory=dict)
    #: What the file says, if it does.
    is_directed: bool | None = None

    @property
    def attributes(self) -> pd.DataFrame:
        return pd.DataFrame([tie.data for tie in self.listed], dtype=object)


def check_options(directed: bool | None, self_loops: str) -> None:
    if directed is not None:
        check_flag("directed", directed)
    check_choice("self_loops", self_loops, ("raise", "drop"))


def node_count(declared: Any) -> int:
    if int(declared) > MAX_NODES:
        raise ValueError(f"it declares {declared} vertices, and the limit is {MAX_NODES:,}")
    return int(declared)


def chosen_relation(names: Collection[Any], relation: Any, file: str) -> Any:
    """One of a file's relations, by its name in any case, or else by its place from 1."""
    if relation is None and len(names) > 1:
        raise DataError(f"{file} holds several relations: {quoted(names)}. Pass one as relation=.")
    if relation is None:
        return next(iter(names), None)
    by_key = {code_key(k): name for k, name in enumerate(names, 1) if not is_number(str(name))}
    by_key |= {code_key(name): name for name in names}
    if code_key(relation) not in by_key:
        raise DataError(f"{file} has no relation {relation!r}. {suggestion(relation, names)}")
    return by_key[code_key(relation)]


def of_relation(ties: Ties, relation: Any) -> Ties:
    """The ties of one relation, where an attribute such as "wave" tells them apart."""
    table = ties.attributes
    kinds = {c: table[c].dropna().unique() for c in table if _RELATION_NAMES.fullmatch(str(c))}
    kinds = {c: names for c, names in kinds.items() if not declares_direction(c, table[c])}
    if relation is None:
        if mixed := [column for column, names in kinds.items() if len(names) > 1]:
            warn(
                f"{mixed[0]!r} in {ties.name} is {quoted(kinds[mixed[0]], 4)}, and these were "
                "pooled in one network. To keep one, pass it as relation=."
            )
        return ties
    fitting = [c for c, names in kinds.items() if code_key(relation) in map(code_key, names)]
    if len(fitting) != 1:
        raise DataError(
            f"relation= needs one column of {ties.name}, named relation, layer, wave or type, that "
            f"holds {relation!r}. {suggestion(relation, [x for c in kinds for x in kinds[c]])}"
        )
    keys = table[fitting[0]].map(code_key)
    kept = [tie for tie, key in zip(ties.listed, keys, strict=True) if key == code_key(relation)]
    # A node with ties in another relation only is an isolate in this one.
    ends = [end for tie in ties.listed for end in (tie.tail, tie.head)]
    return replace(ties, listed=kept, nodes=ties.nodes or {end: {} for end in ends})


def declares_direction(name: Hashable, values: pd.Series) -> set[bool]:
    """Which of directed and undirected a column says, as Gephi's Type does. Mostly neither."""
    words = _words(values)
    if words <= {"directed", "undirected"}:
        return {word == "directed" for word in words}
    if str(name).lower() == "directed" and words <= _YES | _NO:
        return {word in _YES for word in words}
    return set()


def _words(values: pd.Series) -> set[str]:
    return {str(value).strip().lower() for value in values.dropna().map(str).unique()}


def warn_of_denied_ties(ties: Ties) -> None:
    table = ties.attributes.drop(columns="weight", errors="ignore")
    if scores := [c for c in table if not _COUNTER_NAMES.fullmatch(str(c)) and _denies(table[c])]:
        warn(
            f"Every row of {ties.name} is read as a tie, even where {quoted(scores)} is 0, "
            "negative or false. If those rows are not ties, remove them, as in "
            f"read_network(table[table[{scores[0]!r}] > 0], nodes=...)."
        )


def _denies(values: pd.Series) -> bool:
    """Whether a column has a score of 0 or less, or says yes in only some of its rows."""
    words = _words(values)
    if words & _YES and words <= _YES | _NO:
        return bool(words & _NO) or bool(values.isna().any())
    scores = pd.to_numeric(pd.Series(list(words), dtype=object), errors="coerce")
    is_score = scores.notna().mean() > 0.5
    return bool(is_score and scores.min() <= 0) or bool(words & {"none", "never"})


def add_ties(
    graph: nx.Graph,
    listed: list[Tie],
    *,
    self_loops: str,
    duplicates: str,
    codes: Codes,
    is_order_known: bool,
) -> int:
    """Check and add the ties, and count the undirected ones that were listed each way."""
    unobserved = [(a, b) for a, b, data in listed if a != b and _is_unobserved(data, codes)]
    listed = [tie for tie in listed if not _is_unobserved(tie.data, codes)]
    check_loops([a for a, b, _ in listed if a == b], self_loops)
    listed = [tie for tie in listed if tie.tail != tie.head]
    check_weights([(a, b, data["weight"]) for a, b, data in listed if "weight" in data])

    counts = Counter((a, b) for a, b, _ in listed)
    # networkx forgets which way round a graph file wrote an undirected tie.
    is_doubled = not is_order_known and not graph.is_directed() and set(counts.values()) == {2}
    repeats = [pair for pair, n in counts.items() if n > 1]
    if repeats and duplicates == "raise" and not is_doubled:
        raise DataError(
            f"{len(repeats)} ties are listed more than once: {quoted(repeats, 4)}. Pass "
            "duplicates='merge' to count each once."
        )
    once: dict[tuple[Any, Any], dict[Any, Any]] = {}
    for a, b, data in listed:
        if (a, b) not in once:
            once[a, b] = dict(data)
        elif duplicates == "merge" and "weight" in data:
            once[a, b]["weight"] = once[a, b].get("weight", 1) + data["weight"]
    for (a, b), data in once.items():
        if graph.has_edge(a, b):
            data = _both_directions(graph[a][b], data, (a, b), duplicates)
        graph.add_edges_from([(a, b, data)])
    mark_unobserved(graph, [pair for pair in unobserved if not graph.has_edge(*pair)])
    return len(once) - graph.number_of_edges()


def _is_unobserved(data: dict[Any, Any], codes: Codes) -> bool:
    if not codes or "weight" not in data:
        return False
    return bool(pd.isna(data["weight"])) or code_key(data["weight"]) in codes


def _both_directions(
    kept: dict[Any, Any], other: dict[Any, Any], pair: tuple[Any, Any], duplicates: str
) -> dict[Any, Any]:
    if kept.get("weight") == other.get("weight") or duplicates == "drop":
        return kept
    if duplicates == "raise":
        raise DataError(
            f"The tie {pair} has weight {other.get('weight')} one way and {kept.get('weight')} the "
            "other. Pass directed=True, or duplicates='merge' to add them."
        )
    return kept | {"weight": kept["weight"] + other["weight"]}


def mark_unobserved(graph: nx.Graph, pairs: list[tuple[Any, Any]]) -> None:
    if pairs:
        graph.graph["missing_dyads"] = pairs
        # The pairs must still find their nodes after the user has relabelled them.
        nx.set_node_attributes(graph, {node: node for node in graph}, "missing_dyads_label")


def check_loops(looped: list[Any], self_loops: str) -> None:
    if looped and self_loops == "raise":
        raise DataError(
            f"There are {len(looped)} self-loops, at {quoted(dict.fromkeys(looped))}. Pass "
            "self_loops='drop' to leave them out."
        )


def check_weights(weighted: list[tuple[Any, Any, Any]]) -> None:
    odd = [tie for tie in weighted if not (isinstance(tie[2], Real) and 0 < float(tie[2]) < np.inf)]
    if odd:
        odd.sort(key=lambda tie: is_number(str(tie[2])))  # one word makes a whole column text
        raise DataError(
            f"{len(odd)} ties have a weight that is not a positive number: {quoted(odd, 3)}. "
            "Remove those that are not ties, and name the marks of unobserved ones in na_values=."
        )
