"""Goodness of fit network by network (Krivitsky, Coletti and Hens 2023)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.postfit.report import Report, literal, panels

_MAX_PANELS, _LABELLED_BEYOND, _MAX_LABELS = 24, 2.0, 5


class NetworkResiduals(Report):
    """Each network against simulations, as ``gof_by_network`` returns them. It prints as a table.

    Each attribute has a row for each network, or each transition of a series, and a column for
    each statistic.

    Attributes
    ----------
    observed : pandas.DataFrame
        The statistics of the data.
    mean : pandas.DataFrame
        Their simulated means.
    sd : pandas.DataFrame
        Their simulated standard deviations.
    pvalues : pandas.DataFrame
        Two-sided p-values, which count the data as one more simulation.
    """

    def __init__(
        self, observed: Array, draws: Array, index: pd.Index, names: Sequence[str]
    ) -> None:
        def labelled(values: Array) -> pd.DataFrame:
            return pd.DataFrame(values, index, pd.Index(names, name="statistic"))

        slack, self._n = 1e-9 * (1.0 + np.abs(observed)), len(draws)
        tails = np.minimum((draws <= observed + slack).sum(0), (draws >= observed - slack).sum(0))
        self.observed, self.mean = labelled(observed), labelled(draws.mean(axis=0))
        self.sd = labelled(np.where(np.ptp(draws, axis=0) > slack, draws.std(axis=0, ddof=1), 0.0))
        self.pvalues = labelled(np.minimum(1.0, 2 * (tails + 1) / (self._n + 1)))

    @property
    def residuals(self) -> pd.DataFrame:
        """Pearson residuals, (observed − mean) / sd; NaN where a statistic never varied."""
        return (self.observed - self.mean) / self.sd.where(self.sd > 0)

    @property
    def table(self) -> pd.DataFrame:
        """The attributes and residuals together, with a row for each network and statistic."""
        parts = {
            "observed": self.observed,
            "mean": self.mean,
            "sd": self.sd,
            "residual": self.residuals,
            "p": self.pvalues,
        }
        return pd.DataFrame({name: part.stack() for name, part in parts.items()})

    def _notes(self) -> list[str]:
        return [
            f"From {self._n} simulations. Under a model that fits, each statistic's residuals have "
            "a mean near 0 and a variance near 1."
        ]

    def plot(self) -> Any:
        """Draw the residuals against the simulated means, and label the largest beyond ±2.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each of the first 24 statistics.

        Examples
        --------
        >>> import unnormstat as us
        >>> waves = [us.datasets.sampson(k) for k in (1, 2, 3)]
        >>> figure = us.ERGM(waves, "edges").fit().gof_by_network(50, seed=1).plot()
        """
        names = self.observed.columns[:_MAX_PANELS]
        figure, axes = panels(len(names), width=3.2, columns=3, share_y=True)
        for axis, name in zip(axes, names, strict=True):
            means, residuals = self.mean[name], self.residuals[name]
            axis.axhspan(-_LABELLED_BEYOND, _LABELLED_BEYOND, color="0.92", lw=0)
            axis.axhline(0.0, color="0.45", lw=0.8)
            axis.plot(means, residuals, "o", color="C0", ms=3.5)
            sizes = residuals.abs().nlargest(_MAX_LABELS)
            for network in sizes.index[sizes > _LABELLED_BEYOND]:
                point = means[network], residuals[network]
                axis.annotate(literal(network), point, (3, 3), textcoords="offset points", size=7)
            axis.set_title(literal(name), fontsize="medium")
        figure.supxlabel("Simulated mean", fontsize="medium")
        figure.supylabel("Pearson residual", fontsize="medium")
        return figure
