"""Fields from text grids, rasters, numpy files and images."""

import io
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.compressed import check_expansion
from unnormstat.core.errors import DataError, warn
from unnormstat.io.coding import Coding, as_binary, coding_of
from unnormstat.io.sheets import Sheet, read_sheet, sheet_of
from unnormstat.io.text import File, open_file, reading
from unnormstat.io.values import code_key, is_number

_IMAGE_SUFFIXES = re.compile(r"\.(png|bmp|gif|tiff?|p[bgp]m|jpe?g|webp)")
_FEWER_PIXELS = "Crop the image, or scale it down to 5,700 × 5,700 pixels."
_LUMINANCE = np.array([0.299, 0.587, 0.114])
_COORDINATES = re.compile(r"(?i)x|y|row|col(umn)?|lat(itude)?|lon(g|gitude)?|(east|north)(ing)?")
_ESRI_SETTING = re.compile(
    r"(?im)^[ \t]*(ncols|nrows|[xy]llc\w+|cellsize|d[xy]|nodata_value)"
    r"[ \t,;|]+([^\s;|]*[^\s,;|]).*$"
)


def read_lattice(
    path: Any,
    *,
    values: Mapping[Any, Any] | None = None,
    binary: bool = True,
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
    file = open_file(path, encoding)
    if file.suffix == ".npy" or file.binary_format == "a numpy file":
        table = _recoded(_from_numpy(file), file.name, coding)
    elif _IMAGE_SUFFIXES.fullmatch(file.suffix) or file.binary_format == "an image":
        table = _recoded(_from_image(file, coding), file.name, coding)
    else:
        read = _from_esri if file.format == "an ESRI grid" else _from_text
        table = coding.apply(read(file, coding), by_column=False)
    if not table.size:
        raise DataError(f"{file.name} has no sites.")
    field = np.ascontiguousarray(table.to_numpy())
    if field.dtype == float and np.isfinite(field).all() and (field == field.round()).all():
        return field.astype(np.int64)
    return field


def _recoded(array: Array, name: str, coding: Coding) -> pd.DataFrame:
    if coding.is_plain:
        return as_binary(pd.DataFrame(array.astype(float)), name)
    return coding.apply(sheet_of(pd.DataFrame(array), name, coding.codes), by_column=False)


def _from_text(file: File, coding: Coding) -> Sheet:
    sheet = read_sheet(file, coding.codes)
    cells = sheet.cells
    digits = "[01]+" if coding.is_plain else r"\d+"
    if cells.shape[1] == 1 and all(re.fullmatch(digits, row) for row in cells.iloc[:, 0]):
        if len(lengths := set(map(len, cells.iloc[:, 0]))) > 1:
            raise DataError(f"The rows of {file.name} differ in length: {sorted(lengths)}.")
        cells = pd.DataFrame([list(row) for row in cells.iloc[:, 0]], cells.index, dtype=object)
    elif coding.has_header(sheet):
        cells = sheet.with_header().cells
        _refuse_list_of_sites(cells, file.name)
        if cells.columns[0] == "":
            cells = cells.iloc[:, 1:]
    else:
        cells = sheet.with_names(cells.columns).cells
    if cells.size and (is_blank := (cells == "").all(axis=1)).any():
        raise DataError(
            f"Row {is_blank.idxmax()} of {file.name} has only blank cells. Remove it or, if it is "
            "a row of unobserved sites, write NA in it."
        )
    if sheet.cells.columns[0] > 1:
        warn(
            f"{file.name} starts with a blank column, which was left out. If its sites are "
            "unobserved, write NA in it."
        )
    _warn_of_blocks(cells.index.to_numpy(), file.name)
    return replace(sheet, cells=cells)


def _refuse_list_of_sites(cells: pd.DataFrame, name: str) -> None:
    axes = [column for column in cells if _COORDINATES.fullmatch(column)]
    places = {code_key(cell) for cell in cells[axes].to_numpy().ravel() if is_number(cell)}
    if len(axes) > 1 and places - {-1, 0, 1}:
        raise DataError(
            f"{name} has a row for each site, with coordinates in {axes}, and is not a grid. Read "
            "it with pandas, and pass the table to Ising.from_formula or Potts.from_formula."
        )


def _from_esri(file: File, coding: Coding) -> Sheet:
    """The header gives the shape, and the values may be broken into lines anywhere."""
    settings = list(_ESRI_SETTING.finditer(file.text))
    header = {setting[1].lower(): setting[2] for setting in settings}
    with reading(file, "an ESRI grid"):
        if not {"nrows", "ncols"} <= header.keys():
            raise ValueError("its header must give nrows and ncols")
        n_rows, n_columns = int(header["nrows"]), int(header["ncols"])
        body = file.text[settings[-1].end() :]
        words = re.findall(r"[^\s;|]+", body)
        if len(words) != n_rows * n_columns:  # commas are either decimal or separators
            words = re.findall(r"[^\s,;|]+", body)
        if len(words) != n_rows * n_columns:
            raise ValueError(f"it declares {n_rows} × {n_columns} values, but has {len(words)}")
        # Programs round the lowest float, a usual mark for no data, to different lengths.
        no_data = code_key(header.get("nodata_value", -9999))
        marks = {k for k in map(code_key, set(words)) if isinstance(k, float) and k < -1e38}
        grid = np.array([word.rstrip(",") for word in words], object).reshape(n_rows, n_columns)
    cells = pd.DataFrame(grid, range(1, n_rows + 1), range(1, n_columns + 1), dtype=object)
    return Sheet(cells, file.name, codes=coding.codes | marks | {no_data})


def _warn_of_blocks(lines: Array, name: str) -> None:
    sizes = [len(block) for block in np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)]
    if len(sizes) > 1 and len(set(sizes)) == 1 and sizes[0] > 1:
        warn(
            f"Blank lines cut {name} into {len(sizes)} equal blocks, which were read as one field. "
            f"If they are replicates, use np.split(field, {len(sizes)})."
        )


def _from_numpy(file: File) -> Array:
    try:
        array = np.lib.format.read_array(io.BytesIO(file.content), allow_pickle=False)
    except Exception as error:  # a damaged header fails in Python's own parser
        raise DataError(f"{file.name} is not a numpy file of numbers ({error}).") from None
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise DataError(
            f"{file.name} holds {array.dtype} in the shape {array.shape}, but a field is a 2-D "
            "array of numbers. For a stack of replicates use np.load."
        )
    return array


def _from_image(file: File, coding: Coding) -> Array:
    from PIL import Image, ImageOps

    with reading(file, "an image"):
        try:
            image = Image.open(io.BytesIO(file.content))
        except Image.DecompressionBombError as error:
            raise DataError(f"{file.name} is too large. {error} {_FEWER_PIXELS}") from None
        except Image.UnidentifiedImageError:
            raise DataError(f"{file.name} is damaged, or not an image.") from None
        # Only the header has been read so far. Each pixel becomes a float.
        check_expansion(8 * image.width * image.height, file.content, file.name, _FEWER_PIXELS)
        if (n_frames := getattr(image, "n_frames", 1)) > 1:
            raise DataError(f"{file.name} has {n_frames} frames. Save each as an image of its own.")
        image = ImageOps.exif_transpose(image)
        if not coding.is_plain:
            return _pixel_values(image)
        brightness = _brightness(image)
    shades = np.unique(brightness)
    if len(shades) > 2:
        raise DataError(
            f"{file.name} has {len(shades)} colours, but a binary field has two. If they are "
            "classes, pass binary=False or values=. Avoid JPEG, which blurs edges."
        )
    return brightness > (shades[0] if len(shades) == 2 else 127)


def _pixel_values(image: Any) -> Array:
    """The numbers of a single band, which are a raster's classes; or else each colour's name."""
    if len(image.getbands()) == 1:
        return np.asarray(image)
    pixels = np.asarray(image.convert("RGBA"))
    colours, at = np.unique(pixels[..., :3] @ [2**16, 2**8, 1], return_inverse=True)
    names = np.array([f"#{colour:06x}" for colour in colours], object)
    return np.where(pixels[..., 3] == 0, "", names[at.reshape(pixels.shape[:2])])


def _brightness(image: Any) -> Array:
    """How light each pixel looks on white paper."""
    if image.mode.startswith(("I", "F")):
        return np.asarray(image, float)
    pixels = np.asarray(image.convert("RGBA"))
    opacity = pixels[..., 3] / 255
    # Paper counts as just lighter than white, so that white on a clear ground keeps two shades.
    return opacity * (pixels[..., :3] * _LUMINANCE).sum(axis=2) + (1 - opacity) * 256
