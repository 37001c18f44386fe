"""A dyad's site number holds its two nodes. An undirected dyad has the lower node first."""

from typing import Any

import numpy as np

from unnormstat._jit.decorators import inlined


@inlined
def site_of(tail: Any, head: Any) -> Any:
    """For two nodes, or two arrays of them."""
    return (np.int64(tail) << 32) | head


@inlined
def nodes_of(site: Any) -> tuple[Any, Any]:
    return site >> 32, site & 0xFFFFFFFF
