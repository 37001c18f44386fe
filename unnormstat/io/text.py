"""A file's bytes, its text, and the format that they show."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import chardet

from unnormstat.core.compressed import gunzipped
from unnormstat.core.errors import DataError
from unnormstat.io.remarks import warning

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_INVISIBLE = "\x00\x1a\u200b\ufeff"
_NAME_ENCODING = "name its encoding, as in encoding='cp1251', or save it as UTF-8"
_OPENING = 20_000


class Format(NamedTuple):
    #: What to do if it was given to a reader that does not take it.
    remedy: str
    #: A pattern for the start of the bytes or of a line near the top; or a test of the text.
    mark: bytes | str | Callable[[str], bool] | None
    suffixes: tuple[str, ...] = ()


_NETWORK = "Read it with read_network."
_LATTICE = "Read it with read_lattice."
_TABLE = "Read it with read_table."
_EXPORT_GRAPH = "That format is not read: export the network as GraphML or an edge list."
_EXPORT_TABLE = "That format is not read: save the data as CSV, or load them and pass a DataFrame."
_XML_ROOT = r"(<[?!].*>\s*)?<(\w+:)?"


def _lists_areas(text: str) -> bool:
    """GeoDa's first line; or a count of areas, each with its count of neighbours and then those."""
    if re.match(r"(?i)\s*0 +\d+ +\S+ +[a-z_]\S* *\n *(\S+ +){1,2}\S*\d *\n", text):
        return True
    if not re.match(r"\s*\d+ *\n *\S+ +\d+ *\n", text):
        return False
    words, k, n_areas = text.split(), 1, 0
    while k + 1 < len(words) and words[k + 1].isdecimal():
        k, n_areas = k + 2 + int(words[k + 1]), n_areas + 1
    return (k, str(n_areas)) == (len(words), words[0])


#: The first whose mark fits is taken.
FORMATS = {
    "an archive of numpy arrays": Format("Open it with np.load.", rb"PK\x03\x04.{26}[^/]*?\.npy"),
    "a workbook": Format(_TABLE, rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    "Stata": Format(_TABLE, rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
    "SPSS": Format(_TABLE, rb"\$FL[23]@"),
    "parquet": Format(_TABLE, rb"PAR1\x15"),
    "a numpy file": Format(_LATTICE, rb"\x93NUMPY", (".npy",)),
    "an image": Format(
        _LATTICE,
        rb"\x89PNG|GIF8[79]a|II[*+]\x00|MM\x00[*+]|\xff\xd8\xff|BM....\x00{4}",
        (".png", ".bmp", ".gif", ".tif", ".tiff", ".pbm", ".pgm", ".ppm", ".jpg", ".jpeg", ".webp"),
    ),
    "an R file": Format(
        "Read it with read_rdata.",
        rb"RD[XAB][23]\r?\n|X\n\x00{3}[\x02\x03]|B\n[\x02\x03]\x00{3}|A\r?\n[23]\r?\n\d{6}\r?\n\d{6}",
    ),
    "GraphML": Format(_NETWORK, rf"{_XML_ROOT}graphml\b", (".graphml",)),
    "GEXF": Format(_NETWORK, rf"{_XML_ROOT}gexf\b", (".gexf",)),
    "GML": Format(_NETWORK, r"graph\s*\[(?!\s*\w+\s*=)", (".gml",)),
    "Pajek": Format(_NETWORK, r"\*(vertices|network)\b", (".net", ".paj", ".pajek")),
    "UCINET DL": Format(_NETWORK, r"dl[\s,]+(n[rcm]?[ \t=]+\d|format\s*=)", (".dl",)),
    "Matrix Market": Format(_NETWORK, r"%%?matrixmarket\b"),
    "spatial weights (GAL or GWT)": Format(_NETWORK, _lists_areas, (".gal", ".gwt", ".kwt")),
    "an ESRI grid": Format(_LATTICE, r"ncols[ \t,;|]+\d"),
    "a networkx list of ties with their data": Format(
        "Read it with nx.read_edgelist.", r"\S+ \S+ \{('.*)?\}$"
    ),
    "Graphviz DOT": Format(_EXPORT_GRAPH, r"(strict +)?(di)?graph( +\S+)?\s*\{", (".dot", ".gv")),
    "NetDraw VNA": Format(_EXPORT_GRAPH, r"\*(node|tie) +data\b", (".vna",)),
    "GUESS GDF": Format(_EXPORT_GRAPH, r"nodedef>", (".gdf",)),
    "Tulip TLP": Format(_EXPORT_GRAPH, r"\(tlp\b", (".tlp",)),
    "LEDA": Format(_EXPORT_GRAPH, r"LEDA\.GRAPH"),
    "DIMACS": Format(_EXPORT_GRAPH, r"p +(edge|col|sp|max|min) +\d+ +\d+$"),
    "Trivial Graph Format": Format(_EXPORT_GRAPH, None, (".tgf",)),
    "Cytoscape SIF": Format(_EXPORT_GRAPH, None, (".sif",)),
    "LGL": Format(_EXPORT_GRAPH, None, (".lgl",)),
    "graph6": Format("Read it with networkx.", None, (".g6", ".s6")),
    "UCINET's binary format": Format("Export it from UCINET as DL.", None, (".##h", ".##d")),
    "ArcGIS spatial weights (SWM)": Format("Convert it to GAL or GWT.", None, (".swm",)),
    "XML or HTML": Format(
        "That format is not read: export a network as GraphML, and a table as CSV.",
        r"\A\s*<(\?xml|!doctype|html|table|graph)\b",
    ),
    "JSON": Format(_EXPORT_TABLE, r'\A\s*(\{\s*"|\[\s*[\[{])', (".json", ".geojson", ".jsonl")),
    "a shapefile": Format(_EXPORT_TABLE, rb"\x00\x00\x27\x0a", (".shp", ".dbf")),
    "SAS": Format(_EXPORT_TABLE, rb"HEADER RECORD\*{7}", (".sas7bdat", ".xpt")),
    "MATLAB": Format("Open it with scipy.io.loadmat.", rb"MATLAB \d\.\d MAT"),
    "HDF5 or NetCDF": Format("Open it with xarray.", rb"\x89HDF|CDF[\x01\x02\x05]"),
    "Arrow or Feather": Format("Open it with pd.read_feather.", rb"ARROW1\x00|FEA1\x00"),
    "SQLite or GeoPackage": Format(_EXPORT_TABLE, rb"SQLite format 3"),
    "a Python pickle": Format("If you trust it, unpickle it.", rb"\x80[\x02-\x05]"),
    "PDF": Format(_EXPORT_TABLE, rb"%PDF-"),
}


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
