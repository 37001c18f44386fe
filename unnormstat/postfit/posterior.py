"""Posterior draws of θ, with their summary and diagnostics."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import NoEstimateError, listing, silenced, warn
from unnormstat.core.limits import check_amount
from unnormstat.core.run import Run
from unnormstat.estimators import MLE
from unnormstat.estimators.exchange import R_HAT_LIMIT, PosteriorDraws, sample_posterior
from unnormstat.fitting import Plan, fit
from unnormstat.inference.priors import Prior
from unnormstat.mcmc.diagnostics import autocorrelation_times, r_hat
from unnormstat.postfit.diagnostics import to_arviz
from unnormstat.postfit.refits import check_simulable
from unnormstat.postfit.report import Report
from unnormstat.postfit.wald import full_covariance
from unnormstat.spec import Spec

MAX_PARAMETERS = 100
_TOO_FEW_EFFECTIVE = 400
# Where an estimate is infinite, chains start this many steps of its statistic from zero.
_FAR = 3.0


class Posterior(Report):
    """Draws of the free parameters, as a model's ``posterior`` returns them.

    It prints as a table, with each prior and any doubts about the chains.
    """

    def __init__(
        self, names: list[str], priors: list[str], sample: PosteriorDraws, seed: int
    ) -> None:
        self._names, self._priors, self._sample, self._seed = names, priors, sample, seed
        for warning in self._warnings():
            warn(warning)

    @property
    def draws(self) -> pd.DataFrame:
        """The draws, as a DataFrame with a column for each parameter, one chain after another."""
        return pd.DataFrame(np.concatenate(list(self._sample.draws)), columns=self._names)

    def summary(self, *, alpha: float = 0.05) -> pd.DataFrame:
        """Summarise each parameter's draws.

        Parameters
        ----------
        alpha : float, default 0.05
            The central interval holds 1 − ``alpha`` of the draws.

        Returns
        -------
        pandas.DataFrame
            The mean, standard deviation and interval; the mean's Monte Carlo error ``mcse``; the
            effective sample size ``ess``; and ``r_hat``, which should be at most 1.01.

        Examples
        --------
        So few draws are quick, but come with a warning.

        >>> import unnormstat as us
        >>> posterior = us.ERGM(us.datasets.florentine(), "edges").posterior(draws=40, seed=1)
        >>> list(posterior.summary(alpha=0.1).columns)
        ['mean', 'sd', '5%', '95%', 'mcse', 'ess', 'r_hat']
        """
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}.")
        draws, chains = self.draws, self._sample.draws
        effective = len(draws) / autocorrelation_times(chains)
        bounds = {f"{100 * q:g}%": draws.quantile(q) for q in (alpha / 2, 1 - alpha / 2)}
        moments = {"mean": draws.mean(), "sd": draws.std()}
        checks = {"mcse": draws.std() / effective**0.5, "ess": effective, "r_hat": r_hat(chains)}
        return pd.DataFrame(moments | bounds | checks)

    @property
    def table(self) -> pd.DataFrame:
        """The summary, with each parameter's prior."""
        return self.summary().assign(prior=self._priors)

    def to_arviz(self) -> Any:
        """Export the four chains to ArviZ.

        Returns
        -------
        xarray.DataTree or arviz.InferenceData
            Whichever your ArviZ uses, with a variable for each parameter. ArviZ 1 forbids ``/``
            in a name, so there it becomes ``|``.

        Raises
        ------
        ImportError
            If ArviZ is not installed.

        Examples
        --------
        >>> import unnormstat as us
        >>> posterior = us.ERGM(us.datasets.florentine(), "edges").posterior(draws=40, seed=1)
        >>> posterior.to_arviz().posterior["edges"].shape
        (4, 10)
        """
        return to_arviz(self._names, self._sample.draws)

    def _warnings(self) -> list[str]:
        table = self.summary()
        is_poor = ~((table["r_hat"] <= R_HAT_LIMIT) & (table["ess"] >= _TOO_FEW_EFFECTIVE))
        if not is_poor.any():
            return list(self._sample.warnings)
        unmixed = (
            f"The draws of {listing(table.index[is_poor])} are not yet reliable: R-hat is above "
            f"{R_HAT_LIMIT} or the effective sample size below {_TOO_FEW_EFFECTIVE}. Ask for more "
            "draws, or give a tighter prior."
        )
        return [*self._sample.warnings, unmixed]

    def _notes(self) -> list[str]:
        sample = self._sample
        chains, n, _ = sample.draws.shape
        facts = (
            f"Exchange algorithm: {chains} chains of {n} draws, {sample.acceptance:.0%} accepted, "
            f"seed {self._seed}. Inner chains ran {sample.burnin} sweeps, and {sample.spacing} "
            "more for each further observation."
        )
        return [facts, *(f"Warning: {warning}" for warning in self._warnings())]


def run_posterior(spec: Spec, given: Any, draws: int | None, seed: Seed) -> Posterior:
    check_simulable(spec.family, "posterior()")
    parameters, run = spec.parameters, Run(seed, progress=None)
    if draws is not None:
        check_amount("draws", draws, least=40, bytes_each=3 * parameters.values.nbytes)
    if not 0 < parameters.free.sum() <= MAX_PARAMETERS:
        raise ValueError(
            f"posterior() takes 1 to {MAX_PARAMETERS} free parameters, and this model has "
            f"{parameters.free.sum()}. For a larger model, use fit() with ridge= as a prior."
        )
    prior = Prior(given, parameters)
    centre, covariance = _rough_fit(spec, run)
    prior.complete(centre, np.sqrt(np.diag(covariance)))
    with run:
        problem = spec.problem(run)
        sample = sample_posterior(problem, prior, centre, covariance, draws)
    return Posterior(parameters.free_names, prior.labels, sample, run.seed)


def _rough_fit(spec: Spec, run: Run) -> tuple[Array, Array]:
    """The MLE and its covariance, or stand-ins where it is infinite or does not exist."""
    parameters = spec.parameters
    free, units = parameters.free, parameters.free_units
    for ridge in (0.0, 1.0):
        with silenced(), suppress(NoEstimateError):  # its warnings do not concern the posterior
            record = fit(spec, Plan(MLE(), seed=run.generator(), mc_tol=0.2, ridge=ridge))
            centre = record.params[free]
            covariance = np.nan_to_num(full_covariance(record)[np.ix_(free, free)])
            covariance += np.diag(np.where(np.diag(covariance) > 0, 0.0, units**-2.0))
            return np.where(np.isinf(centre), np.sign(centre) * _FAR / units, centre), covariance
    return parameters.start, np.diag(units**-2.0)
