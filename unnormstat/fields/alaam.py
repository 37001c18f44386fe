"""The ``ALAAM`` model: a binary attribute of the actors of a given network."""

from dataclasses import dataclass, replace
from typing import Any, cast

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, quoted
from unnormstat.core.family import States
from unnormstat.fields.actor_terms import NO_ATTRIBUTE, TERMS, Actors, Term, bonds_of, find_terms
from unnormstat.fields.coding import FieldSpec, IsingCoding, cluster_sizes, field_parameters
from unnormstat.fields.family import FieldFamily
from unnormstat.fields.formula import SiteFormula, Source, parse_formula
from unnormstat.fields.nodes import weight_notes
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
