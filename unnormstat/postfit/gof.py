"""Goodness of fit: features of the data against those of simulations from the fit."""

import math
from collections.abc import Collection, Iterator
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import OutOfTime, warn
from unnormstat.core.family import States
from unnormstat.core.run import Run
from unnormstat.mcmc.chains import N_CHAINS, Chains
from unnormstat.postfit.refits import check_simulable
from unnormstat.postfit.report import Report, literal
from unnormstat.spec import Feature, Spec

_STATISTICS, _FURTHER = "Model statistics", "Further statistics"
_COMPLETIONS = 20
# The data sets that are drawn and then measured together, if they have at most this many sites.
_BATCH, _BATCH_SITES = 16, 4_000_000
# Roughly what the features of a data set cost, in sweeps.
_FEATURE_SWEEPS = 5

#: One data set's features, by title.
Features = dict[str, Feature]


class GoodnessOfFit(Report):
    """The data against simulations, as a fit's ``gof`` returns them. It prints as a table.

    A small p-value marks a feature that the model does not reproduce. The p-values are not
    adjusted for their number, and on the fitted data those of the model's own statistics are large
    by construction.

    Attributes
    ----------
    observed : dict of pandas.Series
        By feature, such as ``"Degree"``, its values in the data.
    simulated : dict of pandas.DataFrame
        The same, with a row for each simulated data set.
    """

    def __init__(
        self, observed: dict[str, pd.Series], simulated: dict[str, pd.DataFrame], is_filled: bool
    ) -> None:
        self.observed, self.simulated, self._is_filled = observed, simulated, is_filled

    @property
    def table(self) -> pd.DataFrame:
        """Each observed value, its simulated mean and 95% range, and a two-sided p-value."""
        parts = {}
        for title, draws in self.simulated.items():
            observed = self.observed[title]
            slack = 1e-9 * observed.abs()
            tails = np.minimum((draws <= observed + slack).sum(), (draws >= observed - slack).sum())
            columns = {
                "observed": observed,
                "mean": draws.mean(),
                "2.5%": draws.quantile(0.025),
                "97.5%": draws.quantile(0.975),
                "p": np.minimum(1.0, 2 * (tails + 1) / (draws.count() + 1)).where(observed.notna()),
            }
            parts[title] = pd.DataFrame(columns).rename(index=label_of).rename_axis(None)
        return pd.concat(parts)

    def _notes(self) -> list[str]:
        notes = [f"From {len(self.simulated[_STATISTICS])} simulated data sets."]
        if self._is_filled:
            notes.append(
                "Observed values are averages over the model's draws of what was unobserved."
            )
        return notes

    def plot(self) -> Any:
        """Draw the simulations' 50% and 95% ranges, with the data in red.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each feature.

        Examples
        --------
        >>> import unnormstat as us
        >>> figure = us.ERGM(us.datasets.karate(), "edges").fit().gof(50, seed=1).plot()
        """
        return plot_gof(self.observed, self.simulated, named=(_STATISTICS, _FURTHER))


def _features(spec: Spec, params: Array, monitor: Spec | None, states: States) -> Features:
    family, parameters = spec.family, spec.parameters
    total, names = family.rows(family.summarize(states)).total(), spec.parameters.names
    if not parameters.is_identity:
        # Where statistics and parameters do not pair off, show the sums that the fit matches.
        finite = np.where(np.isfinite(params), params, 0.0)[parameters.free]
        total, names = parameters.vjp(finite, total), parameters.free_names
    found = spec.coding.features(spec, states) | {_STATISTICS: Feature(total, names)}
    if monitor is not None:
        further = monitor.family.rows(monitor.family.summarize(states)).total()
        found[_FURTHER] = Feature(further, monitor.statistic_names)
    return found


def completed(spec: Spec, params: Array, run: Run) -> list[States]:
    """The data or, if some are unobserved, several completions of them."""
    family, eta = spec.family, spec.natural(params)
    each_copy = np.repeat(np.arange(len(family.data)), family.freq_weights)
    if not family.unobserved:
        return [family.data if family.given_weights is None else np.asarray(family.data)[each_copy]]
    chains = Chains.completing(family, list(family.unobserved), run)
    draws = chains.draw_states(eta, _COMPLETIONS, thin=10, burnin=100)
    data_sets: list[States] = []
    for k in range(_COMPLETIONS):
        filled = dict(zip(family.unobserved, draws[k::_COMPLETIONS], strict=True))
        data_sets.append([filled.get(row, family.data[row]) for row in each_copy.tolist()])
    return data_sets


def _simulated(spec: Spec, params: Array, n: int, run: Run) -> Iterator[list[States]]:
    """Batches of data sets of the model's own size, from chains that carry on between them."""
    family, eta = spec.family, spec.natural(params)
    size, chains = family.n_obs, Chains(family, run)
    run.report("burning in")
    spacing = chains.warm_up(eta)
    for warning in chains.warnings:
        warn(warning)
    fewest = math.ceil(N_CHAINS / size)
    most = _BATCH if _BATCH * size * family.sweep_size <= _BATCH_SITES else fewest
    done = 0
    while done < n:
        run.report("goodness of fit", done / n)
        count = min(most if done else fewest, n - done)  # so that max_time soon has something
        states = chains.draw_states(eta, math.ceil(count * size / len(chains)), spacing)
        yield [states[k::count][:size] for k in range(count)]
        done += count


def _stacked(rows: list[Feature]) -> pd.DataFrame:
    """One table, in which a column that a data set lacks is zero there."""
    labels = [np.asarray(row.labels, object).tolist() for row in rows]
    columns = list(dict.fromkeys(label for own in labels for label in own))
    if any(isinstance(column, Real) for column in columns):
        columns.sort(key=lambda column: column if isinstance(column, Real) else np.inf)
    place = {column: k for k, column in enumerate(columns)}
    values = np.zeros((len(rows), len(columns)))
    for k, (row, own) in enumerate(zip(rows, labels, strict=True)):
        values[k, [place[label] for label in own]] = row.values
    index = pd.Index(columns, name=rows[0].name, tupleize_cols=False)
    return pd.DataFrame(values, columns=index)


def run_gof(
    spec: Spec, params: Array, n: int, run: Run, monitor: Spec | None = None
) -> GoodnessOfFit:
    """``monitor`` is a model on the same sites, whose statistics are checked too."""
    family = spec.family
    check_simulable(family, "gof()")
    measure = partial(_features, spec, params, monitor)
    cost = _FEATURE_SWEEPS * family.n_obs * family.sweep_size
    observed: list[Features] = []
    simulated: list[Features] = []
    try:
        observed = [measure(states) for states in completed(spec, params, run)]
        for batch in _simulated(spec, params, n, run):
            simulated += run.map(measure, batch, cost * len(batch))
    except OutOfTime:
        if len(simulated) < 2:
            raise TimeoutError("gof() ran out of time before it had two data sets.") from None
        warn(f"gof() ran out of time after {len(simulated)} of {n} data sets, and reports those.")
    tables = {title: _stacked([x[title] for x in observed + simulated]) for title in observed[0]}
    return GoodnessOfFit(
        {title: table[: len(observed)].mean() for title, table in tables.items()},
        {title: table[len(observed) :].reset_index(drop=True) for title, table in tables.items()},
        is_filled=len(observed) > 1,
    )


# The picture of a goodness-of-fit check: a panel for each feature.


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
