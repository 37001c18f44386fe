"""The order of levels, which sets the reference level."""

import unicodedata
from numbers import Real
from typing import Any

import numpy as np

# Unicode's default collation, which R follows in English and most other languages: these marks
# come before the digits, and accents break ties in this order.
_MARKS = "\t\n _-\u2013\u2014,;:!?.'\u2019\"()[]{}@*/\\&#%`^+<=>|~$£€"
_ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304"
_STROKE = "\u0338"
_UNDECOMPOSED = str.maketrans(
    {"ø": f"o{_STROKE}", "ł": f"l{_STROKE}", "đ": f"d{_STROKE}", "æ": "ae", "œ": "oe"}
)


def collation(level: Any) -> tuple[Any, ...]:
    """A key for sorting: numbers by value; then text by letter, by accent, and lower case first."""
    if isinstance(level, Real | np.bool_):
        return (0, float(level))
    letters, accents = [], []
    for character in unicodedata.normalize("NFD", str(level).casefold()).translate(_UNDECOMPOSED):
        if unicodedata.combining(character):
            accents.append(1 + _rank(character, _ACCENTS))
        else:
            letters.append(_rank(character, _MARKS))
            accents.append(0)
    return (1, letters, accents, str(level).swapcase())


def _rank(character: str, first: str) -> int:
    return first.index(character) if character in first else len(first) + ord(character)
