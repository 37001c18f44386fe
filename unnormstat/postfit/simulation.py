"""Simulated statistics, with further ones that the model does not weight."""

import math

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.spec import FittedModel
from unnormstat.mcmc.chains import Chains

# The states that a chain hands over at once have about this many sites in all.
_SITES_AT_ONCE = 4_000_000


def monitored_draws(
    model: FittedModel,
    monitor: FittedModel,
    chains: Chains,
    eta: Array,
    *,
    n: int,
    thin: int,
    burnin: int,
) -> pd.DataFrame:
    """A row for each draw: the model's statistics, and then those of ``monitor`` that are new."""
    each, most = math.ceil(n / len(chains)), max(1, _SITES_AT_ONCE // model._family.sweep_size)
    families, parts = (model._family, monitor._family), []
    for done in range(0, each, most):
        count = min(most, each - done)
        states = chains.draw_states(eta, count, thin, 0 if done else burnin)
        values = np.hstack([family.rows(family.summarize(states)).dense() for family in families])
        parts.append(values.reshape(len(chains), count, -1))
    rows = np.concatenate(np.concatenate(parts, axis=1))[:n]
    width = len(model._statistic_names)
    table = pd.DataFrame(rows[:, :width], columns=model._statistic_names)
    further = {}
    for name, column in zip(monitor._statistic_names, rows[:, width:].T, strict=True):
        if name not in table:
            further[name] = column
        elif not np.allclose(table[name], column):
            further[f"{name} (monitor)"] = column
    return pd.concat([table, pd.DataFrame(further)], axis=1)
