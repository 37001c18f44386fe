"""Between the user's graphs and a family's states: for binary ties, and for counts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, FormulaError, NoEstimateError, listing, quoted
from unnormstat.core.family import Sample, States, Unsupported
from unnormstat.core.parameters import Parameters
from unnormstat.ergm.by_network import ByNetwork
from unnormstat.ergm.constraints.rules import check_degrees
from unnormstat.ergm.effects.strata import census
from unnormstat.ergm.family import GraphFamily
from unnormstat.ergm.graph.encoding import encode
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.modes import LARGEST_BLOCK
from unnormstat.ergm.post.gof import count_features, features
from unnormstat.ergm.post.prediction import expected_values, labelled, tie_probabilities
from unnormstat.ergm.spec import (
    NOTHING_OBSERVED,
    Definition,
    NetworkCoding,
    one_network,
    require_observed,
    sample_of_counts,
)
from unnormstat.ergm.terms.transforms import read_reference
from unnormstat.ergm.valued.data import CountNetwork
from unnormstat.ergm.valued.family import ValuedFamily
from unnormstat.mcmc.discrete.family import NO_SITES
from unnormstat.spec import Feature, Spec


@dataclass(frozen=True, eq=False)
class TieCoding(NetworkCoding[GraphFamily]):
    """A state is the sorted site numbers of the ties."""

    def encode(self, spec: Spec[GraphFamily], data: Any) -> Sample:
        ties, unobserved = encode(self.network, data, self.log.basis.consulted)
        return one_network(ties, unobserved[spec.family.dyads.are_free(unobserved)])

    def allowed(self, spec: Spec[GraphFamily], data: Any) -> Sample:
        (ties, unobserved), family = (
            encode(self.network, data, self.log.basis.consulted),
            spec.family,
        )
        space, is_free, observed = family.space, family.dyads.are_free, family.data[0]
        # Whatever a constraint fixes is known, even if it was left open.
        ties = np.union1d(ties, np.intersect1d(unobserved[~is_free(unobserved)], observed))
        unobserved = unobserved[is_free(unobserved)]
        if len(changed := np.setxor1d(ties[~is_free(ties)], observed[~is_free(observed)])):
            pairs = quoted(self.network.pairs(changed), 3)
            raise DataError(f"The constraints fix these dyads at their other value: {pairs}.")
        if len(unobserved) and family.has_fixed_count:
            raise DataError(
                f"With the constraints {self.definition.constraints!r}, no dyad can be left as NaN."
            )
        check_degrees(self.network, ties, space.lower, space.upper)
        ours, theirs = (np.sort(space.network_of[nodes_of(x)[0]]) for x in (observed, ties))
        if space.keeps_count and not np.array_equal(ours, theirs):
            raise DataError("The edges constraint needs as many ties as the model's network has.")
        return one_network(ties, unobserved)

    def given(self, spec: Spec[GraphFamily], data: Any) -> tuple[Array, Array]:
        sites = super().given(spec, data)[1]
        return self.allowed(spec, data).states[0], sites

    def unobserved(self, spec: Spec[GraphFamily]) -> Array:
        return spec.family.unobserved.get(0, NO_SITES)

    def decode(self, spec: Spec[GraphFamily], states: States) -> list[Any]:
        return [self.network.graph(state) for state in states]

    def draw_bytes(self, spec: Spec[GraphFamily]) -> int:
        return 1000 + 250 * self.network.n + 150 * len(spec.family.data[0])

    def nobs(self, spec: Spec[GraphFamily]) -> int:
        is_infinite = np.isinf(offsets_of(spec.parameters)[~spec.family.dependent])
        return _count_dyads(
            spec.family, is_infinite, lambda rows: abs(rows).sum(axis=1) == 0, NO_SITES
        )

    def describe(self, spec: Spec[GraphFamily]) -> dict[str, Any]:
        facts = self.network.describe(spec.family.data[0]) | {"Dyads": spec.nobs}
        if spec.family.has_targets:
            del facts["Ties"], facts["Isolates"]
        if spec.family.unobserved:
            facts["Unobserved dyads"] = len(spec.family.unobserved[0])
        return facts

    def arguments(self, spec: Spec[GraphFamily]) -> dict[str, Any]:
        arguments = super().arguments(spec)
        if spec.family.has_targets:
            targets = spec.family.observed_total()
            arguments["target_stats"] = targets[~np.isnan(targets)].tolist()
        return arguments

    def _graphs(self, spec: Spec[GraphFamily]) -> Any:
        family = spec.family
        return self.network.graph(self.network.ties if family.has_targets else family.data[0])

    def notes(self, spec: Spec[GraphFamily]) -> list[str]:
        notes = super().notes(spec)
        if spec.family.has_targets:
            notes.append(
                "Fitted to target statistics, so there is no likelihood. The standard errors are "
                "those of one whole network with these statistics, not of a survey's sample."
            )
        is_large = np.bincount(self.network.network_of).max() > LARGEST_BLOCK
        if is_large and spec.family.dependents and spec.family.taper is None:
            notes.append(
                f"The search for other modes covers blocks of up to {LARGEST_BLOCK:,} nodes. If "
                "the model has a larger one, the estimates and likelihood describe only networks "
                "like the data."
            )
        return notes

    def has_same_data(self, spec: Spec[GraphFamily], other: Spec[Any]) -> bool:
        ours, theirs = self.network, other.coding
        if not isinstance(theirs, TieCoding) or theirs.kind != self.kind:
            return False
        if ours.number.keys() != theirs.network.number.keys():
            return super().has_same_data(spec, other)
        return _fingerprint(ours, spec.family, ours) == _fingerprint(
            theirs.network, other.family, ours
        )

    def check(self, spec: Spec[GraphFamily]) -> None:
        family = spec.family
        if len(family.unobserved.get(0, NO_SITES)) == family.n_sites:
            raise DataError(f"{NOTHING_OBSERVED} Fit without the constraint observed.")
        if family.has_fixed_count:
            varies = ~family.held_constant
            if (is_held := spec.parameters.free & ~spec.parameters.touching(varies)).any():
                held = listing(np.array(spec.parameters.names)[is_held])
                raise NoEstimateError(
                    f"The constraints ({self.definition.constraints}) hold {held} constant, so "
                    "there is nothing to estimate for it. Remove it from the formula."
                )

    def check_offsets(self, spec: Spec[GraphFamily]) -> None:
        family, offsets = spec.family, offsets_of(spec.parameters)
        dyads, ties = family.dyads, family.data[0][family.dyads.are_free(family.data[0])]
        for column in np.flatnonzero(np.isinf(offsets)):
            name, sign = spec.statistic_names[column], np.sign(offsets[column])
            if family.dependent[column]:
                _check_forbidden_count(spec, int(column), sign)
                continue
            wanted = np.flatnonzero(~family.dependent) == column
            forbidden = ties[dyads.values_at(ties) @ (sign * wanted) < 0]
            if len(forbidden):
                raise DataError(
                    f"The infinite coefficient of {name} forbids {len(forbidden)} observed ties, "
                    f"such as {quoted(self.network.pairs(forbidden), 3)}. Remove them, or hold "
                    "them fixed with the blocks constraint."
                )
            if absent := _count_dyads(spec.family, wanted, partial(_is_required, sign), ties):
                raise DataError(
                    f"The infinite coefficient of {name} requires {absent} ties that are absent."
                )

    def features(self, spec: Spec[GraphFamily], states: States) -> dict[str, Feature]:
        require_observed(spec, "gof")
        return features(self.network, states[0])

    def by_network(self, spec: Spec[GraphFamily], sampled: GraphFamily) -> ByNetwork:
        return spec.family.by_network(sampled)

    def chances(self, spec: Spec[GraphFamily], params: Array, seed: Seed) -> Array:
        """Of a tie at each free dyad, given the other dyads that were observed."""
        if spec.family.dependents or spec.family.is_constrained:
            require_observed(spec, "predict")
        return tie_probabilities(self.network, spec.family, spec.natural(params), seed)

    def predicted(self, spec: Spec[GraphFamily], params: Array, seed: Seed) -> Any:
        chances, family = self.chances(spec, params, seed), spec.family
        fixed = family.data[0][~family.dyads.are_free(family.data[0])]
        left_out = self.network.left_out
        fixed = np.setdiff1d(fixed, left_out)
        values = np.r_[chances, np.ones(len(fixed)), np.full(len(left_out), np.nan)]
        return labelled(self.network, np.r_[family.all_sites(), fixed, left_out], values)


@dataclass(frozen=True, eq=False)
class CountCoding(NetworkCoding[ValuedFamily]):
    """A state has the count of each free dyad, less the lowest that the reference allows."""

    network: CountNetwork

    def encode(self, spec: Spec[ValuedFamily], data: Any) -> Sample:
        design = spec.family.design
        counts = self.network.counts_at(
            design.every, design.reference, data, self.log.basis.consulted
        )
        if (is_changed := ~design.is_free & (np.abs(counts - design.background) > 0)).any():
            pairs = quoted(self.network.pairs(design.every[is_changed]), 3)
            raise DataError(f"The constraints fix these dyads at another count: {pairs}.")
        return sample_of_counts(design, counts)

    def decode(self, spec: Spec[ValuedFamily], states: States) -> list[Any]:
        design = spec.family.design
        return [self.network.with_counts(design.every, design.counts(state)) for state in states]

    def unobserved(self, spec: Spec[ValuedFamily]) -> Array:
        return spec.family.design.dyads[spec.family.unobserved.get(0, NO_SITES)]

    def nobs(self, spec: Spec[ValuedFamily]) -> int:
        return spec.family.n_sites - len(spec.family.unobserved.get(0, NO_SITES))

    def describe(self, spec: Spec[ValuedFamily]) -> dict[str, Any]:
        family, counts = spec.family, spec.family.design.counts(spec.family.data[0])
        facts = self.network.describe(family.design.every[counts > 0])
        facts |= {"Response": self.network.response, "Reference": family.design.reference.name}
        facts |= {"Highest count": int(counts.max()), "Dyads": spec.nobs}
        if family.unobserved:
            facts["Unobserved dyads"] = len(family.unobserved[0])
        return facts

    def endog_name(self) -> str:
        return self.network.response

    def arguments(self, spec: Spec[ValuedFamily]) -> dict[str, Any]:
        return super().arguments(spec) | {"response": self.network.response}

    def has_same_data(self, spec: Spec[ValuedFamily], other: Spec) -> bool:
        return isinstance(other.coding, CountCoding) and super().has_same_data(spec, other)

    def check_offsets(self, spec: Spec[ValuedFamily]) -> None:
        parameters = spec.parameters
        for k in np.flatnonzero(np.isinf(parameters.values)):
            is_high = bool(parameters.values[k] > 0)
            if not spec.family.bounds_reached()[is_high][parameters.statistic[k]]:
                raise DataError(
                    f"An infinite coefficient needs {parameters.names[k]} to be surely as "
                    f"{'high' if is_high else 'low'} as it can be, and in these data it is not."
                )

    def features(self, spec: Spec[ValuedFamily], states: States) -> dict[str, Feature]:
        every, counts = spec.family.design.every, spec.family.design.counts(states[0])
        of_ties = features(self.network, every[counts > 0])
        return count_features(self.network, every, counts) | of_ties

    def _measuring(self, formula: Any) -> Definition:
        own = read_reference(self.definition.reference)
        flat = "Geometric" if own.highest == np.inf else f"DiscUnif({own.lowest},{own.highest})"
        return Definition(formula, self.definition.constraints, reference=flat)

    def by_network(self, spec: Spec[ValuedFamily], sampled: ValuedFamily) -> ByNetwork:
        parts = spec.family.by_network(sampled)
        if len(parts.empty) == 1 or not spec.family.empty_summary().any():
            return replace(parts, empty=parts.empty + spec.family.empty_summary())
        each = np.eye(len(parts.empty), dtype=int)
        empty = [self.resampled(spec, counts).family.empty_summary() for counts in each]
        return replace(parts, empty=np.array(empty))

    def read(self, graphs: Any, covariates: Any, missing_dyads: Any = None) -> CountNetwork:
        response, bipartite = self.network.response, self.network.bipartite or False
        return CountNetwork(graphs, response, covariates, bipartite, missing_dyads)

    def predicted(self, spec: Spec[ValuedFamily], params: Array, seed: Seed) -> Any:
        family = spec.family
        means = family.design.counts(expected_values(family, spec.natural(params), seed))
        return labelled(self.network, family.design.every, means)


def offsets_of(parameters: Parameters) -> Array:
    """For each statistic, its fixed coefficient if it has one, and otherwise zero."""
    offsets = np.zeros(len(parameters.is_known))
    is_offset = ~parameters.free & (parameters.statistic >= 0)
    offsets[parameters.statistic[is_offset]] = parameters.values[is_offset]
    return offsets


def _check_forbidden_count(spec: Spec[GraphFamily], column: int, sign: float) -> None:
    family, name = spec.family, spec.statistic_names[column]
    if sign > 0:
        raise FormulaError(f"{name} depends on other ties, so its offset cannot be +inf.")
    if (value := family.observed[0, column]) > 1e-9:
        unobserved = ", with its unobserved dyads as non-ties," if family.unobserved else ""
        raise DataError(
            f"A coefficient of -inf forbids any {name}, but the network{unobserved} has {value:g}."
        )


def _count_dyads(
    family: GraphFamily, wanted: Array, test: Callable[[Any], Array], omitted: Array
) -> int:
    """How many observed free dyads, other than these, have values that pass the test."""
    omitted = np.union1d(omitted, family.unobserved.get(0, NO_SITES))
    try:
        parts = census(family.dyads, wanted, omitted)
        return int(sum(counts @ test(values) for values, counts in parts))
    except Unsupported as reason:
        raise DataError(f"An infinite offset cannot be used here: {reason}.") from None


def _fingerprint(network: Network, family: GraphFamily, like: Network) -> list[bytes]:
    """The data and the sample space, with the nodes in the order of another network."""
    places = np.array([like.number[label] for label in network.labels])
    previous = NO_SITES if network.previous is None else network.previous
    dyads = family.data[0], family.unobserved.get(0, NO_SITES), previous
    parts = [np.sort(network.sites_at(*places[np.array(nodes_of(x))])) for x in dyads]
    by_node = np.concatenate([family.space.lower, family.space.upper, family.dyads.free_degrees()])
    parts.append(by_node.reshape(-1, network.n)[:, np.argsort(places)])
    parts.append(np.array([family.space.keeps_count, network.is_directed]))
    return [part.tobytes() for part in parts]


def _is_required(sign: float, values: Any) -> Array:
    return values @ np.array([sign]) > 0
