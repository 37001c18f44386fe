"""Choosing among levels, as statnet's ``levels=`` and its older forms do."""

from collections.abc import Mapping
from itertools import compress, cycle
from numbers import Real
from typing import Any

from unnormstat.core.errors import FormulaError, quoted, suggestion, warn
from unnormstat.ergm.language.arguments import AsIs, BySize, Symbol, as_list, shown
from unnormstat.ergm.language.syntax import r_text


class Default(int):
    """An argument's default, which can be told from the same number written out."""


ALL_BUT_FIRST = Default(-1)


def by_size(sizes: Mapping[Any, int], choice: BySize) -> list[Any]:
    """The levels that ``LARGEST`` or ``SMALLEST`` keeps, in the order of ``sizes``."""
    ranked = sorted(sizes, key=sizes.__getitem__, reverse=choice.is_largest)
    if choice.count > len(ranked):
        raise FormulaError(f"There are only {len(ranked)} levels, not {choice.count}.")
    picked, rest = ranked[: choice.count], ranked[choice.count :]
    if rest and sizes[picked[-1]] == sizes[rest[0]]:
        tied = [level for level in sizes if sizes[level] == sizes[rest[0]]]
        raise FormulaError(f"The levels {quoted(tied)} are the same size. Name the ones you mean.")
    kept = set(rest if choice.is_dropped else picked)
    return [level for level in sizes if level in kept]


def select(options: list[Any], choice: Any, what: str) -> list[Any]:
    """Choose among options as statnet's ``levels=`` does: by position, flag or value."""
    if choice is None or choice is True:
        choice = [True]
    items = choice.values if isinstance(choice, AsIs) else as_list(choice)
    if isinstance(choice, AsIs) or any(isinstance(item, str) for item in items):
        kept = [_by_value(options, item, what) for item in items]
    elif items and all(isinstance(item, bool) for item in items):
        if len(items) not in (1, len(options)):
            raise FormulaError(f"There are {len(options)} {what}, but {len(items)} flags.")
        kept = list(compress(options, cycle(items)))
    else:
        kept = _by_position(options, items, what)
    if not kept or len(set(kept)) < len(kept):
        raise FormulaError(f"The choice of {what} is {'repetitive' if kept else 'empty'}.")
    return kept


def named_in(choice: Any) -> list[Any]:
    """The levels that a choice gives by value."""
    if isinstance(choice, AsIs):
        return choice.values
    return [item for item in as_list(choice) if isinstance(item, str)]


def _by_value(options: list[Any], item: Any, what: str) -> Any:
    if item in options:
        return options[options.index(item)]
    by_text = {r_text(option): option for option in options}
    # R writes the number 100000 as 1e+05, but the integer in full.
    if isinstance(item, float) and item.is_integer() and str(int(item)) in by_text:
        return by_text[str(int(item))]
    if r_text(item) not in by_text:
        hint = suggestion(r_text(item), by_text)
        raise FormulaError(f"{shown(item)} is not among the {what}. {hint}")
    return by_text[r_text(item)]


def _by_position(options: list[Any], items: list[Any], what: str) -> list[Any]:
    for item in items:
        if isinstance(item, Symbol):
            raise FormulaError(f"Put {item.name} in quotes, if it is one of the {what}.")
        if not (isinstance(item, Real) and 1 <= abs(float(item)) <= len(options) and item % 1 == 0):
            raise FormulaError(
                f"A number here is a position among the {len(options)} {what}, so "
                f"{shown(item)} is out of range. To give the values themselves, write I(...)."
            )
    if all(item < 0 for item in items):
        dropped = set(items)
        return [option for k, option in enumerate(options, 1) if items and -k not in dropped]
    if any(item < 0 for item in items):
        raise FormulaError(f"Positions among the {what} must be all positive or all negative.")
    return [options[int(item) - 1] for item in items]


def unless_older(levels: Any, *, base: Any = None, keep: Any = None) -> Any:
    """``levels``, or what statnet's older ``base=`` (leave out) or ``keep=`` says in its place."""
    if base is None and keep is None:
        return levels
    if levels is not None and not isinstance(levels, Default):
        warn("base= and keep= are older ways to choose. As in statnet, the newer one is used.")
        return levels
    if base is None:
        return keep
    if not all(isinstance(item, Real) for item in as_list(base)):
        raise FormulaError(f"base must be positions, not {shown(base)}. Use levels= for values.")
    return [-item for item in as_list(base) if item] or None
