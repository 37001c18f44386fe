"""What energy discrepancy asks of a perturbation.

It perturbs x to y by q, and draws alternatives from y by r. Candidate j must be the datum with
probability proportional to exp(η·T(x_j) + o_j), so its offset is log q(y | x_j) − log r(x_j | y).
Alternatives that equal x are kept, since to drop them biases the estimate.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from unnormstat.core.arrays import Array
from unnormstat.core.errors import check_choice
from unnormstat.core.family import Family, States, Unsupported
from unnormstat.mcmc.discrete.family import DiscreteFamily


@dataclass(frozen=True)
class Contrasts:
    """Rows in which a datum competes with its alternatives: equally many rows for each state.

    Candidate j of a row is the datum with probability proportional to exp(η·T_j + offset_j).
    """

    #: (row, candidate, column). Candidate 0 is the datum.
    summaries: Array
    #: (row, candidate), or one number for all.
    offsets: Array | float = 0.0
    #: Importance weights with mean 1, if the rows were not drawn from their own law.
    weights: Array | float = 1.0


BY_NAME: dict[str, type["Perturbation"]] = {}


class Perturbation(ABC):
    """Draws y ~ q(·|x), and then alternatives to x from r(·|y)."""

    name: ClassVar[str]
    #: Whether the draws depend on the initial estimate parameters, which must then be refined
    #: first.
    is_informed: ClassVar[bool] = False

    #: Whether it may leave coefficients unidentified that the model itself identifies.
    hides_coefficients: ClassVar[bool] = False

    def __init_subclass__(cls, *, by_name: bool = False) -> None:
        """With ``by_name``, users can ask for the class's defaults as ``perturbation=name``."""
        if by_name:
            BY_NAME[cls.name] = cls

    def check(self, family: Family) -> None:
        """Raise ``Unsupported`` if the perturbation does not suit the family."""
        discrete(family).require_single_flips()

    def candidates(self, family: Family, m: int) -> int:
        """How many compete in a row, the datum included."""
        return m + 1

    def updates_per_row(self, family: Family, m: int) -> float:
        """Roughly what a row costs, in site updates."""
        return 2.0 * self.candidates(family, m)

    def rows_per_data_set(self, family: Family) -> float:
        """Enough rows, over all observations, for a first estimate."""
        return 10.0 * family.sweep_size

    @abstractmethod
    def draw(
        self, family: Family, initial: Array, states: States, count: int, m: int, stream: Array
    ) -> Contrasts:
        """``count`` rows for each state, with ``m`` alternatives. ``initial`` is natural."""


def discrete(family: Family) -> DiscreteFamily:
    if not isinstance(family, DiscreteFamily):
        raise Unsupported("this perturbation is for discrete data")
    return family


def perturbation_for(family: Family, choice: str | Perturbation | None) -> Perturbation:
    """The perturbation that the user chose, or the family's default, checked against it."""
    if not isinstance(choice, Perturbation):
        name = family.perturbation if choice is None else choice
        check_choice("perturbation", name, BY_NAME)
        choice = BY_NAME[name]()
    choice.check(family)
    return choice
