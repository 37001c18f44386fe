"""Text that can be printed, whatever the console's encoding."""

import sys

_SPELT_OUT = {"→": "->", "−": "-", "×": "x", "±": "+/-", "≤": "<=", "≥": ">=", "θ": "theta"}


def printable(text: str) -> str:
    """The text, with whatever standard output cannot encode spelt out or escaped."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for sign, spelt in _SPELT_OUT.items():
        if not sign.encode(encoding, "ignore"):
            text = text.replace(sign, spelt)
    return text.encode(encoding, "backslashreplace").decode(encoding)
