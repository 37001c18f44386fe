"""Codes for no answer, where a list of ties has them in place of a node."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted
from unnormstat.io.ids import id_key, is_whole
from unnormstat.io.nodes import NodeTable
from unnormstat.io.ties import HEAD, TAIL, Rules, Ties
from unnormstat.io.values import code_key, is_missing

_NO_ANSWER = re.compile(r"(?i)none|nobody|no ?one|no answer|unknown|refused|missing|[-?]+")


def without_no_answers(
    ties: Ties, senders: Array, nodes: NodeTable | None, rules: Rules, *, has_attributes: bool
) -> Ties:
    """Leave out the rows that name a code for no answer, and refuse what may be such a code."""
    ids = ties.nodes
    silent = np.flatnonzero(np.bincount(senders, minlength=len(ids)) == 0).tolist()
    if nodes is not None:
        silent = [k for k in silent if not nodes.mentions(ids[k])] if rules.codes else []
    suspects = set() if nodes else _suspects(ties, silent)
    # A code for an attribute, such as 9, may also be the id of a node.
    coded = silent if nodes or not has_attributes else sorted(suspects & {*silent})
    coded = [k for k in coded if _code_of(ids[k]) in rules.codes] if rules.codes else []
    if odd := [ids[k] for k in sorted(suspects - {*coded})]:
        raise DataError(
            f"{quoted(odd, 4)} in {ties.name} could be a node or a missing value. Name the codes "
            "for no answer in na_values=, correct any slips, or list all the nodes in nodes=."
        )
    if not coded:
        return ties
    is_kept = ~np.isin(range(len(ids)), coded)
    table, place = ties.table[~ties.table[HEAD].isin(coded)], np.cumsum(is_kept) - 1
    return replace(
        ties,
        table=table.assign(**{end: place[table[end]] for end in (TAIL, HEAD)}),
        nodes=[ids[k] for k in np.flatnonzero(is_kept)],
        modes=ties.modes and np.array(ties.modes)[is_kept].tolist(),
    )


def _code_of(node: Any) -> float | str:
    return "" if pd.isna(node) is True else code_key(node)


def _suspects(ties: Ties, silent: list[int]) -> set[int]:
    """Ids such as NA, words among numbers, and those named only, like 99 beyond the others."""
    texts = list(map(id_key, ties.nodes))
    words = [k for k, text in enumerate(texts) if not (text.isascii() and text.isdecimal())]
    found = {k for k in words if is_missing(texts[k]) and isinstance(ties.nodes[k], str | float)}
    found |= {k for k in {*words} & {*silent} if _NO_ANSWER.fullmatch(texts[k])}
    if len(words) < len(texts) / 4 and ties.modes is None:
        found |= {k for k in words if not re.fullmatch(r"-?[0-9.]+", texts[k])}
    codes = [k for k in silent if re.fullmatch(r"-[1-9]\d*|9+[789]|88+|77+", texts[k])]
    if codes:
        others = [int(x) for k, x in enumerate(texts) if k not in codes and is_whole(x)]
        low, high = min(others, default=0), max(others, default=0)
        found |= {k for k in codes if int(texts[k]) < 0 <= low or int(texts[k]) > 1.25 * high > 0}
        found |= set(codes) if not others else set()
    return found
