"""The one source of every Wald test and interval: a covariance, and its reference distribution."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic.utils.constraints import LinearConstraints
from scipy.linalg import qr
from scipy.special import chdtri, fdtrc, ndtr, ndtri, stdtr, stdtrit
from statsmodels.stats.contrast import ContrastResults

from unnormstat.core.arrays import Array
from unnormstat.core.errors import quoted, suggestion, warn
from unnormstat.core.frames import as_pandas, is_unlabelled
from unnormstat.fitting import Record
from unnormstat.spec import Spec

# A chi-squared test at 5% is kept while its true size is below this.
_TOLERABLE_SIZE = 0.055


def check_alpha(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}.")


@dataclass(frozen=True)
class Wald:
    """Estimates that are roughly normal. One without a valid error has NaN for every answer."""

    estimates: pd.Series
    covariance: Array
    #: Of the t distribution; infinite for the normal.
    df: float = np.inf
    #: How many degrees of freedom the covariance has as a whole, for a joint test.
    joint_df: float = np.inf

    @property
    def errors(self) -> pd.Series:
        return pd.Series(np.sqrt(np.diag(self.covariance)), self.estimates.index)

    @property
    def ratios(self) -> pd.Series:
        return self.estimates / self.errors

    @property
    def letter(self) -> str:
        """The usual name of those ratios."""
        return "z" if np.isinf(self.df) else "t"

    @property
    def pvalues(self) -> pd.Series:
        lower = -self.ratios.abs()
        return 2 * (ndtr(lower) if np.isinf(self.df) else stdtr(self.df, lower))

    def intervals(self, alpha: float) -> pd.DataFrame:
        check_alpha(alpha)
        level = 1 - alpha / 2
        margin = self.errors * (ndtri(level) if np.isinf(self.df) else stdtrit(self.df, level))
        return pd.DataFrame({0: self.estimates - margin, 1: self.estimates + margin})

    def at(self, places: Array) -> Self:
        covariance = self.covariance[np.ix_(places, places)]
        return replace(self, estimates=self.estimates.iloc[places], covariance=covariance)

    def transformed(self, values: pd.Series, jacobian: Array) -> Self:
        """Functions of the estimates, by the delta method. ``jacobian`` has a row for each."""
        has_error = self.errors.notna().to_numpy()
        known = jacobian[:, has_error]
        covariance = known @ self.covariance[np.ix_(has_error, has_error)] @ known.T
        is_lost = (jacobian[:, ~has_error] != 0).any(axis=1) | ~has_error.any()
        covariance[is_lost] = covariance[:, is_lost] = np.nan
        return replace(self, estimates=values, covariance=covariance)

    def combined(self, matrix: Array, values: Array | float = 0.0) -> Self:
        """Rθ − q, or an error if it involves a parameter that has no standard error."""
        used = np.flatnonzero(matrix.any(axis=0))
        wald, matrix = self.at(used).require_errors(), matrix[:, used]
        return wald.transformed(pd.Series(matrix @ wald.estimates.to_numpy() - values), matrix)

    def minus(self, other: "Wald") -> "Wald":
        """The differences from independent estimates of the same things."""
        covariance = self.covariance + other.covariance
        share = float(np.mean(np.diag(self.covariance) / np.diag(covariance)))

        def pooled(ours: float, theirs: float) -> float:
            """Satterthwaite's degrees of freedom."""
            noise = share**2 / ours + (1 - share) ** 2 / theirs
            return 1 / noise if noise else np.inf

        return Wald(
            self.estimates - other.estimates.to_numpy(),
            covariance,
            pooled(self.df, other.df),
            pooled(self.joint_df, other.joint_df),
        )

    def require_errors(self) -> Self:
        if (is_lost := self.errors.isna()).any():
            raise ValueError(
                f"{quoted(is_lost.index[is_lost])} has no standard errors to test with. Unless it "
                "is fixed or infinite, the fit's summary says why."
            )
        return self

    def single_tests(self) -> ContrastResults:
        """That each estimate is zero."""
        effect, sd, ratios = (x.to_numpy() for x in (self.estimates, self.errors, self.ratios))
        if np.isinf(self.df):
            return ContrastResults(effect=effect, sd=sd, statistic=ratios, distribution="norm")
        return ContrastResults(effect=effect, sd=sd, t=ratios, df_denom=self.df)

    def joint_test(self, use_f: bool | None = None, df_resid: float = np.inf) -> ContrastResults:
        """That all the estimates are zero. None of them may follow from the others.

        A covariance that is itself estimated from scores makes the statistic Hotelling's T², which
        is a multiple of an F. It is near chi-squared only if the scores far outnumber q².
        """
        ratios, errors = self.ratios.to_numpy(), self.errors.to_numpy()
        q, df = len(ratios), self.joint_df
        if q > max(1, df / 2):
            raise ValueError(
                f"A covariance that is worth about {df + 1:.0f} scores cannot test {q} constraints "
                "jointly. Test fewer at once or, if the model is trusted, compare fits by "
                "method='mle' with compare_lr_test."
            )
        statistic = float(
            ratios @ np.linalg.solve(self.covariance / errors / errors[:, None], ratios)
        )
        is_hotelling = np.isfinite(df) and (q > 1 or np.isfinite(self.df))
        if is_hotelling:
            df = df if q > 1 else self.df
            scale, df_resid = (df - q + 1) / (df * q), df - q + 1
        else:
            scale, df_resid = 1 / q, min(self.df, df_resid)
        size = fdtrc(q, df_resid, scale * chdtri(q, 0.05)) if is_hotelling else 0.05
        if use_f is None:
            use_f = bool(np.isfinite(self.df) or size > _TOLERABLE_SIZE)
        if use_f:
            return ContrastResults(F=scale * statistic, df_num=q, df_denom=df_resid)
        if size > 2 * _TOLERABLE_SIZE:
            warn(f"Here a chi-squared test at 5% rejects about {size:.0%} of true hypotheses.")
        return ContrastResults(statistic=statistic, df_denom=q, distribution="chi2", dist_args=(q,))


def full_covariance(record: Record) -> Array:
    """Of all the parameters, with NaN where there is none."""
    if record.covariance is not None and record.free.all():
        return record.covariance
    full = np.full((len(record.params),) * 2, np.nan)
    if record.covariance is not None:
        full[np.ix_(record.free, record.free)] = record.covariance
    return full


def df_model(spec: Spec, record: Record) -> int:
    """The parameters that were estimated, and are finite."""
    finite = spec.parameters.fixing(np.isinf(record.params), record.params)
    return int((finite.free & ~finite.is_unidentified).sum())


def wald_of(spec: Spec, record: Record, use_t: bool | None = None) -> Wald:
    """What every test, interval and effect of a fit is worked out from."""
    covariance = full_covariance(record)
    if not record.has_valid_errors:
        covariance = np.full(covariance.shape, np.nan)
    single, joint = record.freedom
    if not (record.settings.get("use_t", False) if use_t is None else use_t):
        single = np.inf
    elif np.isinf(single):
        single = max(spec.nobs - df_model(spec, record), 1)
    return Wald(
        pd.Series(record.params, spec.parameters.names, copy=True), covariance, single, joint
    )


# Linear hypotheses about parameters whose names hold brackets, commas, dots or spaces.


_NUMBER = r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


def linear_hypotheses(hypotheses: Any, names: list[str]) -> tuple[Array, Array]:
    """R and q in Rθ = q, from any of statsmodels' forms: text, a matrix, or a pair (R, q)."""
    if isinstance(hypotheses, list | tuple) and all(isinstance(h, str) for h in hypotheses):
        hypotheses = ", ".join(hypotheses)
    hypotheses = as_pandas(hypotheses)
    labels, given = names, hypotheses
    if isinstance(hypotheses, str):
        hypotheses, labels = _with_plain_names(hypotheses, names)
    elif hasattr(hypotheses, "reindex"):
        hypotheses = _by_name(hypotheses, names)
    elif isinstance(hypotheses, tuple) and len(hypotheses) == 2:
        hypotheses = _pair_by_name(as_pandas(hypotheses[0]), as_pandas(hypotheses[1]), names)
    elif isinstance(hypotheses, list) and all(isinstance(h, pd.Series) for h in hypotheses):
        hypotheses = np.vstack([_by_name(row, names) for row in hypotheses])
    try:
        constraints = LinearConstraints.from_spec(hypotheses, labels)
        matrix = np.asarray(constraints.constraint_matrix, float)
        values = np.ravel(constraints.constraint_values).astype(float)
        is_sound = np.isfinite(np.c_[matrix, values]).all() and matrix.any(axis=1).all()
    except Exception:  # formulaic has errors of its own
        is_sound = False
    if not is_sound or not len(values):
        raise ValueError(
            f"Cannot read the hypothesis {given!r}. Give linear equations such as "
            f"'{names[0]} = 0', or a matrix with a column for each of the {len(names)} parameters."
        )
    return matrix, values


def independent_hypotheses(matrix: Array, values: Array) -> tuple[Array, Array]:
    """The same hypotheses, without those that follow from the others."""
    sizes = np.abs(matrix).max(axis=0)
    scaled = matrix[:, sizes > 0] / sizes[sizes > 0]
    rank = np.linalg.matrix_rank(scaled)
    if rank == len(matrix):
        return matrix, values
    if np.linalg.matrix_rank(np.c_[scaled, values / (np.abs(values).max() or 1.0)]) > rank:
        raise ValueError("The hypotheses contradict each other.")
    kept = np.sort(qr(scaled.T, mode="r", pivoting=True)[1][:rank])
    return matrix[kept], values[kept]


def _with_plain_names(text: str, names: list[str]) -> tuple[str, list[str]]:
    plain = {name: f"p{k}" for k, name in enumerate(names)}
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"`?(?<![\w.])({longest_first})(?![\w.\[])`?")
    for word in re.findall(r"(?:[\w.]|(?<=\d[eE])[+-])+(?:\[.*?\])?", pattern.sub(" ", text)):
        if not re.fullmatch(_NUMBER, word):
            raise ValueError(f"Unknown parameter {word!r}. {suggestion(word, names)}")
    # formulaic would read the chain a = b = 0 as one equation, and has no exponents in numbers.
    text = re.sub(rf"(?<!\w){_NUMBER}", _in_full, pattern.sub(lambda found: plain[found[1]], text))
    chains = [part.split("=") if "=" in part else [part, "0"] for part in text.split(",")]
    equations = [f"({a}) - ({b})" for sides in chains for a, b in pairwise(_opened(sides))]
    return ", ".join(equations), list(plain.values())


def _in_full(number: re.Match[str]) -> str:
    return np.format_float_positional(float(number[0]), trim="0")


def _opened(sides: list[str]) -> list[str]:
    """Without the brackets that statsmodels' manual puts around a whole equation."""
    if sides[0].count("(") > sides[0].count(")"):
        return [sides[0].replace("(", "", 1), *sides[1:-1], sides[-1].rpartition(")")[0]]
    return sides


def _pair_by_name(weights: Any, values: Any, names: list[str]) -> tuple[Any, Any]:
    """R's columns by parameter, and q by the labels of R's rows."""
    if not isinstance(weights, pd.Series | pd.DataFrame):
        return weights, values
    if (
        weights.ndim == 2
        and isinstance(values, pd.Series)
        and not values.index.equals(weights.index)
    ):
        if set(values.index) == set(weights.index):
            values = values.loc[weights.index]
        elif not (is_unlabelled(values.index) or is_unlabelled(weights.index)):
            raise ValueError("In the pair (R, q), q must have the same labels as the rows of R.")
    return _by_name(weights, names), np.asarray(values)


def _by_name(weights: Any, names: list[str]) -> Array:
    """A Series or DataFrame labelled by parameter, in the parameters' order."""
    table = weights.to_frame().T if weights.ndim == 1 else weights
    if list(table.columns) == list(range(len(names))):
        return table.to_numpy(float)
    if unknown := [name for name in table.columns if name not in names]:
        raise ValueError(f"Unknown parameter {unknown[0]!r}. {suggestion(unknown[0], names)}")
    return table.reindex(columns=names, fill_value=0).to_numpy(float)
