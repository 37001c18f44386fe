"""Images, ESRI's ASCII grids and numpy's files, as arrays."""

import io
import re
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.compressed import check_expansion
from unnormstat.core.errors import DataError
from unnormstat.io.layout import Layout
from unnormstat.io.sheets import Sheet
from unnormstat.io.text import File
from unnormstat.io.values import code_key

_FEWER_PIXELS = "Crop the image, or scale it down to 5,700 × 5,700 pixels."
_LUMINANCE = np.array([0.299, 0.587, 0.114])
_ESRI_SETTING = re.compile(
    r"(?im)^[ \t]*(ncols|nrows|[xy]llc\w+|cellsize|d[xy]|nodata_value)"
    r"[ \t,;|]+([^\s;|]*[^\s,;|]).*$"
)
# TIFF's tags
_SUBFILE, _BITS, _PHOTOMETRIC, _SAMPLE_FORMAT, _NO_DATA = 254, 258, 262, 339, 42113


def esri_grid(file: File, layout: Layout) -> Sheet:
    """The header gives the shape, and the values may be broken into lines anywhere."""
    settings = list(_ESRI_SETTING.finditer(file.text))
    header = {setting[1].lower(): setting[2] for setting in settings}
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
    return Sheet(cells, file.name, layout.codes | marks | {no_data}, decimal=layout.decimal)


def numpy_file(file: File) -> Array:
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


def image(file: File, *, by_brightness: bool) -> Array:
    """Whether each pixel is the lighter of two; or else its value. NaN is for no data."""
    from PIL import Image, ImageOps, ImageSequence

    try:
        picture = Image.open(io.BytesIO(file.content))
    except Image.DecompressionBombError as error:
        raise DataError(f"{file.name} is too large. {error} {_FEWER_PIXELS}") from None
    except Image.UnidentifiedImageError:
        raise DataError(f"{file.name} is damaged, or not an image.") from None
    # Only the header has been read so far. Each pixel becomes a float.
    check_expansion(8 * picture.width * picture.height, file.content, file.name, _FEWER_PIXELS)
    # A GeoTIFF may carry smaller copies of itself, which it marks.
    frames = ImageSequence.Iterator(picture)
    if (n_frames := sum(not getattr(x, "tag_v2", {}).get(_SUBFILE, 0) & 1 for x in frames)) > 1:
        raise DataError(f"{file.name} has {n_frames} frames. Save each as an image of its own.")
    picture.seek(0)
    tags = dict(getattr(picture, "tag_v2", {}))
    picture = ImageOps.exif_transpose(picture)
    has_one_band = len(picture.getbands()) == 1
    stored = _band(picture, file.content, tags) if has_one_band else np.asarray(picture)[..., :3]
    no_data = np.float32(tags.get(_NO_DATA, "nan"))
    is_absent = np.isnan(stored) | (stored == no_data) | (stored < -1e38)
    is_absent = is_absent if has_one_band else is_absent.all(axis=2)
    if by_brightness:
        return _is_lighter(picture, stored, is_absent, file.name)
    if has_one_band and "transparency" not in picture.info:
        return np.where(is_absent, np.nan, stored)
    pixels = np.asarray(picture.convert("RGBA"))
    is_absent |= pixels[..., 3] == 0
    if has_one_band:
        return np.where(is_absent, np.nan, stored)
    colours, at = np.unique(pixels[..., :3] @ [2**16, 2**8, 1], return_inverse=True)
    names = np.array([f"#{colour:06x}" for colour in colours], object)
    return np.where(is_absent, "", names[at.reshape(is_absent.shape)])


def _band(picture: Any, content: bytes, tags: dict[int, Any]) -> Array:
    """The numbers that the file stores. Pillow stretches them, so that the highest is white."""
    shown = np.asarray(picture)
    white = {"1": 1, "L": 255, "I": 65535}.get(picture.mode)
    if netpbm := re.match(rb"P[25]\s+\d+\s+\d+\s+(\d+)", re.sub(rb"#.*", b"", content[:2000])):
        return np.round(shown * (int(netpbm[1]) / (white or 65535)))
    if picture.mode not in ("1", "L"):
        return shown
    if tags.get(_SAMPLE_FORMAT) == (2,):
        return shown.view(np.int8)
    bits = content[24] if content.startswith(b"\x89PNG") else tags.get(_BITS, (8,))[0]
    highest = 1 if picture.mode == "1" else 2**bits - 1
    band = np.round(shown * (highest / (white or 1)))
    is_inverted = tags.get(_PHOTOMETRIC) == 0 or content.startswith((b"P1", b"P4"))
    return highest - band if is_inverted else band


def _is_lighter(picture: Any, stored: Array, is_absent: Array, name: str) -> Array:
    if picture.mode.startswith(("I", "F")):
        brightness = np.asarray(picture, float)
    else:
        pixels = np.asarray(picture.convert("RGBA"))
        opacity = pixels[..., 3] / 255
        # Paper counts as just lighter than white, so white on a clear ground keeps two shades.
        brightness = opacity * (pixels[..., :3] * _LUMINANCE).sum(axis=2) + (1 - opacity) * 256
    shades = np.unique(brightness[~is_absent])
    if len(shades) > 2:
        raise DataError(
            f"{name} has {len(shades)} colours, but a binary field has two. If they are "
            "classes, pass binary=False or values=. Avoid JPEG, which blurs edges."
        )
    if len(shades) == 2:
        return np.where(is_absent, np.nan, brightness > shades[0])
    is_one = picture.mode != "P" and stored.ndim == 2 and stored == 1
    return np.where(is_absent, np.nan, (brightness > 127) | (is_one & (brightness > 0)))
