"""A trained energy in one file: gzipped JSON, in the encoding of the core's saved fits."""

import copy
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unnormstat.core.compressed import gunzipped, gzipped
from unnormstat.core.errors import DataError
from unnormstat.core.version import VERSION
from unnormstat.neural.rows import RowLayout
from unnormstat.neural.spaces import SPACES, DefaultEnergy
from unnormstat.neural.tensors import type_of
from unnormstat.neural.training import TrainingRecord
from unnormstat.postfit.encoding import Unstorable, decode, encode
from unnormstat.postfit.saving import NEURAL_FORMAT, write_atomically

_FORMAT_VERSION = 1
# The rows whose energies are stored, to show that a rebuilt module is the one that was saved.
_WITNESSES = 100


def write_record(record: TrainingRecord, path: str | os.PathLike[str]) -> None:
    fields = {
        "is_default": isinstance(record.module, DefaultEnergy),
        "weights": _state_of(record.module),
        "space": _state_of(record.space),
        "layout": asdict(record.layout),
        "sample": record.sample,
        "energies": record.energies(record.sample[:_WITNESSES]),
        "history": record.history,
        "method": record.method,
        "seed": record.seed,
    }
    try:
        stored = {name: encode(value) for name, value in fields.items()}
    except Unstorable as error:
        raise TypeError(f"Only plain data can be saved, and this fit holds a {error}.") from None
    heading = {"format": NEURAL_FORMAT, "format_version": _FORMAT_VERSION, "written_by": VERSION}
    text = json.dumps({**heading, "fields": stored}, allow_nan=False, separators=(",", ":"))
    try:
        energy = None if fields["is_default"] else record.module
        _rebuilt(text.encode(), "the file", energy, record.space.mean.device)
    except DataError as error:
        raise ValueError(f"Nothing was saved, because it would not open again. {error}") from None
    write_atomically(Path(path).expanduser().resolve(), gzipped(text.encode()))


def _state_of(module: nn.Module) -> dict[str, Any]:
    return {
        name: _as_array(value) if isinstance(value, Tensor) else value
        for name, value in module.state_dict().items()
    }


def _as_array(values: Tensor) -> Any:
    """numpy has no bfloat16, which float32 holds exactly."""
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def _restore(module: nn.Module, state: dict[str, Any]) -> None:
    module.load_state_dict(
        {name: torch.tensor(v) if isinstance(v, np.ndarray) else v for name, v in state.items()}
    )


def _read_fields(text: bytes, name: str) -> dict[str, Any]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("format") != NEURAL_FORMAT:
        raise DataError(
            f"{name} is not a saved neural energy, or it is damaged. Other fits are opened by "
            "unnormstat.load."
        )
    if content["format_version"] > _FORMAT_VERSION:
        raise DataError(
            f"{name} was written by a newer unnormstat ({content['written_by']}, format "
            f"{content['format_version']}). Open it with that version or a later one."
        )
    return {key: decode(value) for key, value in content["fields"].items()}


def read_record(
    path: str | os.PathLike[str], energy: nn.Module | None, device: torch.device
) -> TrainingRecord:
    file = Path(path).expanduser()
    return _rebuilt(gunzipped(file.read_bytes(), file.name), file.name, energy, device)


def _rebuilt(
    text: bytes, name: str, energy: nn.Module | None, device: torch.device
) -> TrainingRecord:
    try:
        fields = _read_fields(text, name)
        layout, dtype = RowLayout(**fields["layout"]), type_of(energy)
        space = SPACES[layout.support](len(fields["space"]["mean"]))
        _restore(space, fields["space"])
        is_default, weights = fields["is_default"], fields["weights"]
        record = TrainingRecord(
            module=copy.deepcopy(DefaultEnergy(space).to(dtype) if energy is None else energy),
            space=space.to(device, dtype),
            layout=layout,
            sample=fields["sample"].reshape(-1, space.width),
            history=fields["history"],
            method=fields["method"],
            seed=fields["seed"],
        )
        stored = np.reshape(fields["energies"], len(record.sample[:_WITNESSES]))
    except DataError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise DataError(f"{name} is damaged ({error!r}). Use another copy.") from None
    if energy is None and not is_default:
        raise DataError(
            "This fit used your own energy, and code is not saved. Pass a module that is built in "
            "the same way: load(path, energy=...)."
        )
    advice = "Leave energy= out." if is_default else "Pass a module that is built as in the fit."
    advice = "The file is damaged: use another copy." if energy is None else advice
    try:
        _restore(record.module.to(device).eval(), weights)
    except RuntimeError as error:
        details = " ".join(str(error).split())
        raise DataError(f"The weights in {name} do not fit. {advice} {details}") from None
    # Another device or processor rounds otherwise.
    if not np.allclose(record.energies(record.sample[:_WITNESSES]), stored, rtol=1e-4, atol=5e-3):
        raise DataError(f"The energy gives other values than {name} holds. {advice}")
    return record
