"""Fields from text grids, rasters, numpy files and images."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError
from unnormstat.io.coding import Coding, as_binary, coding_of
from unnormstat.io.formats import rasters
from unnormstat.io.layout import Layout, read_sheet
from unnormstat.io.remarks import keeps_remarks
from unnormstat.io.sheets import Sheet, sheet_of
from unnormstat.io.text import File, open_file, reading
from unnormstat.io.values import code_key, is_number

_COORDINATES = re.compile(r"(?i)x|y|row|col(umn)?|lat(itude)?|lon(g|gitude)?|(east|north)(ing)?")


@keeps_remarks
def read_lattice(
    path: Any,
    *,
    values: Mapping[Any, Any] | None = None,
    binary: bool = True,
    sep: str | None = None,
    header: Any = "infer",
    index_col: Any = None,
    decimal: str | None = None,
    na_values: Any = None,
    encoding: str | None = None,
) -> Array:
    """Read a field as a 2-D array of 0 and 1, with NaN where a site is unobserved.

    Parameters
    ----------
    path : path or open file
        A grid as text or xlsx, coded as for ``read_table``; an ESRI ASCII grid; a ``.npy`` file;
        or an image of two colours, of which the lighter is 1.
    values : mapping, optional
        What each of the file's values becomes, such as ``{1: 0, 2: 1}``. An image's values are
        those of its one band, or else its colours, written as ``"#00ff00"``.
    binary : bool, default True
        False keeps any number of levels, as numbers or as text, for ``Potts``.
    sep : str, optional
        The character between cells, or ``r"\\s+"`` for any spaces. By default it is found.
    header : int, list of int or None, default "infer"
        The row of names, counted from 0 without blank lines, or None if there is none. Of a list,
        the first row gives the names and the others are skipped.
    index_col : int, str or False, optional
        A column of row labels, to be left out, or False if there is none. By default it is found.
    decimal : {".", ","}, optional
        The decimal mark, where the numbers leave it open.
    na_values : value or list, optional
        Further values that mark an unobserved site.
    encoding : str, optional
        Needed for text that is neither Unicode nor Windows-1252.

    Returns
    -------
    numpy.ndarray
        The field, ready for ``Ising`` or ``Potts``.

    Raises
    ------
    DataError
        If the rows differ in length, or a value is neither a level nor missing.

    Examples
    --------
    >>> import io
    >>> import unnormstat as us
    >>> us.read_lattice(io.StringIO("1 2 2\\n2 9 1"), values={1: 0, 2: 1}, na_values=9)
    array([[ 0.,  1.,  1.],
           [ 1., nan,  0.]])
    """
    coding = coding_of(values, binary, na_values)
    layout = Layout(sep, header, index_col, decimal, coding.codes)
    file = open_file(path, encoding)
    layout.check_is_for_text(file)
    if file.format == "a numpy file":
        table = _recoded(rasters.numpy_file(file), file.name, coding)
    elif file.format == "an image":
        with reading(file):
            pixels = rasters.image(file, by_brightness=coding.is_plain)
        table = _recoded(pixels, file.name, coding)
    else:
        if file.format == "an ESRI grid":
            with reading(file):
                sheet = rasters.esri_grid(file, layout)
        else:
            sheet = _from_text(file, layout, coding)
        table = coding.apply(sheet, sheet.cells, by_column=False)
    if not table.size:
        raise DataError(f"{file.name} has no sites.")
    field = np.ascontiguousarray(table.to_numpy())
    if field.dtype == float and np.isfinite(field).all() and (field == field.round()).all():
        return field.astype(np.int64)
    return field


def _recoded(array: Array, name: str, coding: Coding) -> pd.DataFrame:
    if coding.is_plain:
        return as_binary(pd.DataFrame(array.astype(float)), name)
    sheet = sheet_of(pd.DataFrame(array), name, coding.codes)
    return coding.apply(sheet, sheet.cells, by_column=False)


def _from_text(file: File, layout: Layout, coding: Coding) -> Sheet:
    expected = coding.expected("grid")
    sheet = read_sheet(file, layout, expected)
    cells, is_filled = sheet.cells, (sheet.cells != "").to_numpy()
    _refuse_blocks(cells.index.to_numpy(), file)
    if sheet.has_header and cells.size:
        _refuse_list_of_sites(pd.concat([cells, sheet.row_labels], axis=1), file.name)
    if not expected.keeps_blanks and is_filled.any():
        used = np.flatnonzero(is_filled.any(axis=0) | sheet.has_header)
        blank = [f"Row {line}" for line in cells.index[~is_filled.any(axis=1)]]
        # A table in a workbook may be set in from the edge.
        if blank or (used[0] and sheet.separator):
            raise DataError(
                f"{[*blank, 'The first column'][0]} of {file.name} has only blank cells. Remove it "
                "or, if its sites are unobserved, pass na_values=''."
            )
        cells = cells.iloc[:, used[0] : used[-1] + 1]
    digits = "[01]+" if coding.is_plain else r"\d+"
    if cells.shape[1] == 1 and all(re.fullmatch(digits, row) for row in cells.iloc[:, 0]):
        if len(lengths := set(map(len, cells.iloc[:, 0]))) > 1:
            raise DataError(f"The rows of {file.name} differ in length: {sorted(lengths)}.")
        if layout.sep is None:  # a digit for each site
            cells = pd.DataFrame([list(row) for row in cells.iloc[:, 0]], cells.index, dtype=object)
    return replace(sheet, cells=cells)


def _refuse_list_of_sites(cells: pd.DataFrame, name: str) -> None:
    axes = [column for column in cells if _COORDINATES.fullmatch(str(column))]
    places = {code_key(cell) for cell in cells[axes].to_numpy().ravel() if is_number(cell)}
    if len(axes) > 1 and places - {-1, 0, 1}:
        raise DataError(
            f"{name} has a row for each site, with coordinates in {axes}, and is not a grid. Read "
            "it with pandas, and pass the table to Ising.from_formula or Potts.from_formula."
        )


def _refuse_blocks(lines: Array, file: File) -> None:
    """Programs that write several fields to one file put an empty line between them."""
    sizes = [len(block) for block in np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)]
    if sum(size > 1 for size in sizes) > 1 and (
        len(set(sizes)) == 1 or "\n\n" in file.text.strip()
    ):
        raise DataError(
            f"Blank lines cut {file.name} into {len(sizes)} blocks. If they are replicates, save "
            "each by itself; if they are one field, remove the blank lines."
        )
