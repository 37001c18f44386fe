"""The estimates of a fit, with their errors, intervals and Wald tests."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from statsmodels.base.model import LikelihoodModelResults

from unnormstat.core.arrays import Array
from unnormstat.core.errors import check_choice, warn
from unnormstat.core.problem import Problem
from unnormstat.core.run import Run
from unnormstat.inference.profile import profile_intervals
from unnormstat.results.hypotheses import independent_hypotheses, linear_hypotheses
from unnormstat.results.protocol import FittedModel
from unnormstat.results.record import Record
from unnormstat.results.wald import Wald, check_alpha


class Estimates(LikelihoodModelResults):
    """The part of ``Results`` that statsmodels' class has too."""

    scale = 1.0

    def __init__(self, model: FittedModel, record: Record) -> None:
        self.model, self._record = model, record

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals take the t distribution, not the normal. It can be set."""
        return bool(self._record.settings.get("use_t", False))

    @use_t.setter
    def use_t(self, value: bool) -> None:
        self._record = replace(
            self._record, settings=self._record.settings | {"use_t": bool(value)}
        )

    def _series(self, values: Array) -> pd.Series:
        return pd.Series(values, index=self.model.param_names, copy=True)

    def _spread(self, of_free: Array) -> pd.Series:
        values = np.full(len(self._record.params), np.nan)
        values[self._record.free] = of_free
        return self._series(values)

    @property
    def _covariance(self) -> Array:
        """Of all the parameters, with NaN where there is none."""
        record = self._record
        if record.covariance is not None and record.free.all():
            return record.covariance
        full = np.full((len(record.params),) * 2, np.nan)
        if record.covariance is not None:
            full[np.ix_(record.free, record.free)] = record.covariance
        return full

    def _wald(self, use_t: bool | None = None) -> Wald:
        """What every test, interval and effect is worked out from."""
        record, covariance = self._record, self._covariance
        if not record.has_valid_errors:
            covariance = np.full(covariance.shape, np.nan)
        single, joint = record.freedom
        if not (self.use_t if use_t is None else use_t):
            single = np.inf
        elif np.isinf(single):
            single = max(self.df_resid, 1)
        return Wald(self.params, covariance, single, joint)

    @property
    def params(self) -> pd.Series:
        """The estimates, as a Series by name. Offsets and infinite coefficients are included."""
        return self._series(self._record.params)

    @property
    def bse(self) -> pd.Series:
        """The standard errors, Monte Carlo error included. They are NaN where there are none."""
        return self._series(np.sqrt(np.diag(self._covariance)))

    @property
    def mcse(self) -> pd.Series:
        """The Monte Carlo errors: how much the estimates vary from seed to seed."""
        return self._spread(self._record.mcse)

    @property
    def tvalues(self) -> pd.Series:
        """Each estimate over its standard error."""
        return self._wald().ratios

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values from the normal distribution or, with ``use_t``, from the t."""
        return self._wald().pvalues

    @property
    def method(self) -> str:
        """The estimator that ran; ``"mle"`` has become ``"exact"`` or ``"mcmcmle"``."""
        return self._record.method

    @property
    def cov_type(self) -> str:
        """The recipe behind the standard errors.

        It is ``"information"``, ``"sandwich"``, ``"cluster"``, ``"hac"``, or ``"simulated"`` from
        data sets drawn at the estimate. ``"none"`` and ``"unavailable"`` mean that there are no
        errors, and ``"rough"`` that those of an unfinished fit give no tests or intervals.
        """
        return self._record.cov_type

    @property
    def converged(self) -> bool:
        """Whether the free, finite coefficients solve their estimating equations."""
        return self._record.converged

    @property
    def history(self) -> pd.DataFrame:
        """The iterates, as a DataFrame with a row for each step."""
        return self._record.history.copy()

    @property
    def nobs(self) -> int:
        """The number of observed free dyads, sites or rows. Frequency weights count in full."""
        return self.model._nobs

    @property
    def df_model(self) -> int:
        """The number of estimated parameters. Offsets and infinite ones do not count."""
        params = self._record.params
        finite = self.model._parameters.fixing(np.isinf(params), params)
        return int((finite.free & ~finite.is_moot).sum())

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom: ``nobs`` less ``df_model``."""
        return self.nobs - self.df_model

    def cov_params(self, r_matrix: Any = None, column: Any = None) -> Any:
        """Return the covariance matrix of the estimates.

        Parameters
        ----------
        r_matrix : array_like, str or pandas.DataFrame, optional
            Give the covariance of these linear combinations, in any form that ``t_test`` takes.
        column : str, int or list, optional
            Give only these parameters, by name or by position. ``r_matrix`` outranks it.

        Returns
        -------
        pandas.DataFrame, numpy.ndarray or float
            A table by name, with NaN for a fixed or infinite parameter; an array for
            ``r_matrix``; or the variance of a single ``column``.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.ERGM(us.datasets.karate(), "edges + nodematch('club')").fit()
        >>> result.cov_params().round(3)
                        edges  nodematch.club
        edges           0.095          -0.095
        nodematch.club -0.095           0.114
        """
        if r_matrix is not None:
            matrix = linear_hypotheses(r_matrix, self.model.param_names)[0]
            return _combined(Wald(self.params, self._covariance), matrix).covariance
        names = self.model.param_names
        table = pd.DataFrame(self._covariance, index=names, columns=names, copy=True)
        if column is None:
            return table
        is_named = isinstance(np.ravel(column)[0], str)
        return (table.loc if is_named else table.iloc)[column, column]

    @property
    def normalized_cov_params(self) -> pd.DataFrame:
        """``cov_params()``, under the name that statsmodels' tools look for; ``scale`` is 1."""
        return self.cov_params()

    def conf_int(self, alpha: float = 0.05, *, method: str = "wald") -> pd.DataFrame:
        """Compute confidence intervals for the parameters.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have level 1 − ``alpha``.
        method : {"wald", "profile"}, default "wald"
            The estimate ± a multiple of its standard error; or, for an unpenalised MLE, the values
            that a likelihood-ratio test does not reject. Those follow a lopsided likelihood, stop
            at a decay's bound, and are one-sided for an infinite estimate. Where the likelihood is
            not exact they are simulated, from the fit's seed and to about its ``mc_tol``.

        Returns
        -------
        pandas.DataFrame
            The lower and upper end for each parameter, in columns 0 and 1.

        Raises
        ------
        ValueError
            For ``"profile"``, unless the fit is a converged, unpenalised MLE of independent
            observations without sampling weights.

        References
        ----------
        Venzon and Moolgavkar (1988). A method for computing profile-likelihood-based confidence
        intervals. Applied Statistics 37, 87-94.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.ERGM(us.datasets.karate(), "edges + nodematch('club')").fit()
        >>> result.conf_int().loc["nodematch.club"].round(2).tolist()
        [1.45, 2.77]
        >>> result.conf_int(method="profile").loc["nodematch.club"].round(2).tolist()
        [1.49, 2.83]
        """
        check_alpha(alpha)
        check_choice("method", method, ("wald", "profile"))
        if method == "profile":
            return pd.DataFrame(self._profile(ndtri(1 - alpha / 2)), index=self.model.param_names)
        return self._wald().intervals(alpha)

    def _profile(self, z: float) -> Array:
        self._check_likelihood_ratio("A profile interval", "method='wald'")
        record, family = self._record, self.model._family
        # The second seed after the fit's keeps these draws apart from its own and from llf's.
        with Run(record.settings["seed"] + 2, progress=None) as run:
            mc_tol = record.settings["mc_tol"]
            problem = Problem(family, self.model._parameters, run, mc_tol=mc_tol)
            is_exact = record.method != "mcmcmle"
            return profile_intervals(problem, record.params, record.free, z, is_exact=is_exact)

    def t_test(self, r_matrix: Any, *, use_t: bool | None = None) -> Any:
        """Test linear hypotheses one by one.

        Parameters
        ----------
        r_matrix : str, array_like, pandas.DataFrame or tuple
            Equations in the parameters' names, such as ``"a = b, c = 1"``; a matrix R, for
            Rθ = 0; or a pair (R, q), for Rθ = q. Labelled columns are matched by name.
        use_t : bool, optional
            Take the t distribution, not the normal. The default is the fit's ``use_t``.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
            With each hypothesis's ``effect``, ``sd``, ``pvalue`` and ``conf_int()``.

        Raises
        ------
        ValueError
            If a hypothesis cannot be read or involves a fixed or infinite parameter, or the fit
            has no valid standard errors.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.PairwiseIsing(us.datasets.lsat()).fit()
        >>> print(f"p = {result.t_test('J[Q1,Q2] = J[Q1,Q3]').pvalue:.2f}")
        p = 0.56
        """
        matrix, values = linear_hypotheses(r_matrix, self.model.param_names)
        test = _combined(self._wald(use_t), matrix, values).single_tests()
        test.effect = test.effect + values  # as in statsmodels, it is Rθ and not Rθ − q
        return test

    def wald_test(self, r_matrix: Any, *, use_f: bool | None = None, scalar: bool = True) -> Any:
        """Test linear hypotheses jointly.

        Parameters
        ----------
        r_matrix : str, array_like, pandas.DataFrame or tuple
            The hypotheses, as in ``t_test``.
        use_f : bool, optional
            Report an F statistic, not a chi-squared. By default it is with ``use_t``, or where the
            covariance is too noisy for chi-squared. For a covariance from scores it is Hotelling's.
        scalar : bool, default True
            Give the statistic as a number, not as an array.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
            With ``statistic`` and ``pvalue``.

        Raises
        ------
        ValueError
            As in ``t_test``, or if the covariance rests on too few replicates for so many
            hypotheses.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.PairwiseIsing(us.datasets.lsat()).fit()
        >>> test = result.wald_test("J[Q1,Q2] = 0, J[Q1,Q3] = 0")
        >>> print(f"chi-squared = {test.statistic:.1f}, p = {test.pvalue:.3f}")
        chi-squared = 12.0, p = 0.002
        """
        hypotheses = independent_hypotheses(*linear_hypotheses(r_matrix, self.model.param_names))
        test = _combined(self._wald(), *hypotheses).joint_test(use_f, self.df_resid)
        if not scalar:
            test.statistic = np.reshape(test.statistic, (1, 1))
        return test

    def f_test(self, r_matrix: Any) -> Any:
        """Test linear hypotheses jointly, as ``wald_test`` does with ``use_f=True``.

        Parameters
        ----------
        r_matrix : str, array_like, pandas.DataFrame or tuple
            The hypotheses, as in ``t_test``.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
            With ``statistic`` and ``pvalue``.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.PairwiseIsing(us.datasets.lsat()).fit()
        >>> print(f"F = {result.f_test('J[Q1,Q2] = 0, J[Q1,Q3] = 0').statistic:.1f}")
        F = 6.0
        """
        return self.wald_test(r_matrix, use_f=True)

    def _check_likelihood_ratio(self, what: str, alternative: str) -> None:
        """Refuse a fit whose likelihood ratios are not chi-squared."""
        record, family = self._record, self.model._family
        if family.has_targets:
            raise ValueError(
                f"{what} needs observed data, not target statistics. Use {alternative}."
            )
        is_mle = record.method in ("exact", "mcmcmle") or (
            record.method == "mple" and family.is_independent()
        )
        is_independent = not (record.has_dependent_rows or family.has_sampling_weights)
        if not (is_mle and record.converged and is_independent) or record.settings["ridge"]:
            raise ValueError(
                f"{what} needs converged fits by method='mle', with no ridge, no sampling weights "
                f"and independent observations. Otherwise use {alternative}."
            )
        if record.cov_type == "sandwich":
            warn(f"{what} trusts the model, unlike {alternative} with these sandwich errors.")


def _combined(wald: Wald, matrix: Array, values: Array | float = 0.0) -> Wald:
    """Rθ − q, or an error if it involves a parameter that has no standard error."""
    used = np.flatnonzero(matrix.any(axis=0))
    wald, matrix = wald.at(used).require_errors(), matrix[:, used]
    return wald.transformed(pd.Series(matrix @ wald.estimates.to_numpy() - values), matrix)
