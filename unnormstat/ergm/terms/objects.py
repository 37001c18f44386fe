"""Terms as Python objects. They only write the text of a formula, so the two cannot disagree."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.errors import FormulaError, quoted, suggestion
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.language.calls import r_name
from unnormstat.ergm.language.syntax import parse, r_text
from unnormstat.ergm.language.vectors import MAX_VALUES
from unnormstat.ergm.terms.base import Block
from unnormstat.ergm.terms.help import help_for
from unnormstat.ergm.terms.registry import Builtin

# Here a number in one of these is a level or a node itself, where in text it is a position.
_BY_VALUE = ("levels", "b1levels", "b2levels", "nodes")
# And in these, text with a tilde is an expression.
_ATTRIBUTES = (
    *("attr", "attrs", "by", "same", "b1attr", "b2attr", "byb1attr", "byb2attr"),
    *("lm", "subset", "offset", "form"),
)
# These hold an operator's terms.
_FORMULAS = ("formula", "formulas", "filter")


class Formula:
    """Terms, as the functions of ``unnormstat.terms`` return them.

    They join each other, and formula text, with ``+``. ``a * b`` is ``a + b`` and their product,
    tie by tie. ``str()`` gives the text.
    """

    def __init__(
        self, text: str, own: Mapping[str, Callable[[Scope], Block]] | None = None
    ) -> None:
        self._text = text
        #: The user's own terms, by the name that the text has for each, in backquotes.
        self.own_terms = dict(own or {})

    def __repr__(self) -> str:
        return self._text

    def __add__(self, other: "Formula | str") -> "Formula":
        return _join("{} + {}", self, other)

    def __radd__(self, other: "str | int") -> "Formula":
        return self if other == 0 else _join("{} + {}", other, self)  # sum() starts from 0

    def __mul__(self, other: "Formula | str") -> "Formula":
        return _join("({}) * ({})", self, other)


def as_formula(given: Any) -> Formula:
    if isinstance(given, Formula):
        return given
    if isinstance(given, str):
        return Formula(given)
    if inspect.isfunction(given):
        raise FormulaError(f"A term has to be called, as in {given.__name__}().")
    raise FormulaError(
        f"A formula is text, such as 'edges + triangle', or a sum of terms; not {given!r}."
    )


def storable(formula: Any) -> Any:
    """A formula as text, unless it has a term of the user's own."""
    return formula if as_formula(formula).own_terms else str(formula)


def _join(pattern: str, *parts: Any) -> Formula:
    formulas = [as_formula(part) for part in parts]
    return Formula(pattern.format(*formulas), _own_terms(formulas))


def _own_terms(parts: Iterable[Any]) -> dict[str, Callable[[Scope], Block]]:
    own: dict[str, Callable[[Scope], Block]] = {}
    for part in parts:
        found = _own_terms(part) if isinstance(part, list | tuple) else getattr(part, "own_terms", {})
        if repeats := [name for name in found if own.get(name, found[name]) != found[name]]:
            raise FormulaError(f"The formula has more than one term called {quoted(repeats)}.")
        own |= found
    return own


def offset(terms: Formula | str, *, which: Any = None) -> Formula:
    """Hold the coefficients of some terms at the values in the model's ``offset_coef``.

    Parameters
    ----------
    terms : terms or str
        The terms whose coefficients are not estimated.
    which : list, optional
        Hold only some of their parameters: by flags, by name, or by position from 1.

    Returns
    -------
    Formula
        It joins other terms with ``+``.

    Examples
    --------
    >>> import unnormstat as us
    >>> formula = us.terms.offset(us.terms.edges()) + us.terms.nodematch("club")
    >>> us.ERGM(us.datasets.karate(), formula, offset_coef=[-3]).fit().params.round(2).to_dict()
    {'offset(edges)': -3.0, 'nodematch.club': 1.88}
    """
    if which is None:
        return _join("offset({})", terms)
    return _join("offset({}, {})", terms, _argument("which", which))


def _after_tilde(terms: Any) -> str:
    text = str(as_formula(terms))
    return text if parse(text).value == "~" else f"~{text}"


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    if value is None:
        return "NULL"
    if isinstance(value, bool | np.bool_):
        return r_text(value)
    if isinstance(value, Real):
        return repr(float(value)).removesuffix(".0").replace("nan", "NA")
    raise FormulaError(
        f"An argument is a number, text, a flag or a list of them, not {type(value).__name__}. "
        "Give a covariate by its name in covariates=."
    )


def _argument(name: str, value: Any) -> str:
    def item(x: Any) -> str:
        if name in _FORMULAS:
            return _after_tilde(x)
        return x if name in _ATTRIBUTES and isinstance(x, str) and "~" in x else _literal(x)

    if name in ("mat", "levels2") and np.ndim(value) == 2 and not isinstance(value, pd.DataFrame):
        cells = [["NA" if x is None else _literal(x) for x in row] for row in value]
        rows = ", ".join(f"c({', '.join(row)})" for row in cells)
        return f"{name}=rbind({rows})"
    is_list = isinstance(value, Iterable) and getattr(value, "ndim", 1) == 1
    is_list = is_list and not isinstance(value, str | Mapping | set) and not hasattr(value, "edges")
    if is_list and len(value) > MAX_VALUES:
        raise FormulaError(f"{name} may have at most {MAX_VALUES:,} values.")
    items = list(value) if is_list else [value]
    text = f"c({', '.join(map(item, items))})" if is_list else item(value)
    is_value = name in _BY_VALUE and any(
        isinstance(x, Real) and not isinstance(x, bool) for x in items
    )
    return f"{r_name(name)}=I({text})" if is_value else f"{r_name(name)}={text}"


def _parameters(term: Builtin) -> list[inspect.Parameter]:
    return [p.replace(annotation=p.empty) for p in term.__signature__.parameters.values()][1:]


def function_for(name: str, term: Builtin, for_counts: Builtin | None) -> Callable[..., Formula]:
    """A function that returns the term as a ``Formula``. It takes the term's arguments, and by
    name any others that it has in a valued model.
    """
    own = {parameter.name: parameter for parameter in _parameters(term)}
    further = [] if for_counts is None else [p.name for p in _parameters(for_counts)]
    if for_counts is None and (term.family.endswith(("dyadic", "mixing")) or name == "edgecov"):
        further = ["form"]
    for key in further:
        own.setdefault(key, inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None))
    signature = inspect.Signature(list(own.values()))

    def write(*args: Any, **kwargs: Any) -> Formula:
        if unknown := sorted(kwargs.keys() - signature.parameters.keys()):
            hint = suggestion(unknown[0], signature.parameters)
            raise FormulaError(f"{name} has no argument {unknown[0]!r}. {hint}")
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise FormulaError(f"In {name}: {error}.") from None
        arguments = ", ".join(_argument(key, value) for key, value in given.items())
        return Formula(f"{name}({arguments})" if arguments else name, _own_terms(given.values()))

    write.__name__ = write.__qualname__ = name.replace(".", "_")
    vars(write)["__signature__"] = signature
    write.__module__, write.__doc__ = "unnormstat.terms", help_for(name, term, write)
    return write
