"""The model that ``ERGM`` builds when it is given ``response=``."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import wraps
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, FormulaError, quoted, silenced
from unnormstat.core.family import States
from unnormstat.ergm.constraints.family import bounded_rows
from unnormstat.ergm.constraints.parse import read_constraints
from unnormstat.ergm.effects.classes import Classes, Nodes
from unnormstat.ergm.effects.dyads import Dyads
from unnormstat.ergm.features import features
from unnormstat.ergm.prediction import labelled
from unnormstat.ergm.tables import (
    asked_offsets,
    naming_notes,
    numbered,
    parameters_of,
    statnet_names,
)
from unnormstat.ergm.terms.objects import storable
from unnormstat.ergm.terms.references import reconciled
from unnormstat.ergm.valued.checks import count_features, expected_values
from unnormstat.ergm.valued.data import CountNetwork
from unnormstat.ergm.valued.design import CountDesign
from unnormstat.ergm.valued.family import ValuedFamily
from unnormstat.ergm.valued.formula import bind_valued, over_dyads
from unnormstat.ergm.valued.transforms import read_reference
from unnormstat.legacy import Model
from unnormstat.mcmc.discrete.family import NO_SITES
from unnormstat.model import keeps_remarks
from unnormstat.results import Results
from unnormstat.spec import Feature

MAX_DYADS = 2_000_000
# Each node has a row of counts as long as the largest network.
_MAX_CELLS = 50_000_000
_BASE = "log reference"


class ValuedResults(Results):
    """The ``Results`` of an ``ERGM`` with ``response=``.

    ``predict`` gives each dyad's expected count, given the other observed dyads.
    """

    def get_margeff(self) -> NoReturn:
        """Not available: marginal effects are on the probability of a tie, not on a count."""
        raise NotImplementedError("get_margeff() is for binary ties. For counts, use predict().")


class ValuedERGM(Model):
    """An ERGM for counts: p(y) ∝ h(y) exp(θ·T(y)), where h is the reference measure.

    ``ERGM`` documents its arguments.
    """

    _family: ValuedFamily
    _results_type = ValuedResults

    @keeps_remarks
    def __init__(
        self,
        network: Any,
        formula: Any,
        *,
        response: str | None = None,
        reference: str | None = None,
        constraints: str | None = None,
        offset_coef: Any = None,
        covariates: Mapping[str, Any] | None = None,
        missing_dyads: Iterable[Any] | None = None,
        bipartite: str | bool | None = None,
    ) -> None:
        self._network = nodes = CountNetwork(
            network,
            response,
            covariates=covariates,
            bipartite=bipartite,
            missing_dyads=missing_dyads,
        )
        measure, every = read_reference(reference), _every_dyad(nodes)
        counts, terms = nodes.counts_at(every, measure), bind_valued(formula, nodes)
        self._formula, self._constraints = storable(formula), constraints
        bound = [term.bound for term in terms]
        self._statnet_names, self._is_asked = statnet_names(bound), asked_offsets(bound)
        self._names = numbered(self._statnet_names)
        nodes.notes += naming_notes(bound)

        is_free = _free_dyads(nodes, constraints, every)
        if np.isnan(counts[~is_free]).any():
            raise DataError("The constraints fix some unobserved dyads. Give those a count.")
        if np.isnan(counts[is_free]).all():
            raise DataError("Every dyad is fixed by the constraints or unobserved.")
        if measure.log_weight is not None:
            terms.append(over_dyads({_BASE: measure.log_weight}, measure.sign))
        design = CountDesign(nodes, terms, measure, every, np.where(is_free, np.nan, counts))

        parameters = parameters_of(bound, offset_coef, design.units[: len(self._names)])
        is_intercept = np.isin(parameters.names, ["sum", "nonzero", "edges"])
        parameters = replace(parameters, penalized=~is_intercept)
        if measure.log_weight is not None:
            parameters = parameters.with_fixed_statistic(1.0)
        super().__init__(ValuedFamily(design, *_as_state(design, counts)), parameters)
        self._check_infinite_offsets()

    def _check_infinite_offsets(self) -> None:
        parameters = self._parameters
        for k in np.flatnonzero(np.isinf(parameters.values)):
            is_high = bool(parameters.values[k] > 0)
            if not self._family.bounds_reached()[is_high][parameters.statistic[k]]:
                raise DataError(
                    f"An infinite coefficient needs {parameters.names[k]} to be surely as "
                    f"{'high' if is_high else 'low'} as it can be, and in these data it is not."
                )

    @property
    def _statistic_names(self) -> list[str]:
        has_base = self._family.design.reference.log_weight is not None
        return [*self._names, _BASE] if has_base else self._names

    @property
    def _nobs(self) -> int:
        return self._family.n_sites - len(self._family.unobserved.get(0, NO_SITES))

    @property
    def endog_names(self) -> str:
        """The tie attribute, which statsmodels' tables use as a column heading."""
        return self._network.response

    def _encode(self, data: Any) -> tuple[States, dict[int, Array]]:
        design = self._family.design
        counts = self._network.counts_at(design.every, design.reference, data)
        if (is_changed := ~design.is_free & (np.abs(counts - design.background) > 0)).any():
            pairs = quoted(self._network.pairs(design.every[is_changed]), 3)
            raise DataError(f"The constraints fix these dyads at another count: {pairs}.")
        return _as_state(design, counts)

    def _decode(self, states: States) -> list[Any]:
        design = self._family.design
        return [self._network.with_counts(design.every, design.counts(state)) for state in states]

    def _features(self, states: States) -> dict[str, Feature]:
        every, counts = self._family.design.every, self._family.design.counts(states[0])
        of_ties = features(self._network, every[counts > 0])
        return count_features(self._network, every, counts) | of_ties

    def _predict(self, params: Array, data: Any, seed: Seed) -> Any:
        family = self._family if data is None else self._family.with_data(*self._encode(data))
        means = family.design.counts(expected_values(family, self._natural(params), seed))
        return labelled(self._network, family.design.every, means)

    def _monitor(self, formula: Any) -> "ValuedERGM":
        """A model with the same sites and no reference measure, whose T is that of these terms."""
        own = self._family.design.reference
        flat = "Geometric" if own.highest == np.inf else f"DiscUnif({own.lowest},{own.highest})"
        changes: dict[str, Any] = {"formula": formula, "reference": flat, "offset_coef": None}
        with silenced():
            return ValuedERGM(**self._arguments() | changes)

    @wraps(Model.statistics)
    def statistics(self, data: Any = None) -> pd.Series:
        return super().statistics(data).set_axis(self._statnet_names)

    def _describe(self) -> dict[str, Any]:
        family, counts = self._family, self._family.design.counts(self._family.data[0])
        facts = self._network.describe(family.design.every[counts > 0])
        facts |= {"Response": self._network.response, "Reference": family.design.reference.name}
        facts |= {"Highest count": int(counts.max()), "Dyads": self._nobs}
        if family.unobserved:
            facts["Unobserved dyads"] = len(family.unobserved[0])
        return facts

    def _arguments(self) -> dict[str, Any]:
        network, family, parameters = self._network, self._family, self._parameters
        unobserved = network.pairs_by_network(
            family.design.dyads[family.unobserved.get(0, NO_SITES)]
        )
        return {
            "network": network.as_observed(self._decode(family.data)[0]),
            "formula": self._formula,
            "response": network.response,
            "reference": family.design.reference.name,
            "constraints": self._constraints,
            "offset_coef": parameters.values[self._is_asked].tolist(),
            "covariates": network.given_covariates,
            "missing_dyads": network.as_given(unobserved) if family.unobserved else None,
            "bipartite": network.bipartite,
        }

    def _notes(self) -> list[str]:
        constraints = [] if self._constraints is None else [f"Constraints: {self._constraints}."]
        return [*constraints, *self._network.data_notes(), *reconciled(self._network.notes)]


def _every_dyad(network: CountNetwork) -> Array:
    classes = Classes(Nodes(network.network_of, network.is_second, network.is_directed), [])
    n_dyads = classes.count(*classes.ends(np.arange(classes.n_pairs))).sum()
    if n_dyads > MAX_DYADS:
        raise DataError(f"A valued model takes at most {MAX_DYADS:,} dyads, not {n_dyads:,}.")
    if network.n * np.bincount(network.network_of).max() > _MAX_CELLS:
        raise DataError(
            f"In a valued model, all the nodes times those of the largest network may be at most "
            f"{_MAX_CELLS:,}."
        )
    return Dyads(network, []).free_sites


def _free_dyads(network: CountNetwork, constraints: str | None, every: Array) -> Array:
    allowed = read_constraints(constraints, network)
    if allowed.space.keeps_count or bounded_rows(allowed.space, network.n).any() or allowed.terms:
        raise FormulaError(
            f"The constraints {constraints!r} are made for binary ties. A valued model takes only "
            "those that fix dyads, such as blocks and blockdiag."
        )
    return Dyads(network, [], allowed.fixing).are_free(every)


def _as_state(design: CountDesign, counts: Array) -> tuple[States, dict[int, Array]]:
    values = counts[design.is_free] - design.reference.lowest
    unobserved = np.flatnonzero(np.isnan(values))
    return [np.nan_to_num(values).astype(np.int64)], {0: unobserved} if len(unobserved) else {}
