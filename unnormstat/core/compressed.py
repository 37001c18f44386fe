"""Compressed files, and the limit on how far they may expand."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from typing import Any

from unnormstat.core.errors import DataError

#: A file may expand to this many bytes, or to this many times its own size if that is more.
MAX_BYTES = 2**28
MAX_RATIO = 100
_CHUNK = 2**20
_GZIP_WINDOW = 31
_PACKINGS: dict[bytes, tuple[str, str, Any]] = {
    rb"\x1f\x8b": ("gzip", "gunzip", gzip.open),
    rb"BZh[1-9]1AY&SY": ("bzip2", "bunzip2", bz2.open),
    rb"\xfd7zXZ\x00": ("xz", "unxz", lzma.open),
}


def _most_bytes(packed: bytes) -> int:
    return max(MAX_BYTES, MAX_RATIO * len(packed))


def check_expansion(size: int, packed: bytes, name: str, advice: str) -> None:
    """Refuse the file ``packed`` if ``size``, the bytes that it would fill, is past the limit."""
    if size > _most_bytes(packed):
        raise DataError(
            f"{name} is too large once unpacked. The limit is {MAX_BYTES // 2**20} MB, or "
            f"{MAX_RATIO} times the size of the file if that is more. {advice}"
        )


def gunzipped(content: bytes, name: str) -> bytes:
    """What a gzip file holds, or one of bzip2 or xz. Any other content comes back as it is."""
    for mark, (kind, tool, open_packed) in _PACKINGS.items():
        if not re.match(mark, content):
            continue
        try:
            with open_packed(io.BytesIO(content)) as file:
                # Measured before any is kept, so that a refusal takes no memory.
                while file.read(_CHUNK):
                    check_expansion(
                        file.tell(), content, name, f"If you trust it, {tool} it first."
                    )
                file.seek(0)
                return file.read()
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise DataError(
                f"{name} is a damaged {kind} file ({error}). Use another copy."
            ) from None
    return content


def gzipped(content: bytes) -> bytes:
    """A gzip file that ``gunzipped`` accepts, however repetitive the content."""
    packed = gzip.compress(content, 6, mtime=0)
    if len(content) <= _most_bytes(packed):
        return packed
    # Huffman codes alone shrink nothing more than eightfold.
    packer = zlib.compressobj(wbits=_GZIP_WINDOW, strategy=zlib.Z_HUFFMAN_ONLY)
    return packer.compress(content) + packer.flush()


def check_archive(content: bytes, name: str) -> None:
    """Hold a zip archive, such as a workbook, to the limit. Any other content passes."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise DataError(f"{name} is damaged ({error}). Use another copy.") from None
    check_expansion(size, content, name, "Save the table as CSV.")
