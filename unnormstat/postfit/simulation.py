"""Draws from a model: in the user's form, or as statistics with any further ones."""

import math
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import check_choice, warn
from unnormstat.core.limits import check_amount, check_thinning
from unnormstat.core.run import Run
from unnormstat.mcmc.chains import N_CHAINS, Chains
from unnormstat.spec import Spec

# The states that a chain hands over at once have about this many sites in all.
_SITES_AT_ONCE = 4_000_000


def simulate(
    spec: Spec,
    params: Any,
    n: int,
    *,
    output: str,
    monitor: Any,
    given: Any,
    seed: Seed,
    sampler: str,
    burnin: int | None,
    thin: int | None,
) -> Any:
    family, coding, eta = spec.family, spec.coding, spec.natural(params)
    check_choice("output", output, ("data", "statistics"))
    further = None if monitor is None else coding.monitor(spec, monitor)
    is_data = output == "data" and further is None
    check_amount("n", n, bytes_each=coding.draw_bytes(spec) if is_data else 2 * eta.nbytes)
    check_choice("sampler", sampler, ("auto", *family.samplers))
    if burnin is not None:
        check_amount("burnin", burnin, least=0)
    if thin is not None:
        check_thinning(n, thin)
    starts = sites = None
    if given is not None:
        starts, sites = ([part] * N_CHAINS for part in coding.given(spec, given))
    with Run(seed, progress=None) as run:
        chains = Chains(family, run, starts=starts, sites=sites, sampler=sampler)
        run.report("burning in")
        if burnin is None or thin is None:
            spacing = chains.warm_up(eta)
            chains.require_every_mode()
            thin, burnin = thin or spacing, burnin or 0
        else:
            chains.find_modes(eta)
        for warning in chains.warnings:
            warn(warning)
        run.report("simulating")
        if further is not None:
            return _monitored(spec, further, chains, eta, n=n, thin=thin, burnin=burnin)
        chains.states = chains.states[:n]  # any others would burn in for nothing
        each = math.ceil(n / len(chains))
        if is_data:
            return coding.decode(spec, chains.draw_states(eta, each, thin, burnin)[:n])
        summaries = np.concatenate(chains.draw(eta, each, thin, burnin))[:n]
    return _table(spec, family.rows(summaries).dense())


def _table(spec: Spec, statistics: Array) -> pd.DataFrame:
    """Without a log base measure, which is no statistic to the user."""
    return pd.DataFrame(statistics, columns=spec.statistic_names).loc[:, ~spec.parameters.is_known]


def _monitored(
    spec: Spec,
    monitor: Spec,
    chains: Chains,
    eta: Array,
    *,
    n: int,
    thin: int,
    burnin: int,
) -> pd.DataFrame:
    """A row for each draw: the model's statistics, and then those of ``monitor`` that are new."""
    each, most = math.ceil(n / len(chains)), max(1, _SITES_AT_ONCE // spec.family.sweep_size)
    families, parts = (spec.family, monitor.family), []
    for done in range(0, each, most):
        count = min(most, each - done)
        states = chains.draw_states(eta, count, thin, 0 if done else burnin)
        values = np.hstack([family.rows(family.summarize(states)).dense() for family in families])
        parts.append(values.reshape(len(chains), count, -1))
    rows = np.concatenate(np.concatenate(parts, axis=1))[:n]
    width = len(spec.statistic_names)
    table = _table(spec, rows[:, :width])
    further = {}
    for name, column in zip(monitor.statistic_names, rows[:, width:].T, strict=True):
        if name not in table:
            further[name] = column
        elif not np.allclose(table[name], column):
            further[f"{name} (monitor)"] = column
    return pd.concat([table, pd.DataFrame(further)], axis=1)
