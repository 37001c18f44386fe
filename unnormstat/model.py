"""The one model class. A public model adds a constructor that builds its ``Spec``."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, wraps
from typing import Any, ClassVar, Self, TypeVar, cast

import networkx as nx
import pandas as pd

from unnormstat.comparison import Comparison, run_comparison
from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import check_positive, heard
from unnormstat.core.family import LogPartition, Unsupported
from unnormstat.core.limits import check_cells
from unnormstat.core.run import Run
from unnormstat.estimators.ed import ED, Loss, energy_discrepancy
from unnormstat.fitting import DEFAULT_MC_TOL, Method, Methods, Plan, checked_plans, fit
from unnormstat.postfit.posterior import Posterior, run_posterior
from unnormstat.postfit.simulation import simulate
from unnormstat.postfit.study import Simulator, Study, run_study
from unnormstat.results import Results
from unnormstat.spec import Spec

Builder = TypeVar("Builder", bound=Callable[..., Any])


def keeps_remarks(build: Builder) -> Builder:
    """For a constructor: its warnings, and what a reader said of the data, stay with the model."""

    @wraps(build)
    def remarked(owner: Any, *arguments: Any, **options: Any) -> Any:
        tables = [x.attrs for x in (*arguments, *options.values()) if isinstance(x, pd.DataFrame)]
        given = [
            *tables,
            *([graph.graph] if isinstance(graph := options.get("graph"), nx.Graph) else []),
        ]
        with heard() as warnings:
            built = build(owner, *arguments, **options)
        model = owner if built is None else built
        model.spec = replace(
            model.spec,
            warnings=(*_remarks(given, "reading_warnings"), *warnings),
            notes=_remarks(given, "reading_notes"),
        )
        return built

    return cast(Builder, remarked)


def _remarks(stores: list[dict[Any, Any]], key: str) -> tuple[str, ...]:
    return tuple(
        dict.fromkeys(remark for store in stores for remark in store.get(key, "").splitlines())
    )


class Model:
    """A model log p(x) = θ·T(x) − log Z(θ), bound to observed data."""

    spec: Spec
    #: A model whose results have methods of their own names a subclass here.
    _results_type: ClassVar[type[Results]] = Results

    @classmethod
    def _restored(cls, arguments: dict[str, Any], is_first_reading: bool) -> Self:
        """From the ``Coding.arguments`` of a saved fit, which may be the first release's."""
        return cls(**arguments)

    def __repr__(self) -> str:
        return self.spec.describe()

    @property
    def param_names(self) -> list[str]:
        """The names of the parameters, in order."""
        return list(self.spec.parameters.names)

    @property
    def exog_names(self) -> list[str]:
        """``param_names``, under the name that statsmodels' tables look for."""
        return self.param_names

    @property
    def endog(self) -> Any:
        """The data, in the form that the model takes. An estimator of your own can read them."""
        return self.spec.coding.endog(self.spec)

    @property
    def exog(self) -> Any:
        """The covariates of ``endog``'s rows or sites, if they came as ``exog=``; or None."""
        exog = self.spec.coding.arguments(self.spec).get("exog", {})
        return exog if len(exog) else None

    @property
    def weights(self) -> Array | None:
        """The weight of each row of ``endog``, or None. A resample has weights of its own."""
        weights: Array | None = self.spec.coding.arguments(self.spec).get("weights")
        return weights

    @property
    def endog_names(self) -> str:
        """The model's kind or response, which statsmodels' tables use as a column heading."""
        return self.spec.coding.endog_name()

    def fit(
        self,
        method: Method = "mle",
        *,
        seed: Seed = None,
        start_params: Any = None,
        mc_tol: float = DEFAULT_MC_TOL,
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
        method : str, Estimator or callable, default "mle"
            An object from ``unnormstat.estimators``, or its name. Of these, only the first three
            take data with unobserved values.

            - ``"mle"``: ``"exact"`` where that is cheap, and ``"mcmcmle"`` otherwise.
            - ``"exact"``: maximum likelihood, with Z summed in full.
            - ``"mcmcmle"``: maximum likelihood, with Z approximated from simulations.
            - ``"mple"``: the joint pseudo-likelihood of each site given all the others, for
              discrete data.
            - ``"nce"``: noise-contrastive estimation, with ``noise`` and ``n_noise``.
            - ``"cd"``: contrastive divergence, with ``sweeps`` and ``persistent``.
            - ``"ed"``: energy discrepancy, with ``perturbation``, ``m`` and ``w``.
            - ``"sm"``: score matching, for continuous data, with ``diffusion``.

            Or a function ``f(model, rng)`` of your own, which returns the parameters, or a tuple
            of them and their covariance.
        seed : int or numpy.random.Generator, optional
            One seed gives one result, whatever ``n_jobs`` is.
        start_params : array_like or mapping, optional
            Where to start, such as an earlier result's ``params``.
        mc_tol : float, default 0.03
            Sampling goes on until each Monte Carlo error is at most this share of its standard
            error. Halving it takes about four times the draws. If it is not given, it rises as far
            as 0.1 for the MLE of a network on which 0.03 would take over 10⁸ updates.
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
            The method's own, which its class in ``unnormstat.estimators`` documents.

        Returns
        -------
        Results
            The estimates. Networks, fields and items each add some methods of their own.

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
            If the fit stopped before it converged. The summary repeats this and other warnings.

        See Also
        --------
        compare : Fit by several methods.
        posterior : Draw from the Bayesian posterior.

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
        plan = Plan.of(
            self.spec,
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
        present = partial(self._results_type, self)
        return present(fit(self.spec, plan, on_interrupt=present))

    def compare(self, methods: Methods, *, seed: Seed = None, **options: Any) -> Comparison:
        """Fit by several methods, and set their estimates, errors and times side by side.

        Parameters
        ----------
        methods : list or mapping
            Methods, in any form that ``fit`` takes; or a mapping from a label to a method, or to
            options for ``fit`` such as ``{"CD-1": {"method": "cd", "sweeps": 1}}``. All are
            checked before the first fit.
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
        plans = checked_plans(self.spec, methods, {"seed": Run(seed).seed} | options)
        return run_comparison(self.spec, plans, partial(self._results_type, self))

    def study(
        self,
        params: Any,
        methods: Methods,
        *,
        replicates: int,
        sizes: Sequence[int] | None = None,
        simulator: Simulator | None = None,
        seed: Seed = None,
        n_jobs: int | None = None,
        **options: Any,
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
        sizes : list of int, optional
            Repeat the study for data sets of so many rows, fields or networks. They have the
            model's covariates and unobserved values, in the same proportions.
        simulator : callable, optional
            From a numpy Generator to a data set in the model's form, to study a wrong model. With
            ``sizes``, the size is its second argument. It is called once for each replicate, in
            order and in this process. By default the data are drawn at ``params``, of this model's
            size and with the same values unobserved.
        seed : int or numpy.random.Generator, optional
            Makes the study reproducible.
        n_jobs : int, optional
            The number of workers on joblib's active backend; by default, the available cores.
        **options
            Options of ``fit`` for every method that does not set them itself.

        Returns
        -------
        Study
            With a ``table``, a ``plot()``, every fit's ``estimates``, and each set's ``data``.

        Raises
        ------
        ValueError
            If ``params`` changes an offset, or rows with sampling weights would have to be drawn.

        Examples
        --------
        >>> import unnormstat as us
        >>> model = us.PairwiseIsing(us.datasets.lsat()[["Q2", "Q3"]])
        >>> study = model.study([0, 0, 0.5], ["exact", "mple"], replicates=10, seed=1, n_jobs=1)
        >>> list(study.table.columns[:5])
        ['bias', 'rmse', 'coverage', 'failures', 'seconds']
        """
        return run_study(
            self.spec, params, methods, options, replicates, sizes, simulator, Run(seed), n_jobs
        )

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
        return run_posterior(self.spec, prior, draws, seed)

    def statistics(self, data: Any = None) -> pd.Series:
        """Compute the sufficient statistics T, summed over the observations.

        Parameters
        ----------
        data : optional
            Other data, in the form that the model was given. The default is the model's own.

        Returns
        -------
        pandas.Series
            The statistics, by name. They pair off with ``param_names``, except in a curved ERGM,
            whose statistics are the frequencies that its decay weights.

        Raises
        ------
        DataError
            If ``data`` does not have the model's nodes, sites or columns.

        Notes
        -----
        An unobserved dyad counts as a non-tie. Whatever involves another unobserved value adds
        nothing, and an ``ExponentialFamily`` leaves out its incomplete rows.

        Examples
        --------
        >>> import unnormstat as us
        >>> us.ERGM(us.datasets.florentine(), "edges + triangle").statistics().to_dict()
        {'edges': 20.0, 'triangle': 3.0}
        """
        return self.spec.coding.statistics(self.spec, data)[~self.spec.parameters.is_known]

    def change_statistics(self) -> pd.DataFrame:
        """Tabulate by how much each site of binary data, in turning on, changes T.

        The weighted logistic regression of ``value`` on the statistics, with no intercept, is the
        pseudo-likelihood, as with statnet's ``ergmMPLE``. Its standard errors are not valid.

        Returns
        -------
        pandas.DataFrame
            A column for each statistic, then the site's ``value``, and the ``weight``: how many
            observed sites, dyads or answers the row stands for.

        Raises
        ------
        ValueError
            If the data are not binary or have unobserved values, or a constraint keeps a dyad from
            changing on its own.

        Examples
        --------
        >>> import unnormstat as us
        >>> rows = us.ERGM(us.datasets.florentine(), "edges + triangle").change_statistics()
        >>> list(rows.columns), float(rows["weight"].sum()), float(rows["weight"] @ rows["value"])
        (['edges', 'triangle', 'value', 'weight'], 120.0, 20.0)
        """
        family = self.spec.family
        try:
            if family.has_targets or (family.unobserved and family.dependent.any()):
                raise Unsupported("they depend on unobserved values")
            changes = family.change_statistics(family.sample)
        except Unsupported as reason:
            raise ValueError(f"This model has no change statistics: {reason}.") from None
        check_cells("The table of change statistics", len(changes.values) * len(family.dependent))
        table = pd.DataFrame(changes.design.dense(), columns=self.spec.statistic_names)
        sites = pd.DataFrame({"value": changes.values.astype(int), "weight": changes.weights})
        return pd.concat([table, sites], axis=1)[changes.weights > 0].reset_index(drop=True)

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
        """Draw observations from the model, by Markov chain Monte Carlo.

        Parameters
        ----------
        params : array_like or mapping
            A value for each of ``param_names``. A Series or mapping is matched by name.
        n : int, default 1
            The number of draws. One draw is a network, a field or a row.
        output : {"data", "statistics"}, default "data"
            Return the draws themselves, or only their T.
        monitor : str or terms, optional
            For a network, a formula of further statistics to report beside T. It implies
            ``output="statistics"``.
        given : optional
            One observation with NaN where values are to be drawn; the rest stay as they are. For
            a network, it is an adjacency matrix labelled by node.
        seed : int or numpy.random.Generator, optional
            Makes the draws reproducible.
        sampler : {"auto", "gibbs", "metropolis", "cluster"}, default "auto"
            The Markov chain. ``"cluster"``, Swendsen and Wang's, is for fields. An
            ``ExponentialFamily`` of counts or continuous values has only ``"metropolis"``.
        burnin, thin : int, optional
            The sweeps before the first draw and between draws. By default they are chosen from
            the chains, so that draws are nearly independent. With both given, nothing checks that
            the chains have mixed.

        Returns
        -------
        list, numpy.ndarray or pandas.DataFrame
            The draws in the form of the data, even when ``n`` is 1: a list of graphs, a stack or
            list of fields, or a table of rows. Statistics are a table with a row for each draw.

        Raises
        ------
        DegeneracyError
            If ``params`` give no distribution, as when a density does not fall off; or if the
            chains do not mix, or cannot reach a mode that matters.
        ValueError
            If ``params`` lacks a value, or the model does not have that sampler.

        Examples
        --------
        >>> import unnormstat as us
        >>> model = us.ERGM(us.datasets.florentine(), "edges")
        >>> graphs = model.simulate({"edges": -1.6}, 3, seed=1)
        >>> len(graphs), "Medici" in graphs[0]
        (3, True)
        >>> list(model.simulate([-1.6], 100, monitor="triangle", seed=1).columns)
        ['edges', 'triangle']
        """
        return simulate(
            self.spec,
            params,
            n,
            output=output,
            monitor=monitor,
            given=given,
            seed=seed,
            sampler=sampler,
            burnin=burnin,
            thin=thin,
        )

    def log_partition(self, params: Any, *, tol: float = 0.1, seed: Seed = None) -> LogPartition:
        """Compute log Z, the logarithm of the normalising constant of one observation.

        It is exact where that is cheap, and otherwise simulated. For a constrained ERGM, the sum
        is over the networks that meet the constraints.

        Parameters
        ----------
        params : array_like or mapping
            A value for each of ``param_names``.
        tol : float, default 0.1
            The Monte Carlo error to aim for. Halving it takes four times the draws.
        seed : int or numpy.random.Generator, optional
            Makes a simulated value reproducible.

        Returns
        -------
        LogPartition
            With ``value``, and its Monte Carlo error ``mcse``. The value is NaN, with a warning,
            if the chains do not mix, or the model has a heavy second mode that they cannot reach.

        Raises
        ------
        DegeneracyError
            If Z is infinite at ``params``.

        References
        ----------
        Gelman and Meng (1998). Simulating normalizing constants: from importance sampling to
        bridge sampling to path sampling. Statistical Science 13, 163-185.

        Examples
        --------
        At θ = 0, Z counts the 2⁵ patterns of five binary items.

        >>> import numpy as np
        >>> import unnormstat as us
        >>> log_z = us.PairwiseIsing(us.datasets.lsat()).log_partition(np.zeros(15))
        >>> print(f"{np.exp(log_z.value):.0f} ± {log_z.mcse:.0f}")
        32 ± 0
        """
        check_positive("tol", tol)
        return self.spec.log_partition(params, tol, seed)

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
        """Evaluate the loss that ``fit("ed")`` minimises.

        It is the mean over the observations x of log(w + Σ_j exp(θ·(T(x_j) − T(x)))), for m
        alternatives x_j, with offsets in the exponent if the perturbation is not symmetric.

        Parameters
        ----------
        params : array_like or mapping
            A value for each of ``param_names``.
        perturbation : str or perturbation, optional
            As in ``fit``. One that follows the model, such as ``"gibbs"``, follows the
            pseudo-likelihood estimate, whatever ``params`` is.
        m : int, default 4
            The number of alternatives.
        w : float, default 1.0
            The stabiliser.
        draws : int, optional
            The least number of perturbations, over all observations; by default 20,000 or more.
        seed : int or numpy.random.Generator, optional
            One seed gives the same draws at all ``params``, and so a smooth curve.

        Returns
        -------
        Loss
            With ``value``, and its Monte Carlo error ``mcse``.

        Raises
        ------
        ValueError
            If some values are unobserved.

        References
        ----------
        Schröder, Ou, Lim, Li, Vollmer and Duncan (2023). Energy discrepancies: a
        score-independent loss for energy-based models. Advances in Neural Information Processing
        Systems 36.

        Examples
        --------
        At θ = 0 all candidates are alike, so the loss is log(w + m) = log 5.

        >>> import numpy as np
        >>> import unnormstat as us
        >>> model = us.PairwiseIsing(us.datasets.lsat())
        >>> round(model.energy_discrepancy(np.zeros(15), seed=1).value, 1)
        1.6
        """
        method = ED(perturbation=perturbation, m=m, w=w)
        with Run(seed, progress=None) as run:
            return energy_discrepancy(
                self.spec.problem(run), self.spec.natural(params), method, draws
            )
