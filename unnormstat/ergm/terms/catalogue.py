"""Every built-in term and operator, by name."""

import re
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from unnormstat.core.errors import suggestion
from unnormstat.ergm.terms.registry import REGISTERED, REGISTERED_FOR_COUNTS, REGISTERED_OPERATORS

for _module in iter_modules([str(Path(__file__).parent)]):
    import_module(f"{__package__}.{_module.name}")

REGISTERED["nodemain"] = REGISTERED["nodecov"]

TERMS = dict(sorted(REGISTERED.items()))
OPERATORS = dict(sorted(REGISTERED_OPERATORS.items()))
FOR_COUNTS = dict(sorted(REGISTERED_FOR_COUNTS.items()))

#: statnet's older names, and what has taken the place of each.
_RENAMED = {
    "degreepopularity": "degree1.5",
    "idegreepopularity": "idegree1.5",
    "odegreepopularity": "odegree1.5",
    "nodesqrtcovar": "nodecovar(transform='sqrt')",
    "nodeisqrtcovar": "nodeicovar(transform='sqrt')",
    "nodeosqrtcovar": "nodeocovar(transform='sqrt')",
}
_OWN = "Write it with unnormstat.terms.Term, or if it is dyad-independent, as an edgecov."
#: Terms of other packages. They are not misspellings, so no near name is offered.
_ELSEWHERE = {
    r"coincidence|degcor|degcrossprod|tripercent|Curve|Parametri[sz]e|For|Prod|Proj(ect|1|2)"
    r"|EdgeAges|.*\.ages?": f"statnet's {{}} is not built in. {_OWN}",
    r"dist|dnf|difftransties|graphletCount|absdiffby": f"{{}} is from an add-on to statnet. {_OWN}",
    r"mindegree": "{} is from an add-on to statnet. Write mindegree(k) as degrange(k).",
    r"euclidean2?|bilinear|r(sender|receiver|sociality)|(latent|sender|receiver|sociality)cov"
    r"|[iI]ntercept|loop(cov|factor|s)": "{} is a term of latent-space models, which are not "
    "ERGMs. Fit those with ergmm, in R's latentnet. Here edges is the intercept, and sender, "
    "receiver and sociality give each node a fixed effect.",
    r"L|CMBL|\w+L": "{} is a term of multilayer models. Fit those with R's ergm.multi. Here one "
    "layer can be modelled given the others, each as an edgecov.",
    r"netsize\.adj|egodata|egor": "{} is for egocentric samples. Fit those with R's ergm.ego. Here "
    "target_stats= fits statistics that you have scaled to the population, though its standard "
    "errors do not allow for the sampling of egos.",
    r"(edges|mutual|arcs|ttriple|ctriple|triangle)_i(j|jk)?": "{} is a term of hierarchical "
    "models. Fit those with R's hergm. With known blocks, pass each as a network of a list.",
}


def unknown_term(name: str, known: Iterable[str]) -> str:
    """What to tell a user who has written this name."""
    if name in _RENAMED:
        return f"{name} is an older name of statnet's. Write {_RENAMED[name]} in its place."
    for pattern, message in _ELSEWHERE.items():
        if re.fullmatch(pattern, name):
            return message.format(name)
    return f"Unknown term {name!r}. {suggestion(name, known)}"
