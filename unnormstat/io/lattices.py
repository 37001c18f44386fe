"""Binary fields from text grids, numpy files and images."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.compressed import check_expansion
from unnormstat.core.errors import DataError, warn
from unnormstat.io.items import has_header
from unnormstat.io.sheets import read_sheet
from unnormstat.io.text import as_path, read_bytes, suffix_of
from unnormstat.io.values import as_binary

_IMAGES = (
    ".png",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".pbm",
    ".pgm",
    ".ppm",
    ".jpg",
    ".jpeg",
    ".webp",
)
_FEWER_PIXELS = "Crop the image, or scale it down to 5,700 × 5,700 pixels."
_LUMINANCE = np.array([0.299, 0.587, 0.114])


def read_lattice(path: Any) -> Array:
    """Read a binary field as a 2-D array of 0 and 1, with NaN where a site is unobserved.

    Parameters
    ----------
    path : path
        A grid as text or xlsx, coded as for ``read_table``; a ``.npy`` file; or an image of two
        colours, of which the lighter is 1.
    """
    file = as_path(path)
    reader = {".npy": _from_numpy, **dict.fromkeys(_IMAGES, _from_image)}
    field = as_binary(reader.get(suffix_of(file), _from_text)(file), file.name)
    if not field.size:
        raise DataError(f"{file.name} has no sites.")
    return np.ascontiguousarray(field, float if np.isnan(field).any() else np.int64)


def _from_text(path: Path) -> pd.DataFrame:
    sheet = read_sheet(path)
    cells = sheet.cells
    if cells.shape[1] == 1 and all(re.fullmatch("[01]+", row) for row in cells.iloc[:, 0]):
        if len(lengths := set(map(len, cells.iloc[:, 0]))) > 1:
            raise DataError(f"The rows of {path.name} differ in length: {sorted(lengths)}.")
        cells = pd.DataFrame([list(row) for row in cells.iloc[:, 0]], cells.index, dtype=object)
    elif has_header(sheet):
        cells = sheet.with_header().cells
        if cells.columns[0] == "":
            cells = cells.iloc[:, 1:]
    else:
        cells = sheet.with_names(cells.columns).cells
    if cells.size and (is_blank := (cells == "").all(axis=1)).any():
        raise DataError(
            f"Row {is_blank.idxmax()} of {path.name} has only blank cells. Remove it or, if it is "
            "a row of unobserved sites, write NA in it."
        )
    if sheet.cells.columns[0] > 1:
        warn(
            f"{path.name} starts with a blank column, which was left out. If its sites are "
            "unobserved, write NA in it."
        )
    _warn_of_blocks(cells.index.to_numpy(), path.name)
    return pd.DataFrame(sheet.numbers(cells), cells.index, cells.columns)


def _warn_of_blocks(lines: Array, name: str) -> None:
    sizes = [len(block) for block in np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)]
    if len(sizes) > 1 and len(set(sizes)) == 1 and sizes[0] > 1:
        warn(
            f"Blank lines cut {name} into {len(sizes)} equal blocks, which were read as one field. "
            f"If they are replicates, use np.split(field, {len(sizes)})."
        )


def _from_numpy(path: Path) -> pd.DataFrame:
    content = io.BytesIO(read_bytes(path))
    try:
        array = np.lib.format.read_array(content, allow_pickle=False)
    except Exception as error:  # a damaged header fails in Python's own parser
        raise DataError(f"{path.name} is not a numpy file of numbers ({error}).") from None
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise DataError(
            f"{path.name} holds {array.dtype} in the shape {array.shape}, but a field is a 2-D "
            "array of numbers. For a stack of replicates use np.load."
        )
    return pd.DataFrame(array.astype(float))


def _from_image(path: Path) -> pd.DataFrame:
    from PIL import Image, ImageOps

    content = read_bytes(path)
    try:
        image = Image.open(io.BytesIO(content))
        # Only the header has been read so far. Each pixel becomes a float.
        check_expansion(8 * image.width * image.height, content, path.name, _FEWER_PIXELS)
        n_frames = getattr(image, "n_frames", 1)
        brightness = _brightness(ImageOps.exif_transpose(image))
    except DataError:
        raise
    except Image.DecompressionBombError as error:
        raise DataError(f"{path.name} is too large. {error} {_FEWER_PIXELS}") from None
    except (OSError, ValueError, SyntaxError):
        raise DataError(f"{path.name} is damaged, or not an image.") from None
    if n_frames > 1:
        raise DataError(f"{path.name} has {n_frames} frames. Save each as an image of its own.")
    shades = np.unique(brightness)
    if len(shades) > 2:
        raise DataError(
            f"{path.name} has {len(shades)} colours, but a field has two. Choose a threshold "
            "yourself, and avoid JPEG, which blurs edges."
        )
    return pd.DataFrame(brightness > (shades[0] if len(shades) == 2 else 127))


def _brightness(image: Any) -> Array:
    """How light each pixel looks on white paper."""
    if image.mode.startswith(("I", "F")):
        return np.asarray(image, float)
    pixels = np.asarray(image.convert("RGBA"))
    opacity = pixels[..., 3] / 255
    # Paper counts as just lighter than white, so that white on a clear ground keeps two shades.
    return opacity * (pixels[..., :3] * _LUMINANCE).sum(axis=2) + (1 - opacity) * 256
