"""Perturbations by name."""

from unnormstat.core.errors import check_choice
from unnormstat.core.family import Family
from unnormstat.sampling.perturbations.base import Perturbation
from unnormstat.sampling.perturbations.bernoulli import Bernoulli
from unnormstat.sampling.perturbations.grid import Grid

_BUILT_IN = {kind.name: kind for kind in (Bernoulli, Grid)}


def perturbation_for(family: Family, choice: str | Perturbation | None) -> Perturbation:
    """The perturbation that the user chose, or the family's default, checked against it."""
    if not isinstance(choice, Perturbation):
        name = "bernoulli" if choice is None else choice
        check_choice("perturbation", name, _BUILT_IN)
        choice = _BUILT_IN[name]()
    choice.check(family)
    return choice
