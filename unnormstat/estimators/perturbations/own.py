"""A user's own perturbations of discrete data, written as plain Python functions."""

from abc import abstractmethod
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.family import Family, States, Unsupported
from unnormstat.estimators.perturbations.base import Contrasts, Perturbation, discrete
from unnormstat.mcmc.discrete.primitives import UNBOUNDED

# As many states as this many binary sites have.
_MAX_ENUMERATED = 16
_MAX_REMEMBERED_BYTES = 2**27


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
        return (m + 1) * max(2.0, discrete(family).n_sites / 4)

    @abstractmethod
    def _rows(
        self, x: Array, levels: Array, count: int, m: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """The (count, m, d) alternatives to x, and the (count, m + 1) offsets.

        ``levels`` is the number of values of each site.
        """

    def draw(
        self, family: Family, initial: Array, states: States, count: int, m: int, stream: Array
    ) -> Contrasts:
        family, rng = discrete(family), np.random.default_rng(stream)
        vectors, levels = family.vectors(states), family.levels_at(family.all_sites())
        signed = np.int8 if UNBOUNDED < family.n_levels <= 128 else np.int64
        shifts, offsets = np.zeros((len(states), count, m + 1, len(levels)), signed), []
        for k, x in enumerate(vectors):
            alternatives, own_offsets = self._rows(x, levels, count, m, rng)
            shifts[k, :, 1:] = alternatives.astype(signed) - x.astype(signed)
            offsets.append(own_offsets)
        summaries = family.shifted(states, shifts.reshape(len(states), -1, len(levels)))
        return Contrasts(summaries.reshape(-1, m + 1, summaries.shape[-1]), np.concatenate(offsets))

    def _checked(self, vectors: Any, x: Array, levels: Array, source: str) -> Array:
        """The user's observations, in the type of x."""
        vectors, limits = np.asarray(vectors), np.where(levels == UNBOUNDED, np.inf, levels)
        is_table = vectors.shape[1:] == x.shape and len(vectors) and vectors.dtype.kind in "biuf"
        if not (is_table and ((vectors >= 0) & (vectors < limits) & (vectors % 1 == 0)).all()):
            values = "zeros and ones" if (levels == 2).all() else "counts or positions of levels"
            raise ValueError(
                f"{source} must give at least one observation, as rows of {len(x)} {values}; "
                f"it gave shape {vectors.shape}."
            )
        return vectors.astype(x.dtype)


class Neighborhood(_Own):
    """Perturb x to a uniformly chosen neighbour y; the alternatives are uniform neighbours of y.

    Parameters
    ----------
    neighbors : callable
        From an observation to a 2-D array with a row for each of its neighbours. The relation must
        be symmetric. Neighbourhoods may differ in size.

    Notes
    -----
    The function runs as plain Python, so it suits small observations. It sees one as a 1-D array
    of 0s and 1s: the items in order, a field's sites row by row, or a network's free dyads in the
    row-major order of its adjacency matrix (the upper triangle, if undirected). A site with more
    levels holds its level's position from 0.

    Examples
    --------
    An observation's neighbours are itself, and those that differ from it in one item.

    >>> import numpy as np
    >>> import unnormstat as us
    >>> def near(x):
    ...     return np.vstack([x, x ^ np.eye(len(x), dtype=int)])
    >>> model = us.PairwiseIsing(us.datasets.lsat()[["Q2", "Q3"]])
    >>> one_step = us.perturbations.Neighborhood(near)
    >>> result = model.fit("ed", perturbation=one_step, mc_tol=0.2, seed=1)
    """

    name = "Neighborhood"

    def __init__(self, neighbors: Callable[[Array], Any]) -> None:
        super().__init__(neighbors)
        self.neighbors = neighbors

    def _around(self, x: Array, levels: Array, origin: Array | None = None) -> Array:
        """The neighbours of x, among which must be ``origin``, from where x was reached."""
        known = self._remembered.get(key := x.tobytes())
        if known is None:
            found = self._checked(self.neighbors(x.astype(int)), x, levels, "neighbors(x)")
            known = found, {row.tobytes() for row in found}
            if len(known[1]) < len(found):
                raise ValueError(f"neighbors({x}) lists a neighbour more than once.")
            if len(self._remembered) * (2 * found.nbytes + 500) > _MAX_REMEMBERED_BYTES:
                self._remembered = {}
            self._remembered[key] = known
        if origin is not None and origin.tobytes() not in known[1]:
            raise ValueError(
                f"A neighbourhood must be symmetric: {x} is a neighbour of {origin}, but not the "
                "other way round."
            )
        return known[0]

    def _rows(
        self, x: Array, levels: Array, count: int, m: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        around_x = self._around(x, levels)
        alternatives, sizes = np.empty((count, m, len(x)), x.dtype), np.empty((count, m + 1))
        sizes[:, 0], picks = len(around_x), rng.integers(len(around_x), size=count)
        for pick in np.unique(picks):
            y, rows = around_x[pick], picks == pick
            around_y = self._around(y, levels, x)
            chosen, size_of = (
                rng.integers(len(around_y), size=(rows.sum(), m)),
                np.ones(len(around_y)),
            )
            for j in set(chosen.flat):
                size_of[j] = len(self._around(around_y[j], levels, y))
            alternatives[rows], sizes[rows, 1:] = around_y[chosen], size_of[chosen]
        return alternatives, -np.log(sizes)


class Deterministic(_Own):
    """Keep only y = ``function(x)``; the alternatives are uniform among all x with that y.

    Whatever y determines is alike in all the candidates, so its coefficient cannot be estimated.
    The fit names any such.

    Parameters
    ----------
    function : callable
        From an observation, as ``Neighborhood`` describes it, to a number or an array.
    preimage : callable, optional
        ``preimage(y, rng)`` draws uniformly from the observations that map to y, using the numpy
        Generator ``rng``. It is needed for counts, and beyond the 2¹⁶ states of 16 binary sites;
        up to there they are enumerated.

    Examples
    --------
    Keep only whether the number of right answers is odd.

    >>> import unnormstat as us
    >>> parity = us.perturbations.Deterministic(lambda x: x.sum() % 2)
    >>> model = us.PairwiseIsing(us.datasets.lsat())
    >>> result = model.fit("ed", perturbation=parity, mc_tol=0.2, seed=1)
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
        if self.preimage is not None:
            return
        if discrete(family).n_levels == UNBOUNDED:
            raise Unsupported("for counts, Deterministic needs preimage=")
        most = int(_MAX_ENUMERATED / np.log2(discrete(family).n_levels))
        if discrete(family).n_sites > most:
            raise Unsupported(f"beyond {most} sites, Deterministic needs preimage=")

    def _image(self, x: Array) -> tuple[Any, ...]:
        return tuple(np.ravel(self.function(x.astype(int))).tolist())

    def _rows(
        self, x: Array, levels: Array, count: int, m: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        if self.preimage is None:
            alike = self._preimages(tuple(levels))[self._image(x)]
            return alike[rng.integers(len(alike), size=(count, m))], np.zeros((count, m + 1))
        y = self.function(x.astype(int))
        drawn = [self.preimage(y, rng) for _ in range(count * m)]
        alternatives = self._checked(drawn, x, levels, "preimage(y, rng)")
        if any(self._image(other) != self._image(x) for other in alternatives[:10]):
            raise ValueError(f"preimage({y}, rng) gave an observation that does not map to {y}.")
        return alternatives.reshape(count, m, -1), np.zeros((count, m + 1))

    def _preimages(self, levels: tuple[int, ...]) -> dict[tuple[Any, ...], Array]:
        if levels not in self._remembered:
            groups: dict[tuple[Any, ...], list[Array]] = {}
            for x in np.array(list(product(*map(range, levels)))):
                groups.setdefault(self._image(x), []).append(x)
            self._remembered[levels] = {image: np.array(alike) for image, alike in groups.items()}
        return self._remembered[levels]
