"""The ``PairwiseIsing`` model: a table of binary items with a coupling for each pair."""

import copy
from functools import cached_property
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, check_choice, check_positive, listing, quoted
from unnormstat.core.family import States
from unnormstat.core.parameters import Parameters
from unnormstat.core.row_labels import RowLabels
from unnormstat.core.run import Run
from unnormstat.inference.score_variance import replicate_weights
from unnormstat.io.binary_values import split_unobserved, with_gaps
from unnormstat.io.item_tables import as_table, read_items
from unnormstat.io.weights import (
    count_unobserved,
    has_labels,
    split_weights,
    weight_arguments,
    weight_facts,
)
from unnormstat.items.existence import refuse_constant_items
from unnormstat.items.family import PairFamily
from unnormstat.items.features import chosen_triplets, population_counts, triplet_counts
from unnormstat.items.network import ItemNetwork
from unnormstat.items.regularized import (
    METHOD,
    RegularizedResults,
    regularized_params,
    regularized_record,
)
from unnormstat.items.results import PairResults
from unnormstat.items.rows import Pairs
from unnormstat.model import Model
from unnormstat.results.checks.gof import POPULATION_COUNTS
from unnormstat.results.record import Record
from unnormstat.results.replicates import refitted_params
from unnormstat.sampling.conditionals import site_probabilities


class PairwiseIsing(Model):
    """The Ising model of binary items, with a field for each and a coupling for each pair.

    p(x) ∝ exp(Σ h_i x_i + Σ_{i<j} J_ij x_i x_j).

    Parameters
    ----------
    data : DataFrame or array_like
        One row for each independent observation and one column for each item. Values are 0/1,
        -1/+1 or booleans, with NaN for a missing answer. A categorical column may instead have
        two named categories, of which the second is on.
    graph : networkx.Graph, optional
        Only the pairs of columns joined here interact.
    coding : {"01", "pm1"}
        Whether the parameters take x in {0, 1} or in {-1, +1}, whatever the data use.
    missing : {"likelihood", "drop", "raise"}
        Sum over the missing answers, drop the rows that have any, or refuse them.
    weights : array_like, Series or str, optional
        A weight for each row, or the name of the column that holds them. A Series is matched by
        its index. Rows of weight 0 are left out.
    weight_type : {"frequency", "sampling"}
        Frequency weights count equal rows. Sampling weights, of any scale, are a survey's: they
        take sandwich errors, and have no ``aic``.
    exog : DataFrame, mapping, Series, array_like or list of column names, optional
        Covariates of each row, matched by index. Each shifts every item's field by a coefficient
        of its own, such as ``age[a]``; text and categories get one for each level but the first.
        An observation is then a whole table of these rows, as in ``simulate``.
    """

    _family: PairFamily

    @staticmethod
    def _results_type(model: "PairwiseIsing", record: Record) -> PairResults:  # type: ignore[override]
        return (RegularizedResults if record.method == METHOD else PairResults)(model, record)

    def __new__(cls, *_: Any, exog: Any = None, **__: Any) -> "PairwiseIsing":
        from unnormstat.items.exog_model import (
            PairwiseIsingWithCovariates,  # which needs this class
        )

        return super().__new__(cls if exog is None else PairwiseIsingWithCovariates)

    def __init__(
        self,
        data: Any,
        *,
        graph: nx.Graph | None = None,
        coding: str = "01",
        missing: str = "likelihood",
        weights: Any = None,
        weight_type: str = "frequency",
        exog: Any = None,
    ) -> None:
        check_choice("coding", coding, ("01", "pm1"))
        check_choice("missing", missing, ("likelihood", "drop", "raise"))
        table, rows = split_weights(
            as_table(data), weights, weight_type, is_labelled=has_labels(data)
        )
        values, self._coding = read_items(table)
        is_missing = np.isnan(values) & rows.labels.is_kept[:, None]
        if missing == "raise" and is_missing.any():
            raise DataError(
                f"{is_missing.any(axis=1).sum()} rows have missing answers, in columns "
                f"{quoted(table.columns[is_missing.any(axis=0)])}. Pass missing='likelihood' to "
                "use every observed cell, or missing='drop' to use complete rows only."
            )
        # A row with no answers at all adds nothing to the likelihood.
        is_dropped = is_missing.any(axis=1) if missing == "drop" else is_missing.all(axis=1)
        if is_dropped.all():
            raise DataError(f"No rows are left: every row has missing answers ({missing=}).")
        rows = rows.keeping(~np.asarray(is_dropped))
        self._given_rows, self._drops_incomplete = rows.labels, missing == "drop"

        items = [str(column) for column in table.columns]
        pairs = Pairs(len(items), *_allowed_pairs(graph, table.columns), -float(coding == "pm1"))
        names = [f"h[{item}]" for item in items]
        names += [
            f"J[{items[a]},{items[b]}]" for a, b in zip(pairs.first, pairs.second, strict=True)
        ]
        if len(set(names)) < len(names):
            with_commas = quoted(item for item in items if "," in item)
            raise DataError(
                f"The commas in {with_commas} give two couplings one name. Rename them."
            )
        family = PairFamily(pairs, items, *split_unobserved(values[rows.labels.is_kept]))
        super().__init__(rows.weigh(family), Parameters.plain(names, family.dependent))

    # So that help() and inspect show the constructor's own arguments.
    __new__.__wrapped__ = __init__  # type: ignore[attr-defined]

    def fit_regularized(
        self,
        *,
        gamma: float = 0.25,
        rule: str = "and",
        thresholds: str = "nodewise",
        seed: Seed = None,
    ) -> RegularizedResults:
        """Select a sparse network by the eLasso (van Borkulo et al. 2014).

        Each item gets a logistic lasso on the others, tuned by the extended BIC. A coupling is
        the mean of its pair's two slopes. The result has no standard errors, but its
        ``bootstrap()`` shows how stable the edges are.

        Parameters
        ----------
        gamma : float
            The extended BIC's extra charge for an edge. 0 gives the ordinary BIC.
        rule : {"and", "or"}
            Keep a coupling when both of its slopes are nonzero, or when either is.
        thresholds : {"nodewise", "means"}
            Each h is its regression's intercept, as in IsingFit; or, with the couplings held, the
            value at which the model has the items' means, which simulations need.
        seed : int or numpy.random.Generator, optional
            For ``thresholds="means"``, which simulates beyond about 22 items.
        """
        check_positive("gamma", gamma, or_zero=True)
        check_choice("rule", rule, ("and", "or"))
        check_choice("thresholds", thresholds, ("nodewise", "means"))
        family = self._family
        if family.unobserved:
            raise DataError(
                f"The eLasso needs complete rows, and {len(family.unobserved)} of "
                f"{len(family.data)} have missing answers. Build the model with missing='drop', "
                "or use fit(ridge=1), which uses every observed cell."
            )
        if family.has_sampling_weights:
            raise ValueError(
                "The eLasso is tuned by the extended BIC, which sampling weights do not have. Use "
                "fit(ridge=1)."
            )
        refuse_constant_items(*family.answers(), family.items)
        return RegularizedResults(
            self, regularized_record(self, float(gamma), rule, thresholds, seed)
        )

    @property
    def _nobs(self) -> int:
        return self._family.n_obs

    def _network(self, params: Array) -> ItemNetwork:
        pairs = self._family.pairs
        own = slice(pairs.n_items, pairs.width)
        names = self._parameters.names[own]
        return ItemNetwork(self._coding.columns, pairs.first, pairs.second, names, params[own])

    def _estimate(self, options: dict[str, Any], seed: int) -> Array:
        if options["method"] == METHOD:
            return regularized_params(self._family, options, Run(n_jobs=1))
        return refitted_params(self, options, seed)

    def _answers(self) -> Array:
        """The rows that are fitted, as 0, 1 and NaN."""
        return with_gaps(self._family.data, self._family.unobserved)

    def _named_on(self) -> dict[str, str]:
        """The category that is on, for each item that has named ones."""
        return {self._family.items[k]: v.categories[1] for k, v in self._coding.named.items()}

    def _usable(self, answers: Array) -> Array:
        """Marks the further rows that ``missing`` keeps."""
        is_usable = ~(np.isnan(answers).any(axis=1) & self._drops_incomplete)
        if not is_usable.any():
            raise DataError("No rows are left: every row has missing answers (missing='drop').")
        return np.asarray(is_usable)

    def _with_data(self, data: Any) -> Self:
        table = self._coding.aligned(data)
        answers = self._coding.encode(table)
        rows = RowLabels(table.index, self._usable(answers), has_labels(data))
        model = self._with_answers(answers[rows.is_kept])
        model._given_rows = rows
        return model

    def _has_same_data(self, other: Model) -> bool:
        # With covariates or without, the likelihood is that of the answers.
        if not isinstance(other, PairwiseIsing):
            return False
        ours, theirs = (replicate_weights(model._family)[0] for model in (self, other))
        is_same = np.array_equal(self._answers(), other._answers(), equal_nan=True)
        return is_same and np.array_equal(ours, theirs)

    def _with_answers(self, answers: Array) -> Self:
        return self._with_states(*split_unobserved(answers))

    def _with_coding(self, coding: str) -> Self:
        model, family = copy.copy(self), self._family
        pairs = family.pairs.in_coding(coding)
        recoded = PairFamily(pairs, family.items, family.data, family.unobserved)
        model._family = recoded.weighted(family.given_weights, family.has_sampling_weights)
        return model

    def _encode(self, data: Any) -> tuple[States, dict[int, Array]]:
        return split_unobserved(self._coding.encode(data))

    def _decode(self, states: States) -> Any:
        return self._coding.decode(np.asarray(states))

    def _predict(self, params: Array, data: Any, seed: Seed) -> pd.DataFrame:
        family, index = self._family, self._rows.kept
        if data is not None:
            table = self._coding.aligned(data)
            family, index = family.with_data(*self._encode(table)), table.index
        chances = site_probabilities(family, self._natural(params), seed)
        return pd.DataFrame(chances, index=index, columns=self._coding.columns)

    @cached_property
    def _triplets(self) -> Array:
        """In the order of their observed counts, which makes a plot readable."""
        triplets, on = chosen_triplets(self._family.items), self._family.answers()[0]
        counts = self._family.weights @ on[:, triplets].all(axis=2)
        return triplets[np.argsort(counts, kind="stable")]

    def _features(self, states: States) -> dict[str, pd.DataFrame]:
        states, items = np.asarray(states), self._family.items
        features = {POPULATION_COUNTS: population_counts(states)}
        if len(items) >= 3:
            features["Triplets all on"] = triplet_counts(states, items, self._triplets)
        return features

    def _arguments(self) -> dict[str, Any]:
        columns, pairs = self._coding.columns, self._family.pairs
        # A dropped row becomes an empty one, which is dropped again.
        answers = np.full((len(self._rows.index), len(columns)), np.nan)
        answers[self._rows.is_kept] = self._answers()
        is_complete = 2 * len(pairs.first) == pairs.n_items * (pairs.n_items - 1)
        edges = zip(columns[pairs.first], columns[pairs.second], strict=True)
        return {
            "data": self._coding.decode(answers).set_axis(self._rows.index),
            "graph": None if is_complete else nx.Graph(list(edges)),
            "coding": pairs.coding,
            **({"missing": "drop"} if self._drops_incomplete else {}),
            **weight_arguments(self._family, self._rows),
        }

    def _describe(self) -> dict[str, Any]:
        family = self._family
        coding = "x in {-1, +1}" if family.pairs.off else "x in {0, 1}"
        if len(self._coding.named) < family.n_sites:
            coding += f", {self._coding.levels.on} is on"
        facts = {"Items": family.n_sites, "Rows": self._nobs, "Coding": coding}
        counts = {
            "Rows dropped": int((~self._rows.is_kept).sum()),
            "Missing answers": count_unobserved(family),
        }
        return (
            facts
            | weight_facts(family)
            | {label: count for label, count in counts.items() if count}
        )

    def _notes(self) -> list[str]:
        named = [f"{on!r} for {item}" for item, on in self._named_on().items()]
        return [f"The category that is on: {listing(named, len(named))}."] if named else []


def _allowed_pairs(graph: nx.Graph | None, columns: pd.Index) -> tuple[Array, Array]:
    is_allowed = np.full((len(columns),) * 2, graph is None)
    if graph is not None:
        if not isinstance(graph, nx.Graph) or graph.is_directed():
            raise DataError("graph must be an undirected networkx graph on the column names.")
        if unknown := [node for node in graph if node not in columns]:
            raise DataError(f"These nodes of graph are not columns: {quoted(unknown)}.")
        if loops := list(nx.nodes_with_selfloops(graph)):
            raise DataError(f"An item cannot interact with itself: {quoted(loops)}.")
        for a, b in graph.edges():
            i, j = columns.get_loc(a), columns.get_loc(b)
            is_allowed[i, j] = is_allowed[j, i] = True
    first, second = np.nonzero(np.triu(is_allowed, 1))
    return first.copy(), second.copy()
