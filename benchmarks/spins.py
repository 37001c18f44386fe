"""Ising samplers and item models beside mcising, dwave-samplers, psyspin and glmnet."""

import contextlib
import io
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import median_seconds, print_head, print_row, timed

import unnormstat as us

CRITICAL = 0.8814
N_CHAINS = 4


def hundred_items():
    """5,000 rows of 100 items in five scales, with sparse couplings. Returns the truth too."""
    rng = np.random.default_rng(0)
    first, second = np.triu_indices(100, 1)
    is_coupled = rng.random(len(first)) < np.where(first // 20 == second // 20, 0.2, 0.01)
    couplings = is_coupled * rng.normal(0.4, 0.3, len(first))
    totals = np.bincount(first, couplings, 100) + np.bincount(second, couplings, 100)
    truth = np.r_[rng.normal(0, 0.5, 100) - totals / 2, couplings]
    blank = pd.DataFrame(np.eye(100, dtype=int)).add_prefix("q")
    return us.PairwiseIsing(blank).simulate(truth, 5000, seed=0), truth


def _sweep_seconds(model, params, sampler, sweeps):
    def run(seed, thin=sweeps // N_CHAINS):
        options = {"output": "statistics", "sampler": sampler, "burnin": 0, "thin": thin}
        model.simulate(params, N_CHAINS, seed=seed, **options)

    run(0, thin=1)
    return median_seconds(run)


def samplers():
    from dwave.samplers import SimulatedAnnealingSampler
    from mcising import IsingSimulation

    print_head("Sampler", "unnormstat (10⁶ updates/s)", "Peer", "Peer's rate", "Ratio")
    start = us.Ising(np.eye(256), boundary="periodic")
    field = start.simulate([0, CRITICAL], seed=0, sampler="cluster", burnin=100, thin=1)[0]
    torus = us.Ising(field, boundary="periodic")
    for title, sampler, algorithm, sweeps in [
        ("Single-site, 256×256 torus", "gibbs", "metropolis", 4000),
        ("Swendsen–Wang, same torus", "cluster", "swendsen_wang", 600),
    ]:

        def theirs(seed, algorithm=algorithm, sweeps=sweeps):
            simulation = IsingSimulation(256, 1.0, 0.0, 0.0, 0.0, seed, algorithm)
            simulation.set_spins((2 * field - 1).astype(np.int8))
            simulation.sweep(sweeps, temperature=2 / CRITICAL)

        ours, peer = _sweep_seconds(torus, [0, CRITICAL], sampler, sweeps), median_seconds(theirs)
        millions = sweeps * field.size / 1e6
        print_row(title, millions / ours, "mcising", millions / peer, peer / ours)

    rng, sweeps = np.random.default_rng(0), 400_000
    fields, couplings = rng.normal(0, 0.2, 50), rng.normal(0, 0.1, 1225)
    items = us.PairwiseIsing(np.eye(50), coding="pm1")
    pairs = dict(zip(zip(*np.triu_indices(50, 1), strict=True), -couplings, strict=True))
    schedule = {
        "beta_schedule_type": "custom",
        "beta_schedule": [1.0],
        "num_sweeps_per_beta": sweeps,
    }
    ours = _sweep_seconds(items, np.r_[fields, couplings], "gibbs", sweeps)
    peer = median_seconds(
        lambda seed: SimulatedAnnealingSampler().sample_ising(
            list(-fields), pairs, seed=seed, proposal_acceptance_criteria="Gibbs", **schedule
        )
    )
    millions = sweeps * 50 / 1e6
    print_row(
        "Gibbs, 50 dense spins", millions / ours, "dwave-samplers", millions / peer, peer / ours
    )


def items():
    from psyspin import generalizedIsing_inference

    data = hundred_items()[0]
    us.PairwiseIsing(data.iloc[:, :30]).fit("mple", cov_type="none")
    us.PairwiseIsing(data.iloc[:, :5]).fit_regularized()
    print_head("100 items, 5,000 rows", "unnormstat (s)", "Peer", "Peer (s)", "Ratio")
    ours = median_seconds(lambda _: us.PairwiseIsing(data).fit("mple", cov_type="none", n_jobs=1))
    with contextlib.redirect_stdout(io.StringIO()):
        spins = 2.0 * data.to_numpy() - 1
        # Once only: it has no seed, and is slow.
        peer = timed(generalizedIsing_inference(Q=2).fit, spins, verbose=False)[0]
    print_row("Pseudo-likelihood estimate", ours, "psyspin", peer, peer / ours)

    ours = median_seconds(lambda _: us.PairwiseIsing(data).fit_regularized())
    if not shutil.which("Rscript"):
        print_row("eLasso", ours, "glmnet", "skipped: Rscript is not on PATH", "–")
        return
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "items.csv", index=False)
        script = Path(__file__).with_name("elasso.R")
        run = subprocess.run(["Rscript", script, path], capture_output=True, text=True)
    if run.returncode:
        print_row("eLasso", ours, "glmnet", "skipped: R cannot run glmnet", "–")
    else:
        print_row("eLasso", ours, "glmnet", float(run.stdout), float(run.stdout) / ours)
