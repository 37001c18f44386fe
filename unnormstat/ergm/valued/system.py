"""The primitives of a valued ERGM. A site is a free dyad, and its value the count less the lowest.

Besides the counts, the system keeps *layers*: binary graphs of the dyads whose counts lie in a
range. Layer 0 has those that are not zero, and the others serve the terms inside ``B()``.
"""

from typing import NamedTuple

import numpy as np

from unnormstat._jit.decorators import call_at, implements, inlined, kernel, subroutine
from unnormstat._jit.references import by_reference
from unnormstat.core.arrays import Array
from unnormstat.core.random import below, uniform
from unnormstat.ergm.graph.adjacency import IN, OUT, degree, spend
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.graph.ties import COUNT, Ties, add, drop, hide, layer, show
from unnormstat.ergm.samplers.system import Penalty, penalty_between, penalty_of
from unnormstat.ergm.samplers.term_table import TermTable
from unnormstat.ergm.terms.base import Settings
from unnormstat.ergm.terms.counts import Counts, count_at
from unnormstat.ergm.terms.transforms import transformed
from unnormstat.mcmc.discrete.many_valued import (
    count_scales,
    count_value,
    many_valued,
    propose_count,
    put_value,
)
from unnormstat.mcmc.discrete.primitives import (
    UNBOUNDED,
    advance,
    clear,
    copy_into,
    log_gain,
    n_values,
    propose_value,
    set_value,
)

_TIE_SHARE = 0.5
# With up to this many values, a proposal is any other one.
_FEW_LEVELS = 8


class Independent(NamedTuple):
    """The dyad-independent statistics."""

    #: A row for each distinct transform, and their values at the low counts.
    transforms: Array
    tabulated: Array
    #: The covariates, as a sparse matrix with a row for each site and the summary's columns.
    starts: Array
    columns: Array
    covariates: Array
    transform_of: Array


class Dependence(NamedTuple):
    """The dependent statistics: first those of the counts, then those of the layers."""

    addresses: Array
    options: Array
    binary: TermTable
    layer_of: Array
    #: The least and the most count of a tie in each layer.
    ranges: Array
    columns: Array


@by_reference
@many_valued
class ValuedSystem(NamedTuple):
    x: Array
    summary: Array
    free: Array
    weights: Array
    counts: Counts
    #: Each array has a first axis for the layer.
    layers: Ties
    #: The dyad of each site, and beside ``counts.values`` the site of each dyad, or -1.
    dyads: Array
    site_at: Array
    lowest: int
    n_levels: int
    #: A typical value other than zero.
    scale: float
    independent: Independent
    dependence: Dependence
    eta: Array
    #: For each site, the coefficient of each transform.
    slopes: Array
    #: The dependent statistics' change, as last evaluated.
    change: Array
    #: Only ``advance`` heeds it.
    penalty: Penalty = penalty_of(None)


@inlined
def _crossing(ranges: Array, k: int, old: float, new: float) -> int:
    """+1 if the dyad enters layer k, -1 if it leaves, and otherwise 0."""
    return int(ranges[k, 0] <= new <= ranges[k, 1]) - int(ranges[k, 0] <= old <= ranges[k, 1])


@inlined
def _transform(independent: Independent, k: int, count: int) -> float:
    if count < len(independent.tabulated):
        return independent.tabulated[np.uint64(count), k]
    rules = independent.transforms
    return transformed(rules[k, 0], rules[k, 1], rules[k, 2], float(count))


@subroutine
def _layer_change(
    layers: Ties, terms: TermTable, t: int, k: int, tail: int, head: int, sign: int, out: Array
) -> None:
    """The change in binary term t as the dyad enters or leaves layer k."""
    ties = layer(layers, k)
    place = hide(ties, tail, head) if sign < 0 else 0
    settings = Settings(terms.options[t], terms.labels[t], terms.tables[t])
    call_at(terms.addresses[t], (ties.net, tail, head, settings, out))
    if sign < 0:
        show(ties, tail, head, place)
        for column in range(len(out)):
            out[column] = -out[column]


@inlined
def _evaluate(system: ValuedSystem, dyad: int, new: float) -> None:
    """Fill ``change`` for a new count, and leave the state as it is."""
    terms, counts, change = system.dependence, system.counts, system.change
    (tail, head), n_valued = nodes_of(dyad), len(terms.addresses)
    spend(counts.net, (degree(counts.net, tail, OUT) + 1) * (degree(counts.net, head, IN) + 1))
    for k in range(len(change)):
        change[k] = 0.0
    for t in range(n_valued):
        call_at(terms.addresses[t], (counts, tail, head, new, terms.options[t], change[t : t + 1]))
    for t in range(len(terms.layer_of)):
        sign = _crossing(terms.ranges, terms.layer_of[t], count_at(counts, tail, head), new)
        if sign:
            out = change[n_valued + terms.binary.starts[t] : n_valued + terms.binary.starts[t + 1]]
            _layer_change(system.layers, terms.binary, t, terms.layer_of[t], tail, head, sign, out)


@inlined
def _count_dependent(system: ValuedSystem) -> None:
    for k in range(len(system.change)):
        system.summary[system.dependence.columns[k]] += system.change[k]


@subroutine
def _put(counts: Counts, layers: Ties, ranges: Array, dyad: int, new: float) -> None:
    """Give a dyad its count, and keep the totals and the layers in step."""
    tail, head = nodes_of(dyad)
    old, own = count_at(counts, tail, head), counts.network_of[tail]
    counts.values[tail, counts.place[head]] = new
    if not counts.net.inward:
        counts.values[head, counts.place[tail]] = new
    counts.totals[own, 0] += new - old
    counts.totals[own, 1] += np.sqrt(new) - np.sqrt(old)
    for k in range(len(ranges)):
        sign, ties = _crossing(ranges, k, old, new), layer(layers, k)
        if sign > 0:
            add(ties, tail, head)
        elif sign < 0:
            drop(ties, hide(ties, tail, head))


@inlined
def _gain(system: ValuedSystem, site: int, value: int) -> float:
    """``log_gain``, which leaves the dependent statistics' part in ``change``."""
    old, new, gain = system.lowest + system.x[site], system.lowest + value, 0.0
    for k in range(system.slopes.shape[1]):
        step = _transform(system.independent, k, new) - _transform(system.independent, k, old)
        gain += system.slopes[site, k] * step
    _evaluate(system, system.dyads[site], float(new))
    for k in range(len(system.change)):
        gain += system.eta[system.dependence.columns[k]] * system.change[k]
    return gain


@inlined
def _count_evaluated(system: ValuedSystem, site: int, value: int) -> None:
    terms, old, new = system.independent, system.lowest + system.x[site], system.lowest + value
    for entry in range(terms.starts[site], terms.starts[site + 1]):
        column = terms.columns[entry]
        k = terms.transform_of[column]
        step = _transform(terms, k, new) - _transform(terms, k, old)
        system.summary[column] += terms.covariates[entry] * step
    _count_dependent(system)


@implements(n_values, ValuedSystem)
def _n_values(system: ValuedSystem, site: int) -> int:
    return system.n_levels


@implements(log_gain, ValuedSystem)
def _log_gain(system: ValuedSystem, site: int, value: int) -> float:
    return 0.0 if value == system.x[site] else _gain(system, site, value)


@implements(count_value, ValuedSystem)
def _count_value(system: ValuedSystem, site: int, value: int) -> None:
    if value != system.x[site]:
        _evaluate(system, system.dyads[site], float(system.lowest + value))
        _count_evaluated(system, site, value)


@implements(put_value, ValuedSystem)
def _put_value(system: ValuedSystem, site: int, value: int) -> None:
    system.x[site], count = value, float(system.lowest + value)
    _put(system.counts, system.layers, system.dependence.ranges, system.dyads[site], count)


@implements(count_scales, ValuedSystem)
def _count_scales(system: ValuedSystem, site: int) -> tuple[float, int]:
    return system.scale, max(1, int(np.sqrt(system.scale)))


@implements(propose_value, ValuedSystem)
def _propose_value(system: ValuedSystem, site: int, stream: Array) -> tuple[int, float]:
    own, n_levels = system.x[site], system.n_levels
    if UNBOUNDED < n_levels <= _FEW_LEVELS:
        return (own + 1 + below(stream, n_levels - 1)) % n_levels, 0.0
    mean, step = count_scales(system, site)
    value, log_ratio = propose_count(own, mean, step, stream)
    return (value, log_ratio) if n_levels == UNBOUNDED or value < n_levels else (own, 0.0)


@inlined
def _site_of_tie(system: ValuedSystem, place: int) -> int:
    tail, head = nodes_of(system.layers.sites[0, place])
    return system.site_at[tail, system.counts.place[head]]


@implements(clear, ValuedSystem)
def _clear(system: ValuedSystem) -> None:
    # Backwards, because the last tie takes the place of one that is dropped.
    for place in range(system.layers.status[0, COUNT] - 1, -1, -1):
        site = _site_of_tie(system, place)
        if site >= 0:
            put_value(system, site, 0)


@inlined
def _chance_of_site(n_sites: int, n_ties: int, is_tie: bool) -> float:
    return (1 - _TIE_SHARE) / n_sites + (_TIE_SHARE / n_ties if is_tie else 0.0)


@subroutine
def _penalty_change(system: ValuedSystem, site: int, value: int) -> float:
    """What the penalty would gain from this value, which was the last to be evaluated."""
    before = system.penalty.change
    copy_into(system.summary, before)
    _count_evaluated(system, site, value)
    gain = penalty_between(system.penalty, before, system.summary)
    copy_into(before, system.summary)
    return gain


@subroutine
def _steps(system: ValuedSystem, steps: int, stream: Array) -> None:
    """Metropolis–Hastings steps, half at any dyad and half at one whose count is not zero.

    A sparse network would otherwise spend nearly all its steps on zeros that stay zero. The ratio
    allows for the chance of picking the site, before the step and after it.
    """
    n_sites = len(system.x)
    for _ in range(steps):
        n_ties, site = system.layers.status[0, COUNT], below(stream, n_sites)
        if uniform(stream) < _TIE_SHARE:
            site = _site_of_tie(system, below(stream, n_ties)) if n_ties else -1
        if site < 0:
            continue
        value, log_ratio = propose_value(system, site, stream)
        if value == system.x[site]:
            continue
        was_tie, is_tie = system.lowest + system.x[site] > 0, system.lowest + value > 0
        forth = _chance_of_site(n_sites, n_ties, was_tie)
        back = _chance_of_site(n_sites, n_ties + int(is_tie) - int(was_tie), is_tie)
        log_ratio += _gain(system, site, value)
        if len(system.penalty.strengths):
            log_ratio -= _penalty_change(system, site, value)
        if uniform(stream) * forth < back * np.exp(log_ratio):
            _count_evaluated(system, site, value)
            put_value(system, site, value)


@implements(advance, ValuedSystem)
def _advance(system: ValuedSystem, steps: int, stream: Array) -> None:
    _steps(system, steps, stream)


@kernel
def metropolis_hastings(
    system: ValuedSystem, stream: Array, out: Array, thin: int, sweep_size: int
) -> None:
    for draw in range(len(out)):
        _steps(system, thin * sweep_size, stream)
        copy_into(system.summary, out[draw])


@kernel
def fill(system: ValuedSystem, dyads: Array, counts: Array) -> None:
    """Give these dyads their counts, and add the dependent statistics' change to the summary."""
    for k in range(len(dyads)):
        _evaluate(system, dyads[k], counts[k])
        _count_dependent(system)
        _put(system.counts, system.layers, system.dependence.ranges, dyads[k], counts[k])


@kernel
def climb(system: ValuedSystem, values: Array, factors: Array, bonus: float, top: int) -> None:
    """Give the free sites these values. Then give each in turn the best of 0, ``top`` and these
    multiples of its value, by η·T plus ``bonus`` for each unit. With no factors, stop before that.
    """
    for k in range(len(values)):
        set_value(system, system.free[k], values[k])
    for site in system.free if len(factors) else system.free[:0]:
        own = system.x[site]
        best, most = own, 0.0
        for k in range(-2, len(factors)):
            value = (k + 2) * top if k < 0 else int(factors[k] * (own if own else top // 8))
            gain = log_gain(system, site, value) + bonus * (value - own)
            if gain > most:
                best, most = value, gain
        set_value(system, site, best)
