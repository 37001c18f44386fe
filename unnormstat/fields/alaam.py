"""The ``ALAAM`` model: a binary attribute of the actors of a given network."""

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import networkx as nx
import numpy as np
import pandas as pd
from scipy.sparse import csr_array, triu
from scipy.special import comb

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, quoted, suggestion
from unnormstat.core.family import States
from unnormstat.fields.coding import FieldSpec, IsingCoding, cluster_sizes, field_parameters
from unnormstat.fields.covariates import SiteFormula, Source, parse_formula
from unnormstat.fields.domains import check_simple, weight_notes
from unnormstat.fields.family import FieldFamily
from unnormstat.fields.results import FieldResults
from unnormstat.fields.site_table import SiteTable
from unnormstat.fields.sites import SiteGraph, Tally
from unnormstat.inputs.binary_values import with_gaps
from unnormstat.model import Model, keeps_remarks
from unnormstat.spec import Feature, Spec

_INTERCEPT = "density"


class ALAAM(Model):
    """The autologistic actor attribute model, or social influence model, of a binary outcome.

    p(y) ∝ exp(θ·T(y)), with y in {0, 1} at each node of a network that is taken as given. It is
    the Ising model in the terms and the coding of network research.

    Parameters
    ----------
    graph : networkx.Graph or DiGraph
        The network, whose nodes hold the outcome and the covariates. The outcome is 0/1, -1/+1 or
        boolean. Where it is NaN or absent it is unobserved, and taken to be missing at random.
    formula : str
        The outcome and the terms, such as ``"smoke ~ sender + contagion + alcohol"``. The terms of
        a network are ``contagion``, ``indirect_contagion`` and ``partner('x')``; if it is
        undirected, ``activity``, ``star(k)`` and ``triangle``; and if it is directed, ``sender``,
        ``receiver``, ``reciprocity``, ``ostar(k)``, ``istar(k)`` and ``mutual_contagion``. Any
        other name is the actor's own attribute, as in ``Ising.from_formula``. The intercept is
        ``density``.

    Raises
    ------
    DataError
        If the outcome is not binary, a covariate is missing, or a dyad is unobserved.
    FormulaError
        If the formula cannot be read, or has a term that does not suit the network.

    See Also
    --------
    Ising : The same model with one coupling, on agreement between neighbours.

    References
    ----------
    Robins, Pattison and Elliott (2001). Network models for social influence processes.
    Psychometrika 66, 161-189.

    Examples
    --------
    >>> import unnormstat as us
    >>> model = us.ALAAM(us.datasets.sampson(), "cloisterville ~ receiver + contagion")
    >>> model.statistics().to_dict()
    {'density': 6.0, 'receiver': 43.0, 'contagion': 12.0}
    >>> model.fit().params.round(2).to_dict()
    {'density': -3.39, 'receiver': 1.02, 'contagion': -0.67}
    """

    _results_type = FieldResults

    def __init__(self, graph: nx.Graph, formula: str) -> None:
        self._build(graph=graph, formula=formula)

    @keeps_remarks
    def _build(self, *, graph: nx.Graph, formula: str) -> None:
        actors = Actors.of(graph)
        terms = ActorFormula.of(formula, actors)
        sites, outcome = _sites(actors), terms.formula.response(terms.formula.table)
        try:
            plain, codes = IsingCoding.reading(sites, outcome)
        except DataError:
            raise DataError(
                f"The outcome must be 0/1, -1/+1 or boolean, but it holds "
                f"{quoted(outcome.dropna().unique())}. Say which values count, as in "
                f"I({formula.partition('~')[0].strip()} == {outcome.dropna().tolist()[0]!r})."
            ) from None
        _check_observed(codes[0], graph)
        coding = ActorCoding(
            sites,
            plain.levels,
            was_single=True,
            references=tuple(weight_notes(graph)),
            actors=actors,
            terms=terms,
        )
        family = coding.family(terms.site_graph(actors, terms.formula.table), codes)
        self.spec = Spec(family, field_parameters(family, terms.names), coding)


# The terms of an ALAAM: what each actor, or each pair of actors, adds when it has the outcome.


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


# A formula of those terms, and the coding of its model.


@dataclass(frozen=True, eq=False)
class ActorFormula:
    """A formula on a table of the actors' attributes, with a column for each term of the network.

    The columns of the intercept and of the couplings only keep their places in the formula.
    """

    formula: SiteFormula
    terms: dict[str, Term]
    #: The columns of the formula's design.
    columns: list[str]

    @classmethod
    def of(cls, text: str, actors: Actors) -> "ActorFormula":
        factors = [factor for term in parse_formula(text)[1] for factor in term.factors]
        terms = find_terms(factors, actors.attributes.columns)
        source = Source(NO_ATTRIBUTE, frozenset(terms), tuple(TERMS))
        formula = SiteFormula(text, _table(actors, terms), [], source)
        for name, term in terms.items():
            if term.name == "partner" and term.arguments[0] in formula.outcomes:
                raise FormulaError(f"{name} is the outcome of the partners. Use contagion.")
            if term.is_coupling and any(name in x and len(x) > 1 for x in formula.terms):
                raise FormulaError(f"{name} counts pairs of actors, so it has no interactions.")
        return cls(formula, terms, list(formula.design(formula.table)))

    @property
    def names(self) -> list[str]:
        is_stated = [name for name, term in self.terms.items() if term.name == _INTERCEPT]
        return [_INTERCEPT, *(name for name in self.columns if name not in is_stated)]

    @property
    def couplings(self) -> list[str]:
        return [
            name for name in self.columns if name in self.terms and self.terms[name].is_coupling
        ]

    @property
    def covariates(self) -> list[str]:
        return [name for name in self.names[1:] if name not in self.couplings]

    @property
    def attributes(self) -> list[Any]:
        """Those that it reads."""
        partners = [term.arguments[0] for term in self.terms.values() if term.name == "partner"]
        own = [name for name in self.formula.table if name not in self.terms]
        return list(dict.fromkeys([*own, *partners]))

    def site_graph(self, actors: Actors, table: pd.DataFrame) -> SiteGraph:
        design = np.column_stack([np.ones(len(table)), self.formula.design(table)[self.covariates]])
        counts = [self.terms[name].values(actors) for name in self.couplings]
        bonds, loadings = bonds_of(counts, len(table))
        places = pd.Index(self.names).get_indexer([_INTERCEPT, *self.covariates, *self.couplings])
        tally = Tally(loadings, 0, places.astype(np.int64))
        return SiteGraph(np.ascontiguousarray(design), bonds, len(loadings), own_tally=tally)


@dataclass(frozen=True, eq=False, kw_only=True)
class ActorCoding(IsingCoding):
    kind = "ALAAM"

    actors: Actors
    terms: ActorFormula

    def brings_sites(self, data: Any) -> bool:
        return isinstance(data, nx.Graph)

    def on_sites(self, spec: Spec[FieldFamily], data: Any) -> FieldSpec:
        actors = Actors.of(data, order=self.actors.attributes.index)
        if actors.is_directed != self.actors.is_directed:
            raise DataError("The graph must be directed if the model's is, and not otherwise.")
        coding = replace(self, domain=_sites(actors), actors=actors)
        table = _table(actors, self.terms.terms)
        codes = coding.codes(self.terms.formula.response(table), "The outcome")
        family = coding.family(self.terms.site_graph(actors, table), codes)
        return Spec(family, spec.parameters, coding)

    def endog(self, spec: Spec[FieldFamily]) -> Any:
        """The graph; but the outcomes alone if they are several, or come from an expression."""
        outcomes = self.domain.place(self._fields(spec))
        if not self.is_single(spec):
            return outcomes
        if self.terms.formula.with_response(outcomes[0]) is None:
            return outcomes[0]
        return self.arguments(spec)["graph"]

    def arguments(self, spec: Spec[FieldFamily]) -> dict[str, Any]:
        formula, table = self.terms.formula, self.actors.attributes[self.terms.attributes]
        if (own := formula.with_response(self.domain.place(self._fields(spec))[0])) is not None:
            table = table.assign(**{name: own[name] for name in formula.outcomes})
        return {"graph": self.actors.graph(table), "formula": formula.text}

    def has_same_data(self, spec: Spec[FieldFamily], other: Spec) -> bool:
        """The same actors have the same outcomes, in whatever order they are listed."""
        if not isinstance(other.coding, ActorCoding):
            return False
        ours, theirs = self._outcomes(spec), other.coding._outcomes(cast(FieldSpec, other))
        return ours.shape == theirs.shape and ours.equals(theirs.reindex(columns=ours.columns))

    def _outcomes(self, spec: Spec[FieldFamily]) -> pd.DataFrame:
        values = with_gaps(spec.family.data, spec.family.unobserved)
        return pd.DataFrame(values.astype(float), columns=self.actors.attributes.index)

    def directions(self, spec: Spec[FieldFamily]) -> dict[str, Any]:
        kept = pd.Index(self.terms.columns).get_indexer(self.terms.covariates)
        moves = ((name, move[:, kept]) for name, move in self.terms.formula.directions())
        return {name: move for name, move in moves if move.any()}

    def notes(self, spec: Spec[FieldFamily]) -> list[str]:
        return [*self.terms.formula.notes(), *self.references]

    def describe(self, spec: Spec[FieldFamily]) -> dict[str, Any]:
        actors, family = self.actors, spec.family
        facts: dict[str, Any] = {"Actors": family.n_sites}
        facts |= (
            {"Arcs": actors.ties.nnz} if actors.is_directed else {"Edges": actors.ties.nnz // 2}
        )
        facts["With the outcome"] = int(family.observed_total()[0])
        counts = {
            "Replicates": len(family.data) if len(family.data) > 1 else 0,
            "Unobserved outcomes": family.data.size - self.nobs(spec),
        }
        return facts | {label: count for label, count in counts.items() if count}

    def features(self, spec: Spec[FieldFamily], states: States) -> dict[str, Feature]:
        """Each describes the actors who have the outcome."""
        actors, is_on = self.actors, np.asarray(states) == 1
        degrees = {"Degree": actors.sent}
        if actors.is_directed:
            degrees = {"Out-degree": actors.sent, "In-degree": actors.received}
        counts = {title: np.broadcast_to(x, is_on.shape)[is_on] for title, x in degrees.items()}
        counts["Partners with the outcome"] = (actors.ties @ is_on.T).T[is_on]
        found = {title: _histogram(values) for title, values in counts.items()}
        return found | {"Clusters": cluster_sizes(self.domain.bonds(), np.asarray(states))}

    def monitor(self, spec: Spec[FieldFamily], formula: Any) -> Spec:
        if not isinstance(formula, str):
            raise FormulaError("Give the further terms as text, such as 'star(2) + contagion'.")
        outcome = self.terms.formula.text.partition("~")[0]
        terms = ActorFormula.of(f"{outcome} ~ {formula.rpartition('~')[2]}", self.actors)
        kernels = self.kernels(terms.site_graph(self.actors, terms.formula.table))
        family = FieldFamily(kernels, spec.family.data, spec.family.unobserved)
        return Spec(family, field_parameters(family, terms.names), replace(self, terms=terms))


def _table(actors: Actors, terms: dict[str, Term]) -> pd.DataFrame:
    columns = {name: 0.0 if x.is_coupling else x.values(actors) for name, x in terms.items()}
    return actors.attributes.assign(**columns)


def _sites(actors: Actors) -> SiteTable:
    graph = actors.graph(actors.attributes.filter(["pos"]))
    return SiteTable(actors.attributes, None, None, graph.to_undirected(as_view=True))


def _check_observed(outcome: Array, graph: nx.Graph) -> None:
    if np.isnan(outcome).all():
        raise DataError("No actor's outcome is observed.")
    if isinstance(mark := graph.graph.get("two_mode"), str):
        modes = pd.Series(outcome).groupby([mode for _, mode in graph.nodes(data=mark)])
        if (modes.count() == 0).any():
            raise DataError(
                "In this two-mode network only one mode has the outcome, and the other's is not "
                "just unobserved. Project it onto that mode, with nx.bipartite.projected_graph."
            )


def _histogram(counts: Array) -> Feature:
    """A cell for each count below 8, and then for each power of 2, so that hubs take few cells."""
    powers = 2 ** np.log2(np.maximum(counts, 1)).astype(int)
    labels, found = np.unique(np.where(counts < 8, counts, powers), return_counts=True)
    return Feature(found, labels, "ties; from 8, rounded down to a power of 2")
