"""Pajek's networks and projects. networkx misreads their lists, relations and mixed sections."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import networkx as nx

from unnormstat.io.nodes import check_distinct
from unnormstat.io.text import File
from unnormstat.io.ties import Tie, chosen_relation, node_count

_TIES = ("*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")
_ATTRIBUTES = {"*partition": int, "*vector": float}
_UNKNOWN = (9_999_998, 999_999_997, 999_999_998)  # marks for a missing value


@dataclass
class _Section:
    kind: str
    words: list[str]
    rows: list[list[str]] = field(default_factory=list)

    @property
    def title(self) -> str:
        return re.sub(r"(?i)\.(net|clu|vec)\b.*| \(\d+\)$", "", " ".join(self.words))


@dataclass
class _Relation:
    vertices: _Section
    sections: list[_Section] = field(default_factory=list)


def parse_pajek(file: File, relation: Any) -> nx.MultiGraph:
    sections = _sections(file.text)
    relations = _relations(sections)
    chosen = relations[chosen_relation(relations, relation, file.name)]
    n, *modes = map(node_count, chosen.vertices.words[:2])
    n_first = modes[0] if modes else 0
    labels = {k: str(k) for k in range(1, n + 1)}
    labels |= {int(row[0]): row[1] for row in chosen.vertices.rows if len(row) > 1}
    check_distinct(list(labels.values()), "the *Vertices section")

    ties: dict[bool, list[Tie]] = {}
    for section in chosen.sections:
        are_arcs = section.kind.startswith("*arcs") or (section.kind == "*matrix" and not modes)
        ties.setdefault(are_arcs, []).extend(_ties(section, n, n_first))
    is_directed = bool(ties.get(True)) or list(ties) == [True]
    graph = nx.MultiDiGraph() if is_directed else nx.MultiGraph()
    graph.add_nodes_from(labels.values())
    if modes:
        nx.set_node_attributes(graph, {labels[k]: int(k > n_first) for k in labels}, "bipartite")
    for name, values in _attributes(sections, n):
        nx.set_node_attributes(graph, {labels[k]: value for k, value in values.items()}, name)
    edges = ties.get(False, [])
    # Among arcs, an edge stands for an arc each way.
    returned = [Tie(b, a, data) for a, b, data in edges if is_directed and a != b]
    for a, b, data in [*ties.get(True, []), *edges, *returned]:
        if not {a, b} <= labels.keys():
            raise ValueError(f"the tie {a} {b} names a vertex beyond the {len(labels)} declared")
        graph.add_edge(labels[a], labels[b], **data)
    return graph


def _sections(text: str) -> list[_Section]:
    sections: list[_Section] = []
    for line in map(str.strip, text.split("\n")):
        words = [inner or bare for inner, bare in re.findall(r'"([^"]+)"|(\S+)', line)]
        if line.startswith("*"):
            sections.append(_Section(words[0].lower(), words[1:]))
        elif words and sections and not line.startswith(("%", "#")):
            sections[-1].rows.append(words)
    return sections


def _relations(sections: list[_Section]) -> dict[str, _Relation]:
    """Each network of a project, and each numbered relation of a network, by its name."""
    networks: list[tuple[str, _Section, list[_Section]]] = []
    for before, section in pairwise([_Section("*network", []), *sections]):
        if section.kind == "*vertices" and before.kind in ("*network", *_TIES):
            title = before.title if before.kind == "*network" else ""
            networks.append((title or str(len(networks) + 1), section, []))
        elif section.kind in _TIES and networks:
            networks[-1][2].append(section)
        elif not re.match(
            r"\*(vertices|network|partition|vector|permut|cluster|hier)", section.kind
        ):
            raise ValueError(f"it has a {section.kind} section that is unknown or out of place")
    if not networks:
        raise ValueError("it has no *Vertices line")
    found: dict[str, _Relation] = {}
    for title, vertices, parts in networks:
        named = _by_relation(parts) or {"": []}
        for name, own in named.items():
            if len(networks) > 1:
                name = title if len(named) == 1 else f"{title}: {name}"
            found[f"{name} ({len(found) + 1})" if name in found else name] = _Relation(
                vertices, own
            )
    return found


def _by_relation(sections: list[_Section]) -> dict[str, list[_Section]]:
    """A section is headed ``*Arcs :2 "avoids"``, and a single row may start with ``2:``."""
    names: dict[str, str] = {}
    numbered: dict[str, list[_Section]] = {}
    for section in sections:
        heading = re.fullmatch(r": ?(\d+) ?(.*)", " ".join(section.words))
        number = heading[1] if heading else ""
        if heading and heading[2]:
            names[number] = heading[2]
        rows: dict[str, list[list[str]]] = {number: []} if heading or not section.rows else {}
        for row in section.rows:
            if row[0].endswith(":"):
                rows.setdefault(row[0][:-1], []).append(row[1:])
            else:
                rows.setdefault(number, []).append(row)
        for key, own in rows.items():
            numbered.setdefault(key, []).append(_Section(section.kind, [], own))
    if len(numbered) > 1 and not any(section.rows for section in numbered.get("", [])):
        numbered.pop("", None)
    by_name: dict[str, list[_Section]] = {}
    for number, own_sections in numbered.items():
        name = names.get(number, number or "unnumbered")
        by_name[f"{name} ({number})" if name in by_name else name] = own_sections
    return by_name


def _ties(section: _Section, n: int, n_first: int) -> Iterator[Tie]:
    if section.kind == "*matrix":
        weights, width = [float(word) for row in section.rows for word in row], n - n_first
        if len(weights) != (n_first or n) * width:
            raise ValueError(f"its matrix has {len(weights)} values, not {n_first or n} × {width}")
        for k, weight in enumerate(weights):
            if weight:
                yield Tie(k // width + 1, k % width + n_first + 1, {"weight": weight})
        return
    for row in section.rows:
        if section.kind.endswith("list"):
            yield from (Tie(int(row[0]), int(b), {}) for b in row[1:])
        elif len(row) < 2:
            raise ValueError(f"the line {row[0]!r} is not two vertices with a space between them")
        else:
            has_weight = len(row) > 2 and not row[2].isalpha()  # drawing options may follow
            yield Tie(int(row[0]), int(row[1]), {"weight": float(row[2])} if has_weight else {})


def _attributes(sections: list[_Section], n: int) -> Iterator[tuple[str, dict[int, Any]]]:
    """The partitions and vectors that are as long as the network, by vertex number."""
    for section, vertices in pairwise(sections):
        if section.kind in _ATTRIBUTES and vertices.words[:1] == [str(n)]:
            values = [_ATTRIBUTES[section.kind](word) for row in vertices.rows for word in row]
            name = section.title or section.kind[1:]
            if len(values) != n:
                raise ValueError(f"{name!r} has {len(values)} values for {n} vertices")
            yield name, {k: v for k, v in enumerate(values, 1) if v not in _UNKNOWN}
