"""What can be asked of a fit afterwards. Each answer is worked out afresh from the estimates."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtrc

from unnormstat.core.arrays import Seed
from unnormstat.core.errors import check_choice, warn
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

    if TYPE_CHECKING:  # ``Results`` has these

        @property
        def llf(self) -> float: ...
        @property
        def llf_mcse(self) -> float: ...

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
        """Compare features of the data with those of ``n`` data sets simulated from the fit.

        Parameters
        ----------
        n : int
        terms : str or terms, optional
            For a network, a formula of further statistics to compare, such as ``"triadcensus"``.
        seed : int or numpy.random.Generator, optional
            One seed gives one result, whatever ``n_jobs`` is.
        n_jobs : int, optional
            The number of threads; by default, the available cores.
        max_time : float, optional
            After this many seconds, warn and report the data sets so far. If there are fewer than
            two, raise ``TimeoutError``.
        progress : bool, optional
            By default a terminal or notebook shows a bar after two seconds.

        Returns
        -------
        GoodnessOfFit
            With a ``table``, ``plot()``, and the ``observed`` and ``simulated`` values.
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
        """Run four chains of ``n`` draws at the estimate, and report how well they mix."""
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
        replicates : int
            The number of data sets. One whose fit fails is counted and left out.
        kind : {"parametric", "rows"}
            Simulate from the fit, which assumes that the model is right; or resample the rows or
            replicates with replacement, in whole clusters if the fit has cluster errors.
        seed : int or numpy.random.Generator, optional
        n_jobs : int, optional
            The number of workers on joblib's active backend; by default, the available cores.

        Returns
        -------
        Bootstrap
            With ``draws``, ``bse``, ``conf_int()`` and a ``table``.
        """
        check_amount("replicates", replicates, least=2, bytes_each=3 * self._record.params.nbytes)
        if kind == "case":
            raise ValueError("kind='case' is for networks of items. Use 'rows' or 'parametric'.")
        check_choice("kind", kind, ("parametric", "rows"))
        return run_bootstrap(self.model, self._record, kind, replicates, Run(seed), n_jobs)

    def entropy(self, *, seed: Seed = None) -> Entropy:
        """The entropy of one observation under the fit, in nats: ``value``, ``se`` and ``mcse``."""
        with Run(seed, progress=None) as run:
            return estimate_entropy(self.model, self._record, run)

    def compare_lr_test(self, restricted: "Analysis") -> tuple[float, float, int]:
        """The likelihood-ratio statistic, p-value and degrees of freedom against a nested fit.

        Both fits must maximise the unpenalised likelihood of the same data.
        """
        _check_comparable(self, restricted)
        # An infinite coefficient was free to be anything, so the test counts it.
        counts = [int(fit.model._parameters.free.sum()) for fit in (self, restricted)]
        df = counts[0] - counts[1]
        if df < 1:
            raise ValueError(
                f"The restricted fit must have fewer parameters, but it has {counts[1]} "
                f"against {counts[0]}. Call this on the larger model."
            )
        statistic = 2 * (self.llf - restricted.llf)
        if np.isnan(statistic):
            raise ValueError("A log-likelihood is unknown: its model has a mode that chains miss.")
        error = 2 * float(np.hypot(self.llf_mcse, restricted.llf_mcse))
        if statistic < -4 * error - 0.05:
            raise ValueError("The restricted model fits better, so it is not nested in this one.")
        low, p, high = chdtrc(df, np.maximum(statistic + 2 * error * np.array([1, 0, -1]), 0))
        if high > 0.001 and high > 1.25 * low:
            warn(
                f"The statistic has a Monte Carlo error of {error:.2g}, so the p-value could be "
                f"anywhere from {low:.2g} to {high:.2g}."
            )
        return max(statistic, 0.0), float(p), df

    def _check_likelihood_ratio(self, what: str, alternative: str) -> None:
        """Refuse a fit whose likelihood ratios are not chi-squared."""
        record, family = self._record, self.model._family
        if family.has_targets:
            raise ValueError(
                f"{what} needs observed data, not target statistics. Use {alternative}."
            )
        is_mle = record.method in ("exact", "mcmcmle") or (
            record.method == "mple" and family.is_independent()
        )
        is_independent = not (record.has_dependent_rows or family.has_sampling_weights)
        if not (is_mle and record.converged and is_independent) or record.settings["ridge"]:
            raise ValueError(
                f"{what} needs converged fits by method='mle', with no ridge, no sampling weights "
                f"and independent observations. Otherwise use {alternative}."
            )
        if record.cov_type == "sandwich":
            warn(f"{what} trusts the model, unlike {alternative} with these sandwich errors.")


def _check_comparable(full: Analysis, restricted: Analysis) -> None:
    if not isinstance(restricted, Analysis):
        raise TypeError(f"restricted must be the result of a fit, not {type(restricted).__name__}.")
    for fit in (full, restricted):
        fit._check_likelihood_ratio("A likelihood-ratio test", "wald_test")
    if not full.model._has_same_data(restricted.model):
        raise ValueError("The two fits must be of the same data, in the same sample space.")
