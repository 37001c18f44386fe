"""The estimating equations of binary models, written out over all of a small sample space.

Each ``scores(params)`` has a row for every outcome: its score, averaged exactly over whatever
the estimator would draw at random.
"""

import numpy as np
from scipy import optimize, special


class Equations:
    def __init__(self, space):
        self.space, self.statistics = space, space.statistics
        self.states = np.array([np.ravel(outcome) for outcome in space.outcomes], int)
        self.n_sites = self.states.shape[1]
        #: For each pair of outcomes, the sites at which they differ.
        self.differs = self.states[:, None] != self.states
        self.distance = self.differs.sum(axis=2)
        data = np.asarray(space.model.spec.family.data)
        self.counts = (data[:, None] == self.states).all(axis=2).sum(axis=0)

    def windows(self, windows, params, keeps_sum=False):
        """T less its mean given the sites outside a window, over equally likely windows."""
        weights, means = np.exp(self.space.energies(params)), []
        sums = self.states.sum(axis=1)
        for window in windows:
            competes = ~np.delete(self.differs, list(window), axis=2).any(axis=2)
            if keeps_sum:
                competes &= sums[:, None] == sums
            means.append(_rows_summing_to_one(competes * weights) @ self.statistics)
        return self.statistics - np.mean(means, axis=0)

    def gibbs_moves(self, params, steps):
        """The transition matrix of this many updates at random sites."""
        energies = self.space.energies(params)
        moves = (self.distance == 1) * special.expit(energies - energies[:, None]) / self.n_sites
        return np.linalg.matrix_power(moves + np.diag(1 - moves.sum(axis=1)), steps)

    def divergence(self, params, steps):
        return self.statistics - self.gibbs_moves(params, steps) @ self.statistics

    def flips(self, odds):
        """The transition matrix of independent flips, with these odds at each outcome and site."""
        odds = np.broadcast_to(odds, self.states.shape)[:, None]
        return (np.where(self.differs, odds, 1) / (1 + odds)).prod(axis=2)

    def informed_odds(self, params):
        energies = self.space.energies(params)
        flipped = (self.differs & (self.distance == 1)[..., None]).argmax(axis=1)
        return np.exp((energies[flipped] - energies[:, None]) / 2) / (self.n_sites - 1)

    def discrepancy(self, moves, params, m=4):
        """Energy discrepancy, when y and then each of m alternatives come from ``moves``.

        A candidate with weight a has the share a / Σa. Writing 1 / Σa as ∫ exp(−t Σa) dt turns
        the sum over all sets of alternatives into a power of the sum over one.
        """
        moves, statistics = _rows_summing_to_one(moves), self.statistics
        back = np.divide(moves.T, moves, out=np.ones_like(moves), where=moves > 0)
        weights = np.exp(self.space.energies(params)) * back  # by y, then by candidate
        weights /= (moves * weights).sum(axis=1, keepdims=True)
        step = 0.5
        t = np.exp(np.arange(-20, 12, step))
        decays = np.exp(-t[:, None, None] * weights)
        others = m * step * t[:, None] * (moves * decays).sum(axis=2) ** (m - 1)
        rivals = others[..., None] * moves * weights * decays
        # The expected share of each rival, against each datum.
        shares = (moves.T * decays).reshape(-1, len(moves)).T @ rivals.reshape(-1, len(moves))
        return shares.sum(axis=1, keepdims=True) * statistics - shares @ statistics

    def root(self, scores, start):
        found = optimize.root(lambda params: self.counts @ scores(params), start, tol=1e-11)
        assert np.abs(found.fun).max() < 1e-6
        return found.x

    def sandwich_errors(self, scores, params, counts):
        """The errors of the root, on data that hold each outcome so many times."""
        slope = optimize.approx_fprime(params, lambda at: counts @ scores(at), 1e-6)
        bread, each = np.linalg.inv(slope), scores(params)
        return np.sqrt(np.diag(bread @ (each.T * counts) @ each @ bread.T))


def _rows_summing_to_one(matrix):
    return matrix / matrix.sum(axis=1, keepdims=True)
