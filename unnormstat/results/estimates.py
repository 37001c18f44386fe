"""The estimates of a fit, with their errors, intervals and Wald tests."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtr, stdtrit
from statsmodels.base.model import LikelihoodModelResults

from unnormstat.core.arrays import Array
from unnormstat.core.errors import check_choice, quoted, warn
from unnormstat.core.problem import Problem
from unnormstat.core.run import Run
from unnormstat.inference.covariance import check_joint_test
from unnormstat.inference.profile import profile_intervals
from unnormstat.inference.score_variance import n_clusters
from unnormstat.results.hypotheses import linear_hypotheses
from unnormstat.results.protocol import FittedModel
from unnormstat.results.record import Record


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
        record = self._record
        if record.covariance is None:
            return np.full((len(record.mcse),) * 2, np.nan)
        return record.covariance

    @property
    def params(self) -> pd.Series:
        """The estimates, as a Series by name. Offsets and infinite coefficients are included."""
        return self._series(self._record.params)

    @property
    def bse(self) -> pd.Series:
        """The standard errors, Monte Carlo error included. They are NaN where there are none."""
        return self._spread(np.sqrt(np.diag(self._covariance)))

    @property
    def mcse(self) -> pd.Series:
        """The Monte Carlo errors: how much the estimates vary from seed to seed."""
        return self._spread(self._record.mcse)

    @property
    def tvalues(self) -> pd.Series:
        """Each estimate over its standard error."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values from the normal distribution or, with ``use_t``, from the t."""
        if not self._record.has_valid_errors:
            return self._spread(np.full(len(self._record.mcse), np.nan))
        lower = -np.abs(self.tvalues.to_numpy())
        return self._series(2 * (stdtr(self._df_inference, lower) if self.use_t else ndtr(lower)))

    @property
    def method(self) -> str:
        """The estimator that ran; ``"mle"`` has become ``"exact"`` or ``"mcmcmle"``."""
        return self._record.method

    @property
    def cov_type(self) -> str:
        """The recipe behind the standard errors.

        It is ``"information"``, ``"sandwich"``, ``"cluster"``, ``"hac"``, or ``"simulated"`` from
        data sets drawn at the estimate. ``"none"`` and ``"unavailable"`` mean that there are no
        errors, and ``"rough"`` that those of an unfinished fit cannot be trusted.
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

    @property
    def _df_inference(self) -> int:
        """Of t and F: as in statsmodels, one less than the number of clusters if there are any."""
        clusters = n_clusters(self._record.settings)
        return clusters - 1 if clusters else self.df_resid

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
            matrix = self._on_free(r_matrix)[0]
            return matrix @ self._covariance @ matrix.T
        names, free = self.model.param_names, self._record.free
        full = np.full((len(names),) * 2, np.nan)
        full[np.ix_(free, free)] = self._covariance
        table = pd.DataFrame(full, index=names, columns=names)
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
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}.")
        check_choice("method", method, ("wald", "profile"))
        if method == "profile":
            return pd.DataFrame(self._profile(ndtri(1 - alpha / 2)), index=self.model.param_names)
        quantile = (
            stdtrit(self._df_inference, 1 - alpha / 2) if self.use_t else ndtri(1 - alpha / 2)
        )
        margin = quantile * self.bse
        return pd.DataFrame({0: self.params - margin, 1: self.params + margin})

    def _profile(self, z: float) -> Array:
        self._check_likelihood_ratio("A profile interval", "method='wald'")
        record, family = self._record, self.model._family
        # The second seed after the fit's keeps these draws apart from its own and from llf's.
        with Run(record.settings["seed"] + 2, progress=None) as run:
            mc_tol = record.settings["mc_tol"]
            problem = Problem(family, self.model._parameters, run, mc_tol=mc_tol)
            is_exact = record.method != "mcmcmle"
            return profile_intervals(problem, record.params, record.free, z, is_exact=is_exact)

    def _on_free(self, hypotheses: Any) -> tuple[Array, Array]:
        """Hypotheses in any of statsmodels' forms, as Rθ = q on the free parameters."""
        names, free = self.model.param_names, self._record.free
        matrix, values = linear_hypotheses(hypotheses, names)
        if (is_misused := matrix.any(axis=0) & ~free).any():
            raise ValueError(
                f"{quoted(np.array(names)[is_misused])} is fixed or infinite, so it has no "
                "standard error to test with."
            )
        return matrix[:, free], values

    def _free_block(self) -> LikelihoodModelResults:
        """A plain statsmodels result, since one NaN would spoil every test."""
        if not self._record.has_valid_errors:
            raise ValueError("This fit has no standard errors to test with; its summary says why.")
        names = list(np.array(self.model.param_names)[self._record.free])
        model = SimpleNamespace(data=SimpleNamespace(cov_names=names, param_names=names))
        block = LikelihoodModelResults(
            model, self._record.params[self._record.free], self._covariance
        )
        block.df_resid = self._df_inference
        return block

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
        use_t = self.use_t if use_t is None else use_t
        return self._free_block().t_test(self._on_free(r_matrix), use_t=use_t)

    def wald_test(self, r_matrix: Any, *, use_f: bool | None = None, scalar: bool = True) -> Any:
        """Test linear hypotheses jointly.

        Parameters
        ----------
        r_matrix : str, array_like, pandas.DataFrame or tuple
            The hypotheses, as in ``t_test``.
        use_f : bool, optional
            Report an F statistic, not a chi-squared. The default is the fit's ``use_t``.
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
        block, hypotheses = self._free_block(), self._on_free(r_matrix)
        self._check_joint_test(int(np.linalg.matrix_rank(hypotheses[0])))
        use_f = self.use_t if use_f is None else use_f
        return block.wald_test(hypotheses, use_f=use_f, scalar=scalar)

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

    def _check_joint_test(self, n_constraints: int) -> None:
        record = self._record
        settings = record.cov_type, record.settings, len(record.mcse)
        check_joint_test(self.model._family, *settings, n_constraints)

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
