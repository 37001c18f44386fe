"""What the models of binary, ordinal and nominal items share: rows, pairs and the eLasso."""

from abc import abstractmethod
from collections.abc import Hashable
from typing import Any, Self, cast

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, check_choice, check_positive, quoted
from unnormstat.core.family import States
from unnormstat.core.row_labels import RowLabels
from unnormstat.core.run import Run
from unnormstat.inference.sandwich import replicate_weights
from unnormstat.inputs.binary_values import with_gaps
from unnormstat.inputs.tables import TableCoding
from unnormstat.inputs.weights import (
    TableRows,
    count_unobserved,
    has_labels,
    weight_arguments,
    weight_facts,
)
from unnormstat.items.network import ItemNetwork
from unnormstat.items.regularized import (
    METHOD,
    SparseResults,
    regularized_record,
)
from unnormstat.legacy import Model, ModelBase, refitted_params


class TableModel(Model):
    """Its family has ``items``, and its states are rows of the positions of answers."""

    _family: Any
    _coding: TableCoding
    #: The items of each pair that interacts.
    _pairs: tuple[Array, Array]

    def _keep_rows(self, rows: TableRows, is_missing: pd.DataFrame, missing: str) -> TableRows:
        """The rows that are fitted, given the cells that have no answer."""
        check_choice("missing", missing, ("likelihood", "drop", "raise"))
        columns, is_missing = (
            is_missing.columns,
            is_missing.to_numpy() & rows.labels.is_kept[:, None],
        )
        if missing == "raise" and is_missing.any():
            raise DataError(
                f"{is_missing.any(axis=1).sum()} rows have missing answers, in columns "
                f"{quoted(columns[is_missing.any(axis=0)])}. Pass missing='likelihood' to "
                "use every observed cell, or missing='drop' to use complete rows only."
            )
        # A row with no answers at all adds nothing to the likelihood.
        is_dropped = is_missing.any(axis=1) if missing == "drop" else is_missing.all(axis=1)
        if is_dropped.all():
            raise DataError(f"No rows are left: every row has missing answers ({missing=}).")
        rows = rows.keeping(~np.asarray(is_dropped))
        self._given_rows, self._drops_incomplete = rows.labels, missing == "drop"
        return rows

    @staticmethod
    @abstractmethod
    def _split(answers: Array, /) -> tuple[Array, dict[int, Array]]:
        """States, and each incomplete row's unobserved items, from rows of numbers and NaN."""

    @abstractmethod
    def _network(self, params: Array) -> ItemNetwork:
        """The edges at these values of all the parameters."""

    @abstractmethod
    def _sparse_params(self, settings: dict[str, Any], run: Run) -> Array:
        """The eLasso's estimates."""

    @abstractmethod
    def _too_rare(self) -> list[str]:
        """The items that the eLasso leaves out. Raises if it cannot fit these data at all."""

    @abstractmethod
    def _meanings(self) -> dict[str, Hashable]:
        """For each item, what must be the same in two groups for their couplings to compare."""

    @property
    def _feature_names(self) -> list[str]:
        """What the couplings join, and what a covariate acts on."""
        return list(self._family.items)

    def _coupling_keys(self) -> list[Hashable]:
        """What each coupling is, whatever the order of the columns."""
        items = self._family.items
        return [frozenset((items[a], items[b])) for a, b in zip(*self._pairs, strict=True)]

    @abstractmethod
    def _chances(self, family: Any, eta: Array, seed: Seed) -> pd.DataFrame:
        """The predictions for the family's rows."""

    @abstractmethod
    def _own_arguments(self) -> dict[str, Any]:
        """The constructor's keywords that only this model has."""

    @abstractmethod
    def _coding_facts(self) -> dict[str, Any]:
        """For the head of a summary."""

    def fit_regularized(
        self,
        *,
        gamma: float = 0.25,
        rule: str = "and",
        thresholds: str = "nodewise",
        seed: Seed = None,
    ) -> SparseResults:
        """Select a sparse network by the eLasso.

        Each item gets a logistic lasso on the others, or with more levels a multinomial one, tuned
        by the extended BIC. A coupling is the mean of its pair's two slopes.

        Parameters
        ----------
        gamma : float, default 0.25
            The extended BIC's extra charge for an edge. 0 gives the ordinary BIC.
        rule : {"and", "or"}, default "and"
            Keep a coupling when both of its slopes are nonzero, or when either is.
        thresholds : {"nodewise", "means"}, default "nodewise"
            Each h is its regression's intercept, as in IsingFit; or, with the couplings held, the
            value at which the model has the items' means, which simulations need.
        seed : int or numpy.random.Generator, optional
            For ``thresholds="means"``, which simulates beyond about 22 binary items.

        Returns
        -------
        SparseResults
            It has no standard errors, but its ``bootstrap()`` shows how stable the edges are.

        Raises
        ------
        DataError
            If some answers are missing. Build the model with ``missing="drop"``.
        ValueError
            If the model has sampling weights or covariates.

        References
        ----------
        van Borkulo, Borsboom, Epskamp, Blanken, Boschloo, Schoevers and Waldorp (2014). A new
        method for constructing networks from binary data. Scientific Reports 4, 5918.

        Examples
        --------
        >>> import unnormstat as us
        >>> sparse = us.PairwiseIsing(us.datasets.lsat()).fit_regularized(gamma=0)
        >>> list(sparse.to_networkx().edges)
        [('Q3', 'Q4')]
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
        record = regularized_record(self, float(gamma), rule, thresholds, seed)
        return cast(SparseResults, self._results_type(self, record))

    @property
    def _nobs(self) -> int:
        return int(self._family.n_obs)

    def _estimate(self, options: dict[str, Any], seed: int) -> Array:
        if options["method"] == METHOD:
            return self._sparse_params(options, Run(n_jobs=1))
        return refitted_params(self, options, seed)

    def _answers(self) -> Array:
        """The rows that are fitted, as the positions of their answers, and NaN."""
        return with_gaps(self._family.data, self._family.unobserved)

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

    def _has_same_data(self, other: ModelBase) -> bool:
        # With covariates or without, the likelihood is that of the answers.
        if not isinstance(other, TableModel):
            return False
        ours, theirs = (replicate_weights(model._family)[0] for model in (self, other))
        places = pd.Index(other._family.items).get_indexer(self._family.items)
        answers = other._answers()
        if (places >= 0).all() and len(places) == answers.shape[1]:
            answers = answers[:, places]
        is_same = np.array_equal(self._answers(), answers, equal_nan=True)
        return is_same and np.array_equal(ours, theirs)

    def _with_answers(self, answers: Array) -> Self:
        return self._with_states(*self._split(answers))

    def _encode(self, data: Any) -> tuple[States, dict[int, Array]]:
        return self._split(self._coding.encode(data))

    def _decode(self, states: States) -> Any:
        return self._coding.decode(np.asarray(states))

    def _predict(self, params: Array, data: Any, seed: Seed) -> pd.DataFrame:
        family, index = self._family, self._rows.kept
        if data is not None:
            table = self._coding.aligned(data)
            family, index = family.with_data(*self._encode(table)), table.index
        return self._chances(family, self._natural(params), seed).set_axis(index)

    def _arguments(self) -> dict[str, Any]:
        columns, (first, second) = self._coding.columns, self._pairs
        # A dropped row becomes an empty one, which is dropped again.
        answers = np.full((len(self._rows.index), len(columns)), np.nan)
        answers[self._rows.is_kept] = self._answers()
        is_complete = 2 * len(first) == len(columns) * (len(columns) - 1)
        edges = zip(columns[first], columns[second], strict=True)
        return {
            "data": self._coding.decode(answers).set_axis(self._rows.index),
            "graph": None if is_complete else nx.Graph(list(edges)),
            **self._own_arguments(),
            **({"missing": "drop"} if self._drops_incomplete else {}),
            **weight_arguments(self._family, self._rows),
        }

    def _describe(self) -> dict[str, Any]:
        family = self._family
        facts = {"Items": family.n_sites, "Rows": self._nobs} | self._coding_facts()
        counts = {
            "Rows dropped": int((~self._rows.is_kept).sum()),
            "Missing answers": count_unobserved(family),
        }
        return (
            facts
            | weight_facts(family)
            | {label: count for label, count in counts.items() if count}
        )


def allowed_pairs(graph: nx.Graph | None, columns: pd.Index) -> tuple[Array, Array]:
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
