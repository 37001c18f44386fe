"""The ``PairwiseIsing`` model: a table of binary items with a coupling for each pair."""

import copy
from collections.abc import Hashable
from functools import cached_property
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, check_choice, listing, quoted
from unnormstat.core.family import States
from unnormstat.core.parameters import Parameters
from unnormstat.core.run import Run
from unnormstat.fitting import Record
from unnormstat.inputs.binary_values import split_unobserved
from unnormstat.inputs.tables import as_table, read_items
from unnormstat.inputs.weights import (
    has_labels,
    split_weights,
)
from unnormstat.items.base_model import TableModel, allowed_pairs
from unnormstat.items.existence import refuse_constant_items
from unnormstat.items.family import PairFamily
from unnormstat.items.features import chosen_triplets, population_counts, triplet_counts
from unnormstat.items.lasso import elasso, is_too_rare
from unnormstat.items.network import ItemNetwork
from unnormstat.items.regularized import (
    METHOD,
    RegularizedResults,
)
from unnormstat.items.results import PairResults
from unnormstat.items.rows import Pairs
from unnormstat.mcmc.discrete.conditionals import site_probabilities
from unnormstat.model import keeps_remarks
from unnormstat.postfit.gof import POPULATION_COUNTS
from unnormstat.spec import Feature


class PairwiseIsing(TableModel):
    """The Ising model of binary items, with a field for each and a coupling for each pair.

    p(x) ∝ exp(Σ h_i x_i + Σ_{i<j} J_ij x_i x_j). In the default coding, the coupling ``J[a,b]``
    is the log odds ratio between two items with the others held fixed.

    Parameters
    ----------
    data : DataFrame or array_like
        One row for each independent observation and one column for each item. Values are 0/1,
        -1/+1 or booleans, with NaN for a missing answer. A categorical column may instead have
        two named categories, of which the second is on.
    graph : networkx.Graph, optional
        Only the pairs of columns joined here interact.
    coding : {"01", "pm1"}, default "01"
        Whether the parameters take x in {0, 1} or in {-1, +1}, whatever the data use.
    missing : {"likelihood", "drop", "raise"}, default "likelihood"
        Sum over the missing answers, which assumes that they are missing at random; drop the rows
        that have any; or refuse them.
    weights : array_like, Series or str, optional
        A weight for each row, or the name of the column that holds them. A Series is matched by
        its index. Rows of weight 0 are left out.
    weight_type : {"frequency", "sampling"}, default "frequency"
        Frequency weights count equal rows. Sampling weights, of any scale, are a survey's: they
        take sandwich errors, and have no ``aic``.
    exog : DataFrame, mapping, Series, array_like or list of column names, optional
        Covariates of each row, matched by index. Each shifts every item's field by a coefficient
        of its own, such as ``age[a]``; text and categories get one for each level but the first.
        An observation is then a whole table of these rows, as in ``simulate``.

    Raises
    ------
    DataError
        If an item has a third value, no rows are left, or ``graph`` names no column.

    See Also
    --------
    PairwisePotts : Items with more than two levels.
    compare_groups : Test whether two groups share their couplings.

    Examples
    --------
    >>> import unnormstat as us
    >>> us.PairwiseIsing(us.datasets.lsat()[["Q2", "Q3"]]).fit().params.round(2).to_dict()
    {'h[Q2]': 0.62, 'h[Q3]': -0.14, 'J[Q2,Q3]': 0.51}
    """

    _family: PairFamily
    _split = staticmethod(split_unobserved)

    @staticmethod
    def _results_type(model: "PairwiseIsing", record: Record) -> PairResults:  # type: ignore[override]
        return (RegularizedResults if record.method == METHOD else PairResults)(model, record)

    def __new__(cls, *_: Any, exog: Any = None, **__: Any) -> "PairwiseIsing":
        from unnormstat.items.exog_model import (
            PairwiseIsingWithCovariates,  # which needs this class
        )

        return super().__new__(cls if exog is None else PairwiseIsingWithCovariates)

    @keeps_remarks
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
        table, rows = split_weights(
            as_table(data), weights, weight_type, is_labelled=has_labels(data)
        )
        values, self._coding = read_items(table)
        rows = self._keep_rows(rows, pd.DataFrame(np.isnan(values), columns=table.columns), missing)

        items = [str(column) for column in table.columns]
        self._pairs = allowed_pairs(graph, table.columns)
        pairs = Pairs(len(items), *self._pairs, -float(coding == "pm1"))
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

    def _network(self, params: Array) -> ItemNetwork:
        pairs = self._family.pairs
        own = slice(pairs.n_items, pairs.width)
        names = self._parameters.names[own]
        return ItemNetwork(self._coding.columns, pairs.first, pairs.second, names, params[own])

    def _sparse_params(self, settings: dict[str, Any], run: Run) -> Array:
        family, pairs = self._family, self._family.pairs
        params = elasso(
            family.data, family.freq_weights, pairs, settings["gamma"], settings["rule"], run
        )
        return pairs.in_coding("01").conversion(pairs.coding) @ params

    def _too_rare(self) -> list[str]:
        family = self._family
        refuse_constant_items(*family.answers(), family.items)
        return [
            family.items[k] for k in np.flatnonzero(is_too_rare(family.data, family.freq_weights))
        ]

    def _meanings(self) -> dict[str, Hashable]:
        named = self._named_on()
        return {item: named.get(item) for item in self._family.items}

    def _named_on(self) -> dict[str, str]:
        """The category that is on, for each item that has named ones."""
        return {self._family.items[k]: v.categories[1] for k, v in self._coding.named.items()}

    def _with_coding(self, coding: str) -> Self:
        model, family = copy.copy(self), self._family
        pairs = family.pairs.in_coding(coding)
        recoded = PairFamily(pairs, family.items, family.data, family.unobserved)
        model._family = recoded.weighted(family.given_weights, family.has_sampling_weights)
        return model

    def _chances(self, family: Any, eta: Array, seed: Seed) -> pd.DataFrame:
        chances = site_probabilities(family, eta, seed).reshape(-1, len(family.items))
        return pd.DataFrame(chances, columns=self._coding.columns)

    @cached_property
    def _triplets(self) -> Array:
        """In the order of their observed counts, which makes a plot readable."""
        triplets, on = chosen_triplets(self._family.items), self._family.answers()[0]
        counts = self._family.weights @ on[:, triplets].all(axis=2)
        return triplets[np.argsort(counts, kind="stable")]

    def _features(self, states: States) -> dict[str, Feature]:
        states, items = np.asarray(states), self._family.items
        features = {POPULATION_COUNTS: population_counts(states)}
        if len(items) >= 3:
            features["Triplets all on"] = triplet_counts(states, items, self._triplets)
        return features

    def _own_arguments(self) -> dict[str, Any]:
        return {"coding": self._family.pairs.coding}

    def _coding_facts(self) -> dict[str, Any]:
        coding = "x in {-1, +1}" if self._family.pairs.off else "x in {0, 1}"
        if len(self._coding.named) < self._family.n_sites:
            coding += f", {self._coding.levels.on} is on"
        return {"Coding": coding}

    def _notes(self) -> list[str]:
        named = [f"{on!r} for {item}" for item, on in self._named_on().items()]
        return [f"The category that is on: {listing(named, len(named))}."] if named else []
