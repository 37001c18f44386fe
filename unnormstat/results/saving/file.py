"""A fit in one file: gzipped JSON that holds the record, and the arguments of the model."""

import gzip
import json
import os
import shutil
import sys
import uuid
import warnings
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.errors import DataError, quoted, suggestion
from unnormstat.core.version import VERSION
from unnormstat.results.protocol import FittedModel
from unnormstat.results.record import Record
from unnormstat.results.saving.encoding import Unstorable, decode, encode

_FORMAT = "unnormstat results"
_FORMAT_VERSION = 1


@dataclass
class _Saved:
    model_class: Any
    arguments: dict[str, Any]
    record: Record
    #: The names of the model's arguments, and of the fit's settings, that are not plain data.
    arguments_to_ask: list[str]
    settings_to_ask: list[str]
    #: What the rebuilt model must reproduce.
    param_names: list[str]
    statistics: pd.Series
    nobs: int


def save_fit(model: FittedModel, record: Record, path: str | os.PathLike[str]) -> None:
    arguments, arguments_to_ask = _encode_each(model._arguments())
    settings, settings_to_ask = _encode_each(record.settings)
    fields = vars(replace(record.described(model), settings={}))
    content = {
        "format": _FORMAT,
        "format_version": _FORMAT_VERSION,
        "written_by": VERSION,
        "model": _public_class(model).__name__,
        "param_names": model.param_names,
        "record": {name: encode(value) for name, value in fields.items()},
        "settings": settings,
        "arguments": arguments,
        "ask_again": {"arguments": arguments_to_ask, "settings": settings_to_ask},
        "statistics": encode(_statistics(model)),
        "nobs": int(model._nobs),
    }
    text = json.dumps(content, allow_nan=False, separators=(",", ":"))
    _write_atomically(Path(path).expanduser().resolve(), gzip.compress(text.encode(), 6, mtime=0))


def _statistics(model: FittedModel) -> pd.Series:
    """The observed T, with any part that has no parameter, such as a user's ``log_base``."""
    return pd.Series(model._family.observed_total(), model._statistic_names)


def _encode_each(values: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The values that are plain data, and the names of the others."""
    stored = {}
    for name, value in values.items():
        with suppress(Unstorable):
            stored[name] = encode(value)
    return stored, [name for name in values if name not in stored]


def _public_models() -> dict[str, Any]:
    """Looked up when needed, because the models lie above this layer."""
    exported = vars(sys.modules["unnormstat"])
    return {name: cls for name, cls in exported.items() if hasattr(cls, "_results_type")}


def _public_class(model: FittedModel) -> Any:
    return next(cls for cls in type(model).__mro__ if cls in _public_models().values())


def _write_atomically(path: Path, content: bytes) -> None:
    """Whatever goes wrong, the path holds either its old content or all of the new."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError):
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def load_fit(path: str | os.PathLike[str], functions: Mapping[str, Any]) -> tuple[Any, Record]:
    """The model, rebuilt and checked against the stored statistics, and the record."""
    file = Path(path).expanduser()
    saved = _read(file)
    asked = saved.arguments_to_ask + saved.settings_to_ask
    for name in functions.keys() - set(asked):
        raise TypeError(f"{file.name} does not need {name}=. {suggestion(name, asked)}")
    if functions.keys() != set(asked):
        raise DataError(
            f"This fit used your own code for {quoted(asked)}, and code is not saved. Pass it "
            f"again: load(path, {', '.join(f'{name}=...' for name in asked)})."
        )
    given = {name: functions[name] for name in saved.arguments_to_ask}
    with warnings.catch_warnings():  # they were heard when the model was first built
        warnings.simplefilter("ignore", UserWarning)
        model = saved.model_class(**saved.arguments, **given)
    if fault := _difference(model, saved):
        cause = f"Pass the same {quoted(given)} as in the fit." if given else _other_version(saved)
        raise DataError(f"The model rebuilt from {file.name} has {fault}. {cause}")
    settings = saved.record.settings | {name: functions[name] for name in saved.settings_to_ask}
    return model, replace(saved.record, settings=settings)


def _other_version(saved: _Saved) -> str:
    return f"It was fitted by unnormstat {saved.record.version}; open it with that version."


def _difference(model: FittedModel, saved: _Saved) -> str | None:
    if model.param_names != saved.param_names:
        return f"the parameters {quoted(model.param_names)}, not {quoted(saved.param_names)}"
    found, stored = _statistics(model), saved.statistics
    if model._nobs != saved.nobs or not found.index.equals(stored.index):
        return "other observations or statistics than were stored"
    # A sum that should be zero keeps a rounding error in proportion to the others.
    rounding = 1e-12 * np.abs(stored).max()
    if (differs := ~np.isclose(found, stored, 1e-9, rounding, equal_nan=True)).any():
        return f"other values than were stored for the statistics {quoted(stored.index[differs])}"
    return None


def _read(path: Path) -> _Saved:
    packed = path.read_bytes()
    foreign = DataError(f"{path.name} is not a file written by Results.save(), or it is damaged.")
    if not packed.startswith(b"\x1f\x8b"):
        raise foreign
    try:
        content = json.loads(gzip.decompress(packed))
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path.name} is damaged ({error}). Use another copy.") from None
    except (ValueError, RecursionError):
        raise foreign from None
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise foreign
    try:
        is_newer = content["format_version"] > _FORMAT_VERSION
        saved = None if is_newer or content["model"] not in _public_models() else _parse(content)
    except Exception as error:  # an edited file can be wrong in any way
        raise DataError(f"{path.name} is damaged ({error!r}). Use another copy.") from None
    if saved is None:
        raise DataError(
            f"{path.name} was written by a newer unnormstat ({content.get('written_by')}, format "
            f"{content['format_version']}). Upgrade to open it: pip install -U unnormstat."
        )
    return saved


def _parse(content: dict[str, Any]) -> _Saved:
    fields, settings, arguments = (
        {name: decode(value) for name, value in content[part].items()}
        for part in ("record", "settings", "arguments")
    )
    record, names = replace(Record(**fields), settings=settings), content["param_names"]
    n_free = int(record.free.sum())
    sizes = [len(record.params), len(record.free), len(record.mcse)]
    is_square = record.covariance is None or record.covariance.shape == (n_free, n_free)
    if sizes != [len(names), len(names), n_free] or not is_square:
        raise ValueError("the estimates do not match the parameters")
    return _Saved(
        _public_models()[content["model"]],
        arguments,
        record,
        content["ask_again"]["arguments"],
        content["ask_again"]["settings"],
        names,
        decode(content["statistics"]),
        content["nobs"],
    )
