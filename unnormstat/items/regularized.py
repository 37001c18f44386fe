"""The result of the eLasso, and the stability of its edges under resampling."""

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd
from statsmodels.iolib.summary import Summary

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import EstimationError, check_choice, check_count, listing, quoted, warn
from unnormstat.core.run import Run
from unnormstat.items.lasso import elasso, is_too_rare
from unnormstat.items.results import PairResults, edge_index
from unnormstat.items.rows import Pairs
from unnormstat.results.plots import literal, panels
from unnormstat.results.record import Record
from unnormstat.results.replicates import Failure, describe_failures, run_replicates
from unnormstat.results.report import Report
from unnormstat.results.summary import number
from unnormstat.results.tables import FitSummary

if TYPE_CHECKING:
    from unnormstat.items.model import PairwiseIsing

METHOD = "elasso"
_MOST_PLOTTED = 60


def regularized_params(states: Array, pairs: Pairs, settings: dict[str, Any], run: Run) -> Array:
    """The eLasso's estimates in the coding of ``pairs``."""
    params = elasso(states, pairs, settings["gamma"], settings["rule"], run)
    return pairs.in_coding("01").conversion(pairs.coding) @ params


def regularized_record(model: "PairwiseIsing", gamma: float, rule: str) -> Record:
    family, run = model._family, Run()
    # The seed is that of the log-likelihood, should that need a simulation.
    settings = {"gamma": gamma, "rule": rule, "ridge": 0.0, "seed": 0}
    states = np.repeat(family.data, family.copies, axis=0)
    params = regularized_params(states, family.pairs, settings, run)
    cautions = []
    if rare := [family.items[k] for k in np.flatnonzero(is_too_rare(states))]:
        cautions.append(
            f"These items have one of their answers in only one row: {quoted(rare)}. That is too "
            "few to judge a coupling by, so they are left out of the regressions and have no edges."
        )
        warn(cautions[0])
    return Record(
        method=METHOD,
        params=params,
        free=np.ones(len(params), bool),
        covariance=None,
        mcse=np.zeros(len(params)),
        cov_type="none",
        converged=True,
        cautions=cautions,
        details={},
        history=pd.DataFrame(params[None], columns=model.param_names).rename_axis("step"),
        settings=settings,
        seconds=run.seconds,
    )


class EdgeStability(Report):
    """The eLasso's couplings on resampled rows. ``draws`` has a row for each replicate."""

    def __init__(self, estimates: pd.Series, draws: pd.DataFrame, mishaps: list[str]) -> None:
        self.draws, self._estimates, self._mishaps = draws, estimates, mishaps

    @property
    def table(self) -> pd.DataFrame:
        """Each coupling, the share of replicates that ``selected`` it, and their mean and range."""
        columns = {
            "estimate": self._estimates,
            "selected": (self.draws != 0).mean(),
            "mean": self.draws.mean(),
            "2.5%": self.draws.quantile(0.025),
            "97.5%": self.draws.quantile(0.975),
        }
        return pd.DataFrame(columns)

    def _shown(self) -> pd.DataFrame:
        return self.table.sort_values("selected", ascending=False, kind="stable")

    def _notes(self) -> list[str]:
        return [f"From {len(self.draws)} resamples of the rows.", *self._mishaps]

    def plot(self) -> Any:
        """The most often selected couplings, with their ranges, beside how often that was."""
        shown = self._shown().head(_MOST_PLOTTED).sort_values(["estimate", "mean"])
        height, places = 0.8 + 0.15 * len(shown), np.arange(len(shown))
        figure, (weights, shares) = panels(2, width=4.2, height=height, share_y=True)
        weights.axvline(0, color="0.8", linewidth=0.8)
        weights.hlines(places, shown["2.5%"], shown["97.5%"], color="0.6")
        weights.plot(shown["estimate"], places, "o", markersize=3)
        weights.set_yticks(places, [literal(name) for name in shown.index], fontsize="x-small")
        weights.set(xlabel="estimate, and 95% of replicates", ylim=(-1, len(shown)))
        shares.barh(places, shown["selected"])
        shares.set(xlabel="share of replicates that select it", xlim=(0, 1))
        return figure


class RegularizedResults(PairResults):
    """A sparse network. Selected and shrunken estimates have no standard errors."""

    @property
    def df_model(self) -> int:
        """The fields and the nonzero couplings."""
        params, family = self._record.params, self.model._family
        return family.n_sites + int(np.count_nonzero(params[family.dependent]))

    def summary(self, *, alpha: float = 0.05) -> Summary:
        """The fields and the nonzero couplings."""
        settings, family = self._record.settings, self.model._family
        shown = self.params[~family.dependent | (self._record.params != 0)]
        facts = [[f"{label}:", str(fact), "", ""] for label, fact in self.model._describe().items()]
        rows = [["", "coef"], *([name, number(value)] for name, value in shown.items())]
        which = "both are" if settings["rule"] == "and" else "either is"
        notes = [
            *(f"Warning: {caution}" for caution in self._record.cautions),
            f"{len(shown) - family.n_sites} of {family.dependent.sum()} couplings are nonzero, by "
            f"the extended BIC with gamma={settings['gamma']:g}. A coupling is the mean of two "
            f"slopes, kept if {which} nonzero (the {settings['rule'].upper()} rule). There are no "
            "standard errors; bootstrap() shows how stable the edges are.",
            *self.model._notes(),
        ]
        return FitSummary("PairwiseIsing: eLasso (nodewise)", facts, rows, notes)

    def bootstrap(
        self,
        replicates: int = 200,
        *,
        kind: str = "rows",
        seed: Seed = None,
        n_jobs: int | None = None,
    ) -> Any:
        """Repeat the whole selection on resampled rows, to see how stable each edge is.

        The ranges are those of a shrunken estimate, and are not confidence intervals. An item
        that has one of its answers less than twice in a replicate has no edges there.
        """
        check_count("replicates", replicates, least=2)
        check_choice("kind", kind, ("rows",))
        family, run = self.model._family, Run(seed)
        shared = np.repeat(family.data, family.copies, axis=0), family.pairs, self._record.settings
        jobs = ((*shared, run.generator()) for _ in range(replicates))
        outcomes = run_replicates(_refit_resampled, jobs, n_jobs)
        fits = np.array([outcome for outcome in outcomes if not isinstance(outcome, Failure)])
        failures = describe_failures(outcomes)
        if not len(fits):
            raise EstimationError(failures)
        mishaps = [failures] if failures else []
        if (is_constant := np.isinf(fits[:, : family.n_sites])).any():
            counts = zip(family.items, is_constant.sum(axis=0), strict=True)
            mishaps.append(
                f"In {is_constant.any(axis=1).sum()} of {replicates} replicates an item was "
                f"constant and had no edges: {listing(f'{a!r} in {n}' for a, n in counts if n)}."
            )
        for mishap in mishaps:
            warn(mishap)
        draws = pd.DataFrame(fits[:, family.dependent], columns=edge_index(self))
        return EdgeStability(self.params[family.dependent], draws, mishaps)

    def _refuse_inference(self, *_: Any, **__: Any) -> NoReturn:
        """Not available: the eLasso maximises no likelihood."""
        raise NotImplementedError(
            "The eLasso's estimates are selected and shrunken, so this does not apply to them. "
            "Use bootstrap() for the stability of the edges, or the model's fit() for tests."
        )

    compare_lr_test = diagnostics = _refuse_inference


def _refit_resampled(
    states: Array, pairs: Pairs, settings: dict[str, Any], rng: np.random.Generator
) -> Array:
    resampled = states[rng.integers(len(states), size=len(states))]
    return regularized_params(resampled, pairs, settings, Run(n_jobs=1))
