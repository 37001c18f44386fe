"""The result of a fit: its likelihood, summary, predictions and file."""

import os
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy.special import chdtrc
from statsmodels.iolib.summary import Summary

from unnormstat.core.arrays import Seed
from unnormstat.core.errors import DegeneracyError, warn
from unnormstat.results.analysis import Analysis
from unnormstat.results.estimates import Estimates
from unnormstat.postfit.saving import load_fit, save_fit
from unnormstat.results.saving.stored import StoredModel
from unnormstat.postfit.summary import build_summary

# Operations that summary() may spend on a log-likelihood that nobody asked for.
_INSTANT = 1e9


class Results(Analysis, Estimates):
    """Estimates with their standard errors, as every model's ``fit`` returns them.

    The class is built on statsmodels' and uses its names. An offset or an infinite coefficient
    keeps its place in ``params``, with NaN in ``bse``. It is not meant to be built directly.

    Attributes
    ----------
    model : object
        The model that was fitted, with its data.

    Examples
    --------
    >>> import unnormstat as us
    >>> result = us.ERGM(us.datasets.karate(), "edges + nodematch('club')").fit()
    >>> result.params.round(2).to_dict()
    {'edges': -3.23, 'nodematch.club': 2.11}
    >>> result.bse.round(2).to_dict()
    {'edges': 0.31, 'nodematch.club': 0.34}
    >>> print(f"{result.llf:.1f} {result.aic:.1f} {result.nobs}")
    -198.6 401.2 561
    """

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
        """The true log-likelihood at ``params``, whatever the method.

        It is computed on first use, by simulation if need be: see ``llf_mcse``. It is NaN for a
        fit to target statistics, and for a model with a heavy mode that its chains miss.
        """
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
        """Compute the log-likelihood of each observation: a row, a field or a network.

        Parameters
        ----------
        data : optional
            Observations in the model's form, such as held-out rows. Unobserved values are summed
            over. The default is the fitted data, whose values add up to ``llf`` once each is
            multiplied by any weight of its row.

        Returns
        -------
        pandas.Series
            By row label. Where log Z is simulated, every value has the same Monte Carlo error:
            ``llf_mcse`` over the number of fitted observations.

        Raises
        ------
        DataError
            If ``data`` lies outside the model's sample space.

        Examples
        --------
        >>> import unnormstat as us
        >>> answers = us.datasets.lsat()
        >>> result = us.PairwiseIsing(answers[::2]).fit()
        >>> print(f"{result.logpdf(answers[1::2]).mean():.2f}")
        -2.46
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
        """Akaike's criterion, −2 ``llf`` + 2 ``df_model``. It is NaN with sampling weights."""
        return self._criterion(2.0)

    @property
    def bic(self) -> float:
        """Schwarz's criterion, −2 ``llf`` + ``df_model`` log ``nobs``; NaN if ``aic`` is."""
        return self._criterion(float(np.log(self.nobs)))

    def compare_lr_test(self, restricted: "Results") -> tuple[float, float, int]:
        """Test a smaller model against this one, by the likelihood ratio.

        It cannot tell whether the models are nested. It warns if Monte Carlo error in the
        log-likelihoods leaves the p-value in doubt.

        Parameters
        ----------
        restricted : Results
            The fit of a model nested in this one, to the same data.

        Returns
        -------
        statistic : float
            Twice the difference in ``llf``.
        pvalue : float
            From the chi-squared distribution.
        df : int
            The difference in the number of free parameters, infinite ones included.

        Raises
        ------
        ValueError
            Unless both fits maximise the unpenalised likelihood of the same independent
            observations, and ``restricted`` has fewer parameters and fits no better.

        Examples
        --------
        >>> import unnormstat as us
        >>> graph = us.datasets.florentine()
        >>> full = us.ERGM(graph, "edges + nodecov('wealth')").fit()
        >>> statistic, pvalue, df = full.compare_lr_test(us.ERGM(graph, "edges").fit())
        >>> print(f"{statistic:.2f} on {df} df, p = {pvalue:.3f}")
        5.03 on 1 df, p = 0.025
        """
        _check_comparable(self, restricted)
        # An infinite coefficient was free to be anything, so the test counts it.
        counts = [int(fit.model._parameters.free.sum()) for fit in (self, restricted)]
        df = counts[0] - counts[1]
        if df < 1:
            raise ValueError(
                f"The restricted fit must have fewer parameters, but it has {counts[1]} "
                f"against {counts[0]}. Call this on the larger model."
            )
        statistic = 2 * (self.llf - restricted.llf)
        if np.isnan(statistic):
            raise ValueError("A log-likelihood is unknown: its model has a mode that chains miss.")
        error = 2 * float(np.hypot(self.llf_mcse, restricted.llf_mcse))
        if statistic < -4 * error - 0.05:
            raise ValueError("The restricted model fits better, so it is not nested in this one.")
        low, p, high = chdtrc(df, np.maximum(statistic + 2 * error * np.array([1, 0, -1]), 0))
        if high > 0.001 and high > 1.25 * low:
            warn(
                f"The statistic has a Monte Carlo error of {error:.2g}, so the p-value could be "
                f"anywhere from {low:.2g} to {high:.2g}."
            )
        return max(statistic, 0.0), float(p), df

    def summary(self, *, alpha: float = 0.05) -> Summary:
        """Tabulate the data, the fit and the estimates, with any cautions below.

        A log-likelihood that takes a simulation is shown only once ``llf`` has been read.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have level 1 − ``alpha``.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            It prints as text, shows as HTML in a notebook, and has ``as_text()``, ``as_html()``,
            ``as_latex()`` and ``as_csv()``.

        See Also
        --------
        unnormstat.table : Several fits side by side.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.ERGM(us.datasets.karate(), "edges + nodematch('club')").fit()
        >>> print(result.summary().tables[1])
        ==============================================================================
                                coef    std err         z    P>|z|    [0.025    0.975]
        ------------------------------------------------------------------------------
        edges                -3.2297     0.3074    -10.51    0.000    -3.832    -2.627
        nodematch.club        2.1114     0.3381      6.24    0.000     1.449     2.774
        ==============================================================================
        """
        return build_summary(self, alpha)

    def simulate(self, n: int = 1, **options: Any) -> Any:
        """Draw observations from the fitted model.

        Parameters
        ----------
        n : int, default 1
            The number of draws. One draw is a network, a field or a row.
        **options
            Those of the model's ``simulate``: ``seed``, ``output``, ``monitor``, ``given``,
            ``sampler``, ``burnin`` and ``thin``; and for a ``TERGM``, ``time_slices`` and ``exog``.

        Returns
        -------
        list, numpy.ndarray or pandas.DataFrame
            The draws in the form of the data, or a table of their statistics.

        Examples
        --------
        >>> import unnormstat as us
        >>> us.PairwiseIsing(us.datasets.lsat()).fit().simulate(100, seed=1).shape
        (100, 5)
        """
        return self.model.simulate(self._record.params, n, **options)

    def predict(self, data: Any = None, *, seed: Seed = None) -> Any:
        """Compute the probability of each tie, site or answer, given the others that were observed.

        A value never enters its own prediction. Unobserved values are averaged over, by
        simulation if there are many.

        Parameters
        ----------
        data : optional
            Data in the model's form, with NaN where a value is unobserved. For a network, a graph
            or a labelled adjacency matrix; for a field from a formula, a table of sites, which
            may hold other covariates. The default is the fitted data.
        seed : int or numpy.random.Generator, optional
            Makes simulated predictions reproducible.

        Returns
        -------
        pandas.DataFrame, pandas.Series, numpy.ndarray or list
            Probabilities in the form of the data, with its labels; for a network, a labelled
            matrix. The Potts models have one for each level, and a valued network has expected
            counts in their place.

        Raises
        ------
        DataError
            If ``data`` does not have the model's nodes, sites or columns.
        NotImplementedError
            For an ``ExponentialFamily``. Use ``simulate(given=...)`` there.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.ERGM(us.datasets.florentine(), "edges + nodecov('wealth')").fit()
        >>> print(f"{result.predict().loc['Medici', 'Strozzi']:.2f}")
        0.51
        """
        return self.model._predict(self._record.params, data, seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit and its data to one file, which ``load`` opens.

        The file is gzipped JSON, and holds no code. Share it only where the data may go.

        Parameters
        ----------
        path : str or path-like
            A file that is already there is replaced in one step.

        Raises
        ------
        OSError
            If the file cannot be written. An earlier one is then left whole.
        ValueError
            If it would not open again, as when a term reads an attribute that is not plain data.

        Examples
        --------
        >>> import unnormstat as us
        >>> us.ERGM(us.datasets.florentine(), "edges").fit().save("florentine.fit")
        """
        save_fit(self.model, self._record, path)

    @staticmethod
    def load(path: str | os.PathLike[str], **functions: Any) -> "Results":
        """Open a saved fit, as ``unnormstat.load`` does.

        Parameters
        ----------
        path : str or path-like
            A file that ``save`` wrote.
        **functions
            Any code of your own that the fit used.

        Returns
        -------
        Results
            The fit.

        Examples
        --------
        >>> import unnormstat as us
        >>> us.ERGM(us.datasets.florentine(), "edges").fit().save("florentine.fit")
        >>> us.Results.load("florentine.fit").nobs
        120
        """
        return load(path, **functions)

    def __repr__(self) -> str:
        state = "" if self.converged else ", not converged"
        return f"<Results of {self.method} for {self.model._kind}{state}; see summary()>"

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        """Not available: statsmodels offers this for regression models only."""
        raise NotImplementedError(
            "statsmodels offers this method for regression models only. For hypotheses use "
            "t_test or wald_test, and for the covariance cov_params."
        )

    t_test_pairwise = wald_test_terms = initialize = remove_data = _refuse


def _check_comparable(full: Results, restricted: Results) -> None:
    if not isinstance(restricted, Results):
        raise TypeError(f"restricted must be the result of a fit, not {type(restricted).__name__}.")
    for fit in (full, restricted):
        fit._check_likelihood_ratio("A likelihood-ratio test", "wald_test")
    if not full.model._has_same_data(restricted.model):
        raise ValueError("The two fits must be of the same data, in the same sample space.")


def load(path: str | os.PathLike[str], **functions: Any) -> Results:
    """Open a fit that ``Results.save`` wrote, in this version or an earlier one.

    The model is rebuilt from the stored data, and checked against the stored statistics. Nothing
    in the file is run as code. If a later correction has changed that model, the fit opens with a
    warning that says how. It then has its stored estimates, errors and tests, and nothing else.

    Parameters
    ----------
    path : str or path-like
        The file.
    **functions
        Your own code is not saved. Pass it again under the name it had in the model or in
        ``fit``, such as ``statistics=``, ``formula=`` or ``perturbation=``.

    Returns
    -------
    Results
        The fit, with all the methods that it had.

    Raises
    ------
    DataError
        If the file is damaged or in a newer format, or the functions are absent or do not give
        the stored statistics.
    TypeError
        If a function is passed that the fit did not use.

    Examples
    --------
    >>> import unnormstat as us
    >>> us.ERGM(us.datasets.florentine(), "edges").fit().save("florentine.fit")
    >>> us.load("florentine.fit").params.round(2).to_dict()
    {'edges': -1.61}
    """
    model, record = load_fit(path, functions)
    return (Results if isinstance(model, StoredModel) else model._results_type)(model, record)
