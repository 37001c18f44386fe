"""Average marginal effects, with standard errors by the delta method."""

import pandas as pd

from unnormstat.postfit.report import Report
from unnormstat.postfit.wald import Wald


class MarginalEffects(Report):
    """Average slopes of a probability, as a fit's ``get_margeff`` returns them.

    It prints as a table, and uses statsmodels' names.

    Attributes
    ----------
    margeff : pandas.Series
        The effects.
    margeff_se : pandas.Series
        Their standard errors, by the delta method.
    margeff_cov : pandas.DataFrame
        Their covariance.
    """

    def __init__(self, effects: Wald, warnings: list[str], meaning: str) -> None:
        self._effects, self._meaning, names = effects, meaning, effects.estimates.index
        self.margeff, self.margeff_se = effects.estimates, effects.errors
        self.margeff_cov = pd.DataFrame(effects.covariance, names, names)
        self._warnings = [f"Warning: {warning}" for warning in warnings]

    @property
    def tvalues(self) -> pd.Series:
        """Each effect over its standard error."""
        return self._effects.ratios

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values, from the same distribution as the fit's own."""
        return self._effects.pvalues

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Compute Wald intervals for the effects.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have level 1 − ``alpha``.

        Returns
        -------
        pandas.DataFrame
            The lower and upper end for each effect, in columns 0 and 1.

        Examples
        --------
        >>> import unnormstat as us
        >>> effects = us.ERGM(us.datasets.karate(), "edges + nodematch('club')").fit().get_margeff()
        >>> effects.conf_int().loc["nodematch.club"].round(2).tolist()
        [0.16, 0.3]
        """
        return self._effects.intervals(alpha)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Tabulate each effect with its error, test and interval.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have level 1 − ``alpha``.

        Returns
        -------
        pandas.DataFrame
            A row for each effect.

        Examples
        --------
        >>> import unnormstat as us
        >>> effects = us.ERGM(us.datasets.karate(), "edges + nodematch('club')").fit().get_margeff()
        >>> list(effects.summary_frame().columns)
        ['dy/dx', 'Std. Err.', 'z', 'Pr(>|z|)', 'Conf. Int. Low', 'Conf. Int. High']
        """
        intervals, letter = self.conf_int(alpha), self._effects.letter
        return pd.DataFrame(
            {
                "dy/dx": self.margeff,
                "Std. Err.": self.margeff_se,
                letter: self.tvalues,
                f"Pr(>|{letter}|)": self.pvalues,
                "Conf. Int. Low": intervals[0],
                "Conf. Int. High": intervals[1],
            }
        )

    def summary(self) -> "MarginalEffects":
        """Return this report, so that statsmodels' ``get_margeff().summary()`` works.

        Returns
        -------
        MarginalEffects
            The report itself, which prints as a table.

        Examples
        --------
        >>> import unnormstat as us
        >>> effects = us.ERGM(us.datasets.karate(), "edges + nodematch('club')").fit().get_margeff()
        >>> text = str(effects.summary())
        """
        return self

    @property
    def table(self) -> pd.DataFrame:
        """The table that is printed: ``summary_frame()``, with 95% intervals."""
        return self.summary_frame()

    def _notes(self) -> list[str]:
        return [*self._warnings, self._meaning]
