"""The estimators, as objects whose fields are their options.

``fit("cd", sweeps=1)`` means ``fit(CD(sweeps=1))``. To add one, subclass ``MEstimator``.
"""

from unnormstat.estimators.base import Estimator, MEstimator
from unnormstat.estimators.cd import CD
from unnormstat.estimators.ed import ED
from unnormstat.estimators.exact import Exact
from unnormstat.estimators.mcmcmle import MCMCMLE, MLE
from unnormstat.estimators.mple import MPLE
from unnormstat.estimators.nce import NCE
from unnormstat.estimators.sm import SM

__all__ = ["CD", "ED", "MCMCMLE", "MLE", "MPLE", "NCE", "SM", "Estimator", "Exact", "MEstimator"]
