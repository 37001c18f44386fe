"""The terms of an ALAAM: what each actor, or each pair of actors, adds when it has the outcome."""

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from scipy.sparse import csr_array, triu
from scipy.special import comb

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, quoted, suggestion
from unnormstat.fields.nodes import check_simple

#: Each may couple a pair of actors, which takes about 100 bytes while the model is built.
MAX_TWO_PATHS = 20_000_000
NO_ATTRIBUTE = "No node has the attribute"


@dataclass(frozen=True, eq=False)
class Actors:
    """A network, and a table of its nodes' attributes in the same order."""

    #: 1 where the row's actor names the column's; symmetric unless the network is directed.
    ties: csr_array
    is_directed: bool
    attributes: pd.DataFrame

    @classmethod
    def of(cls, graph: nx.Graph, order: Iterable[Any] = ()) -> "Actors":
        """In this order if it has just the graph's nodes, and otherwise in the graph's."""
        check_simple(graph)
        if unobserved := list(graph.graph.get("missing_dyads") or ()):
            raise DataError(
                f"An ALAAM takes the network as given, but {len(unobserved)} dyads are unobserved, "
                f"such as {quoted(unobserved, 3)}. To read them as no ties, delete "
                'graph.graph["missing_dyads"].'
            )
        nodes = list(order if set(order) == set(graph) else graph)
        labels = pd.Index(nodes, tupleize_cols=False)
        table = pd.DataFrame([graph.nodes[node] for node in nodes], labels)
        # A reader keeps the order of a categorical attribute's levels with the graph.
        stated = graph.graph.get("levels")
        for name, levels in stated.items() if isinstance(stated, dict) else ():
            if name in table and table[name].dropna().isin(levels).all():
                table[name] = pd.Categorical(table[name], levels)
        ties = nx.to_scipy_sparse_array(graph, nodes, weight=None, dtype=np.int64)
        return cls(csr_array(ties), graph.is_directed(), table)

    def graph(self, attributes: pd.DataFrame | None = None) -> nx.Graph:
        """The network again, with these attributes. A missing value is left out."""
        graph, labels = (
            nx.DiGraph() if self.is_directed else nx.Graph(),
            list(self.attributes.index),
        )
        graph.add_nodes_from(labels)
        graph.add_edges_from((labels[i], labels[j]) for i, j in np.transpose(self.ties.nonzero()))
        for name, column in () if attributes is None else attributes.items():
            known = column.dropna()
            nx.set_node_attributes(graph, dict(zip(known.index, known.tolist(), strict=True)), name)
            if column.dtype == "category":
                graph.graph.setdefault("levels", {})[name] = column.cat.categories.tolist()
        return graph

    @cached_property
    def sent(self) -> Array:
        return self.ties.sum(axis=1)

    @cached_property
    def received(self) -> Array:
        return self.ties.sum(axis=0)

    @cached_property
    def mutual(self) -> csr_array:
        return csr_array(self.ties.multiply(self.ties.T))

    def by_pair(self, counts: csr_array) -> csr_array:
        """From counts for ordered pairs, those for each pair of different actors, listed once."""
        return csr_array(triu(counts + counts.T if self.is_directed else counts, 1))

    def two_paths(self) -> csr_array:
        through = self.sent * self.received if self.is_directed else comb(self.sent, 2)
        if through.sum() > MAX_TWO_PATHS:
            hubs = np.argsort(-through)[:3]
            raise DataError(
                f"indirect_contagion couples the ends of every two-path. There are "
                f"{through.sum():,.0f}, and the limit is {MAX_TWO_PATHS:,}; "
                f"{through[hubs].sum() / through.sum():.0%} pass through "
                f"{quoted(self.attributes.index[hubs])}. Leave out that term, or those hubs."
            )
        return self.by_pair(self.ties @ self.ties)

    def triangles(self) -> Array:
        counts = nx.triangles(self.graph())
        return np.array([counts[node] for node in self.attributes.index])

    def partners(self, name: Any) -> Array:
        """The sum of an attribute over those whom each actor names."""
        if name not in self.attributes:
            raise FormulaError(f"{NO_ATTRIBUTE} {name!r}. {suggestion(name, self.attributes)}")
        values = self.attributes[name]
        if len(unknown := values.index[values.isna().to_numpy() & (self.received > 0)]):
            raise DataError(
                f"partner({name!r}) needs a value for every actor who is named, and there is none "
                f"for {quoted(unknown, 4)}. Fill them in, or remove those nodes."
            )
        if values.dropna().infer_objects().dtype.kind not in "biuf":
            raise DataError(
                f"partner({name!r}) adds up numbers, not {quoted(values.dropna().unique(), 3)}. "
                "Give the nodes an attribute that is 1 for the level of interest, and otherwise 0."
            )
        return self.ties @ values.to_numpy(float, na_value=0.0)


class Definition(NamedTuple):
    #: A value for each actor or, for a coupling, a sparse matrix with one for each pair.
    values: Callable[..., Any]
    #: If it suits only one kind of network: whether directed, and what the other kind has instead.
    needs: tuple[bool, str] | None = None
    #: An example, if it takes one.
    argument: int | str | None = None
    is_coupling: bool = False


TERMS = {
    "density": Definition(lambda a: np.ones(len(a.sent))),
    "activity": Definition(lambda a: a.sent, (False, "sender and receiver")),
    "sender": Definition(lambda a: a.sent, (True, "activity")),
    "receiver": Definition(lambda a: a.received, (True, "activity")),
    "reciprocity": Definition(lambda a: a.mutual.sum(axis=1), (True, "activity")),
    "star": Definition(lambda a, k: comb(a.sent, k).round(), (False, "ostar and istar"), 2),
    "ostar": Definition(lambda a, k: comb(a.sent, k).round(), (True, "star"), 2),
    "istar": Definition(lambda a, k: comb(a.received, k).round(), (True, "star"), 2),
    "triangle": Definition(Actors.triangles, (False, "a node attribute that counts those meant")),
    "partner": Definition(Actors.partners, argument="age"),
    "contagion": Definition(lambda a: a.by_pair(a.ties), is_coupling=True),
    "mutual_contagion": Definition(
        lambda a: csr_array(triu(a.mutual, 1)), (True, "contagion"), is_coupling=True
    ),
    "indirect_contagion": Definition(Actors.two_paths, is_coupling=True),
}


class Term(NamedTuple):
    name: str
    arguments: tuple[Any, ...] = ()

    @property
    def is_coupling(self) -> bool:
        return TERMS[self.name].is_coupling

    def values(self, actors: Actors) -> Any:
        definition = TERMS[self.name]
        if definition.needs and definition.needs[0] != actors.is_directed:
            kind = "a directed" if actors.is_directed else "an undirected"
            raise FormulaError(f"{self.name} is not for {kind} network. Use {definition.needs[1]}.")
        return definition.values(actors, *self.arguments)


def find_terms(factors: Iterable[Any], attributes: pd.Index) -> dict[str, Term]:
    """By their text, the terms that these factors of a formula are, or name inside them."""
    found = {}
    for factor in factors:
        text, names = factor.expr, [factor.expr]
        if factor.eval_method.value == "python":
            tree = ast.parse(re.sub(r"`([^`]*)`", lambda name: repr(name[1]), text), mode="eval")
            if isinstance(call := tree.body, ast.Call) and ast.unparse(call.func) in TERMS:
                found[text] = _called(call)
                continue
            names = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]
        for name in (name for name in names if name in TERMS):
            has_argument = TERMS[name].argument is not None
            if name in attributes and not has_argument:
                raise FormulaError(
                    f"{name} is both a term and an attribute of the nodes. Write {name}() for the "
                    f"term, or Q({name!r}) for the attribute."
                )
            if (
                name != text
                and (has_argument or TERMS[name].is_coupling)
                and name not in attributes
            ):
                raise FormulaError(f"{name} cannot be used inside {text}. Make it a term itself.")
            if name not in attributes:
                found[name] = _called(ast.Call(ast.Name(name), [], []))
    return found


def _called(call: ast.Call) -> Term:
    name, given = ast.unparse(call.func), [*call.args, *(word.value for word in call.keywords)]
    example = TERMS[name].argument
    match example, given:
        case None, []:
            return Term(name)
        case None, _:
            raise FormulaError(f"{name} takes no argument.")
        case int(), [ast.Constant(int(k))] if k > 0:
            return Term(name, (k,))
        case str(), [ast.Constant(str(attribute))] | [ast.Name(attribute)]:
            return Term(name, (attribute,))
    what = "attribute" if isinstance(example, str) else "positive whole number"
    raise FormulaError(f"{name} takes one {what}, as in {name}({example!r}).")


def bonds_of(couplings: list[csr_array], n: int) -> tuple[Array, Array]:
    """(actor, actor, kind) for each coupled pair, and by kind what it adds to each statistic."""
    sizes = [int(counts.data.max(initial=0)) + 1 for counts in couplings]
    # A pair's counts are the digits of one number, and pairs with the same number are of a kind.
    codes = csr_array((n, n), dtype=np.int64)
    for size, counts in zip(sizes, couplings, strict=True):
        codes = size * codes + counts
    codes.sort_indices()
    pairs = codes.tocoo()
    distinct = np.unique(pairs.data) if pairs.nnz else np.zeros(1, np.int64)
    bonds = np.empty((pairs.nnz, 3), np.int32)
    bonds[:, 0], bonds[:, 1], bonds[:, 2] = pairs.row, pairs.col, distinct.searchsorted(pairs.data)
    loadings = np.column_stack(np.unravel_index(distinct, [1, *sizes]))[:, 1:]
    return bonds, np.ascontiguousarray(loadings, np.int64)
