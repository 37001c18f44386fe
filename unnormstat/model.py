"""Estimation of any model. ``fit`` finds an estimator and wraps what it returns."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from statsmodels.tools.sm_exceptions import ConvergenceWarning

from unnormstat.core.arrays import Seed
from unnormstat.core.errors import (
    EstimationError,
    OutOfTime,
    check_flag,
    check_positive,
    warn,
)
from unnormstat.core.family import Unsupported
from unnormstat.core.limits import check_amount
from unnormstat.core.problem import Problem
from unnormstat.core.run import Run
from unnormstat.distribution import Distribution
from unnormstat.estimators.registry import (
    METHODS,
    check_has_scores,
    choose_method,
    needs_drift_check,
    refusal,
)
from unnormstat.inference.checks import collinearity_cautions
from unnormstat.inference.checks import with_drift_checked
from unnormstat.inference.existence import fix_extremes, warn_of_infinite, within_bounds
from unnormstat.inference.partition import require_distribution
from unnormstat.inference.sandwich import covariance_options
from unnormstat.fitting import last_iterate, public_error, record_fit
from unnormstat.postfit.refits import check_simulable
from unnormstat.results import Results
from unnormstat.comparison import Comparison, run_comparison
from unnormstat.results.studies.plans import Methods, checked_plans
from unnormstat.postfit.posterior import Posterior, run_posterior
from unnormstat.postfit.study import Simulator, Study, run_study


class Model(Distribution):
    """A model log p(x) = θ·T(x) − log Z(θ), bound to observed data."""

    def fit(
        self,
        method: str = "mle",
        *,
        seed: Seed = None,
        start_params: Any = None,
        mc_tol: float = 0.03,
        cov_type: str = "auto",
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        ridge: float = 0.0,
        max_time: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        **options: Any,
    ) -> Results:
        """Estimate θ, with standard errors that are valid for the method.

        The default maximises the likelihood, and no other method is more precise in large samples.
        The others are for when it is too slow, and for studying the methods themselves.

        Parameters
        ----------
        method : {"mle", "exact", "mcmcmle", "mple", "nce", "cd", "ed", "sm"}, default "mle"
            The estimator. Only the first three take data with unobserved values.

            - ``"mle"``: ``"exact"`` where that is cheap, and ``"mcmcmle"`` otherwise.
            - ``"exact"``: maximum likelihood, with Z summed in full.
            - ``"mcmcmle"``: maximum likelihood, with Z approximated from simulations.
            - ``"mple"``: the joint pseudo-likelihood of each site given all the others, for
              discrete data.
            - ``"nce"``: noise-contrastive estimation, with ``noise`` and ``n_noise``.
            - ``"cd"``: contrastive divergence, with ``sweeps`` and ``persistent``.
            - ``"ed"``: energy discrepancy, with ``perturbation``, ``m`` and ``w``.
            - ``"sm"``: score matching, for continuous data, with ``diffusion``.
        seed : int or numpy.random.Generator, optional
            One seed gives one result, whatever ``n_jobs`` is.
        start_params : array_like or mapping, optional
            Where to start, such as an earlier result's ``params``.
        mc_tol : float, default 0.03
            Sampling goes on until each Monte Carlo error is at most this share of its standard
            error. Halving it takes about four times the draws.
        cov_type : {"auto", "simulated", "sandwich", "cluster", "hac", "none"}, default "auto"
            ``"simulated"`` errors assume that the model is right; for the MLE they are those of
            the information. The next three do not, but need replicates (rows, fields or networks)
            that are independent, independent between clusters, or a series. ``"auto"`` trusts the
            model, except that a method other than the MLE takes the sandwich where the data are
            enough for it. ``"sandwich"`` is also spelt ``"HC0"``. ``"none"`` skips the errors.
        cov_kwds : dict, optional
            As in statsmodels. ``"cluster"`` needs ``groups``: a label for each replicate, matched
            by index if a Series, or the name of a level of the data's index. ``"hac"`` takes
            ``maxlags``, by default chosen from the data. Both take ``use_correction``.
        use_t : bool, optional
            Base tests and intervals on the t distribution. By default they are with clusters, or
            with a sandwich of fewer than 100 replicates.
        ridge : float, default 0.0
            Subtract ridge/2 · Σθ² from the total objective. Intercepts, such as ``h``, ``alpha``
            and ``edges``, are not penalised.
        max_time : float, optional
            After this many seconds, return the last iterate with ``converged=False`` and rough
            standard errors. Time spent compiling does not count.
        n_jobs : int, optional
            The number of threads; by default, the available cores.
        progress : bool, optional
            By default a terminal or notebook shows a bar once a fit has run for two seconds.
        **options
            The method's own, which are listed under Other Parameters.

        Returns
        -------
        Results
            The estimates. Networks, fields and items each add some methods of their own.

        Other Parameters
        ----------------
        noise : str or distribution, default "model"
            For ``"nce"``, what the data are told from. ``"model"`` is the model itself, at
            parameters near the data. Simpler noise suits only a few sites or columns: it is
            ``"bernoulli"`` for binary data, ``"independent"`` for other discrete data and
            ``"gaussian"`` for continuous data. Any object with ``rvs`` and ``logpmf`` or
            ``logpdf``, as in scipy.stats, also serves.
        n_noise : int, optional
            For ``"nce"``, a fixed number of noise draws, at least 100, in place of ``mc_tol``.
        sweeps : float, optional
            For ``"cd"``, the length of the chains that start at the data: 4 by default, and it
            may be a fraction. Short chains approach the pseudo-likelihood, and long ones the MLE.
        persistent : bool, default False
            For ``"cd"``, never restart the chains, which gives the MLE. ``sweeps`` is then the
            whole number of sweeps between draws, by default chosen from the chains.
        perturbation : str or perturbation, optional
            For ``"ed"``, how an observation is disturbed: an object from
            ``unnormstat.perturbations``, or one of these names.

            - ``"bernoulli"``: change each site independently, about one in all. This is the
              default for discrete data.
            - ``"grid"``: change exactly one site.
            - ``"grad_bernoulli"``, ``"grad_grid"``: the same two, favouring likely changes.
            - ``"block"``: hide a few sites, and let all their fillings compete.
            - ``"pool"``: keep only the sum of a few sites. This cannot identify an intercept.
            - ``"gibbs"``: run three sweeps of the model's chain, which is the most precise.
            - ``"gaussian"``: add normal noise. This is the default for continuous data.
            - ``"ou"``: run an Ornstein–Uhlenbeck process on continuous data.
        m : int, default 4
            For ``"ed"``, the number of alternatives that compete with each observation.
        w : float, default 1.0
            For ``"ed"``, the stabiliser. Any other value biases the estimate, and warns.
        diffusion : callable or array_like, optional
            For ``"sm"``, the weight b(x) on the scores: a number, one for each column, or a
            matrix. By default it vanishes at the edges of the support, and is 1 if there are none.

        Raises
        ------
        NoEstimateError
            If no finite, unique estimate exists.
        DegeneracyError
            If no parameters make simulations resemble the data, or Z is infinite at the estimate.
        EstimationError
            If the method fails in another way, as when NCE's noise is too unlike the data.
        ValueError
            If the method does not suit the model or its data.
        TypeError
            If an option is unknown, or belongs to another method.

        Warns
        -----
        BoundaryWarning
            If a statistic is at its extreme. Its coefficient is then infinite.
        statsmodels.tools.sm_exceptions.ConvergenceWarning
            If the fit stopped before it converged. The summary repeats this and other cautions.

        See Also
        --------
        compare : Fit by several methods.
        posterior : Draw from the Bayesian posterior.

        References
        ----------
        Geyer and Thompson (1992). Constrained Monte Carlo maximum likelihood for dependent data.
        Journal of the Royal Statistical Society B 54, 657-699.

        Besag (1975). Statistical analysis of non-lattice data. The Statistician 24, 179-195.

        Gutmann and Hyvärinen (2012). Noise-contrastive estimation of unnormalized statistical
        models, with applications to natural image statistics. Journal of Machine Learning
        Research 13, 307-361.

        Hinton (2002). Training products of experts by minimizing contrastive divergence. Neural
        Computation 14, 1771-1800.

        Schröder, Ou, Lim, Li, Vollmer and Duncan (2023). Energy discrepancies: a
        score-independent loss for energy-based models. Advances in Neural Information Processing
        Systems 36.

        Hyvärinen (2005). Estimation of non-normalized statistical models by score matching.
        Journal of Machine Learning Research 6, 695-709.

        Examples
        --------
        >>> import unnormstat as us
        >>> model = us.PairwiseIsing(us.datasets.lsat())
        >>> result = model.fit()
        >>> name = "J[Q1,Q2]"
        >>> print(result.method, result.params[name].round(2), result.bse[name].round(2))
        exact 0.46 0.25

        A method that simulates takes a seed, and its own options.

        >>> model.fit("cd", sweeps=1, mc_tol=0.2, seed=1).converged
        True
        """
        chosen, problem = self._prepare(
            method,
            seed=seed,
            start_params=start_params,
            mc_tol=mc_tol,
            cov_type=cov_type,
            cov_kwds=cov_kwds,
            use_t=use_t,
            ridge=ridge,
            max_time=max_time,
            n_jobs=n_jobs,
            progress=progress,
            **options,
        )
        try:
            with problem.run:
                # Even the observed statistics can take long enough to need the clock.
                problem = fix_extremes(problem)
                estimate = within_bounds(problem, partial(METHODS[chosen].fit, **options))
                if estimate.converged:
                    require_distribution(problem, estimate)
                if needs_drift_check(problem, estimate, chosen, options):
                    estimate = with_drift_checked(problem, estimate)
        except OutOfTime:
            estimate = last_iterate(problem, f"The fit ran out of time ({max_time=:g} s).")
        except KeyboardInterrupt as interrupt:
            estimate = last_iterate(problem, "The fit was interrupted.")
            record = record_fit(problem, estimate, chosen, options)
            interrupt.result = self._results_type(self, record)  # type: ignore[attr-defined]
            interrupt.add_note(
                "The last iterate is this exception's `result`; at a prompt, sys.last_value.result."
            )
            raise
        except Unsupported as reason:
            raise refusal(method, reason, self._family) from None
        except EstimationError as error:
            raise public_error(error, problem) from None
        warn_of_infinite(self._parameters, estimate.parameters or problem.parameters)
        estimate.cautions += collinearity_cautions(problem, estimate)
        for caution in estimate.cautions:
            warn(caution, UserWarning if estimate.converged else ConvergenceWarning)
        estimate.cautions[:0] = self._warnings
        settings = options if use_t is None else options | {"use_t": bool(use_t)}
        return self._results_type(self, record_fit(problem, estimate, chosen, settings))

    def _prepare(self, method: str, **options: Any) -> tuple[str, Problem]:
        """The estimator and its problem, from any of the options of ``fit``, once checked."""
        given = _FIT_DEFAULTS | options
        chosen = self._check_method(method, options)
        check_positive("mc_tol", given["mc_tol"])
        check_positive("ridge", given["ridge"], or_zero=True)
        if given["use_t"] is not None:
            check_flag("use_t", given["use_t"])
        errors = covariance_options(self._family, self._rows, given["cov_type"], given["cov_kwds"])
        check_has_scores(self._family, chosen, options, errors.cov_type)
        if (start := given["start_params"]) is not None:
            start = self._parameters.aligned(start, "start_params")[self._parameters.free]
        return chosen, Problem(
            self._family,
            self._parameters,
            Run(given["seed"], given["n_jobs"], given["max_time"], given["progress"]),
            start=start,
            mc_tol=given["mc_tol"],
            ridge=given["ridge"],
            **errors._asdict(),
        )

    def _check_method(self, method: str, options: Mapping[str, Any]) -> str:
        own = {name: value for name, value in options.items() if name not in _FIT_DEFAULTS}
        return choose_method(self._family, method, own, list(_FIT_DEFAULTS))

    def compare(self, methods: Methods, *, seed: Seed = None, **options: Any) -> Comparison:
        """Fit by several methods, and set their estimates, errors and times side by side.

        Parameters
        ----------
        methods : list or mapping
            Names, or a mapping from a label to options for ``fit``, such as
            ``{"CD-1": {"method": "cd", "sweeps": 1}}``. All are checked before the first fit.
        seed : int or numpy.random.Generator, optional
            The seed of every fit.
        **options
            Options of ``fit`` for every method that does not set them itself.

        Returns
        -------
        Comparison
            A mapping from each label to its result, with a ``table`` and a ``plot()``. A method
            that finds no estimate is in its ``failures``, with a warning.

        Raises
        ------
        EstimationError
            If no method finds an estimate.

        Examples
        --------
        >>> import unnormstat as us
        >>> comparison = us.PairwiseIsing(us.datasets.lsat()).compare(["exact", "mple"])
        >>> comparison.table["coef"].xs("J[Q1,Q2]", level="parameter").round(2).to_dict()
        {'exact': 0.46, 'mple': 0.47}
        """
        return run_comparison(self, checked_plans(self, methods, options), Run(seed).seed)

    def study(
        self,
        params: Any,
        methods: Methods,
        *,
        replicates: int,
        simulator: Simulator | None = None,
        seed: Seed = None,
        n_jobs: int | None = None,
    ) -> Study:
        """Measure each method's bias, RMSE, coverage and time on simulated data.

        Parameters
        ----------
        params : array_like or mapping
            The true value of each of ``param_names``.
        methods : list or mapping
            As in ``compare``. Every method fits every data set.
        replicates : int
            The number of data sets. A fit that fails is counted, with a warning, and left out.
        simulator : callable, optional
            From a numpy Generator to a data set in the model's form, to study a wrong model. It is
            called once for each replicate, in order and in this process. By default the data are
            drawn at ``params``, of this model's size and with the same values unobserved.
        seed : int or numpy.random.Generator, optional
            Makes the study reproducible.
        n_jobs : int, optional
            The number of workers on joblib's active backend; by default, the available cores.

        Returns
        -------
        Study
            With a ``table``, a ``plot()``, and every fit's ``estimates``.

        Raises
        ------
        ValueError
            If ``params`` changes an offset, or rows with sampling weights would have to be drawn.

        Examples
        --------
        >>> import unnormstat as us
        >>> model = us.PairwiseIsing(us.datasets.lsat()[["Q2", "Q3"]])
        >>> study = model.study([0, 0, 0.5], ["exact", "mple"], replicates=10, seed=1, n_jobs=1)
        >>> list(study.table.columns)
        ['bias', 'rmse', 'coverage', 'failures', 'seconds']
        """
        check_amount("replicates", replicates, least=2)
        parameters, run = self._parameters, Run(seed)
        truth = parameters.aligned(params, "params")
        if (truth != parameters.values)[~parameters.free].any():
            raise ValueError("params must give each offset the value that the model fixes it at.")
        return run_study(self, truth, methods, replicates, run, n_jobs, simulator)

    def posterior(
        self, *, prior: Any = None, draws: int | None = None, seed: Seed = None
    ) -> Posterior:
        """Draw θ from its posterior, by the exchange algorithm.

        Each step simulates a data set at the proposed θ, so that Z cancels. That is far slower
        than ``fit``, which with plenty of data gives nearly the same intervals.

        Parameters
        ----------
        prior : scipy.stats distribution, list or mapping, optional
            One distribution for every free parameter, a joint one, a list, or a mapping from
            some names. The default is normal with mean 0 and standard deviation 10, widened by
            powers of ten where the MLE or its error exceeds 3; a decay's is half-normal(2).
        draws : int, optional
            How many draws to keep, over four chains. By default, enough for an effective
            sample size of 1,000.
        seed : int or numpy.random.Generator, optional
            Makes the draws reproducible.

        Returns
        -------
        Posterior
            With ``draws``, ``summary()`` and ``to_arviz()``. It comes with a warning if the
            chains disagree, or are worth fewer than 400 independent draws.

        Raises
        ------
        DegeneracyError
            If the model is degenerate.
        ValueError
            If it has more than 100 free parameters, or its rows have sampling weights.

        References
        ----------
        Murray, Ghahramani and MacKay (2006). MCMC for doubly-intractable distributions.
        Proceedings of the 22nd Conference on Uncertainty in Artificial Intelligence.

        Examples
        --------
        >>> from scipy import stats
        >>> import unnormstat as us
        >>> model = us.ERGM(us.datasets.florentine(), "edges")
        >>> posterior = model.posterior(prior=stats.norm(0, 3), seed=1)
        >>> bool(-1.8 < posterior.draws["edges"].mean() < -1.4)
        True
        """
        check_simulable(self._family, "posterior()")
        return run_posterior(self, prior, draws, seed)


#: The options that every method takes.
_FIT_DEFAULTS = dict(Model.fit.__kwdefaults__ or {})
