"""Estimation for exponential families whose normalising constant cannot be computed.

Build a model from your data, call its ``fit``, and read the ``Results``. The models are ``ERGM``
and ``TERGM`` for networks, ``Ising`` and ``Potts`` for maps, ``ALAAM`` for the attributes of a
network's actors, ``PairwiseIsing`` and ``PairwisePotts`` for questionnaires, and
``ExponentialFamily`` for statistics of your own.

>>> import unnormstat as us
>>> result = us.ERGM(us.datasets.karate(), "edges + nodematch('club')").fit()
>>> result.params.round(2).to_dict()
{'edges': -3.23, 'nodematch.club': 2.11}
"""

import lazy_loader

from unnormstat.core.version import VERSION

__version__ = VERSION
# The public names are those of __init__.pyi. Each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
