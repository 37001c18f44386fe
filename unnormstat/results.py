"""The result of a fit. The work is done in ``postfit``; this is the user's way in to it."""

import os
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.iolib.summary import Summary

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import check_choice
from unnormstat.core.limits import check_amount
from unnormstat.core.run import Run
from unnormstat.fitting import Record
from unnormstat.mcmc.chains import N_CHAINS
from unnormstat.postfit import likelihood
from unnormstat.postfit.bootstrap import Bootstrap, run_bootstrap
from unnormstat.postfit.diagnostics import Diagnostics, run_diagnostics
from unnormstat.postfit.entropy import Entropy, estimate_entropy
from unnormstat.postfit.gof import GoodnessOfFit, run_gof
from unnormstat.postfit.saving import StoredModel, load_fit, save_fit
from unnormstat.postfit.summary import build_summary
from unnormstat.postfit.wald import (
    Wald,
    check_alpha,
    df_model,
    full_covariance,
    independent_hypotheses,
    linear_hypotheses,
    wald_of,
)
from unnormstat.spec import PublicModel, Spec

# Roughly what gof keeps of each simulated data set, besides its statistics.
_FEATURE_BYTES = 20_000


class Results(LikelihoodModelResults):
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

    scale = 1.0

    def __init__(self, model: PublicModel, record: Record) -> None:
        self.model, self.record = model, record
        self.spec: Spec = model.spec

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals take the t distribution, not the normal. It can be set."""
        return bool(self.record.settings.get("use_t", False))

    @use_t.setter
    def use_t(self, value: bool) -> None:
        self.record = replace(self.record, settings=self.record.settings | {"use_t": bool(value)})

    def _series(self, values: Array) -> pd.Series:
        return pd.Series(values, index=self.spec.parameters.names, copy=True)

    @property
    def params(self) -> pd.Series:
        """The estimates, as a Series by name. Offsets and infinite coefficients are included."""
        return self._series(self.record.params)

    @property
    def bse(self) -> pd.Series:
        """The standard errors, Monte Carlo error included. They are NaN where there are none."""
        return self._series(np.sqrt(np.diag(full_covariance(self.record))))

    @property
    def mcse(self) -> pd.Series:
        """The Monte Carlo errors: how much the estimates vary from seed to seed."""
        return self._series(self.record.full_mcse)

    @property
    def tvalues(self) -> pd.Series:
        """Each estimate over its standard error."""
        return wald_of(self.spec, self.record).ratios

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values from the normal distribution or, with ``use_t``, from the t."""
        return wald_of(self.spec, self.record).pvalues

    @property
    def method(self) -> str:
        """The estimator that ran; ``"mle"`` has become ``"exact"`` or ``"mcmcmle"``."""
        return self.record.method

    @property
    def cov_type(self) -> str:
        """The recipe behind the standard errors.

        It is ``"information"``, ``"sandwich"``, ``"cluster"``, ``"hac"``, or ``"simulated"`` from
        data sets drawn at the estimate. ``"own"`` errors are those that your function returned.
        ``"none"`` and ``"unavailable"`` mean that there are no errors, and ``"rough"`` that those
        of an unfinished fit give no tests or intervals.
        """
        return self.record.cov_type

    @property
    def converged(self) -> bool:
        """Whether the free, finite coefficients solve their estimating equations."""
        return self.record.converged

    @property
    def history(self) -> pd.DataFrame:
        """The iterates, as a DataFrame with a row for each step."""
        return self.record.history.copy()

    @property
    def nobs(self) -> int:
        """The number of observed free dyads, sites or rows. Frequency weights count in full."""
        return self.spec.nobs

    @property
    def df_model(self) -> int:
        """The number of estimated parameters. Offsets and infinite ones do not count."""
        return df_model(self.spec, self.record)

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
            matrix = linear_hypotheses(r_matrix, self.spec.parameters.names)[0]
            return Wald(self.params, full_covariance(self.record)).combined(matrix).covariance
        names = self.spec.parameters.names
        table = pd.DataFrame(full_covariance(self.record), index=names, columns=names, copy=True)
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
            return pd.DataFrame(
                likelihood.profile(self.spec, self.record, alpha), index=self.spec.parameters.names
            )
        return wald_of(self.spec, self.record).intervals(alpha)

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
        matrix, values = linear_hypotheses(r_matrix, self.spec.parameters.names)
        test = wald_of(self.spec, self.record, use_t).combined(matrix, values).single_tests()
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
        hypotheses = independent_hypotheses(
            *linear_hypotheses(r_matrix, self.spec.parameters.names)
        )
        test = (
            wald_of(self.spec, self.record).combined(*hypotheses).joint_test(use_f, self.df_resid)
        )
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

    @property
    def llf(self) -> float:
        """The true log-likelihood at ``params``, whatever the method.

        It is computed on first use, by simulation if need be: see ``llf_mcse``. It is NaN for a
        fit to target statistics, and for a model with a heavy mode that its chains miss.
        """
        return likelihood.log_likelihood(self.spec, self.record).value

    @property
    def llf_mcse(self) -> float:
        """The Monte Carlo error of ``llf``; 0 when it is exact."""
        return likelihood.log_likelihood(self.spec, self.record).mcse

    @cached_property
    def llnull(self) -> float:
        """The log-likelihood with every free parameter at 0; NaN if that is no distribution."""
        return likelihood.null_log_likelihood(self.spec, self.record)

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
        spec, params, seed = self.spec, self.record.params, self.record.seed_for("logpdf")
        other = spec if data is None else spec.coding.bind(spec, data)
        return spec.coding.log_densities(spec, other, params, lambda: self.llf, seed).rename(
            "logpdf"
        )

    @property
    def aic(self) -> float:
        """Akaike's criterion, −2 ``llf`` + 2 ``df_model``. It is NaN with sampling weights."""
        return likelihood.criteria(self.spec, self.record, self.df_model)[0]

    @property
    def bic(self) -> float:
        """Schwarz's criterion, −2 ``llf`` + ``df_model`` log ``nobs``; NaN if ``aic`` is."""
        return likelihood.criteria(self.spec, self.record, self.df_model)[1]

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
        if not isinstance(restricted, Results):
            raise TypeError(
                f"restricted must be the result of a fit, not {type(restricted).__name__}."
            )
        return likelihood.ratio_test((self.spec, self.record), (restricted.spec, restricted.record))

    def summary(self, *, alpha: float = 0.05) -> Summary:
        """Tabulate the data, the fit and the estimates, with any warnings below.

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
        return build_summary(self.spec, self.record, alpha)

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
        return self.model.simulate(self.record.params, n, **options)

    def predict(self, data: Any = None, *, seed: Seed = None) -> Any:
        """Compute the probability of each tie, site or answer, given the others that were observed.

        A value never enters its own prediction. Unobserved values are averaged over, by
        simulation if there are many.

        Parameters
        ----------
        data : optional
            Data in the model's form, with NaN where a value is unobserved. For a network, a
            labelled adjacency matrix or a graph, which may have other nodes; for a field from a
            formula, a table of sites, which may hold other covariates. The default is the fitted
            data.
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
        return self.spec.coding.predict(self.spec, self.record.params, data, seed)

    def gof(
        self,
        n: int = 200,
        *,
        data: Any = None,
        terms: Any = None,
        seed: Seed = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
        progress: bool | None = None,
    ) -> GoodnessOfFit:
        """Compare features of the data with those of data sets simulated from the fit.

        Beside the model's own statistics, the features are ones that it was not asked to match:
        degrees, shared partners and distances for a network; agreement by distance and the sizes
        of clusters for a field; and counts within a row, such as total scores, for items.

        Parameters
        ----------
        n : int, default 200
            The number of simulated data sets, each as large as the data.
        data : optional
            Held-out data to compare in place of the fitted ones, as for ``logpdf``. The
            simulations then have their nodes or rows, and in a series their earlier networks.
        terms : str or terms, optional
            For a network, a formula of further statistics to compare, such as ``"triadcensus"``.
        seed : int or numpy.random.Generator, optional
            One seed gives one result, whatever ``n_jobs`` is.
        n_jobs : int, optional
            The number of threads; by default, the available cores.
        max_time : float, optional
            After this many seconds, warn and report the data sets so far.
        progress : bool, optional
            By default a terminal or notebook shows a bar after two seconds.

        Returns
        -------
        GoodnessOfFit
            With a ``table``, ``plot()``, and the ``observed`` and ``simulated`` values.

        Raises
        ------
        TimeoutError
            If ``max_time`` passes before there are two data sets.
        ValueError
            If the fit has sampling weights or target statistics.

        References
        ----------
        Hunter, Goodreau and Handcock (2008). Goodness of fit of social network models. Journal of
        the American Statistical Association 103, 248-258.

        Examples
        --------
        Independent ties give the karate club far too few triangles.

        >>> import unnormstat as us
        >>> check = us.ERGM(us.datasets.karate(), "edges").fit().gof(50, terms="triangle", seed=1)
        >>> triangles = check.table.loc["Further statistics", "triangle"]
        >>> print(triangles["observed"], triangles["mean"] < 20)
        45.0 True
        """
        check_amount("n", n, least=2, bytes_each=_FEATURE_BYTES + 3 * self.record.params.nbytes)
        run = Run(seed, n_jobs, max_time, progress)
        spec = self.spec if data is None else self.spec.coding.bind(self.spec, data)
        monitor = None if terms is None else spec.coding.gof_monitor(spec, terms)
        with run:
            return run_gof(spec, self.record.params, n, run, monitor)

    def diagnostics(self, n: int = 500, *, seed: Seed = None) -> Diagnostics:
        """Run four new chains at the estimate, and report how well they mix.

        They start at the data, so this works for any method and for a loaded result.

        Parameters
        ----------
        n : int, default 500
            The number of draws in each chain, at least 20.
        seed : int or numpy.random.Generator, optional
            Makes the chains reproducible.

        Returns
        -------
        Diagnostics
            With a ``table``, ``plot()`` and ``to_arviz()``.

        References
        ----------
        Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and
        localization: an improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16,
        667-718.

        Examples
        --------
        >>> import unnormstat as us
        >>> table = us.ERGM(us.datasets.karate(), "edges").fit().diagnostics(seed=1).table
        >>> bool(table.loc["edges", "r_hat"] < 1.05)
        True
        """
        check_amount("n", n, least=20, bytes_each=3 * N_CHAINS * self.record.params.nbytes)
        with Run(seed, progress=None) as run:
            return run_diagnostics(self.spec, self.record.params, n, run)

    def bootstrap(
        self,
        replicates: int = 200,
        *,
        kind: str = "parametric",
        seed: Seed = None,
        n_jobs: int | None = None,
    ) -> Bootstrap:
        """Refit other data sets by the same method, to see how the estimates vary.

        Parameters
        ----------
        replicates : int, default 200
            The number of data sets. One whose fit fails is counted, with a warning, and left out.
        kind : {"parametric", "rows"}, default "parametric"
            Simulate from the fit, which assumes that the model is right; or resample the rows,
            fields, networks of a list or transitions of a series with replacement, in whole
            clusters if the fit has cluster errors.
        seed : int or numpy.random.Generator, optional
            Makes the bootstrap reproducible.
        n_jobs : int, optional
            The number of workers on joblib's active backend; by default, the available cores.

        Returns
        -------
        Bootstrap
            With ``draws``, ``bse``, ``conf_int()`` and a ``table``.

        Raises
        ------
        EstimationError
            If fewer than two replicates can be fitted.
        ValueError
            If ``kind`` does not suit the fit: ``"rows"`` needs replicates, ``"parametric"``
            needs independent ones without sampling weights, and neither follows ``"hac"``.

        References
        ----------
        Davison and Hinkley (1997). Bootstrap Methods and Their Application. Cambridge University
        Press.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.ERGM(us.datasets.karate(), "edges").fit()
        >>> result.bootstrap(20, seed=1, n_jobs=1).draws.shape
        (20, 1)
        """
        check_amount("replicates", replicates, least=2, bytes_each=3 * self.record.params.nbytes)
        if kind == "case":
            raise ValueError("kind='case' is for networks of items. Use 'rows' or 'parametric'.")
        check_choice("kind", kind, ("parametric", "rows"))
        return run_bootstrap(self.spec, self.record, kind, replicates, Run(seed), n_jobs)

    def entropy(self, *, seed: Seed = None) -> Entropy:
        """Compute the entropy of one observation under the fit, in nats.

        It is not corrected for its bias, about −p/2N for p parameters and N observations.

        Parameters
        ----------
        seed : int or numpy.random.Generator, optional
            Makes a simulated value reproducible. The value is exact where that is cheap.

        Returns
        -------
        Entropy
            With ``value``, its standard error ``se``, and its Monte Carlo error ``mcse``.

        Examples
        --------
        >>> import unnormstat as us
        >>> entropy = us.PairwiseIsing(us.datasets.lsat()).fit().entropy()
        >>> print(f"{entropy.value:.2f} ± {entropy.se:.2f}")
        2.46 ± 0.04
        """
        with Run(seed, progress=None) as run:
            return estimate_entropy(self.spec, self.record, run)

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
        save_fit(self.spec, self.record, path)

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
        return f"<Results of {self.method} for {self.spec.coding.kind}{state}; see summary()>"

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        """Not available: statsmodels offers this for regression models only."""
        raise NotImplementedError(
            "statsmodels offers this method for regression models only. For hypotheses use "
            "t_test or wald_test, and for the covariance cov_params."
        )

    t_test_pairwise = wald_test_terms = initialize = remove_data = _refuse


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
        ``fit``, such as ``statistics=``, ``formula=`` or ``perturbation=``. An estimator of your
        own is needed, as ``method=``, only to refit by it.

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
    kind = Results if isinstance(model, StoredModel) else getattr(model, "_results_type", Results)
    return kind(model, record)
