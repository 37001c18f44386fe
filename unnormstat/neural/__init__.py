"""Energies that are neural networks, on PyTorch: ``pip install "unnormstat[neural]"``."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError(
        'unnormstat.neural needs PyTorch. Install it with pip install "unnormstat[neural]".',
        name="torch",
    )

from unnormstat.neural.losses import energy_discrepancy
from unnormstat.neural.model import EnergyModel
from unnormstat.neural.results import load

__all__ = ["EnergyModel", "energy_discrepancy", "load"]
