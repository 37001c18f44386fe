"""Maps of a fit's predictions and residuals."""

from collections.abc import Mapping
from typing import Any

import networkx as nx

from unnormstat.core.arrays import Array
from unnormstat.fields.plots import draw_panels

_UNKNOWN = "#bbbbbb"


def plot_values(fields: Mapping[str, Array], where: Array | nx.Graph, *, is_residual: bool) -> Any:
    """A panel for each title's probabilities, or residuals from −1 to 1, on one scale."""
    from matplotlib import colormaps
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    colours = colormaps["RdBu_r" if is_residual else "viridis"].with_extremes(under=_UNKNOWN)
    lowest = -1 if is_residual else 0
    shades = {title: (values - lowest) / (1 - lowest) for title, values in fields.items()}
    figure = draw_panels(shades, where, {"cmap": colours, "vmin": 0, "vmax": 1})
    for axis in figure.axes:
        axis.set_aspect("equal")
    # A lone map is enlarged, and the key takes some room.
    figure.set_size_inches(figure.get_size_inches() * (1.6 if len(fields) == 1 else 1.15))
    label = "Observed − predicted" if is_residual else "Probability"
    key = ScalarMappable(Normalize(lowest, 1), colours)
    figure.colorbar(key, ax=figure.axes, label=label, shrink=0.8)
    return figure
