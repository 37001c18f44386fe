"""GeoDa's and PySAL's lists of neighbours: GAL, and GWT, which gives each link a value."""

import pandas as pd

from unnormstat.io.nodes import NodeTable, Written, check_distinct, numbered
from unnormstat.io.text import File
from unnormstat.io.ties import HEAD, TAIL, Rules, Ties, node_count


def parse(file: File, nodes: NodeTable | None, rules: Rules) -> Ties:
    top, *lines = [line.split() for line in file.text.split("\n") if line.strip()] or [[]]
    if not (len(top) == 1 or top[:1] == ["0"]):
        raise ValueError("its first line must be the number of areas, alone or after a 0")
    n = node_count(top[min(len(top), 2) - 1])
    is_gwt = len(lines[0]) == 3 if lines else file.suffix != ".gal"
    ids, links = _gwt(lines, n, nodes) if is_gwt else _gal(lines, n)
    place = {area: k for k, area in enumerate(ids)}
    if unknown := {*links[TAIL], *links[HEAD]} - place.keys():
        raise ValueError(f"the neighbour {min(unknown)!r} is not among its areas")
    table = links.assign(**{end: links[end].map(place).astype(int) for end in (TAIL, HEAD)})
    return Ties(table, list(map(Written, ids)), file.name, "graph", "if asymmetric")


def _gal(lines: list[list[str]], n: int) -> tuple[list[str], pd.DataFrame]:
    """An area and its number of neighbours, and then those."""
    words, ids, links, k = [word for line in lines for word in line], [], [], 0
    while k + 1 < len(words):
        area, count = words[k], node_count(words[k + 1])
        ids.append(area)
        links += [(area, other) for other in words[k + 2 : k + 2 + count]]
        k += 2 + count
    if k != len(words) or len(ids) != n:
        raise ValueError(f"it does not list {n} areas, each with as many neighbours as it says")
    check_distinct(ids, "the GAL file")
    return ids, pd.DataFrame(links, columns=[TAIL, HEAD], dtype=object)


def _gwt(lines: list[list[str]], n: int, nodes: NodeTable | None) -> tuple[list[str], pd.DataFrame]:
    """A line for each link, so an island shows only in the number of areas."""
    if odd := [line for line in lines if len(line) != 3]:
        raise ValueError(f"the line {' '.join(odd[0])!r} is not two areas and a value")
    ids = list(dict.fromkeys([*(line[0] for line in lines), *(line[1] for line in lines)]))
    counted = numbered(int("0" not in ids), n)
    if set(ids) <= set(counted) and nodes is None:
        ids = counted
    if len(ids) > n or (len(ids) < n and nodes is None):
        raise ValueError(f"it declares {n} areas, and links {len(ids)}; list any islands in nodes=")
    links = pd.DataFrame(lines, columns=[TAIL, HEAD, "weight"], dtype=object)
    return ids, links.astype({"weight": float})
