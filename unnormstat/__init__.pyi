from . import datasets, estimators, perturbations, terms
from .core.errors import (
    BoundaryWarning,
    DataError,
    DegeneracyError,
    EstimationError,
    FormulaError,
    NoEstimateError,
)
from .custom.model import ExponentialFamily
from .ergm.model import ERGM
from .ergm.temporal import TERGM
from .fields.alaam import ALAAM
from .fields.model import Ising, Potts
from .io.adjacency import read_adjacency
from .io.items import read_table
from .io.lattices import read_lattice
from .io.networks import read_network
from .io.r_files import read_rdata
from .items.groups import compare_groups
from .items.model import PairwiseIsing
from .items.potts.model import PairwisePotts
from .results import Results, load
from .tables import table

__all__ = [
    "ALAAM",
    "ERGM",
    "TERGM",
    "BoundaryWarning",
    "DataError",
    "DegeneracyError",
    "EstimationError",
    "ExponentialFamily",
    "FormulaError",
    "Ising",
    "NoEstimateError",
    "PairwiseIsing",
    "PairwisePotts",
    "Potts",
    "Results",
    "compare_groups",
    "datasets",
    "estimators",
    "load",
    "perturbations",
    "read_adjacency",
    "read_lattice",
    "read_network",
    "read_rdata",
    "read_table",
    "table",
    "terms",
]

__version__: str
