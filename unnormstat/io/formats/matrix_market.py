"""Matrix Market files."""

import io
import re

import scipy.io

from unnormstat.io.matrices import Matrix, cells_of
from unnormstat.io.nodes import NodeTable, numbered
from unnormstat.io.text import File
from unnormstat.io.ties import Rules, node_count


def parse(file: File, nodes: NodeTable | None, rules: Rules) -> Matrix:
    _, banner = re.split(r"(?i)%+matrixmarket", file.text, maxsplit=1)
    content = f"%%MatrixMarket{banner}\n".encode()
    n_rows, n_columns, n_entries, _, field, symmetry = scipy.io.mminfo(io.BytesIO(content))
    if n_entries > len(content) or field == "complex":
        raise ValueError(f"it declares {n_entries:,} {field} values, and has no such weights")
    # scipy reads a value only up to the first character that does not suit the declared type.
    allowed = r"\d\s+-" if field != "real" else r"\d\s.eEnNaA+-"
    if odd := re.search(rf"(?m)^(?![ \t]*%).*[^{allowed}].*", content.decode()):
        raise ValueError(f"the line {odd[0]!r} does not hold {field} values between spaces")
    is_two_mode = node_count(n_rows) != node_count(n_columns) or bool(rules.bipartite)
    cells = cells_of(scipy.io.mmread(io.BytesIO(content)))
    if field == "pattern" and symmetry != "general":  # some list each tie both ways nonetheless
        cells = cells.drop_duplicates()
    rows, columns = numbered(1, n_rows), numbered(n_rows + 1 if is_two_mode else 1, n_columns)
    return Matrix(cells, (n_rows, n_columns), file.name, rows, columns, is_two_mode, True)
