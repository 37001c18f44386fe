"""A user's own perturbations of binary data, written as plain Python functions.

They see an observation as a 1-D array of 0s and 1s: the items in column order, the sites of a
field row by row, or the free dyads of a network in the row-major order of its adjacency matrix
(the upper triangle, if undirected).
"""

from abc import abstractmethod
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Family, States, Unsupported
from unnormstat.sampling.perturbations.base import Contrasts, Perturbation, binary

_MOST_ENUMERATED = 16
_MOST_REMEMBERED_BYTES = 2**27


class _Own(Perturbation):
    # Only the draws can tell what a user's perturbation leaves unidentified.
    hides_coefficients = True

    def __init__(self, *functions: Callable[..., Any] | None) -> None:
        if not all(function is None or callable(function) for function in functions):
            raise TypeError(f"{type(self).__name__} takes functions.")
        self._remembered: dict[Any, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_remembered": {}}

    def updates_per_row(self, family: Family, m: int) -> float:
        return (m + 1) * max(2.0, binary(family).n_sites / 4)

    @abstractmethod
    def _rows(self, x: Array, count: int, m: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The (count, m, d) alternatives to x, and the (count, m + 1) offsets."""

    def draw(
        self, family: Family, pilot: Array, states: States, count: int, m: int, stream: Array
    ) -> Contrasts:
        family, rng = binary(family), np.random.default_rng(stream)
        vectors = family.vectors(states)
        flips, offsets = np.zeros((len(states), count, m + 1, vectors.shape[1]), bool), []
        for k, x in enumerate(vectors):
            alternatives, own_offsets = self._rows(x, count, m, rng)
            flips[k, :, 1:] = alternatives != x
            offsets.append(own_offsets)
        summaries = family.flipped(states, flips.reshape(len(states), -1, vectors.shape[1]))
        return Contrasts(summaries.reshape(-1, m + 1, summaries.shape[-1]), np.concatenate(offsets))

    def _checked(self, vectors: Any, d: int, source: str) -> Array:
        vectors = np.asarray(vectors)
        if vectors.shape[1:] != (d,) or not len(vectors) or ((vectors != 0) & (vectors != 1)).any():
            raise ValueError(
                f"{source} must give at least one observation, as rows of {d} zeros and ones; "
                f"it gave shape {vectors.shape}."
            )
        return vectors.astype(np.uint8)


class Neighborhood(_Own):
    """Perturb x to a uniformly chosen neighbour y; the alternatives are uniform neighbours of y.

    Parameters
    ----------
    neighbors : callable
        From a 1-D array of 0s and 1s to a 2-D array with a row for each of its neighbours. The
        relation must be symmetric. Neighbourhoods may differ in size.
    """

    name = "Neighborhood"

    def __init__(self, neighbors: Callable[[Array], Any]) -> None:
        super().__init__(neighbors)
        self.neighbors = neighbors

    def _around(self, x: Array, origin: Array | None = None) -> Array:
        """The neighbours of x, among which must be ``origin``, from where x was reached."""
        known = self._remembered.get(key := x.tobytes())
        if known is None:
            found = self._checked(self.neighbors(x.astype(int)), len(x), "neighbors(x)")
            known = found, {row.tobytes() for row in found}
            if len(known[1]) < len(found):
                raise ValueError(f"neighbors({x}) lists a neighbour more than once.")
            if len(self._remembered) * (2 * found.size + 500) > _MOST_REMEMBERED_BYTES:
                self._remembered = {}
            self._remembered[key] = known
        if origin is not None and origin.tobytes() not in known[1]:
            raise ValueError(
                f"A neighbourhood must be symmetric: {x} is a neighbour of {origin}, but not the "
                "other way round."
            )
        return known[0]

    def _rows(self, x: Array, count: int, m: int, rng: np.random.Generator) -> tuple[Array, Array]:
        around_x = self._around(x)
        alternatives, sizes = np.empty((count, m, len(x)), np.uint8), np.empty((count, m + 1))
        sizes[:, 0], picks = len(around_x), rng.integers(len(around_x), size=count)
        for pick in np.unique(picks):
            y, rows = around_x[pick], picks == pick
            around_y = self._around(y, x)
            chosen, size_of = (
                rng.integers(len(around_y), size=(rows.sum(), m)),
                np.ones(len(around_y)),
            )
            for j in set(chosen.flat):
                size_of[j] = len(self._around(around_y[j], y))
            alternatives[rows], sizes[rows, 1:] = around_y[chosen], size_of[chosen]
        return alternatives, -np.log(sizes)


class Deterministic(_Own):
    """Keep only y = ``function(x)``; the alternatives are uniform among all x with that y.

    Parameters
    ----------
    function : callable
        From a 1-D array of 0s and 1s to a number or an array.
    preimage : callable, optional
        ``preimage(y, rng)`` draws uniformly from the observations that map to y, using the numpy
        Generator ``rng``. It is needed beyond 16 sites; up to there they are enumerated.
    """

    name = "Deterministic"

    def __init__(
        self,
        function: Callable[[Array], Any],
        *,
        preimage: Callable[[Any, np.random.Generator], Any] | None = None,
    ) -> None:
        super().__init__(function, preimage)
        self.function, self.preimage = function, preimage

    def check(self, family: Family) -> None:
        super().check(family)
        if self.preimage is None and binary(family).n_sites > _MOST_ENUMERATED:
            raise Unsupported(f"beyond {_MOST_ENUMERATED} sites, Deterministic needs preimage=")

    def _image(self, x: Array) -> tuple[Any, ...]:
        return tuple(np.ravel(self.function(x.astype(int))).tolist())

    def _rows(self, x: Array, count: int, m: int, rng: np.random.Generator) -> tuple[Array, Array]:
        if self.preimage is None:
            alike = self._preimages(len(x))[self._image(x)]
            return alike[rng.integers(len(alike), size=(count, m))], np.zeros((count, m + 1))
        y = self.function(x.astype(int))
        drawn = [self.preimage(y, rng) for _ in range(count * m)]
        alternatives = self._checked(drawn, len(x), "preimage(y, rng)")
        if any(self._image(other) != self._image(x) for other in alternatives[:10]):
            raise ValueError(f"preimage({y}, rng) gave an observation that does not map to {y}.")
        return alternatives.reshape(count, m, -1), np.zeros((count, m + 1))

    def _preimages(self, d: int) -> dict[tuple[Any, ...], Array]:
        if d not in self._remembered:
            groups: dict[tuple[Any, ...], list[Array]] = {}
            for x in np.array(list(product((0, 1), repeat=d)), np.uint8):
                groups.setdefault(self._image(x), []).append(x)
            self._remembered[d] = {image: np.array(alike) for image, alike in groups.items()}
        return self._remembered[d]
