"""The value of the loss that energy discrepancy minimises, for studies of the method itself."""

import math
from dataclasses import dataclass

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import check_positive
from unnormstat.core.limits import check_amount
from unnormstat.core.objectives import LogSumExp
from unnormstat.core.problem import Problem
from unnormstat.estimators.ed import Discrepancy
from unnormstat.inference.pilot import find_pilot
from unnormstat.sampling.perturbations.base import Perturbation
from unnormstat.sampling.perturbations.names import perturbation_for

# Independent parts, whose spread gives the Monte Carlo error.
_PARTS = 32
_LEAST_DRAWS = 20_000


@dataclass(frozen=True)
class Loss:
    """The value of a loss, as a model's ``energy_discrepancy`` returns it.

    Attributes
    ----------
    value : float
        The mean over the observations.
    mcse : float
        Its Monte Carlo standard error.
    """

    value: float
    mcse: float


def energy_discrepancy(
    problem: Problem,
    eta: Array,
    perturbation: str | Perturbation | None,
    m: int,
    w: float,
    draws: int | None,
) -> Loss:
    family = problem.family
    check_amount("m", m, bytes_each=family.observed.nbytes + 32 * len(family.data))
    check_positive("w", w)
    if draws is not None:
        check_amount("draws", draws)
    if family.unobserved:
        raise ValueError("Energy discrepancy needs complete data, and some values are unobserved.")
    chosen = perturbation_for(family, perturbation)
    # The perturbation must not move with η, or the values at two points would not be comparable.
    theta = find_pilot(problem).theta if chosen.is_informed else problem.parameters.start
    equation = Discrepancy(family, chosen, problem.parameters.natural(theta), m, w)
    wanted = draws or max(_LEAST_DRAWS, chosen.rows_per_data_set(family))
    count, made = math.ceil(wanted / (_PARTS * len(family.data))), 0
    values: list[float] = []
    while len(values) < _PARTS or made < wanted:
        problem.run.report("energy discrepancy", made / wanted)
        objective = equation.stored(problem, count)
        rows = objective.normalizers[0][1]
        assert isinstance(rows, LogSumExp)
        # The objective leaves out the datum's own offset, which does not depend on η.
        own_offsets = np.asarray(rows.offsets)[rows.starts[:-1]] - np.log(w)
        values.append(-(objective.evaluate(eta)[0] + rows.weights @ own_offsets) / family.n_obs)
        made += len(rows.weights)
    return Loss(float(np.mean(values)), float(np.std(values, ddof=1) / np.sqrt(len(values))))
