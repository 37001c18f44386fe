"""The values of a formula's factors, such as ``log(depth)``, worked out without ``eval``."""

import ast
import operator
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unnormstat.core.errors import DataError, FormulaError, quoted, suggestion
from unnormstat.inputs.levels import check_levels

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


@dataclass
class Evaluator:
    """Walks the syntax tree of a factor, and knows only the operations listed here."""

    table: pd.DataFrame
    #: By the text of a call, what it learnt from the first table that it saw.
    states: dict[str, Any]
    #: The columns that have been read.
    used: list[str] = field(default_factory=list)

    def factor(self, text: str, *, is_name: bool) -> Any:
        if is_name:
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
            raise FormulaError(f"The table has no column {name!r}. {suggestion(name, self.table)}")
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
            raise FormulaError(
                f"A formula cannot call {name}. {suggestion(name, _FUNCTIONS)} Put anything else "
                "in a column of the table."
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
