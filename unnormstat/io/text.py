"""A file's bytes, its text, and the format that they show."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import chardet

from unnormstat.core.compressed import gunzipped
from unnormstat.core.errors import DataError, warn

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_INVISIBLE = re.compile("[\x00\x1a\u200b\ufeff]")
_NAME_ENCODING = "name its encoding, as in encoding='cp1251', or save it as UTF-8"
_OPENING = 20_000

# Each format's mark at the start of the bytes, or of a line near the top.
_BINARY_MARKS = {
    "a workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "SPSS": rb"\$FL[23]@",
    "parquet": rb"PAR1\x15",
    "a numpy file": rb"\x93NUMPY",
    "an image": rb"\x89PNG|GIF8[79]a|II\*\x00|MM\x00\*|\xff\xd8\xff|BM....\x00{4}",
}
_TEXT_MARKS = {
    "GraphML": r"(<\?xml.*?>)?<graphml\b",
    "GML": r"graph\s*\[",
    "Pajek": r"\*(vertices|network)\b",
    "UCINET DL": r"dl[\s,]+(n[rcm]?[ \t=]+\d|format\s*=)",
    "Matrix Market": r"%%?matrixmarket\b",
    "an ESRI grid": r"ncols[ \t,;|]+\d",
}
_READERS = {
    **dict.fromkeys(("GraphML", "GML", "Pajek", "UCINET DL", "Matrix Market"), "read_network"),
    **dict.fromkeys(("a numpy file", "an image", "an ESRI grid"), "read_lattice"),
    **dict.fromkeys(("Stata", "SPSS", "parquet"), "read_table"),
}


@dataclass
class File:
    name: str
    content: bytes
    encoding: str | None = None
    _text: str | None = field(default=None, init=False)

    @property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix

    @property
    def text(self) -> str:
        if self._text is None:  # cached_property would take the blame for the warning
            self._text = self._decoded()
        return self._text

    def _decoded(self) -> str:
        """With plain line ends and composed accents, so that labels which look alike match."""
        content = self.content
        encoding = (
            self.encoding
            or chardet.detect(
                content.removesuffix(b"\x1a"),  # the mark with which DOS programs end a file
                max_bytes=len(content) + 1,
                include_encodings=_ENCODINGS,
                compat_names=False,
            )["encoding"]
        )
        try:
            text = content.decode(encoding or "utf-8")
        except UnicodeError:
            raise DataError(
                f"{self.name} is not text in {self.encoding or 'UTF-8, UTF-16 or Windows-1252'}. "
                f"If it is text, {_NAME_ENCODING}."
            ) from None
        if encoding == "cp1252" and self.encoding is None and not text.isascii():
            example = next(word for word in re.split("[ \t\r\n,;]", text) if not word.isascii())
            warn(
                f"{self.name} is not UTF-8, so its encoding was taken to be Windows-1252. If "
                f"{example!r} looks wrong, {_NAME_ENCODING}."
            )
        return unicodedata.normalize("NFC", re.sub(r"\r+\n?", "\n", _INVISIBLE.sub("", text)))

    @property
    def binary_format(self) -> str | None:
        marks = _BINARY_MARKS.items()
        return next((name for name, mark in marks if re.match(mark, self.content, re.DOTALL)), None)

    @property
    def format(self) -> str | None:
        """The format that the content shows, or None for plain text."""
        if self.binary_format:
            return self.binary_format
        top, marks = self.text[:_OPENING], _TEXT_MARKS.items()
        return next((name for name, mark in marks if re.search(rf"(?im)^[ \t]*{mark}", top)), None)

    def check_is_table(self) -> None:
        """Send a file in a format of its own to the reader that knows it."""
        if self.format in _READERS:
            raise DataError(
                f"{self.name} is {self.format}, and not a plain table. Read it with "
                f"{_READERS[self.format]}."
            )


def is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) or callable(getattr(source, "read", None))


def open_file(source: Any, encoding: str | None) -> File:
    """All of a path, or the rest of an open file."""
    if not is_file(source):
        raise TypeError(f"Expected a path or an open file, not {type(source).__name__}.")
    if isinstance(source, str | os.PathLike):
        name, content = Path(source).name, Path(source).expanduser().read_bytes()
    else:
        name = Path(source.name).name if isinstance(getattr(source, "name", 0), str) else "The file"
        content = source.read()
    if isinstance(content, str):
        return File(name, content.encode(), "utf-8")
    return File(name, gunzipped(content, name), encoding)


@contextmanager
def reading(file: File, kind: str) -> Iterator[None]:
    """Give the errors of a parser, which are of many kinds, the file's name and one type."""
    try:
        yield
    except DataError:
        raise
    except ImportError as error:
        raise ImportError(
            f"Reading {file.name} needs another package; the extra 'files' has the usual ones. "
            f"{error}"
        ) from None
    except Exception as error:
        raise DataError(f"{file.name} cannot be read as {kind}: {error}") from None
