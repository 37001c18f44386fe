"""Classic data sets, ready to model.

They come with the package, so loading one needs no connection. They are not covered by the code's
licence: ``data/README.md`` gives each one's own. If you publish an analysis of one, cite the people
who collected it.
"""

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
    """Load the ties among 16 families of Renaissance Florence.

    Parameters
    ----------
    ties : {"marriage", "business"}, default "marriage"
        The relation.

    Returns
    -------
    networkx.Graph
        Nodes are the families' names, with ``wealth``, ``priorates`` and ``totalties``.

    References
    ----------
    Padgett (1994). Marriage and Elite Structure in Renaissance Florence, 1282-1500.

    Examples
    --------
    >>> import unnormstat as us
    >>> us.datasets.florentine().degree["Medici"]
    6
    """
    check_choice("ties", ties, ("marriage", "business"))
    return _network("florentine", f"flo{ties}")


def sampson(wave: int | None = None) -> nx.DiGraph:
    """Load who liked whom among 18 monks.

    Parameters
    ----------
    wave : {1, 2, 3}, optional
        One of the three times at which they were asked. By default, a tie is a liking at any.

    Returns
    -------
    networkx.DiGraph
        Nodes have ``group``, ``group3``, ``group4`` and ``cloisterville``. As in statnet, the
        single waves put three monks in a fourth ``group``, the Waverers.

    References
    ----------
    Sampson (1968). A Novitiate in a Period of Change. PhD thesis, Cornell University.

    Examples
    --------
    >>> import unnormstat as us
    >>> [us.datasets.sampson(wave).number_of_edges() for wave in (1, 2, 3)]
    [55, 57, 56]
    """
    if wave is None:
        return _network("samplike", "samplike", is_directed=True)
    check_choice("wave", wave, (1, 2, 3))
    return _network("samplk", f"samplk{int(wave)}", is_directed=True)


def kapferer() -> nx.Graph:
    """Load the interactions among 39 workers in a tailor shop.

    Returns
    -------
    networkx.Graph
        A node for each worker.

    References
    ----------
    Kapferer (1972). Strategy and Transaction in an African Factory. Manchester University Press.

    Examples
    --------
    >>> import unnormstat as us
    >>> us.datasets.kapferer().number_of_edges()
    158
    """
    return _network("kapferer", "kapferer")


def karate() -> nx.Graph:
    """Load the friendships among 34 members of a karate club, which then split in two.

    Returns
    -------
    networkx.Graph
        Nodes are numbered from 0, and have the ``club`` that they joined.

    References
    ----------
    Zachary (1977). Journal of Anthropological Research 33, 452-473.

    Examples
    --------
    >>> import unnormstat as us
    >>> us.datasets.karate().nodes[0]["club"]
    'Mr. Hi'
    """
    return _network("karate", "karate")


def zach() -> nx.Graph:
    """Load the karate club as a valued network.

    Returns
    -------
    networkx.Graph
        Ties have the number of ``contexts`` in which the pair met. Nodes have ``club``, ``role``,
        ``faction``, and ``faction.id`` from -2 to 2.

    References
    ----------
    Zachary (1977). Journal of Anthropological Research 33, 452-473.

    Examples
    --------
    >>> import unnormstat as us
    >>> max(count for _, _, count in us.datasets.zach().edges(data="contexts"))
    7
    """
    return _network("zach", "zach")


def davis() -> nx.Graph:
    """Load which of 18 women went to which of 14 events.

    Returns
    -------
    networkx.Graph
        A two-mode network. The node attribute ``bipartite`` is 0 for a woman and 1 for an event.
        A model of it is two-mode unless ``bipartite=False``.

    References
    ----------
    Davis, Gardner and Gardner (1941). Deep South. University of Chicago Press.

    Examples
    --------
    >>> import unnormstat as us
    >>> us.ERGM(us.datasets.davis(), "edges", bipartite="bipartite").statistics().to_dict()
    {'edges': 89.0}
    """
    graph = _network("davis", "davis")
    graph.graph["two_mode"] = "bipartite"
    return graph


def heather(step: int = 1) -> Array:
    """Load a map of where heather grows on a plot in Sweden.

    At full resolution the field is above the critical point, where only the likelihood methods
    behave. With ``step=4`` every estimator does.

    Parameters
    ----------
    step : int, default 1
        Keep every ``step``-th pixel each way, of 200 × 100.

    Returns
    -------
    numpy.ndarray
        1 for heather and 0 for none.

    References
    ----------
    Diggle (1981). Biometrics 37, 531-539.

    Examples
    --------
    >>> import unnormstat as us
    >>> us.datasets.heather(step=4).shape
    (50, 25)
    """
    check_count("step", step)
    return np.loadtxt(_path("heather.csv"), delimiter=",", dtype=int)[::step, ::step].copy()


def vegetation() -> Array:
    """Load a strip of a vegetation map of the Kagwene Gorilla Sanctuary, Cameroon.

    The field is above the critical point, where only the likelihood methods behave. It was
    collected by the Wildlife Conservation Society Takamanda-Mone Landscape Project, which asks to
    be acknowledged in any use.

    Returns
    -------
    numpy.ndarray
        ``"disturbed"`` forest, ``"grassland"`` or ``"primary"`` forest at each site.

    References
    ----------
    Funwi-Gabga and Mateu (2012). Stochastic Environmental Research and Risk Assessment 26, 793-811.

    Examples
    --------
    >>> import unnormstat as us
    >>> us.datasets.vegetation().shape
    (7, 60)
    """
    codes = np.loadtxt(_path("vegetation.csv"), delimiter=",", dtype=int)
    return np.array(["disturbed", "grassland", "primary"])[codes]


def discoveries() -> pd.Series:
    """Load the number of great inventions and discoveries in each year from 1860 to 1959.

    Returns
    -------
    pandas.Series
        The counts, by year.

    References
    ----------
    The World Almanac and Book of Facts, 1975 edition, 315-318.

    Examples
    --------
    >>> import unnormstat as us
    >>> print(us.datasets.discoveries().mean())
    3.1
    """
    return pd.read_csv(_path("discoveries.csv"))["count"].set_axis(pd.RangeIndex(1860, 1960))


def neuroticism() -> pd.DataFrame:
    """Load the answers of 2,800 people to five personality items.

    Returns
    -------
    pandas.DataFrame
        The items ``N1`` to ``N5``, from 1 (very inaccurate) to 6 (very accurate). 119 answers are
        missing.

    References
    ----------
    Revelle, Wilt and Rosenthal (2010). In Handbook of Individual Differences in Cognition.
    Springer.

    Examples
    --------
    >>> import unnormstat as us
    >>> us.datasets.neuroticism().shape
    (2800, 5)
    """
    return pd.read_csv(_path("neuroticism.csv"), dtype="Int64")


def lsat() -> pd.DataFrame:
    """Load the answers of 1,000 people to five items of the Law School Admission Test.

    Returns
    -------
    pandas.DataFrame
        The items ``Q1`` to ``Q5``, with 1 for right and 0 for wrong.

    References
    ----------
    Bock and Lieberman (1970). Psychometrika 35, 179-197.

    Examples
    --------
    >>> import unnormstat as us
    >>> us.datasets.lsat().sum().tolist()
    [924, 709, 553, 763, 870]
    """
    return pd.read_csv(_path("lsat.csv"))


def house_votes() -> pd.DataFrame:
    """Load 16 votes of the 435 members of the US House of Representatives in 1984.

    Returns
    -------
    pandas.DataFrame
        1 for yea, 0 for nay and NaN for neither. The column ``republican`` is a label, not a vote.

    References
    ----------
    Congressional Quarterly Almanac XL (1985).

    Examples
    --------
    >>> import unnormstat as us
    >>> us.datasets.house_votes().shape
    (435, 17)
    """
    return pd.read_csv(_path("house_votes.csv"))
