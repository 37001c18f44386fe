"""A user's table of items, with any covariates: the way to a family and back."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, listing, quoted
from unnormstat.core.family import Sample, States, Unsupported
from unnormstat.core.frames import as_pandas
from unnormstat.core.row_labels import RowLabels
from unnormstat.inputs.row_covariates import covariate_matrix, covariate_table, lacks_covariates
from unnormstat.inputs.tables import TableCoding, as_table
from unnormstat.inputs.weights import count_unobserved, has_labels, weight_arguments, weight_facts
from unnormstat.items.elasso import ELasso
from unnormstat.items.family import Items, TableFamily
from unnormstat.items.kernels.binary import BinaryLayout
from unnormstat.items.kernels.levels import LevelLayout
from unnormstat.items.network import ItemNetwork
from unnormstat.items.scales import ScaleCoding, level_notes
from unnormstat.postfit.gof import POPULATION_COUNTS
from unnormstat.spec import Coding, Feature, Spec

ItemSpec: TypeAlias = "Spec[Items, ItemCoding]"


@dataclass(frozen=True, eq=False)
class ItemCoding(Coding[Any]):
    kind: str
    table: TableCoding
    #: Where each level of each item lies on its scale.
    positions: list[Array]
    #: The covariates' columns with their types, and no rows.
    exog: pd.DataFrame
    drops_incomplete: bool

    estimators = (ELasso,)

    # Further rows.

    def _read(self, spec: Spec, data: Any) -> tuple[Array, Array, pd.Index]:
        """Their answers, covariates and labels."""
        table, names = self.table.aligned(data), list(self.exog.columns)
        if not names:
            return self.table.encode(table), np.empty((len(table), 0)), table.index
        whole = _as_rows(data) if has_labels(as_pandas(data)) else table
        if all(name in whole.columns for name in names):
            rows = RowLabels(table.index, np.ones(len(table), bool))
            given = pd.DataFrame({k: rows.aligned(whole[k], f"Covariate {k!r}") for k in names})
            return self.table.encode(table), covariate_matrix(given, self.exog)[0], table.index
        # The model's own rows need not bring their covariates.
        family, rows = spec.family, _rows(spec)
        assert isinstance(family, TableFamily)
        if table.index.equals(rows.index):
            table = table[rows.is_kept]
        if table.index.equals(rows.kept):
            return self.table.encode(table), family.covariates, table.index
        if table.index.equals(rows.kept.repeat(family.plain.freq_weights)):
            return self.table.encode(table), family.row_covariates, table.index
        raise DataError(f"New rows need their covariates, as the columns {quoted(names)}.")

    def with_rows(self, spec: ItemSpec, answers: Array, covariates: Array) -> ItemSpec:
        """The same model on these positions of answers, without weights or labels."""
        family = spec.family.plain.with_answers(answers).with_covariates(covariates)
        return replace(spec, family=family, given_rows=None)

    def encode(self, spec: "Spec[Items, Any]", data: Any) -> Sample:
        family, (answers, covariates, _) = spec.family, self._read(spec, data)
        if not isinstance(family, TableFamily):
            return Sample(*family.split(answers))
        if np.array_equal(covariates, family.covariates):
            answers = answers.repeat(family.plain.freq_weights, axis=0)
        elif not np.array_equal(covariates, family.row_covariates):
            raise DataError("With covariates, one observation is a table of the model's own rows.")
        return self.with_rows(spec, answers, family.row_covariates).family.sample

    def decode(self, spec: "Spec[Items, Any]", states: States) -> Any:
        if not isinstance(family := spec.family, TableFamily):
            return self.table.decode(np.asarray(states))
        index, tables = _rows(spec).kept.repeat(family.plain.freq_weights), np.asarray(states)
        return [self.table.decode(x.reshape(family.shape)).set_axis(index) for x in tables]

    def bind(self, spec: "Spec[Items, Any]", data: Any) -> ItemSpec:
        names = list(self.exog.columns)
        if self.drops_incomplete and isinstance(data, pd.DataFrame) and set(names) <= set(data):
            rows = RowLabels(data.index, np.ones(len(data), bool))
            data = data[~lacks_covariates(data[names], rows)]
        answers, covariates, index = self._read(spec, data)
        is_kept = ~(np.asarray(np.isnan(answers).any(axis=1)) & self.drops_incomplete)
        if not is_kept.any():
            raise DataError("No rows are left: every row has missing answers (missing='drop').")
        bound = self.with_rows(spec, answers[is_kept], covariates[is_kept])
        return replace(bound, given_rows=RowLabels(index, is_kept, has_labels(data)))

    def statistics(self, spec: "Spec[Items, Any]", data: Any) -> pd.Series:
        other = spec if data is None else self.with_rows(spec, *self._read(spec, data)[:2])
        return other.statistics

    def resampled(self, spec: "Spec[Items, Any]", counts: Array) -> ItemSpec:
        plain = spec.family.plain
        other = super().resampled(replace(spec, family=plain, given_rows=None), counts)
        is_counted = plain.given_weights is not None and not plain.has_sampling_weights
        rows = np.repeat(np.arange(len(counts)), counts > 0 if is_counted else counts)
        return replace(
            spec, family=other.family.with_covariates(spec.family.covariates[rows]), given_rows=None
        )

    def has_same_data(self, spec: "Spec[Items, Any]", other: "Spec[Any, Any]") -> bool:
        # With covariates or without, the likelihood is that of the answers.
        if not isinstance(other.coding, ItemCoding):
            return False
        ours, theirs = spec.family.plain, other.family.plain
        places, answers = pd.Index(theirs.items).get_indexer(ours.items), theirs.answers
        if (places >= 0).all() and len(places) == answers.shape[1]:
            answers = answers[:, places]
        is_same = np.array_equal(ours.answers, answers, equal_nan=True)
        return is_same and np.array_equal(ours.weights, theirs.weights)

    # What a fit says of rows.

    def chances(self, spec: ItemSpec, params: Array, seed: Seed) -> Array:
        """By fitted row, item and level, the chance given the row's other observed answers."""
        family, plain = spec.family, spec.family.plain
        once = plain.with_data(plain.data, plain.unobserved).with_covariates(family.covariates)
        return once.chances(spec.natural(params), seed)

    def predict(
        self, spec: "Spec[Items, Any]", params: Array, data: Any, seed: Seed
    ) -> pd.DataFrame:
        index = _rows(spec).kept
        if data is not None:
            answers, covariates, index = self._read(spec, data)
            spec = self.with_rows(spec, answers, covariates)
        chances = self.chances(spec, params, seed)
        if not isinstance(self.table, ScaleCoding):
            return pd.DataFrame(chances[..., 1], index, self.table.columns)
        columns = [(item, level) for item, scale in self.table.by_item() for level in scale.levels]
        exists = np.arange(chances.shape[2]) < spec.family.layout.levels[:, None]
        labels = pd.MultiIndex.from_tuples(columns, names=["item", "level"])
        return pd.DataFrame(chances[:, exists], index, labels)

    def log_densities(
        self,
        spec: "Spec[Items, Any]",
        other: "Spec[Any, Any]",
        params: Array,
        llf: Callable[[], float],
        seed: int,
    ) -> pd.Series:
        if not isinstance(other.family, TableFamily):
            return super().log_densities(spec, other, params, llf, seed)
        try:
            return pd.Series(other.family.log_densities(spec.natural(params)), _rows(other).kept)
        except Unsupported as reason:
            raise ValueError(f"logpdf cannot be found: {reason}.") from None

    def features(self, spec: "Spec[Items, Any]", states: States) -> dict[str, Feature]:
        plain, layout = spec.family.plain, spec.family.layout
        rows = np.reshape(states, (-1, plain.n_sites))
        if isinstance(layout, BinaryLayout):
            counts = np.bincount(rows.sum(axis=1, dtype=np.int64))
            found = {POPULATION_COUNTS: Feature.of_counts(counts, "items on")}
            if plain.n_sites >= 3:
                found["Triplets all on"] = _triplet_counts(rows, plain.items, plain.triplets)
            return found
        by_row = {"Commonest answers": (rows == plain.commonest).sum(axis=1)}
        if isinstance(layout, LevelLayout) and layout.is_ordinal:
            by_row = {
                "Total score": rows.sum(axis=1, dtype=np.int64),
                "Answers at either end": ((rows == 0) | (rows == layout.levels - 1)).sum(axis=1),
            }
        return {name: Feature.of_counts(np.bincount(x), "in a row") for name, x in by_row.items()}

    # The network.

    def network(self, spec: ItemSpec, params: Array) -> ItemNetwork:
        """The edges at these values of all the parameters."""
        layout, items = spec.family.layout, spec.family.plain.items
        (first, second), couplings = layout.pairs, params[spec.family.dependent]
        names = [f"J[{items[a]},{items[b]}]" for a, b in zip(first, second, strict=True)]
        if layout.n_features == len(items):
            return ItemNetwork(self.table.columns, first, second, names, couplings)
        shapes = np.column_stack([layout.levels[first], layout.levels[second]]) - 1
        blocks = np.split(couplings, np.cumsum(shapes.prod(axis=1)))
        sizes = [_size(block.reshape(shape)) for block, shape in zip(blocks, shapes, strict=False)]
        is_signed = np.asarray((shapes == 1).all(axis=1))
        return ItemNetwork(self.table.columns, first, second, names, np.array(sizes), is_signed)

    def meanings(self, spec: ItemSpec) -> dict[str, Hashable]:
        """For each item, what must be the same in two groups for their couplings to compare."""
        if not isinstance(self.table, ScaleCoding):
            named = self._named_on()
            return {item: named.get(item) for item in spec.family.plain.items}
        kind, items = _interaction(spec), self.table.by_item()
        return {
            str(item): (kind, *scale.levels, *positions)
            for (item, scale), positions in zip(items, self.positions, strict=True)
        }

    def _named_on(self) -> dict[str, str]:
        """The category that is on, for each binary item that has named ones."""
        return {str(self.table.columns[k]): v.categories[1] for k, v in self.table.named.items()}

    # The model in words, and as its constructor's arguments.

    def nobs(self, spec: "Spec[Items, Any]") -> int:
        return int(spec.family.plain.n_obs)

    def arguments(self, spec: "Spec[Items, Any]") -> dict[str, Any]:
        plain, layout, rows = spec.family.plain, spec.family.layout, _rows(spec)
        columns, (first, second) = self.table.columns, layout.pairs
        # A dropped row becomes an empty one, which is dropped again.
        answers = np.full((len(rows.index), len(columns)), np.nan)
        answers[rows.is_kept] = plain.answers
        is_complete = 2 * len(first) == len(columns) * (len(columns) - 1)
        edges = zip(columns[first], columns[second], strict=True)
        found = {
            "data": self.table.decode(answers).set_axis(rows.index),
            "graph": None if is_complete else nx.Graph(list(edges)),
        }
        if isinstance(layout, BinaryLayout):
            found["coding"] = layout.coding
        else:
            found["interaction"] = _interaction(spec)
        if self.drops_incomplete:
            found["missing"] = "drop"
        if len(self.exog.columns):
            found["exog"] = covariate_table(spec.family.covariates, self.exog, rows.kept)
        return found | weight_arguments(plain, rows)

    def describe(self, spec: "Spec[Items, Any]") -> dict[str, Any]:
        plain, layout = spec.family.plain, spec.family.layout
        facts: dict[str, Any] = {"Items": plain.n_sites, "Rows": plain.n_obs}
        if isinstance(layout, BinaryLayout):
            facts["Coding"] = "x in {-1, +1}" if layout.off else "x in {0, 1}"
            if len(self.table.named) < plain.n_sites:
                facts["Coding"] += f", {self.table.levels.on} is on"
        else:
            facts["Interaction"] = _interaction(spec)
        counts = {
            "Rows dropped": int((~_rows(spec).is_kept).sum()),
            "Missing answers": count_unobserved(plain),
            "Covariates": len(self.exog.columns),
        }
        return facts | weight_facts(plain) | {name: n for name, n in counts.items() if n}

    def notes(self, spec: "Spec[Items, Any]") -> list[str]:
        notes = []
        if isinstance(self.table, ScaleCoding):
            alike = defaultdict(list)
            for item, levels in spec.family.plain.labels.items():
                alike[listing(levels, 12)].append(item)
            scales = [f"{listing(items, 5)}: {levels}" for levels, items in alike.items()]
            notes += [f"The levels, of which the first is the reference. {'; '.join(scales[:12])}."]
            notes += level_notes(self.table, self.positions)
        elif named := [f"{on!r} for {item}" for item, on in self._named_on().items()]:
            notes += [f"The category that is on: {listing(named, len(named))}."]
        for name, kind in self.exog.select_dtypes("category").dtypes.items():
            notes.append(f"The reference level of {name} is {kind.categories[0]!r}.")
        return notes


def _rows(spec: Spec) -> RowLabels:
    """A simulated table has a row for each counted one, which the labels then do not fit."""
    n = spec.family.n_replicates
    return spec.rows if spec.rows.is_kept.sum() == n else RowLabels.numbered(n)


def _interaction(spec: ItemSpec) -> str:
    layout = spec.family.layout
    return "ordinal" if isinstance(layout, LevelLayout) and layout.is_ordinal else "nominal"


def _as_rows(data: Any) -> pd.DataFrame:
    """A labelled table, which may be one row given as a Series or a dict."""
    if isinstance(data, dict) and not any(np.ndim(value) for value in data.values()):
        data = pd.Series(data, dtype=object)
    return data.to_frame().T if isinstance(data, pd.Series) else as_table(data)


def _triplet_counts(states: Array, items: list[str], triplets: Array) -> Feature:
    """How many rows have all three of a triplet on."""
    first, second, third = np.ascontiguousarray(states.T)[triplets.T]
    labels = [",".join(items[k] for k in triplet) for triplet in triplets]
    return Feature(np.count_nonzero(first & second & third, axis=1), labels, "triplet")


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
