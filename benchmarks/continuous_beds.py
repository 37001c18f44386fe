"""Continuous models for the calibration study: name → (model, true parameters, methods)."""

import numpy as np

import unnormstat as us
from unnormstat.perturbations import Diffusion

N = 200


def gaussian(x):
    return x[0], x[0] ** 2


def gamma(x):
    return np.log(x[0]), x[0]


def double_well(x):
    return x[0], x[0] ** 2, x[0] ** 4


def inward(x):
    return -0.5 * x[0]


def damped(x):
    return 1 / np.sqrt(1 + 0.25 * x[0] ** 2)


def root(x):
    return np.sqrt(x[0])


def bed(statistics, names, support, truth, diffusion):
    """A model on N rows drawn at ``truth``, and every continuous method."""
    options = {"names": names, "support": support}
    data = us.ExponentialFamily([0.5, 1.0, 2.0], statistics, **options).simulate(truth, N, seed=0)
    methods = {
        "mcmcmle": {"method": "mcmcmle"},
        "nce": {"method": "nce"},
        "nce gaussian": {"method": "nce", "noise": "gaussian"},
        "cd": {"method": "cd"},
        "sm": {"method": "sm"},
        "sm diffusion": {"method": "sm", "diffusion": diffusion.scale},
        "ed gaussian": {"method": "ed", "perturbation": "gaussian"},
        "ed ou": {"method": "ed", "perturbation": "ou"},
        "ed diffusion": {"method": "ed", "perturbation": diffusion},
    }
    return us.ExponentialFamily(data, statistics, **options), truth, methods


BEDS = {
    # Mean 1 and variance 2; shape 6 and rate 2; wells near ±1, tilted to the right.
    "gaussian": bed(gaussian, ["x", "x2"], "real", [0.5, -0.25], Diffusion(inward, damped)),
    "gamma": bed(gamma, ["log x", "x"], "positive", [5.0, -2.0], Diffusion(0.5, root)),
    "double well": bed(
        double_well, ["x", "x2", "x4"], "real", [0.3, 2.0, -1.0], Diffusion(inward, damped)
    ),
}
