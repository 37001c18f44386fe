"""log Z of a model of counts. With many columns, it is by Chib's (1995) identity.

For any x, log Z = η·T(x) − Σ_j log p(x_j | x_1, ..., x_{j−1}). Each of those probabilities is the
mean of x_j's probability given all the other columns, over draws of the later ones.

Where there are several modes, the sum is found instead by bridge sampling (Meng and Wong 1996)
between the chains and the mixture that they jump by.
"""

import numpy as np
from scipy.special import expit, softmax

from unnormstat.core.arrays import Array
from unnormstat.core.errors import warn
from unnormstat.core.family import LogPartition, Unmixed
from unnormstat.core.run import Run
from unnormstat.custom.count_jumps import Mixture
from unnormstat.custom.count_modes import Walk
from unnormstat.custom.counts import CountFamily
from unnormstat.inference.partition import unknown_if_unmixed
from unnormstat.mcmc.chains import N_CHAINS, Chains
from unnormstat.mcmc.diagnostics import autocorrelation_times

_BATCH, _MAX_DRAWS = 500, 50_000
_BRIDGE_BATCH, _MAX_BRIDGE_DRAWS, _MAX_BRIDGE_UPDATES = 2000, 1_000_000, 30_000_000
# The bridge's error is itself unsure unless this many draws on each side lie where the other's do.
_MIN_OVERLAP = 100
_WEIGHING_ROUNDS = 20
# In log probability, below the highest.
_LOWEST_PEAK = 40.0


@unknown_if_unmixed
def count_log_partition(family: CountFamily, eta: Array, tol: float, run: Run) -> LogPartition:
    """log Z to within ``tol``, or as nearly as a bounded effort allows."""
    family.require_normalizable(eta)
    complete = family.with_data(family.data, {}) if family.unobserved else family
    if complete.is_cheap_exactly(np.inf):
        value = complete.exact().log_partition.evaluate(eta)[0]
        if np.isfinite(value):
            return LogPartition(value)
    found = _log_sum(family, eta, family.data[0], family.all_sites(), tol, run)
    if found.mcse > tol:
        warn(f"log Z has a Monte Carlo error of {found.mcse:.2g}, though {tol:.2g} was sought.")
    return found


@unknown_if_unmixed
def log_completions(family: CountFamily, eta: Array, tol: float, run: Run) -> LogPartition:
    """Over the incomplete rows, the weighted sum of log Σ exp(η·T) over their completions."""
    weights = family.incomplete_weights
    if not len(weights):
        return LogPartition(0.0)
    each = tol / float(np.linalg.norm(weights))
    parts = [
        _log_sum(family, eta, family.data[k], sites, each, run)
        for k, sites in family.unobserved.items()
    ]
    errors = weights * [part.mcse for part in parts]
    value = float(weights @ [part.value for part in parts])
    return LogPartition(value, float(np.linalg.norm(errors)))


def _log_sum(
    family: CountFamily, eta: Array, state: Array, sites: Array, tol: float, run: Run
) -> LogPartition:
    """log Σ exp(η·T) over the values of these sites, with the others as in ``state``."""
    state, log_chance, variance = state.copy(), 0.0, 0.0
    for k, site in enumerate(sites[:-1]):
        chains = Chains(family, run, starts=[state] * N_CHAINS, sites=[sites[k:]] * N_CHAINS)
        thin = chains.warm_up(eta, apart=0.5)
        if chains.is_jumping:
            rest = _bridged(chains, eta, thin, np.sqrt(max(tol**2 - variance, tol**2 / 4)))
            return LogPartition(rest.value - log_chance, float(np.sqrt(variance + rest.mcse**2)))
        # A likely value has a probability that is easy to estimate.
        state = np.median(chains.draw_states(eta, 25, thin), axis=0).astype(np.int64)
        chances, error = np.empty((N_CHAINS, 0)), np.inf
        while error > tol**2 / len(sites) and chances.size < _MAX_DRAWS:
            run.report("log Z", k / len(sites))
            draws = np.array(chains.draw_states(eta, _BATCH, thin))
            draws[:, site] = state[site]
            more = family.chances_at(eta, draws, site).reshape(N_CHAINS, -1)
            chances = np.hstack([chances, more])
            time = autocorrelation_times(chances[:, :, None])[0]
            error = chances.var() / chances.mean() ** 2 * time / chances.size
        log_chance, variance = log_chance + np.log(chances.mean()), variance + error
    # The last sum runs to beyond the site's own value, so put that at the farthest peak.
    summits, heights = family.ladder(state, sites[-1:]).summits(eta)
    state[sites[-1]] = summits[heights > heights[0] - _LOWEST_PEAK, sites[-1]].max()
    log_chance += np.log(family.chances_at(eta, state[None], sites[-1])[0])
    return LogPartition(float(family.summarize([state])[0] @ eta - log_chance), variance**0.5)


def _bridged(chains: Chains, eta: Array, thin: int, tol: float) -> LogPartition:
    """log Σ exp(η·T) over the sites that these chains move, with the others as they have them.

    With w = exp(η·T)/q, and any c, the sum is c·E_q[w/(w + c)] / E_p[c/(w + c)].
    """
    family, jumps, states, run = chains.family, chains.modes.jumps, list(chains.states), chains.run
    assert isinstance(family, CountFamily)
    samples, proposal = jumps.at(family, eta)
    walk, stream = Walk(family, eta, jumps.free, proposal), run.stream()

    def advance() -> Array:
        runs = [walk.draws(state, _BRIDGE_BATCH, thin, stream)[1] for state in states]
        states[:] = [draws[-1] for draws in runs]
        return np.vstack(runs)

    trial = advance()
    mixture = _weighed(Mixture.of([*samples, trial], family.n_sites), advance(), jumps.free)
    log_c = float(np.median(walk.log_ratios(mixture, trial)))
    most = min(_MAX_BRIDGE_DRAWS, _MAX_BRIDGE_UPDATES / (thin * len(jumps.free)))
    ours, theirs = np.empty((len(states), 0)), np.empty(0)
    while True:
        run.report("log Z", ours.size / most)
        for _ in range(1 + len(theirs) // (2 * len(trial))):
            more = expit(log_c - walk.log_ratios(mixture, advance())).reshape(len(states), -1)
            fresh = mixture.sample(len(trial), states[0], jumps.free, stream)
            ours = np.hstack([ours, more])
            theirs = np.r_[theirs, expit(walk.log_ratios(mixture, fresh) - log_c)]
        if min(ours.sum(), theirs.sum()) >= _MIN_OVERLAP:
            time = autocorrelation_times(ours[:, :, None])[0]
            spread = time * ours.var() / ours.mean() ** 2 + theirs.var() / theirs.mean() ** 2
            if (mcse := float(np.sqrt(spread / ours.size))) <= tol or ours.size >= most:
                return LogPartition(log_c + float(np.log(theirs.mean() / ours.mean())), mcse)
        elif ours.size >= most:
            raise Unmixed("The model's modes are too many, or too irregular, to be weighed.")


def _weighed(mixture: Mixture, draws: Array, sites: Array) -> Mixture:
    """With the shares under which these draws are likeliest, by the EM algorithm."""
    logs, shares = mixture.component_logs(draws, sites), mixture.shares
    logs = logs[np.isfinite(logs).any(axis=1)]
    for _ in range(_WEIGHING_ROUNDS):
        shares = (softmax(logs + np.log(shares), axis=1).sum(axis=0) + 1) / (
            len(logs) + len(shares)
        )
    return mixture._replace(shares=shares)
