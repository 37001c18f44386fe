"""A file's bytes, its text, and the format that they show."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import chardet

from unnormstat.core.compressed import gunzipped
from unnormstat.core.errors import DataError
from unnormstat.io.formats.catalogue import FORMATS
from unnormstat.io.remarks import warning

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_INVISIBLE = "\x00\x1a\u200b\ufeff"
_NAME_ENCODING = "name its encoding, as in encoding='cp1251', or save it as UTF-8"
_OPENING = 20_000


@dataclass
class File:
    name: str
    content: bytes
    encoding: str | None = None

    @property
    def suffix(self) -> str:
        return Path(re.sub(r"\.(gz|bz2|xz)$", "", self.name.lower())).suffix

    @cached_property
    def text(self) -> str:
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
            warning(
                f"{self.name} is not UTF-8, so its encoding was taken to be Windows-1252. If "
                f"{example!r} looks wrong, {_NAME_ENCODING}."
            )
        for mark in _INVISIBLE:
            text = text.replace(mark, "")
        return unicodedata.normalize("NFC", re.sub(r"\r\r*\n?", "\n", text))

    @cached_property
    def format(self) -> str | None:
        """What the bytes, the suffix or the text show, in that order. None is plain text."""
        for name, kind in FORMATS.items():
            if isinstance(kind.mark, bytes) and re.match(kind.mark, self.content, re.DOTALL):
                return name
        named = next((n for n, kind in FORMATS.items() if self.suffix in kind.suffixes), None)
        if named and not isinstance(FORMATS[named].mark, str):
            return named
        top = self.text[:_OPENING]
        for name, kind in FORMATS.items():
            if isinstance(kind.mark, str) and re.search(rf"(?im)^[ \t]*(?:{kind.mark})", top):
                return name
            if callable(kind.mark) and kind.mark(self.text):
                return name
        return named

    def check_format(self, *readable: str | None) -> None:
        """Refuse a file in any other format, by its name and with the way to read it."""
        if self.format not in readable:
            remedy = FORMATS[self.format].remedy if self.format else "Try read_table."
            raise DataError(f"{self.name} is {self.format or 'plain text'}. {remedy}")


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
def reading(file: File, kind: str | None = None) -> Iterator[None]:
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
        raise DataError(f"{file.name} cannot be read as {kind or file.format}: {error}") from None
