"""The one table of ties that every network reader makes, and what its columns mean."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Literal

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, check_choice, check_flag, quoted, suggestion
from unnormstat.io.remarks import note
from unnormstat.io.sheets import sheet_of
from unnormstat.io.values import WORDS, Codes, code_key, has_code, is_number

#: The table's own columns: the positions of the ends among the nodes, and, where a file gives
#: them, whether the row is an arc and its relation, as a Categorical. The rest are attributes.
TAIL, HEAD, ARC, RELATION, STATE = OWN = ".tail", ".head", ".arc", ".relation", ".state"
MAX_NODES = 10_000_000

# What a word in a column's name says that the column holds.
_ROLES = {
    "relation": "relation relations relationship layer network wave period round type kind sign",
    "time": "time timestamp date datetime year month week day session start end onset terminus t",
    "score": "weight weights value count n freq frequency strength score",
    "counter": "id key index",
}
_SIENA_MISSING, _SIENA_ZERO, _SIENA_ONE = {6, 9}, 10, 11


class State(IntEnum):
    """Of a dyad. In this order, a tie in "either" direction is the higher of the two."""

    STRUCTURAL_ZERO = 0
    ABSENT = 1
    UNOBSERVED = 2
    PRESENT = 3
    STRUCTURAL_ONE = 4


@dataclass(frozen=True)
class Ties:
    """A network as its file has it, before any check."""

    table: pd.DataFrame
    nodes: list[Any]
    name: str
    #: A "list" only mentions its nodes, and a "graph" declares them. In a "matrix", and in a list
    #: of its "cells", a weight of 0 is no tie and a missing one is an unobserved dyad.
    form: Literal["list", "graph", "cells", "matrix"]
    #: What the file says; or "if asymmetric", for a format that lists an undirected tie both ways.
    direction: bool | Literal["if asymmetric"] | None = None
    attributes: list[dict[Any, Any]] | None = None
    #: For two modes, 0 or 1 for each node.
    modes: list[int] | None = None
    #: Whether ties come and go over intervals of time.
    is_timed: bool = False


@dataclass(frozen=True)
class Rules:
    """The options that say how rows become ties."""

    directed: bool | None
    self_loops: str
    bipartite: bool | None
    codes: Codes
    duplicates: str = "raise"
    symmetrize: str | None = None
    weight: Any = None
    relation: Any = None
    by: Any = None

    def __post_init__(self) -> None:
        for option in ("directed", "bipartite"):
            if getattr(self, option) is not None:
                check_flag(option, getattr(self, option))
        check_choice("self_loops", self.self_loops, ("raise", "drop"))
        check_choice("duplicates", self.duplicates, ("raise", "drop", "merge"))
        if self.symmetrize is not None:
            check_choice("symmetrize", self.symmetrize, ("either", "both"))
            if self.directed:
                raise ValueError("symmetrize makes an undirected network; leave directed=True out.")
        if self.bipartite and (self.directed or self.symmetrize):
            raise ValueError(
                "A two-mode network is undirected; leave directed= and symmetrize= out."
            )


def is_column(option: Any) -> bool:
    """Whether ``weight=`` or ``by=`` names a column."""
    return option is not None and not isinstance(option, bool)


def node_count(declared: Any) -> int:
    if not 0 <= int(declared) <= MAX_NODES:
        raise ValueError(f"it declares {declared} vertices, and the limit is {MAX_NODES:,}")
    return int(declared)


def role(name: Any) -> str | None:
    """What a column holds, going by the words in its name."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())
    words = [re.sub(r"^(tie|edge|link|rel)(?=type)", "", word) for word in words]
    return next((kind for kind, known in _ROLES.items() if {*words} & {*known.split()}), None)


def attribute_columns(table: pd.DataFrame) -> list[Any]:
    return [column for column in table if column not in OWN]


def column_named(name: Any, columns: Collection[Any], option: str, file: str) -> Any:
    by_lower = {str(column).lower(): column for column in columns}
    if name not in columns and str(name).lower() not in by_lower:
        raise DataError(f"{file} has no column {name!r} for {option}=. {suggestion(name, columns)}")
    return name if name in columns else by_lower[str(name).lower()]


def chosen_relation(names: Collection[Any], relation: Any, file: str) -> Any:
    """One of a file's relations, by its name in any case, or else by its place from 1."""
    if relation is None and len(names) > 1:
        raise DataError(
            f"{file} holds several relations: {quoted(names)}. Pass one to read_network as "
            "relation=."
        )
    if relation is None:
        return next(iter(names), None)
    by_key = {code_key(k): name for k, name in enumerate(names, 1) if not is_number(str(name))}
    by_key |= {code_key(name): name for name in names}
    if code_key(relation) not in by_key:
        raise DataError(f"{file} has no relation {relation!r}. {suggestion(relation, names)}")
    return by_key[code_key(relation)]


def of_relations(ties: Ties, rules: Rules) -> Ties:
    """The rows that are asked for. RELATION then has a category for each graph to be made."""
    table, by = ties.table, rules.by
    if ties.is_timed and by is not False:
        raise DataError(
            f"The ties of {ties.name} come and go over time. Export each wave by itself, or pass "
            "by=False to pool them."
        )
    kinds = [c for c in attribute_columns(table) if c != rules.weight and _is_kind(c, table[c])]
    if RELATION in table and (rules.relation is not None or not (by is False or by == "relation")):
        name = chosen_relation(table[RELATION].cat.categories, rules.relation, ties.name)
        table = table[table[RELATION] == name]
    elif rules.relation is not None:
        wanted = frozenset([code_key(rules.relation)])
        fitting = [c for c in kinds if c != by and has_code(table[c], wanted).any()]
        if len(fitting) != 1:
            known = [value for c in kinds for value in table[c].dropna().unique()]
            raise DataError(
                f"relation= needs one column of {ties.name}, such as relation, layer, wave or "
                f"type, that holds {rules.relation!r}. {suggestion(rules.relation, known)}"
            )
        table = table[has_code(table[fitting[0]], wanted)]

    if not is_column(by):
        groups = pd.Categorical.from_codes(np.zeros(len(table), int), [""])
    elif by == "relation" and RELATION in table:
        groups = table[RELATION].array
    else:
        by = column_named(by, attribute_columns(table), "by", ties.name)
        groups = pd.Categorical(table[by]).remove_unused_categories()
        if groups.isna().any():
            raise DataError(f"{by!r} is missing in rows {quoted(table.index[groups.isna()])}.")
    table = table.assign(**{RELATION: groups})
    if by is not False:
        _refuse_pooling(table, kinds, rules, ties.name)
    return replace(ties, table=table)


def _is_kind(name: Any, values: pd.Series) -> bool:
    """Whether a column may tell relations or waves apart."""
    if str(name).lower() in ("tie", "edge", "link", "interaction"):
        return not _as_scores(values).notna().any()
    return role(name) in ("relation", "time")


def _refuse_pooling(table: pd.DataFrame, kinds: list[Any], rules: Rules, name: str) -> None:
    for column in kinds:
        values = table[column].dropna().unique()
        # A time is a wave if many ties share it, and otherwise dates an event.
        is_event = len(values) > min(len(table) / 2, 50) or rules.duplicates == "merge"
        if role(column) == "time" and (is_event or is_column(rules.by)):
            continue
        if table[column].groupby(table[RELATION].cat.codes.to_numpy()).nunique().max() > 1:
            raise DataError(
                f"{column!r} in {name} is {quoted(values, 4)}, which may be several relations or "
                f"waves. Pass one as relation=, by={column!r} for a graph of each, or by=False to "
                "pool them."
            )


def scored(ties: Ties, rules: Rules) -> pd.DataFrame:
    """The table with each row's STATE, and its score, if it has one, as a numeric "weight"."""
    table, column = ties.table, "weight"
    if rules.weight is not None and rules.weight is not False:
        column = column if rules.weight is True else rules.weight
        column = column_named(column, attribute_columns(table), "weight", ties.name)
    if rules.weight is False or column not in table:
        if rules.weight is None:
            _refuse_denials(table, rules, ties.name)
        return table.drop(columns="weight", errors="ignore").assign(**{STATE: State.PRESENT.value})

    given = table[column]
    if pd.api.types.infer_dtype(given) in ("integer", "floating", "mixed-integer-float"):
        scores = given.astype("Float64").to_numpy(float, na_value=np.nan)
    else:
        cells = sheet_of(given.to_frame(), ties.name, rules.codes)
        scores = cells.numbers(cells.cells, "correct the other weights")[:, 0]
    scores = np.where(
        np.isin(scores, [x for x in rules.codes if isinstance(x, float)]), np.nan, scores
    )
    has_cells = ties.form in ("cells", "matrix")
    states = np.where(scores > 0, State.PRESENT, -1)
    if has_cells or rules.weight is not None:
        states[scores == 0] = State.ABSENT
    if has_cells or rules.codes:
        states[np.isnan(scores)] = State.UNOBSERVED
    if ties.form == "graph" and column == "weight":  # where a tie may be declared without one
        states[np.equal(given.to_numpy(object), np.array(None))] = State.PRESENT
    if (is_odd := (states < 0) | np.isinf(scores)).any():
        odd = table[is_odd].assign(weight=scores[is_odd]).head(3)
        shown = zip(
            *([ties.nodes[k] for k in odd[end]] for end in (TAIL, HEAD)), odd["weight"], strict=True
        )
        zeros = "If 0 is no tie, pass weight=True. " if (scores[is_odd] == 0).any() else ""
        raise DataError(
            f"{is_odd.sum()} ties have a weight that is not a positive number: {quoted(shown)}. "
            f"{zeros}Name the marks of unobserved dyads in na_values=, remove the rows that are "
            "not ties, or pass weight=False to count every one."
        )
    if rules.weight is None and _has_siena_codes(table, scores, rules.codes, ties.name):
        states[scores == _SIENA_ZERO] = State.STRUCTURAL_ZERO
        states[scores == _SIENA_ONE] = State.STRUCTURAL_ONE
        scores = np.where(np.isnan(scores), np.nan, states >= State.PRESENT)
    return table.drop(columns=column).assign(weight=scores, **{STATE: states})


def _as_scores(values: pd.Series) -> pd.Series:
    """The distinct values as numbers, with NaN for the words that score nothing."""
    if pd.api.types.infer_dtype(values) in ("integer", "floating", "boolean"):
        return pd.Series(values.dropna().unique()).astype(float)
    texts = {str(value).strip().lower() for value in values.dropna().tolist()}
    words = WORDS | {"x": 1.0, "none": 0.0, "never": 0.0}
    if not (texts <= {"y", "n", "x"} or texts == {"t", "f"}):  # f may be a sex
        words = {word: score for word, score in words.items() if len(word) > 1}
    return pd.to_numeric(pd.Series([words.get(x, x) for x in texts], dtype=object), "coerce")


def _refuse_denials(table: pd.DataFrame, rules: Rules, name: str) -> None:
    """A column may say that some rows are not ties: by 0 or less, by no, or by a blank for no."""
    for column in attribute_columns(table):
        if role(column) not in (None, "score") or column == rules.by:
            continue
        scores = _as_scores(table[column])
        if (scores <= 0).any() or (set(scores) == {1} and table[column].isna().any()):
            raise DataError(
                f"{column!r} in {name} is 0, negative, false or blank in some rows, which may "
                f"then not be ties. If it scores the tie, pass weight={column!r}. If every row is "
                "a tie, pass weight=False."
            )


def _has_siena_codes(table: pd.DataFrame, scores: Array, codes: Codes, name: str) -> bool:
    """SIENA writes 10 where a tie is impossible, 11 where it is certain, and 9 or 6 for missing."""
    found = set(np.unique(scores[scores > 0]).tolist())
    fixed, is_stated = {_SIENA_ZERO, _SIENA_ONE}, bool(codes & _SIENA_MISSING)
    if is_stated and found & fixed and found <= {1, *fixed}:
        note("10 and 11 were read as SIENA's structural zeros and ones.")
        return True
    # Codes stand far above the scale, or fill the row of someone who did not answer.
    suspects = found & {*_SIENA_MISSING, *fixed, 99, 999, 9999}
    scale = max(found - suspects, default=np.inf)
    by_sender = pd.Series(scores == 9).groupby(table[TAIL].to_numpy()).sum() if 9 in found else []
    is_row = max(by_sender, default=0) >= max(3, table[HEAD].max())
    if is_row or (suspects and (scale == 1 or (scale < 9 and (is_stated or max(suspects) >= 99)))):
        shown = sorted(map(int, suspects))
        missing = sorted({6, 9} if max(shown) < 99 else {*shown} - fixed)
        raise DataError(
            f"{name} holds {quoted(shown)}, which may be codes, as in SIENA's files. If so, pass "
            f"na_values={missing}; among 0 and 1, 10 and 11 are then structural zeros and ones. If "
            "they are weights, pass weight=True."
        )
    return False
