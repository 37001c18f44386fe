"""Goodness of fit: features of the data against those of simulations from the fit."""

import math
from collections.abc import Iterator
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
from unnormstat.postfit import gof_plots
from unnormstat.postfit.gof_plots import label_of, plot_gof
from unnormstat.postfit.refits import check_simulable
from unnormstat.postfit.report import Report
from unnormstat.spec import Feature, Spec

POPULATION_COUNTS = gof_plots.POPULATION_COUNTS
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
