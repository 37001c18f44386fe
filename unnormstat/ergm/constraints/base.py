"""What a constraint is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.ergm.terms.base import Dyadic
from unnormstat.ergm.terms.bound import BoundTerm


@dataclass(frozen=True)
class Constraint:
    """What one constraint asks for."""

    #: Dyads are held as they are wherever one of these has a value other than zero.
    fixing: Sequence[Dyadic] = ()
    #: The lowest and highest degree in each row of the adjacency lists.
    lower: Array | int = 0
    upper: Array | int = np.iinfo(np.int64).max
    keeps_count: bool = False
    #: Counts of how far a network breaks it, each with a coefficient of -inf.
    terms: Sequence[BoundTerm] = ()
    #: Whether only the unobserved dyads are meant to vary.
    imputes: bool = False
