"""Pajek's networks and projects. networkx misreads their lists, relations and mixed sections."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import pandas as pd

from unnormstat.io.formats.graph_files import Record, graph_ties
from unnormstat.io.nodes import NodeTable
from unnormstat.io.text import File
from unnormstat.io.ties import ARC, HEAD, RELATION, TAIL, Rules, Ties, chosen_relation, node_count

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


def parse(file: File, table: NodeTable | None, rules: Rules) -> Ties:
    sections = _sections(file.text)
    relations = _relations(sections)
    vertices, parts = next(iter(relations.values()))
    # The networks of a project can be read together only if they have the same vertices.
    if (
        rules.by is None
        or rules.relation is not None
        or any(x != vertices for x, _ in relations.values())
    ):
        vertices, parts = relations[chosen_relation(relations, rules.relation, file.name)]
    n, n_first, *_ = [*map(node_count, vertices.words[:2]), 0]
    n_first = n_first if n_first < n else 0
    nodes: dict[int, Record] = {k: {} for k in range(1, n + 1)}
    if odd := [row[0] for row in vertices.rows if int(row[0]) not in nodes]:
        raise ValueError(f"the vertex {odd[0]} is beyond the {n} declared")
    if labels := {int(row[0]): row[1] for row in vertices.rows if len(row) > 1}:
        nodes = {k: {"label": labels.get(k, str(k))} for k in nodes}
    for name, values in _attributes(sections, n):
        for k, value in values.items():
            nodes[k][name] = value

    edges, names, is_timed = [], [], False
    for name, (own, listed) in relations.items():
        for section in listed if own == vertices else []:
            is_timed |= any(word.startswith("[") for row in section.rows for word in row[2:4])
            for a, b, weight in _ties(section, n, n_first):
                edges.append({TAIL: a, HEAD: b, "weight": weight, ARC: "edges" not in section.kind})
                names.append(name)
    ties = graph_ties(file, list(nodes.items()), edges, ["label"], table, rules)
    return replace(
        ties,
        table=ties.table.assign(**{RELATION: pd.Categorical(names, list(relations))}),
        direction=bool(parts) and all("edges" not in section.kind for section in parts),
        modes=[int(k > n_first) for k in nodes] if n_first else None,
        is_timed=is_timed,
    )


def _sections(text: str) -> list[_Section]:
    sections: list[_Section] = []
    for line in map(str.strip, text.split("\n")):
        words = [inner or bare for inner, bare in re.findall(r'"([^"]*)"|(\S+)', line)]
        if line.startswith("*"):
            sections.append(_Section(words[0].lower(), words[1:]))
        elif words and sections and not line.startswith(("%", "#")):
            sections[-1].rows.append(words)
    return sections


def _relations(sections: list[_Section]) -> dict[str, tuple[_Section, list[_Section]]]:
    """Each network of a project, and each numbered relation of a network: its vertices and ties."""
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
    found: dict[str, tuple[_Section, list[_Section]]] = {}
    for title, vertices, parts in networks:
        named = _by_relation(parts) or {"": []}
        for name, own in named.items():
            if len(networks) > 1:
                name = title if len(named) == 1 else f"{title}: {name}"
            found[f"{name} ({len(found) + 1})" if name in found else name] = vertices, own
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


def _ties(section: _Section, n: int, n_first: int) -> Iterator[tuple[int, int, float]]:
    if section.kind == "*matrix":
        weights, width = [float(word) for row in section.rows for word in row], n - n_first
        if len(weights) != (n_first or n) * width:
            raise ValueError(f"its matrix has {len(weights)} values, not {n_first or n} × {width}")
        for k, weight in enumerate(weights):
            if weight:
                yield k // width + 1, k % width + n_first + 1, weight
        return
    for row in section.rows:
        if section.kind.endswith("list"):
            yield from ((int(row[0]), int(b), 1) for b in row[1:])
        elif len(row) < 2:
            raise ValueError(f"the line {row[0]!r} is not two vertices with a space between them")
        else:
            # Drawing options and times may follow. A line without a value has the value 1.
            word = row[2] if len(row) > 2 and not row[2].startswith("[") else "1"
            word = "nan" if word.lower() in ("na", "nan") else "1" if word.isalpha() else word
            yield int(row[0]), int(row[1]), float(word)


def _attributes(sections: list[_Section], n: int) -> Iterator[tuple[str, dict[int, Any]]]:
    """The partitions and vectors that are as long as the network, by vertex number."""
    for section, vertices in pairwise(sections):
        if section.kind in _ATTRIBUTES and vertices.words[:1] == [str(n)]:
            values = [_ATTRIBUTES[section.kind](word) for row in vertices.rows for word in row]
            name = section.title or section.kind[1:]
            if len(values) != n:
                raise ValueError(f"{name!r} has {len(values)} values for {n} vertices")
            yield name, {k: v for k, v in enumerate(values, 1) if v not in _UNKNOWN}
