"""What can be asked of a fit afterwards. Each answer is worked out afresh from the estimates."""

from typing import Any

from unnormstat.core.arrays import Seed
from unnormstat.core.errors import check_choice
from unnormstat.core.limits import check_amount
from unnormstat.core.run import Run
from unnormstat.results.checks.bootstrap import Bootstrap, run_bootstrap
from unnormstat.results.checks.diagnostics import Diagnostics, run_diagnostics
from unnormstat.results.checks.entropy import Entropy, estimate_entropy
from unnormstat.results.checks.gof import GoodnessOfFit, run_gof
from unnormstat.results.protocol import FittedModel
from unnormstat.results.record import Record
from unnormstat.sampling.chains import N_CHAINS

# Roughly what gof keeps of each simulated data set, besides its statistics.
_FEATURE_BYTES = 20_000


class Analysis:
    """The methods of ``Results`` that simulate from the fitted model."""

    model: FittedModel
    _record: Record

    def gof(
        self,
        n: int = 200,
        *,
        terms: Any = None,
        seed: Seed = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
        progress: bool | None = None,
    ) -> GoodnessOfFit:
        """Compare features of the data with those of data sets simulated from the fit.

        Beside the model's own statistics, the features are ones that it was not asked to match:
        degrees, shared partners and distances for a network; agreement by distance and the sizes
        of clusters for a field; and counts within a row, such as total scores, for items.

        Parameters
        ----------
        n : int, default 200
            The number of simulated data sets, each as large as the data.
        terms : str or terms, optional
            For a network, a formula of further statistics to compare, such as ``"triadcensus"``.
        seed : int or numpy.random.Generator, optional
            One seed gives one result, whatever ``n_jobs`` is.
        n_jobs : int, optional
            The number of threads; by default, the available cores.
        max_time : float, optional
            After this many seconds, warn and report the data sets so far.
        progress : bool, optional
            By default a terminal or notebook shows a bar after two seconds.

        Returns
        -------
        GoodnessOfFit
            With a ``table``, ``plot()``, and the ``observed`` and ``simulated`` values.

        Raises
        ------
        TimeoutError
            If ``max_time`` passes before there are two data sets.
        ValueError
            If the fit has sampling weights or target statistics.

        References
        ----------
        Hunter, Goodreau and Handcock (2008). Goodness of fit of social network models. Journal of
        the American Statistical Association 103, 248-258.

        Examples
        --------
        Independent ties give the karate club far too few triangles.

        >>> import unnormstat as us
        >>> check = us.ERGM(us.datasets.karate(), "edges").fit().gof(50, terms="triangle", seed=1)
        >>> triangles = check.table.loc["Further statistics", "triangle"]
        >>> print(triangles["observed"], triangles["mean"] < 20)
        45.0 True
        """
        check_amount("n", n, least=2, bytes_each=_FEATURE_BYTES + 3 * self._record.params.nbytes)
        run = Run(seed, n_jobs, max_time, progress)
        monitor = None if terms is None else self._monitor(terms)
        with run:
            return run_gof(self.model, self._record.params, n, run, monitor)

    def _monitor(self, terms: Any) -> FittedModel | None:
        """A model whose statistics are ``terms``, or None if they add nothing."""
        return self.model._monitor(terms)

    def diagnostics(self, n: int = 500, *, seed: Seed = None) -> Diagnostics:
        """Run four new chains at the estimate, and report how well they mix.

        They start at the data, so this works for any method and for a loaded result.

        Parameters
        ----------
        n : int, default 500
            The number of draws in each chain, at least 20.
        seed : int or numpy.random.Generator, optional
            Makes the chains reproducible.

        Returns
        -------
        Diagnostics
            With a ``table``, ``plot()`` and ``to_arviz()``.

        References
        ----------
        Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and
        localization: an improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16,
        667-718.

        Examples
        --------
        >>> import unnormstat as us
        >>> table = us.ERGM(us.datasets.karate(), "edges").fit().diagnostics(seed=1).table
        >>> bool(table.loc["edges", "r_hat"] < 1.05)
        True
        """
        check_amount("n", n, least=20, bytes_each=3 * N_CHAINS * self._record.params.nbytes)
        with Run(seed, progress=None) as run:
            return run_diagnostics(self.model, self._record.params, n, run)

    def bootstrap(
        self,
        replicates: int = 200,
        *,
        kind: str = "parametric",
        seed: Seed = None,
        n_jobs: int | None = None,
    ) -> Bootstrap:
        """Refit other data sets by the same method, to see how the estimates vary.

        Parameters
        ----------
        replicates : int, default 200
            The number of data sets. One whose fit fails is counted, with a warning, and left out.
        kind : {"parametric", "rows"}, default "parametric"
            Simulate from the fit, which assumes that the model is right; or resample the rows or
            replicates with replacement, in whole clusters if the fit has cluster errors.
        seed : int or numpy.random.Generator, optional
            Makes the bootstrap reproducible.
        n_jobs : int, optional
            The number of workers on joblib's active backend; by default, the available cores.

        Returns
        -------
        Bootstrap
            With ``draws``, ``bse``, ``conf_int()`` and a ``table``.

        Raises
        ------
        EstimationError
            If fewer than two replicates can be fitted.
        ValueError
            If ``kind`` does not suit the fit: ``"rows"`` needs replicates, ``"parametric"``
            needs independent ones without sampling weights, and neither follows ``"hac"``.

        References
        ----------
        Davison and Hinkley (1997). Bootstrap Methods and Their Application. Cambridge University
        Press.

        Examples
        --------
        >>> import unnormstat as us
        >>> result = us.ERGM(us.datasets.karate(), "edges").fit()
        >>> result.bootstrap(20, seed=1, n_jobs=1).draws.shape
        (20, 1)
        """
        check_amount("replicates", replicates, least=2, bytes_each=3 * self._record.params.nbytes)
        if kind == "case":
            raise ValueError("kind='case' is for networks of items. Use 'rows' or 'parametric'.")
        check_choice("kind", kind, ("parametric", "rows"))
        return run_bootstrap(self.model, self._record, kind, replicates, Run(seed), n_jobs)

    def entropy(self, *, seed: Seed = None) -> Entropy:
        """Compute the entropy of one observation under the fit, in nats.

        It is not corrected for its bias, about −p/2N for p parameters and N observations.

        Parameters
        ----------
        seed : int or numpy.random.Generator, optional
            Makes a simulated value reproducible. The value is exact where that is cheap.

        Returns
        -------
        Entropy
            With ``value``, its standard error ``se``, and its Monte Carlo error ``mcse``.

        Examples
        --------
        >>> import unnormstat as us
        >>> entropy = us.PairwiseIsing(us.datasets.lsat()).fit().entropy()
        >>> print(f"{entropy.value:.2f} ± {entropy.se:.2f}")
        2.46 ± 0.04
        """
        with Run(seed, progress=None) as run:
            return estimate_entropy(self.model, self._record, run)
