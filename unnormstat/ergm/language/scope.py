"""What a term sees when it is bound, and what binding leaves on record."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError
from unnormstat.ergm.graph.network import Network, NodeSet
from unnormstat.ergm.language.syntax import Node

T = TypeVar("T")


class Basis:
    """What a formula took from the data that it was first bound to.

    A coefficient goes with a coding: these levels in this order, this mean, these break points. To
    mean the same on held-out networks or in a forecast, the formula must be bound with that coding.
    """

    def __init__(self, fitted: "Basis | None" = None) -> None:
        """With ``fitted``, this is for other data, and gives back what that one recorded."""
        self.is_for_new_data = fitted is not None
        #: The names that were looked up among the graphs' attributes and the covariates.
        self.consulted: set[str] = set() if fitted is None else fitted.consulted
        self._recorded: dict[Hashable, list[Any]] = {} if fitted is None else fitted._recorded
        self._n_used: dict[Hashable, int] = defaultdict(int)

    def as_fitted(self, what: Hashable, value: T) -> T:
        """``value`` itself; or for new data, what stood at this point in the fitted model."""
        if not self.is_for_new_data:
            self._recorded.setdefault(what, []).append(value)
            return value
        turn, recorded = self._n_used[what], self._recorded.get(what, [])
        if turn == len(recorded):
            raise DataError("These networks cannot be coded as the fitted ones were.")
        self._n_used[what] += 1
        found: T = recorded[turn]
        return found


class Dialect:
    """Where readings of a formula have differed. Each method is given today's, which is R's."""

    #: Whether ``mm`` looks for the levels that it is given on both its sides together.
    pools_levels_of_mm = True

    def level_order(self, name: str, levels: list[Any], stated: Mapping[Any, int]) -> list[Any]:
        return levels

    def pool(self, tree: Node, nodes: Array, pool: Array) -> Array:
        """The nodes on which an expression is computed, to give its values at ``nodes``."""
        return pool

    def expression(self, tree: Node) -> Node:
        return tree

    def side_of_mm(self, side: Any, name: str) -> Any:
        return name

    def levels_beside_base(self, levels: Any, base: Any) -> Any:
        return levels

    def constraint(self, call: Node) -> Node:
        return call

    def notes(self) -> list[str] | None:
        """What would be read otherwise today. None for today's reading itself."""
        return None


@dataclass(frozen=True)
class BindingLog:
    #: Sentences for the summary, such as a reference level.
    notes: list[str] = field(default_factory=list)
    basis: Basis = field(default_factory=Basis)
    dialect: Dialect = field(default_factory=Dialect)

    def sentences(self) -> list[str]:
        return [*_reconciled(self.notes), *(self.dialect.notes() or ())]


@dataclass(frozen=True, eq=False)
class Scope(NodeSet):
    """A network, or the view of it that an operator shows to its terms."""

    root: Network
    log: BindingLog
    #: The root's number for each node, or None for all of them in their own order.
    index: Array | None
    is_directed: bool
    n_first: int
    #: Whether terms see counts, and not just ties.
    has_counts: bool
    #: Whether the ties are a network's own, which can be set beside those of the one before.
    is_whole: bool = True
    #: Whether expressions such as ``mean(x)`` see each network of a list on its own.
    is_each_apart: bool = False
    #: In a two-mode view of a directed network, marks the nodes whose outgoing ties it shows.
    is_sender: Array | None = None
    #: The levels that the term being bound spells out, which may then look alike.
    named_levels: Sequence[Any] = ()
    #: The values that the formula may name, as R takes them from its workspace.
    variables: Mapping[str, Any] = field(default_factory=dict)
    #: The user's own terms, by name.
    own_terms: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, network: Network, log: BindingLog, variables: Mapping[str, Any] | None) -> "Scope":
        shape = network.is_directed, network.n_first, network.has_counts
        return cls(network, log, None, *shape, variables=variables or {})

    def _of_these(self, by_node: list[T]) -> list[T]:
        return by_node if self.index is None else [by_node[node] for node in self.index.tolist()]

    @cached_property
    def network_of(self) -> Array:  # type: ignore[override]
        return self.root.network_of if self.index is None else self.root.network_of[self.index]

    @cached_property
    def labels(self) -> list[Hashable]:  # type: ignore[override]
        return self._of_these(self.root.labels)

    @cached_property
    def own_labels(self) -> list[Hashable]:
        return self._of_these(self.root.own_labels)

    @cached_property
    def node_data(self) -> list[dict[Any, Any]]:
        return self._of_these(self.root.node_data)

    @cached_property
    def inside(self) -> Array:
        """For each node of the root, its number here, or -1."""
        inside = np.full(self.root.n, -1)
        inside[slice(None) if self.index is None else self.index] = np.arange(self.n)
        return inside

    @cached_property
    def numbers(self) -> list[dict[Hashable, int]]:  # type: ignore[override]
        if self.index is None:
            return self.root.numbers
        inside = self.inside.tolist()
        return [
            {label: inside[node] for label, node in own.items() if inside[node] >= 0}
            for own in self.root.numbers
        ]

    @property
    def notes(self) -> list[str]:
        return self.log.notes

    @property
    def basis(self) -> Basis:
        return self.log.basis

    @property
    def dialect(self) -> Dialect:
        return self.log.dialect

    def covariate(self, name: str) -> list[Any]:
        self.basis.consulted.add(name)
        return self.root.covariate(name)

    def note_sizes(self, what: str) -> None:
        """For a bare term that keeps to each network of a list, where statnet's would not."""
        if len(self.root.numbers) > 1 and not self.is_each_apart:
            self.notes.append(
                f"{what} keeps to the nodes of each network, as statnet's does only inside N() or "
                "Cross()."
            )

    def restricted(self, first: Array, second: Array) -> "Scope":
        """Just these nodes. Any in ``second`` make a second mode."""
        nodes = np.r_[first, second]
        is_sender = None if self.is_sender is None else self.is_sender[nodes]
        if self.is_directed and len(second):
            is_sender = np.arange(len(nodes)) < len(first)
        return replace(
            self,
            index=nodes if self.index is None else self.index[nodes],
            is_directed=self.is_directed and not len(second),
            n_first=len(first) if len(second) else 0,
            is_whole=False,
            is_sender=is_sender,
        )


class ReferenceNote(str):
    """The levels that a factor term leaves out. Other terms on its attribute may keep them."""

    attribute: str
    term: str
    levels: list[str]


def reference_note(attribute: str, term: str, left_out: list[str]) -> ReferenceNote:
    note = ReferenceNote(_sentence(attribute, left_out))
    note.attribute, note.term, note.levels = attribute, term, left_out
    return note


def _reconciled(notes: list[str]) -> list[str]:
    """Each note once. Terms of one kind share a reference: the levels that none of them has."""
    left_out: dict[str, dict[str, list[str]]] = {}
    for note in notes:
        if isinstance(note, ReferenceNote):
            by_term = left_out.setdefault(note.attribute, {})
            so_far = by_term.get(note.term, note.levels)
            by_term[note.term] = [level for level in so_far if level in note.levels]
    sentences = []
    for note in notes:
        if not isinstance(note, ReferenceNote):
            sentences.append(note)
        elif levels := left_out[note.attribute][note.term]:
            is_shared = all(other == levels for other in left_out[note.attribute].values())
            where = note.attribute if is_shared else f"{note.attribute} in {note.term}"
            sentences.append(_sentence(where, levels))
    return list(dict.fromkeys(sentences))


def _sentence(where: str, levels: list[str]) -> str:
    return f"Reference {'level' if len(levels) == 1 else 'levels'} of {where}: {', '.join(levels)}."
