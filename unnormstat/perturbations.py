"""Perturbations of your own, for ``fit("ed", perturbation=...)``."""

from unnormstat.sampling.perturbations.bernoulli import Bernoulli
from unnormstat.sampling.perturbations.diffusion import Diffusion
from unnormstat.sampling.perturbations.own import Deterministic, Neighborhood

__all__ = ["Bernoulli", "Deterministic", "Diffusion", "Neighborhood"]
