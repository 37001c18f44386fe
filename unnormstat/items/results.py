"""The results of a fit to items, which can also be read as a network."""

import copy
from dataclasses import replace
from typing import Any, NoReturn, Self

import networkx as nx
import numpy as np
import pandas as pd
from statsmodels.iolib.summary import Summary

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import EstimationError, check_choice, check_positive
from unnormstat.core.limits import check_amount
from unnormstat.core.run import Run
from unnormstat.items.coding import ItemSpec
from unnormstat.items.kernels.binary import BinaryLayout
from unnormstat.items.network import Centrality, ItemNetwork, plot_network
from unnormstat.items.scales import ScaleCoding
from unnormstat.items.stability import NetworkBootstrap, run_case_dropping, run_reselection
from unnormstat.postfit.summary import FitSummary, number
from unnormstat.results import Results

_THRESHOLDS = {
    "nodewise": "Each h is its regression's intercept. To simulate, fit with thresholds='means'.",
    "means": "Each h was refitted so that the model has the items' means.",
}
_IMPUTED = "Each regression uses the rows that have its own answer, with the others imputed."


class ItemResults(Results):
    """The ``Results`` of a ``PairwiseIsing`` or ``PairwisePotts`` fit, which is also a network.

    ``predict`` gives each cell's probability of being on, or of each level, given the other
    observed cells of its row. So a model fitted with a column of labels is a classifier. Between
    nominal items, unless both are binary, an edge has a size but no sign: twice the Frobenius norm
    of their double-centred couplings.
    """

    spec: ItemSpec

    @property
    def _estimates(self) -> Array:
        if np.isnan(self.record.params[self.spec.family.dependent]).any():
            raise EstimationError(" ".join(["The fit has no network.", *self.record.warnings]))
        return self.record.params

    @property
    def _network(self) -> ItemNetwork:
        return self.spec.coding.network(self.spec, self._estimates)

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

    def centrality(self, *, groups: Any = None) -> Centrality:
        """Measure how central each item is in the network of couplings.

        Parameters
        ----------
        groups : mapping, Series or list, optional
            Each item's group, or each group's items, as for ``plot``. This adds ``bridge_strength``
            and ``bridge_expected_influence``, which count only couplings to other groups.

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

        Jones, Ma and McNally (2021). Bridge centrality: a network approach to understanding
        comorbidity. Multivariate Behavioral Research 56, 353-367.

        Examples
        --------
        >>> import unnormstat as us
        >>> us.PairwiseIsing(us.datasets.lsat()).fit().centrality()["strength"].round(1).to_dict()
        {'Q1': 1.5, 'Q2': 1.6, 'Q3': 1.8, 'Q4': 1.5, 'Q5': 1.3}
        """
        return Centrality(self._network.grouped(groups).centrality())

    def predictability(self, *, seed: Seed = None) -> pd.DataFrame:
        """Measure how well each item is predicted by the others, and by any covariates.

        It is judged on the fitted rows that have the item's answer, with their weights.

        Parameters
        ----------
        seed : int or numpy.random.Generator, optional
            For rows with so many missing answers that ``predict`` simulates them.

        Returns
        -------
        pandas.DataFrame
            By item: the ``accuracy`` of its likeliest value given the rest of the row; the
            ``baseline``, which is its commonest value's share; and ``normalized``, which is
            (accuracy − baseline) / (1 − baseline).

        References
        ----------
        Haslbeck and Waldorp (2018). How well do network models predict observations? On the
        importance of predictability in network models. Behavior Research Methods 50, 853-861.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.PairwiseIsing(us.datasets.lsat()).fit()
        >>> list(result.predictability().columns)
        ['accuracy', 'baseline', 'normalized']
        """
        plain, coding = self.spec.family.plain, self.spec.coding
        likeliest = coding.chances(self.spec, self._estimates, seed).argmax(axis=2)
        counts = np.tensordot(plain.weights, plain.indicators, 1)
        accuracy = plain.weights @ ((likeliest == plain.data) & plain.is_seen) / counts.sum(axis=1)
        baseline = counts.max(axis=1) / counts.sum(axis=1)
        normalized = (accuracy - baseline) / (1 - baseline)
        columns = {"accuracy": accuracy, "baseline": baseline, "normalized": normalized}
        return pd.DataFrame(columns, coding.table.columns)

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
        if isinstance(pos, list | tuple | ItemResults):
            fits = [pos] if isinstance(pos, ItemResults) else pos
            if not all(isinstance(fit, ItemResults) for fit in fits):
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
        groups: Any = None,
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
        groups : mapping, Series or list, optional
            The items' groups, as for ``centrality``, to follow the bridge centralities too.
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
        network = self._network.grouped(groups)
        if kind == "case":
            check_amount(
                "replicates", replicates, least=2, bytes_each=3 * self.record.params.nbytes
            )
            return run_case_dropping(self.spec, self.record, network, replicates, Run(seed), n_jobs)
        found = super().bootstrap(replicates, kind=kind, seed=seed, n_jobs=n_jobs)
        return NetworkBootstrap(found, self.spec, self.record, network)

    def to_networkx(self) -> nx.Graph:
        """Convert the network of couplings to a graph.

        Returns
        -------
        networkx.Graph
            The items, each with its ``h``: by level, for ``PairwisePotts``. Each two that interact
            have an edge with a ``weight``, and for ``PairwisePotts`` whether that is ``signed``. If
            it is a single parameter of a fit with standard errors, it has ``bse`` and ``pvalue``.

        Examples
        --------
        >>> import unnormstat as us
        >>> graph = us.PairwiseIsing(us.datasets.lsat()).fit().to_networkx()
        >>> round(graph.edges["Q1", "Q2"]["weight"], 2)
        0.46
        """
        network, layout, table = self._network, self.spec.family.layout, self.spec.coding.table
        thresholds, items = iter(self.record.params.tolist()), network.items.tolist()
        graph = nx.Graph(coding=layout.coding) if isinstance(layout, BinaryLayout) else nx.Graph()
        if has_levels := isinstance(table, ScaleCoding):
            for item, scale in table.by_item():
                own = [0.0, *(next(thresholds) for _ in scale.levels[1:])]
                graph.add_node(item, h=dict(zip(scale.levels, own, strict=True)))
        else:
            graph.add_nodes_from((item, {"h": next(thresholds)}) for item in items)
        errors = {}
        if self.record.covariance is not None:
            errors = {"bse": self.bse.tolist(), "pvalue": self.pvalues.tolist()}
        is_signed = np.broadcast_to(network.is_signed, network.weights.shape)
        features = np.searchsorted(layout.owner, [network.first, network.second])
        for k in np.flatnonzero(network.weights):
            facts = {"weight": float(network.weights[k])}
            if has_levels:
                facts["signed"] = bool(is_signed[k])
            if is_signed[k]:
                place = layout.product[tuple(features[:, k])]
                facts |= {name: values[place] for name, values in errors.items()}
            graph.add_edge(items[network.first[k]], items[network.second[k]], **facts)
        return graph

    def with_coding(self, coding: str) -> Self:
        """Express the same fit in another coding of binary items.

        The estimates and their covariance are converted exactly. So is ``ridge``, whose meaning
        depends on the coding. The Monte Carlo errors of h become upper bounds.

        Parameters
        ----------
        coding : {"01", "pm1"}
            Whether the parameters take x in {0, 1} or in {-1, +1}.

        Returns
        -------
        ItemResults
            A new result; this one stays as it is.

        Raises
        ------
        ValueError
            For a fit of ``PairwisePotts``, which has one coding.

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
        record, names, family = self.record, self.spec.parameters.names, self.spec.family
        if not isinstance(layout := family.layout, BinaryLayout):
            raise ValueError("PairwisePotts has one coding. with_coding is for PairwiseIsing.")
        linear = layout.conversion(coding, len(names) - layout.width)
        history, settings = record.history.copy(), dict(record.settings)
        iterates = (linear @ history[names].to_numpy().T).T
        history = pd.concat(
            [history.drop(columns=names), pd.DataFrame(iterates, history.index, names)], axis=1
        )
        settings["ridge"] /= float(linear[0, 0]) ** 4
        covariance = None if record.covariance is None else linear @ (linear @ record.covariance).T
        converted = replace(
            record,
            params=linear @ record.params,
            covariance=covariance,
            mcse=abs(linear) @ record.mcse,
            history=history,
            settings=settings,
        )
        model = copy.copy(self.model)
        model.spec = replace(self.spec, family=family.with_layout(layout.in_coding(coding)))
        return type(self)(model, converted)


class SparseResults(ItemResults):
    """A sparse network, as ``fit_regularized`` returns it.

    It also has the methods of ``ItemResults``, such as ``to_networkx``. But selected and
    shrunken estimates have no standard errors, so ``bse`` is NaN and tests are refused.
    """

    @property
    def df_model(self) -> int:
        """The number of fields and nonzero couplings."""
        params, family = self.record.params, self.spec.family
        return int(np.count_nonzero(~family.dependent | (params != 0)))

    def summary(self, *, alpha: float = 0.05) -> Summary:
        """Tabulate the fields and the nonzero couplings, and say how they were selected.

        Parameters
        ----------
        alpha : float, default 0.05
            It has no effect, as there are no intervals.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            It prints as text, shows as HTML in a notebook, and has ``as_latex()``.

        Examples
        --------
        >>> import unnormstat as us
        >>> text = us.PairwiseIsing(us.datasets.lsat()).fit_regularized().summary().as_text()
        """
        settings, family = self.record.settings, self.spec.family
        shown = self.params[~family.dependent | (self.record.params != 0)]
        facts = [
            [f"{label}:", str(fact), "", ""]
            for label, fact in self.spec.coding.describe(self.spec).items()
        ]
        title = f"{self.spec.coding.kind}: {self.record.title}"
        warnings = [f"Warning: {warning}" for warning in self.record.warnings]
        if np.isnan(couplings := self.record.params[family.dependent]).any():
            return FitSummary(title, facts, [["", "coef"], ["all", number(np.nan)]], warnings)
        rows = [["", "coef"], *([name, number(value)] for name, value in shown.items())]
        which = "both are" if settings["rule"] == "and" else "either is"
        notes = [
            *warnings,
            f"{np.count_nonzero(couplings)} of {len(couplings)} couplings are nonzero, by "
            f"the extended BIC with gamma={settings['gamma']:g}. A coupling is the mean of two "
            f"slopes, kept if {which} nonzero (the {settings['rule'].upper()} rule). There are no "
            "standard errors; bootstrap() shows how stable the edges are.",
            *([_IMPUTED] if family.unobserved else []),
            _THRESHOLDS[self.record.details.get("Thresholds", "nodewise")],
            *(self.record.described(self.spec).notes or []),
        ]
        return FitSummary(title, facts, rows, notes)

    def bootstrap(
        self,
        replicates: int = 200,
        *,
        kind: str = "rows",
        groups: Any = None,
        seed: Seed = None,
        n_jobs: int | None = None,
    ) -> Any:
        """Repeat the whole selection on other samples of the rows, to see how stable it is.

        An item that has one of its answers less than twice in a replicate has no edges there.

        Parameters
        ----------
        replicates : int, default 200
            The number of samples, in all. Use 1,000 or more for a paper.
        kind : {"rows", "case"}, default "rows"
            Resample the rows with replacement, or drop from 5% to 75% of them.
        groups : mapping, Series or list, optional
            The items' groups, as for ``centrality``, to follow the bridge centralities too.
        seed : int or numpy.random.Generator, optional
            Makes the bootstrap reproducible.
        n_jobs : int, optional
            The number of workers on joblib's active backend; by default, the available cores.

        Returns
        -------
        EdgeStability or CaseStability
            Both have ``draws``, a ``table`` and a ``plot()``. The first adds ``centrality()`` and
            ``differences()``; its ranges are those of a shrunken estimate, and are not confidence
            intervals. The second has each measure's stability ``coefficient``.

        Raises
        ------
        EstimationError
            If no replicate can be fitted.

        Examples
        --------
        >>> import unnormstat as us
        >>> sparse = us.PairwiseIsing(us.datasets.lsat()).fit_regularized()
        >>> list(sparse.bootstrap(10, seed=1, n_jobs=1).table.columns)
        ['estimate', 'selected', 'mean', '2.5%', '97.5%']
        """
        check_choice("kind", kind, ("rows", "case"))
        if kind == "case":
            return super().bootstrap(replicates, kind=kind, groups=groups, seed=seed, n_jobs=n_jobs)
        check_amount("replicates", replicates, least=2, bytes_each=3 * self.record.params.nbytes)
        network = self._network.grouped(groups)
        return run_reselection(self.spec, self.record, network, replicates, Run(seed), n_jobs)

    def _refuse_inference(self, *_: Any, **__: Any) -> NoReturn:
        """Not available: the eLasso maximises no likelihood."""
        raise NotImplementedError(
            "The eLasso's estimates are selected and shrunken, so this does not apply to them. "
            "Use bootstrap() for the stability of the edges, or the model's fit() for tests."
        )

    compare_lr_test = diagnostics = _refuse_inference
