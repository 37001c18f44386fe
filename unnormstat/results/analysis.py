"""What can be asked of a fit afterwards. Each answer is worked out afresh from the estimates."""

from typing import Any

import numpy as np
from scipy.special import chdtrc

from unnormstat.core.arrays import Seed
from unnormstat.core.errors import check_count, warn
from unnormstat.core.run import Run
from unnormstat.results.checks.bootstrap import Bootstrap, run_bootstrap
from unnormstat.results.checks.diagnostics import Diagnostics, run_diagnostics
from unnormstat.results.checks.entropy import Entropy, estimate_entropy
from unnormstat.results.checks.gof import GoodnessOfFit, run_gof
from unnormstat.results.protocol import FittedModel
from unnormstat.results.record import Record


class Analysis:
    """The methods of ``Results`` that simulate from the fitted model."""

    model: FittedModel
    _record: Record

    def gof(self, n: int = 200, *, seed: Seed = None) -> GoodnessOfFit:
        """Compare features of the data with those of ``n`` data sets simulated from the fit."""
        check_count("n", n, least=2)
        with Run(seed, progress=None) as run:
            return run_gof(self.model, self._record.params, n, run)

    def diagnostics(self, n: int = 500, *, seed: Seed = None) -> Diagnostics:
        """Run four chains of ``n`` draws at the estimate, and report how well they mix."""
        check_count("n", n, least=20)
        with Run(seed, progress=None) as run:
            return run_diagnostics(self.model, self._record.params, n, run)

    def bootstrap(
        self, replicates: int = 200, *, seed: Seed = None, n_jobs: int | None = None
    ) -> Bootstrap:
        """The parametric bootstrap: refit, by the same method, data simulated from the fit.

        It runs on joblib's active backend. A replicate that fails is counted and left out.
        """
        check_count("replicates", replicates, least=2)
        return run_bootstrap(self.model, self._record, replicates, Run(seed), n_jobs)

    def entropy(self, *, seed: Seed = None) -> Entropy:
        """The entropy of one observation under the fit, in nats: ``value``, ``se`` and ``mcse``."""
        with Run(seed, progress=None) as run:
            return estimate_entropy(self.model, self._record, run)

    def compare_lr_test(self, restricted: Any) -> tuple[float, float, int]:
        """The likelihood-ratio statistic, p-value and degrees of freedom against a nested fit.

        Both fits must maximise the unpenalised likelihood of the same data.
        """
        full: Any = self
        _check_comparable(full, restricted)
        df = full.df_model - restricted.df_model
        if df < 1:
            raise ValueError(
                f"The restricted fit must have fewer parameters, but it has {restricted.df_model} "
                f"against {full.df_model}. Call this on the larger model."
            )
        statistic = 2 * (full.llf - restricted.llf)
        error = 2 * float(np.hypot(full.llf_mcse, restricted.llf_mcse))
        if statistic < -4 * error - 0.05:
            raise ValueError("The restricted model fits better, so it is not nested in this one.")
        low, p, high = chdtrc(df, np.maximum(statistic + 2 * error * np.array([1, 0, -1]), 0))
        if high > 0.001 and high > 1.25 * low:
            warn(
                f"The statistic has a Monte Carlo error of {error:.2g}, so the p-value could be "
                f"anywhere from {low:.2g} to {high:.2g}."
            )
        return max(statistic, 0.0), float(p), df


def _check_comparable(full: Any, restricted: Any) -> None:
    if not isinstance(restricted, Analysis):
        raise TypeError(f"restricted must be the result of a fit, not {type(restricted).__name__}.")
    for record in (full._record, restricted._record):
        is_mle = record.method in ("exact", "mcmcmle") or (
            record.method == "mple" and record.cov_type == "information"
        )
        if (
            not (is_mle and record.converged)
            or record.settings["ridge"]
            or record.cov_type == "hac"
        ):
            raise ValueError(
                "A likelihood-ratio test needs two converged fits by method='mle', with no ridge "
                "and independent observations. Otherwise use wald_test."
            )
    if not full.model._has_same_data(restricted.model):
        raise ValueError("The two fits must be of the same data, in the same sample space.")
