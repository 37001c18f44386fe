"""When two ids are the same node, and what that node is called."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import pandas as pd

from unnormstat.core.errors import DataError, quoted

# Whole numbers, also as floats are written: 7.0, and R's 1e+05.
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,99})(\.0+)?|[1-9](\.[0-9]+)?[eE]\+0[0-9]")


class Written(str):
    """An id from a file, which cannot say whether 7 is a number or text."""

    __slots__ = ()


def numbered(first: int, count: int) -> list[Any]:
    return [Written(k) for k in range(first, first + count)]


def id_key(node: Any) -> str:
    """What an id has in common with itself as another file or table writes it."""
    text = str(node)
    is_float_like = "." in text or "+" in text
    return str(int(Decimal(text))) if is_float_like and is_whole(text) else text


def is_whole(text: str) -> bool:
    return bool(_WHOLE.fullmatch(text)) and ("+" not in text or float(text).is_integer())


def labels_of(ids: list[Any]) -> list[Any]:
    """Ids from files become those given in memory; or integers, if every one of them is."""
    keys = list(map(id_key, ids))
    given: dict[str, Any] = {}
    for key, node in zip(keys, ids, strict=True):
        if not isinstance(node, Written) and given.setdefault(key, node) != node:
            raise DataError(
                f"The ids {quoted([given[key], node])} differ only in type. Use one type for all."
            )
    has_text = any(isinstance(node, str) for node in given.values())
    are_whole = not has_text and all(map(is_whole, keys))
    return [
        given[key] if key in given else int(key) if are_whole else str(node)
        for key, node in zip(keys, ids, strict=True)
    ]


def lookalikes(labels: Iterable[Any]) -> str:
    """Shows the labels that differ only by case, spaces, a last dot or leading zeros, if any do."""
    alike = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            text = unicodedata.normalize("NFKC", id_key(label)).casefold()
            alike["".join(text.split()).lstrip("0").rstrip(".")].append(label)
    return "; ".join([quoted(group) for group in alike.values() if len(group) > 1][:4])


def check_present(ids: pd.Series, name: str) -> None:
    if (is_absent := ids.isna() | ids.isin([""])).any():
        raise DataError(
            f"An id is missing in rows {quoted(ids.index[is_absent])} of {name}. Fill it in, or "
            "remove those rows."
        )


def check_distinct(ids: list[Any], name: str) -> None:
    counts = Counter(map(id_key, ids))
    if len(counts) < len(ids):
        repeated = [node for node in ids if counts[id_key(node)] > 1]
        raise DataError(f"Ids repeat in {name}: {quoted(repeated)}. Give each node its own.")
