"""The entropy of a fitted model: log Z − E[η·T], for one observation."""

from dataclasses import dataclass

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import AFFORDABLE, Family
from unnormstat.core.run import Run
from unnormstat.fitting import Record
from unnormstat.mcmc.chains import Chains
from unnormstat.mcmc.diagnostics import autocorrelation_times
from unnormstat.spec import Spec

# Each part of the Monte Carlo error is about this share of the standard error.
_MC_SHARE = 0.1


@dataclass(frozen=True)
class Entropy:
    """The entropy of one observation, as a fit's ``entropy`` returns it.

    Attributes
    ----------
    value : float
        The entropy, in nats.
    se : float
        Its standard error, from the uncertainty in θ and the Monte Carlo error together. It is NaN
        if the fit has no valid errors.
    mcse : float
        The Monte Carlo error alone, which is 0 when the value is exact.
    """

    value: float
    se: float
    mcse: float


def estimate_entropy(spec: Spec, record: Record, run: Run) -> Entropy:
    family, eta = spec.family, spec.natural(record.params)
    if family.is_cheap_exactly(AFFORDABLE):
        normalizer = family.exact().log_partition
        log_partition, mean = normalizer.evaluate(eta)
        value, mcse, slope = log_partition - eta @ mean, 0.0, -normalizer.covariance(eta) @ eta
    else:
        energy, error, slope = _mean_energy(family, eta, run)
        found = spec.log_partition(record.params, max(error, 1e-4), run.generator())
        value, mcse = found.value - energy, float(np.hypot(error, found.mcse))
    if not record.has_valid_errors:
        return Entropy(float(value), np.nan, mcse)
    parameters = spec.parameters.fixing(~record.free, record.params)
    slope = parameters.vjp(record.params[record.free], slope)
    return Entropy(float(value), float(np.sqrt(slope @ record.covariance @ slope + mcse**2)), mcse)


def _mean_energy(family: Family, eta: Array, run: Run) -> tuple[float, float, Array]:
    """The mean unnormalised log density, its Monte Carlo error, and the entropy's slope in η."""
    chains = Chains(family, run)
    thin = chains.warm_up(eta, apart=1.0)
    each = int(max(1000, family.n_obs / _MC_SHARE**2) / len(chains))
    summaries = np.concatenate(chains.draw(eta, each, thin))
    rows = family.rows(summaries)
    energies = rows.dot(eta) - (family.taper.penalty(summaries) if family.taper else 0.0)
    time = autocorrelation_times(energies.reshape(len(chains), -1, 1))[0]
    slope = -rows.total(energies - energies.mean()) / len(rows)
    return float(energies.mean()), float(np.sqrt(energies.var() * time / len(rows))), slope
