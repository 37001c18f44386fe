"""What every plot shares. matplotlib is imported only here, and only when first plotting."""

import math
from typing import Any


def panels(
    count: int, *, width: float = 2.8, height: float = 2.4, columns: int = 4, share_y: bool = False
) -> tuple[Any, list[Any]]:
    """A figure with ``count`` axes, in rows of at most ``columns``."""
    from matplotlib import pyplot

    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    figure, grid = pyplot.subplots(
        rows,
        columns,
        figsize=(width * columns + 0.6, height * rows + 0.3),
        sharey=share_y,
        squeeze=False,
        layout="constrained",
    )
    for spare in grid.flat[count:]:
        spare.remove()
    for axis in grid.flat[:count]:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, list(grid.flat[:count])


def literal(label: Any) -> str:
    """A user's label as text that matplotlib will not read as mathematics."""
    return str(label).replace("$", r"\$")
