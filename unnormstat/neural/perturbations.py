"""The core's perturbations, on tensors.

Each takes a datum x_0 to y by q, and draws alternatives x_1, ..., x_m from y by r. Candidate j is
then the datum with odds exp(−U(x_j) + o_j), where the offset o_j is log q(y|x_j) − log r(x_j|y).
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, softplus

from unnormstat.core.arrays import Array
from unnormstat.core.errors import check_choice
from unnormstat.core.frames import in_order_of
from unnormstat.neural.tensors import Energy, Random, energies, energies_and_slopes
from unnormstat.perturbations import Bernoulli, Diffusion

#: From (energy, x, m, random) to the log odds by row and candidate, with the datum first.
Contrast: TypeAlias = Callable[[Energy, Tensor, int, Random], Tensor]
Choice: TypeAlias = str | Bernoulli | Diffusion

_WINDOW = 4


def _flip(x: Tensor, flips: Tensor) -> Tensor:
    return (x - flips.to(x.dtype)).abs()


def _candidates(x: Tensor, alternatives: Tensor) -> Tensor:
    return torch.cat([x[:, None], alternatives], dim=1)


def _there_and_back(x: Tensor, flips: Tensor) -> Tensor:
    """The candidates, if each differs by its own ``flips`` from y."""
    return _flip(x[:, None], flips != flips[:, :1])


def bernoulli(
    energy: Energy, x: Tensor, m: int, random: Random, rate: float | None = None
) -> Tensor:
    """Flip each site independently; by default, about one in all."""
    n, d = x.shape
    flips = random.uniform(n, m + 1, d) < (rate or -math.expm1(-1 / d))
    return -energies(energy, _there_and_back(x, flips))


def grid(energy: Energy, x: Tensor, m: int, random: Random) -> Tensor:
    """Flip one site."""
    n, d = x.shape
    return -energies(energy, _there_and_back(x, one_hot(random.below(d, n, m + 1), d)))


def pool(energy: Energy, x: Tensor, m: int, random: Random) -> Tensor:
    """Keep only the sum of a few random sites, and let all fillings with that sum compete."""
    n, d = x.shape
    size = min(_WINDOW, d)
    # Only an even number of flips can keep the sum. The first pattern has none.
    patterns = random.tensor([p for p in product((0, 1), repeat=size) if sum(p) % 2 == 0])
    windows = one_hot(random.uniform(n, d).topk(size).indices, d).to(x.dtype)
    candidates = _flip(x[:, None], patterns @ windows)
    competes = candidates.sum(2) == x.sum(1, keepdim=True)
    return torch.where(competes, -energies(energy, candidates), -math.inf)


def gradient_informed(
    energy: Energy, x: Tensor, m: int, random: Random, *, flips_one: bool
) -> Tensor:
    """Favour the flips that ∇U expects to lower U. Both stages use the same q.

    The weights are held fixed within q, so no gradient passes through the offsets.
    """
    n, d = x.shape

    def evaluate(states: Tensor) -> tuple[Tensor, Tensor]:
        """U, and the log weight of flipping each site."""
        values, slopes = energies_and_slopes(energy, states)
        half_gains = (2 * states - 1) * slopes / 2
        # A slope that is not finite must reach the loss, which reports it, and not the sampler.
        half_gains = half_gains.nan_to_num(0.0, 0.0, 0.0)
        return values, half_gains.log_softmax(-1) if flips_one else half_gains - math.log(d - 1)

    def draw(logits: Tensor, count: int) -> Tensor:
        if flips_one:
            return one_hot(random.choice(logits, count), d)
        return random.uniform(n, count, d) < logits.sigmoid()[:, None]

    def log_q(logits: Tensor, flips: Tensor) -> Tensor:
        chosen = (logits * flips).sum(-1)
        return chosen if flips_one else chosen - softplus(logits).sum(-1)

    y = _flip(x, draw(evaluate(x)[1], 1)[:, 0])
    from_y = evaluate(y)[1]
    candidates = _candidates(x, _flip(y[:, None], draw(from_y, m)))
    values, from_candidates = evaluate(candidates)
    flips = candidates != y[:, None]
    return -values + log_q(from_candidates, flips) - log_q(from_y[:, None], flips)


def gaussian(
    energy: Energy, x: Tensor, m: int, random: Random, root: Array | None = None
) -> Tensor:
    """Add normal noise in both stages; by default, with variance 1/d in each column.

    ``root`` has the columns' standard deviations, or is a matrix root of the covariance.
    """
    n, d = x.shape
    moves = random.normal(n, 1, d) + random.normal(n, m, d)
    if root is None:
        moves = moves / math.sqrt(d)
    else:
        moves = moves @ random.tensor(root).T if root.ndim == 2 else moves * random.tensor(root)
    return -energies(energy, _candidates(x, x[:, None] + moves))


def ornstein_uhlenbeck(energy: Energy, x: Tensor, m: int, random: Random) -> Tensor:
    """Both stages run dX = −X/2 dt + dW for the time 1/d.

    That process is reversible for the standard normal law, so the offset is ‖x‖²/2.
    """
    n, d = x.shape
    kept, fresh = math.exp(-0.5 / d), math.sqrt(-math.expm1(-1 / d))
    y = kept * x[:, None] + fresh * random.normal(n, 1, d)
    candidates = _candidates(x, kept * y + fresh * random.normal(n, m, d))
    return -energies(energy, candidates) + candidates.square().sum(2) / 2


BY_SUPPORT: dict[str, dict[str, Contrast]] = {
    "binary": {
        "bernoulli": bernoulli,
        "grid": grid,
        "pool": pool,
        "grad_grid": partial(gradient_informed, flips_one=True),
        "grad_bernoulli": partial(gradient_informed, flips_one=False),
    },
    "real": {"gaussian": gaussian, "ou": ornstein_uhlenbeck},
}


def find_contrast(choice: Choice, columns: Sequence[Any]) -> tuple[Contrast, str]:
    """The perturbation that the user chose, and the support that it is for."""
    if isinstance(choice, Bernoulli):
        return partial(bernoulli, rate=choice.rate), "binary"
    if isinstance(choice, Diffusion):
        return partial(gaussian, root=_root_of(choice, list(columns))), "real"
    if not isinstance(choice, str):
        raise TypeError(
            "For a neural energy, perturbation must be a name, a Bernoulli or a Diffusion, not "
            f"{type(choice).__name__}."
        )
    check_choice("perturbation", choice, [*BY_SUPPORT["binary"], *BY_SUPPORT["real"]])
    support = "binary" if choice in BY_SUPPORT["binary"] else "real"
    if support == "binary" and len(columns) == 1 and choice != "bernoulli":
        raise ValueError(f"perturbation={choice!r} needs two columns or more. Use 'bernoulli'.")
    return BY_SUPPORT[support][choice], support


def _root_of(diffusion: Diffusion, columns: list[Any]) -> Array:
    """A root of the covariance of the noise that a diffusion adds."""
    drift, time, d = diffusion.drift, diffusion.time, len(columns)
    if callable(drift) or callable(diffusion.scale) or np.any(drift) or time is None:
        raise ValueError(
            "A neural energy takes only a diffusion with no drift, a constant scale and a given "
            "time, such as Diffusion(0, 1, time=0.25). For a pull to the centre, use 'ou'."
        )
    scale = np.asarray(in_order_of(columns, diffusion.scale, "The diffusion's scale"))
    is_diagonal = scale.shape in ((), (d,)) and scale.all()
    if not (is_diagonal or (scale.shape == (d, d) and np.linalg.slogdet(scale).sign != 0)):
        raise ValueError(
            f"The diffusion's scale must be one nonzero number, {d} of them, or an invertible "
            f"{d} × {d} matrix."
        )
    return math.sqrt(time) * scale
