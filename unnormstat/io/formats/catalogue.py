"""The formats that are known by name, whether or not they are read."""

import re
from collections.abc import Callable
from typing import NamedTuple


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
