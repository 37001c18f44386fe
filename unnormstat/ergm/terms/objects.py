"""Terms as Python objects. They only write the text of a formula, so the two cannot disagree."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unnormstat.core.errors import FormulaError, quoted, suggestion
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.language.syntax import parse, r_name, r_text
from unnormstat.ergm.language.vectors import MAX_VALUES
from unnormstat.ergm.terms.base import Block
from unnormstat.ergm.terms.registry import Builtin, On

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
        found = (
            _own_terms(part) if isinstance(part, list | tuple) else getattr(part, "own_terms", {})
        )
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


# The help of each built-in term, put together from its definition and its arguments.
#
# The definition is the docstring of the function that builds the term. An argument means the same
# in most terms, so it is described here once.


_WIDTH = 88


class Argument(NamedTuple):
    kind: str
    meaning: str
    #: What an example passes for it.
    example: Any = None


_ATTRIBUTE = "A node attribute's name, or an expression after a tilde such as ``'~age >= 18'``."
_NOT_A_POSITION = "A number is the level itself, where in a formula's text it is a position."
_FORM_OF_LEVELS = "It is statnet's older way to choose, and the newer one outranks it."
_NUMERIC = Argument(
    "str", "A numeric node attribute's name, or an expression such as ``'~log(age)'``.", "age"
)
_ALL_BUT_FIRST = "The default is all but the first; pass True for all."

_ARGUMENTS = {
    "affect": Argument("{'min', 'geomean'}", "How a dyad's count meets its two-paths' strength."),
    "alpha": Argument("float", "A power from 0 to 1 on each pair's number of two-paths."),
    "attr": Argument("str or list of str", _ATTRIBUTE + " Those of a list are crossed.", "group"),
    "attrname": Argument("str", "The tie attribute that holds the values, if ``x`` is a graph."),
    "attrs": Argument("str", "An attribute, or two as in ``'group ~ sex'``.", "group"),
    "b1attr": Argument("str", "The attribute of the mode-1 nodes.", "group"),
    "b1levels": Argument("list", "The levels to keep in mode 1."),
    "b2attr": Argument("str", "The attribute of the mode-2 nodes."),
    "b2levels": Argument("list", "The levels to keep in mode 2."),
    "base": Argument("int or list", f"Positions, from 1, to leave out. {_FORM_OF_LEVELS}"),
    "beta": Argument("float", "A power from 0 to 1 on each tie's. Only one power may be below 1."),
    "by": Argument("str", f"Give a statistic for each level of this. {_ATTRIBUTE}"),
    "byb1attr": Argument("str", "Give a statistic for each level of this at the middle node."),
    "byb2attr": Argument("str", "Give a statistic for each level of this at the middle node."),
    "center": Argument("bool", "Take the mean count from each count first."),
    "coef": Argument("float or list", "The values at which the parameters are held."),
    "combine": Argument("{'max', 'sum'}", "How the strengths of a dyad's two-paths are joined."),
    "cutoff": Argument("int", "Accepted as in statnet. It has no effect, as no count is dropped."),
    "d": Argument("int or list of int", "There is a statistic for each value.", [1, 2]),
    "decay": Argument(
        "float",
        "α, at least 0. A count k has the weight e^α (1 − (1 − e^−α)^k), so at α = 0 every "
        "positive count weighs 1. An estimated decay starts here, or else at 0.5.",
        0.25,
    ),
    "diff": Argument("bool", "Give a statistic for each level, in place of their sum."),
    "dir": Argument("{'t-h', 'h-t'}", "Take the tail's value minus the head's, or the reverse."),
    "filter": Argument("terms or str", "Chooses the ties.", "nodematch('group')"),
    "fixed": Argument("bool", "Hold the decay at its value. By default it is estimated.", True),
    "form": Argument(
        "str", "In a valued model, how the counts enter, such as ``'nonzero'``.", "nonzero"
    ),
    "formula": Argument("terms or str", "The terms that it acts on.", "edges"),
    "formulas": Argument(
        "list of terms or str", "Formulas with equally many statistics.", ["edges", "isolates"]
    ),
    "from_": Argument("int or list of int", "The least degree of each range.", 2),
    "homophily": Argument("bool", "Count only the ties within a level of ``by``."),
    "k": Argument("int or list of int", "There is a statistic for each size.", 3),
    "keep": Argument("int or list", f"Positions, from 1, to keep. {_FORM_OF_LEVELS}"),
    "label": Argument("str", "Text for the names of the parameters.", "own"),
    "lag": Argument("int", "How many networks back. The first so many are not modelled."),
    "lambda_": Argument("float", "λ, or the value from which its estimate starts.", 2),
    "levels": Argument(
        "list or bool", f"The levels to keep, or a flag for each. {_NOT_A_POSITION}"
    ),
    "levels2": Argument(
        "int, list or matrix",
        "The combinations of levels to keep: by name, by flag, or by position from 1. A negative "
        "position leaves one out.",
    ),
    "lm": Argument(
        "str",
        "R's model formula in ``n``, the number of nodes, and the graphs' own attributes, such as "
        "``'~log(n)'``. Each coefficient becomes one for each of its columns.",
    ),
    "log0": Argument("float", "What stands for the logarithm of a statistic that is not positive."),
    "mat": Argument("matrix", "A row and a column for each level, sorted.", [[1, 0], [0, 2]]),
    "nodes": Argument("list or bool", "The labels of the nodes to keep, or a flag for each."),
    "offset": Argument("float or str", "A known part of each coefficient, such as ``'~-log(n)'``."),
    "open": Argument("{'()', '(]', '[)', '[]'}", "A round bracket leaves that end out."),
    "pos": Argument("{'(', 'prepend', 'append', 'replace'}", "Where the label goes."),
    "pow": Argument("float", "The power."),
    "rule": Argument("{'weak', 'strong', 'upper', 'lower'}", "When a pair counts as tied."),
    "same": Argument("str", "Count only the pairs within a level of this attribute."),
    "semi": Argument("bool", "Ignore the direction of the ties."),
    "sign_action": Argument(
        "{'identity', 'abs', 'posonly', 'negonly'}",
        "Keep the difference, take its size, or count only positive or only negative ones.",
    ),
    "submodel": Argument("bool", "Accepted as in statnet. It has no effect."),
    "subset": Argument("str, list or bool", "The networks it applies to, such as ``'~n >= 5'``."),
    "threshold": Argument("float", "In a valued model, what the counts are compared with."),
    "to": Argument("int or list of int", "One more than the greatest degree of each range."),
    "twopath": Argument("{'min', 'geomean'}", "The strength of a two-path, from its two counts."),
    "type": Argument(
        "{'OTP', 'ITP', 'OSP', 'ISP', 'RTP'}",
        "In a directed network, which nodes k the pair (i, j) shares. In that order: i→k→j; j→k→i; "
        "i→k and j→k; k→i and k→j; i↔k↔j.",
    ),
    "which": Argument("list or bool", "The parameters to hold: by flag, name or position from 1."),
    "x": Argument("str", "A name in the model's ``covariates``.", "earlier"),
}

_TAKES_NUMBERS = re.compile(r"(abs|small)?diff(cat)?|(node[io]?|b[12])cov(range)?")
_ONE_SIZE = Argument("int", "The number of leaves.", 2)
_TWO_STARS = Argument("list", "The statistics to keep, by flag or by position from 1.")
#: An argument that only one term has needs no entry here, if the term's definition explains it.
_PARTICULAR = Argument("object", "As in the definition above.")

#: Where a term gives an argument a meaning of its own.
_EXCEPTIONS = {
    ("absdiffcat", "levels"): Argument("list or bool", "The differences to keep."),
    ("b1starmix", "k"): _ONE_SIZE,
    ("b1twostar", "levels2"): _TWO_STARS,
    ("b2starmix", "k"): _ONE_SIZE,
    ("b2twostar", "levels2"): _TWO_STARS,
    ("memory", "type"): Argument(
        "{'stability', 'autoregression', 'innovation', 'loss'}", "As in the definition above."
    ),
    ("timecov", "transform"): Argument("str", "An expression in the time, such as ``'t^2'``."),
    ("NodematchFilter", "attrname"): _ARGUMENTS["attr"],
    ("Passthrough", "label"): Argument("bool", "Put ``Passthrough~`` before the names."),
    ("S", "attrs"): Argument("str", "An expression that chooses the nodes.", "~age >= 18"),
    ("smalldiff", "cutoff"): Argument("float", "The largest difference that counts.", 2),
    ("threetrail", "levels"): Argument("list", "The kinds of trail to keep, if directed."),
    ("triadcensus", "levels"): Argument("list", "The types to keep, by name or by number from 0."),
}

_ON_WEIGHTS = (
    "Hunter (2007). Curved exponential family models for social networks. Social Networks 29, "
    "216-230."
)
_ON_OPERATORS = (
    "Krivitsky, Hunter, Morris and Klumb (2023). ergm 4: new features for analyzing "
    "exponential-family random graph models. Journal of Statistical Software 105(6)."
)
_ON_TIME = (
    "Leifeld, Cranmer and Desmarais (2018). Temporal exponential random graph models with btergm. "
    "Journal of Statistical Software 83(6)."
)
_ON_TWO_MODES = (
    "Bomiriya, Kuvelkar, Hunter and Triebel (2023). Modeling homophily in exponential-family "
    "random graph models for bipartite networks. arXiv:2312.05673."
)


def help_for(name: str, term: Builtin, write: Callable[..., Any]) -> str:
    """The numpydoc docstring of ``write``, the function that stands for the term under ``name``."""
    parameters = inspect.signature(write).parameters
    paragraphs = [_filled(term.description)]
    if name != term.name:
        paragraphs.append(f"This is another name for ``{term.name}``.")
    if term.on is not On.ANY:
        paragraphs.append(f"It is for {term.on.value} networks.")
    sections = {
        "Parameters": "\n".join(_entry(term, parameter) for parameter in parameters.values()),
        "Returns": "Formula\n    It joins other terms with ``+``, and prints as statnet's text.",
        "References": _filled(_paper(term, parameters)),
        "Examples": _example(term, write, parameters),
    }
    paragraphs += [f"{key}\n{'-' * len(key)}\n{text}" for key, text in sections.items() if text]
    return "\n\n".join(paragraphs) + "\n"


def _filled(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, _WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def _described(term: Builtin, name: str) -> Argument:
    if name == "attr" and _TAKES_NUMBERS.fullmatch(term.name):
        return _NUMERIC
    return _EXCEPTIONS.get((term.name, name), _ARGUMENTS.get(name, _PARTICULAR))


def _entry(term: Builtin, parameter: inspect.Parameter) -> str:
    kind, meaning, _ = _described(term, parameter.name)
    if parameter.default is None:
        kind += ", optional"
    elif parameter.default is not parameter.empty:
        kind += f", default {parameter.default!r}"
    if parameter.default == -1:
        meaning += f" {_ALL_BUT_FIRST}"
    return f"{parameter.name} : {kind}\n{_filled(meaning, '    ')}"


def _paper(term: Builtin, parameters: Mapping[str, inspect.Parameter]) -> str:
    if "fixed" in parameters:
        return _ON_WEIGHTS
    if term.family.endswith("over_time"):
        return _ON_TIME
    if "alpha" in parameters:
        return _ON_TWO_MODES
    return _ON_OPERATORS if term.family.endswith("operators") else ""


def _example(
    term: Builtin, write: Callable[..., Any], parameters: Mapping[str, inspect.Parameter]
) -> str:
    """A call with the arguments that the term needs, and the text that it stands for."""
    needed = [
        name
        for name, parameter in parameters.items()
        if parameter.default is parameter.empty or name in ("decay", "lambda_", "fixed")
    ]
    values = {name: _described(term, name).example for name in needed}
    call = ", ".join(f"{name}={value!r}" for name, value in values.items())
    lines = [">>> from unnormstat import terms", f">>> terms.{write.__name__}({call})"]
    return "\n".join([*lines, str(write(**values))])
