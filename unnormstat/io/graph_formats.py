"""GraphML, GML and Pajek files, as multigraphs whose ties are yet to be checked."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import networkx as nx

from unnormstat.core.errors import DataError
from unnormstat.io.nodes import check_distinct
from unnormstat.io.text import decode, read_bytes, suffix_of


def _graphml(text: str) -> nx.MultiGraph:
    if len(re.findall(r"<(?:\w+:)?graph[\s>]", text)) > 1:
        raise ValueError("it holds several graphs; save each by itself")
    graph = nx.parse_graphml(text.lstrip(), force_multigraph=True)
    for _, data in graph.nodes(data=True):
        data.update(graph.graph.get("node_default", {}) | data)
    for *_, data in graph.edges(data=True):
        data.update(graph.graph.get("edge_default", {}) | data)
    return graph


def _gml(text: str) -> nx.MultiGraph:
    if not re.search(r"\bmultigraph\s+1", text):  # networkx would stop at the first repeated tie
        text = re.sub(r"\bmultigraph\s+0", "", text)
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
    graph = nx.parse_gml(text, label=None)
    labels = dict(graph.nodes(data="label"))
    if None in labels.values() or len(set(map(str, labels.values()))) < len(labels):
        return graph
    for _, data in graph.nodes(data=True):
        del data["label"]
    return nx.relabel_nodes(graph, labels)


def _pajek(text: str) -> nx.MultiGraph:
    """networkx misreads Pajek's list sections, and a file with both *Arcs and *Edges."""
    labels: dict[int, str] = {}
    ties: dict[bool, list[tuple[int, int, dict[str, Any]]]] = {}
    first_mode = None
    for heading, rows in _pajek_sections(text):
        kind = heading[0].lower()
        if kind == "*vertices" and not labels:
            labels = {k: str(k) for k in range(1, _node_count(heading[1]) + 1)}
            first_mode = int(heading[2]) if len(heading) > 2 else None
            labels |= {int(row[0]): row[1] for row in rows if len(row) > 1}
        elif kind != "*network":
            is_arc = kind.startswith("*arcs") or (kind == "*matrix" and first_mode is None)
            ties.setdefault(is_arc, []).extend(_pajek_ties(kind, rows, first_mode or 0))
    if not labels:
        raise ValueError("it has no *Vertices line")
    check_distinct(list(labels.values()), "the *Vertices section")
    is_directed = bool(ties.get(True)) or list(ties) == [True]
    graph = nx.MultiDiGraph() if is_directed else nx.MultiGraph()
    for k, label in labels.items():
        graph.add_node(label, **({} if first_mode is None else {"bipartite": int(k > first_mode)}))
    edges = ties.get(False, [])
    # Among arcs, an edge stands for an arc each way.
    returned = [(b, a, data) for a, b, data in edges if is_directed and a != b]
    for a, b, data in [*ties.get(True, []), *edges, *returned]:
        if not {a, b} <= labels.keys():
            raise ValueError(f"the tie {a} {b} names a vertex beyond the {len(labels)} declared")
        graph.add_edge(labels[a], labels[b], **data)
    return graph


def _node_count(text: str) -> int:
    if int(text) > 10_000_000:
        raise ValueError(f"it declares {text} vertices, and the limit is 10,000,000")
    return int(text)


def _pajek_sections(text: str) -> list[tuple[list[str], list[list[str]]]]:
    sections: list[tuple[list[str], list[list[str]]]] = []
    for line in map(str.strip, text.split("\n")):
        words = [inner or bare for inner, bare in re.findall(r'"([^"]+)"|(\S+)', line)]
        if line.startswith("*"):
            sections.append((words, []))
        elif words and sections and not line.startswith(("%", "#")):
            sections[-1][1].append(words)
    return sections


def _pajek_ties(
    kind: str, rows: list[list[str]], first_mode: int
) -> Iterator[tuple[int, int, dict[str, Any]]]:
    if kind not in ("*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix"):
        raise ValueError(f"it has a further {kind} section; save the one network by itself")
    for k, row in enumerate(rows, 1):
        if kind == "*matrix":
            weights = enumerate(map(float, row), first_mode + 1)
            yield from ((k, b, {"weight": weight}) for b, weight in weights if weight)
        elif kind.endswith("list"):
            yield from ((int(row[0]), int(b), {}) for b in row[1:])
        else:
            has_weight = len(row) > 2 and not row[2].isalpha()  # drawing options may follow
            yield int(row[0]), int(row[1]), {"weight": float(row[2])} if has_weight else {}


_FORMATS: dict[str, tuple[str, Callable[[str], nx.MultiGraph]]] = {
    ".graphml": ("GraphML", _graphml),
    ".xml": ("GraphML", _graphml),
    ".gml": ("GML", _gml),
    ".net": ("Pajek", _pajek),
    ".paj": ("Pajek", _pajek),
    ".pajek": ("Pajek", _pajek),
}


def is_graph_file(path: Path) -> bool:
    return suffix_of(path) in _FORMATS


def read_graph_file(path: Path) -> nx.MultiGraph:
    title, parse = _FORMATS[suffix_of(path)]
    text = decode(read_bytes(path), path.name)
    if not text.strip():
        raise DataError(f"{path.name} is empty.")
    try:
        return parse(text)
    except Exception as error:  # networkx's parsers let errors of many kinds through
        raise DataError(f"{path.name} cannot be read as {title}: {error}") from None
