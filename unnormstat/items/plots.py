"""Pictures of item networks."""

from typing import Any

import networkx as nx
import numpy as np

from unnormstat.results.plots import literal, panels

_POSITIVE, _NEGATIVE, _LABEL_BOX = "#2166ac", "#c0392b", "#f2efe6"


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
    box = {"boxstyle": "round", "facecolor": _LABEL_BOX, "edgecolor": "0.5", "linewidth": 0.5}
    names = {node: literal(node) for node in graph}
    size = 8 if len(graph) <= 40 else 5
    nx.draw_networkx_labels(graph, pos, names, font_size=size, bbox=box, clip_on=False, ax=axis)
    axis.update_datalim(list(pos.values()))
    axis.margins(0.08)
    axis.autoscale_view()
    axis.set_axis_off()
    return axis.figure
