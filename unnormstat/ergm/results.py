"""What a fitted ERGM adds to ``Results``."""

import numpy as np
import pandas as pd

from unnormstat.results.results import Results


class ERGMResults(Results):
    """A fitted ERGM.

    ``predict`` gives a labelled matrix of tie probabilities, each given all the other observed
    dyads. Where a constraint fixes the number of ties the others would settle the matter, so
    there it gives the share of simulated networks that have the tie.
    """

    def odds_ratios(self, *, alpha: float = 0.05) -> pd.DataFrame:
        """exp(coefficient), with its Wald interval at level 1 − ``alpha``.

        This is the factor by which one more unit of a statistic multiplies the odds of a tie,
        given the rest of the network. A decay is no coefficient, so it has no row.
        """
        intervals = self.conf_int(alpha)
        table = pd.DataFrame(
            {"odds ratio": self.params, "lower": intervals[0], "upper": intervals[1]}
        )
        with np.errstate(over="ignore"):
            return table[~self.model._parameters.is_shape].apply(np.exp)
