"""Further statistics, to be computed on a model's networks but to carry no weight in it."""

import re
from typing import Any

from unnormstat.core.errors import silenced
from unnormstat.ergm.language.syntax import parse, right_side
from unnormstat.ergm.terms.objects import Formula, as_formula
from unnormstat.legacy import FittedModel

# The words of statnet's gof that are not terms. Nearly all name what is shown anyway.
_SHOWN_ANYWAY = re.compile("(i|o|b1|b2)?degree|espartners|distance|model")
_AS_TERMS = {"dspartners": "dsp(0:10)"}
_OF_THE_FIT = ("constraints", "offset_coef", "target_stats")


def monitor_of(model: FittedModel, formula: Any) -> Any:
    """The same kind of model on the same nodes, with these terms. Only its T is used."""
    arguments = {name: x for name, x in model._arguments().items() if name not in _OF_THE_FIT}
    constructor: Any = type(model)
    with silenced():  # the data's warnings have been heard, and nothing will be estimated
        return constructor(**arguments | {"formula": formula})


def beyond_defaults(terms: Any) -> Formula | None:
    """The terms for ``gof``, without the words for what it always shows."""
    formula = as_formula(terms)
    tree, kept = right_side(parse(str(formula))), []
    for part in tree.parts if tree.is_a("binary", "+") else [tree]:
        if not _SHOWN_ANYWAY.fullmatch(part.text):
            kept.append(_AS_TERMS.get(part.text, part.text))
    return Formula(" + ".join(kept), formula._own) if kept else None
