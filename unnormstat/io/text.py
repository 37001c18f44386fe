"""A file's bytes as text, whichever system wrote them."""

import codecs
import os
import re
import unicodedata
from pathlib import Path
from typing import Any

from unnormstat.core.compressed import gunzipped
from unnormstat.core.errors import DataError, warn

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_INVISIBLE = re.compile("[\x00\x1a\u200b\ufeff]")
_SAVE_AGAIN = "Save it again as UTF-8 (in Excel, 'CSV UTF-8')."


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def as_path(source: Any) -> Path:
    if not is_path(source):
        raise TypeError(f"Expected the path of a file, not {type(source).__name__}.")
    return Path(source).expanduser()


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path) -> bytes:
    return gunzipped(path.read_bytes(), path.name)


def decode(content: bytes, name: str) -> str:
    """Text with plain line ends and composed accents, so that labels which look alike match."""
    encoding = next((e for mark, e in _MARKS.items() if content.startswith(mark)), None)
    for start, unmarked in enumerate(("utf-16-be", "utf-16-le")):
        if encoding is None and content[start:400:2].count(0) > len(content[:400]) / 4:
            encoding = unmarked
    try:
        text = content.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        if encoding:
            raise DataError(f"{name} is damaged {encoding} text. {_SAVE_AGAIN}") from None
        text = _as_western(content, name)
    text = re.sub(r"\r+\n?", "\n", _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFC", text)


def _as_western(content: bytes, name: str) -> str:
    """Windows-1252, unless the result looks like another script's bytes."""
    text = content.decode("cp1252", errors="replace")
    if re.search("[\x01-\x08\ufffd]|[^\x00-\x7f]{4}", text):
        raise DataError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. {_SAVE_AGAIN}")
    example = next(word for word in re.split("[ \t\r\n,;]", text) if not word.isascii())
    warn(
        f"{name} is not UTF-8, so its encoding was taken to be Windows-1252. If {example!r} looks "
        "wrong, save it again as UTF-8."
    )
    return text
