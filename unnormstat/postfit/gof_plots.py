"""The picture of a goodness-of-fit check: a panel for each feature."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.postfit.report import literal

#: A feature whose rare values matter most, so that it is drawn on a log scale.
POPULATION_COUNTS = "Population counts"
_MAX_TICKS = 12
_MAX_BOXES = 40
# Named statistics get a line each: in an ordinary panel, in a tall one, or else as a band.
_MAX_IN_PANEL, _MAX_LINES = 10, 80
_LONGEST_LABEL = 44
_WIDTH, _HEIGHT, _LINE_HEIGHT = 4.2, 3.0, 0.19
_GREY, _RANGES = "0.45", "Simulated: 50% and 95% ranges"


def plot_gof(
    observed: dict[str, pd.Series], simulated: dict[str, pd.DataFrame], named: Collection[str]
) -> Any:
    """The ``named`` panels hold statistics in different units, which are standardised."""
    counts = {title: draws.shape[1] for title, draws in simulated.items()}
    tall = {t: n for t, n in counts.items() if t in named and _MAX_IN_PANEL < n <= _MAX_LINES}
    figure, axes = _layout([title for title in counts if title not in tall], tall)
    for title, draws in simulated.items():
        axis, values = axes[title], observed[title]
        if title in named:
            mean, spread = draws.mean(), draws.std().replace(0.0, 1.0)
            draws, values = (draws - mean) / spread, (values - mean) / spread
        if title in named and counts[title] <= _MAX_LINES:
            _draw_lines(axis, values, draws)
        else:
            (_draw_band if counts[title] > _MAX_BOXES else _draw_boxes)(axis, values, draws)
            _ticks(axis, draws.columns)
            axis.set_xlabel(literal(draws.columns.name or ""))
            axis.set_ylabel("Standard deviations from the mean" if title in named else "")
        if title == POPULATION_COUNTS:
            axis.set_yscale("symlog", linthresh=1.0, linscale=0.4)  # which has room for 0
            axis.set_ylim(-0.2, 2 * max(draws.max().max(), values.max()))
            axis.set_ylabel("Rows")
        axis.set_title(literal(title))
        axis.spines[["top", "right"]].set_visible(False)
    handles = next(iter(axes.values())).get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _layout(ordinary: list[str], tall: dict[str, int]) -> tuple[Any, dict[str, Any]]:
    """Rows of panels, and then the tall ones. Long labels take room from their own row only."""
    from matplotlib import pyplot

    columns = max(1, math.ceil(len(ordinary) / max(1, math.ceil(len(ordinary) / 3))))
    rows = [ordinary[k : k + columns] for k in range(0, len(ordinary), columns)]
    heights = [_HEIGHT] * len(rows) + [1 + _LINE_HEIGHT * count for count in tall.values()]
    width = _WIDTH * max(columns, 2 if tall else 1) + 0.6
    figure = pyplot.figure(figsize=(width, sum(heights) + 0.4), layout="constrained")
    parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    axes = {}
    for part, titles in zip(parts, [*rows, *([title] for title in tall)], strict=True):
        for k, title in enumerate(titles, 1):
            axes[title] = part.add_subplot(1, 1 if title in tall else columns, k)
    return figure, axes


def label_of(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _short(value: Any) -> str:
    """Cut in the middle, since names differ most at their ends."""
    text, half = label_of(value), _LONGEST_LABEL // 2
    return literal(text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}")


def _ticks(axis: Any, columns: pd.Index) -> None:
    # Counted from the end, where a special category such as "unreachable" stands.
    places = range(len(columns) - 1, -1, -math.ceil(len(columns) / _MAX_TICKS))
    labels = [_short(columns[k]) for k in places]
    is_long = sum(map(len, labels)) > 36
    style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_long else {}
    axis.set_xticks(places, labels, **style)


def _quantiles(draws: pd.DataFrame) -> pd.DataFrame:
    return draws.quantile([0.025, 0.25, 0.5, 0.75, 0.975])


def _draw_lines(axis: Any, observed: pd.Series, draws: pd.DataFrame) -> None:
    """Each statistic on a line of its own, beside its name."""
    places = np.arange(draws.shape[1])
    low, first, _, third, high = _quantiles(draws).to_numpy()
    axis.plot(observed, places, "o", color="C3", ms=3.5, label="Observed")
    axis.hlines(places, low, high, color=_GREY, lw=1, zorder=1)
    box = {"color": "white", "edgecolor": _GREY, "height": 0.5, "label": _RANGES, "zorder": 1.5}
    axis.barh(places, third - first, left=first, **box)
    axis.set_yticks(places, [_short(name) for name in draws.columns], fontsize="small")
    axis.set(ylim=(len(places) - 0.4, -0.6), xlabel="Standard deviations from the mean")


def _draw_boxes(axis: Any, observed: pd.Series, draws: pd.DataFrame) -> None:
    places = np.arange(draws.shape[1])
    axis.boxplot(
        [column.dropna() for _, column in draws.items()],
        positions=places,
        whis=(2.5, 97.5),
        showfliers=False,
        **{f"{part}props": {"color": _GREY} for part in ("box", "whisker", "cap", "median")},
    )
    axis.plot(places, observed, "o-", color="C3", ms=3.5, label="Observed")
    axis.plot([], [], "s", color=_GREY, fillstyle="none", label=_RANGES)


def _draw_band(axis: Any, observed: pd.Series, draws: pd.DataFrame) -> None:
    places = np.arange(draws.shape[1])
    low, first, _, third, high = _quantiles(draws).to_numpy()
    axis.plot(places, observed, ".", color="C3", ms=3, label="Observed")
    axis.fill_between(places, low, high, color=_GREY, alpha=0.25, lw=0, label=_RANGES)
    axis.fill_between(places, first, third, color=_GREY, alpha=0.25, lw=0)
