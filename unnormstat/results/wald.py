"""The one source of every Wald test and interval: a covariance, and its reference distribution."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import chdtri, fdtrc, ndtr, ndtri, stdtr, stdtrit
from statsmodels.stats.contrast import ContrastResults

from unnormstat.core.arrays import Array
from unnormstat.core.errors import quoted, warn

# A chi-squared test at 5% is kept while its true size is below this.
_TOLERABLE_SIZE = 0.055


def check_alpha(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}.")


@dataclass(frozen=True)
class Wald:
    """Estimates that are roughly normal. One without a valid error has NaN for every answer."""

    estimates: pd.Series
    covariance: Array
    #: Of the t distribution; infinite for the normal.
    df: float = np.inf
    #: How many degrees of freedom the covariance has as a whole, for a joint test.
    joint_df: float = np.inf

    @property
    def errors(self) -> pd.Series:
        return pd.Series(np.sqrt(np.diag(self.covariance)), self.estimates.index)

    @property
    def ratios(self) -> pd.Series:
        return self.estimates / self.errors

    @property
    def letter(self) -> str:
        """The usual name of those ratios."""
        return "z" if np.isinf(self.df) else "t"

    @property
    def pvalues(self) -> pd.Series:
        lower = -self.ratios.abs()
        return 2 * (ndtr(lower) if np.isinf(self.df) else stdtr(self.df, lower))

    def intervals(self, alpha: float) -> pd.DataFrame:
        check_alpha(alpha)
        level = 1 - alpha / 2
        margin = self.errors * (ndtri(level) if np.isinf(self.df) else stdtrit(self.df, level))
        return pd.DataFrame({0: self.estimates - margin, 1: self.estimates + margin})

    def at(self, places: Array) -> Self:
        covariance = self.covariance[np.ix_(places, places)]
        return replace(self, estimates=self.estimates.iloc[places], covariance=covariance)

    def transformed(self, values: pd.Series, jacobian: Array) -> Self:
        """Functions of the estimates, by the delta method. ``jacobian`` has a row for each."""
        has_error = self.errors.notna().to_numpy()
        known = jacobian[:, has_error]
        covariance = known @ self.covariance[np.ix_(has_error, has_error)] @ known.T
        is_lost = (jacobian[:, ~has_error] != 0).any(axis=1) | ~has_error.any()
        covariance[is_lost] = covariance[:, is_lost] = np.nan
        return replace(self, estimates=values, covariance=covariance)

    def minus(self, other: "Wald") -> "Wald":
        """The differences from independent estimates of the same things."""
        covariance = self.covariance + other.covariance
        share = float(np.mean(np.diag(self.covariance) / np.diag(covariance)))

        def pooled(ours: float, theirs: float) -> float:
            """Satterthwaite's degrees of freedom."""
            noise = share**2 / ours + (1 - share) ** 2 / theirs
            return 1 / noise if noise else np.inf

        return Wald(
            self.estimates - other.estimates.to_numpy(),
            covariance,
            pooled(self.df, other.df),
            pooled(self.joint_df, other.joint_df),
        )

    def require_errors(self) -> Self:
        if (is_lost := self.errors.isna()).any():
            raise ValueError(
                f"{quoted(is_lost.index[is_lost])} has no standard errors to test with. Unless it "
                "is fixed or infinite, the fit's summary says why."
            )
        return self

    def single_tests(self) -> ContrastResults:
        """That each estimate is zero."""
        effect, sd, ratios = (x.to_numpy() for x in (self.estimates, self.errors, self.ratios))
        if np.isinf(self.df):
            return ContrastResults(effect=effect, sd=sd, statistic=ratios, distribution="norm")
        return ContrastResults(effect=effect, sd=sd, t=ratios, df_denom=self.df)

    def joint_test(self, use_f: bool | None = None, df_resid: float = np.inf) -> ContrastResults:
        """That all the estimates are zero. None of them may follow from the others.

        A covariance that is itself estimated from scores makes the statistic Hotelling's T², which
        is a multiple of an F. It is near chi-squared only if the scores far outnumber q².
        """
        ratios, errors = self.ratios.to_numpy(), self.errors.to_numpy()
        q, df = len(ratios), self.joint_df
        if q > max(1, df / 2):
            raise ValueError(
                f"A covariance that is worth about {df + 1:.0f} scores cannot test {q} constraints "
                "jointly. Test fewer at once or, if the model is trusted, compare fits by "
                "method='mle' with compare_lr_test."
            )
        statistic = float(
            ratios @ np.linalg.solve(self.covariance / errors / errors[:, None], ratios)
        )
        is_hotelling = np.isfinite(df) and (q > 1 or np.isfinite(self.df))
        if is_hotelling:
            df = df if q > 1 else self.df
            scale, df_resid = (df - q + 1) / (df * q), df - q + 1
        else:
            scale, df_resid = 1 / q, min(self.df, df_resid)
        size = fdtrc(q, df_resid, scale * chdtri(q, 0.05)) if is_hotelling else 0.05
        if use_f is None:
            use_f = bool(np.isfinite(self.df) or size > _TOLERABLE_SIZE)
        if use_f:
            return ContrastResults(F=scale * statistic, df_num=q, df_denom=df_resid)
        if size > 2 * _TOLERABLE_SIZE:
            warn(f"Here a chi-squared test at 5% rejects about {size:.0%} of true hypotheses.")
        return ContrastResults(statistic=statistic, df_denom=q, distribution="chi2", dist_args=(q,))
