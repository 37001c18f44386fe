"""Ising samplers and item models beside mcising, dwave-samplers, psyspin and glmnet."""

import contextlib
import io
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import print_head, print_row, require_same, timed_runs

import unnormstat as us

CRITICAL = 0.8814
N_CHAINS = 4


def binary_items(n_items=100, n_rows=5000):
    """Items in five scales, with sparse couplings. Returns the truth too."""
    rng = np.random.default_rng(0)
    first, second = np.triu_indices(n_items, 1)
    is_within = 5 * first // n_items == 5 * second // n_items
    is_coupled = rng.random(len(first)) < np.where(is_within, 0.2, 0.01)
    couplings = is_coupled * rng.normal(0.4, 0.3, len(first))
    totals = np.bincount(first, couplings, n_items) + np.bincount(second, couplings, n_items)
    truth = np.r_[rng.normal(0, 0.5, n_items) - totals / 2, couplings]
    blank = pd.DataFrame(np.eye(n_items, dtype=int)).add_prefix("q")
    return us.PairwiseIsing(blank).simulate(truth, n_rows, seed=0), truth


def _timed_sweeps(model, params, sampler, sweeps):
    """The median seconds, and the statistics of the states in which the chains ended."""

    def run(seed, thin=sweeps // N_CHAINS):
        options = {"output": "statistics", "sampler": sampler, "burnin": 0, "thin": thin}
        return model.simulate(params, N_CHAINS, seed=seed, **options)

    run(0, thin=1)
    seconds, ends = timed_runs(run)
    return seconds, pd.concat(ends)


def samplers():
    print_head("Sampler", "unnormstat (10⁶ updates/s)", "Peer", "Peer's rate", "Ratio")
    _torus_samplers()
    _dense_sampler()


def _torus_samplers(side=256):
    from mcising import IsingSimulation

    start = us.Ising(np.eye(side), boundary="periodic")
    field = start.simulate([0, CRITICAL], seed=0, sampler="cluster", burnin=100, thin=1)[0]
    torus = us.Ising(field, boundary="periodic")
    for title, sampler, algorithm, sweeps in [
        (f"Single-site, {side}×{side} torus", "gibbs", "metropolis", 4000),
        ("Swendsen–Wang, same torus", "cluster", "swendsen_wang", 600),
    ]:

        def theirs(seed, algorithm=algorithm, sweeps=sweeps):
            simulation = IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, seed, algorithm)
            simulation.set_spins((2 * field - 1).astype(np.int8))
            simulation.sweep(sweeps, temperature=2 / CRITICAL)
            return simulation.energy()

        ours, ends = _timed_sweeps(torus, [0, CRITICAL], sampler, sweeps)
        peer, energies = timed_runs(theirs)
        # Here the energy per site has a standard deviation of about 4 / side in one state.
        our_energy = 2 - 2 * ends["beta"].mean() / field.size
        require_same(title, our_energy, np.mean(energies), within=12 / side)
        millions = sweeps * field.size / 1e6
        print_row(title, millions / ours, "mcising", millions / peer, peer / ours)


def _dense_sampler(sweeps=400_000):
    from dwave.samplers import SimulatedAnnealingSampler

    rng, title = np.random.default_rng(0), "Gibbs, 50 dense spins"
    fields, couplings = rng.normal(0, 0.2, 50), rng.normal(0, 0.1, 1225)
    items, params = us.PairwiseIsing(np.eye(50), coding="pm1"), np.r_[fields, couplings]
    pairs = dict(zip(zip(*np.triu_indices(50, 1), strict=True), -couplings, strict=True))

    def theirs(seed, sweeps=sweeps, reads=1):
        schedule = {"beta_schedule_type": "custom", "beta_schedule": [1.0]}
        options = {"num_sweeps_per_beta": sweeps, "proposal_acceptance_criteria": "Gibbs"}
        return SimulatedAnnealingSampler().sample_ising(
            list(-fields), pairs, seed=seed, num_reads=reads, **schedule, **options
        )

    # A timed run ends in one state, which says too little, so many short runs are compared.
    drawn = items.simulate(params, 1000, output="statistics", sampler="gibbs", seed=0, thin=50)
    energies = -drawn.to_numpy() @ params, theirs(0, sweeps=100, reads=1000).record.energy
    error = np.sqrt(sum(np.var(each) / len(each) for each in energies))
    require_same(title, *map(np.mean, energies), within=5 * error)
    ours, peer = _timed_sweeps(items, params, "gibbs", sweeps)[0], timed_runs(theirs)[0]
    millions = sweeps * 50 / 1e6
    print_row(title, millions / ours, "dwave-samplers", millions / peer, peer / ours)


def items():
    data = binary_items()[0]
    print_head("100 items, 5,000 rows", "unnormstat (s)", "Peer", "Peer (s)", "Ratio")
    _pseudo_likelihood(data)
    _elasso(data)


def _pseudo_likelihood(data):
    from psyspin import generalizedIsing_inference

    def fit(table):
        return us.PairwiseIsing(table, coding="pm1").fit("mple", cov_type="none", n_jobs=1).params

    def theirs(_):
        # Its two states are −½ and +½, and its default adds a small ridge.
        with contextlib.redirect_stdout(io.StringIO()):
            model = generalizedIsing_inference(Q=2, l2_lambda=0.0)
            return model.fit(data.to_numpy() - 0.5, verbose=False)

    fit(data.iloc[:, :30])
    ours, (params, *_) = timed_runs(lambda _: fit(data))
    peer, ((couplings, fields), *_) = timed_runs(theirs)
    on_unit_spins = np.r_[fields / 2, couplings[np.triu_indices(len(fields), 1)] / 4]
    require_same("Pseudo-likelihood", params, on_unit_spins, within=0.005)
    print_row("Pseudo-likelihood estimate", ours, "psyspin", peer, peer / ours)


def _elasso(data):
    us.PairwiseIsing(data.iloc[:, :5]).fit_regularized()
    ours, (result, *_) = timed_runs(lambda _: us.PairwiseIsing(data).fit_regularized())
    if not shutil.which("Rscript"):
        print_row("eLasso", ours, "glmnet", "skipped: Rscript is not on PATH", "–")
        return
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "items.csv", index=False)
        script = Path(__file__).with_name("elasso.R")
        run = subprocess.run(["Rscript", script, path], capture_output=True, text=True)
    if run.returncode:
        print_row("eLasso", ours, "glmnet", "skipped: R cannot run glmnet", "–")
        return
    peer, *slopes = map(float, run.stdout.split())
    slopes = np.reshape(slopes, (data.shape[1], -1))
    couplings = np.where(slopes * slopes.T != 0, (slopes + slopes.T) / 2, 0.0)
    # Where two λs nearly tie, rounding may choose either, so the whole matrix is compared.
    gap = np.linalg.norm(result.couplings().to_numpy() - couplings)
    require_same("eLasso", gap, 0.0, within=0.03 * np.linalg.norm(couplings))
    print_row("eLasso", ours, "glmnet", peer, peer / ours)
