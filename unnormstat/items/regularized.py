"""The result of the eLasso, and the stability of its edges under resampling."""

import copy
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd
from statsmodels.iolib.summary import Summary

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import EstimationError, check_choice, listing, quoted, warn
from unnormstat.core.limits import check_amount
from unnormstat.core.parameters import Parameters
from unnormstat.core.run import Run
from unnormstat.fitting import Record
from unnormstat.items.results import NetworkResults, PairResults
from unnormstat.items.spread import EdgeStability
from unnormstat.legacy import Resampler, estimator_options, run_replicates
from unnormstat.postfit.refits import Failure, describe_failures, seeds_for
from unnormstat.postfit.summary import FitSummary, number

if TYPE_CHECKING:
    from unnormstat.items.base_model import TableModel
    from unnormstat.items.model import PairwiseIsing

METHOD = "elasso"
_THRESHOLDS = {
    "nodewise": "Each h is its regression's intercept. To simulate, fit with thresholds='means'.",
    "means": "Each h was refitted so that the model has the items' means.",
}


def _matching_means(model: "TableModel", params: Array, seed: int) -> Record:
    """The likelihood's maximum over h alone, at which the model has the data's means."""
    family, sparse = model._family, copy.copy(model)
    is_kept = ~family.dependent | (params != 0)
    sparse._family = family.with_couplings(is_kept[family.dependent]).weighted(family.given_weights)
    names, is_coupling = np.array(model.param_names)[is_kept].tolist(), sparse._family.dependent
    sparse._parameters = Parameters.plain(names, is_coupling).fixing(is_coupling, params[is_kept])
    # The ridge has no free coupling to act on. It only tells the checks that empty cells are safe.
    return sparse.fit(seed=seed, ridge=1.0, cov_type="none").record


def regularized_record(
    model: "TableModel", gamma: float, rule: str, thresholds: str, seed: Seed
) -> Record:
    family, run = model._family, Run(0 if seed is None else seed)
    # The seed also serves the log-likelihood, should that need a simulation.
    settings = {"gamma": gamma, "rule": rule, "ridge": 0.0, "seed": run.seed}
    rare, params = model._too_rare(), model._sparse_params(settings, run)
    mcse = np.zeros(len(params))
    warnings = []
    if rare:
        warnings.append(
            f"These items have one of their answers in only one row: {quoted(rare)}. That is too "
            "few to judge a coupling by, so they are left out of the regressions and have no edges."
        )
        warn(warnings[0])
    details = {}
    if thresholds == "means":
        refitted, d = _matching_means(model, params, run.seed), np.count_nonzero(~family.dependent)
        params[:d], mcse[:d] = refitted.params[:d], refitted.mcse
        warnings, details = warnings + refitted.warnings, {"Thresholds": thresholds}
    return Record(
        method=METHOD,
        params=params,
        free=np.ones(len(params), bool),
        covariance=None,
        mcse=mcse,
        cov_type="none",
        converged=True,
        warnings=[*model._warnings, *warnings],
        details=details,
        history=pd.DataFrame(params[None], columns=model.param_names).rename_axis("step"),
        settings=settings,
        seconds=run.seconds,
    )


class SparseResults(NetworkResults):
    """A sparse network, as ``fit_regularized`` returns it.

    It also has the methods of its model's other results, such as ``to_networkx``. But selected and
    shrunken estimates have no standard errors, so ``bse`` is NaN and tests are refused.
    """

    model: "TableModel"

    @property
    def df_model(self) -> int:
        """The number of fields and nonzero couplings."""
        params, family = self.record.params, self.model._family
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
        settings, family = self.record.settings, self.model._family
        shown = self.params[~family.dependent | (self.record.params != 0)]
        facts = [[f"{label}:", str(fact), "", ""] for label, fact in self.model._describe().items()]
        rows = [["", "coef"], *([name, number(value)] for name, value in shown.items())]
        couplings = self.record.params[family.dependent]
        which = "both are" if settings["rule"] == "and" else "either is"
        notes = [
            *(f"Warning: {warning}" for warning in self.record.warnings),
            f"{np.count_nonzero(couplings)} of {len(couplings)} couplings are nonzero, by "
            f"the extended BIC with gamma={settings['gamma']:g}. A coupling is the mean of two "
            f"slopes, kept if {which} nonzero (the {settings['rule'].upper()} rule). There are no "
            "standard errors; bootstrap() shows how stable the edges are.",
            _THRESHOLDS[self.record.details.get("Thresholds", "nodewise")],
            *(self.record.described(self.spec).notes or []),
        ]
        return FitSummary(f"{self.model.endog_names}: eLasso (nodewise)", facts, rows, notes)

    def bootstrap(
        self,
        replicates: int = 200,
        *,
        kind: str = "rows",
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
            return super().bootstrap(replicates, kind=kind, seed=seed, n_jobs=n_jobs)
        check_amount("replicates", replicates, least=2, bytes_each=3 * self.record.params.nbytes)
        shared = Resampler(self.model, self.record), estimator_options(self.record)
        jobs = ((*shared, *seeds) for seeds in seeds_for(Run(seed), replicates))
        outcomes = run_replicates(_refit_resampled, jobs, n_jobs)
        fits = np.array([outcome for outcome in outcomes if not isinstance(outcome, Failure)])
        failures = describe_failures(outcomes)
        if not len(fits):
            raise EstimationError(failures)
        mishaps = [failures] if failures else []
        mishaps += self._mishaps(fits)
        for mishap in mishaps:
            warn(mishap)
        weights = np.array([self.model._network(params).weights for params in fits])
        return EdgeStability(self._network, weights, mishaps)

    def _mishaps(self, fits: Array) -> list[str]:
        """What else to say of a bootstrap with these parameters, a row for each replicate."""
        return []

    def _refuse_inference(self, *_: Any, **__: Any) -> NoReturn:
        """Not available: the eLasso maximises no likelihood."""
        raise NotImplementedError(
            "The eLasso's estimates are selected and shrunken, so this does not apply to them. "
            "Use bootstrap() for the stability of the edges, or the model's fit() for tests."
        )

    compare_lr_test = diagnostics = _refuse_inference


class RegularizedResults(SparseResults, PairResults):
    """A sparse network of binary items."""

    model: "PairwiseIsing"

    def _mishaps(self, fits: Array) -> list[str]:
        items = self.model._family.items
        if not (is_constant := np.isinf(fits[:, : len(items)])).any():
            return []
        counts = zip(items, is_constant.sum(axis=0), strict=True)
        return [
            f"In {is_constant.any(axis=1).sum()} of {len(fits)} replicates an item was constant "
            f"and had no edges: {listing(f'{a!r} in {n}' for a, n in counts if n)}."
        ]


def _refit_resampled(
    resampler: Resampler, options: dict[str, Any], data_seed: int, fit_seed: int
) -> Array:
    model: Any = resampler.with_replacement(data_seed)
    return np.asarray(model._estimate(options, fit_seed))
