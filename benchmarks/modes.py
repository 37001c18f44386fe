"""What the probe for other modes costs a healthy fit."""

import statistics
from unittest import mock

from networks import Case
from timing import SEEDS, print_head, print_row, require_same, timed

import unnormstat as us
from unnormstat.mcmc.chains import Chains

NETWORKS = ["flo_triangle", "samplk3_mutual", "samplk1_maxout", "mesa_gwesp", "magnolia_gwesp"]


def share_of_probe(model, seed):
    """The fit's seconds, and the probe's as a share of the rest."""
    probe, spent = Chains.find_modes, []

    def timed_probe(chains, eta):
        seconds, found = timed(probe, chains, eta)
        spent.append(seconds)
        return found

    with mock.patch.object(Chains, "find_modes", timed_probe):
        seconds, result = timed(model.fit, "mcmcmle", seed=seed, n_jobs=1, progress=False)
    with mock.patch.object(Chains, "find_modes", return_value=False):
        plain = model.fit("mcmcmle", seed=seed, n_jobs=1, progress=False)
    require_same("With and without the probe", result.params, plain.params, 0.2 * plain.bse)
    return seconds, sum(spent) / (seconds - sum(spent))


def probe():
    models = {name: Case(name).model() for name in NETWORKS}
    models["heather, every second site"] = us.Ising(us.datasets.heather(step=2))
    models["lsat"] = us.PairwiseIsing(us.datasets.lsat())
    print_head("MLE", "Seconds", "Added by the probe")
    for name, model in models.items():
        seconds, shares = zip(*(share_of_probe(model, seed) for seed in SEEDS), strict=True)
        print_row(name, statistics.median(seconds), f"{statistics.median(shares):.1%}")
