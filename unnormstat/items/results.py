"""The results of a fit to items, which can also be read as a network."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import networkx as nx
import pandas as pd
from scipy.sparse import block_diag, eye_array

from unnormstat.core.arrays import Seed
from unnormstat.core.errors import check_choice, check_positive
from unnormstat.core.limits import check_amount
from unnormstat.core.run import Run
from unnormstat.items.network import Centrality, ItemModel, ItemNetwork
from unnormstat.items.plots import plot_network
from unnormstat.items.spread import NetworkBootstrap
from unnormstat.items.stability import run_case_dropping
from unnormstat.results import Results

if TYPE_CHECKING:
    from unnormstat.items.model import PairwiseIsing


class NetworkResults(Results):
    """The ``Results`` of a model of items, which can also be read as a network."""

    model: ItemModel

    @property
    def _network(self) -> ItemNetwork:
        return self.model._network(self.record.params)

    def _coded_like(self, other: Any) -> Self:
        """The same fit, with couplings that compare with those of another of its kind."""
        return self

    def couplings(self) -> pd.DataFrame:
        """Arrange the couplings J as a symmetric matrix.

        Returns
        -------
        pandas.DataFrame
            A row and a column for each item, with 0 on the diagonal and for pairs that do not
            interact. Between nominal items an entry is a size, with no sign.

        Examples
        --------
        >>> import unnormstat as us
        >>> us.PairwiseIsing(us.datasets.lsat()[["Q1", "Q2", "Q3"]]).fit().couplings().round(2)
              Q1    Q2    Q3
        Q1  0.00  0.48  0.70
        Q2  0.48  0.00  0.48
        Q3  0.70  0.48  0.00
        """
        return self._network.matrix()

    def centrality(self) -> Centrality:
        """Measure how central each item is in the network of couplings.

        Returns
        -------
        Centrality
            A DataFrame with a row for each item, and a ``plot()``. ``strength`` is the sum of the
            item's absolute couplings, and ``expected_influence`` their signed sum. ``closeness``
            and ``betweenness`` are networkx's, with one over a coupling's size as its length.

        See Also
        --------
        bootstrap : With ``kind="case"``, whether the data are enough to rank the items.

        References
        ----------
        Opsahl, Agneessens and Skvoretz (2010). Node centrality in weighted networks: generalizing
        degree and shortest paths. Social Networks 32, 245-251.

        Examples
        --------
        >>> import unnormstat as us
        >>> us.PairwiseIsing(us.datasets.lsat()).fit().centrality()["strength"].round(1).to_dict()
        {'Q1': 1.5, 'Q2': 1.6, 'Q3': 1.8, 'Q4': 1.5, 'Q5': 1.3}
        """
        return Centrality(self._network.centrality())

    def plot(
        self,
        *,
        pos: Any = None,
        ax: Any = None,
        groups: Any = None,
        labels: Any = None,
        minimum: float = 0.0,
    ) -> Any:
        """Draw the network of couplings, blue if positive and red if negative.

        Parameters
        ----------
        pos : {"circle", "spring"}, mapping or list of Results, optional
            The layout: a circle by default; springs, which pull coupled items together; or a point
            for each item. Give several fits' plots the same list of fits, and they share one
            spring layout and one scale of widths.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default, in a new figure.
        groups : mapping, Series or list, optional
            Each item's group, or each group's items. They are shown by colour.
        labels : mapping, Series or list, optional
            The text to show in place of an item's name.
        minimum : float, default 0.0
            Couplings smaller in size than this are not drawn.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that holds the network.

        Examples
        --------
        >>> import unnormstat as us
        >>> figure = us.PairwiseIsing(us.datasets.lsat()).fit().plot(pos="spring", minimum=0.2)
        """
        check_positive("minimum", minimum, or_zero=True)
        peers = []
        if isinstance(pos, list | tuple | NetworkResults):
            fits = [pos] if isinstance(pos, NetworkResults) else pos
            if not all(isinstance(fit, NetworkResults) for fit in fits):
                raise TypeError("A list in pos must hold fits. For points, pass {item: (x, y)}.")
            peers, pos = [fit._network for fit in fits], "spring"
        return plot_network(
            self._network, pos, ax, groups=groups, labels=labels, minimum=minimum, peers=peers
        )

    def bootstrap(
        self,
        replicates: int = 200,
        *,
        kind: str = "parametric",
        seed: Seed = None,
        n_jobs: int | None = None,
    ) -> Any:
        """Refit other data sets by the same method, to see how the network varies.

        Parameters
        ----------
        replicates : int, default 200
            The number of data sets, in all. Use 1,000 or more for a paper.
        kind : {"parametric", "rows", "case"}, default "parametric"
            Simulate from the fit; resample the rows with replacement; or drop from 5% to 75% of
            them. A fit with cluster errors has whole clusters resampled or dropped.
        seed : int or numpy.random.Generator, optional
            Makes the bootstrap reproducible.
        n_jobs : int, optional
            The number of workers on joblib's active backend; by default, the available cores.

        Returns
        -------
        NetworkBootstrap or CaseStability
            Both have ``draws``, a ``table`` and a ``plot()``. The first adds ``bse``,
            ``conf_int()``, ``centrality()`` and ``differences()``. The second, for ``"case"``, has
            the stability ``coefficient`` of the couplings and of each centrality.

        Raises
        ------
        EstimationError
            If too few replicates can be fitted.
        ValueError
            If the fit has ``"hac"`` errors; or, for ``"parametric"``, clusters or sampling weights.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.PairwiseIsing(us.datasets.lsat()).fit()
        >>> result.bootstrap(20, kind="rows", seed=1, n_jobs=1).draws.shape
        (20, 15)
        """
        check_choice("kind", kind, ("parametric", "rows", "case"))
        if kind == "case":
            check_amount(
                "replicates", replicates, least=2, bytes_each=3 * self.record.params.nbytes
            )
            return run_case_dropping(self.model, self.record, replicates, Run(seed), n_jobs)
        found = super().bootstrap(replicates, kind=kind, seed=seed, n_jobs=n_jobs)
        return NetworkBootstrap(found, self.model, self.record)


class PairResults(NetworkResults):
    """The ``Results`` of a ``PairwiseIsing`` fit, which can also be read as a network.

    ``predict`` gives each cell's probability of being on, given the other observed cells of its
    row. So a model fitted with a column of labels is a classifier.
    """

    model: "PairwiseIsing"

    def to_networkx(self) -> nx.Graph:
        """Convert the network of couplings to a graph.

        Returns
        -------
        networkx.Graph
            The items, each with its ``h``, and an edge for each nonzero coupling. An edge has J as
            its ``weight`` and, if the fit has standard errors, ``bse`` and ``pvalue``.

        Examples
        --------
        >>> import unnormstat as us
        >>> graph = us.PairwiseIsing(us.datasets.lsat()).fit().to_networkx()
        >>> round(graph.edges["Q1", "Q2"]["weight"], 2)
        0.46
        """
        pairs, items = self.model._family.pairs, self.model._coding.columns.tolist()
        table = pd.DataFrame({"weight": self.params})
        if self.record.covariance is not None:
            table = table.assign(bse=self.bse, pvalue=self.pvalues)
        rows = table.to_dict("records")
        graph = nx.Graph(coding=pairs.coding)
        graph.add_nodes_from((item, {"h": rows[k]["weight"]}) for k, item in enumerate(items))
        edges = zip(pairs.first, pairs.second, rows[len(items) : pairs.width], strict=True)
        graph.add_edges_from((items[a], items[b], row) for a, b, row in edges if row["weight"])
        return graph

    def _coded_like(self, other: Any) -> Self:
        coding = other.model._family.pairs.coding
        return self if coding == self.model._family.pairs.coding else self.with_coding(coding)

    def with_coding(self, coding: str) -> Self:
        """Express the same fit in another coding of the items.

        The estimates and their covariance are converted exactly. So is ``ridge``, whose meaning
        depends on the coding. The Monte Carlo errors of h become upper bounds.

        Parameters
        ----------
        coding : {"01", "pm1"}
            Whether the parameters take x in {0, 1} or in {-1, +1}.

        Returns
        -------
        PairResults
            A new result; this one stays as it is.

        Examples
        --------
        A coupling of ±1 spins is a quarter as large.

        >>> import unnormstat as us
        >>> result = us.PairwiseIsing(us.datasets.lsat()).fit()
        >>> ratios = result.with_coding("pm1").params / result.params
        >>> print(ratios["J[Q1,Q2]"].round(2))
        0.25
        """
        check_choice("coding", coding, ("01", "pm1"))
        record, names = self.record, self.model.param_names
        pairs = self.model._family.pairs
        linear = pairs.conversion(coding)
        # The effects of covariates change as a field does without its couplings.
        effects = float(linear[0, 0]) * eye_array(len(names) - pairs.width)
        coupling_scale, linear = float(linear[-1, -1]), block_diag([linear, effects], "csr")
        history, settings = record.history.copy(), dict(record.settings)
        iterates = (linear @ history[names].to_numpy().T).T
        history = pd.concat(
            [history.drop(columns=names), pd.DataFrame(iterates, history.index, names)], axis=1
        )
        if settings["ridge"] and len(pairs.first):
            settings["ridge"] /= coupling_scale**2
        covariance = None if record.covariance is None else linear @ (linear @ record.covariance).T
        converted = replace(
            record,
            params=linear @ record.params,
            covariance=covariance,
            mcse=abs(linear) @ record.mcse,
            history=history,
            settings=settings,
        )
        return type(self)(self.model._with_coding(coding), converted)
