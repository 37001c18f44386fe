"""Every built-in term, by name."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from unnormstat.ergm.terms.registry import REGISTERED

for _module in iter_modules([str(Path(__file__).parent)]):
    import_module(f"{__package__}.{_module.name}")

REGISTERED["nodemain"] = REGISTERED["nodecov"]

TERMS = dict(sorted(REGISTERED.items()))
