"""Average marginal effects, with standard errors by the delta method."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from unnormstat.core.arrays import Array
from unnormstat.results.record import Record
from unnormstat.results.report import Report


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

    def __init__(self, effects: pd.Series, jacobian: Array, record: Record, meaning: str) -> None:
        """``jacobian`` has a row for each effect, and a column for each estimated parameter."""
        self.margeff, self._meaning = effects, meaning
        covariance = np.full((len(effects),) * 2, np.nan)
        if record.covariance is not None:
            covariance = jacobian @ record.covariance @ jacobian.T
        self.margeff_cov = pd.DataFrame(covariance, effects.index, effects.index)
        self.margeff_se = pd.Series(np.sqrt(np.diag(covariance)), effects.index)
        self._cautions = [f"Warning: {caution}" for caution in record.cautions]

    @property
    def tvalues(self) -> pd.Series:
        """Each effect over its standard error."""
        return self.margeff / self.margeff_se

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values, from the normal distribution."""
        return 2 * ndtr(-self.tvalues.abs())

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
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}.")
        margin = ndtri(1 - alpha / 2) * self.margeff_se
        return pd.DataFrame({0: self.margeff - margin, 1: self.margeff + margin})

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
        intervals = self.conf_int(alpha)
        return pd.DataFrame(
            {
                "dy/dx": self.margeff,
                "Std. Err.": self.margeff_se,
                "z": self.tvalues,
                "Pr(>|z|)": self.pvalues,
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
        return [*self._cautions, self._meaning]
