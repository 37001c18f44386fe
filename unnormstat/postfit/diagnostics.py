"""How well the model's chains mix at the estimate, and whether they centre on the data."""

from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import listing, suggestion
from unnormstat.core.run import Run
from unnormstat.mcmc.chains import Chains
from unnormstat.mcmc.diagnostics import autocorrelation_times, r_hat
from unnormstat.postfit.report import Report, literal, panels
from unnormstat.spec import Spec

_R_HAT_LIMIT = 1.05
_MAX_PLOTTED = 8


class Diagnostics(Report):
    """Chains at the estimate, as a fit's ``diagnostics`` returns them. It prints as a table.

    The chains are of each free parameter's statistic, less its observed value. Sound ones have an
    ``r_hat`` below 1.05 and, at the MLE, centre on 0.
    """

    def __init__(self, names: list[str], draws: Array, thin: int) -> None:
        self._names, self._draws, self._thin = names, draws, thin

    @property
    def table(self) -> pd.DataFrame:
        """Effective sample size, R-hat, sweeps per independent draw, and drift from the data.

        The drift is in standard deviations. At the unpenalised MLE it is zero but for noise.
        """
        times, pooled = autocorrelation_times(self._draws), np.concatenate(list(self._draws))
        spread = pooled.std(axis=0)
        columns = {
            "ess": len(pooled) / times,
            "r_hat": r_hat(self._draws),
            "sweeps per draw": times * self._thin,
            "drift": pooled.mean(axis=0) / np.where(spread > 1e-9, spread, np.nan),
        }
        return pd.DataFrame(columns, index=self._names)

    def _notes(self) -> list[str]:
        table, (chains, n, _) = self.table, self._draws.shape
        notes = [f"{chains} chains of {n} draws, {self._thin} sweeps apart, started from the data."]
        if len(frozen := table.index[table["drift"].isna()]):
            notes.append(f"Warning: the chains never moved {listing(frozen)}.")
        if len(unmixed := table.index[table["r_hat"] > _R_HAT_LIMIT]):
            notes.append(f"Warning: the chains disagree on {listing(unmixed)}.")
        return notes

    def plot(self, params: list[str] | None = None) -> Any:
        """Draw each statistic's traces and histogram, with the data at 0.

        Parameters
        ----------
        params : list of str, optional
            The parameters to show; by default, the first eight.

        Returns
        -------
        matplotlib.figure.Figure
            A row of two panels for each.

        Examples
        --------
        >>> import unnormstat as us
        >>> figure = us.ERGM(us.datasets.karate(), "edges").fit().diagnostics(seed=1).plot()
        """
        shown = self._names[:_MAX_PLOTTED] if params is None else list(params)
        if odd := [name for name in shown if name not in self._names]:
            raise ValueError(f"Unknown parameter {odd[0]!r}. {suggestion(odd[0], self._names)}")
        figure, axes = panels(2 * len(shown), width=4.2, height=1.6, columns=2)
        for name, trace, histogram in zip(shown, axes[0::2], axes[1::2], strict=True):
            draws = self._draws[:, :, self._names.index(name)]
            trace.plot(draws.T, linewidth=0.5, alpha=0.7)
            trace.axhline(0.0, color="black", linewidth=1)
            trace.set_title(literal(name), loc="left", fontsize="medium")
            histogram.hist(draws.ravel(), _bins(draws), color="0.7")
            histogram.axvline(0.0, color="black", linewidth=1)
            histogram.set_yticks([])
        axes[-2].set_xlabel("Draw")
        axes[-1].set_xlabel("Simulated minus observed")
        return figure

    def to_arviz(self) -> Any:
        """Export the chains to ArviZ.

        Returns
        -------
        xarray.DataTree or arviz.InferenceData
            Whichever your ArviZ uses. Its ``posterior`` group has a variable for each statistic.

        Raises
        ------
        ImportError
            If ArviZ is not installed.

        Examples
        --------
        >>> import unnormstat as us
        >>> chains = us.ERGM(us.datasets.karate(), "edges").fit().diagnostics(seed=1).to_arviz()
        >>> chains.posterior["edges"].shape
        (4, 500)
        """
        return to_arviz(self._names, self._draws)


def _bins(draws: Array) -> Any:
    """Whole bins for a count, which would otherwise look ragged."""
    if not np.allclose(draws - draws.min(), np.round(draws - draws.min())):
        return 30
    width = np.ceil((np.ptp(draws) + 1) / 30)
    return np.arange(draws.min() - 0.5, draws.max() + width, width)


def to_arviz(names: list[str], draws: Array) -> Any:
    """A (chain, draw, column) array in ArviZ's form."""
    try:
        import arviz
    except ImportError:
        raise ImportError("Exporting chains needs ArviZ: pip install arviz") from None
    is_tree = not arviz.__version__.startswith("0.")
    chains: dict[str, Array] = {}
    for k, name in enumerate(names):
        # From version 1 the data are a tree, in which a slash would start a branch.
        variable = name.replace("/", "|") if is_tree else name
        while variable in ("chain", "draw", *chains) or (variable != name and variable in names):
            variable += "_"
        chains[variable] = draws[:, :, k]
    return arviz.from_dict({"posterior": chains}) if is_tree else arviz.from_dict(posterior=chains)


def run_diagnostics(spec: Spec, params: Array, n: int, run: Run) -> Diagnostics:
    family, eta = spec.family, spec.natural(params)
    parameters = spec.parameters.fixing(np.isinf(params), params)
    total = family.complete_total
    chains = Chains(family, run)
    thin = chains.warm_up(eta, apart=0.5, strict=False)
    draws = np.array([family.rows(chain).dense() for chain in chains.draw(eta, n, thin)])
    if family.unobserved:
        filling = Chains.completing(family, list(family.unobserved), run)
        filled = np.concatenate(list(filling.draw(eta, n, thin=4, burnin=100)))
        total = total + family.rows(filled).total(np.repeat(family.incomplete_weights, n)) / n
    deviations = parameters.vjp(params[parameters.free], draws - total / family.n_obs)
    return Diagnostics(parameters.free_names, deviations, thin)
