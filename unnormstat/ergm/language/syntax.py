"""Reads the text of a formula into a tree, by R's rules of precedence. Nothing is evaluated."""

import inspect
import re
from dataclasses import dataclass, replace
from typing import Any, SupportsFloat, TypeVar

import numpy as np

from unnormstat.core.errors import FormulaError, quoted, suggestion

Fault = TypeVar("Fault", bound=Exception)

MAX_LENGTH = 20_000
MAX_DEPTH = 50

_TOKEN = re.compile(
    r"""\s*(?:\#[^\n]*\s*)*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
      | (?P<name>(?:[^\W\d]|\.)[\w.$]*|`[^`]+`)
      | (?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
      | (?P<symbol>%in%|%[/>]?%|\|>|\*\*|[=!<>]=|[-+*/^:~(),=<>!&|\[\]{}\\])
      | (?P<end>\Z)
      | (?P<stray>\S))""",
    re.VERBOSE | re.DOTALL,
)
_BINARY = {"~": 1, "|": 2, "&": 3, "+": 6, "-": 6, "*": 7, "/": 7, ":": 9, "^": 11, "**": 11}
_BINARY |= dict.fromkeys(("%in%", "%%", "%/%", "%>%", "|>"), 8)
_COMPARISONS = ("==", "!=", "<", ">", "<=", ">=")
_BINARY |= dict.fromkeys(_COMPARISONS, 5)
_UNARY = {"~": 1, "!": 4, "-": 10, "+": 10}
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,4})\}|u([0-9a-fA-F]{1,4})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r"} | {mark: mark for mark in "\\'\"` "}


@dataclass(frozen=True)
class Node:
    """``kind`` is number, text, name, call, unary, binary or function; or attribute, for a name
    that is never a constant; or variable, for a name whose value the user has ``given``.

    ``value`` is the literal, name or operator. A call's ``keywords`` run beside its ``parts``,
    with None for a positional argument. A chain of ``+`` is one node with many parts.
    """

    kind: str
    value: str
    source: str
    start: int
    stop: int
    parts: tuple["Node", ...] = ()
    keywords: tuple[str | None, ...] = ()
    given: Any = None

    @property
    def text(self) -> str:
        return self.source[self.start : self.stop]

    @property
    def compact(self) -> str:
        """The text as statnet puts it in a name: with no spaces, as R prints it."""
        return "".join(map(_as_r_prints, _Parser(self.text).tokens))

    @property
    def spaced(self) -> str:
        """The text with the spaces that R gives it in a column of a design matrix."""
        text, follows_value = "", False
        for token in _Parser(self.text).tokens:
            word, is_symbol = _as_r_prints(token), token.kind == "symbol"
            if is_symbol and word == ",":
                word = ", "
            elif is_symbol and follows_value and word not in ("(", ")", "^", ":", "/"):
                word = f" {word} "
            text, follows_value = text + word, not is_symbol or word == ")"
        return text

    def descendants(self) -> list["Node"]:
        """This node, and all those inside it."""
        return [self, *(node for part in self.parts for node in part.descendants())]

    def is_a(self, kind: str, *values: str) -> bool:
        return self.kind == kind and (not values or self.value in values)

    def pointing(self, message: str) -> str:
        """The message, followed by the formula with this part underlined."""
        first = max(0, self.start - 40)
        shown = re.sub(r"\s", " ", self.source[first : first + 100])
        marks = "^" * max(1, min(self.stop, first + 100) - self.start)
        return f"{message}\n    {shown}\n    {' ' * (self.start - first)}{marks}"

    def error(self, message: str) -> FormulaError:
        return self.blamed(FormulaError(message))

    def blamed(self, error: Fault, opening: str = "") -> Fault:
        """The error, pointing at this part unless it points at one already."""
        if hasattr(error, "node"):
            return error
        pointed = type(error)(self.pointing(f"{opening}{error}"))
        vars(pointed)["node"] = self
        return pointed


def number_text(value: SupportsFloat) -> str:
    """A number as R prints it: to 15 digits, with an exponent only where that is shorter."""
    if np.isinf(rounded := float(f"{float(value):.15g}") + 0.0):
        return "Inf" if rounded > 0 else "-Inf"
    plain = np.format_float_positional(rounded, trim="-")
    return min(plain, np.format_float_scientific(rounded, trim="-"), key=len)


def r_text(value: Any) -> str:
    """A value as R prints it inside a statistic's name."""
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    return number_text(value) if isinstance(value, float | np.floating) else str(value)


def _as_r_prints(token: Node) -> str:
    if token.kind == "text":
        return f'"{token.value[1:-1]}"'
    if token.kind == "number" and not token.value.endswith("L"):
        return number_text(float(token.value))
    return "^" if token.value == "**" else token.value


def parse(source: str) -> Node:
    if len(source) > MAX_LENGTH:
        raise FormulaError(
            f"The formula has {len(source):,} characters; the limit is {MAX_LENGTH:,}."
        )
    parser = _Parser(source)
    tree = parser.expression(0, 0)
    if parser.next.kind != "end":
        raise parser.next.error(f"Unexpected {parser.next.text!r}. Join terms with '+'.")
    return tree


def right_side(tree: Node) -> Node:
    """Without R's leading ``~``, or ``network ~``."""
    is_tilde = tree.is_a("unary", "~") or (
        tree.is_a("binary", "~") and tree.parts[0].kind == "name"
    )
    return tree.parts[-1] if is_tilde else tree


def _unescaped(token: Node) -> str:
    def meaning(match: re.Match[str]) -> str:
        if match[3] is None:
            return chr(int(match[1] or match[2], 16))
        if match[3] not in _ESCAPED:
            raise token.error(f"{match[0]} has no meaning here. Write a backslash itself twice.")
        return _ESCAPED[match[3]]

    return _ESCAPE.sub(meaning, token.value[1:-1])


def _piped(pipe: Node) -> Node:
    """``a %>% f(b)`` as ``f(a, b)``."""
    first, call = pipe.parts
    if call.kind != "call":
        raise call.error(f"{pipe.value} must be followed by a call.")
    parts, keywords = (first, *call.parts), (None, *call.keywords)
    return replace(call, start=pipe.start, parts=parts, keywords=keywords)


class _Parser:
    def __init__(self, source: str) -> None:
        self.source, self.position = source, 0
        self.tokens: list[Node] = []
        while not self.tokens or self.tokens[-1].kind != "end":
            match = _TOKEN.match(source, self.tokens[-1].stop if self.tokens else 0)
            assert match is not None
            kind = str(match.lastgroup)
            token = Node(kind, match[kind], source, *match.span(kind))
            if kind == "stray":
                is_quote = token.value in "'\"`"
                raise token.error(
                    "This quote is never closed." if is_quote else "Unexpected character."
                )
            self.tokens.append(token)

    @property
    def next(self) -> Node:
        return self.tokens[self.position]

    def take(self) -> Node:
        token = self.next
        if token.kind != "end":
            self.position += 1
        return token

    def node(self, kind: str, value: str, first: Node, *parts: Node) -> Node:
        return Node(
            kind, value, self.source, first.start, self.tokens[self.position - 1].stop, parts
        )

    def expression(self, binding: int, depth: int) -> Node:
        """Read for as long as the operators bind tighter than ``binding``."""
        first, left = self.next, self.operand(depth)
        while self.next.is_a("symbol", "[") and left.kind in ("name", "call"):
            left, depth = self.indexed(left, depth), depth + 1
        while self.next.kind == "symbol" and _BINARY.get(self.next.value, 0) > binding:
            operator = self.take().value.replace("**", "^")
            # Powers group from the right.
            strength = _BINARY[operator] - 1 if operator == "^" else _BINARY[operator]
            right = self.expression(strength, depth + 1)
            if operator in _COMPARISONS and self.next.is_a("symbol", *_COMPARISONS):
                raise self.next.error("Comparisons cannot be chained. Join them with '&'.")
            if operator == "+" and left.is_a("binary", "+"):
                left = self.node("binary", operator, first, *left.parts, right)
                continue
            left = self.node("binary", operator, first, left, right)
            if operator in ("%>%", "|>"):
                left = _piped(left)
            depth += 1
        return left

    def operand(self, depth: int) -> Node:
        token = self.take()
        if depth > MAX_DEPTH:
            raise token.error(f"The formula is nested more than {MAX_DEPTH} deep.")
        if token.kind == "number":
            return self.node("number", token.value.removesuffix("L"), token)
        if token.kind == "text":
            return self.node("text", _unescaped(token), token)
        if token.text in ("function", "\\") and self.next.is_a("symbol", "("):
            return self.function(token, depth)
        if token.kind == "name":
            if self.next.is_a("symbol", "("):
                return self.call(token.value.strip("`"), token, self.take(), depth)
            return self.node("name", token.value.strip("`"), token)
        if token.is_a("symbol", "["):
            return self.call("c", token, token, depth)
        if token.is_a("symbol", "(", "{"):
            inner = self.expression(0, depth + 1)
            return replace(inner, start=token.start, stop=self.close(token).stop)
        if token.is_a("symbol", *_UNARY):
            return self.node(
                "unary", token.value, token, self.expression(_UNARY[token.value], depth + 1)
            )
        found = "the formula ends" if token.kind == "end" else f"there is {token.text!r}"
        raise token.error(f"A term or value is expected here, but {found}.")

    def call(self, name: str, first: Node, opening: Node, depth: int) -> Node:
        parts, keywords = [], []
        while not self.next.is_a("symbol", ")", "]") and self.next.kind != "end":
            is_named = self.next.kind == "name" and self.tokens[self.position + 1].is_a(
                "symbol", "="
            )
            keywords.append(self.next.value if is_named else None)
            if is_named:
                self.position += 2
            parts.append(self.expression(0, depth + 1))
            if not self.next.is_a("symbol", ","):
                break
            self.take()
        stop = self.close(opening).stop
        return Node("call", name, self.source, first.start, stop, tuple(parts), tuple(keywords))

    def indexed(self, vector: Node, depth: int) -> Node:
        """``x[k]``, or ``x[[k]]``, whose inner brackets are read as a list."""
        opening = self.take()
        index = self.expression(0, depth + 1)
        self.close(opening)
        return self.node("binary", "[", vector, vector, index)

    def function(self, first: Node, depth: int) -> Node:
        """R's ``function(t) body``, with the argument's name as its value."""
        opening, argument = self.take(), self.take()
        if argument.kind != "name" or not self.next.is_a("symbol", ")"):
            raise argument.error("A function takes one argument here, as in function(t) t^2.")
        self.close(opening)
        body = self.expression(0, depth + 1)
        if body.is_a("call", "return") and len(body.parts) == 1:
            body = body.parts[0]
        return self.node("function", argument.value, first, body)

    def close(self, opening: Node) -> Node:
        closing = {"(": ")", "[": "]", "{": "}"}[opening.value]
        if self.next.kind == "end":
            raise opening.error(f"This {opening.value!r} is never closed.")
        if not self.next.is_a("symbol", closing):
            raise self.next.error(f"Expected ',' or {closing!r} here.")
        return self.take()


# Matches the arguments of a call in a formula to those of the function that builds it.


_NEWER = {"alpha": "decay", "attrname": "attr", "b1attrname": "b1attr", "b2attrname": "b2attr"}


def r_name(name: str) -> str:
    """R's dotted argument names have underscores in Python, and so do Python's reserved words."""
    return name.rstrip("_").replace("_", ".")


def _completed(node: Node, keyword: str, valid: list[str]) -> str:
    key = r_name(keyword)
    fitting = [key] if key in valid else [name for name in valid if name.startswith(key)]
    if not fitting and (newer := _NEWER.get(key)) in valid:
        raise node.error(f"{key}= is an older name of statnet's. Write {newer}= in its place.")
    if not fitting:
        raise node.error(f"{node.value} has no argument {keyword!r}. {suggestion(key, valid)}")
    if len(fitting) > 1:
        raise node.error(f"{keyword!r} could be short for any of {quoted(fitting)}.")
    return fitting[0]


def matched(node: Node, parameters: list[inspect.Parameter]) -> dict[str, Node]:
    """The call's arguments by parameter: first those with names, then the rest in order.

    As in R, a name may be cut short for as long as it fits only one parameter.
    """
    valid = {r_name(parameter.name): parameter.name for parameter in parameters}
    arguments = {}
    for keyword, part in zip(node.keywords, node.parts, strict=True):
        if keyword is not None:
            key = _completed(node, keyword, list(valid))
            if valid[key] in arguments:
                raise part.error(f"{keyword!r} is given twice.")
            arguments[valid[key]] = part
    unfilled = [parameter for parameter in parameters if parameter.name not in arguments]
    for keyword, part in zip(node.keywords, node.parts, strict=True):
        if keyword is None:
            if not unfilled or unfilled[0].kind == inspect.Parameter.KEYWORD_ONLY:
                raise part.error(f"{node.value} takes no further argument without a name.")
            arguments[unfilled.pop(0).name] = part
    if absent := [r_name(p.name) for p in unfilled if p.default is inspect.Parameter.empty]:
        raise node.error(f"{node.value} needs the argument {quoted(absent)}.")
    return arguments
