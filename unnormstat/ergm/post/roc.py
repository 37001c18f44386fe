"""How well predicted probabilities rank ties above non-ties."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.integrate import trapezoid
from scipy.special import logit

from unnormstat.core.arrays import Array
from unnormstat.postfit.report import Report, panels

# Log-odds that agree to this many decimals differ only by rounding, and share a rank.
_DECIMALS = 10


class ROC(Report):
    """How well a fit ranks the ties, as its ``roc`` returns it. It prints as a table.

    Attributes
    ----------
    auc : float
        The area under the ROC curve: the chance that a tie is ranked above a non-tie, with equal
        ranks counting a half. Guessing gives 0.5.
    average_precision : float
        The area under the precision-recall curve, taken in steps. Guessing gives the density.
    curve : pandas.DataFrame
        If each dyad with at least the probability ``threshold`` is called a tie: the
        ``false_positive_rate``, the ``recall`` (or true positive rate) and the ``precision``.
    """

    def __init__(self, chances: Array, is_tie: Array) -> None:
        self._n_ties, self._n_dyads = int(is_tie.sum()), len(is_tie)
        if not 0 < self._n_ties < self._n_dyads:
            raise ValueError(
                f"roc needs both ties and non-ties, but {self._n_ties:,} of the "
                f"{self._n_dyads:,} observed dyads are ties. Use logpdf() to score these data."
            )
        keys = -np.round(logit(chances), _DECIMALS)
        _, first, rank = np.unique(keys, return_index=True, return_inverse=True)
        hits, called = np.cumsum(np.bincount(rank, is_tie)), np.cumsum(np.bincount(rank))
        recall, precision = hits / self._n_ties, hits / called
        false_alarms = (called - hits) / (self._n_dyads - self._n_ties)
        self.auc = float(trapezoid(np.r_[0, recall], np.r_[0, false_alarms]))
        self.average_precision = float(np.diff(recall, prepend=0) @ precision)
        self.curve = pd.DataFrame(
            {"false_positive_rate": false_alarms, "recall": recall, "precision": precision},
            pd.Index(chances[first], name="threshold"),
        )

    @property
    def table(self) -> pd.DataFrame:
        """Both areas, beside what guessing would give."""
        return pd.DataFrame(
            {
                "model": [self.auc, self.average_precision],
                "guessing": [0.5, self._n_ties / self._n_dyads],
            },
            ["auc", "average_precision"],
        )

    def _notes(self) -> list[str]:
        return [
            f"From {self._n_ties:,} ties among {self._n_dyads:,} dyads. Each dyad is predicted "
            "given the other observed dyads."
        ]

    def plot(self) -> Any:
        """Draw the ROC and precision-recall curves, with what guessing would give dashed.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each curve.

        Examples
        --------
        >>> import unnormstat as us
        >>> figure = us.ERGM(us.datasets.karate(), "edges + nodematch('club')").fit().roc().plot()
        """
        figure, (left, right) = panels(2, width=3.3, height=3.3)
        false_alarms, recall, precision = self.curve.to_numpy().T
        guess = {"color": "0.55", "linestyle": "--", "linewidth": 0.9}
        left.plot([0, 1], [0, 1], **guess)
        left.plot(np.r_[0, false_alarms], np.r_[0, recall])
        left.set(xlabel="False positive rate", ylabel="True positive rate")
        left.set_title(f"ROC: area {self.auc:.3f}", fontsize="medium")
        right.plot([0, 1], [self._n_ties / self._n_dyads] * 2, **guess)
        right.step(np.r_[0, recall], np.r_[precision[0], precision], where="pre")
        right.set(xlabel="Recall", ylabel="Precision")
        right.set_title(f"Average precision {self.average_precision:.3f}", fontsize="medium")
        for axis in (left, right):
            axis.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
        return figure
