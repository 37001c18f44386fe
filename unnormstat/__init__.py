"""Estimation for exponential families whose normalising constant cannot be computed.

Build a model from your data, call its ``fit``, and read the ``Results``. The models are ``ERGM``
and ``TERGM`` for networks, ``Ising`` and ``Potts`` for maps, ``PairwiseIsing`` and
``PairwisePotts`` for questionnaires, and ``ExponentialFamily`` for statistics of your own.

>>> import unnormstat as us
>>> result = us.ERGM(us.datasets.karate(), "edges + nodematch('club')").fit()
>>> result.params.round(2).to_dict()
{'edges': -3.23, 'nodematch.club': 2.11}
"""

from unnormstat import datasets, estimators, perturbations, terms
from unnormstat.core.errors import (
    BoundaryWarning,
    DataError,
    DegeneracyError,
    EstimationError,
    FormulaError,
    NoEstimateError,
)
from unnormstat.core.version import VERSION
from unnormstat.custom.model import ExponentialFamily
from unnormstat.ergm.model import ERGM
from unnormstat.ergm.temporal import TERGM
from unnormstat.fields.model import Ising
from unnormstat.fields.potts.model import Potts
from unnormstat.io.adjacency import read_adjacency
from unnormstat.io.items import read_table
from unnormstat.io.lattices import read_lattice
from unnormstat.io.networks import read_network
from unnormstat.io.r_files import read_rdata
from unnormstat.items.groups import compare_groups
from unnormstat.items.model import PairwiseIsing
from unnormstat.items.potts.model import PairwisePotts
from unnormstat.results import Results, load
from unnormstat.tables import table

__version__ = VERSION

__all__ = [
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
