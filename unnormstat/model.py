"""What a user can do with any model. ``fit`` finds an estimator and wraps what it returns."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import (
    DataError,
    EstimationError,
    OutOfTime,
    check_choice,
    check_flag,
    check_positive,
    warn,
)
from unnormstat.core.family import States, Unsupported
from unnormstat.core.limits import check_amount, check_thinning
from unnormstat.core.problem import Problem
from unnormstat.core.run import Run
from unnormstat.estimators.ed_loss import Loss, energy_discrepancy
from unnormstat.estimators.registry import (
    METHODS,
    check_has_scores,
    choose_method,
    needs_drift_check,
    refusal,
)
from unnormstat.inference.collinearity import collinearity_cautions
from unnormstat.inference.drift import with_drift_checked
from unnormstat.inference.existence import fix_extremes, within_bounds
from unnormstat.inference.partition import (
    LogPartition,
    log_likelihood,
    log_partition,
)
from unnormstat.inference.score_variance import covariance_options
from unnormstat.model_base import ModelBase
from unnormstat.results.checks.monitored import monitored_draws
from unnormstat.results.record import last_iterate, public_error, record_fit
from unnormstat.results.replicates import check_simulable
from unnormstat.results.results import Results
from unnormstat.results.studies.comparison import Comparison, run_comparison
from unnormstat.results.studies.plans import Methods, checked_plans, for_simulated_rows
from unnormstat.results.studies.posterior import Posterior, run_posterior
from unnormstat.results.studies.study import Simulator, Study, run_study, simulated_model
from unnormstat.sampling.chains import N_CHAINS, Chains


class Model(ModelBase):
    """A model log p(x) = θ·T(x) − log Z(θ), bound to observed data."""

    def statistics(self, data: Any = None) -> pd.Series:
        """T of the observed data, or of ``data``, summed over replicates.

        Whatever involves an unobserved value adds nothing; an unobserved dyad is a non-tie.
        """
        family = self._family if data is None else self._family.with_data(*self._encode(data))
        return pd.Series(family.observed_total(), index=self._statistic_names)

    def simulate(
        self,
        params: Any,
        n: int = 1,
        *,
        output: str = "data",
        monitor: Any = None,
        given: Any = None,
        seed: Seed = None,
        sampler: str = "auto",
        burnin: int | None = None,
        thin: int | None = None,
    ) -> Any:
        """Draw ``n`` observations from the model.

        Parameters
        ----------
        params : array_like or mapping
            A value for each of ``param_names``. A Series or mapping is matched by name.
        n : int
            The number of draws. The result is a collection even when this is 1.
        output : {"data", "statistics"}
            Return the draws in the form of the data, or a DataFrame of their T.
        monitor : str or terms, optional
            For a network, a formula of further statistics to add to that DataFrame. It implies
            ``output="statistics"``.
        given : optional
            One observation with NaN where values are to be drawn; the rest stay as they are.
        seed : int or numpy.random.Generator, optional
        sampler : {"auto", "gibbs", "metropolis", "cluster"}
        burnin, thin : int, optional
            The sweeps before the first draw and between draws. By default they are chosen from
            the chains, so that draws are nearly independent.
        """
        family, eta = self._family, self._natural(params)
        check_choice("output", output, ("data", "statistics"))
        further = None if monitor is None else self._monitor(monitor)
        is_data = output == "data" and further is None
        check_amount("n", n, bytes_each=self._draw_bytes if is_data else 2 * eta.nbytes)
        check_choice("sampler", sampler, ("auto", *family.samplers))
        if burnin is not None:
            check_amount("burnin", burnin, least=0)
        if thin is not None:
            check_thinning(n, thin)
        starts, sites = (None, None) if given is None else self._conditioning(given)
        with Run(seed, progress=None) as run:
            chains = Chains(family, run, starts=starts, sites=sites, sampler=sampler)
            run.report("burning in")
            if burnin is None or thin is None:
                spacing = chains.settle(eta)
                thin, burnin = thin or spacing, burnin or 0
            else:
                chains.probe(eta)
            for caution in chains.cautions:
                warn(caution)
            run.report("simulating")
            if further is not None:
                return monitored_draws(self, further, chains, eta, n=n, thin=thin, burnin=burnin)
            each = math.ceil(n / len(chains))
            if is_data:
                return self._decode(chains.draw_states(eta, each, thin, burnin)[:n])
            summaries = np.concatenate(chains.draw(eta, each, thin, burnin))[:n]
        return pd.DataFrame(family.rows(summaries).dense(), columns=self._statistic_names)

    def _conditioning(self, given: Any) -> tuple[States, list[Array]]:
        states, unobserved = self._encode(given)
        if len(states) != 1 or not unobserved:
            raise DataError("given must be one observation, with NaN where values are to be drawn.")
        return [states[0]] * N_CHAINS, [unobserved[0]] * N_CHAINS

    def log_partition(self, params: Any, *, tol: float = 0.1, seed: Seed = None) -> LogPartition:
        """log Z for one observation: its ``value``, and an ``mcse`` of at most ``tol``."""
        check_positive("tol", tol)
        eta = self._natural(params)
        with Run(seed, progress=None) as run:
            problem = Problem(self._family, self._parameters, run)
            return log_partition(problem, eta, tol)

    def _log_likelihood(self, params: Any, seed: Seed) -> LogPartition:
        with Run(seed, progress=None) as run:
            problem = Problem(self._family, self._parameters, run)
            return log_likelihood(problem, self._natural(params))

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
        """Estimate θ, with valid standard errors.

        Parameters
        ----------
        method : {"mle", "exact", "mcmcmle", "mple", "nce", "cd", "ed", "sm"}
            ``"mle"`` is ``"exact"`` where that is cheap, and ``"mcmcmle"`` otherwise.
        seed : int or numpy.random.Generator, optional
            One seed gives one result, whatever ``n_jobs`` is.
        start_params : array_like or mapping, optional
            Where to start, such as an earlier result's ``params``.
        mc_tol : float
            Sampling goes on until each Monte Carlo error is at most this share of its standard
            error.
        cov_type : {"auto", "sandwich", "cluster", "hac", "none"}
            ``"auto"`` is the method's own recipe for standard errors, which for the MLE assumes
            that the model is right. The next three do not, but need replicates (rows, fields or
            networks) that are independent, independent between clusters, or a series.
            ``"sandwich"`` is also spelt ``"HC0"``.
        cov_kwds : dict, optional
            As in statsmodels. ``"cluster"`` needs ``groups``: a label for each replicate, matched
            by index if a Series, or the name of a level of the data's index. ``"hac"`` takes
            ``maxlags``, by default chosen from the data. Both take ``use_correction``.
        use_t : bool, optional
            Base tests and intervals on the t distribution, as suits few clusters.
        ridge : float
            Subtract ridge/2 · Σθ² from the total objective. ``h``, ``alpha`` and ``edges`` are
            not penalised.
        max_time : float, optional
            After this many seconds, return the last iterate with ``converged=False`` and rough
            standard errors. Time spent compiling does not count.
        n_jobs : int, optional
            The number of threads; by default, the available cores.
        progress : bool, optional
            By default a terminal or notebook shows a bar once a fit has run for two seconds.
        **options
            The method's own: ``noise`` and ``n_noise`` for ``"nce"``; ``sweeps`` and
            ``persistent`` for ``"cd"``; ``perturbation``, ``m`` and ``w`` for ``"ed"``;
            ``diffusion`` for ``"sm"``.

        Raises
        ------
        NoEstimateError
            No finite, unique estimate exists.
        DegeneracyError
            No parameters make simulations resemble the data.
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
                parameters = fix_extremes(self._family, self._parameters, ridge)
                if (start := problem.start) is not None:
                    start = self._parameters.full(start)
                    start = np.where(np.isfinite(start), start, parameters.values)[parameters.free]
                problem = replace(problem, parameters=parameters, start=start)
                estimate = within_bounds(problem, partial(METHODS[chosen].fit, **options))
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
        estimate.cautions += collinearity_cautions(problem, estimate)
        for caution in estimate.cautions:
            warn(caution, UserWarning if estimate.converged else ConvergenceWarning)
        settings = options | {"use_t": True} if use_t else options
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
            ``{"CD-1": {"method": "cd", "sweeps": 1}}``. All are checked before the first fit. A
            method that finds no estimate is reported as such, and the others still run.
        seed : int or numpy.random.Generator, optional
        **options
            Options of ``fit`` for every method that does not set them itself.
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
            The number of data sets. A fit that fails is counted and reported.
        simulator : callable, optional
            From a numpy Generator to a data set in the model's form, to study a wrong model. By
            default the data are drawn at ``params``, of this model's size and with the same values
            unobserved.
        seed : int or numpy.random.Generator, optional
        n_jobs : int, optional
            The number of workers on joblib's active backend; by default, the available cores.
        """
        check_amount("replicates", replicates, least=2)
        parameters, run = self._parameters, Run(seed)
        truth = parameters.aligned(params, "params")
        if (truth != parameters.values)[~parameters.free].any():
            raise ValueError("params must give each offset the value that the model fixes it at.")
        if simulator is None:
            plans = checked_plans(self, methods, {})
            plans = {label: for_simulated_rows(self, plan) for label, plan in plans.items()}
        else:
            plans = checked_plans(simulated_model(self, simulator, run.seed), methods, {})
        return run_study(self, truth, plans, replicates, run, n_jobs, simulator)

    def posterior(
        self, *, prior: Any = None, draws: int | None = None, seed: Seed = None
    ) -> Posterior:
        """Draw θ from its posterior, by the exchange algorithm.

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
        """
        check_simulable(self._family, "posterior()")
        return run_posterior(self, prior, draws, seed)

    def energy_discrepancy(
        self,
        params: Any,
        *,
        perturbation: Any = None,
        m: int = 4,
        w: float = 1.0,
        draws: int | None = None,
        seed: Seed = None,
    ) -> Loss:
        """The loss that ``fit("ed")`` minimises (Schröder et al. 2023), at ``params``.

        It is the mean over the observations x of log(w + Σ_j exp(θ·(T(x_j) − T(x)))), for m
        alternatives x_j, with offsets in the exponent if the perturbation is not symmetric.

        Parameters
        ----------
        params : array_like or mapping
            A value for each of ``param_names``.
        perturbation, m, w
            As in ``fit("ed")``. A perturbation that follows the model, such as ``"gibbs"``,
            follows the pseudo-likelihood estimate, whatever ``params`` is.
        draws : int, optional
            The least number of perturbations, over all observations; by default 20,000 or more.
        seed : int or numpy.random.Generator, optional
            One seed gives the same draws at all ``params``, and so a smooth curve.

        Returns
        -------
        Loss
            With ``value``, and its Monte Carlo error ``mcse``.
        """
        with Run(seed, progress=None) as run:
            problem = Problem(self._family, self._parameters, run)
            return energy_discrepancy(problem, self._natural(params), perturbation, m, w, draws)


#: The options that every method takes.
_FIT_DEFAULTS = dict(Model.fit.__kwdefaults__ or {})
