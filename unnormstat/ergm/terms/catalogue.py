"""Every built-in term, by name."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from unnormstat.ergm.terms.base import REGISTERED

for _module in iter_modules([str(Path(__file__).parent)]):
    import_module(f"{__package__}.{_module.name}")

TERMS = dict(sorted(REGISTERED.items()))
