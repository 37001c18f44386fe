"""The ``ERGM`` model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, wraps
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import (
    DataError,
    FormulaError,
    NoEstimateError,
    listing,
    quoted,
)
from unnormstat.core.family import States, Unsupported
from unnormstat.ergm.constraints.degrees import check_degrees
from unnormstat.ergm.constraints.family import family_on
from unnormstat.ergm.constraints.parse import read_constraints
from unnormstat.ergm.effects.dyads import Dyads
from unnormstat.ergm.effects.strata import census
from unnormstat.ergm.family import GraphFamily
from unnormstat.ergm.features import features
from unnormstat.ergm.formula import bind_formula
from unnormstat.ergm.graph.encoding import encode
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.language import first_reading
from unnormstat.ergm.monitors import monitor_of
from unnormstat.ergm.prediction import tie_probabilities
from unnormstat.ergm.results import ERGMResults
from unnormstat.ergm.tables import (
    asked_offsets,
    blocks_of,
    naming_notes,
    numbered,
    parameters_of,
    statnet_names,
)
from unnormstat.ergm.terms.base import Dyadic
from unnormstat.ergm.terms.objects import storable
from unnormstat.ergm.terms.references import reconciled
from unnormstat.ergm.valued.model import ValuedERGM
from unnormstat.legacy import Model
from unnormstat.mcmc.discrete.family import NO_SITES
from unnormstat.model import keeps_remarks
from unnormstat.spec import Feature

_NOTHING_OBSERVED = "Every dyad is fixed by the constraints or unobserved."


class ERGM(Model):
    """An exponential random graph model: p(y) ∝ exp(θ·T(y)), with T given by a formula.

    Parameters
    ----------
    network : networkx.Graph, networkx.DiGraph or igraph.Graph, or a list of them
        The observed network. Terms read its node attributes. The networks of a list are
        independent and share θ.
    formula : str or terms
        Terms as statnet writes them, such as ``"edges + gwesp(0.25, fixed=TRUE)"``, or a sum of
        objects from ``unnormstat.terms``, whose help defines each. Text is never run as code.
    constraints : str, optional
        statnet's constraints, joined by ``+``, such as ``"bd(maxout=4)"``, ``"degrees"`` or
        ``"fixedas(absent=x)"``.
    offset_coef : sequence of float or mapping, optional
        The fixed coefficients of the ``offset()`` terms, in order or by name. A coefficient of
        ``-inf`` forbids whatever its term counts.
    covariates : mapping, optional
        For each name used in a term or constraint, a graph or a DataFrame labelled by node. For
        a list of networks, a list of those, or one that they share.
    missing_dyads : iterable of pairs, optional
        Pairs of nodes whose tie was not observed, whatever the network holds there. For a list
        of networks, a list with the pairs of each.
    bipartite : str or False, optional
        The node attribute that gives the mode of a two-mode network. The lower value is mode 1.
        By default it is the one that ``graph.graph["two_mode"]`` names, as the readers set it.
        ``False`` takes such a network for one-mode.
    response : str, optional
        The tie attribute that holds counts. With it the model is of those counts, and takes the
        terms of statnet's ergm.count, such as ``"sum + nonzero + transitiveweights"``.
    reference : str, optional
        With ``response``, how counts are distributed at θ = 0: ``"Poisson"``, ``"Geometric"``,
        ``"Binomial(n)"`` or ``"DiscUnif(a,b)"``.
    target_stats : sequence of float or mapping, optional
        Fit to these values of the statistics that are not offsets, in order or by name. The
        network then gives only its nodes, and whatever the constraints keep of it.

    Raises
    ------
    DataError
        If the network has self-loops or repeated ties, or breaks a constraint.
    FormulaError
        If the formula or a constraint cannot be read, or does not suit the network.

    References
    ----------
    Hunter and Handcock (2006). Inference in curved exponential family models for networks. Journal
    of Computational and Graphical Statistics 15, 565-583.

    Krivitsky (2012). Exponential-family random graph models for valued networks. Electronic
    Journal of Statistics 6, 1100-1128.

    Examples
    --------
    >>> import unnormstat as us
    >>> model = us.ERGM(us.datasets.florentine(), "edges + nodecov('wealth')")
    >>> model.fit().params.round(3).to_dict()
    {'edges': -2.595, 'nodecov.wealth': 0.011}
    """

    _family: GraphFamily
    _results_type = ERGMResults

    @keeps_remarks
    def __init__(
        self,
        network: nx.Graph | Sequence[nx.Graph],
        formula: Any,
        *,
        constraints: str | None = None,
        offset_coef: Any = None,
        covariates: Mapping[str, Any] | None = None,
        missing_dyads: Iterable[Any] | None = None,
        bipartite: str | bool | None = None,
        response: str | None = None,
        reference: str | None = None,
        target_stats: Any = None,
    ) -> None:
        if response is not None or reference is not None:
            raise TypeError(f"{type(self).__name__} is for binary ties. For counts, use ERGM.")
        nodes = Network(network, covariates, bipartite, missing_dyads)
        self._build(nodes, formula, constraints, offset_coef)
        self._check_infinite_offsets()
        if target_stats is not None:
            self._family, self._parameters = self._family.with_targets(
                self._parameters, target_stats, self._names
            )

    @classmethod
    def _as_first_read(cls, **arguments: Any) -> Any:
        if cls is not ERGM or arguments.keys() & {"response", "target_stats"}:
            return cls(**arguments)  # the first release had no such models
        given, model = arguments.get, cls.__new__(cls)
        nodes = Network(*map(given, ["network", "covariates", "bipartite", "missing_dyads"]))
        nodes.old_readings = []
        model._build(nodes, given("formula"), given("constraints"), given("offset_coef"))
        model._check_infinite_offsets()
        return model

    @property
    def _has_first_reading(self) -> bool:
        return self._network.old_readings is not None

    def _reading_notes(self) -> list[str]:
        return first_reading.notes(self._network)

    def _build(
        self, nodes: Network, formula: Any, constraints: str | None, offset_coef: Any
    ) -> None:
        self._network, terms = nodes, bind_formula(formula, nodes)
        allowed = read_constraints(constraints, nodes)
        terms += allowed.terms
        self._formula, self._constraints = storable(formula), constraints
        self._statnet_names, blocks = statnet_names(terms), blocks_of(terms)
        self._names = numbered(self._statnet_names)
        self._is_asked = asked_offsets(terms)
        nodes.notes += naming_notes(terms)
        dyads = Dyads(
            nodes, [block for block in blocks if isinstance(block, Dyadic)], allowed.fixing
        )
        unobserved = nodes.unobserved[dyads.are_free(nodes.unobserved)]
        if len(unobserved) < len(nodes.unobserved):
            nodes.notes.append("Unobserved dyads that a constraint fixes were taken as non-ties.")
        if not dyads.counts.any() or (
            len(unobserved) == dyads.counts.sum() and not allowed.imputes
        ):
            raise DataError(_NOTHING_OBSERVED)
        family = family_on(allowed.space, blocks, dyads, [nodes.ties], _as_unobserved(unobserved))
        super().__init__(family, parameters_of(terms, offset_coef, family.units))

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        # A model of counts shares its arguments with this one, but not its states or samplers.
        if cls is ERGM and any(options.get(name) is not None for name in ("response", "reference")):
            if options.pop("target_stats", None) is not None:
                raise ValueError("target_stats is for binary ties, and does not go with response.")
            return ValuedERGM(*arguments, **options)
        return super().__new__(cls)

    __new__.__wrapped__ = __init__  # type: ignore[attr-defined]

    @property
    def _offsets(self) -> Array:
        """For each statistic, its fixed coefficient if it has one, and otherwise zero."""
        parameters, offsets = self._parameters, np.zeros(len(self._names))
        is_offset = ~parameters.free & (parameters.statistic >= 0)
        offsets[parameters.statistic[is_offset]] = parameters.values[is_offset]
        return offsets

    def _check_infinite_offsets(self) -> None:
        """Refuse data that such an offset gives no chance at all."""
        family, offsets = self._family, self._offsets
        dyads, ties = family.dyads, family.data[0][family.dyads.are_free(family.data[0])]
        for column in np.flatnonzero(np.isinf(offsets)):
            name, sign = self._names[column], np.sign(offsets[column])
            if family.dependent[column]:
                self._check_forbidden_count(int(column), sign)
                continue
            wanted = np.flatnonzero(~family.dependent) == column
            forbidden = ties[dyads.values_at(ties) @ (sign * wanted) < 0]
            if len(forbidden):
                raise DataError(
                    f"The infinite coefficient of {name} forbids {len(forbidden)} observed ties, "
                    f"such as {quoted(self._network.pairs(forbidden), 3)}. Remove them, or hold "
                    "them fixed with the blocks constraint."
                )
            if absent := self._count_dyads(wanted, partial(_is_required, sign), ties):
                raise DataError(
                    f"The infinite coefficient of {name} requires {absent} ties that are absent."
                )

    def _check_forbidden_count(self, column: int, sign: float) -> None:
        family, name = self._family, self._names[column]
        if sign > 0:
            raise FormulaError(f"{name} depends on other ties, so its offset cannot be +inf.")
        if (value := family.observed[0, column]) > 1e-9:
            unobserved = ", with its unobserved dyads as non-ties," if family.unobserved else ""
            raise DataError(
                f"A coefficient of -inf forbids any {name}, but the network{unobserved} has "
                f"{value:g}."
            )

    @property
    def _statistic_names(self) -> list[str]:
        return self._names

    @wraps(Model.statistics)
    def statistics(self, data: Any = None) -> pd.Series:
        return super().statistics(data).set_axis(self._statnet_names)

    def _has_same_data(self, other: Any) -> bool:
        if (
            type(self) is not type(other)
            or self._network.number.keys() != other._network.number.keys()
        ):
            return super()._has_same_data(other)
        return self._fingerprint(self._network) == other._fingerprint(self._network)

    def _fingerprint(self, like: Network) -> list[bytes]:
        """The data and the sample space, with the nodes in the order of another network."""
        network, family = self._network, self._family
        places = np.array([like.number[label] for label in network.labels])
        previous = NO_SITES if network.previous is None else network.previous
        dyads = family.data[0], family.unobserved.get(0, NO_SITES), previous
        parts = [np.sort(network.sites_at(*places[np.array(nodes_of(x))])) for x in dyads]
        by_node = np.concatenate(
            [family.space.lower, family.space.upper, family.dyads.free_degrees()]
        )
        parts.append(by_node.reshape(-1, network.n)[:, np.argsort(places)])
        parts.append(np.array([family.space.keeps_count, network.is_directed]))
        return [part.tobytes() for part in parts]

    def _count_dyads(self, wanted: Array, test: Callable[[Any], Array], omitted: Array) -> int:
        """How many observed free dyads, other than these, have values that pass the test."""
        omitted = np.union1d(omitted, self._family.unobserved.get(0, NO_SITES))
        try:
            parts = census(self._family.dyads, wanted, omitted)
            return int(sum(counts @ test(values) for values, counts in parts))
        except Unsupported as reason:
            raise DataError(f"An infinite offset cannot be used here: {reason}.") from None

    @property
    def _nobs(self) -> int:
        is_infinite = np.isinf(self._offsets[~self._family.dependent])
        return self._count_dyads(is_infinite, lambda rows: abs(rows).sum(axis=1) == 0, NO_SITES)

    def _check(self) -> None:
        family = self._family
        if len(family.unobserved.get(0, NO_SITES)) == family.n_sites:
            raise DataError(f"{_NOTHING_OBSERVED} Fit without the constraint observed.")
        if family.has_fixed_count:
            varies = ~family.held_constant
            if (is_held := self._parameters.free & ~self._parameters.touching(varies)).any():
                raise NoEstimateError(
                    f"The constraints ({self._constraints}) hold "
                    f"{listing(np.array(self.param_names)[is_held])} constant, so there is nothing "
                    "to estimate for it. Remove it from the formula."
                )

    def _encode(self, data: Any) -> tuple[States, dict[int, Array]]:
        ties, unobserved = encode(self._network, data)
        return [ties], _as_unobserved(unobserved[self._family.dyads.are_free(unobserved)])

    def _allowed(self, data: Any) -> tuple[States, dict[int, Array]]:
        """``_encode``, for data that have to meet the constraints."""
        (ties, unobserved), family = encode(self._network, data), self._family
        space, is_free, observed = family.space, family.dyads.are_free, family.data[0]
        # Whatever a constraint fixes is known, even if it was left open.
        ties = np.union1d(ties, np.intersect1d(unobserved[~is_free(unobserved)], observed))
        unobserved = unobserved[is_free(unobserved)]
        if len(changed := np.setxor1d(ties[~is_free(ties)], observed[~is_free(observed)])):
            pairs = quoted(self._network.pairs(changed), 3)
            raise DataError(f"The constraints fix these dyads at their other value: {pairs}.")
        if len(unobserved) and family.has_fixed_count:
            raise DataError(
                f"With the constraints {self._constraints!r}, no dyad can be left as NaN."
            )
        check_degrees(self._network, ties, space.lower, space.upper)
        ours, theirs = (np.sort(space.network_of[nodes_of(x)[0]]) for x in (observed, ties))
        if space.keeps_count and not np.array_equal(ours, theirs):
            raise DataError("The edges constraint needs as many ties as the model's network has.")
        return [ties], _as_unobserved(unobserved)

    def _conditioning(self, given: Any) -> tuple[States, list[Array]]:
        starts, sites = super()._conditioning(given)
        return [self._allowed(given)[0][0]] * len(starts), sites

    @property
    def _draw_bytes(self) -> int:
        return 1000 + 250 * self._network.n + 150 * len(self._family.data[0])

    def _decode(self, states: States) -> list[Any]:
        return [self._network.graph(state) for state in states]

    @property
    def _network_index(self) -> pd.Index:
        return pd.RangeIndex(len(self._network.numbers), name="network")

    def _require_observed(self, what: str) -> None:
        if self._family.has_targets:
            raise ValueError(
                f"{what} needs an observed network, and this model has only target_stats. Check "
                "it with diagnostics(), or look at what simulate() draws."
            )

    def _features(self, states: States) -> dict[str, Feature]:
        self._require_observed("gof")
        return features(self._network, states[0])

    def _monitor(self, formula: Any) -> Any:
        return monitor_of(self, formula)

    def _predict(self, params: Array, data: Any, seed: Seed) -> Any:
        if data is None and (self._family.dependents or self._family.is_constrained):
            self._require_observed("predict")
        family = self._family if data is None else self._family.with_data(*self._allowed(data))
        return tie_probabilities(self._network, family, self._natural(params), seed)

    def _describe(self) -> dict[str, Any]:
        facts = self._network.describe(self._family.data[0]) | {"Dyads": self._nobs}
        if self._family.has_targets:
            del facts["Ties"], facts["Isolates"]
        if self._family.unobserved:
            facts["Unobserved dyads"] = len(self._family.unobserved[0])
        return facts

    @property
    def _offset_coef(self) -> list[float]:
        return list(self._parameters.values[self._is_asked].tolist())

    def _arguments(self) -> dict[str, Any]:
        network, family = self._network, self._family
        unobserved = network.pairs_by_network(family.unobserved.get(0, NO_SITES))
        ties = network.ties if family.has_targets else family.data[0]
        arguments = {
            "network": network.as_observed(network.graph(ties)),
            "formula": self._formula,
            "constraints": self._constraints,
            "offset_coef": self._offset_coef,
            "covariates": network.given_covariates,
            "missing_dyads": network.as_given(unobserved) if family.unobserved else None,
            "bipartite": network.bipartite,
        }
        if family.has_targets:
            arguments["target_stats"] = [
                x for x in family.observed_total().tolist() if not np.isnan(x)
            ]
        return arguments

    def _notes(self) -> list[str]:
        constraints = [] if self._constraints is None else [f"Constraints: {self._constraints}."]
        if self._family.has_targets:
            constraints.append(
                "Fitted to target statistics, so there is no likelihood. The standard errors are "
                "those of one whole network with these statistics, not of a survey's sample."
            )
        notes = [*constraints, *self._network.data_notes(), *reconciled(self._network.notes)]
        return notes + self._reading_notes()


ERGM.register(ValuedERGM)


def _is_required(sign: float, values: Any) -> Array:
    return values @ np.array([sign]) > 0


def _as_unobserved(unobserved: Array) -> dict[int, Array]:
    return {0: unobserved} if len(unobserved) else {}
