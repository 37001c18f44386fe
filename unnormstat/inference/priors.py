"""Priors on the free parameters, from scipy.stats distributions."""

from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import suggestion
from unnormstat.core.frames import named_values
from unnormstat.core.parameters import Parameters

_DEFAULT_SPREAD = 10.0
_SHAPE_SPREAD = 2.0
_SAMPLES = 2000


class Prior:
    """The user's distributions, each with the positions in θ that it covers.

    Whatever they leave out gets the weak default, once ``complete`` knows the scale of θ.
    """

    def __init__(self, given: Any, parameters: Parameters) -> None:
        self._parameters, self._size = parameters, len(parameters.free_names)
        self._parts: list[tuple[Any, list[int]]] = []
        self._is_joint = hasattr(given, "logpdf") and _sample(given).ndim == 2
        self.labels = [""] * self._size
        if self._is_joint:
            if (width := _sample(given).shape[1]) != self._size:
                raise ValueError(
                    f"The prior has {width} dimensions, but {self._size} parameters are free."
                )
            self._add(given, list(range(self._size)))
            return
        each = _by_position(given, parameters.free_names)
        for law in {id(law): law for law in each if law is not None}.values():
            if not hasattr(law, "logpdf") or _sample(law).ndim != 1:
                raise TypeError(
                    "A prior must be a continuous scipy.stats distribution of one number, such "
                    f"as scipy.stats.norm(0, 2), not {law!r}."
                )
            self._add(law, [k for k, other in enumerate(each) if other is law])

    def _add(self, law: Any, positions: list[int]) -> None:
        self._parts.append((law, positions))
        for k in positions:
            self.labels[k] = _label(law)

    def complete(self, estimate: Array, error: Array) -> None:
        """Give the default to the rest: normal, and wide whatever the statistics' units."""
        from scipy import stats

        is_left = np.array(self.labels) == ""
        is_shape = self._parameters.is_shape[self._parameters.free]
        lower = self._parameters.lower[self._parameters.free]
        for least in np.unique(lower[is_left & is_shape]):
            shapes = np.flatnonzero(is_left & is_shape & (lower == least))
            self._add(stats.halfnorm(least, _SHAPE_SPREAD), shapes.tolist())
        rest = np.flatnonzero(is_left & ~is_shape)
        # A power of ten, so that the prior hardly depends on the data or the seed.
        sizes = np.maximum(np.maximum(np.abs(estimate), error)[rest], 1.0)
        spreads = _DEFAULT_SPREAD * 10.0 ** np.round(np.log10(sizes))
        for spread in np.unique(spreads):
            self._add(stats.norm(0, spread), rest[spreads == spread].tolist())

    def log_density(self, thetas: Array) -> Array:
        """For each row of ``thetas``."""
        with np.errstate(all="ignore"):
            values = [law.logpdf(thetas[:, k]).reshape(len(thetas), -1) for law, k in self._parts]
        return np.hstack(values).sum(axis=1)

    def samples(self) -> Array:
        """Rows of θ, from which to judge where the prior lies."""
        out = np.empty((_SAMPLES, self._size))
        for law, positions in self._parts:
            out[:, positions] = _sample(law).reshape(_SAMPLES, -1)
        return out


def _by_position(given: Any, names: list[str]) -> list[Any]:
    if (named := named_values(given, "prior")) is not None:
        if unknown := [name for name in named if name not in names]:
            hint = suggestion(unknown[0], names)
            raise ValueError(f"prior: {unknown[0]!r} is no free parameter. {hint}")
        return [named.get(name) for name in names]
    if not isinstance(given, list | tuple):
        return [given] * len(names)
    if len(given) != len(names):
        raise ValueError(f"prior lists {len(given)} distributions for {len(names)} parameters.")
    return list(given)


def _sample(law: Any) -> Array:
    rng = np.random.default_rng(0)
    try:
        if hasattr(law, "rvs"):
            return np.asarray(law.rvs(size=_SAMPLES, random_state=rng))
        return np.asarray(law.sample(_SAMPLES, rng=rng))
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            f"The prior {_label(law)} cannot be sampled ({error}). Give a distribution with its "
            "arguments, such as scipy.stats.norm(0, 2), or a list with one for each parameter."
        ) from None


def _label(law: Any) -> str:
    if not hasattr(law, "dist"):
        return str(law) if hasattr(law, "sample") else type(law).__name__.removesuffix("_frozen")
    arguments = [f"{value:g}" if isinstance(value, float) else str(value) for value in law.args]
    arguments += [f"{name}={value}" for name, value in law.kwds.items()]
    return f"{law.dist.name}({', '.join(arguments)})"
