"""Levels and node ids that differ only by case, spaces or type, and so are likely to be slips."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?")


def is_given(value: Any) -> bool:
    """Whether an attribute holds a single value, which is neither missing nor blank."""
    if isinstance(value, str):
        return bool(value.strip())
    return pd.api.types.is_scalar(value) and not pd.isna(value)


def lookalikes(values: Iterable[Hashable]) -> list[list[Any]]:
    """The groups of distinct values that read alike."""
    distinct = dict.fromkeys(values)
    is_text = [isinstance(value, str) for value in distinct]
    if not any(is_text):
        return []
    groups, has_other_types = defaultdict(list), not all(is_text)
    for value in distinct:
        groups[_as_read(value, has_other_types)].append(value)
    return [group for group in groups.values() if len(group) > 1]


def _as_read(value: Any, has_other_types: bool) -> Any:
    if isinstance(value, Real) and not isinstance(value, bool | np.bool_):
        return value
    text = " ".join(unicodedata.normalize("NFC", str(value)).lower().split())
    # Among text alone, "1.1" and "1.10" may well be two codes; and "007" is a code anywhere.
    if has_other_types and _NUMBER.fullmatch(text):
        return float(text) if "." in text else int(text)
    return text
