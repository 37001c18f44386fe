"""Fit a real network and a real lattice with every estimator. Run by ``make demo``."""

import unnormstat as us

METHODS = ["mcmcmle", "nce", "cd", "ed", "mple"]

print("Zachary's karate club: ties within a faction, and among friends of friends\n")
club = us.ERGM(us.datasets.karate(), "edges + nodematch('club') + gwesp(0.25, fixed=TRUE)")
comparison = club.compare(METHODS, seed=1)
print(comparison["mcmcmle"].summary(), comparison, sep="\n\n")

# A strip this narrow has an exact answer to hold the others to.
print("\nDiggle's heather, every fourth pixel: a strip of 50 × 12 sites\n")
heath = us.Ising(us.datasets.heather(step=4)[:, :12])
print(heath.compare(["exact", *METHODS], seed=1))
print("\nOn a first run, the times include compiling.")
