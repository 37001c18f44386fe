"""Products of dyad-independent terms, as in ``nodematch('a'):absdiff('b')``."""

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.language.arguments import check_width
from unnormstat.ergm.terms.base import Dyadic
from unnormstat.ergm.terms.bound import BoundTerm


def _side_by_side(terms: list[BoundTerm]) -> Dyadic:
    blocks = [t.block for t in terms if isinstance(t.block, Dyadic) and not t.is_offset.any()]
    if len(blocks) < len(terms):
        raise FormulaError(
            "Only dyad-independent terms can interact, and offset() goes around the whole product."
        )
    if any(np.any(block.empty) for block in blocks):
        raise FormulaError("Put the product inside the operator, or write this term as an edgecov.")
    return Dyadic(
        [name for block in blocks for name in block.names],
        lambda i, j: np.column_stack([block.values(i, j) for block in blocks]).astype(float),
        list({id(x): x for block in blocks for x in block.attributes}.values()),
    )


def interaction(left: list[BoundTerm], right: list[BoundTerm]) -> Dyadic:
    """The product of each statistic on the left with each on the right; the left varies faster."""
    a, b = _side_by_side(left), _side_by_side(right)
    width = len(a.names) * len(b.names)
    check_width(width)

    def values(i: Array, j: Array) -> Array:
        return (a.values(i, j)[:, None, :] * b.values(i, j)[:, :, None]).reshape(len(i), width)

    names = [f"{first}:{second}" for second in b.names for first in a.names]
    return Dyadic(names, values, [*a.attributes, *b.attributes])
