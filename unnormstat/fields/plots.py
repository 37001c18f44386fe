"""Pictures of fields."""

from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.results.plots import panels

_OFF, _ON, _UNKNOWN = "#f2efe6", "#24425e", "#d9893b"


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
