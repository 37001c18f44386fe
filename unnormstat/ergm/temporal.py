"""The ``TERGM`` model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, check_count, listing, quoted, silenced, warn
from unnormstat.core.family import States
from unnormstat.core.limits import check_amount
from unnormstat.core.run import Run
from unnormstat.ergm.codings import TieCoding
from unnormstat.ergm.family import GraphFamily
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.graph.series import (
    Series,
    following,
    future_values,
    held_out,
    read_series,
    step_forward,
    ties_before_last,
)
from unnormstat.ergm.model import ERGM
from unnormstat.ergm.panel import PanelFamily, completions, over_gaps, plain, refuse
from unnormstat.ergm.results import ERGMResults
from unnormstat.ergm.spec import Definition, assemble, transferred
from unnormstat.ergm.terms.over_time import lags_of
from unnormstat.mcmc.chains import Chains
from unnormstat.model import keeps_remarks
from unnormstat.postfit.bootstrap import Bootstrap
from unnormstat.postfit.gof import GoodnessOfFit, run_gof
from unnormstat.spec import Feature, Spec

MAX_TIME_SLICES = 10_000
#: Over all the series of one forecast. Each step builds a model, which takes milliseconds.
MAX_STEPS = 1_000_000
# The sweeps that make one step of a series, in spacings of two autocorrelation times.
_SPACINGS_A_STEP, _MIN_SWEEPS = 5, 30
# The graph attribute that tells a draw of each transition from a series.
_DRAWN = "drawn_transition"
# Simulations share this many draws of the unobserved earlier dyads, as each builds a model.
_COMPLETIONS = 20


@dataclass(frozen=True, eq=False)
class SeriesCoding(TieCoding):
    """Its ``network`` holds the transitions. A draw has a network for each."""

    kind = "TERGM"
    replicates = "transitions"

    #: Every network, with all its nodes.
    waves: Network = field(kw_only=True)
    #: How many networks back the formula looks. It may have no lag at all.
    lags: frozenset[int] = field(kw_only=True)

    @property
    def series(self) -> Series:
        return Series(self.waves, self.network, self.lags or {1}, self.log.basis.consulted)

    @property
    def network_index(self) -> pd.Index:
        steps = range(max(self.series.lags), len(self.waves.numbers))
        return pd.Index([f"{k - 1} to {k}" for k in steps], name="transition")

    def on(self, spec: Spec[GraphFamily], series: Series) -> Spec[GraphFamily, Self]:
        coding = replace(self, network=series.transitions, waves=series.waves)
        return over_gaps(transferred(spec, coding), max(self.lags, default=0))

    def shares(
        self, spec: Spec[Any, Any], params: Array, n: int, run: Run
    ) -> Iterator[tuple[Spec[Any, Any], int]]:
        if not isinstance(spec.family, PanelFamily):
            return super().shares(spec, params, n, run)
        counts = map(len, np.array_split(np.arange(n), min(n, _COMPLETIONS)))
        filled = completions(spec, spec.natural(params), run.generator())
        return ((own, count) for count, own in zip(counts, filled, strict=False))

    def nobs(self, spec: Spec[Any, Any]) -> int:
        return super().nobs(plain(spec))

    def check_offsets(self, spec: Spec[Any]) -> None:
        if not isinstance(spec.family, PanelFamily):
            return super().check_offsets(spec)
        offsets = np.where(np.isinf(spec.parameters.values), spec.parameters.values, 0.0)
        if spec.family.rules_out(spec.natural(offsets)):
            raise DataError(
                "The infinite offsets give the observed dyads no chance, whatever the unobserved "
                "ones were. Make them finite, or hold those dyads fixed with a constraint."
            )
        return None

    def log_densities(
        self,
        spec: Spec[Any],
        other: Spec[Any, Any],
        params: Array,
        llf: Callable[[], float],
        seed: int,
    ) -> pd.Series:
        if not isinstance(other.family, PanelFamily):
            return super().log_densities(spec, other, params, llf, seed)
        is_ruled_out = np.isinf(params).any() and other.family.rules_out(other.natural(params))
        return pd.Series([-np.inf if is_ruled_out else other.log_likelihood(params, seed).value])

    def chances(self, spec: Spec[Any], params: Array, seed: Seed) -> Array:
        if not isinstance(spec.family, PanelFamily):
            return super().chances(spec, params, seed)
        chances: Array = spec.family.chances(spec.natural(params))
        return chances

    def resampled(self, spec: Spec[Any], counts: Array) -> Spec[Any, Any]:
        if isinstance(spec.family, PanelFamily):
            refuse("Resampling transitions")
        return super().resampled(spec, counts)

    def monitor(self, spec: Spec[Any], formula: Any) -> Spec[Any, Self]:
        if len(np.setdiff1d(self.network.hidden, self.network.left_out)) and lags_of(
            formula, self.definition.variables
        ):
            raise DataError(
                "These terms look back to a network with unobserved dyads, and the model does not "
                "fill those in. Use terms of the later network alone."
            )
        return super().monitor(spec, formula)

    def elsewhere(self, spec: Spec[GraphFamily], data: Any) -> Spec[GraphFamily, Self] | None:
        return None if self._is_draw(data) else self.on(spec, held_out(self.series, data))

    def _of_copies(self, copies: Network, picks: Array) -> TieCoding:
        """Resampled transitions are a list: they do not join up into a series."""
        return TieCoding(following(copies, self.network, picks), self.definition)

    def _is_draw(self, data: Any) -> bool:
        """Whether the data come from ``simulate``, and so follow the model's own networks."""
        marks = [getattr(x, "graph", None) for x in data] if isinstance(data, list | tuple) else []
        drawn = [own.get(_DRAWN) if isinstance(own, dict) else None for own in marks]
        return drawn == list(range(len(self.network.numbers)))

    def decode(self, spec: Spec[GraphFamily], states: States) -> list[Any]:
        draws = super().decode(spec, states)
        for draw in draws:
            for k, graph in enumerate(draw):
                graph.graph[_DRAWN] = k
        return draws

    def _turnover(self, ties: Array) -> dict[str, int]:
        """Among the dyads whose earlier value is known."""
        ties, previous = np.setdiff1d(ties, self.network.hidden), self.network.earlier[1]
        kept = int(np.isin(ties, previous).sum())
        return {"formed": len(ties) - kept, "kept": kept, "lost": len(previous) - kept}

    def features(self, spec: Spec[GraphFamily], states: States) -> dict[str, Feature]:
        counts = self._turnover(states[0])
        turnover = Feature(np.array(list(counts.values())), list(counts))
        return super().features(spec, states) | {"Ties from one network to the next": turnover}

    def describe(self, spec: Spec[GraphFamily]) -> dict[str, Any]:
        facts, family = super().describe(spec), spec.family
        turnover = self._turnover(family.data[0])
        unobserved = self.network.unobserved
        turnover["lost"] -= self._turnover(unobserved)["kept"]
        return {
            "Transitions": facts["Networks"],
            "Nodes": len(set(self.network.own_labels)),
            **{f"Ties {what}": count for what, count in turnover.items()},
            **{name: facts[name] for name in ("Dyads", "Unobserved dyads") if name in facts},
        }

    def notes(self, spec: Spec[GraphFamily]) -> list[str]:
        depth = max(self.series.lags)
        first = "network" if depth == 1 else f"{depth} networks"
        notes = [f"The fit is conditional on the first {first}."]
        if not self.lags:
            notes.append(
                "No term looks back to an earlier network. ERGM(networks, formula) keeps the first "
                "one in the fit, as btergm does."
            )
        for operator, meaning in (("Persist", "last longer"), ("Diss", "end sooner")):
            if any(f"{operator}(" in name for name in spec.parameters.names):
                notes.append(f"In {operator}, a positive coefficient means that ties {meaning}.")
        left_out = _dyad_counts(self.waves)[depth:] - _dyad_counts(self.network)
        if left_out.any():
            counts = listing(
                f"{x:,} in {k}" for k, x in zip(self.network_index, left_out, strict=True)
            )
            notes.append(f"Dyads of nodes that had just joined were left out: {counts}.")
        n_left = sum(len(a.keys() - b.keys()) for a, b in pairwise(self.waves.numbers))
        if n_left:
            notes.append(f"The ties of nodes that left ({n_left} in all) do not count as lost.")
        if len(self.network.left_out):
            notes.append(
                f"{len(self.network.left_out):,} dyads were left out, as their pair of nodes had "
                "not been observed in full in any earlier network."
            )
        if isinstance(spec.family, PanelFamily):
            notes.append(
                "Unobserved dyads of earlier networks were summed over exactly, as missing at "
                "random. The counts of ties formed, kept and lost leave them out."
            )
        return notes + super().notes(spec)

    def arguments(self, spec: Spec[GraphFamily]) -> dict[str, Any]:
        waves, arguments = self.waves, super().arguments(spec)
        del arguments["network"]
        gaps = waves.pairs_by_network(waves.unobserved) if len(waves.unobserved) else None
        return (
            {"networks": waves.as_observed(waves.graph(waves.ties))}
            | arguments
            | {"missing_dyads": gaps}
        )

    def endog(self, spec: Spec[GraphFamily]) -> Any:
        """Simulated transitions do not join up into a series, so they come as a draw."""
        if np.array_equal(spec.family.data[0], self.network.ties):
            return self.waves.with_gaps(self.arguments(spec)["networks"], self.waves.unobserved)
        return self.network.with_gaps(self._graphs(spec), self.unobserved(spec))


class SeriesResults(ERGMResults):
    """The ``ERGMResults`` of a ``TERGM``."""

    def gof(
        self,
        n: int = 200,
        *,
        data: Any = None,
        terms: Any = None,
        seed: Seed = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
        progress: bool | None = None,
    ) -> GoodnessOfFit:
        spec, params = self.spec, self.record.params
        spec = spec if data is None else spec.coding.bind(spec, data)
        if not isinstance(spec.family, PanelFamily):
            return ERGMResults(spec.as_model(), self.record).gof(
                n, terms=terms, seed=seed, n_jobs=n_jobs, max_time=max_time, progress=progress
            )
        check_amount("n", n, least=2, bytes_each=spec.coding.draw_bytes(spec))
        parts: list[GoodnessOfFit] = []
        with Run(seed, n_jobs, max_time, progress) as run, silenced(), suppress(TimeoutError):
            for own, count in spec.coding.shares(spec, params, n, run):
                monitor = None if terms is None else own.coding.gof_monitor(own, terms)
                parts.append(run_gof(own, params, count, run, monitor))
        if (done := sum(len(next(iter(part.simulated.values()))) for part in parts)) < 2:
            raise TimeoutError("gof() ran out of time before it had two data sets.")
        if done < n:
            warn(f"gof() ran out of time after {done} of {n} data sets, and reports those.")
        return _pooled(parts)

    def bootstrap(
        self,
        replicates: int = 200,
        *,
        kind: str = "parametric",
        seed: Seed = None,
        n_jobs: int | None = None,
    ) -> Bootstrap:
        if isinstance(self.spec.family, PanelFamily):
            refuse("The bootstrap")
        return super().bootstrap(replicates, kind=kind, seed=seed, n_jobs=n_jobs)


def _pooled(parts: list[GoodnessOfFit]) -> GoodnessOfFit:
    """A degree or a distance that a part lacks was never seen there."""
    observed, simulated = {}, {}
    for title in parts[0].observed:
        labels = pd.concat([part.observed[title] for part in parts]).index.unique()
        labels = labels.sort_values() if pd.api.types.is_numeric_dtype(labels) else labels
        seen = [part.observed[title].reindex(labels, fill_value=0.0) for part in parts]
        draws = [part.simulated[title].reindex(columns=labels, fill_value=0.0) for part in parts]
        observed[title] = pd.DataFrame(seen).mean()
        simulated[title] = pd.concat(draws, ignore_index=True)
    return GoodnessOfFit(observed, simulated, is_filled=True)


class TERGM(ERGM):
    """A temporal ERGM: each network of a series is an ERGM given the one before it.

    The first network is conditioned on, not modelled. Statistics add over the transitions, and a
    simulated draw is a list with a network for each, given the observed one before it. Any other
    data for ``statistics``, ``logpdf`` or ``predict`` are a series of their own, of any length.

    Parameters
    ----------
    networks : list of networkx.Graph, networkx.DiGraph or igraph.Graph
        Two or more, in time order. Nodes are matched by label. A transition has the nodes that
        are in both of its networks, with the attributes of the later one.
    formula : str or terms
        Terms inside ``Form``, ``Persist``, ``Diss``, ``Cross`` and ``Change``, as in statnet's
        tergm. A bare term sees the later network; btergm's ``memory``, ``delrecip`` and ``timecov``
        are among them. With a lag of k, the first k networks are conditioned on.
    constraints : str, optional
        As in ``ERGM``. They apply to each network after the first.
    offset_coef : sequence of float or mapping, optional
        The fixed coefficients of the ``offset()`` terms, in order or by name.
    covariates : mapping, optional
        For each name, a graph or labelled matrix that the transitions share, or a list with one
        for each network or for each transition.
    variables : mapping, optional
        Values that the formula or the constraints name, as R takes them from its workspace:
        numbers, text, flags, and lists or matrices of those.
    missing_dyads : list, optional
        For each network, its unobserved pairs of nodes. They are summed over. In a network that
        another follows, that needs a lag of 1 and terms within a pair of nodes, such as ``edges``,
        ``mutual`` and attribute terms.
    bipartite : str or False, optional
        The node attribute that gives the mode of two-mode networks, as in ``ERGM``.
    taper : float, optional
        Fit the tapered model, as in ``ERGM``. It acts on the totals over the transitions.
    taper_terms : {"all", "dependent"} or formula, optional
        The statistics to taper. The default is all that are estimated.

    Raises
    ------
    DataError
        If there are fewer than two networks, two in a row share fewer than two nodes, or one that
        another follows has unobserved dyads that cannot be summed over.
    FormulaError
        If the formula or a constraint cannot be read, or does not suit the networks.

    References
    ----------
    Krivitsky and Handcock (2014). A separable model for dynamic networks. Journal of the Royal
    Statistical Society B 76, 29-46.

    Examples
    --------
    >>> import unnormstat as us
    >>> waves = [us.datasets.sampson(k) for k in (1, 2, 3)]
    >>> us.TERGM(waves, "Form(~edges) + Persist(~edges)").fit().params.round(2).tolist()
    [-2.5, 0.71]
    """

    spec: Spec[GraphFamily, SeriesCoding]
    _results_type = SeriesResults

    @keeps_remarks
    def __init__(
        self,
        networks: Sequence[nx.Graph],
        formula: Any,
        *,
        constraints: str | None = None,
        offset_coef: Any = None,
        covariates: Mapping[str, Any] | None = None,
        variables: Mapping[str, Any] | None = None,
        missing_dyads: Iterable[Any] | None = None,
        bipartite: str | bool | None = None,
        taper: float | None = None,
        taper_terms: Any = None,
    ) -> None:
        lags = lags_of(formula, variables)
        series = read_series(networks, covariates, bipartite, missing_dyads, lags or {1})
        definition = Definition(
            formula, constraints, offset_coef, None, variables, taper, taper_terms
        )
        coding = SeriesCoding(series.transitions, definition, waves=series.waves, lags=lags)
        self.spec = over_gaps(assemble(coding), max(lags, default=0))
        self.spec.coding.check_offsets(self.spec)

    def simulate(
        self,
        params: Any,
        n: int = 1,
        *,
        time_slices: int | None = None,
        exog: Any = None,
        **options: Any,
    ) -> Any:
        """Draw each transition again, or carry the series forward.

        Parameters
        ----------
        params : array_like or mapping
            A value for each of ``param_names``.
        n : int, default 1
            The number of draws.
        time_slices : int, optional
            Go on from the last network for this many steps, at most 10,000. Time advances, and
            the nodes and their attributes stay those of the last transition.
        exog : mapping, optional
            With ``time_slices``, the future of the formula's covariates and graph attributes: by
            name, a list with a value for each step, or one value for all. It is needed for those
            that changed over the series, other than an evenly spaced ``.Time``.
        **options
            Those of ``ERGM.simulate``. With ``time_slices``, only ``seed``.

        Returns
        -------
        list or pandas.DataFrame
            ``n`` lists of graphs, with one for each transition or each step forward; or a table
            of statistics, if the options ask for that.

        Raises
        ------
        DataError
            If a forecast needs values that ``exog`` does not give.

        Examples
        --------
        >>> import unnormstat as us
        >>> waves = [us.datasets.sampson(k) for k in (1, 2, 3)]
        >>> model = us.TERGM(waves, "Form(~edges) + Persist(~edges)")
        >>> futures = model.simulate([-2.5, 0.7], 2, time_slices=3, seed=1)
        >>> len(futures), len(futures[0])
        (2, 3)
        """
        if time_slices is None:
            if exog is not None:
                raise TypeError("exog is for a forecast, and needs time_slices.")
            if isinstance(self.spec.family, PanelFamily):
                return _over_completions(self.spec, params, n, **options)
            return super().simulate(params, n, **options)
        if others := sorted(options.keys() - {"seed"}):
            raise TypeError(
                f"With time_slices, simulate takes only exog and seed, not {quoted(others)}."
            )
        spec, coding = self.spec, self.spec.coding
        _check_forecast_size(n, time_slices, coding.draw_bytes(spec) / len(coding.network.numbers))
        values = future_values(coding.series, time_slices, exog)
        with Run(options.get("seed"), progress=None) as run:
            return _forward(spec, spec.aligned(params), n, values, run)


def _over_completions(
    spec: Spec[Any, SeriesCoding], params: Any, n: int, seed: Seed = None, **options: Any
) -> Any:
    if options.get("given") is not None:
        refuse("simulate(given=)")
    check_amount("n", n, bytes_each=spec.coding.draw_bytes(spec))
    with Run(seed, progress=None) as run:
        parts = [
            own.as_model().simulate(params, count, seed=run.generator(), **options)
            for own, count in spec.coding.shares(spec, spec.aligned(params), n, run)
        ]
    if isinstance(parts[0], pd.DataFrame):
        return pd.concat(parts, ignore_index=True)
    return [draw for part in parts for draw in part]


def _last_networks(spec: Spec[Any, SeriesCoding], eta: Array, n: int, run: Run) -> list[Array]:
    """The transitions' ties, or ``n`` draws of them if some are unobserved."""
    waves, network, family = spec.coding.waves, spec.coding.network, spec.family
    gaps = {frozenset(pair) for pair in waves.pairs_by_network(waves.unobserved)[-1]}
    left_out = network.pairs_by_network(network.left_out)[-1]
    if unknown := [pair for pair in left_out if frozenset(pair) in gaps]:
        raise DataError(
            f"A forecast starts from the last network, and pairs such as {quoted(unknown, 3)} were "
            "never observed in full. Fill them in, or remove those nodes from the last network."
        )
    if isinstance(family, PanelFamily):
        return [own.family.data[0] for own in islice(completions(spec, eta, run.generator()), n)]
    if not family.unobserved:
        return [family.data[0]]
    filling = Chains.completing(family, [0], run)
    return list(filling.draw_states(eta, n, filling.warm_up(eta)))[:n]


def _forward(
    spec: Spec[GraphFamily, SeriesCoding], params: Array, n: int, values: list[Any], run: Run
) -> list[list[nx.Graph]]:
    """``values`` has the attributes of the last network, and of each that is to follow."""
    network, starts = spec.coding.network, _last_networks(spec, spec.natural(params), n, run)
    last = network.graph(starts[0])[-1]
    step = step_forward(spec.coding.series, last, values, 1)
    states = [step.sites(network.pairs_by_network(start)[-1]) for start in starts]
    states *= n // len(states)
    histories = [ties_before_last(spec.coding.series, step)] * n
    all_series: list[list[nx.Graph]] = [[] for _ in range(n)]
    # Only a model that changes with time needs its chain timed again at each step.
    is_steady, sweeps = not spec.coding.log.basis.consulted, 0
    for j in range(1, len(values)):
        step, sweeps = step_forward(spec.coding.series, last, values, j), sweeps * is_steady
        for k, ties in enumerate(states):
            history = [*histories[k], ties]
            transition, histories[k] = step.after(history), history[1:]
            model = spec.coding.on(spec, Series(spec.coding.waves, transition))
            eta = model.natural(params)
            sweeps = sweeps or _SPACINGS_A_STEP * Chains(model.family, run).warm_up(eta)
            chain = Chains(model.family, run, starts=[ties])
            (states[k],) = chain.draw_states(eta, 1, max(sweeps, _MIN_SWEEPS))
            all_series[k] += step.graph(states[k])
    return all_series


def _check_forecast_size(n: int, time_slices: int, bytes_each: float) -> None:
    check_count("time_slices", time_slices)
    if time_slices > MAX_TIME_SLICES:
        raise ValueError(
            f"time_slices={time_slices:,} is too large: the limit is {MAX_TIME_SLICES:,}."
        )
    check_amount("n", n, bytes_each=int(time_slices) * bytes_each)
    if (steps := int(n) * int(time_slices)) > MAX_STEPS:
        raise ValueError(
            f"n × time_slices comes to {steps:,} steps, and the limit is {MAX_STEPS:,}."
        )


def _dyad_counts(network: Network) -> Array:
    sizes = np.bincount(network.network_of)
    if network.n_first:
        second = np.bincount(network.network_of[network.is_second], minlength=len(sizes))
        return second * (sizes - second)
    return sizes * (sizes - 1) // (1 if network.is_directed else 2)
