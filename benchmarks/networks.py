"""ERGM fits and samplers beside ergmx and R's ergm.

``ergm_models.json`` lists the models with their reference estimates, which are exact or come
from a long chain in R's ergm 4.12. The faux.* networks are read from ergmx's copy.
"""

import json
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import ergmx
import networkx as nx
import numpy as np
from timing import SEEDS, print_head, print_row, require_same, timed

import unnormstat as us
from unnormstat.mcmc.diagnostics import autocorrelation_times

HERE = Path(__file__).parent
CASES = {case["id"]: case for case in json.loads((HERE / "ergm_models.json").read_text())}
SHIPPED = {
    "flomarriage": us.datasets.florentine,
    "flobusiness": lambda: us.datasets.florentine("business"),
    "samplike": us.datasets.sampson,
    "samplk1": lambda: us.datasets.sampson(1),
    "samplk3": lambda: us.datasets.sampson(3),
    "davis": us.datasets.davis,
    "karate": us.datasets.karate,
    "kapferer": us.datasets.kapferer,
}
# Sweeps for us and proposals for ergmx between draws, and how many draws. Both sides keep three
# or more draws in an autocorrelation time, so that thinning loses neither of them much.
CHAINS = {
    "mesa_gwesp": (3, 4096, 10_000),
    "magnolia_gwesp": (2, 32768, 4000),
    "dixon_gwesp": (96, 262144, 800),
}


class Case:
    def __init__(self, name):
        self.spec = spec = CASES[name]
        load = SHIPPED.get(spec["network"])
        graph = load() if load else ergmx.datasets.load(spec["network"], backend="networkx")
        self.graph = nx.convert_node_labels_to_integers(graph)
        self.options = {key: spec[key] for key in ("constraints", "offset_coef") if key in spec}
        if spec["network"] == "davis":
            self.options["bipartite"] = "bipartite"
        silent = spec.get("non_respondents", [])
        self.missing = [(i, j) for i in silent for j in self.graph if j != i]

    def model(self):
        missing = self.missing or None
        return us.ERGM(self.graph, self.spec["formula"], missing_dyads=missing, **self.options)

    def ours(self, seed, method="mcmcmle"):
        result = self.model().fit(method, seed=seed, n_jobs=1, progress=False)
        assert result.converged, f"{method} did not converge on {self.spec['id']}."
        return result.params.to_numpy()

    def ergmx(self, seed):
        graph = self.graph.copy()
        graph.add_edges_from(self.missing, na=True)
        fit = ergmx.ergm(graph, self.spec["formula"], seed=seed, eval_loglik=False, **self.options)
        return np.array(list(fit.coef.values()) if hasattr(fit.coef, "values") else fit.coef)

    def r(self):
        """For each seed, R's seconds and estimates; None if R is absent or fails."""
        if self.spec.get("r_fails") or not shutil.which("Rscript"):
            return None
        nodes = dict(self.graph.nodes(data=True))
        job = self.spec | {
            "directed": self.graph.is_directed(),
            "nodes": list(nodes.values()),
            "edges": list(self.graph.edges),
            "seeds": SEEDS,
        }
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "job.json").write_text(json.dumps(job, default=float))
            run = subprocess.run(["Rscript", HERE / "ergm.R", path], capture_output=True, text=True)
        if run.returncode:
            print(f"R skipped for {self.spec['id']}: {run.stderr.strip().splitlines()[-2:]}")
            return None
        rows = np.loadtxt(run.stdout.splitlines(), ndmin=2)
        return [(row[0], row[1:]) for row in rows]

    def require_mle(self, who, estimates):
        """Over the seeds, the mean estimate must be near the reference."""
        coef, se = np.array(self.spec["coef"]), np.array(self.spec["se"])
        what = f"{who} on {self.spec['id']}"
        require_same(what, np.mean(estimates, axis=0), coef, within=0.5 * se + 1e-4)

    def errors(self, runs):
        """Each estimate's distance from the reference, in standard errors."""
        coef, se = np.array(self.spec["coef"]), np.array(self.spec["se"])
        return [z for _, found in runs for z in (found - coef)[se > 0] / se[se > 0]]


def fits():
    if not shutil.which("Rscript"):
        print("R is skipped: Rscript is not on PATH.")
    print_head("Model", "unnormstat (s)", "ergmx (s)", "R (s)", "× ergmx", "× R")
    ratios, errors = {"ergmx": [], "R": []}, {"unnormstat": [], "ergmx": [], "R": []}
    for name in [name for name in CASES if name != "dixon_gwesp"]:
        case = Case(name)
        case.model().fit("mcmcmle", seed=0, mc_tol=0.5, progress=False)
        runs = {
            "unnormstat": [timed(case.ours, seed) for seed in SEEDS],
            "ergmx": [timed(case.ergmx, seed) for seed in SEEDS],
            "R": case.r(),
        }
        seconds = {who: statistics.median(t for t, _ in run) for who, run in runs.items() if run}
        for who in seconds:
            case.require_mle(who, [found for _, found in runs[who]])
            errors[who] += case.errors(runs[who])
        found = {peer: seconds[peer] / seconds["unnormstat"] for peer in ratios if peer in seconds}
        for peer, ratio in found.items():
            ratios[peer].append(ratio)
        print_row(name, *(seconds.get(w, "–") for w in runs), *(found.get(p, "–") for p in ratios))
    means = [statistics.geometric_mean(found) if found else "–" for found in ratios.values()]
    print_row("Geometric mean", "", "", "", *means)
    rms = [float(np.sqrt(np.mean(np.square(z)))) if z else "–" for z in errors.values()]
    print_row("RMS error, in standard errors", *rms, "", "")


def mean_and_error(runs):
    """Of each statistic, over all the chains of one side."""
    chains = np.concatenate([x for _, x in runs])
    pooled = np.concatenate(list(chains))
    effective = len(pooled) / autocorrelation_times(chains)
    return pooled.mean(axis=0), pooled.std(axis=0) / np.sqrt(effective)


def effective_rate(runs):
    """Effective draws of the slowest statistic per CPU second, as a median over seeds."""
    return statistics.median(
        x.shape[0] * x.shape[1] / autocorrelation_times(x).max() / seconds for seconds, x in runs
    )


def samplers():
    print_head("Model", "unnormstat (draws/s)", "ergmx (draws/s)", "× ergmx")
    for name, (thin, interval, n) in CHAINS.items():
        case = Case(name)
        model, coef = case.model(), case.spec["coef"]
        model.simulate(coef, output="statistics", burnin=0, thin=1)

        # Both sides run four chains from the data, after a burn-in of a tenth of their length.
        def ours(seed, model=model, coef=coef, thin=thin, n=n):
            options = {"seed": seed, "burnin": thin * n // 40, "thin": thin}
            draws = model.simulate(coef, n, output="statistics", **options)
            return draws.to_numpy().reshape(4, n // 4, -1)

        def theirs(seed, case=case, coef=coef, interval=interval, n=n):
            options = {"output": "stats", "burnin": interval * n // 40, "interval": interval}
            arguments = case.graph, case.spec["formula"], coef, n // 4
            return np.array(
                [ergmx.simulate(*arguments, seed=4 * seed + k, **options) for k in range(4)]
            )

        runs = [[timed(draw, seed) for seed in SEEDS] for draw in (ours, theirs)]
        means, errors = zip(*map(mean_and_error, runs), strict=True)
        require_same(name, *means, within=5 * np.hypot(*errors))
        rates = [effective_rate(of_side) for of_side in runs]
        print_row(name, *map(float, rates), float(rates[0] / rates[1]))
