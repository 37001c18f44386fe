"""Pictures of fields."""

from collections.abc import Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.postfit.report import literal, panels

_OFF, _ON, _UNKNOWN = "#f2efe6", "#24425e", "#d9893b"
# From Paul Tol's muted scheme, which is safe for colour-blind readers.
_LEVELS = ["#ddcc77", "#117733", "#88ccee", "#332288", "#cc6677", "#44aa99", "#882255", "#aa4499"]
_NO_LEVEL = "#dddddd"


def plot_fields(fields: Mapping[str, Array], where: Array | nx.Graph) -> Any:
    """A panel for each title's site values, from 0 to 1 or NaN, on a lattice's mask or a graph."""
    from matplotlib.colors import LinearSegmentedColormap

    colours = LinearSegmentedColormap.from_list("field", [_OFF, _ON]).with_extremes(under=_UNKNOWN)
    return draw_panels(fields, where, {"cmap": colours, "vmin": 0, "vmax": 1})


def plot_maps(fields: Mapping[str, Array], where: Array | nx.Graph, levels: Sequence[Any]) -> Any:
    """``plot_fields`` for the positions of levels, with a key."""
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    count = len(levels)
    colours = (
        _LEVELS[:count] if count <= len(_LEVELS) else colormaps["turbo"](np.linspace(0, 1, count))
    )
    colour_map = ListedColormap(colours).with_extremes(under=_NO_LEVEL)
    figure = draw_panels(fields, where, {"cmap": colour_map, "vmin": -0.5, "vmax": count - 0.5})
    keys, labels = [Patch(color=colour) for colour in colours], [literal(level) for level in levels]
    if any(np.isnan(values).any() for values in fields.values()):
        keys, labels = [*keys, Patch(color=_NO_LEVEL)], [*labels, "unobserved"]
    columns = 6 if max(map(len, labels)) > 3 else 12
    figure.set_figheight(figure.get_figheight() + 0.25 * np.ceil(len(labels) / columns))
    figure.legend(keys, labels, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def draw_panels(
    fields: Mapping[str, Array], where: Array | nx.Graph, shading: dict[str, Any]
) -> Any:
    is_graph = isinstance(where, nx.Graph)
    aspect = 1.0 if is_graph else where.shape[0] / where.shape[1]
    if aspect < 0.4:
        figure, axes = panels(len(fields), width=8, height=8 * aspect + 0.4, columns=1)
    else:
        width = min(2.6, 4 / aspect)
        figure, axes = panels(len(fields), width=max(width, 1.2), height=width * aspect + 0.2)
    positions = _field_positions(where) if is_graph else None
    for axis, (title, values) in zip(axes, fields.items(), strict=True):
        shades = np.nan_to_num(values.astype(float), nan=-1.0)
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
