"""Perturbations of continuous data: Gaussian, Ornstein–Uhlenbeck, and a user's diffusion."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, check_positive
from unnormstat.core.family import Family, States, Unsupported
from unnormstat.core.frames import as_pandas
from unnormstat.estimators.perturbations.base import Contrasts, Perturbation
from unnormstat.mcmc.continuous.derivatives import coefficient, divergence
from unnormstat.mcmc.continuous.family import ContinuousFamily, continuous


class ContinuousPerturbation(Perturbation):
    """A perturbation that needs only to place the candidates and give their offsets."""

    def check(self, family: Family) -> None:
        continuous(family, "this perturbation")

    def rows_per_data_set(self, family: Family) -> float:
        return 2000.0

    @abstractmethod
    def alternatives(
        self, family: ContinuousFamily, data: Array, m: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """For each row of ``data``, m alternatives, and m + 1 offsets with the datum's first."""

    def _generator(
        self, family: ContinuousFamily, count: int, n_states: int, stream: Array
    ) -> np.random.Generator:
        return np.random.default_rng(stream)

    def draw(
        self, family: Family, initial: Array, states: States, count: int, m: int, stream: Array
    ) -> Contrasts:
        family = continuous(family, "this perturbation")
        data = np.repeat(np.asarray(states), count, axis=0)
        rng = self._generator(family, count, len(states), stream)
        others, offsets = self.alternatives(family, data, m, rng)
        # An alternative outside the support cannot be the datum, and T may not exist there.
        is_out = ~family.contains(others) | (offsets[:, 1:] == -np.inf)
        offsets[:, 1:][is_out] = -np.inf
        others = np.where(is_out[:, :, None], data[:, None], others)
        summaries = np.empty((len(data), m + 1, len(initial)))
        summaries[:, 0] = np.repeat(family.summarize(states), count, axis=0)
        summaries[:, 1:] = family.summarize(others.reshape(len(data) * m, -1)).reshape(
            len(data), m, -1
        )
        return Contrasts(summaries, offsets)


class Gaussian(ContinuousPerturbation, by_name=True):
    """x_j = x + √t (ξ + ζ_j), with one ξ for the row. The time t = 1/d moves x by about 1."""

    name = "gaussian"

    def alternatives(
        self, family: ContinuousFamily, data: Array, m: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        n, d = data.shape
        moves = rng.standard_normal((n, 1, d)) + rng.standard_normal((n, m, d))
        moves = (moves.reshape(-1, d) @ family.shape.root.T).reshape(n, m, d) / np.sqrt(d)
        return data[:, None] + moves, np.zeros((n, m + 1))


class OrnsteinUhlenbeck(ContinuousPerturbation, by_name=True):
    """Both stages run dX = −X/2 dt + dW for the time 1/d.

    That process is reversible for the standard normal law, so the offset is ‖x‖²/2.
    """

    name = "ou"

    def check(self, family: Family) -> None:
        if continuous(family, "this perturbation").support.is_periodic:
            raise Unsupported("the 'ou' perturbation pulls towards a centre, and a circle has none")

    def alternatives(
        self, family: ContinuousFamily, data: Array, m: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        n, d = data.shape
        kept, fresh = np.exp(-0.5 / d), np.sqrt(-np.expm1(-1 / d))
        start = family.shape.standardize(data)[:, None]
        middle = kept * start + fresh * rng.standard_normal((n, 1, d))
        ends = kept * middle + fresh * rng.standard_normal((n, m, d))
        offsets = (np.hstack([start, ends]) ** 2).sum(axis=2) / 2
        return family.shape.place(ends.reshape(-1, d)).reshape(n, m, d), offsets


# A user's diffusion as a perturbation, by the backward Feynman–Kac approximation.


_MIN_STEPS, _MAX_STEPS = 2, 64
# A path this many standard deviations from the data has blown up, and is given up.
_LOST = 1e4


class Diffusion(ContinuousPerturbation):
    """Perturb continuous data by dX = a(X) dt + b(X) dW, in the data's own units.

    Energy discrepancy with a short time approaches score matching. With a long time and a large
    ``m`` it approaches maximum likelihood.

    Parameters
    ----------
    drift : callable or array_like
        a(x): one number, or one for each column.
    scale : callable or array_like
        b(x): one number, one for each column, or an invertible matrix.
    time : float, optional
        How long the diffusion runs. By default it moves the data by about a standard deviation.

    Notes
    -----
    Alternatives run back from the end of the datum's path, by dY = (∇·bb' − a) dt + b dW. Each
    path's offset is the log of its forward density over its backward density. That is the
    Feynman–Kac weight of the Euler scheme itself, so the step size causes no bias.

    Examples
    --------
    ``Diffusion(0, 1, time=t)`` adds Gaussian noise of variance t.

    >>> import numpy as np
    >>> import unnormstat as us
    >>> x = np.random.default_rng(1).normal(size=200)
    >>> model = us.ExponentialFamily(x, lambda x: (x[0], x[0] ** 2), support="real")
    >>> noise = us.perturbations.Diffusion(0, 1, time=2.0)
    >>> result = model.fit("ed", perturbation=noise, mc_tol=0.2, seed=1)
    """

    name = "diffusion"

    def __init__(self, drift: Any, scale: Any, *, time: float | None = None) -> None:
        if time is not None:
            check_positive("time", time)
        self.drift, self.scale = _checked("drift", drift), _checked("scale", scale)
        self.time = time
        self._last: _Scheme | None = None

    def __repr__(self) -> str:
        return f"Diffusion({self.drift!r}, {self.scale!r}, time={self.time!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_last": None}

    def check(self, family: Family) -> None:
        self._last = _Scheme(self, continuous(family, "a diffusion"))

    def _scheme(self, family: Family) -> "_Scheme":
        scheme = self._last
        if scheme is None or scheme.family is not family:
            scheme = self._last = _Scheme(self, continuous(family, "a diffusion"))
        return scheme

    def updates_per_row(self, family: Family, m: int) -> float:
        return super().updates_per_row(family, m) * self._scheme(family).steps

    def _generator(
        self, family: ContinuousFamily, count: int, n_states: int, stream: Array
    ) -> np.random.Generator:
        if self._scheme(family).is_short:
            return _Mirrored(count, n_states, stream)
        return super()._generator(family, count, n_states, stream)

    def alternatives(
        self, family: ContinuousFamily, data: Array, m: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        scheme = self._scheme(family)
        middle, own = scheme.run(data, rng, is_forward=True)
        ends, others = scheme.run(np.repeat(middle, m, axis=0), rng, is_forward=False)
        # Where the datum's own path was lost, it has no rivals and the row says nothing.
        is_lost = own == -np.inf
        offsets = np.column_stack([np.where(is_lost, 0.0, own), others.reshape(-1, m)])
        offsets[is_lost, 1:] = -np.inf
        return ends.reshape(len(data), m, -1), offsets


class _Mirrored(np.random.Generator):
    """Half of each state's rows take the opposite noise of the other half.

    Over a time t, a row's score is of order t and its noise of order √t. The pairs cancel that.
    """

    def __init__(self, count: int, n_states: int, stream: Array) -> None:
        super().__init__(np.random.PCG64(stream))
        self._count, self._n_states = count, n_states

    def standard_normal(self, size: Any) -> Array:  # type: ignore[override]
        width = int(np.prod(size)) // (self._n_states * self._count)
        half = super().standard_normal((self._n_states, math.ceil(self._count / 2), width))
        return np.hstack([half, -half])[:, : self._count].reshape(size)


def _checked(name: str, given: Any) -> Any:
    if callable(given):
        return given
    values = np.array(given)
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise ValueError(f"{name} must be a function of x or finite numbers, not {given!r}.")
    labelled = as_pandas(given)
    is_labelled = isinstance(labelled, pd.Series | pd.DataFrame)
    return labelled.astype(float) if is_labelled else values.astype(float).tolist()


class _Scheme:
    """Euler steps of a diffusion on one family."""

    def __init__(self, diffusion: Diffusion, family: ContinuousFamily) -> None:
        self.family, self._is_scale_constant = family, not callable(diffusion.scale)
        self._drift = coefficient(diffusion.drift, "drift", family)
        self._scale = coefficient(diffusion.scale, "scale", family, matrix=True)

        data, whiten = family.data[:: 1 + len(family.data) // 1000], family.shape.inverse_root
        b = self._scale(data)
        b = b if b.ndim == 3 else b[:, :, None] * np.eye(family.dimension)
        if (np.linalg.slogdet(b)[0] == 0).any():
            raise DataError("The diffusion's scale must be non-zero, or an invertible matrix.")
        spreading = ((whiten @ b) ** 2).sum() / len(data)
        drifting = np.sqrt(((self._drift(data) @ whiten.T) ** 2).sum() / len(data))
        natural = 1 / max(spreading, drifting)
        time = diffusion.time or natural
        steps = np.clip(np.ceil(_MIN_STEPS * time / natural), _MIN_STEPS, _MAX_STEPS)
        self.steps = 1 if self._is_scale_constant and not callable(diffusion.drift) else int(steps)
        self._dt, self.is_short = time / self.steps, time < natural / 4

    def _coefficients(self, x: Array) -> tuple[Array, Array, Array]:
        """The means of a forward and a backward step from x, and the scale of both."""
        drift = self._drift(x) * self._dt
        pull = 0.0 if self._is_scale_constant else divergence(self._scale, self.family, x)
        return x + drift, x - drift + pull * self._dt, self._scale(x) * np.sqrt(self._dt)

    def run(self, x: Array, rng: np.random.Generator, is_forward: bool) -> tuple[Array, Array]:
        """The ends of paths from x, and their offsets: −inf for one that left the support."""
        going, returning = (0, 1) if is_forward else (1, 0)
        shape, here = self.family.shape, self._coefficients(x)
        log_ratio, is_alive = np.zeros(len(x)), np.ones(len(x), bool)
        for _ in range(self.steps):
            noise, b = rng.standard_normal(x.shape), here[2]
            y = here[going] + (b * noise if b.ndim == 2 else np.einsum("nij,nj->ni", b, noise))
            is_near = (np.abs(y - shape.centre) < _LOST * shape.spread).all(axis=1)
            is_alive &= self.family.contains(y) & is_near
            y = np.where(is_alive[:, None], y, x)
            there = self._coefficients(y)
            log_ratio += _log_normal(y - here[going], b)
            log_ratio -= _log_normal(x - there[returning], there[2])
            x, here = y, there
        return x, np.where(is_alive, log_ratio if is_forward else -log_ratio, -np.inf)


def _log_normal(gaps: Array, b: Array) -> Array:
    """The log density of each gap under N(0, bb'), up to a constant."""
    if b.ndim == 2:
        return -((gaps / b) ** 2 / 2 + np.log(np.abs(b))).sum(axis=1)
    standard = np.linalg.solve(b, gaps[:, :, None])
    return -(standard**2).sum(axis=(1, 2)) / 2 - np.linalg.slogdet(b)[1]
