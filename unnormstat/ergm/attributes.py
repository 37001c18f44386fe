"""Node attributes and dyad covariates, as terms ask for them."""

from collections import defaultdict
from dataclasses import dataclass
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, quoted, suggestion, warn
from unnormstat.ergm.arguments import AsIs, Symbol, as_list, r_text
from unnormstat.ergm.network import Network


@dataclass(frozen=True)
class Factor:
    """A categorical attribute. ``codes`` gives each node's place in ``levels``, or -1."""

    name: str
    levels: list[str]
    codes: Array
    left_out: list[str]

    def indicators(self, nodes: Array) -> Array:
        return self.codes[nodes, None] == np.arange(len(self.levels))


def _values(network: Network, attr: Any) -> list[Any]:
    if not isinstance(attr, str):
        hint = f" Put it in quotes: '{attr.name}'." if isinstance(attr, Symbol) else ""
        raise FormulaError(f"The attribute must be given by its name.{hint}")
    if not any(attr in data for data in network.node_data):
        known = dict.fromkeys(key for data in network.node_data for key in data)
        raise FormulaError(f"No node has the attribute {attr!r}. {suggestion(attr, known)}")
    values = [data.get(attr) for data in network.node_data]
    nodes = zip(network.labels, values, strict=True)
    if bad := [
        node for node, value in nodes if not pd.api.types.is_scalar(value) or pd.isna(value)
    ]:
        raise DataError(
            f"Attribute {attr!r} is missing, or not a single value, for {len(bad)} nodes: "
            f"{quoted(bad)}. Fill it in, or remove those nodes."
        )
    return values


def numeric(network: Network, attr: Any) -> tuple[str, Array]:
    """A quantitative attribute's name and values."""
    values = _values(network, attr)
    nodes = zip(network.labels, values, strict=True)
    if odd := [
        (n, v) for n, v in nodes if not isinstance(v, Real | np.bool_) or np.isinf(float(v))
    ]:
        raise DataError(
            f"Attribute {attr!r} must hold finite numbers, but node {odd[0][0]!r} has "
            f"{odd[0][1]!r}. Convert text to numbers, or use a term for categories."
        )
    return attr, np.array(values, float)


def categorical(network: Network, attr: Any, levels: Any = None) -> Factor:
    """A categorical attribute, or the combination of several, keeping the chosen ``levels``."""
    names = as_list(attr) or [None]
    columns = [_values(network, name) for name in names]
    values = (
        columns[0]
        if len(names) == 1
        else [".".join(map(r_text, v)) for v in zip(*columns, strict=True)]
    )
    name, found = ".".join(names), sorted(set(values), key=_collation)
    _warn_of_lookalikes(name, found)
    kept = select(found, levels, f"levels of {name!r}")
    place = {level: k for k, level in enumerate(kept)}
    codes = np.array([place.get(value, -1) for value in values])
    left_out = [r_text(level) for level in found if level not in place]
    return Factor(name, [r_text(level) for level in kept], codes, left_out)


def _collation(level: Any) -> tuple[Any, ...]:
    """Numbers by value, then text as R sorts it: by letter first, and by case only on a tie."""
    if isinstance(level, Real | np.bool_):
        return (0, float(level))
    return (1, str(level).casefold(), str(level).swapcase())


def _warn_of_lookalikes(name: str, levels: list[Any]) -> None:
    alike = defaultdict(list)
    for level in levels:
        alike[r_text(level).strip().casefold()].append(level)
    if "" in alike:
        warn(f"Attribute {name!r} has blank values, which count as a level of their own.")
    if groups := [group for group in alike.values() if len(group) > 1]:
        warn(
            f"Levels of {name!r} differ only by case, spaces or type, and are kept apart: "
            f"{'; '.join(quoted(group) for group in groups)}."
        )


def select(options: list[Any], choice: Any, what: str) -> list[Any]:
    """Choose among options as statnet's ``levels=`` does: by position, flag or value."""
    if choice is None or choice is True:
        return options
    items = choice.values if isinstance(choice, AsIs) else as_list(choice)
    if isinstance(choice, AsIs) or any(isinstance(item, str) for item in items):
        by_text = {r_text(option): option for option in options}
        for item in items:
            if r_text(item) not in by_text:
                hint = suggestion(r_text(item), by_text)
                raise FormulaError(f"{r_text(item)!r} is not among the {what}. {hint}")
        kept = [by_text[r_text(item)] for item in items]
    elif items and all(isinstance(item, bool) for item in items):
        if len(items) not in (1, len(options)):
            raise FormulaError(f"There are {len(options)} {what}, but {len(items)} flags.")
        kept = [option for option, keep in zip(options, items, strict=False) if keep]
    else:
        kept = _by_position(options, items, what)
    if not kept or len(set(kept)) < len(kept):
        raise FormulaError(f"The choice of {what} is {'repetitive' if kept else 'empty'}.")
    return kept


def _by_position(options: list[Any], items: list[Any], what: str) -> list[Any]:
    for item in items:
        if not (isinstance(item, Real) and 1 <= abs(float(item)) <= len(options) and item % 1 == 0):
            raise FormulaError(
                f"A number here is a position among the {len(options)} {what}, so "
                f"{r_text(item)} is out of range. To give the values themselves, write I(...)."
            )
    if all(item < 0 for item in items):
        return [option for k, option in enumerate(options, 1) if -k not in items]
    if any(item < 0 for item in items):
        raise FormulaError(f"Positions among the {what} must be all positive or all negative.")
    return [options[int(item) - 1] for item in items]


def dyad_covariate(network: Network, x: Any) -> tuple[str, Array]:
    """A covariate's name, and its matrix in the network's order of nodes."""
    name = x.name if isinstance(x, Symbol) else x
    if not isinstance(name, str) or name not in network.covariates:
        hint = suggestion(name, network.covariates) if network.covariates else ""
        raise FormulaError(f"No covariate is called {name!r}; pass it in covariates=. {hint}")
    given, labels = network.covariates[name], network.labels
    if isinstance(given, nx.Graph):
        _check_labels(name, "nodes", list(given), network)
        matrix = nx.to_numpy_array(given, nodelist=labels, weight=None)
    elif isinstance(given, pd.DataFrame):
        _check_labels(name, "rows", list(given.index), network)
        _check_labels(name, "columns", list(given.columns), network)
        if text := [
            c for c, kind in given.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)
        ]:
            raise DataError(f"Covariate {name!r} has columns that are not numeric: {quoted(text)}.")
        matrix = given.loc[labels, labels].to_numpy(float, na_value=np.nan, copy=True)
    else:
        raise DataError(
            f"Covariate {name!r} has no labels, so its rows cannot be matched to nodes. Label it: "
            "pd.DataFrame(matrix, index=nodes, columns=nodes)."
        )
    np.fill_diagonal(matrix, 0.0)
    faults = {"is missing or infinite": ~np.isfinite(matrix)}
    if not network.is_directed:
        faults["differs with direction, in an undirected network,"] = ~np.isclose(
            matrix, matrix.T, rtol=1e-9, atol=0.0
        )
    for fault, is_bad in faults.items():
        if is_bad.any():
            a, b = np.argwhere(is_bad)[0]
            raise DataError(f"Covariate {name!r} {fault} for the pair {(labels[a], labels[b])}.")
    return name, matrix


def _check_labels(name: str, axis: str, labels: list[Any], network: Network) -> None:
    index = pd.Index(labels, tupleize_cols=False)
    if index.has_duplicates:
        raise DataError(
            f"The {axis} of covariate {name!r} repeat {quoted(index[index.duplicated()])}."
        )
    if absent := [label for label in network.labels if label not in index]:
        raise DataError(
            f"The {axis} of covariate {name!r} lack the nodes {quoted(absent)}. They are labelled "
            f"{quoted(labels, 3)}."
        )
