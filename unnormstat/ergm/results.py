"""What a fitted ERGM adds to ``Results``."""

from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import check_count
from unnormstat.core.run import Run
from unnormstat.ergm.codings import CountCoding
from unnormstat.ergm.family import GraphFamily
from unnormstat.ergm.post.gof import NetworkResiduals
from unnormstat.ergm.post.margins import tie_margins
from unnormstat.ergm.post.prediction import ROC
from unnormstat.ergm.spec import NetworkCoding, require_observed
from unnormstat.postfit.margins import MarginalEffects
from unnormstat.postfit.wald import wald_of
from unnormstat.results import Results
from unnormstat.spec import Spec


class ERGMResults(Results):
    """The ``Results`` of an ``ERGM`` or a ``TERGM``.

    ``predict`` gives a labelled matrix of tie probabilities, each given all the other observed
    dyads. Where a constraint fixes the number of ties the others would settle the matter, so
    there it gives the share of simulated networks that have the tie. With ``response`` it
    gives each dyad's expected count.
    """

    spec: Spec[Any, NetworkCoding[Any]]

    def _require_ties(self, what: str) -> None:
        if isinstance(self.spec.coding, CountCoding):
            raise NotImplementedError(f"{what} is for binary ties. For counts, use predict().")

    def odds_ratios(self, *, alpha: float = 0.05) -> pd.DataFrame:
        """Compute exp(coefficient), with its Wald interval.

        This is the factor by which one more unit of a statistic multiplies the odds of a tie,
        given the rest of the network. A decay is no coefficient, so it has no row.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have level 1 − ``alpha``.

        Returns
        -------
        pandas.DataFrame
            The ``odds ratio`` of each coefficient, and its ``lower`` and ``upper`` end.

        Examples
        --------
        >>> import unnormstat as us
        >>> us.ERGM(us.datasets.karate(), "edges + nodematch('club')").fit().odds_ratios().round(2)
                        odds ratio  lower  upper
        edges                 0.04   0.02   0.07
        nodematch.club        8.26   4.26  16.02
        """
        self._require_ties("odds_ratios()")
        intervals = self.conf_int(alpha)
        table = pd.DataFrame(
            {"odds ratio": self.params, "lower": intervals[0], "upper": intervals[1]}
        )
        with np.errstate(over="ignore"):
            return table[~self.spec.parameters.is_shape].apply(np.exp)

    def get_margeff(self) -> MarginalEffects:
        """Compute average marginal effects on a tie's probability, given the rest of the network.

        Each is a coefficient times the mean of p(1 − p) over the observed dyads: the slope of a
        tie's probability in that term's change statistic. Unlike coefficients, these compare
        between models. ``edges``, decays, offsets and infinite coefficients have none.

        Returns
        -------
        MarginalEffects
            With ``margeff``, ``margeff_se`` by the delta method, ``pvalues``, ``conf_int()`` and
            ``summary_frame()``, as in statsmodels.

        Raises
        ------
        ValueError
            If degrees or the number of ties are constrained, or ``edges`` is the only term.

        References
        ----------
        Duxbury (2023). The problem of scaling in exponential random graph models. Sociological
        Methods & Research 52(2).

        Examples
        --------
        >>> import unnormstat as us
        >>> fit = us.ERGM(us.datasets.karate(), "edges + nodematch('club')").fit()
        >>> fit.get_margeff().margeff.round(2).to_dict()
        {'nodematch.club': 0.23}
        """
        self._require_ties("get_margeff()")
        return tie_margins(self.spec, self.record, wald_of(self.spec, self.record))

    def roc(self, data: Any = None, *, seed: Seed = None) -> ROC:
        """Measure how well ``predict`` ranks the ties above the non-ties.

        The dyads of all the networks are pooled. Those that are unobserved, or fixed by a
        constraint, are left out. With dependent terms each dyad is predicted given the rest of its
        own network, which is easier than a forecast of them all.

        Parameters
        ----------
        data : optional
            Held-out networks, as for ``predict``. The default is the fitted data.
        seed : int or numpy.random.Generator, optional
            Makes simulated predictions reproducible.

        Returns
        -------
        ROC
            With ``auc``, ``average_precision``, the ``curve`` and ``plot()``.

        Raises
        ------
        ValueError
            If the data have no ties or no non-ties, or there are only target statistics.

        Examples
        --------
        >>> import unnormstat as us
        >>> waves = [us.datasets.sampson(k) for k in (1, 2, 3)]
        >>> fit = us.TERGM(waves[:2], "Form(~edges) + Persist(~edges)").fit()
        >>> print(f"{fit.roc(waves[1:]).auc:.2f}")
        0.82
        """
        self._require_ties("roc()")
        spec: Spec[GraphFamily, Any] = (
            self.spec if data is None else self.spec.coding.bind(self.spec, data)
        )
        require_observed(spec, "roc")
        chances, sites = (
            spec.coding.chances(spec, self.record.params, seed),
            spec.family.all_sites(),
        )
        is_seen = ~np.isin(sites, spec.coding.unobserved(spec))
        if np.isnan(chances[is_seen]).any():
            raise ValueError(
                "roc needs predictions of the observed dyads, and this model has none where others "
                "are unobserved. Pass networks that were observed in full."
            )
        return ROC(chances[is_seen], np.isin(sites[is_seen], spec.family.data[0]))

    def gof_by_network(
        self, n: int = 200, *, terms: Any = None, seed: Seed = None
    ) -> NetworkResiduals:
        """Compare each network of a list, or each transition of a series, with simulations.

        The fit matches the statistics only in total, so this shows the networks that differ.

        Parameters
        ----------
        n : int, default 200
            The number of simulations.
        terms : str or terms, optional
            Statistics to compare in place of the model's own.
        seed : int or numpy.random.Generator, optional
            Makes the simulations reproducible.

        Returns
        -------
        NetworkResiduals
            With a ``table``, Pearson ``residuals`` by network and statistic, and ``plot()``.

        Raises
        ------
        ValueError
            If the fit is to target statistics.

        Examples
        --------
        >>> import unnormstat as us
        >>> waves = [us.datasets.sampson(k) for k in (1, 2, 3)]
        >>> fit = us.TERGM(waves, "Form(~edges) + Persist(~edges)").fit()
        >>> fit.gof_by_network(50, seed=1).residuals.shape
        (2, 2)
        """
        check_count("n", n, least=2)
        spec, params = self.spec, self.record.params
        require_observed(spec, "gof_by_network")
        eta, seen, simulated = spec.natural(params), [], list[Array]()
        with Run(seed, progress=None) as run:
            for own, count in spec.coding.shares(spec, params, n, run):
                measured = own if terms is None else own.coding.monitor(own, terms)
                parts = measured.coding.by_network(measured, own.family)
                seen.append(parts.observed(eta, count, run))
                simulated += islice(parts.simulated(eta, count, run), count)
        observed, draws = np.mean(seen, axis=0), np.array(simulated)
        parameters = measured.parameters
        names = parameters.names
        if terms is not None and not parameters.is_identity:
            names = measured.statistic_names
        elif not parameters.is_identity:
            # A curved term is shown by the sums of its counts that the fit matches.
            theta = np.nan_to_num(params, posinf=0, neginf=0)[parameters.free]
            observed, draws = parameters.vjp(theta, observed), parameters.vjp(theta, draws)
            names = parameters.free_names
        return NetworkResiduals(observed, draws, spec.coding.network_index, names)
