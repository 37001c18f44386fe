"""Estimation for exponential families whose normalising constant cannot be computed."""

from unnormstat import datasets, perturbations
from unnormstat.core.errors import (
    BoundaryWarning,
    DataError,
    DegeneracyError,
    EstimationError,
    FormulaError,
    NoEstimateError,
)
from unnormstat.core.version import VERSION
from unnormstat.ergm.model import ERGM
from unnormstat.ising.field import Ising
from unnormstat.ising.pairwise import PairwiseIsing
from unnormstat.results.results import Results

__version__ = VERSION

__all__ = [
    "ERGM",
    "BoundaryWarning",
    "DataError",
    "DegeneracyError",
    "EstimationError",
    "FormulaError",
    "Ising",
    "NoEstimateError",
    "PairwiseIsing",
    "Results",
    "datasets",
    "perturbations",
]
