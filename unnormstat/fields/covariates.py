"""The covariates of sites as columns of numbers, from ``exog=`` or from a formula."""

import ast
import copy
import operator
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, quoted, suggestion
from unnormstat.fields.domains import MAX_VALUES, Domain
from unnormstat.inputs.binary_values import as_numbers
from unnormstat.inputs.design import design_matrix
from unnormstat.inputs.levels import check_levels

MAX_COVARIATES = 500


class Covariates(NamedTuple):
    #: By name, a number for each site.
    columns: dict[str, Array]
    #: Sentences that state each categorical covariate's reference level.
    notes: list[str]


def read_covariates(exog: Any, domain: Domain, taken: list[str]) -> Covariates:
    """The columns of ``exog``, none of which may have a name in ``taken``."""
    covariates = Covariates(columns={}, notes=[])
    if exog is None:
        return covariates
    exog = domain.covariate_table(exog)
    if not isinstance(exog, Mapping | pd.DataFrame):
        raise DataError("exog must map each covariate's name to its values: exog={'name': z}.")
    _check_count(len(exog.keys()), domain)
    for name, given in exog.items():
        what = f"Covariate {name!r}"
        cells, kinds = domain.cells(given, what)
        levels = _levels(cells, kinds, what)
        if levels is None:
            _check_count(len(covariates.columns) + 1, domain)
            columns = {str(name): as_numbers(cells, what)}
            _check_complete(np.isfinite(columns[str(name)]), domain, what)
        else:
            _check_complete(pd.notna(cells), domain, what)
            _check_count(len(covariates.columns) + len(levels) - 1, domain, what)
            factor = pd.Series(pd.Categorical.from_codes(levels.get_indexer(cells), levels))
            indicators = design_matrix({str(name): factor}, factor.index)
            columns = {label: column.to_numpy() for label, column in indicators.items()}
            covariates.notes.append(f"The reference level of {name} is {quoted(levels[:1])}.")
        if clashes := columns.keys() & {*taken, *covariates.columns}:
            raise DataError(
                f"A covariate cannot be called {quoted(clashes)}, which is already a parameter."
            )
        covariates.columns.update(columns)
    return covariates


def _check_count(count: int, domain: Domain, categorical: str | None = None) -> None:
    most = min(MAX_COVARIATES, MAX_VALUES // domain.exists.size)
    if count > most:
        cause = f" {categorical} takes one for each level but its first." if categorical else ""
        raise DataError(f"There are {count} covariates; this field's limit is {most}.{cause}")


def _check_complete(is_known: Array, domain: Domain, what: str) -> None:
    if len(bad := np.flatnonzero(~is_known)):
        raise DataError(
            f"{what} is missing or infinite at {len(bad)} sites, such as "
            f"{domain.label(bad[0])!r}. Fill them in, or exclude them with mask=."
        )


def _levels(cells: Array, kinds: list[Any], what: str) -> pd.Index | None:
    """The levels that occur, in a Categorical's order or else sorted; None for numbers."""
    if any(isinstance(kind, pd.CategoricalDtype) for kind in kinds):
        levels = pd.Categorical(cells).categories
        # Each column of a lattice's table may have its own categories; the fullest set the order.
        orders = [kind.categories for kind in kinds if isinstance(kind, pd.CategoricalDtype)]
        if levels.isin(order := max(orders, key=len)).all():
            levels = order[order.isin(levels)]
    elif pd.api.types.infer_dtype(cells[pd.notna(cells)]) == "string":
        levels = pd.Categorical(cells.astype(object)).categories
        if pd.to_numeric(levels, errors="coerce").notna().mean() > 0.5:
            raise DataError(
                f"{what} holds numbers written as text: {quoted(levels, 4)}. Convert them with "
                "pandas.to_numeric or, if they name levels, with astype('category')."
            )
    else:
        return None
    check_levels(levels, what, is_stated=any(isinstance(k, pd.CategoricalDtype) for k in kinds))
    if len(levels) == 1:
        raise DataError(f"{what} has the one level {quoted(levels)} at every site. Leave it out.")
    return levels


# A formula such as y ~ x + C(z) on a table of sites: its response and its design matrix.
#
# formulaic parses the text, but the factors are evaluated here, so that nothing is run as Python.


_MAX_CHARACTERS = 20_000
# Of a covariate's standard deviation: the step of the differences that stand for derivatives.
_STEP = 1e-5


# The values of a formula's factors, such as ``log(depth)``, worked out without ``eval``.


_ARITHMETIC = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide}
_ARITHMETIC |= {ast.Pow: np.power, ast.Mod: np.mod, ast.BitAnd: np.minimum, ast.BitOr: np.maximum}
_COMPARISONS = {ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt}
_COMPARISONS |= {ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_ELEMENTWISE = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "square")
_BASES = ("poly", "bs", "cr", "cc")
#: formulaic's own. They remember the fitted data's centre or knots, for predictions.
_STATEFUL = ("center", "scale", "standardize", *_BASES)
_FUNCTIONS = ("C", "I", "Q", "Treatment", *_ELEMENTWISE, *_STATEFUL)
_MAX_COLUMNS = 50


class Treatment(NamedTuple):
    reference: Any = None


class Source(NamedTuple):
    """What a table is made from."""

    #: How a message says that it lacks a name.
    lacks: str = "The table has no column"
    #: Factors that are columns though they are written as calls, such as ``star(2)``.
    computed: frozenset[str] = frozenset()
    #: What else a misspelt name may have been meant for.
    others: tuple[str, ...] = ()


_A_TABLE = Source()


@dataclass
class Evaluator:
    """Walks the syntax tree of a factor, and knows only the operations listed here."""

    table: pd.DataFrame
    #: By the text of a call, what it learnt from the first table that it saw.
    states: dict[str, Any]
    source: Source
    #: The columns that have been read.
    used: list[str] = field(default_factory=list)

    def factor(self, text: str, *, is_name: bool) -> Any:
        if is_name or text in self.source.computed:
            return self._column(text)
        try:
            with np.errstate(all="ignore"):
                return self._value(_tree(text))
        except (DataError, FormulaError):
            raise
        except (TypeError, ValueError, ArithmeticError, RuntimeError, LookupError) as error:
            raise FormulaError(f"{text} cannot be worked out: {error}") from None

    def categorical(self, key: str, values: Any, contrast: Any = None, levels: Any = None) -> Any:
        """The levels that occur, with the reference first."""
        values = pd.Series(values, self.table.index)
        if key not in self.states:
            found = list(pd.Categorical(values).remove_unused_categories().categories)
            check_levels(found, key, is_stated=levels is not None or values.dtype == "category")
            order = found if levels is None else [level for level in levels if level in found]
            reference = None if contrast is None else contrast.reference
            if reference is not None and reference not in order:
                raise FormulaError(f"{key} has no level {reference!r}, only {quoted(order)}.")
            self.states[key] = sorted(order, key=lambda level: level != reference)
        known = self.states[key]
        if len(unknown := values[values.notna() & ~values.isin(known)].unique()):
            raise DataError(f"{key} holds {quoted(unknown)}, but its levels are {quoted(known)}.")
        return values.astype(object).astype(pd.CategoricalDtype(known))

    def _column(self, name: str) -> pd.Series:
        if name not in self.table:
            known = dict.fromkeys([*self.table, *self.source.others])
            raise FormulaError(f"{self.source.lacks} {name!r}. {suggestion(name, known)}")
        self.used.append(name)
        return self.table[name]

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._column(name)
            case ast.List(items) | ast.Tuple(items):
                return [self._value(item) for item in items]
            case ast.UnaryOp(ast.USub(), operand):
                return -self._numbers(operand)
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                return _ARITHMETIC[type(sign)](self._numbers(left), self._numbers(right))
            case ast.Compare(left, [sign], [right]) if type(sign) in _COMPARISONS:
                a, b = self._value(left), self._value(right)
                truth = pd.Series(_COMPARISONS[type(sign)](a, b), self.table.index)
                return np.where(pd.isna(a) | pd.isna(b), np.nan, truth.fillna(False).astype(float))
            case ast.Call():
                return self._call(node)
        raise FormulaError(
            f"A formula cannot hold {ast.unparse(node)}. It takes columns, numbers, + - * / **, "
            "comparisons and a few functions. Put anything else in a column of the table."
        )

    def _numbers(self, node: ast.expr) -> Any:
        value = self._value(node)
        if isinstance(value, pd.Series):
            return value.to_numpy(float, na_value=np.nan)
        return np.asarray(value, float)[()]

    def _call(self, node: ast.Call) -> Any:
        name = ast.unparse(node.func).removeprefix("np.").replace("contr.treatment", "Treatment")
        if name not in _FUNCTIONS:
            hint = suggestion(name, _FUNCTIONS + self.source.others)
            raise FormulaError(
                f"A formula cannot call {name}. {hint} Put anything else in a column of the table."
            )
        if name in _ELEMENTWISE:
            (argument,) = node.args
            return getattr(np, name)(self._numbers(argument))
        values = [self._value(argument) for argument in node.args]
        options = {str(keyword.arg): self._value(keyword.value) for keyword in node.keywords}
        if name == "Treatment":
            return Treatment(*values, *options.values())
        if name == "C":
            if not all(isinstance(value, Treatment) for value in values[1:2]):
                raise FormulaError("The only contrast is Treatment(reference).")
            return self.categorical(ast.unparse(node), *values, **options)
        if name in ("I", "Q"):
            (value,) = values
            return value if name == "I" else self._column(value)
        from formulaic.transforms import TRANSFORMS

        sizes = [*values[1:2], options.get("df"), options.get("degree")]
        is_wide = any(isinstance(size, int | float) and size > _MAX_COLUMNS for size in sizes)
        if is_wide and name in _BASES:
            raise FormulaError(f"{ast.unparse(node)} may have at most {_MAX_COLUMNS} columns.")
        state = self.states.setdefault(ast.unparse(node), {})
        transform: Any = TRANSFORMS[name]
        return transform(self._numbers(node.args[0]), *values[1:], **options, _state=state)


def _tree(text: str) -> ast.expr:
    return ast.parse(re.sub(r"`([^`]*)`", lambda name: f"Q({name[1]!r})", text), mode="eval").body


# The formula itself.


class SiteFormula:
    """It keeps the levels, centres and knots of the table that it was made with."""

    def __init__(
        self, text: str, table: pd.DataFrame, kept: list[Any], source: Source = _A_TABLE
    ) -> None:
        self.text, self._states, self._source = text, dict[str, Any](), source
        self._response, self._terms = parse_formula(text)
        #: The factors of each term but the intercept.
        self.terms = [[factor.expr for factor in term.factors] for term in self._terms]
        self._distinct = list(dict.fromkeys(f for term in self._terms for f in term.factors))
        evaluator = Evaluator(table, self._states, source)
        _evaluated(self._response, evaluator)
        #: The columns that the response reads.
        self.outcomes = set(evaluator.used)
        evaluator = Evaluator(table, self._states, source)
        self._names = list(self._coded(self._factors(evaluator), table.index))
        if shared := self.outcomes & set(evaluator.used):
            raise FormulaError(f"{quoted(shared)} is on both sides of the formula.")
        read = {*self.outcomes, *evaluator.used, *kept}
        #: The columns that it reads, and those that it was asked to keep.
        self.table = table[[name for name in table if name in read]].copy()

    def _evaluator(self, table: pd.DataFrame) -> Evaluator:
        """One that cannot change what was learnt from the first table."""
        return Evaluator(table, copy.deepcopy(self._states), self._source)

    def response(self, table: pd.DataFrame) -> pd.Series:
        """NaN throughout if the table lacks it."""
        if not self.outcomes <= set(table):
            return pd.Series(np.nan, table.index)
        return pd.Series(_evaluated(self._response, self._evaluator(table)), table.index)

    def with_response(self, values: pd.Series) -> pd.DataFrame | None:
        """The first table with these values as its response, unless that is an expression."""
        if (name := self._response.expr) not in self.outcomes:
            return None
        kind = self.table[name].dtype
        return self.table.assign(**{name: values.astype(kind) if kind == "category" else values})

    def design(self, table: pd.DataFrame) -> pd.DataFrame:
        """A column for each coefficient but the intercept."""
        design = self._coded(self._factors(self._evaluator(table)), table.index)
        if odd := [name for name in self._names if name not in design]:
            raise DataError(f"{quoted(odd, 3)} came from numbers in the fit, but now from levels.")
        return design

    def notes(self) -> list[str]:
        references = [
            f"The reference level of {name} is {quoted(values.cat.categories[:1])}."
            for name, values in self._factors(self._evaluator(self.table)).items()
            if _is_categorical(values)
        ]
        return [f"Formula: {self.text}", *references]

    def _factors(self, evaluator: Evaluator) -> dict[str, Any]:
        table, found = evaluator.table, {}
        for factor in self._distinct:
            first = len(evaluator.used)
            values = _evaluated(factor, evaluator)
            for name in evaluator.used[first:]:
                _check_known(table[name].notna(), name, table.index)
            found[factor.expr] = _typed(factor.expr, values, evaluator)
        return found

    def _coded(self, factors: dict[str, Any], index: pd.Index) -> pd.DataFrame:
        widths = {name: _width(values) for name, values in factors.items()}
        count = sum(np.prod([widths[f.expr] for f in term.factors]) for term in self._terms)
        if count > MAX_COVARIATES:
            raise DataError(
                f"The formula has about {count:,.0f} columns, and the limit is {MAX_COVARIATES}. "
                "A categorical covariate takes one for each level but its first."
            )
        design = design_matrix(factors, index, self.terms)
        for name, values in design.items():
            _check_known(np.isfinite(values), name, index)
        return design

    def directions(self) -> Iterator[tuple[str, Array]]:
        """How the design moves with each covariate, through all the terms that it enters.

        A number moves by one unit. A level, or a factor of 0 and 1, moves from the reference.
        """
        factors, done = self._factors(self._evaluator(self.table)), set()
        smooth = {f: self._numbers_in(f) for f in self._distinct if _is_smooth(factors[f.expr])}

        def design(changed: dict[str, Any]) -> Array:
            return self._coded(factors | changed, self.table.index).to_numpy()

        for factor in self._distinct:
            name, values = factor.expr, factors[factor.expr]
            if _is_categorical(values):
                reference, *levels = values.cat.categories
                base = design({name: pd.Series(reference, values.index, values.dtype)})
                for level in levels:
                    moved = design({name: pd.Series(level, values.index, values.dtype)})
                    yield f"{name}[T.{level}]", moved - base
            elif factor not in smooth:
                yield name, design({name: 0 * values + 1}) - design({name: 0 * values})
            for column in (column for column in smooth.get(factor, []) if column not in done):
                done.add(column)
                x, own = (
                    self.table[column].to_numpy(float),
                    [f for f in smooth if column in smooth[f]],
                )
                # Within the data's range, beyond which a spline is not defined.
                low, high = (np.clip(x + s * _STEP * x.std(), x.min(), x.max()) for s in (-1, 1))
                rise = design(self._at(column, high, own)) - design(self._at(column, low, own))
                yield column, rise / (high - low)[:, None]

    def _numbers_in(self, factor: Any) -> list[str]:
        """The numeric columns that a factor reads, other than constant ones."""
        evaluator = self._evaluator(self.table)
        _evaluated(factor, evaluator)
        columns = self.table[list(dict.fromkeys(evaluator.used))]
        return [name for name, x in columns.items() if x.dtype.kind in "iuf" and x.nunique() > 1]

    def _at(self, column: str, x: Array, factors: list[Any]) -> dict[str, Any]:
        evaluator = self._evaluator(self.table.assign(**{column: x}))
        return {f.expr: _typed(f.expr, _evaluated(f, evaluator), evaluator) for f in factors}


def parse_formula(text: Any) -> tuple[Any, list[Any]]:
    """The response's factor, and the terms other than the intercept."""
    from formulaic import Formula

    if not isinstance(text, str) or len(text) > _MAX_CHARACTERS:
        raise FormulaError(f"The formula must be text, of at most {_MAX_CHARACTERS:,} characters.")
    # Each product of terms doubles their number.
    if re.search(r"\)\s*(\*\*|\^)\s*([5-9]|\d\d)|(\*[^*+]+){12}", text):
        raise FormulaError(
            "The formula multiplies out to too many terms. List those that you want."
        )
    try:
        formula: Any = Formula(text)
        (response,), terms = [term.factors for term in formula.lhs], list(formula.rhs)
        (response,) = response
        is_constant = [[f.eval_method.value == "literal" for f in term.factors] for term in terms]
    except (AttributeError, ValueError, TypeError):
        raise FormulaError(f"{text!r} must be one response, a tilde, and then terms.") from None
    except Exception as error:  # formulaic's own, and those of Python's parser
        raise FormulaError(
            f"The formula cannot be read: {_uncoloured(error)}\n"
            "A column whose name is not one word goes in backticks, as in `soil depth`."
        ) from None
    if not terms or str(terms[0]) != "1" or any(map(any, is_constant[1:])):
        raise FormulaError(
            "The intercept is alpha, or an ALAAM's density, and every model has it. Remove the "
            "number."
        )
    return response, terms[1:]


def _uncoloured(error: Exception) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", str(error))


def _evaluated(factor: Any, evaluator: Evaluator) -> Any:
    return evaluator.factor(factor.expr, is_name=factor.eval_method.value != "python")


def _is_categorical(values: Any) -> bool:
    return isinstance(getattr(values, "dtype", None), pd.CategoricalDtype)


def _is_smooth(values: Any) -> bool:
    is_indicator = isinstance(values, pd.Series) and values.isin([0, 1]).all()
    return not (is_indicator or _is_categorical(values))


def _width(values: Any) -> float:
    if _is_categorical(values):
        return len(values.cat.categories) - 1.0
    return float(len(values) if isinstance(values, dict) else np.prod(np.shape(values)[1:]))


def _typed(name: str, values: Any, evaluator: Evaluator) -> Any:
    """Floats or a Categorical, numbered from 0; or the several columns of a basis, as they are."""
    if isinstance(values, dict) or np.ndim(values) == 2:
        return values
    values = pd.Series(np.asarray(values) if not isinstance(values, pd.Series) else values)
    if len(values) != len(evaluator.table):
        raise FormulaError(f"{name} does not have a value for each site.")
    values = values.infer_objects().set_axis(evaluator.table.index)
    if values.dtype.kind in "biuf" and not isinstance(evaluator.states.get(name), list):
        return values.astype(float).reset_index(drop=True)
    if not _is_categorical(values) and pd.to_numeric(values, errors="coerce").notna().mean() > 0.5:
        raise DataError(
            f"{name} holds {values.dtype} such as {quoted(values.unique(), 3)}. Convert them with "
            f"pandas.to_numeric or, if they name levels, write C({name})."
        )
    levels = evaluator.categorical(name, values).reset_index(drop=True)
    if len(levels.cat.categories) < 2:
        raise DataError(f"{name} has the one level {quoted(levels.cat.categories)}. Leave it out.")
    return levels


def _check_known(is_known: Any, name: Any, index: pd.Index) -> None:
    if len(unknown := index[~np.asarray(is_known)]):
        raise DataError(
            f"{name} is missing or infinite at {len(unknown)} sites, in rows {quoted(unknown, 4)}. "
            "Fill them in, or drop those rows."
        )
