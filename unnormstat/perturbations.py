"""Perturbations of your own, for ``fit("ed", perturbation=...)``.

Energy discrepancy perturbs an observation x to y, draws alternatives to x from y, and asks the
model to tell which of them is x. A model's ``fit`` lists the perturbations that go by name.
"""

from unnormstat.estimators.perturbations.bernoulli import Bernoulli
from unnormstat.estimators.perturbations.continuous import Diffusion
from unnormstat.estimators.perturbations.own import Deterministic, Neighborhood

__all__ = ["Bernoulli", "Deterministic", "Diffusion", "Neighborhood"]
