"""``PairwiseIsing`` and ``PairwisePotts``: tables of items, with a coupling for each pair."""

from dataclasses import dataclass, replace
from typing import Any, cast

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, check_choice, quoted
from unnormstat.core.parameters import Parameters
from unnormstat.fitting import Record
from unnormstat.inputs.levels import refuse_codes
from unnormstat.inputs.row_covariates import (
    aligned_covariates,
    covariate_matrix,
    lacks_covariates,
    split_covariates,
)
from unnormstat.inputs.tables import TableCoding, as_table, read_items
from unnormstat.inputs.weights import TableRows, has_labels, split_weights
from unnormstat.items.coding import ItemCoding, ItemSpec
from unnormstat.items.elasso import ELasso
from unnormstat.items.family import ItemFamily
from unnormstat.items.kernels.binary import BinaryLayout
from unnormstat.items.kernels.binary_families import BinaryItems
from unnormstat.items.kernels.level_families import LevelItems
from unnormstat.items.kernels.levels import LevelLayout
from unnormstat.items.results import ItemResults, SparseResults
from unnormstat.items.scales import ScaleCoding, ordinal_positions, warn_of_rare_levels
from unnormstat.model import Model, keeps_remarks
from unnormstat.spec import PublicModel, Spec

#: The levels after the first, over all the items of a nominal model.
MAX_INDICATORS = 1000


class ItemModel(Model):
    """What the two models of items add to every model's methods."""

    @staticmethod
    def _results_type(model: PublicModel, record: Record) -> ItemResults:  # type: ignore[override]
        return (SparseResults if isinstance(record.estimator, ELasso) else ItemResults)(
            model, record
        )

    def fit_regularized(
        self,
        *,
        gamma: float = 0.25,
        rule: str = "and",
        thresholds: str = "nodewise",
        seed: Seed = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> SparseResults:
        """Select a sparse network by the eLasso.

        Each item gets a logistic lasso on the others, or with more levels a multinomial one, tuned
        by the extended BIC. A coupling is the mean of its pair's two slopes. Covariates are
        not penalised, and missing answers are imputed. This is ``fit("elasso")``.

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
            For imputing missing answers, and for ``thresholds="means"``, which simulates beyond
            about 22 binary items. The default is 0.
        max_time : float, optional
            Seconds after which to stop, with a warning, ``converged=False`` and no estimates.
        n_jobs : int, optional
            The number of threads; by default, the available cores.
        progress : bool, optional
            Whether to show a progress bar, as in ``fit``.

        Returns
        -------
        SparseResults
            It has no standard errors, but its ``bootstrap()`` shows how stable the edges are.

        Raises
        ------
        NoEstimateError
            If an item is constant, or a covariate's effect is infinite.
        ValueError
            If the model has sampling weights.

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
        method, seed = ELasso(gamma, rule, thresholds), 0 if seed is None else seed
        found = self.fit(method, seed=seed, max_time=max_time, n_jobs=n_jobs, progress=progress)
        return cast(SparseResults, found)


class PairwiseIsing(ItemModel):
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
        given = _Given.of(data, exog, weights, weight_type)
        values, table = read_items(given.table)
        given = given.keeping(np.isnan(values), missing)
        labels = {str(column): ["off", "on"] for column in table.columns}
        layout = BinaryLayout(len(labels), *_pairs(graph, table.columns), -float(coding == "pm1"))
        family = BinaryItems(layout, labels, *BinaryItems.split(values[given.rows.labels.is_kept]))
        positions, items = [np.arange(2)] * len(labels), list(labels)
        self.spec = given.spec("PairwiseIsing", table, positions, family, items, items)


class PairwisePotts(ItemModel):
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
        given = _Given.of(data, exog, weights, weight_type)
        given = given.keeping(given.table.isna().to_numpy(), missing)
        kept, is_ordinal = given.table[given.rows.labels.is_kept], interaction == "ordinal"
        table, pairs = ScaleCoding.of(kept), _pairs(graph, kept.columns)
        labels = {str(item): list(map(str, scale.levels)) for item, scale in table.by_item()}
        indicators = [f"{item}={level}" for item, levels in labels.items() for level in levels[1:]]
        if not is_ordinal and len(indicators) > MAX_INDICATORS:
            raise DataError(
                f"The items have {len(indicators):,} levels besides their first ones, and the "
                f"limit for nominal items is {MAX_INDICATORS:,}. Merge levels, or use fewer items."
            )
        scales = dict(zip(labels, table.scales, strict=True))
        if is_ordinal:
            positions = ordinal_positions(scales)
        else:
            positions = [np.arange(len(scale)) for scale in scales.values()]
        for item, scale in scales.items():
            refuse_codes(scale, f"Column {item!r}", least=99 if is_ordinal else 9)
        layout, codes = LevelLayout.of(positions, pairs, is_ordinal), table.encode(kept)
        family = LevelItems(layout, labels, *LevelItems.split(codes))
        features = list(labels) if is_ordinal else indicators
        self.spec = given.spec("PairwisePotts", table, positions, family, indicators, features)
        warn_of_rare_levels(table, codes, given.rows.weigh(family).freq_weights)


@dataclass(frozen=True)
class _Given:
    """The user's table, parted into the items' columns, the rows' weights and the covariates."""

    table: pd.DataFrame
    rows: TableRows
    covariates: dict[Any, Any]
    drops_incomplete: bool = False

    @classmethod
    def of(cls, data: Any, exog: Any, weights: Any, weight_type: str) -> "_Given":
        table, covariates = as_table(data), dict[Any, Any]()
        if exog is not None:
            table, covariates = split_covariates(table, exog)
        table, rows = split_weights(table, weights, weight_type, is_labelled=has_labels(data))
        return cls(table, rows, covariates)

    def keeping(self, is_missing: Array, missing: str) -> "_Given":
        """Just the rows that are fitted, given the cells that have no answer."""
        check_choice("missing", missing, ("likelihood", "drop", "raise"))
        is_missing = is_missing & self.rows.labels.is_kept[:, None]
        if missing == "raise" and is_missing.any():
            raise DataError(
                f"{is_missing.any(axis=1).sum()} rows have missing answers, in columns "
                f"{quoted(self.table.columns[is_missing.any(axis=0)])}. Pass missing='likelihood' "
                "to use every observed cell, or missing='drop' to use complete rows only."
            )
        # A row with no answers at all adds nothing to the likelihood.
        is_dropped = is_missing.any(axis=1) if missing == "drop" else is_missing.all(axis=1)
        if is_dropped.all():
            raise DataError(f"No rows are left: every row has missing answers ({missing=}).")
        rows, covariates = self.rows.keeping(~np.asarray(is_dropped)), self.covariates
        if (is_lacking := lacks_covariates(covariates, rows.labels)).any():
            if missing != "drop":
                names = [
                    k for k, x in covariates.items() if lacks_covariates({k: x}, rows.labels).any()
                ]
                raise DataError(
                    f"A covariate ({quoted(names)}) has no value for the rows "
                    f"{quoted(self.table.index[is_lacking], 5)}. Fill them in, leave those rows "
                    "out, or pass missing='drop', which also drops rows with missing answers."
                )
            has_all = ~is_lacking[rows.labels.is_kept]
            covariates = {
                k: rows.labels.matched(x, k)[has_all].array for k, x in covariates.items()
            }
            rows = rows.keeping(~is_lacking)
        return _Given(self.table, rows, covariates, missing == "drop")

    def spec(
        self,
        kind: str,
        table: TableCoding,
        positions: list[Array],
        plain: ItemFamily,
        thresholds: list[str],
        features: list[str],
    ) -> ItemSpec:
        """``thresholds`` and ``features`` name those of the family's layout."""
        layout, exog = plain.layout, aligned_covariates(self.covariates, self.rows.labels)
        matrix, labels = covariate_matrix(exog, like=exog)
        products = zip(layout.first, layout.second, strict=True)
        names = [f"h[{name}]" for name in thresholds]
        names += [f"J[{features[a]},{features[b]}]" for a, b in products]
        names += [f"{z}[{feature}]" for z in labels for feature in features]
        if (repeats := pd.Index(names).duplicated()).any():
            raise DataError(
                f"Two parameters have the name {quoted(np.array(names)[repeats], 3)}. Rename the "
                "columns or levels that have commas or equals signs, or a covariate 'h' or 'J'."
            )
        family = self.rows.weigh(plain).with_covariates(matrix)
        parameters = Parameters.plain(names, family.dependent)
        sizes = np.repeat(np.abs(matrix).mean(axis=0), len(features))
        units = np.r_[parameters.units[: layout.width], np.where(sizes > 0, sizes, 1.0)]
        coding = ItemCoding(kind, table, positions, exog.iloc[:0], self.drops_incomplete)
        return Spec(family, replace(parameters, units=units), coding, self.rows.labels)


def _pairs(graph: nx.Graph | None, columns: pd.Index) -> tuple[Array, Array]:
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
