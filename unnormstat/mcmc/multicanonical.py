"""Flat-histogram sampling (Berg and Neuhaus 1992), for items that come on in rare bursts.

Let K be the number of sites that are on. Chains sample p(x)·exp(b_K), and their draws carry the
weight exp(−b_K). Half of the time then goes where the model puts it, and half is spread over all
K. So bursts are well sampled, and a dense mode is seen while it is still light.
"""

import numpy as np
from scipy.special import log_softmax

from unnormstat.core.arrays import Array
from unnormstat.mcmc.chains import Chains

_DRAWS = 1500
_MIN_ROUNDS, _MAX_ROUNDS = 4, 40
# Counts that the data never show get this share of the time that they otherwise would.
_UNSEEN = 0.1


class Multicanonical:
    """Learns the model's distribution of K, as the slopes of its log, and from that sets b."""

    def __init__(self, chains: Chains, data: Array) -> None:
        self.chains, seen = chains, np.count_nonzero(data, axis=1)
        counts = np.arange(data.shape[1] + 1)
        shares = np.where((seen.min() <= counts) & (counts <= seen.max()), 1.0, _UNSEEN)
        shares /= 1 + np.abs(counts - np.median(seen))
        self._flat = shares / shares.sum()
        self._slopes = np.full(data.shape[1], np.nan)

    def adapt(self, eta: Array) -> None:
        """Tune b in trial runs at η. It then stays fixed, so the draws that count are exact."""
        chains, evidence = self.chains, np.zeros(len(self._slopes))
        bias = np.zeros(len(self._flat)) if np.isnan(self._slopes).all() else self._bias()
        for done in range(1, _MAX_ROUNDS + 1):
            chains.bias = bias
            counts = np.count_nonzero(chains.draw(eta, _DRAWS, 1, burnin=20), axis=2)
            visits = np.bincount(counts.ravel(), minlength=len(bias))
            effective_size = visits[1:] * visits[:-1] / np.maximum(visits[1:] + visits[:-1], 1)
            found = np.diff(np.log(np.maximum(visits, 1)) - bias)
            evidence += effective_size
            is_seen = effective_size > 0
            old = np.nan_to_num(self._slopes[is_seen])
            self._slopes[is_seen] = (
                old + (found[is_seen] - old) * (effective_size / evidence.clip(0.5))[is_seen]
            )
            bias = self._bias()
            if done >= _MIN_ROUNDS and evidence.min() > 5:
                break
        chains.bias = bias

    def _bias(self) -> Array:
        known = np.flatnonzero(~np.isnan(self._slopes))
        if not len(known):
            return np.zeros(len(self._flat))
        slopes = np.interp(np.arange(len(self._slopes)), known, self._slopes[known])
        log_chances = log_softmax(np.r_[0.0, np.cumsum(slopes)])
        return np.logaddexp(0.0, np.log(self._flat) - log_chances)
