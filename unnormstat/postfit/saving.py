"""A fit in one file: gzipped JSON that holds the record, and the arguments of the model."""

import json
import os
import shutil
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, cast

import numpy as np
import pandas as pd

from unnormstat.core.compressed import gunzipped, gzipped
from unnormstat.core.errors import DataError, listing, quoted, silenced, suggestion, warn
from unnormstat.core.family import Family, Unsupported
from unnormstat.core.parameters import Parameters
from unnormstat.core.version import VERSION
from unnormstat.estimators import Estimator
from unnormstat.fitting import METHODS, Plan, Record, methods_of, option_names
from unnormstat.inference.sandwich import n_clusters
from unnormstat.postfit.encoding import Unstorable, decode, encode
from unnormstat.spec import Coding, PublicModel, Spec, public_class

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


def save_fit(spec: Spec, record: Record, path: str | os.PathLike[str]) -> None:
    coding = spec.coding
    content = coding.content if isinstance(coding, StoredCoding) else _checked_content(spec, record)
    text = json.dumps(content, allow_nan=False, separators=(",", ":"))
    write_atomically(Path(path).expanduser().resolve(), gzipped(text.encode()))


def _checked_content(spec: Spec, record: Record) -> dict[str, Any]:
    """What the file will hold, once that is known to open again."""
    given = spec.coding.arguments(spec)
    arguments, arguments_to_ask = _encode_each(given)
    settings, settings_to_ask = _encode_each(record.settings)
    fields = vars(replace(record.described(spec), settings={}))
    fields["cautions"] = fields.pop("warnings")
    del fields["estimator"]
    content = {
        "format": _FORMAT,
        "format_version": _FORMAT_VERSION,
        "written_by": VERSION,
        "model": spec.coding.kind,
        "param_names": spec.parameters.names,
        "record": {name: encode(value) for name, value in fields.items()},
        "settings": settings,
        "arguments": arguments,
        "first_reading": spec.coding.dialect_notes() is not None,
        "ask_again": {"arguments": arguments_to_ask, "settings": settings_to_ask},
        "statistics": encode(spec.statistics),
        "nobs": int(spec.nobs),
    }
    try:
        saved = _parse(json.loads(json.dumps(content, allow_nan=False)))
        fault = _difference(
            _rebuilt(saved, {name: given[name] for name in arguments_to_ask}).spec, saved
        )
    except _FAULTS as error:
        fault = f"this fault: {error}"
    if fault:
        raise ValueError(
            "Nothing was saved, because the file could not be opened again. Convert any labels and "
            f"attributes to numbers or text, and refit. The model in the file would have {fault}"
        )
    return content


def _encode_each(values: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The values that are plain data, and the names of the others."""
    stored = {}
    for name, value in values.items():
        with suppress(Unstorable):
            stored[name] = encode(value)
    return stored, [name for name in values if name not in stored]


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


def load_fit(
    path: str | os.PathLike[str], functions: Mapping[str, Any]
) -> tuple[PublicModel, Record]:
    """The model, rebuilt and checked against the stored statistics, and the record."""
    file = Path(path).expanduser()
    saved = _read(file)
    functions, asked = dict(functions), saved.arguments_to_ask + saved.settings_to_ask
    own_method = functions.pop("method", None) if saved.record.own_title else None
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
    if fault := _difference(spec := model.spec, saved):
        if given and _difference(spec, replace(saved, nobs=spec.nobs)):
            raise DataError(
                f"The model rebuilt from {file.name} has {fault}. Pass the same {quoted(given)} as "
                "in the fit."
            )
        return _as_stored(saved, record, file.name, f"has {fault}")
    for note in spec.coding.dialect_notes() or []:
        warn(f"{file.name}: {note}")
        if record.notes is not None and note not in record.notes:
            record = replace(record, notes=[*record.notes, note])
    if own_method is not None:
        return model, replace(record, estimator=Plan.of(spec, own_method).estimator)
    return model, replace(record, estimator=_estimator(record, methods_of(spec)))


def _estimator(record: Record, by_name: Mapping[str, type[Estimator]]) -> Estimator | None:
    if record.own_title or (kind := by_name.get(record.method)) is None:
        return None
    return kind(**{k: x for k, x in record.settings.items() if k in option_names(kind)})


def _as_stored(saved: _Saved, record: Record, name: str, fault: str) -> tuple[PublicModel, Record]:
    """The rule for every correction: an older file keeps its numbers, but not its model."""
    if saved.content.get("written_by", VERSION) == VERSION:
        raise DataError(f"{name} is damaged: its model {fault}. Use another copy.")
    warning = (
        f"This fit was made by unnormstat {record.version}, and version {VERSION} reads its data "
        f"or formula differently: the model now {fault}. The estimates and errors are the stored "
        "ones, and may be wrong. Nothing more can be computed from them, so build the model again "
        "and refit. Its data are in result.model.arguments."
    )
    warn(f"{name}: {warning}")
    record = replace(record, warnings=[warning, *record.warnings], notes=record.notes or [])
    record.estimator = _estimator(record, METHODS)
    return StoredModel(saved.content, saved.arguments, record, warning), record


def _rebuilt(saved: _Saved, given: dict[str, Any]) -> PublicModel:
    with silenced():  # the warnings were heard when the model was first built
        model: PublicModel = saved.model_class._restored(
            saved.arguments | given, saved.has_first_reading
        )
    return model


def _difference(spec: Spec, saved: _Saved) -> str | None:
    parameters, found, stored = spec.parameters, spec.statistics, saved.statistics
    if parameters.names != saved.param_names:
        return f"the parameters {quoted(parameters.names)}, not {quoted(saved.param_names)}"
    if spec.nobs != saved.nobs or len(found) != len(stored):
        return "other observations or statistics than were stored"
    # A sum that should be zero keeps a rounding error in proportion to the others.
    rounding = 1e-12 * np.abs(stored).max()
    if (differs := ~np.isclose(found.to_numpy(), stored, 1e-9, rounding, equal_nan=True)).any():
        changes = zip(stored.index[differs], found[differs], stored[differs], strict=True)
        values = listing((f"{name!r} ({new:g}, not {old:g})" for name, new, old in changes), 4)
        return f"other values than were stored for the statistics {values}"
    if (differs := ~parameters.free & (parameters.values != saved.record.params)).any():
        return f"other offsets than were stored for {quoted(np.array(parameters.names)[differs])}"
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
        saved = None if is_newer or public_class(content["model"]) is None else _parse(content)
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
    fields["warnings"] = fields.pop("cautions")
    record, names = replace(Record(**fields), settings=settings), content["param_names"]
    n_free = int(record.free.sum())
    sizes = [len(record.params), len(record.free), len(record.mcse)]
    is_square = record.covariance is None or record.covariance.shape == (n_free, n_free)
    if sizes != [len(names), len(names), n_free] or not is_square:
        raise ValueError("the estimates do not match the parameters")
    saved = _Saved(
        model_class=public_class(content["model"]),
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
    # Older files of the one method with these options have them in place of the usual two.
    own = (
        ["gamma", "rule"] if record.settings.keys() & {"gamma", "rule"} else ["mc_tol", "cov_type"]
    )
    settings = [name for name in ["seed", "ridge", *own] if name not in record.settings]
    present = [*saved.arguments, *saved.arguments_to_ask]
    return settings + [name for name in _ALWAYS_SAVED.get(model, []) if name not in present]


# What stands in for the model of a saved fit that today's version would read differently.


class _Absent:
    """Whatever it does not define is refused, with the reason."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):  # such as pickle asks for
            raise AttributeError(name)
        raise Unsupported(self._reason)


class _NoFamily(_Absent):
    taper = None

    def __init__(self, reason: str, arguments: dict[str, Any]) -> None:
        super().__init__(reason)
        self.has_sampling_weights = arguments.get("weight_type") == "sampling"
        self.has_targets = "target_stats" in arguments

    def is_independent(self) -> bool:
        return False

    def is_cheap_exactly(self, budget: float) -> bool:
        return False


class StoredCoding(_Absent):
    """It repeats what the file says of the data."""

    takes_infinite = True

    def __init__(self, content: dict[str, Any], facts: dict[str, Any], reason: str) -> None:
        super().__init__(reason)
        self.content, self.kind, self._facts = content, content["model"], facts

    def nobs(self, spec: Spec) -> int:
        return int(self.content["nobs"])

    def describe(self, spec: Spec) -> dict[str, Any]:
        return self._facts

    def has_same_data(self, spec: Spec, other: Spec) -> bool:
        return other is spec


class StoredModel(_Absent):
    """It supports the stored estimates with their errors, tests and tables, and computes nothing.

    ``arguments`` has the data and options that the model was built from.
    """

    def __init__(
        self, content: dict[str, Any], arguments: dict[str, Any], record: Record, reason: str
    ) -> None:
        super().__init__(reason)
        self.arguments, self.endog_names = arguments, content["model"]
        self.param_names = self.exog_names = list(content["param_names"])
        is_fixed = ~record.free & np.isfinite(record.params)
        self.spec: Spec = Spec(
            cast(Family, _NoFamily(reason, arguments)),
            Parameters.plain(self.param_names, record.free).fixing(is_fixed, record.params),
            cast(Coding, StoredCoding(content, record.facts or {}, reason)),
        )

    def __repr__(self) -> str:
        return self.spec.describe()
