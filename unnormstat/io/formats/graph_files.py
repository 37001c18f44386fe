"""GraphML, GEXF and GML, which declare each node and tie with its attributes.

networkx refuses mixed directions, forgets the way round that a tie was written, lets one repeated
tie replace another, and skips some defaults. So these are parsed here.
"""

import html
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from unnormstat.io.nodes import NodeTable, Written, check_distinct, id_key
from unnormstat.io.remarks import note
from unnormstat.io.text import File
from unnormstat.io.ties import ARC, HEAD, TAIL, Rules, Ties
from unnormstat.io.values import code_key, is_missing

Record = dict[Any, Any]
_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_TYPES: dict[str | None, Any] = {
    **dict.fromkeys(("int", "integer", "long", "short", "byte", "biginteger"), int),
    **dict.fromkeys(("float", "double", "bigdecimal"), float),
    "boolean": lambda text: _TRUTH[text.lower()],
}


def graph_ties(
    file: File,
    nodes: list[tuple[Any, Record]],
    edges: list[Record],
    captions: Iterable[str],
    table: NodeTable | None,
    rules: Rules,
) -> Ties:
    """Nodes are named by the first of the attributes ``captions`` that tells them all apart."""

    def is_known(value: Any) -> bool:
        is_coded = bool(rules.codes) and code_key(value) in rules.codes
        return not (is_coded or (isinstance(value, str | float) and is_missing(str(value).strip())))

    ids = [Written(str(node).strip()) for node, _ in nodes]
    check_distinct(ids, file.name)
    place = {str(node): k for k, node in enumerate(ids)}
    rows = []
    for edge in edges:
        ends = {end: place.get(str(edge[end]).strip()) for end in (TAIL, HEAD)}
        if None in ends.values():
            raise ValueError(
                f"the tie {edge[TAIL]} {edge[HEAD]} names a vertex that is not declared"
            )
        # A weight that is missing or coded stays, as it may mark its dyad as unobserved.
        rows.append({k: x for k, x in edge.items() if k == "weight" or is_known(x)} | ends)
    names = dict.fromkeys([TAIL, HEAD, *(name for row in rows for name in row)])
    columns = {name: pd.Series([row.get(name) for row in rows], dtype=object) for name in names}

    labels = ids
    for caption in captions:
        given = [Written(str(data.get(caption, "")).strip()) for _, data in nodes]
        if table and all(map(table.mentions, ids)) and not all(map(table.mentions, given)):
            continue
        if all(given) and len(set(map(id_key, given))) == len(given):
            labels = given
            if caption == "label":
                nodes = [
                    (node, {k: x for k, x in data.items() if k != caption}) for node, data in nodes
                ]
            break
        if any(given):
            note(f"Nodes keep the ids in {file.name}, as {caption!r} does not tell them apart.")
    attributes = [{k: x for k, x in data.items() if is_known(x)} for _, data in nodes]
    return Ties(pd.DataFrame(columns), labels, file.name, "graph", attributes=attributes)


def _only_graph(text: str) -> tuple[ElementTree.Element, ElementTree.Element]:
    root = ElementTree.fromstring(text.lstrip())
    graphs = root.findall(".//{*}graph")
    if len(graphs) != 1:
        raise ValueError(f"it holds {len(graphs)} graphs; save each by itself")
    if root.find(".//{*}hyperedge") is not None:
        raise ValueError("it has hyperedges; list them as a two-mode network")
    return root, graphs[0]


def _values(keys: dict[Any, Any], given: Iterable[tuple[Any, str | None]]) -> Record:
    """By name and in their types, a node's or tie's values, and the defaults where it has none."""
    texts = {key: default for key, (_, _, default) in keys.items() if default is not None}
    values = {}
    for key, text in (texts | dict(given)).items():
        if key not in keys:
            raise ValueError(f"the attribute {key!r} is not declared")
        name, kind, _ = keys[key]
        text = (text or "").strip()
        values[name] = text if is_missing(text) else _TYPES.get(kind, str)(text)
    return values


def graphml(file: File, table: NodeTable | None, rules: Rules) -> Ties:
    root, graph = _only_graph(file.text)
    keys: dict[str, dict[Any, Any]] = {"node": {}, "edge": {}}
    for key in root.findall("{*}key"):
        name = key.get("attr.name", key.get("id"))
        for kind, own in keys.items():
            default = key.findtext("{*}default") if key.get("for", "all") in (kind, "all") else None
            own[key.get("id")] = name, key.get("attr.type"), default

    def values(element: ElementTree.Element, kind: str) -> Record:
        # yEd keeps drawing instructions, and the label among them, in elements of its own.
        given = [(x.get("key"), x.text) for x in element.findall("{*}data") if not len(x)]
        label = element.findtext(f".//{{*}}{kind.title()}Label")
        return ({"label": label} if label else {}) | _values(keys[kind], given)

    is_directed = graph.get("edgedefault") == "directed"
    nodes = [(node.attrib["id"], values(node, "node")) for node in graph.findall("{*}node")]
    edges = [
        values(edge, "edge")
        | {TAIL: edge.get("source"), HEAD: edge.get("target")}
        | {ARC: _TRUTH[edge.get("directed", str(is_directed)).lower()]}
        for edge in graph.findall("{*}edge")
    ]
    # igraph and yEd number the nodes of each file afresh.
    are_numbered = all(re.fullmatch(r"n\d+", node) for node, _ in nodes)
    captions = ("name", "vertex.names", "id", "label") if are_numbered else ()
    return replace(graph_ties(file, nodes, edges, captions, table, rules), direction=is_directed)


def gexf(file: File, table: NodeTable | None, rules: Rules) -> Ties:
    _, graph = _only_graph(file.text)
    keys: dict[Any, dict[Any, Any]] = {"node": {}, "edge": {"weight": ("weight", "double", None)}}
    for group in graph.findall("{*}attributes"):
        for key in group.findall("{*}attribute"):
            found = key.get("title", key.get("id")), key.get("type"), key.findtext("{*}default")
            keys[group.get("class")][key.get("id")] = found

    def values(element: ElementTree.Element, kind: str) -> Record:
        listed = element.findall("{*}attvalues/{*}attvalue")
        given = [(x.get("for", x.get("id")), x.get("value")) for x in listed]
        if len(dict(given)) < len(given):
            raise ValueError("an attribute changes over time; export each wave by itself")
        own = {name: element.attrib[name] for name in ("label", "kind") if name in element.attrib}
        return own | _values(keys[kind], given)

    default = graph.get("defaultedgetype", "undirected")
    nodes = [(node.attrib["id"], values(node, "node")) for node in graph.findall(".//{*}node")]
    edges, is_timed = [], False
    for edge in graph.findall(".//{*}edge"):
        kind = edge.get("type", default)
        if kind not in ("directed", "undirected", "mutual"):
            raise ValueError(f"a tie has the type {kind!r}")
        data = {"weight": float(edge.get("weight", 1))} | values(edge, "edge")
        edges.append(
            data | {TAIL: edge.get("source"), HEAD: edge.get("target"), ARC: kind != "undirected"}
        )
        if kind == "mutual":
            edges.append(edges[-1] | {TAIL: edge.get("target"), HEAD: edge.get("source")})
        is_timed |= any(re.match("start|end|timestamp|interval", name) for name in edge.attrib)
        is_timed |= any(re.search(r"(spells|slices)$", child.tag) for child in edge)
    ties = graph_ties(file, nodes, edges, ["label"], table, rules)
    return replace(ties, direction=default != "undirected", is_timed=is_timed)


def gml(file: File, table: NodeTable | None, rules: Rules) -> Ties:
    graphs = [value for key, value in _gml_pairs(file.text) if key == "graph"]
    if len(graphs) != 1:
        raise ValueError(f"it holds {len(graphs)} graphs; save each by itself")
    is_directed = bool(dict(graphs[0]).get("directed", 0))
    nodes, edges = [], []
    for kind, pairs in graphs[0]:
        if kind not in ("node", "edge"):
            continue
        data = {key: dict(value) if isinstance(value, list) else value for key, value in pairs}
        if kind == "node":
            nodes.append((data.pop("id"), data))
            continue
        own = {TAIL: data.pop("source"), HEAD: data.pop("target")}
        own[ARC] = bool(data.pop("directed", is_directed))
        # Gephi calls the weight "value".
        edges.append(({"weight": data["value"]} if "value" in data else {}) | data | own)
    ties = graph_ties(file, nodes, edges, ("label", "name", "vertexnames"), table, rules)
    return replace(ties, direction=is_directed)


def _gml_pairs(text: str) -> list[tuple[str, Any]]:
    """Keys and their values, which are numbers, text, or such lists in brackets."""
    words = (x for x in re.findall(r'"[^"]*"|#.*|[\[\]"]|[^\s\[\]"]+', text) if x[0] != "#")
    stack: list[list[tuple[str, Any]]] = [[]]
    for key in words:
        if key == "]" and len(stack) > 1:
            stack.pop()
            continue
        word = next(words, "]")
        if not re.fullmatch(r"[^\W\d][\w.-]*", key) or word in ("]", '"'):
            raise ValueError(f"{key!r} is not a key with a value")
        if word == "[":
            stack.append([])
            stack[-2].append((key, stack[-1]))
        elif re.fullmatch(r"(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|nan)", word):
            stack[-1].append((key, int(word) if word.lstrip("+-").isdecimal() else float(word)))
        else:
            stack[-1].append(
                (key, re.sub(r"&#?\w+;", lambda x: html.unescape(x[0]), word.strip('"')))
            )
    if len(stack) > 1:
        raise ValueError("a bracket is not closed")
    return stack[0]
