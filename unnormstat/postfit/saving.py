"""A fit in one file: gzipped JSON that holds the record, and the arguments of the model."""

import json
import os
import shutil
import sys
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.compressed import gunzipped, gzipped
from unnormstat.core.errors import DataError, listing, quoted, silenced, suggestion, warn
from unnormstat.core.version import VERSION
from unnormstat.inference.sandwich import n_clusters
from unnormstat.spec import FittedModel
from unnormstat.fitting import Record
from unnormstat.postfit.encoding import Unstorable, decode, encode
from unnormstat.results.saving.stored import StoredModel

_FORMAT = "unnormstat results"
NEURAL_FORMAT = "unnormstat neural energy"
_FORMAT_VERSION = 3
_FAULTS = (TypeError, ValueError, LookupError, AttributeError)
_ALWAYS_SAVED = {
    "ERGM": ["network", "formula", "constraints", "missing_dyads", "bipartite"],
    "TERGM": ["networks", "formula", "constraints", "missing_dyads", "bipartite"],
    "ExponentialFamily": ["data", "support"],
}


@dataclass
class _Saved:
    model_class: Any
    arguments: dict[str, Any]
    #: Whether they mean what they did in the first release.
    has_first_reading: bool
    record: Record
    #: The names of the model's arguments, and of the fit's settings, that are not plain data.
    arguments_to_ask: list[str]
    settings_to_ask: list[str]
    #: What the rebuilt model must reproduce.
    param_names: list[str]
    statistics: pd.Series
    nobs: int
    content: dict[str, Any]


def save_fit(model: FittedModel, record: Record, path: str | os.PathLike[str]) -> None:
    content = model.content if isinstance(model, StoredModel) else _checked_content(model, record)
    text = json.dumps(content, allow_nan=False, separators=(",", ":"))
    write_atomically(Path(path).expanduser().resolve(), gzipped(text.encode()))


def _checked_content(model: FittedModel, record: Record) -> dict[str, Any]:
    """What the file will hold, once that is known to open again."""
    given = model._arguments()
    arguments, arguments_to_ask = _encode_each(given)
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
        "first_reading": model._has_first_reading,
        "ask_again": {"arguments": arguments_to_ask, "settings": settings_to_ask},
        "statistics": encode(_statistics(model)),
        "nobs": int(model._nobs),
    }
    try:
        saved = _parse(json.loads(json.dumps(content, allow_nan=False)))
        fault = _difference(
            _rebuilt(saved, {name: given[name] for name in arguments_to_ask}), saved
        )
    except _FAULTS as error:
        fault = f"this fault: {error}"
    if fault:
        raise ValueError(
            "Nothing was saved, because the file could not be opened again. Convert any labels and "
            f"attributes to numbers or text, and refit. The model in the file would have {fault}"
        )
    return content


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
    owners = [cls for cls in _public_models().values() if isinstance(model, cls)]
    return max(owners, key=lambda cls: len(cls.__mro__))


def write_atomically(path: Path, content: bytes) -> None:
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
            draft.chmod(0o600)  # Windows does not delete a file that is read-only
        with suppress(OSError):
            draft.unlink()


def load_fit(path: str | os.PathLike[str], functions: Mapping[str, Any]) -> tuple[Any, Record]:
    """The model, rebuilt and checked against the stored statistics, and the record."""
    file = Path(path).expanduser()
    saved = _read(file)
    asked = saved.arguments_to_ask + saved.settings_to_ask
    if spare := sorted(functions.keys() - set(asked)):
        raise TypeError(f"{file.name} does not need {spare[0]}=. {suggestion(spare[0], asked)}")
    if functions.keys() != set(asked):
        raise DataError(
            f"This fit used your own code for {quoted(asked)}, and code is not saved. Pass it "
            f"again: load(path, {', '.join(f'{name}=...' for name in asked)})."
        )
    given = {name: functions[name] for name in saved.arguments_to_ask}
    settings = saved.record.settings | {name: functions[name] for name in saved.settings_to_ask}
    record = replace(saved.record, settings=settings)
    try:
        model = _rebuilt(saved, given)
    except _FAULTS as error:
        if given:  # then the fault is more likely in the user's functions
            raise
        return _as_stored(saved, record, file.name, f"is refused. {str(error).rstrip('.')}")
    if fault := _difference(model, saved):
        if given and _difference(model, replace(saved, nobs=model._nobs)):
            raise DataError(
                f"The model rebuilt from {file.name} has {fault}. Pass the same {quoted(given)} as "
                "in the fit."
            )
        return _as_stored(saved, record, file.name, f"has {fault}")
    for note in model._reading_notes():
        warn(f"{file.name}: {note}")
        if record.notes is not None and note not in record.notes:
            record = replace(record, notes=[*record.notes, note])
    return model, record


def _as_stored(saved: _Saved, record: Record, name: str, fault: str) -> tuple[Any, Record]:
    """The rule for every correction: an older file keeps its numbers, but not its model."""
    if saved.content.get("written_by", VERSION) == VERSION:
        raise DataError(f"{name} is damaged: its model {fault}. Use another copy.")
    caution = (
        f"This fit was made by unnormstat {record.version}, and version {VERSION} reads its data "
        f"or formula differently: the model now {fault}. The estimates and errors are the stored "
        "ones, and may be wrong. Nothing more can be computed from them, so build the model again "
        "and refit. Its data are in result.model.arguments."
    )
    warn(f"{name}: {caution}")
    record = replace(record, cautions=[caution, *record.cautions], notes=record.notes or [])
    return StoredModel(saved.content, saved.arguments, record, caution), record


def _rebuilt(saved: _Saved, given: dict[str, Any]) -> Any:
    with silenced():  # the warnings were heard when the model was first built
        if "table" in saved.arguments:
            return saved.model_class.from_formula(**saved.arguments, **given)
        if saved.has_first_reading:
            return saved.model_class._as_first_read(**saved.arguments, **given)
        return saved.model_class(**saved.arguments, **given)


def _difference(model: FittedModel, saved: _Saved) -> str | None:
    if model.param_names != saved.param_names:
        return f"the parameters {quoted(model.param_names)}, not {quoted(saved.param_names)}"
    found, stored = _statistics(model), saved.statistics
    if model._nobs != saved.nobs or len(found) != len(stored):
        return "other observations or statistics than were stored"
    # A sum that should be zero keeps a rounding error in proportion to the others.
    rounding = 1e-12 * np.abs(stored).max()
    if (differs := ~np.isclose(found.to_numpy(), stored, 1e-9, rounding, equal_nan=True)).any():
        changes = zip(stored.index[differs], found[differs], stored[differs], strict=True)
        values = listing((f"{name!r} ({new:g}, not {old:g})" for name, new, old in changes), 4)
        return f"other values than were stored for the statistics {values}"
    is_fixed = ~model._parameters.free
    if (differs := is_fixed & (model._parameters.values != saved.record.params)).any():
        return f"other offsets than were stored for {quoted(np.array(model.param_names)[differs])}"
    return None


def _read(path: Path) -> _Saved:
    text = gunzipped(path.read_bytes(), path.name)
    foreign = DataError(f"{path.name} is not a file written by Results.save(), or it is damaged.")
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        raise foreign from None
    if isinstance(content, dict) and content.get("format") == NEURAL_FORMAT:
        raise DataError(f"{path.name} holds a neural energy. Open it with unnormstat.neural.load.")
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise foreign
    try:
        is_newer = content["format_version"] > _FORMAT_VERSION
        saved = None if is_newer or content["model"] not in _public_models() else _parse(content)
    except KeyError as error:
        raise DataError(f"{path.name} is damaged: it lacks {error}. Use another copy.") from None
    except Exception as error:  # an edited file can be wrong in any way
        raise DataError(f"{path.name} is damaged ({error!r}). Use another copy.") from None
    if saved is None:
        raise DataError(
            f"{path.name} was written by a newer unnormstat ({content.get('written_by')}, format "
            f"{content['format_version']}). Open it with that version or a later one."
        )
    return saved


def _parse(content: dict[str, Any]) -> _Saved:
    fields, settings, arguments = (
        {name: decode(value) for name, value in content[part].items()}
        for part in ("record", "settings", "arguments")
    )
    if content["format_version"] < 3 and (clusters := n_clusters(settings)):
        fields["freedom"] = (clusters - 1.0,) * 2
    elif content["format_version"] < 3 and fields["cov_type"] in ("sandwich", "hac"):
        fields["freedom"] = np.inf, content["nobs"] ** (2 / 3 if fields["cov_type"] == "hac" else 1)
    record, names = replace(Record(**fields), settings=settings), content["param_names"]
    n_free = int(record.free.sum())
    sizes = [len(record.params), len(record.free), len(record.mcse)]
    is_square = record.covariance is None or record.covariance.shape == (n_free, n_free)
    if sizes != [len(names), len(names), n_free] or not is_square:
        raise ValueError("the estimates do not match the parameters")
    saved = _Saved(
        model_class=_public_models()[content["model"]],
        arguments=arguments,
        has_first_reading=content["format_version"] == 1 or content["first_reading"],
        record=record,
        arguments_to_ask=list(content["ask_again"]["arguments"]),
        settings_to_ask=list(content["ask_again"]["settings"]),
        param_names=names,
        statistics=pd.Series(decode(content["statistics"]), dtype=float),
        nobs=content["nobs"],
        content=content,
    )
    if absent := _absent_keys(content["model"], saved):
        raise KeyError(absent[0])
    return saved


def _absent_keys(model: str, saved: _Saved) -> list[str]:
    """The settings that are read later, and the arguments whose loss no statistic would show."""
    record = saved.record
    own = ["gamma", "rule"] if record.method == "elasso" else ["mc_tol", "cov_type"]
    settings = [name for name in ["seed", "ridge", *own] if name not in record.settings]
    present = [*saved.arguments, *saved.arguments_to_ask]
    return settings + [name for name in _ALWAYS_SAVED.get(model, []) if name not in present]
