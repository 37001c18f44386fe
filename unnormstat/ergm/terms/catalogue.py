"""Every built-in term and operator, by name."""

import re
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from unnormstat.ergm.terms.registry import REGISTERED, REGISTERED_OPERATORS

for _module in iter_modules([str(Path(__file__).parent)]):
    import_module(f"{__package__}.{_module.name}")

REGISTERED["nodemain"] = REGISTERED["nodecov"]

TERMS = dict(sorted(REGISTERED.items()))
OPERATORS = dict(sorted(REGISTERED_OPERATORS.items()))

#: Other terms and operators of statnet's. They are not misspellings, so no near name is offered.
NOT_BUILT_IN = re.compile(
    r"coincidence|degcor|degcrossprod|tripercent"
    r"|Curve|Parametri[sz]e|For|Prod|Proj(ect|1|2)|EdgeAges|.*\.ages?"
)

#: The terms that only a valued model has.
FOR_COUNTS = re.compile(
    r"B|sum|nonzero|CMP|atleast|atmost|greaterthan|smallerthan|equalto|ininterval"
    r"|(transitive|cyclical)weights|node[io]?covar"
)
