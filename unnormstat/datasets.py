"""Classic data sets, ready to model. ``data/README.md`` gives each one's credit and licence."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import check_choice, check_count

__all__ = [
    "davis",
    "discoveries",
    "florentine",
    "heather",
    "house_votes",
    "kapferer",
    "karate",
    "lsat",
    "neuroticism",
    "sampson",
    "vegetation",
    "zach",
]


def _path(name: str) -> Path:
    # A wheel has the files inside the package; a checkout has them beside it.
    installed = Path(__file__).parent / "data"
    return (installed if installed.is_dir() else Path(__file__).parents[1] / "data") / name


def _network(nodes: str, edges: str, *, is_directed: bool = False) -> nx.Graph:
    table = pd.read_csv(_path(f"{nodes}.nodes.csv"), index_col="id", keep_default_na=False)
    labels = table.pop("name").tolist() if "name" in table else table.index.tolist()
    graph = nx.DiGraph() if is_directed else nx.Graph()
    graph.add_nodes_from(zip(labels, table.set_axis(labels).to_dict("index").values(), strict=True))
    ties = pd.read_csv(_path(f"{edges}.edges.csv"))
    for tie in ties.to_dict("records"):
        graph.add_edge(labels[tie.pop("source")], labels[tie.pop("target")], **tie)
    return graph


def florentine(ties: str = "marriage") -> nx.Graph:
    """``"marriage"`` or ``"business"`` ties among 16 Florentine families (Padgett 1994).

    Nodes have ``wealth``, ``priorates`` and ``totalties``.
    """
    check_choice("ties", ties, ("marriage", "business"))
    return _network("florentine", f"flo{ties}")


def sampson(wave: int | None = None) -> nx.DiGraph:
    """Who liked whom among 18 monks (Sampson 1968), at ``wave`` 1, 2 or 3, or at any of them.

    Nodes have ``group``, ``group3``, ``group4`` and ``cloisterville``. As in statnet, the
    single waves put three monks in a fourth ``group``, the Waverers.
    """
    if wave is None:
        return _network("samplike", "samplike", is_directed=True)
    check_choice("wave", wave, (1, 2, 3))
    return _network("samplk", f"samplk{int(wave)}", is_directed=True)


def kapferer() -> nx.Graph:
    """Interactions among 39 workers in a tailor shop (Kapferer 1972)."""
    return _network("kapferer", "kapferer")


def karate() -> nx.Graph:
    """Friendships among 34 members of a karate club (Zachary 1977). Nodes have ``club``."""
    return _network("karate", "karate")


def zach() -> nx.Graph:
    """The karate club, with the number of ``contexts`` in which each pair met (Zachary 1977).

    Nodes have ``club``, ``role``, ``faction``, and ``faction.id`` from -2 to 2.
    """
    return _network("zach", "zach")


def davis() -> nx.Graph:
    """Which of 18 women went to which of 14 events (Davis, Gardner and Gardner 1941).

    ``bipartite`` is 0 for a woman and 1 for an event.
    """
    return _network("davis", "davis")


def heather(step: int = 1) -> Array:
    """Heather (1) or none (0) on a 200 × 100 grid (Diggle 1981), keeping every ``step``-th pixel.

    At full resolution the field is above the critical point, where only the likelihood methods
    behave. With ``step=4`` every estimator does.
    """
    check_count("step", step)
    return np.loadtxt(_path("heather.csv"), delimiter=",", dtype=int)[::step, ::step].copy()


def vegetation() -> Array:
    """``"disturbed"``, ``"grassland"`` or ``"primary"`` forest on a 7 × 60 strip of a map.

    The map is of the Kagwene Gorilla Sanctuary, Cameroon (Funwi-Gabga and Mateu 2012). The field
    is above the critical point, where only the likelihood methods behave.
    """
    codes = np.loadtxt(_path("vegetation.csv"), delimiter=",", dtype=int)
    return np.array(["disturbed", "grassland", "primary"])[codes]


def discoveries() -> pd.Series:
    """The number of great inventions and discoveries in each year from 1860 to 1959."""
    return pd.read_csv(_path("discoveries.csv"))["count"].set_axis(pd.RangeIndex(1860, 1960))


def neuroticism() -> pd.DataFrame:
    """Answers of 2,800 people to five personality items (Revelle, Wilt and Rosenthal 2010).

    They run from 1 (very inaccurate) to 6 (very accurate), and 119 are missing.
    """
    return pd.read_csv(_path("neuroticism.csv"), dtype="Int64")


def lsat() -> pd.DataFrame:
    """Right (1) and wrong (0) answers of 1,000 people to five items (Bock and Lieberman 1970)."""
    return pd.read_csv(_path("lsat.csv"))


def house_votes() -> pd.DataFrame:
    """16 votes of 435 US representatives in 1984, with NaN for neither yea (1) nor nay (0).

    The column ``republican`` is a label, not a vote.
    """
    return pd.read_csv(_path("house_votes.csv"))
