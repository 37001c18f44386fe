"""Rewrites the tables at the end of docs/terms.md from the terms themselves."""

import re
from pathlib import Path

from unnormstat.ergm.terms import (
    covariates,
    degrees,
    diversity,
    dyadic,
    mixing,
    over_time,
    paths,
    shared_partners,
    triads,
    two_mode,
)
from unnormstat.ergm.terms.catalogue import TERMS

PAGE = Path(__file__).parents[2] / "docs/terms.md"
MARK = "<!-- What follows is written by: python -m tests.support.term_reference -->\n"
FAMILIES = (
    dyadic,
    mixing,
    covariates,
    degrees,
    diversity,
    triads,
    shared_partners,
    paths,
    two_mode,
    over_time,
)
IN_R = {"None": "NULL", "True": "TRUE", "False": "FALSE", "inf": "Inf"}
# What tells a term for one direction or mode from its plain form.
SIDE = re.compile(r"mode-[12] |\b(in|out)-|receiving |sending ")


def usage(term):
    arguments = []
    for parameter in list(term.__signature__.parameters.values())[1:]:
        name, default = parameter.name.rstrip("_").replace("_", "."), repr(parameter.default)
        default = "FALSE" if (name, default) == ("fixed", "None") else IN_R.get(default, default)
        arguments.append(name if parameter.default is parameter.empty else f"{name}={default}")
    return f"{term.name}({', '.join(arguments)})" if arguments else term.name


def rows(terms):
    """Terms that differ only by direction or mode share a row, with the plain one first."""
    alike = {}
    for term in terms:
        key = term.name[-3:], SIDE.sub("", term.description), usage(term).partition("(")[2]
        alike.setdefault(key, []).append(term)
    groups = [
        sorted(x, key=lambda term: bool(SIDE.search(term.description))) for x in alike.values()
    ]
    return "".join(row(*group) for group in sorted(groups, key=lambda group: group[0].name))


def row(term, *others):
    aliases = [f"`{name}`" for name, other in TERMS.items() if other is term and name != term.name]
    also = f" Also called {', '.join(aliases)}." if aliases else ""
    names = ", ".join(f"`{name}`" for name in [usage(term), *(other.name for other in others)])
    return f"| {names} | {term.on.value} | {term.description.replace('``', '`')}{also} |\n"


def current_page():
    page = PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK
    terms = [term for name, term in TERMS.items() if name == term.name]
    assert {term.family for term in terms} == {family.__name__ for family in FAMILIES}
    for family in FAMILIES:
        page += f"\n## {family.__doc__.rstrip('.')}\n\n"
        page += "| Term | Networks | Statistics |\n|---|---|---|\n"
        page += rows(term for term in terms if term.family == family.__name__)
    return page


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
