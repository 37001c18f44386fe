"""Pictures of fields."""

from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.inputs.binary_values import Levels
from unnormstat.inputs.levels import Scale
from unnormstat.postfit.report import literal, panels

_OFF, _ON, _UNKNOWN = "#f2efe6", "#24425e", "#d9893b"
# From Paul Tol's muted scheme, which is safe for colour-blind readers.
_LEVELS = ["#ddcc77", "#117733", "#88ccee", "#332288", "#cc6677", "#44aa99", "#882255", "#aa4499"]
_NO_LEVEL = "#dddddd"


def plot_fields(
    fields: Mapping[str, Array], where: Array | nx.Graph, levels: Levels | Scale
) -> Any:
    """A panel for each title's site values, on a lattice's mask or a graph. NaN is unobserved.

    They are the positions of a ``Scale``'s levels, which get a key, or else run from 0 to 1.
    """
    from matplotlib import colormaps
    from matplotlib.colors import LinearSegmentedColormap, ListedColormap
    from matplotlib.patches import Patch

    if isinstance(levels, Levels):
        ramp = LinearSegmentedColormap.from_list("field", [_OFF, _ON]).with_extremes(under=_UNKNOWN)
        return _draw_panels(fields, where, {"cmap": ramp, "vmin": 0, "vmax": 1})
    count = len(levels)
    colours = (
        _LEVELS[:count] if count <= len(_LEVELS) else colormaps["turbo"](np.linspace(0, 1, count))
    )
    colour_map = ListedColormap(colours).with_extremes(under=_NO_LEVEL)
    figure = _draw_panels(fields, where, {"cmap": colour_map, "vmin": -0.5, "vmax": count - 0.5})
    keys = [Patch(color=colour) for colour in colours]
    labels = [literal(level) for level in levels.levels]
    if any(np.isnan(values).any() for values in fields.values()):
        keys, labels = [*keys, Patch(color=_NO_LEVEL)], [*labels, "unobserved"]
    columns = 6 if max(map(len, labels)) > 3 else 12
    figure.set_figheight(figure.get_figheight() + 0.25 * np.ceil(len(labels) / columns))
    figure.legend(keys, labels, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def _draw_panels(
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


# Maps of a fit's predictions and residuals.


_NO_VALUE = "#bbbbbb"


def plot_values(fields: Mapping[str, Array], where: Array | nx.Graph, *, is_residual: bool) -> Any:
    """A panel for each title's probabilities, or residuals from −1 to 1, on one scale."""
    from matplotlib import colormaps
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    colours = colormaps["RdBu_r" if is_residual else "viridis"].with_extremes(under=_NO_VALUE)
    lowest = -1 if is_residual else 0
    shades = {title: (values - lowest) / (1 - lowest) for title, values in fields.items()}
    figure = _draw_panels(shades, where, {"cmap": colours, "vmin": 0, "vmax": 1})
    for axis in figure.axes:
        axis.set_aspect("equal")
    # A lone map is enlarged, and the key takes some room.
    figure.set_size_inches(figure.get_size_inches() * (1.6 if len(fields) == 1 else 1.15))
    label = "Observed − predicted" if is_residual else "Probability"
    key = ScalarMappable(Normalize(lowest, 1), colours)
    figure.colorbar(key, ax=figure.axes, label=label, shrink=0.8)
    return figure
