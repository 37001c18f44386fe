"""GraphML, GML and Pajek files, as ties that are yet to be checked."""

import re
from typing import Any

import networkx as nx

from unnormstat.core.errors import DataError
from unnormstat.io.nodes import Written, check_distinct
from unnormstat.io.pajek import parse_pajek
from unnormstat.io.text import File, reading
from unnormstat.io.ties import Tie, Ties, of_relation
from unnormstat.io.values import Codes, code_key


def read_graph_file(file: File, kind: str, relation: Any, codes: Codes) -> Ties:
    if not file.text.strip():
        raise DataError(f"{file.name} is empty.")
    with reading(file, kind):
        if kind == "Pajek":
            graph = parse_pajek(file, relation)
        else:
            graph = _graphml(file.text) if kind == "GraphML" else _gml(file.text)

    def known(data: dict[Any, Any]) -> dict[Any, Any]:
        """A coded weight stays, to mark its dyad as unobserved."""
        if not codes:
            return data
        return {
            k: value for k, value in data.items() if k == "weight" or code_key(value) not in codes
        }

    written = {node: Written(str(node).strip()) for node in graph}
    check_distinct(list(written.values()), "the file")
    ties = Ties(
        listed=[Tie(written[a], written[b], known(data)) for a, b, data in graph.edges(data=True)],
        name=file.name,
        nodes={written[node]: known(data) for node, data in graph.nodes(data=True)},
        is_directed=graph.is_directed(),
    )
    return ties if kind == "Pajek" else of_relation(ties, relation)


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
    # networkx knows an exponent only after a decimal point, and reads 1e-05 as 1 and a key e.
    text = re.sub(
        r'"[^"]*"|#.*|(?<![\w.])(\d+)(?=[eE][+-]?\d)',
        lambda found: f"{found[1]}.0" if found[1] else found[0],
        text,
    )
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
