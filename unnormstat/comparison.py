"""Several estimators of one model, side by side."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from unnormstat import fitting
from unnormstat.core.errors import EstimationError, suggestion, warn
from unnormstat.fitting import Plan, Record
from unnormstat.postfit.report import Report, literal, panels
from unnormstat.postfit.summary import number
from unnormstat.results import Results
from unnormstat.spec import Spec


class Comparison(Report, Mapping[str, Results]):
    """Fits by several methods, as a model's ``compare`` returns them. It prints as a table.

    It is a mapping from each label to its ``Results``.

    Attributes
    ----------
    failures : dict
        By label, the ``EstimationError`` of each method that found no estimate.
    """

    def __init__(
        self, names: list[str], results: dict[str, Results], failures: dict[str, EstimationError]
    ) -> None:
        self._names, self._results, self.failures = names, results, failures

    def __getitem__(self, label: str) -> Results:
        if label in self.failures:
            raise KeyError(f"{label!r} failed: {self.failures[label]}")
        if label not in self._results:
            raise KeyError(f"No result is labelled {label!r}. {suggestion(label, self._results)}")
        return self._results[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each method and parameter: estimate, standard error, MC error, seconds."""
        rows = [
            (label, name, *values, fit.record.seconds)
            for label, fit in self.items()
            for name, *values in zip(self._names, fit.params, fit.bse, fit.mcse, strict=True)
        ]
        columns = ["method", "parameter", "coef", "std err", "mcse", "seconds"]
        return pd.DataFrame(rows, columns=columns).set_index(columns[:2])

    def _shown(self) -> pd.DataFrame:
        columns = {}
        for label, fit in self.items():
            errors = [f" ({number(se, 3)})" if np.isfinite(se) else "" for se in fit.bse]
            cells = [number(value, 3) + se for value, se in zip(fit.params, errors, strict=True)]
            columns[label] = [*cells, f"{fit.record.seconds:.2f}"]
        return pd.DataFrame(columns, index=[*self._names, "seconds"])

    def _notes(self) -> list[str]:
        notes = ["Standard errors are in parentheses."]
        notes += [f"{label}: {text}" for label, fit in self.items() for text in fit.record.warnings]
        return notes + [f"{label} failed: {error}" for label, error in self.failures.items()]

    def plot(self, params: list[str] | None = None) -> Any:
        """Draw each method's estimate and 95% interval.

        Parameters
        ----------
        params : list of str, optional
            The parameters to show; by default, the first 24.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each.

        Examples
        --------
        >>> import unnormstat as us
        >>> comparison = us.PairwiseIsing(us.datasets.lsat()).compare(["exact", "mple"])
        >>> figure = comparison.plot(["h[Q1]", "J[Q1,Q2]"])
        """
        shown = self._names[:24] if params is None else list(params)
        if unknown := [name for name in shown if name not in self._names]:
            name = unknown[0]
            raise ValueError(f"Unknown parameter {name!r}. {suggestion(name, self._names)}")
        figure, axes = panels(len(shown), height=0.9 + 0.28 * len(self), share_y=True)
        for name, axis in zip(shown, axes, strict=True):
            for row, fit in enumerate(self.values()):
                axis.plot(fit.conf_int().loc[name], [row, row], color=f"C{row}")
                axis.plot(fit.params[name], row, "o", color=f"C{row}")
            axis.set_yticks(range(len(self)), [literal(label) for label in self])
            axis.set(title=literal(name), ylim=(len(self) - 0.5, -0.5))
            axis.locator_params(axis="x", nbins=4)
        figure.supxlabel("Estimate and 95% interval", fontsize="medium")
        return figure


def run_comparison(
    spec: Spec, plans: dict[str, Plan], present: Callable[[Record], Results]
) -> Comparison:
    results, failures = {}, {}
    for label, plan in plans.items():
        try:
            results[label] = present(fitting.fit(spec, plan, on_interrupt=present))
        except EstimationError as error:
            failures[label] = error
    if not results:
        raise next(iter(failures.values()))
    for label, failure in failures.items():
        warn(f"{label} failed: {failure}")
    return Comparison(list(spec.parameters.names), results, failures)
