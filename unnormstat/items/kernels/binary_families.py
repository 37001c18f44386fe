"""Binary items as families, with a fast Gibbs sampler for dense couplings.

Each item's log-odds is kept up to date as a fixed-point integer, so rounding never builds up and
a flip is a few vector additions. An update compares that with a logistic variate; a batch of
those is drawn beforehand, in a loop with no branches.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from unnormstat._jit.decorators import implements, inlined, kernel
from unnormstat.core.arrays import Array, Seed
from unnormstat.core.design import SparseDesign, equal_groups
from unnormstat.core.family import Chain, Exact, States, Unsupported
from unnormstat.core.objectives import ChangeStatistics, SumOverObservations
from unnormstat.core.random import below, coin, draw_logistic, next_bits
from unnormstat.inputs.binary_values import split_unobserved
from unnormstat.items.existence import refuse_constant_items, refuse_empty_cells
from unnormstat.items.family import ItemFamily, TableFamily, leading_axes
from unnormstat.items.kernels.binary import BinaryLayout
from unnormstat.items.kernels.binary_objectives import PairEnumeration, PairPseudoLikelihood
from unnormstat.mcmc.discrete.conditionals import IsingFamily, site_probabilities
from unnormstat.mcmc.discrete.family import MAX_ENUMERATED_SITES, NO_SITES, BinaryFamily
from unnormstat.mcmc.discrete.jumps import Jumps
from unnormstat.mcmc.discrete.primitives import copy_into, count_flip, log_odds, toggle

# Every variate is smaller than the first. Up to the second, parameters are rounded by under 1e-6.
_MIN_RANGE, _MAX_RANGE = 32.0, 1024.0
_LANES = 16
_BATCH = 1024
# With fewer cells, keeping a table's T up to date costs less than working it out for each draw.
_LARGE_TABLE = 500
# A flat histogram already crosses most modes, and a round of jumps costs several sweeps.
_SWEEPS_PER_JUMP = 4


class FixedPoint(NamedTuple):
    """Fields and couplings in the 0/1 coding, times ``scale``, padded to whole vectors.

    A table with covariates has a row of fields for each of its own.
    """

    fields: Array
    couplings: Array
    scale: np.float32


def fixed_point(fields: Array, couplings: Array) -> FixedPoint | None:
    """None if some log-odds could be too large to hold accurately."""
    reach = max(_MIN_RANGE, float(np.max(np.abs(fields) + np.abs(couplings).sum(axis=1))))
    if reach > _MAX_RANGE:
        return None
    scale, padding = np.float32(2**30 / reach), (0, -len(couplings) % _LANES)
    return FixedPoint(
        np.pad(np.rint(fields * scale), [(0, 0)] * (fields.ndim - 1) + [padding]).astype(np.int32),
        np.pad(np.rint(couplings * scale), ((0, 0), padding)).astype(np.int32),
        scale,
    )


class PairChain(Chain):
    def __init__(self, model: FixedPoint, state: Array, sites: Array, stream: Array) -> None:
        self.model, self.x, self.sites, self.stream = model, state.copy(), sites, stream
        self.log_odds = model.fields + model.couplings[state == 1].sum(axis=0, dtype=np.int32)
        self._variates = np.empty(max(_BATCH, len(sites)), np.int32)

    def run(self, out: Array, thin: int) -> None:
        state = self.x, self.log_odds, self._variates
        _sweeps(self.model, self.sites, *state, self.stream, out, thin)

    def state(self) -> Array:
        return self.x.copy()


class BiasedChain(PairChain):
    """The same on p(x)·exp(bias[K]), where K items are on, with jumps between modes."""

    def __init__(
        self, model: FixedPoint, state: Array, stream: Array, jumps: Jumps, bias: Array
    ) -> None:
        super().__init__(model, state, np.arange(len(state)), stream)
        self.jumps, self.bias = jumps, np.rint(bias * float(model.scale)).astype(np.int64)

    def run(self, out: Array, thin: int) -> None:
        state = self.x, self.log_odds, self._variates
        _biased_sweeps(self.model, self.jumps, self.bias, *state, self.stream, out, thin)


class TableChain(Chain):
    """The same for every row of a table."""

    def __init__(
        self, model: FixedPoint, table: Array, summarize: Callable[[Array], Array], stream: Array
    ) -> None:
        self.model, self.x, self.summarize, self.stream = model, table.copy(), summarize, stream
        self.log_odds = model.fields + (table @ model.couplings.astype(float)).astype(np.int32)
        self._variates = np.empty(max(_BATCH, table.shape[1]), np.int32)

    def run(self, out: Array, thin: int) -> None:
        for summary in out:
            _table_sweeps(self.model, self.x, self.log_odds, self._variates, self.stream, thin)
            summary[:] = self.summarize(self.x)

    def state(self) -> Array:
        return self.x.flatten()


@inlined
def _update(model: FixedPoint, site: np.uint64, variate: int, x: Array, log_odds: Array) -> None:
    """An item is on if its log-odds exceed a logistic variate.

    ``log_odds`` is always exactly the fields plus the couplings of the items that are on.
    """
    sign = np.int32(np.int32(log_odds[site] > variate) - np.int32(x[site]))
    if sign:
        x[site] ^= 1
        couplings = model.couplings[site]
        for other in range(len(log_odds)):
            log_odds[other] += sign * couplings[other]


@kernel
def _sweeps(
    model: FixedPoint,
    sites: Array,
    x: Array,
    log_odds: Array,
    variates: Array,
    stream: Array,
    out: Array,
    thin: int,
) -> None:
    used = len(variates)
    for draw in range(len(out)):
        for _ in range(thin):
            if used + len(sites) > len(variates):
                draw_logistic(variates, model.scale, next_bits(stream))
                used = 0
            batch = variates[used:]
            used += len(sites)
            for k in range(len(sites)):
                _update(model, np.uint64(sites[k]), batch[k], x, log_odds)
        copy_into(x, out[draw])


@inlined
def _flip_all(model: FixedPoint, swaps: Array, x: Array, log_odds: Array) -> tuple[int, int]:
    """Returns the change in η·T, in fixed point, and in the number of items that are on."""
    gain, more_on = 0, 0
    for row in range(len(swaps)):
        site = np.uint64(swaps[row, 0])
        sign = 1 - 2 * int(x[site])
        gain, more_on = gain + sign * log_odds[site], more_on + sign
        _update(model, site, log_odds[site] - sign, x, log_odds)
    return gain, more_on


@kernel
def _biased_sweeps(
    model: FixedPoint,
    jumps: Jumps,
    bias: Array,
    x: Array,
    log_odds: Array,
    variates: Array,
    stream: Array,
    out: Array,
    thin: int,
) -> None:
    used, n_on = len(variates), 0
    for site in range(len(x)):
        n_on += int(x[site])
    for draw in range(len(out)):
        for _ in range(thin):
            for _try in range(jumps.tries if below(stream, _SWEEPS_PER_JUMP) == 0 else 0):
                k = below(stream, len(jumps.starts) - 1)
                swaps = jumps.swaps[jumps.starts[k] : jumps.starts[k + 1]]
                gain, more_on = _flip_all(model, swaps, x, log_odds)
                if coin(stream, (gain + bias[n_on + more_on] - bias[n_on]) / model.scale):
                    n_on += more_on
                else:
                    _flip_all(model, swaps, x, log_odds)
            if used + len(x) > len(variates):
                draw_logistic(variates, model.scale, next_bits(stream))
                used = 0
            batch = variates[used:]
            used += len(x)
            for site in range(len(x)):
                others = np.uint64(n_on - int(x[site]))
                variate = batch[site] + bias[others] - bias[others + np.uint64(1)]
                if (log_odds[site] > variate) != (x[site] == 1):
                    n_on += 1 - 2 * int(x[site])
                    _update(model, np.uint64(site), variate, x, log_odds)
        copy_into(x, out[draw])


@kernel
def _table_sweeps(
    model: FixedPoint, table: Array, log_odds: Array, variates: Array, stream: Array, sweeps: int
) -> None:
    used, n_items = len(variates), table.shape[1]
    for row in range(len(table)):
        x, own = table[row], log_odds[row]
        for _ in range(sweeps):
            if used + n_items > len(variates):
                draw_logistic(variates, model.scale, next_bits(stream))
                used = 0
            batch = variates[used:]
            used += n_items
            for item in range(n_items):
                _update(model, np.uint64(item), batch[item], x, own)


class PairSystem(NamedTuple):
    x: Array
    summary: Array
    free: Array
    #: Each item's log-odds given the rest, kept up to date.
    local_fields: Array
    #: In the 0/1 coding.
    couplings: Array


@implements(log_odds, PairSystem)
def _log_odds(system: PairSystem, site: int) -> float:
    return system.local_fields[site]


@implements(count_flip, PairSystem)
def _count_flip(system: PairSystem, site: int) -> None:
    system.summary[site] = system.x[site] ^ 1


@implements(toggle, PairSystem)
def _toggle(system: PairSystem, site: int) -> None:
    sign, couplings = 1.0 - 2.0 * system.x[site], system.couplings[site]
    system.x[site] ^= 1
    for other in range(len(couplings)):
        system.local_fields[other] += sign * couplings[other]


class BinaryItems(ItemFamily, IsingFamily):
    layout: BinaryLayout
    split = staticmethod(split_unobserved)
    _latest: tuple[bytes, Array, Array, FixedPoint | None] | None = None

    def table_of(
        self, covariates: Array, data: States, unobserved: dict[int, Array]
    ) -> "BinaryTable":
        return BinaryTable(self, covariates, data, unobserved)

    def _binary(self, eta: Array) -> tuple[Array, Array, FixedPoint | None]:
        """The fields and couplings in the 0/1 coding, which many chains share."""
        latest, key = self._latest, eta.tobytes()
        if latest is None or latest[0] != key:
            binary = self.layout.as_zero_one(*self.layout.split(eta))
            latest = self._latest = key, *binary, fixed_point(*binary)
        return latest[1:]

    def system(self, eta: Array, free: Array = NO_SITES) -> PairSystem:
        (fields, couplings, _), x = self._binary(eta), self.empty_summary()
        return PairSystem(x, x.copy(), free, fields.copy(), couplings)

    def site_log_odds(self, eta: Array, states: Array) -> Array:
        fields, couplings, _ = self._binary(eta)
        return states @ couplings + fields

    def chain(
        self,
        eta: Array,
        state: Array,
        stream: Array,
        *,
        sampler: str = "auto",
        sites: Array | None = None,
        stop_on_runaway: bool = False,
    ) -> Chain:
        model = self._binary(eta)[2]
        if sampler == "metropolis" or model is None:
            return super().chain(eta, state, stream, sampler=sampler, sites=sites)
        return PairChain(model, state, self.all_sites() if sites is None else sites, stream)

    def jumping_chain(
        self, eta: Array, state: Array, stream: Array, sites: Array | None, jumps: Any, bias: Array
    ) -> Chain:
        if not len(bias) or sites is not None or (model := self._binary(eta)[2]) is None:
            return super().jumping_chain(eta, state, stream, sites, jumps, bias)
        return BiasedChain(model, state, stream, jumps or Jumps.of([], self.n_sites), bias)

    def far_states(self, eta: Array, rng: np.random.Generator) -> list[Array]:
        """Also each way of taking sides along the couplings' leading axes."""
        axes = leading_axes(self._binary(eta)[1])
        sides = [axis > 0.25 * np.abs(axis).max() for axis in axes]
        return [*self.from_vectors(np.array(sides)), *super().far_states(eta, rng)]

    def loaded_system(self, eta: Array, state: Array, free: Array) -> PairSystem:
        system = self.system(eta, free)
        system.x[:] = system.summary[:] = state
        system.local_fields[:] += system.couplings @ state
        return system

    def chances(self, eta: Array, seed: Seed) -> Array:
        return _by_level(site_probabilities(self, eta, seed))

    def observed_total(self) -> Array:
        values = self.seen_features
        return self.layout.join(self.weights @ values, values.T * self.weights @ values)

    def regressions(
        self, states: Array, is_observed: Array, covariates: Array
    ) -> SumOverObservations:
        return PairPseudoLikelihood(self.layout, states, is_observed, covariates)

    def row_changes(self, states: Array, weights: Array, covariates: Array) -> ChangeStatistics:
        layout, d = self.layout, self.n_sites
        effects = layout.width + np.arange(covariates.shape[1] * d).reshape(-1, d)
        places, columns = (
            np.hstack([layout.index, effects.T]),
            np.hstack([layout.features(states), covariates]),
        )
        items, partners = np.nonzero(places >= 0)
        others = np.where(items == partners, 1.0, columns[:, partners])
        ends = np.cumsum(np.tile(np.bincount(items), len(states)))
        cells = others.ravel() * (1.0 - layout.off), np.tile(places[items, partners], len(states))
        matrix = csr_array((*cells, np.r_[0, ends]), (states.size, layout.width + effects.size))
        return ChangeStatistics(
            SparseDesign(matrix), states.ravel(), weights.ravel(), equal_groups(states.size, d)
        )

    def exact(self) -> Exact:
        if self.n_sites > MAX_ENUMERATED_SITES:
            raise Unsupported(
                f"enumeration is limited to {MAX_ENUMERATED_SITES} items, and there are "
                f"{self.n_sites}"
            )
        completions = sum(2.0 ** len(sites) for sites in self.unobserved.values())
        if completions > 2**MAX_ENUMERATED_SITES:
            raise Unsupported(f"the missing answers have {completions:.2g} completions, too many")
        cost = 2.0**self.n_sites * self.n_sites * 4 + completions * self.layout.width**2 / 20
        return Exact(PairEnumeration(self.layout), cost, self.enumerated_completions)

    def refuse_constant_items(self) -> None:
        refuse_constant_items(self.indicators, self.items)

    def refuse_empty_cells(self) -> None:
        refuse_empty_cells(self.indicators, self.items, self.layout)


def _by_level(chances: Array) -> Array:
    return np.stack([1.0 - chances, chances], axis=-1)


class TableSystem(NamedTuple):
    x: Array
    summary: Array
    free: Array
    #: Each cell's log-odds when the rest of its row is off, and the couplings in the 0/1 coding.
    fields: Array
    couplings: Array
    covariates: Array
    #: ``BinaryLayout.index``, the value of off, and where the covariates' statistics start.
    places: Array
    off: float
    width: int


@implements(log_odds, TableSystem)
def _cell_log_odds(system: TableSystem, site: int) -> float:
    item = site % len(system.places)
    total = system.fields[site]
    for other in range(len(system.places)):
        total += system.couplings[item, other] * system.x[site - item + other]
    return total


@implements(count_flip, TableSystem)
def _count_cell_flip(system: TableSystem, site: int) -> None:
    d, rise = len(system.places), 1.0 - system.off
    row, item = divmod(site, d)
    step = rise * (1.0 - 2.0 * system.x[site])
    for other in range(d):
        if other == item:
            system.summary[item] += step
        elif system.places[item, other] >= 0:
            value = system.off + rise * system.x[row * d + other]
            system.summary[system.places[item, other]] += step * value
    for k in range(system.covariates.shape[1]):
        system.summary[system.width + k * d + item] += step * system.covariates[row, k]


class BinaryTable(TableFamily, BinaryFamily):
    layout: BinaryLayout
    _latest: tuple[bytes, Array, Array, FixedPoint | None] | None = None

    def _binary(self, eta: Array) -> tuple[Array, Array, FixedPoint | None]:
        """Each row's fields and the couplings, in the 0/1 coding."""
        latest, key = self._latest, eta.tobytes()
        if latest is None or latest[0] != key:
            fields, couplings = self.layout.split(eta)
            fields = fields + self.layout.shifts(eta, self.row_covariates)
            binary = self.layout.as_zero_one(fields, couplings)
            latest = self._latest = key, *binary, fixed_point(*binary)
        return latest[1:]

    def system(self, eta: Array, free: Array = NO_SITES) -> TableSystem:
        fields, couplings, _ = self._binary(eta)
        return TableSystem(
            x=np.zeros(self.n_sites, np.uint8),
            summary=self.empty_summary(),
            free=free,
            fields=fields.ravel(),
            couplings=couplings,
            covariates=self.row_covariates,
            places=self.layout.index,
            off=float(self.layout.off),
            width=self.layout.width,
        )

    def chain(
        self,
        eta: Array,
        state: Array,
        stream: Array,
        *,
        sampler: str = "auto",
        sites: Array | None = None,
        stop_on_runaway: bool = False,
    ) -> Chain:
        is_plain = sampler != "metropolis" and sites is None and self.n_sites >= _LARGE_TABLE
        if not is_plain or (model := self._binary(eta)[2]) is None:
            return super().chain(eta, state, stream, sampler=sampler, sites=sites)
        return TableChain(model, state.reshape(self.shape), self.total, stream)

    def total(self, table: Array) -> Array:
        values = self.layout.features(table)
        products, effects = values.T @ values, self._multipliers @ values
        return np.concatenate([self.layout.join(effects[0], products), effects[1:].ravel()])

    @cached_property
    def _multipliers(self) -> Array:
        return np.vstack([np.ones(self.shape[0]), self.row_covariates.T])
