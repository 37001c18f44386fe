"""A fit as a network of items: how central each item is in it, and its picture."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import check_choice, quoted
from unnormstat.core.frames import as_pandas, with_row_labels
from unnormstat.postfit.report import literal, panels

MEASURES = ("strength", "expected_influence", "closeness", "betweenness")
BRIDGE_MEASURES = ("bridge_strength", "bridge_expected_influence")


@dataclass(frozen=True)
class ItemNetwork:
    """Edge k joins the items at ``first[k]`` and ``second[k]``."""

    items: pd.Index
    first: Array
    second: Array
    names: list[str]
    weights: Array
    #: False for an edge that has a strength but no direction, as between unordered categories.
    is_signed: Array | bool = True
    #: A number for each item's group, if there are bridge centralities.
    groups: Array | None = None

    def matrix(self) -> pd.DataFrame:
        matrix = np.zeros((len(self.items),) * 2)
        matrix[self.first, self.second] = self.weights
        return pd.DataFrame(matrix + matrix.T, index=self.items, columns=self.items)

    def grouped(self, groups: Any) -> "ItemNetwork":
        """From a user's ``groups``, which may be None."""
        if groups is None:
            return self
        items = self.items.tolist()
        group_of = _group_of_each(groups, items)
        if absent := [item for item in items if item not in group_of]:
            raise ValueError(f"Bridge centrality needs groups= to place {quoted(absent, 5)} too.")
        codes = pd.factorize(pd.Series([group_of[item] for item in items], dtype=object))[0]
        return replace(self, groups=codes)

    @property
    def measures(self) -> tuple[str, ...]:
        return MEASURES if self.groups is None else MEASURES + BRIDGE_MEASURES

    def centrality(self) -> pd.DataFrame:
        return pd.DataFrame({name: self.measure(name) for name in self.measures}, self.items)

    def measure(self, name: str) -> Array:
        """Those of Opsahl et al. (2010), where an edge's length is one over its size."""
        if self.groups is not None and name in BRIDGE_MEASURES:
            bridges = self.weights * (self.groups[self.first] != self.groups[self.second])
            return replace(self, weights=bridges).measure(name.removeprefix("bridge_"))
        matrix = self.matrix().to_numpy()
        if name == "strength":
            return np.asarray(np.abs(matrix).sum(axis=1))
        if name == "expected_influence":
            influence = matrix.sum(axis=1)
            is_unsigned = np.logical_not(self.is_signed) & (self.weights != 0)
            influence[self.first[is_unsigned]] = influence[self.second[is_unsigned]] = np.nan
            return np.asarray(influence)
        graph, kept = nx.empty_graph(len(self.items)), np.flatnonzero(self.weights)
        edges = zip(
            self.first[kept], self.second[kept], 1 / np.abs(self.weights[kept]), strict=True
        )
        graph.add_weighted_edges_from(edges)
        if name == "closeness":
            return np.array(list(nx.closeness_centrality(graph, distance="weight").values()))
        return np.array(list(nx.betweenness_centrality(graph, weight="weight").values()))


class Centrality(pd.DataFrame):
    """A DataFrame of items by measures, with its own plot, as a fit's ``centrality`` returns it."""

    def plot(self) -> Any:
        """Draw the measures, with the items in order of strength.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each measure.

        Examples
        --------
        >>> import unnormstat as us
        >>> figure = us.PairwiseIsing(us.datasets.lsat()).fit().centrality().plot()
        """
        return plot_centrality(self)


def plot_centrality(values: pd.DataFrame, ranges: tuple[pd.DataFrame, ...] = ()) -> Any:
    """``ranges`` are the low and the high ends, if there are any."""
    order, places = np.argsort(values.iloc[:, 0].to_numpy(), kind="stable"), np.arange(len(values))
    figure, axes = panels(
        values.shape[1], width=2.2, height=0.8 + 0.2 * len(values), columns=6, share_y=True
    )
    for axis, measure in zip(axes, values.columns, strict=True):
        if ranges:
            axis.hlines(places, *(end[measure].to_numpy()[order] for end in ranges), color="0.6")
        axis.plot(values[measure].to_numpy()[order], places, "o", markersize=4)
        title = literal(measure).replace("_", " ").capitalize()
        axis.set_title(textwrap.fill(title, 18), fontsize="medium")
        axis.grid(axis="y", color="0.92")
        axis.set_axisbelow(True)
        axis.locator_params(axis="x", nbins=4)
    axes[0].set_yticks(places, [literal(item) for item in values.index[order]])
    if ranges:
        figure.supxlabel("Estimate, and 95% of replicates", fontsize="medium")
    return figure


# Pictures of item networks.


_POSITIVE, _NEGATIVE, _UNSIGNED, _LABEL_BOX = "#2166ac", "#c0392b", "#555555", "#f2efe6"


def plot_network(
    network: ItemNetwork,
    pos: Any,
    axis: Any,
    *,
    groups: Any,
    labels: Any,
    minimum: float,
    peers: Sequence[ItemNetwork],
) -> Any:
    """Items joined by lines whose width is the size of their coupling.

    ``peers`` are the networks of other pictures, whose layout and scale this one shares.
    """
    from matplotlib import colormaps
    from matplotlib.patches import Patch

    items = network.items.tolist()
    group_of, names = _group_of_each(groups, items), _by_item(labels, items, "labels")
    pos = _layout(pos, items, group_of, peers or [network])
    palette = colormaps["Pastel1" if len(set(group_of.values())) <= 8 else "tab20"].colors  # type: ignore[attr-defined]
    distinct = dict.fromkeys(group_of.values())
    colours = {group: palette[k % len(palette)] for k, group in enumerate(distinct)}

    axis = axis or panels(1, width=6, height=5.6)[1][0]
    largest = max(np.abs(each.weights).max(initial=0.0) for each in (network, *peers))
    keys = _draw_edges(axis, network, pos, minimum, largest)
    keys += [
        Patch(facecolor=colour, edgecolor="0.5", label=literal(group))
        for group, colour in colours.items()
    ]
    for item in items:
        fill = colours[group_of[item]] if item in group_of else _LABEL_BOX
        box = {"boxstyle": "round", "facecolor": fill, "edgecolor": "0.5", "linewidth": 0.5}
        size = 8 if len(items) <= 40 else 5
        axis.text(
            *pos[item],
            literal(names.get(item, item)),
            size=size,
            bbox=box,
            ha="center",
            va="center",
        )
    if keys:
        texts = [key.get_label() for key in keys]
        axis.legend(
            keys,
            texts,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=min(len(keys), 3),
            frameon=False,
        )
    axis.update_datalim([pos[item] for item in items])
    axis.margins(0.08)
    axis.autoscale_view()
    axis.set_axis_off()
    return axis.figure


def _draw_edges(
    axis: Any, network: ItemNetwork, pos: Any, minimum: float, largest: float
) -> list[Any]:
    """Returns their keys for a legend."""
    from matplotlib.collections import LineCollection
    from matplotlib.lines import Line2D

    sizes = np.abs(network.weights)
    shown = [k for k in np.argsort(sizes, kind="stable") if sizes[k] and sizes[k] >= minimum]
    if not shown:
        return []
    points = np.array([pos[item] for item in network.items], float)
    segments = np.stack([points[network.first[shown]], points[network.second[shown]]], axis=1)
    signed = np.where(network.weights > 0, _POSITIVE, _NEGATIVE)
    colours, shares = (
        np.where(network.is_signed, signed, _UNSIGNED)[shown].tolist(),
        sizes[shown] / largest,
    )
    lines = LineCollection(list(segments), linewidths=0.3 + 4 * shares, colors=colours, zorder=1)
    lines.set_alpha(list(0.2 + 0.8 * shares))
    axis.add_collection(lines)
    texts = {
        _POSITIVE: f"J = {largest:+.2g}",
        _NEGATIVE: f"J = {-largest:+.2g}",
        _UNSIGNED: f"size {largest:.2g}, no sign",
    }
    return [
        Line2D([], [], color=colour, linewidth=4.3, label=text)
        for colour, text in texts.items()
        if colour in colours
    ]


def _layout(
    pos: Any, items: list[Any], group_of: dict[Any, Any], networks: Sequence[ItemNetwork]
) -> Any:
    if pos is None or isinstance(pos, str):
        check_choice("pos", pos or "circle", ("circle", "spring"))
        if pos == "spring":
            return _springs(networks, items)
        places = {group: k for k, group in enumerate(dict.fromkeys(group_of.values()))}
        return nx.circular_layout(
            sorted(items, key=lambda item: places.get(group_of.get(item), len(places)))
        )
    pos = _points(pos, items)
    if absent := [item for item in items if item not in pos]:
        raise ValueError(f"pos has no position for {absent[0]!r}.")
    return pos


def _points(pos: Any, items: list[Any]) -> dict[Any, Any]:
    """By item, from a mapping, a Series, or a table with a row or a column for each."""
    pos = as_pandas(pos, items)
    if isinstance(pos, pd.DataFrame) and not set(items) <= set(pos.columns):
        pos = (with_row_labels(pos) if pos.shape[1] == 3 else pos).T
    if not isinstance(pos, Mapping | pd.Series | pd.DataFrame):
        raise ValueError("pos must map each item to a point, as networkx's layouts do.")
    return {item: tuple(point) for item, point in pos.items()}


def _springs(networks: Sequence[ItemNetwork], items: list[Any]) -> dict[Any, Any]:
    """Strong couplings pull items together. The order of the columns and networks plays no part."""
    names = sorted(
        {str(item) for network in networks for item in network.items} | set(map(str, items))
    )
    matrices = [network.matrix().abs().rename(index=str, columns=str) for network in networks]
    sizes = np.sum(
        [matrix.reindex(index=names, columns=names, fill_value=0.0) for matrix in matrices], axis=0
    )
    # A weak pull between all items keeps an isolated one from flying off.
    pulls = np.round(sizes / (sizes.max() or 1.0), 6) + 0.2 / len(names)
    points = nx.spring_layout(nx.from_numpy_array(pulls), iterations=300, seed=0)
    return {item: points[names.index(str(item))] for item in items}


def _by_item(values: Any, items: list[Any], option: str) -> dict[Any, Any]:
    if values is None:
        return {}
    if not isinstance(values, Mapping | pd.Series):
        if isinstance(values, str) or len(values) != len(items):
            raise ValueError(
                f"{option} must be a mapping by item, or a list of {len(items)} values."
            )
        return dict(zip(items, values, strict=True))
    if unknown := [item for item, _ in values.items() if item not in items]:
        raise ValueError(f"{option} names {quoted(unknown)}, but the items are {quoted(items)}.")
    return dict(values.items())


def _group_of_each(groups: Any, items: list[Any]) -> dict[Any, Any]:
    """From each item's group, or from each group's items."""
    if isinstance(groups, Mapping) and all(pd.api.types.is_list_like(v) for v in groups.values()):
        pairs = [(item, group) for group, members in groups.items() for item in members]
        groups = dict(pairs)
        if twice := [item for item, group in pairs if groups[item] != group]:
            raise ValueError(f"groups puts {quoted(twice)} in more than one group.")
    return {
        item: group for item, group in _by_item(groups, items, "groups").items() if pd.notna(group)
    }
