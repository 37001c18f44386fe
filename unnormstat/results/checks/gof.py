"""Goodness of fit: features of the data against those of simulations from the fit."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.family import States
from unnormstat.core.run import Run
from unnormstat.results.plots import literal, panels
from unnormstat.results.protocol import FittedModel
from unnormstat.results.replicates import DataSets, check_simulable
from unnormstat.results.report import Report
from unnormstat.sampling.chains import Chains

_STATISTICS = "Model statistics"
#: A feature whose rare values matter most, so that it is drawn on a log scale.
POPULATION_COUNTS = "Population counts"
_COMPLETIONS = 20
_MOST_TICKS = 12
_MOST_BOXES = 40


class GoodnessOfFit(Report):
    """By feature, the ``observed`` values and a ``simulated`` row for each simulated data set."""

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
            parts[title] = pd.DataFrame(columns).rename(index=_label).rename_axis(None)
        return pd.concat(parts)

    def _notes(self) -> list[str]:
        notes = [f"From {len(self.simulated[_STATISTICS])} simulated data sets."]
        filled = "Observed values are averages over the model's draws of what was unobserved."
        return notes + [filled] * self._is_filled

    def plot(self) -> Any:
        """Box plots of the simulations, with the data in red. Returns the matplotlib figure."""
        count = len(self.simulated)
        figure, axes = panels(count, width=4.2, height=3.0, columns=2 if count == 4 else 3)
        for axis, (title, draws) in zip(axes, self.simulated.items(), strict=True):
            observed = self.observed[title]
            if title == _STATISTICS:
                mean, spread = draws.mean(), draws.std().replace(0.0, 1.0)
                draws, observed = (draws - mean) / spread, (observed - mean) / spread
                axis.set_ylabel("Standard deviations from the mean")
            if draws.shape[1] > _MOST_BOXES:
                _draw_band(axis, observed, draws)
            else:
                _draw_boxes(axis, observed, draws, is_ordered=title != _STATISTICS)
            if title == POPULATION_COUNTS:
                axis.set_yscale("symlog", linthresh=1.0, linscale=0.4)  # which has room for 0
                axis.set_ylim(-0.2, 2 * max(draws.max().max(), observed.max()))
                axis.set_ylabel("Rows")
            axis.set(title=literal(title), xlabel=literal(draws.columns.name or ""))
        handles = axes[0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside lower center", ncols=2, frameon=False)
        return figure


def feature_table(values: Array, labels: Array | list[str], name: str) -> pd.DataFrame:
    """One data set's values of a feature, in the form that a model's ``_features`` returns."""
    return pd.DataFrame([values], columns=pd.Index(labels, name=name))


def _label(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _ticks(axis: Any, columns: pd.Index) -> None:
    # Counted from the end, where a special category such as "unreachable" stands.
    places = range(len(columns) - 1, -1, -len(columns) // _MOST_TICKS)
    labels = [literal(_label(columns[k])) for k in places]
    is_long = sum(map(len, labels)) > 36
    style = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if is_long else {}
    axis.set_xticks(places, labels, **style)


def _draw_boxes(axis: Any, observed: pd.Series, draws: pd.DataFrame, is_ordered: bool) -> None:
    places, grey = np.arange(draws.shape[1]), {"color": "0.45"}
    axis.boxplot(
        [column.dropna() for _, column in draws.items()],
        positions=places,
        whis=(2.5, 97.5),
        showfliers=False,
        **dict.fromkeys(("boxprops", "whiskerprops", "capprops", "medianprops"), grey),
    )
    axis.plot(places, observed, "o-" if is_ordered else "o", color="C3", ms=3.5, label="Observed")
    axis.plot([], [], "s", color="0.45", fillstyle="none", label="Simulated: 50% and 95% ranges")
    _ticks(axis, draws.columns)


def _draw_band(axis: Any, observed: pd.Series, draws: pd.DataFrame) -> None:
    places = np.arange(draws.shape[1])
    axis.plot(places, observed, ".", color="C3", ms=3, label="Observed")
    for tail, label in ((0.025, "Simulated: 50% and 95% ranges"), (0.25, None)):
        low, high = draws.quantile(tail), draws.quantile(1 - tail)
        axis.fill_between(places, low, high, color="0.45", alpha=0.25, lw=0, label=label)
    _ticks(axis, draws.columns)


def _features(model: FittedModel, params: Array, states: States) -> dict[str, pd.DataFrame]:
    family, parameters = model._family, model._parameters
    total, names = family.rows(family.summarize(states)).total(), model._statistic_names
    if not parameters.is_identity:
        # Where statistics and parameters do not pair off, show the sums that the fit matches.
        finite = np.where(np.isfinite(params), params, 0.0)[parameters.free]
        total, names = parameters.pull(finite, total), parameters.free_names
    return model._features(states) | {_STATISTICS: pd.DataFrame([total], columns=names)}


def _completed(model: FittedModel, params: Array, run: Run) -> list[States]:
    """The data or, if some are unobserved, several completions of them."""
    family, eta = model._family, model._natural(params)
    each_copy = np.repeat(np.arange(len(family.data)), family.copies)
    if not family.unobserved:
        return [family.data if family.given_weights is None else np.asarray(family.data)[each_copy]]
    chains = Chains.completing(family, list(family.unobserved), run)
    draws = chains.draw_states(eta, _COMPLETIONS, thin=10, burnin=100)
    data_sets: list[States] = []
    for k in range(_COMPLETIONS):
        filled = dict(zip(family.unobserved, draws[k::_COMPLETIONS], strict=True))
        data_sets.append([filled.get(row, family.data[row]) for row in each_copy.tolist()])
    return data_sets


def _stacked(rows: list[pd.DataFrame]) -> pd.DataFrame:
    """One table, in which a column that a data set lacks is zero there."""
    columns = list(dict.fromkeys(column for row in rows for column in row.columns))
    if any(isinstance(column, Real) for column in columns):
        columns.sort(key=lambda column: column if isinstance(column, Real) else np.inf)
    filled = [row.reindex(columns=columns, fill_value=0.0).to_numpy(float) for row in rows]
    index = pd.Index(columns, name=rows[0].columns.name, tupleize_cols=False)
    return pd.DataFrame(np.concatenate(filled), columns=index)


def run_gof(model: FittedModel, params: Array, n: int, run: Run) -> GoodnessOfFit:
    check_simulable(model._family, "gof()")
    features = [_features(model, params, x) for x in _completed(model, params, run)]
    n_observed, data_sets = len(features), DataSets(model, params, run)
    for k in range(n):
        run.report("goodness of fit", k / n)
        features.append(_features(model, params, data_sets.draw(run)))
    tables = {title: _stacked([found[title] for found in features]) for title in features[0]}
    return GoodnessOfFit(
        {title: table[:n_observed].mean() for title, table in tables.items()},
        {title: table[n_observed:].reset_index(drop=True) for title, table in tables.items()},
        is_filled=n_observed > 1,
    )
