"""The ``PairwisePotts`` model: a table of ordinal or nominal items."""

from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, check_choice, listing, quoted
from unnormstat.core.parameters import Parameters
from unnormstat.core.run import Run
from unnormstat.fitting import Record
from unnormstat.inputs.levels import refuse_codes, split_codes
from unnormstat.inputs.tables import as_table
from unnormstat.inputs.weights import has_labels, split_weights
from unnormstat.items.base_model import TableModel, allowed_pairs
from unnormstat.items.network import ItemNetwork
from unnormstat.items.potts.family import LevelFamily
from unnormstat.items.potts.lasso import level_lasso, too_rare_features
from unnormstat.items.potts.positions import ordinal_positions
from unnormstat.items.potts.results import LevelResults, SparseLevelResults
from unnormstat.items.potts.rows import Terms
from unnormstat.items.potts.scales import ScaleCoding, level_notes, warn_of_rare_levels
from unnormstat.items.regularized import METHOD
from unnormstat.mcmc.discrete.conditionals import level_probabilities
from unnormstat.model import keeps_remarks
from unnormstat.spec import Feature

#: The levels after the first, over all the items of a nominal model.
MAX_INDICATORS = 1000


class PairwisePotts(TableModel):
    """The pairwise Potts model of items with several levels, such as Likert scales.

    Each item has a threshold h for every level but its first. For ordinal items,
    p(x) ∝ exp(Σ h_{i,x_i} + Σ_{i<j} J_ij x_i x_j), where x_i is the position of the answer among
    the item's levels, from 0. Nominal items have a coupling for each pair of levels but the first
    ones. With two levels this is ``PairwiseIsing``.

    Parameters
    ----------
    data : DataFrame or array_like
        One row for each independent observation and one column for each item, with NaN for a
        missing answer. An ordinal item holds numbers, or is an ordered Categorical. A nominal one
        may also hold text. Items may differ in their levels.
    interaction : {"ordinal", "nominal"}, default "ordinal"
        One coupling ``J[a,b]`` for each pair of items, or ``J[a=2,b=3]`` for each pair of levels.
    graph : networkx.Graph, optional
        Only the pairs of columns joined here interact.
    missing : {"likelihood", "drop", "raise"}, default "likelihood"
        Sum over the missing answers, drop the rows that have any, or refuse them.
    weights : array_like, Series or str, optional
        A weight for each row, as for ``PairwiseIsing``.
    weight_type : {"frequency", "sampling"}, default "frequency"
        Whether the weights count equal rows, or are a survey's.
    exog : DataFrame, mapping, Series, array_like or list of column names, optional
        Covariates of each row, as for ``PairwiseIsing``. Each multiplies an ordinal item's
        position, with the coefficient ``age[a]``, or a nominal item's levels, with ``age[a=2]``.

    Raises
    ------
    DataError
        If an item is constant or has more than 64 levels, its order is not known, a value such as
        9 may be a code for no answer, or no rows are left.

    References
    ----------
    Marsman, van den Bergh and Haslbeck (2025). Bayesian analysis of the ordinal Markov random
    field. Psychometrika 90, 146-182.

    Examples
    --------
    >>> import unnormstat as us
    >>> us.PairwisePotts(us.datasets.neuroticism()[["N1", "N2", "N3"]]).fit().couplings().round(2)
          N1    N2    N3
    N1  0.00  0.50  0.19
    N2  0.50  0.00  0.19
    N3  0.19  0.19  0.00
    """

    _family: LevelFamily
    _coding: ScaleCoding
    _split = staticmethod(split_codes)

    @staticmethod
    def _results_type(model: "PairwisePotts", record: Record) -> LevelResults:  # type: ignore[override]
        return (SparseLevelResults if record.method == METHOD else LevelResults)(model, record)

    def __new__(cls, *_: Any, exog: Any = None, **__: Any) -> "PairwisePotts":
        from unnormstat.items import exog_model  # which needs this class

        return super().__new__(cls if exog is None else exog_model.PairwisePottsWithCovariates)

    @keeps_remarks
    def __init__(
        self,
        data: Any,
        *,
        interaction: str = "ordinal",
        graph: nx.Graph | None = None,
        missing: str = "likelihood",
        weights: Any = None,
        weight_type: str = "frequency",
        exog: Any = None,
    ) -> None:
        check_choice("interaction", interaction, ("ordinal", "nominal"))
        table, rows = split_weights(
            as_table(data), weights, weight_type, is_labelled=has_labels(data)
        )
        rows = self._keep_rows(rows, table.isna(), missing)
        table, is_ordinal = table[rows.labels.is_kept], interaction == "ordinal"
        self._coding, self._pairs = ScaleCoding.of(table), allowed_pairs(graph, table.columns)
        labels = {str(item): list(map(str, scale.levels)) for item, scale in self._coding.by_item()}
        indicators = [f"{item}={level}" for item, levels in labels.items() for level in levels[1:]]
        if not is_ordinal and len(indicators) > MAX_INDICATORS:
            raise DataError(
                f"The items have {len(indicators):,} levels besides their first ones, and the "
                f"limit for nominal items is {MAX_INDICATORS:,}. Merge levels, or use fewer items."
            )
        scales = dict(zip(labels, self._coding.scales, strict=True))
        if is_ordinal:
            self._positions = ordinal_positions(scales)
        else:
            self._positions = [np.arange(len(scale)) for scale in scales.values()]
        for item, scale in scales.items():
            refuse_codes(scale, f"Column {item!r}", least=99 if is_ordinal else 9)
        terms = Terms.of(self._positions, self._pairs, is_ordinal)
        features = self._feature_labels = list(labels) if is_ordinal else indicators
        names = [f"h[{indicator}]" for indicator in indicators]
        names += [
            f"J[{features[a]},{features[b]}]"
            for a, b in zip(terms.first, terms.second, strict=True)
        ]
        if (repeats := pd.Index(names).duplicated()).any():
            raise DataError(
                f"Commas or equals signs in the labels give two parameters the name "
                f"{quoted(np.array(names)[repeats], 3)}. Rename the columns or levels."
            )
        codes = self._coding.encode(table)
        family = rows.weigh(LevelFamily(terms, labels, is_ordinal, *split_codes(codes)))
        warn_of_rare_levels(self._coding, codes, family.freq_weights)
        super().__init__(family, Parameters.plain(names, family.dependent))

    # So that help() and inspect show the constructor's own arguments.
    __new__.__wrapped__ = __init__  # type: ignore[attr-defined]

    @property
    def _feature_names(self) -> list[str]:
        return self._feature_labels

    def _network(self, params: Array) -> ItemNetwork:
        family, (first, second) = self._family, self._pairs
        names = [
            f"J[{family.items[a]},{family.items[b]}]" for a, b in zip(first, second, strict=True)
        ]
        couplings, n_levels = params[family.dependent], family.terms.n_levels
        if family.is_ordinal:
            return ItemNetwork(self._coding.columns, first, second, names, couplings)
        shapes = np.column_stack([n_levels[first], n_levels[second]]) - 1
        blocks = np.split(couplings, np.cumsum(shapes.prod(axis=1)))
        sizes = [_size(block.reshape(shape)) for block, shape in zip(blocks, shapes, strict=False)]
        is_signed = np.asarray((shapes == 1).all(axis=1))
        return ItemNetwork(self._coding.columns, first, second, names, np.array(sizes), is_signed)

    def _sparse_params(self, settings: dict[str, Any], run: Run) -> Array:
        family = self._family
        states, kinds = np.unique(family.data, axis=0, return_inverse=True)
        counts = np.bincount(kinds.ravel(), family.freq_weights)
        return level_lasso(states, counts, family.terms, settings["gamma"], settings["rule"], run)

    def _too_rare(self) -> list[str]:
        family = self._family
        is_rare = too_rare_features(family.terms.features(family.data), family.freq_weights)
        has_other = np.bincount(family.terms.owner, ~is_rare) > 0
        return [
            item for item, takes_part in zip(family.items, has_other, strict=True) if not takes_part
        ]

    def _meanings(self) -> dict[str, Hashable]:
        kind, items = self._family.is_ordinal, self._coding.by_item()
        return {
            str(item): (kind, *scale.levels, *positions)
            for (item, scale), positions in zip(items, self._positions, strict=True)
        }

    def _coupling_keys(self) -> list[Hashable]:
        terms, items = self._family.terms, self._family.items
        places = np.arange(len(terms.owner)) - np.searchsorted(terms.owner, terms.owner)
        features = [(items[item], place) for item, place in zip(terms.owner, places, strict=True)]
        return [
            frozenset((features[a], features[b]))
            for a, b in zip(terms.first, terms.second, strict=True)
        ]

    def _chances(self, family: Any, eta: Array, seed: Seed) -> pd.DataFrame:
        chances = level_probabilities(family, eta, seed).reshape(-1, *family.terms.value.shape)
        columns = [
            (item, level) for item, scale in self._coding.by_item() for level in scale.levels
        ]
        exists = np.arange(family.n_levels) < family.terms.n_levels[:, None]
        labels = pd.MultiIndex.from_tuples(columns, names=["item", "level"])
        return pd.DataFrame(chances[:, exists], columns=labels)

    @cached_property
    def _commonest(self) -> Array:
        family = self._family
        return np.array([np.bincount(column, family.weights).argmax() for column in family.data.T])

    def _features(self, states: Any) -> dict[str, Feature]:
        states, n_levels = np.asarray(states), self._family.terms.n_levels
        counts = {"Commonest answers": (states == self._commonest).sum(axis=1)}
        if self._family.is_ordinal:
            counts = {
                "Total score": states.sum(axis=1, dtype=np.int64),
                "Answers at either end": ((states == 0) | (states == n_levels - 1)).sum(axis=1),
            }
        return {
            title: Feature.of_counts(np.bincount(of_row), "in a row")
            for title, of_row in counts.items()
        }

    def _own_arguments(self) -> dict[str, Any]:
        return {"interaction": "ordinal" if self._family.is_ordinal else "nominal"}

    def _coding_facts(self) -> dict[str, Any]:
        return {"Interaction": self._own_arguments()["interaction"]}

    def _notes(self) -> list[str]:
        alike = defaultdict(list)
        for item, levels in self._family.labels.items():
            alike[listing(levels, 12)].append(item)
        scales = [f"{listing(items, 5)}: {levels}" for levels, items in alike.items()]
        order = f"The levels, of which the first is the reference. {'; '.join(scales[:12])}."
        return [order, *level_notes(self._coding, self._positions)]


def _size(couplings: Array) -> float:
    """How strongly two nominal items interact, whichever levels are their references.

    It is twice the Frobenius norm of the double-centred table of couplings. For two binary items
    that is |J|, and J itself is returned.
    """
    if couplings.size == 1:
        return float(couplings.item())
    table = np.pad(couplings, (1, 0))
    table -= table.mean(axis=0)
    return 2 * float(np.linalg.norm(table - table.mean(axis=1, keepdims=True)))
