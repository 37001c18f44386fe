"""Perturbations by name."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from unnormstat.core.errors import check_choice
from unnormstat.core.family import Family
from unnormstat.sampling.perturbations.base import BY_NAME, Perturbation

for _module in iter_modules([str(Path(__file__).parent)]):
    import_module(f"{__package__}.{_module.name}")


def perturbation_for(family: Family, choice: str | Perturbation | None) -> Perturbation:
    """The perturbation that the user chose, or the family's default, checked against it."""
    if not isinstance(choice, Perturbation):
        name = family.perturbation if choice is None else choice
        check_choice("perturbation", name, BY_NAME)
        choice = BY_NAME[name]()
    choice.check(family)
    return choice
