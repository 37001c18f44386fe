"""The result of a fit, built on statsmodels' results class."""

import os
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtr, stdtrit
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.iolib.summary import Summary

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DegeneracyError, check_choice, quoted, warn
from unnormstat.core.problem import Problem
from unnormstat.core.run import Run
from unnormstat.inference.covariance import check_joint_test
from unnormstat.inference.profile import profile_intervals
from unnormstat.inference.score_variance import n_clusters
from unnormstat.results.analysis import Analysis
from unnormstat.results.hypotheses import linear_hypotheses
from unnormstat.results.protocol import FittedModel
from unnormstat.results.record import Record
from unnormstat.results.saving.file import load_fit, save_fit
from unnormstat.results.summary import build_summary

# Operations that summary() may spend on a log-likelihood that nobody asked for.
_INSTANT = 1e9


class Results(Analysis, LikelihoodModelResults):
    """Estimates with their standard errors, as ``fit`` returns them.

    An offset or an infinite coefficient keeps its place in ``params``, with NaN in ``bse``.
    """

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
        """The estimates."""
        return self._series(self._record.params)

    @property
    def bse(self) -> pd.Series:
        """The standard errors, Monte Carlo error included."""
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
        """The recipe behind the standard errors."""
        return self._record.cov_type

    @property
    def converged(self) -> bool:
        """Whether the free, finite coefficients solve their estimating equations."""
        return self._record.converged

    @property
    def history(self) -> pd.DataFrame:
        """The iterates, a row for each step."""
        return self._record.history.copy()

    @property
    def nobs(self) -> int:
        """The observed free dyads, sites or rows."""
        return self.model._nobs

    @property
    def df_model(self) -> int:
        """The number of estimated parameters. Offsets and infinite ones do not count."""
        params = self._record.params
        finite = self.model._parameters.fixing(np.isinf(params), params)
        return int((finite.free & ~finite.is_moot).sum())

    @property
    def df_resid(self) -> int:
        return self.nobs - self.df_model

    @property
    def _df_inference(self) -> int:
        """Of t and F: as in statsmodels, one less than the number of clusters if there are any."""
        clusters = n_clusters(self._record.settings)
        return clusters - 1 if clusters else self.df_resid

    def _log_likelihood(self) -> tuple[float, float]:
        record = self._record
        if record.log_likelihood is None:
            # A seed of its own keeps this error independent of the estimate's.
            found = self.model._log_likelihood(record.params, record.settings["seed"] + 1)
            record.log_likelihood = found.value, found.mcse
        return record.log_likelihood

    @property
    def _has_instant_llf(self) -> bool:
        family = self.model._family
        is_known = self._record.log_likelihood is not None
        return is_known or family.is_independent() or family.is_cheap_exactly(_INSTANT)

    @property
    def llf(self) -> float:
        """The true log-likelihood at ``params``, whatever the method. Computed on first use."""
        return self._log_likelihood()[0]

    @property
    def llf_mcse(self) -> float:
        """The Monte Carlo error of ``llf``; 0 when it is exact."""
        return self._log_likelihood()[1]

    @cached_property
    def llnull(self) -> float:
        """The log-likelihood with every free parameter at 0; NaN if that is no distribution."""
        parameters = self.model._parameters
        null = np.where(parameters.free, 0.0, parameters.values)
        try:
            return self.model._log_likelihood(null, self._record.settings["seed"] + 3).value
        except DegeneracyError as error:
            warn(f"With every parameter at 0 there is no distribution, and so no llnull. {error}")
            return np.nan

    def logpdf(self, data: Any = None) -> pd.Series:
        """The log-likelihood of each observation: a row, a field or a network.

        Parameters
        ----------
        data : optional
            Observations in the model's form, such as held-out rows. Unobserved values are summed
            over. The default is the fitted data, whose values add up to ``llf``.

        Returns
        -------
        Series
            By row label. Where log Z is simulated, every value has the same Monte Carlo error:
            ``llf_mcse`` over the number of fitted observations.
        """
        other = self.model if data is None else self.model._with_data(data)
        params, seed = self._record.params, self._record.settings["seed"] + 4
        values = self.model._log_densities(other, params, lambda: self.llf, seed)
        return pd.Series(values, index=other._observation_labels, name="logpdf")

    def _criterion(self, price: float) -> float:
        if self.model._family.has_sampling_weights:
            warn("Sampling weights give no likelihood, so no AIC or BIC. Use wald_test.")
            return np.nan
        return -2 * self.llf + price * self.df_model

    @property
    def aic(self) -> float:
        """Akaike's criterion; NaN with sampling weights."""
        return self._criterion(2.0)

    @property
    def bic(self) -> float:
        """Schwarz's criterion, on ``nobs``; NaN with sampling weights."""
        return self._criterion(float(np.log(self.nobs)))

    def cov_params(self, r_matrix: Any = None, column: Any = None) -> Any:
        """The covariance of the estimates, of those in ``column``, or of ``r_matrix`` @ params."""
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
        """Confidence intervals at level 1 − ``alpha``.

        Parameters
        ----------
        alpha : float
        method : {"wald", "profile"}
            The estimate ± a multiple of its standard error; or, for an unpenalised MLE, the values
            that a likelihood-ratio test does not reject. Those follow a lopsided likelihood, stop
            at a decay's bound, and are one-sided for an infinite estimate. Where the likelihood is
            not exact they are simulated, from the fit's seed and to about its ``mc_tol``.

        Returns
        -------
        DataFrame
            The lower and upper end for each parameter, in columns 0 and 1.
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
        """Test each linear hypothesis, given as a matrix or as text such as ``"a = b"``.

        ``use_t`` chooses the t distribution over the normal; the default is the fit's.
        """
        use_t = self.use_t if use_t is None else use_t
        return self._free_block().t_test(self._on_free(r_matrix), use_t=use_t)

    def wald_test(self, r_matrix: Any, *, use_f: bool | None = None, scalar: bool = True) -> Any:
        """Test linear hypotheses jointly, by chi-squared or, with ``use_f`` or ``use_t``, by F."""
        block, hypotheses = self._free_block(), self._on_free(r_matrix)
        self._check_joint_test(int(np.linalg.matrix_rank(hypotheses[0])))
        use_f = self.use_t if use_f is None else use_f
        return block.wald_test(hypotheses, use_f=use_f, scalar=scalar)

    def f_test(self, r_matrix: Any) -> Any:
        """``wald_test`` with an F statistic."""
        return self.wald_test(r_matrix, use_f=True)

    def _check_joint_test(self, n_constraints: int) -> None:
        record = self._record
        settings = record.cov_type, record.settings, len(record.mcse)
        check_joint_test(self.model._family, *settings, n_constraints)

    def summary(self, *, alpha: float = 0.05) -> Summary:
        """A table of the fit. It shows a slow log-likelihood only once ``llf`` has been read."""
        return build_summary(self, alpha)

    def simulate(self, n: int = 1, **options: Any) -> Any:
        """Draw from the fitted model; the options are those of the model's ``simulate``."""
        return self.model.simulate(self._record.params, n, **options)

    def predict(self, data: Any = None, *, seed: Seed = None) -> Any:
        """The probability of each tie, site or answer, given all the others that were observed.

        ``data`` takes the model's form, with NaN where a value is unobserved. The default is
        the fitted data.
        """
        return self.model._predict(self._record.params, data, seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit and its data to one file, which ``load`` opens. It holds no code."""
        save_fit(self.model, self._record, path)

    @staticmethod
    def load(path: str | os.PathLike[str], **functions: Any) -> "Results":
        """Open a saved fit, as ``unnormstat.load`` does."""
        return load(path, **functions)

    def __repr__(self) -> str:
        state = "" if self.converged else ", not converged"
        return f"<Results of {self.method} for {type(self.model).__name__}{state}; see summary()>"

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        """Not available: statsmodels offers this for regression models only."""
        raise NotImplementedError(
            "statsmodels offers this method for regression models only. For hypotheses use "
            "t_test or wald_test, and for the covariance cov_params."
        )

    t_test_pairwise = wald_test_terms = initialize = remove_data = _refuse


def load(path: str | os.PathLike[str], **functions: Any) -> Results:
    """Open a fit that ``Results.save`` wrote.

    Parameters
    ----------
    path : path
    **functions
        Your own code is not saved. Pass it again under the name it had in the model or in
        ``fit``, such as ``statistics=``, ``formula=`` or ``perturbation=``.

    Raises
    ------
    DataError
        The file is damaged or from a newer version, or the functions are absent or do not give
        the stored statistics.
    """
    model, record = load_fit(path, functions)
    return model._results_type(model, record)
