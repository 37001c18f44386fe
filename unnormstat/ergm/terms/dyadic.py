"""Dyad-independent terms: the number of ties, node attributes and dyad covariates."""

from typing import Any

import numpy as np

from unnormstat.ergm.arguments import flag, number, r_text
from unnormstat.ergm.attributes import categorical, dyad_covariate, numeric
from unnormstat.ergm.network import Network
from unnormstat.ergm.terms.base import Dyadic, term


@term()
def edges(network: Network) -> Dyadic:
    """The number of ties."""
    return Dyadic(["edges"], lambda i, j: np.ones(len(i)))


@term("nodemain")
def nodecov(network: Network, attr: Any) -> Dyadic:
    """The sum over ties of a numeric attribute at both ends."""
    name, x = numeric(network, attr)
    return Dyadic([f"nodecov.{name}"], lambda i, j: x[i] + x[j], [x])


@term()
def absdiff(network: Network, attr: Any, pow: float = 1) -> Dyadic:
    """The sum over ties of the absolute difference in a numeric attribute, to a power."""
    (name, x), power = numeric(network, attr), number("pow", pow, least=0)
    label = f"absdiff{'' if power == 1 else r_text(power)}.{name}"
    return Dyadic([label], lambda i, j: np.abs(x[i] - x[j]) ** power, [x])


@term()
def nodefactor(network: Network, attr: Any, *, levels: Any = -1) -> Dyadic:
    """For each level of an attribute but the first, the number of tie ends at that level."""
    factor = categorical(network, attr, levels)
    if factor.left_out:
        network.notes.append(f"Reference level of {factor.name}: {', '.join(factor.left_out)}.")
    names = [f"nodefactor.{factor.name}.{level}" for level in factor.levels]
    return Dyadic(
        names, lambda i, j: 1.0 * factor.indicators(i) + factor.indicators(j), [factor.codes]
    )


@term("match")
def nodematch(network: Network, attr: Any, diff: bool = False, *, levels: Any = None) -> Dyadic:
    """The number of ties within a level of an attribute; with ``diff``, for each level."""
    factor = categorical(network, attr, levels)
    name, x = f"nodematch.{factor.name}", factor.codes
    if flag("diff", diff):
        names = [f"{name}.{level}" for level in factor.levels]
        return Dyadic(names, lambda i, j: factor.indicators(i) & factor.indicators(j), [x])
    return Dyadic([name], lambda i, j: (x[i] == x[j]) & (x[i] >= 0), [x])


@term()
def edgecov(network: Network, x: Any) -> Dyadic:
    """The sum over ties of a dyad covariate: a labelled matrix, or the ties of another graph."""
    name, matrix = dyad_covariate(network, x)
    return Dyadic([f"edgecov.{name}"], lambda i, j: matrix[i, j], [np.arange(network.n)])
