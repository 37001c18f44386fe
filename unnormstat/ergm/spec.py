"""From a network and what the user wrote about it to a ``Spec``. ``assemble`` is the one way."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from typing_extensions import TypeVar

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, FormulaError, quoted, silenced
from unnormstat.core.family import Family, Sample
from unnormstat.core.parameters import Parameters
from unnormstat.core.run import Run
from unnormstat.ergm.by_network import ByNetwork
from unnormstat.ergm.constraints.family import bounded_rows, family_on
from unnormstat.ergm.constraints.rules import read_constraints
from unnormstat.ergm.effects.classes import Classes, Pairing
from unnormstat.ergm.effects.dyads import Dyads
from unnormstat.ergm.family import GraphFamily
from unnormstat.ergm.formula import (
    asked_offsets,
    bind_formula,
    blocks_of,
    naming_notes,
    numbered,
    parameters_of,
    statnet_names,
)
from unnormstat.ergm.graph.encoding import other_networks
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.language.arguments import read_variables
from unnormstat.ergm.language.scope import Basis, BindingLog, Scope
from unnormstat.ergm.post.gof import beyond_defaults
from unnormstat.ergm.tapering import carried_over, check_request, taper_note, tapered
from unnormstat.ergm.terms.base import Dyadic
from unnormstat.ergm.terms.bound import BoundTerm
from unnormstat.ergm.terms.counts import over_dyads
from unnormstat.ergm.terms.objects import storable
from unnormstat.ergm.terms.transforms import read_reference
from unnormstat.ergm.valued.data import CountNetwork
from unnormstat.ergm.valued.design import CountDesign
from unnormstat.ergm.valued.family import ValuedFamily
from unnormstat.mcmc.chains import Chains
from unnormstat.spec import Coding, Spec

F = TypeVar("F", bound=Family, default=Family)
C = TypeVar("C", bound="NetworkCoding[Any]")

NOTHING_OBSERVED = "Every dyad is fixed by the constraints or unobserved."
MAX_VALUED_DYADS = 2_000_000
# Each node has a row of counts as long as the largest network.
_MAX_CELLS = 50_000_000
_BASE = "log reference"
# Half of what stands in for one step of a statistic whose coefficient is infinite.
_IMPOSSIBLE, _SWEEPS_TO_EXTREME = 500.0, 30


@dataclass(frozen=True)
class Definition:
    """What the user wrote, under the names of ``ERGM``'s arguments. It holds for any network."""

    formula: Any
    constraints: str | None = None
    offset_coef: Any = None
    reference: str | None = None
    variables: Any = None
    taper: float | None = None
    taper_terms: Any = None


@dataclass(frozen=True, eq=False)
class NetworkCoding(Coding[F]):
    """What models of ties, of counts and of a series share."""

    kind = "ERGM"
    replicates = "networks"

    network: Network
    definition: Definition
    #: Of the statistics, which may share one. ``assemble`` fills them in.
    statnet_names: tuple[str, ...] = ()
    log: BindingLog = field(default_factory=BindingLog)

    @abstractmethod
    def unobserved(self, spec: Spec[F]) -> Array:
        """The dyads that were not observed."""

    @abstractmethod
    def check_offsets(self, spec: Spec[F]) -> None:
        """Refuse data to which an infinite offset gives no chance at all."""

    @abstractmethod
    def predicted(self, spec: Spec[F], params: Array, seed: Seed) -> Any:
        """``predict``, for the model's own data."""

    @abstractmethod
    def by_network(self, spec: Spec[F], sampled: F) -> ByNetwork:
        """The model's statistics of each network, on the data and the draws of ``sampled``."""

    def allowed(self, spec: Spec[F], data: Any) -> Sample:
        """``encode``, for data that have to meet the constraints."""
        return self.encode(spec, data)

    def shares(
        self, spec: Spec[F], params: Array, n: int, run: Run
    ) -> Iterator[tuple[Spec[Any, Any], int]]:
        """The models that ``n`` simulations come from, and how many come from each."""
        yield spec, n

    def read(self, graphs: Any, covariates: Any, missing_dyads: Any = None) -> Network:
        """Other graphs, read as the model's own were."""
        return Network(graphs, covariates, self.network.bipartite or False, missing_dyads)

    def elsewhere(self, spec: Spec[F], data: Any) -> Spec[F, Self] | None:
        """The model on these networks; or None if they are only other ties on its own nodes."""
        if (found := other_networks(self.network, data, self.log.basis.consulted)) is None:
            return None
        with silenced():
            return transferred(spec, replace(self, network=self.read(*found)))

    def bind(self, spec: Spec[F], data: Any) -> Spec[F, Any]:
        other: Spec[F, Any] | None = self.elsewhere(spec, data)
        if other is None:
            other = spec.with_sample(self.allowed(spec, data))
        else:
            other.coding.check_offsets(other)
        if other.family.taper is not None and other.family.unobserved:
            raise DataError("A tapered model takes only networks that were observed in full.")
        return other

    def predict(self, spec: Spec[F], params: Array, data: Any, seed: Seed) -> Any:
        other: Spec[F, Any] = spec if data is None else self.bind(spec, data)
        return other.coding.predicted(other, params, seed)

    def log_densities(
        self, spec: Spec[F], other: Spec[F, Any], params: Array, llf: Callable[[], float], seed: int
    ) -> pd.Series:
        if other.coding is self:
            return super().log_densities(spec, other, params, llf, seed)
        parts = [other]
        if other.coding.network.is_list and not self.network.is_list:
            each = np.eye(other.family.n_replicates, dtype=int)
            parts = [_with_taper_of(spec, other.coding.resampled(other, own)) for own in each]
        # Z depends on the nodes and on any earlier networks, so the fit's own is of no use.
        return pd.Series([_log_likelihood(part, params, seed) for part in parts])

    def resampled(self, spec: Spec[F], counts: Array) -> Spec[F, Any]:
        require_observed(spec, "Resampling")
        network, picks = self.network, np.repeat(np.arange(len(counts)), counts)
        graphs = network.each(network.as_observed(self._graphs(spec)), "The graphs")
        for number, graph in enumerate(graphs, 1):
            graph.graph.setdefault(".NetworkID", number)
        gaps = network.pairs_by_network(self.unobserved(spec))
        covariates = {
            name: [given[k] for k in picks] if isinstance(given, list) else given
            for name, given in network.given_covariates.items()
        }
        with silenced():
            copies = self.read([graphs[k] for k in picks], covariates, [gaps[k] for k in picks])
        return _reassembled(spec, self._of_copies(copies, picks))

    def _of_copies(self, copies: Network, picks: Array) -> "NetworkCoding[F]":
        return replace(self, network=copies)

    @property
    def network_index(self) -> pd.Index:
        return pd.RangeIndex(len(self.network.numbers), name="network")

    def statistic_names(self, spec: Spec[F]) -> list[str]:
        return numbered(list(self.statnet_names))

    def statistics(self, spec: Spec[F], data: Any) -> pd.Series:
        other = None if data is None else self.elsewhere(spec, data)
        found = super().statistics(spec, data) if other is None else other.statistics
        return found.set_axis(list(self.statnet_names))

    def arguments(self, spec: Spec[F]) -> dict[str, Any]:
        network, unobserved = self.network, self.unobserved(spec)
        gaps = network.as_given(network.pairs_by_network(unobserved))
        return {
            "network": network.as_observed(self._graphs(spec)),
            **{name: x for name, x in vars(self.definition).items() if x is not None},
            "constraints": self.definition.constraints,
            "covariates": network.given_covariates,
            "missing_dyads": gaps if len(unobserved) else None,
            "bipartite": network.bipartite,
        }

    def endog(self, spec: Spec[F]) -> Any:
        return self.network.with_gaps(super().endog(spec), self.unobserved(spec))

    def _graphs(self, spec: Spec[F]) -> Any:
        return self.decode(spec, spec.family.data)[0]

    def notes(self, spec: Spec[F]) -> list[str]:
        constraints, taper = self.definition.constraints, spec.family.taper
        return [
            *([taper_note(taper, spec.statistic_names, self.definition.taper)] if taper else []),
            *([] if constraints is None else [f"Constraints: {constraints}."]),
            *self.network.data_notes(),
            *self.network.notes,
            *self.log.sentences(),
        ]

    def dialect_notes(self) -> list[str] | None:
        return self.log.dialect.notes()

    def monitor(self, spec: Spec[F], formula: Any) -> Spec[F, Self]:
        definition = replace(self._measuring(formula), variables=self.definition.variables)
        with silenced():  # nothing will be estimated
            return assemble(replace(self, definition=definition))

    def _measuring(self, formula: Any) -> Definition:
        """A model with these terms whose states are those of this one."""
        return Definition(formula)

    def gof_monitor(self, spec: Spec[F], formula: Any) -> Spec[F, Self] | None:
        further = beyond_defaults(formula)
        return None if further is None else self.monitor(spec, further)


def assemble(coding: C, log: BindingLog | None = None) -> Spec[Any, C]:
    """The model of the coding's definition on its network."""
    network, log = coding.network, log or BindingLog()
    definition = replace(coding.definition, variables=read_variables(coding.definition.variables))
    if both := [name for name in definition.variables or () if name in network.given_covariates]:
        raise FormulaError(f"{both[0]} is in both variables= and covariates=. Rename one.")
    scope = Scope.of(network, log, definition.variables)
    check_request(definition.taper, definition.taper_terms, isinstance(network, CountNetwork))
    family: Family
    if isinstance(network, CountNetwork):
        terms, family, parameters = _of_counts(network, scope, definition)
    else:
        terms, family, parameters = _of_ties(network, scope, definition)
    offsets = parameters.values[asked_offsets(terms)].tolist()
    coding = replace(
        coding,
        log=log,
        definition=replace(
            definition,
            formula=storable(definition.formula),
            offset_coef=offsets,
            taper_terms=definition.taper_terms and storable(definition.taper_terms),
        ),
        statnet_names=(*statnet_names(terms), *[_BASE] * int(parameters.is_known.sum())),
    )
    return Spec(family, parameters, coding)


def transferred(spec: Spec[Any, Any], coding: C) -> Spec[Any, C]:
    """The model on the coding's networks, where each coefficient means what it means here."""
    return _with_taper_of(spec, _reassembled(spec, coding))


def _with_taper_of(spec: Spec[Any, Any], other: Spec[Any, C]) -> Spec[Any, C]:
    changes = bool(spec.coding.log.basis.consulted)
    return replace(other, family=carried_over(spec.family, other.family, changes))


def _reassembled(spec: Spec[Any, Any], coding: C) -> Spec[Any, C]:
    fitted: BindingLog = spec.coding.log
    log = BindingLog(basis=Basis(fitted.basis), dialect=type(fitted.dialect)())
    with silenced():
        other = assemble(coding, log)
    ours, theirs = spec.parameters.names, other.parameters.names
    if theirs != ours:
        raise DataError(
            "These networks have levels that the fitted ones lack, so there is no coefficient "
            f"for {quoted(name for name in theirs if name not in ours)}."
        )
    return other


def _of_ties(
    network: Network, scope: Scope, definition: Definition
) -> tuple[list[BoundTerm], GraphFamily, Parameters]:
    terms = bind_formula(definition.formula, scope)
    allowed = read_constraints(definition.constraints, scope)
    terms += allowed.terms
    blocks = blocks_of(terms)
    _name(terms, scope)
    dyads = Dyads(network, [block for block in blocks if isinstance(block, Dyadic)], allowed.fixing)
    unobserved = network.unobserved[dyads.are_free(network.unobserved)]
    if len(unobserved) < len(network.unobserved):
        scope.notes.append("Unobserved dyads that a constraint fixes were taken as non-ties.")
    if not dyads.counts.any() or (len(unobserved) == dyads.counts.sum() and not allowed.imputes):
        raise DataError(NOTHING_OBSERVED)
    sample = one_network(network.ties, unobserved)
    family = family_on(allowed.space, blocks, dyads, sample.states, sample.unobserved)
    parameters = parameters_of(terms, definition.offset_coef, family.units)
    if definition.taper is not None:
        family = tapered(family, terms, parameters, scope, definition.taper, definition.taper_terms)
    return terms, family, parameters


def _of_counts(
    network: CountNetwork, scope: Scope, definition: Definition
) -> tuple[list[BoundTerm], ValuedFamily, Parameters]:
    measure, every = read_reference(definition.reference), _every_dyad(network)
    counts, terms = network.counts_at(every, measure), bind_formula(definition.formula, scope)
    bound = list(terms)
    width = len(_name(bound, scope))

    is_free = _free_dyads(scope, definition.constraints, every)
    if np.isnan(counts[~is_free]).any():
        raise DataError("The constraints fix some unobserved dyads. Give those a count.")
    if np.isnan(counts[is_free]).all():
        raise DataError(NOTHING_OBSERVED)
    if measure.log_weight is not None:
        terms.append(over_dyads({_BASE: measure.log_weight}, measure.sign))
    design = CountDesign(network, terms, measure, every, np.where(is_free, np.nan, counts))

    parameters = parameters_of(bound, definition.offset_coef, design.units[:width])
    is_intercept = np.isin(parameters.names, ["sum", "nonzero", "edges"])
    parameters = replace(parameters, penalized=~is_intercept)
    if measure.log_weight is not None:
        parameters = parameters.with_fixed_statistic(1.0)
    sample = sample_of_counts(design, counts)
    return bound, ValuedFamily(design, sample.states, sample.unobserved), parameters


def _name(terms: list[BoundTerm], scope: Scope) -> list[str]:
    names = statnet_names(terms)
    scope.notes.extend(naming_notes(terms))
    return names


def one_network(state: Array, unobserved: Array) -> Sample:
    """A network, or a list of them, is one observation."""
    return Sample([state], {0: unobserved} if len(unobserved) else {})


def sample_of_counts(design: CountDesign, counts: Array) -> Sample:
    values = counts[design.is_free] - design.reference.lowest
    return one_network(np.nan_to_num(values).astype(np.int64), np.flatnonzero(np.isnan(values)))


def _every_dyad(network: CountNetwork) -> Array:
    classes = Classes(Pairing(network.network_of, network.is_second, network.is_directed), [])
    n_dyads = classes.count(*classes.ends(np.arange(classes.n_pairs))).sum()
    if n_dyads > MAX_VALUED_DYADS:
        raise DataError(
            f"A valued model takes at most {MAX_VALUED_DYADS:,} dyads, not {n_dyads:,}."
        )
    if network.n * np.bincount(network.network_of).max() > _MAX_CELLS:
        raise DataError(
            f"In a valued model, all the nodes times those of the largest network may be at most "
            f"{_MAX_CELLS:,}."
        )
    return Dyads(network, []).free_sites


def _free_dyads(scope: Scope, constraints: str | None, every: Array) -> Array:
    allowed = read_constraints(constraints, scope)
    if allowed.space.keeps_count or bounded_rows(allowed.space, scope.n).any() or allowed.terms:
        raise FormulaError(
            f"The constraints {constraints!r} are made for binary ties. A valued model takes only "
            "those that fix dyads, such as blocks and blockdiag."
        )
    return Dyads(scope.root, [], allowed.fixing).are_free(every)


def require_observed(spec: Spec, what: str) -> None:
    if spec.family.has_targets:
        raise ValueError(
            f"{what} needs an observed network, and this model has only target_stats. Check "
            "it with diagnostics(), or look at what simulate() draws."
        )


def _log_likelihood(spec: Spec, params: Array, seed: int) -> float:
    if np.isinf(params).any() and _is_ruled_out(spec, params, seed):
        return -np.inf
    return spec.log_likelihood(params, seed).value


def _is_ruled_out(spec: Spec, params: Array, seed: int) -> bool:
    """Whether the data fall short of the extreme that infinite coefficients push draws to."""
    family, eta = spec.family, spec.natural(params)
    forcing = eta - spec.natural(np.where(np.isinf(params), 0.0, params))

    def reached(chains: Chains) -> float:
        summaries = np.concatenate(chains.draw(eta, 1, _SWEEPS_TO_EXTREME))
        return float(family.rows(summaries).dot(forcing).max())

    with Run(seed, progress=None) as run:
        own = float(family.rows(family.observed).dot(forcing)[0])
        if family.unobserved:
            own = reached(Chains.completing(family, [0], run))
        return own < reached(Chains(family, run)) - _IMPOSSIBLE
