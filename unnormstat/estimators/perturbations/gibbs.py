"""The Gibbs-informed perturbation: both stages run the model's own chain at the initial "
"estimate ψ."""

import numpy as np

from unnormstat._jit.decorators import kernel
from unnormstat.core.arrays import Array
from unnormstat.core.family import Family, States
from unnormstat.estimators.perturbations.base import Contrasts, Perturbation, discrete
from unnormstat.mcmc.discrete.primitives import System, advance, copy_into, list_on, restore

_SWEEPS = 3


class Gibbs(Perturbation, by_name=True):
    """y is a few sweeps from x, and each alternative as many from y.

    The chain is reversible under ψ, so the offset is −ψ·T.
    """

    name = "gibbs"
    is_informed = True

    def updates_per_row(self, family: Family, m: int) -> float:
        return (m + 1) * _SWEEPS * family.sweep_size

    def rows_per_data_set(self, family: Family) -> float:
        return 0.0

    def draw(
        self, family: Family, initial: Array, states: States, count: int, m: int, stream: Array
    ) -> Contrasts:
        family, steps = discrete(family), _SWEEPS * family.sweep_size
        on, starts = family.on_sites(states)
        out, origins = family.new_summaries(len(states), count, m + 1), family.origins(states)
        on_in_y = np.empty((np.diff(starts).max() + 2 * steps, *on.shape[1:]), np.int64)
        family.run(
            initial,
            lambda s: _draw_rows(s, on, starts, origins, steps, stream.copy(), on_in_y, out),
        )
        offsets = -family.rows(out.reshape(-1, out.shape[-1])).dot(initial).reshape(-1, m + 1)
        return Contrasts(out.reshape(len(offsets), m + 1, -1), offsets)


@kernel
def _draw_rows(
    system: System,
    on: Array,
    starts: Array,
    origins: Array,
    steps: int,
    stream: Array,
    on_in_y: Array,
    out: Array,
) -> None:
    for k in range(len(out)):
        for r in range(out.shape[1]):
            row, n_on = out[k, r], 0
            restore(system, on[starts[k] : starts[k + 1]], origins[k])
            # Stage 0 goes from x to y, whose summary waits in the datum's place.
            for j in range(len(row)):
                if j > 1:
                    restore(system, on_in_y[:n_on], row[0])
                advance(system, steps, stream)
                copy_into(system.summary, row[j])
                if j == 0:
                    n_on = list_on(system, on_in_y)
            copy_into(origins[k], row[0])
