"""Pictures of fields and of item networks."""

from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.results.plots import literal, panels

_OFF, _ON, _UNKNOWN = "#f2efe6", "#24425e", "#d9893b"
_POSITIVE, _NEGATIVE = "#2166ac", "#c0392b"


def plot_fields(fields: Mapping[str, Array], where: Array | nx.Graph) -> Any:
    """A panel for each title's site values, from 0 to 1 or NaN, on a lattice's mask or a graph."""
    from matplotlib.colors import LinearSegmentedColormap

    colours = LinearSegmentedColormap.from_list("field", [_OFF, _ON]).with_extremes(under=_UNKNOWN)
    shading = {"cmap": colours, "vmin": 0, "vmax": 1}
    is_graph = isinstance(where, nx.Graph)
    aspect = 1.0 if is_graph else where.shape[0] / where.shape[1]
    if aspect < 0.4:
        figure, axes = panels(len(fields), width=8, height=8 * aspect + 0.4, columns=1)
    else:
        width = min(2.6, 4 / aspect)
        figure, axes = panels(len(fields), width=max(width, 1.2), height=width * aspect + 0.2)
    positions = _field_positions(where) if is_graph else None
    for axis, (title, values) in zip(axes, fields.items(), strict=True):
        shades = np.nan_to_num(values, nan=-1.0)
        if is_graph:
            size = min(120, 6000 / len(shades))
            outline = {"edgecolors": "0.4", "linewidths": 0.4, "edge_color": "0.7", "width": 0.5}
            nx.draw(where, positions, axis, node_color=shades, node_size=size, **outline, **shading)
        else:
            image = np.full(where.shape, np.nan)
            image[where] = shades
            axis.imshow(image, interpolation="nearest", **shading)
        axis.set_title(title, fontsize="medium")
        axis.set_axis_off()
    return figure


def _field_positions(graph: nx.Graph) -> Any:
    positions = nx.get_node_attributes(graph, "pos")
    return positions if len(positions) == len(graph) else nx.spring_layout(graph, seed=0)


def plot_network(graph: nx.Graph, pos: Any, axis: Any) -> Any:
    """Items joined by lines whose width is the size of their coupling."""
    from matplotlib.lines import Line2D

    axis = axis or panels(1, width=6, height=5.6)[1][0]
    pos = nx.circular_layout(graph) if pos is None else pos
    if absent := [node for node in graph if node not in pos]:
        raise ValueError(f"pos has no position for {absent[0]!r}.")
    edges = sorted(graph.edges(data="weight"), key=lambda edge: abs(edge[2]))
    if edges:
        weights = np.array([weight for *_, weight in edges])
        largest = np.abs(weights).max()
        sizes = np.abs(weights) / largest
        colours = np.where(weights > 0, _POSITIVE, _NEGATIVE).tolist()
        style = {"width": 0.3 + 4 * sizes, "edge_color": colours, "alpha": 0.2 + 0.8 * sizes}
        nx.draw_networkx_edges(graph, pos, [edge[:2] for edge in edges], ax=axis, **style)
        keys = [Line2D([], [], color=colour, linewidth=4.3) for colour in (_POSITIVE, _NEGATIVE)]
        labels = [f"J = {value:+.2g}" for value in (largest, -largest)]
        axis.legend(keys, labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2)
    box = {"boxstyle": "round", "facecolor": _OFF, "edgecolor": "0.5", "linewidth": 0.5}
    names = {node: literal(node) for node in graph}
    size = 8 if len(graph) <= 40 else 5
    nx.draw_networkx_labels(graph, pos, names, font_size=size, bbox=box, clip_on=False, ax=axis)
    axis.update_datalim(list(pos.values()))
    axis.margins(0.08)
    axis.autoscale_view()
    axis.set_axis_off()
    return axis.figure
