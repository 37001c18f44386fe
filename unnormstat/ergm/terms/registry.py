"""How a function becomes a term: its names, and the networks that it suits."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from typing import Any, TypeVar

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.terms.base import require_directed, require_two_modes

Builder = TypeVar("Builder", bound=Callable[..., Any])


class On(Enum):
    """The networks that a term suits. A two-mode network is also undirected."""

    ANY = "any"
    UNDIRECTED = "undirected"
    DIRECTED = "directed"
    TWO_MODE = "two-mode"


@dataclass(frozen=True)
class Ends:
    """Which ends of a tie a variant of a term looks at, as idegree looks at heads."""

    prefix: str
    tail: bool
    head: bool
    on: On
    #: Words for the term's description.
    node: str
    degree: str
    end: str

    @property
    def stem(self) -> str:
        """How the name of a term on attributes starts, as in nodeicov or b1cov."""
        return self.prefix if self.on is On.TWO_MODE else f"node{self.prefix}"

    def nodes(self, scope: Scope) -> Array:
        """Marks the nodes that can be at these ends."""
        if self.on is On.TWO_MODE:
            return scope.is_second == self.head
        return np.ones(scope.n, bool)


BOTH = Ends("", True, True, On.UNDIRECTED, "node", "degree", "end")
EITHER = replace(BOTH, on=On.ANY)
HEADS = Ends("i", False, True, On.DIRECTED, "node", "in-degree", "receiving end")
TAILS = Ends("o", True, False, On.DIRECTED, "node", "out-degree", "sending end")
FIRST = Ends("b1", True, False, On.TWO_MODE, "mode-1 node", "degree", "mode-1 end")
SECOND = Ends("b2", False, True, On.TWO_MODE, "mode-2 node", "degree", "mode-2 end")


@dataclass(frozen=True)
class Builtin:
    """A term under one of statnet's names. Call it with a scope and its arguments."""

    name: str
    build: Callable[..., Any]
    description: str
    #: The module that defines it, which is its family in the reference.
    family: str
    on: On
    #: What to use on a network that it does not suit.
    instead: str = ""

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.build)

    def __call__(self, scope: Scope, **arguments: Any) -> Any:
        if self.on is On.TWO_MODE:
            require_two_modes(scope)
        if self.on in (On.DIRECTED, On.UNDIRECTED):
            require_directed(scope, self.on is On.DIRECTED, self.instead)
        return self.build(scope, **arguments)


REGISTERED: dict[str, Builtin] = {}
#: These return an ``Operation``.
REGISTERED_OPERATORS: dict[str, Builtin] = {}
#: The terms and operators of valued models.
REGISTERED_FOR_COUNTS: dict[str, Builtin] = {}


def for_counts(*names: str) -> Callable[[Builder], Builder]:
    """Register a term of valued models. One that has several names is told which was used."""

    def register(build: Builder) -> Builder:
        for name in names:
            own = partial(build, name) if len(names) > 1 else build
            REGISTERED_FOR_COUNTS[name] = Builtin(
                name, own, _summary(build), build.__module__, On.ANY
            )
        return build

    return register


def operator(name: str, takes_counts: bool = False) -> Callable[[Builder], Builder]:
    """Register an operator under statnet's name for it."""

    def register(build: Builder) -> Builder:
        REGISTERED_OPERATORS[name] = Builtin(name, build, _summary(build), build.__module__, On.ANY)
        if takes_counts:
            REGISTERED_FOR_COUNTS[name] = REGISTERED_OPERATORS[name]
        return build

    return register


def term(*aliases: str, on: On = On.ANY, instead: str = "") -> Callable[[Builder], Builder]:
    """Register a term under its function's name, and any other names that statnet has for it."""

    def register(build: Builder) -> Builder:
        entry = Builtin(build.__name__, build, _summary(build), build.__module__, on, instead)
        REGISTERED.update(dict.fromkeys((entry.name, *aliases), entry))
        return build

    return register


def variants(pattern: str, *all_ends: Ends, **named: Ends) -> Callable[[Builder], Builder]:
    """Register a function of ``Ends`` once for each, with its prefix in the name's ``{}``."""
    names = {pattern.format(ends.prefix): ends for ends in all_ends} | named

    def register(build: Builder) -> Builder:
        for name, ends in names.items():
            other = On.UNDIRECTED if ends.on is On.DIRECTED else On.DIRECTED
            instead = " or ".join(k for k, e in names.items() if e.on in (other, On.ANY))
            words = _summary(build).format(**vars(ends))
            REGISTERED[name] = Builtin(
                name, partial(build, ends), words, build.__module__, ends.on, instead
            )
        return build

    return register


def _summary(build: Callable[..., Any]) -> str:
    return " ".join(str(build.__doc__).split())
