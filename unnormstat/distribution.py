"""What any model gives at parameters of the user's choice: T, draws, log Z and a loss."""

import math
from typing import Any, cast

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import (
    DataError,
    check_choice,
    check_positive,
    warn,
)
from unnormstat.core.family import States
from unnormstat.core.limits import check_amount, check_thinning
from unnormstat.core.problem import Problem
from unnormstat.core.run import Run
from unnormstat.estimators.ed import Loss, energy_discrepancy
from unnormstat.inference.partition import (
    LogPartition,
    log_likelihood,
    log_partition,
)
from unnormstat.model_base import ModelBase
from unnormstat.postfit.simulation import monitored_draws
from unnormstat.spec import FittedModel
from unnormstat.mcmc.chains import N_CHAINS, Chains


class Distribution(ModelBase):
    """The part of a model that needs no fit."""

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
                chains.require_every_mode()
                thin, burnin = thin or spacing, burnin or 0
            else:
                chains.probe(eta)
            for caution in chains.cautions:
                warn(caution)
            run.report("simulating")
            if further is not None:
                model = cast(FittedModel, self)
                return monitored_draws(model, further, chains, eta, n=n, thin=thin, burnin=burnin)
            chains.states = chains.states[:n]  # any others would burn in for nothing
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
        eta = self._natural(params)
        with Run(seed, progress=None) as run:
            problem = Problem(self._family, self._parameters, run)
            return log_partition(problem, eta, tol)

    def _log_likelihood(self, params: Any, seed: Seed) -> LogPartition:
        with Run(seed, progress=None) as run:
            problem = Problem(self._family, self._parameters, run)
            return log_likelihood(problem, self._natural(params))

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
        with Run(seed, progress=None) as run:
            problem = Problem(self._family, self._parameters, run)
            return energy_discrepancy(problem, self._natural(params), perturbation, m, w, draws)
