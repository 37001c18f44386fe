"""ERGM fits and samplers beside ergmx and R's ergm.

``ergm_models.json`` lists the models with their reference estimates, which are exact or come
from a long chain in R's ergm 4.12. The faux.* networks are read from ergmx's copy.
"""

import json
import re
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import ergmx
import networkx as nx
import numpy as np
import pandas as pd
from timing import OPTIONS, SEEDS, print_head, print_row, require_same, timed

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


OUT_OF_TIME = "out of time"
# Monte Carlo errors, in standard errors: of a reference, of ours by default, and of a peer's.
REFERENCE_ERROR, OUR_ERROR, PEER_ERROR = 0.02, 0.03, 0.1
# The seconds that R may take to start.
R_START = 5


class Fit(NamedTuple):
    seconds: float
    coef: np.ndarray
    se: np.ndarray
    #: The Monte Carlo error of the estimates, in standard errors.
    error: np.ndarray | float = PEER_ERROR


def our_fit(model, seed, method="mle", **options):
    """None if it did not converge."""
    seconds, result = timed(model.fit, method, seed=seed, n_jobs=1, progress=False, **options)
    coef, se, mcse = (x.fillna(0).to_numpy() for x in (result.params, result.bse, result.mcse))
    return Fit(seconds, coef, se, mcse / (se + 1e-300)) if result.converged else None


def ergmx_fit(graph, formula, seed, **options):
    seconds, fit = timed(ergmx.ergm, graph, formula, seed=seed, eval_loglik=False, **options)
    coef, se = (np.array(list(x.values()), float) for x in (fit.coef, fit.stderr))
    return Fit(seconds, coef, np.nan_to_num(se)) if fit.converged else None


def fits_in_r(graph, spec, seeds):
    """A fit for each seed, or words for why there is none."""
    if not shutil.which("Rscript"):
        return "no Rscript on PATH"
    job = spec | {"directed": int(graph.is_directed()), "seeds": seeds}
    # JSON's strings and numbers are also R's.
    entries = [f"{key} = c({json.dumps(value).strip('[]')})" for key, value in job.items()]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.R").write_text(f"list({', '.join(entries)})\n")
        pd.DataFrame([data for _, data in graph.nodes(data=True)]).to_csv(f"{folder}/nodes.csv")
        pd.DataFrame(list(graph.edges)).to_csv(f"{folder}/edges.csv", index=False)
        command, limit = ["Rscript", HERE / "ergm.R", folder], R_START + OPTIONS.limit * len(seeds)
        try:
            run = subprocess.run(command, capture_output=True, text=True, timeout=limit)
        except subprocess.TimeoutExpired:
            return OUT_OF_TIME
    if run.returncode:
        return "failed"
    rows = np.nan_to_num(np.genfromtxt(run.stdout.splitlines(), ndmin=2))
    return [Fit(row[0], *row[1:].reshape(2, -1)) for row in rows]


def require_near(what, fits, reference, se_within):
    """Their mean must be within four Monte Carlo errors, and their standard errors this share."""
    _, coef, se, error = (np.mean(part, axis=0) for part in zip(*fits, strict=True))
    allowed = 4 * np.hypot(error / len(fits) ** 0.5, reference.error) * reference.se + 1e-4
    require_same(what, coef, reference.coef, within=allowed)
    require_same(f"{what}, standard errors", se, reference.se, within=se_within * reference.se)


class Case:
    def __init__(self, name):
        self.spec = spec = CASES[name]
        load = SHIPPED.get(spec["network"])
        graph = load() if load else ergmx.datasets.load(spec["network"], backend="networkx")
        self.graph = nx.convert_node_labels_to_integers(graph)
        self.options = {key: spec[key] for key in ("constraints", "offset_coef") if key in spec}
        if spec["network"] == "davis":
            self.options["bipartite"] = "bipartite"
        coef, se = np.array(spec["coef"]), np.array(spec["se"])
        self.reference = Fit(0.0, coef, se, spec.get("error", REFERENCE_ERROR))
        silent = spec.get("non_respondents", [])
        self.missing = [(i, j) for i in silent for j in self.graph if j != i]

    def model(self):
        missing = self.missing or None
        return us.ERGM(self.graph, self.spec["formula"], missing_dyads=missing, **self.options)

    def ours(self, seed):
        seconds, model = timed(self.model)
        fit = our_fit(model, seed, "mcmcmle")
        return fit and fit._replace(seconds=seconds + fit.seconds)

    def ergmx(self, seed):
        graph = self.graph.copy()
        graph.add_edges_from(self.missing, na=True)
        return ergmx_fit(graph, self.spec["formula"], seed, **self.options)

    def fits_by(self, who):
        """A fit for each seed, or words for why there is none."""
        if who == "R":
            return "fails" if self.spec.get("r_fails") else fits_in_r(self.graph, self.spec, SEEDS)
        found = [(self.ergmx if who == "ergmx" else self.ours)(seed) for seed in SEEDS]
        return "not converged" if None in found else found

    def require_mle(self, who, estimates):
        """For estimates that were made at our default tolerance."""
        found = [Fit(0.0, coef, self.reference.se, OUR_ERROR) for coef in estimates]
        require_near(f"{who} on {self.spec['id']}", found, self.reference, 1e-9)

    def errors(self, runs):
        """Each estimate's distance from the reference, in standard errors."""
        coef, se = np.array(self.spec["coef"]), np.array(self.spec["se"])
        return [z for _, found in runs for z in (found - coef)[se > 0] / se[se > 0]]


def fits():
    sides, ratios = ["unnormstat", *OPTIONS.peers], {peer: [] for peer in OPTIONS.peers}
    print_head("Model", *(f"{who} (s)" for who in sides), *(f"× {peer}" for peer in ratios))
    misses, se_misses = {who: [] for who in sides}, {who: [] for who in sides}
    for name in [name for name in CASES if name != "dixon_gwesp" and re.search(OPTIONS.only, name)]:
        case = Case(name)
        case.model().fit("mcmcmle", seed=0, mc_tol=0.5, progress=False)
        runs, seconds, se = {who: case.fits_by(who) for who in sides}, {}, case.reference.se
        for who in [who for who in sides if not isinstance(runs[who], str)]:
            se_within = 0.1 if who == "unnormstat" else 0.25
            try:
                require_near(f"{who} on {name}", runs[who], case.reference, se_within)
            except AssertionError:
                if who == "unnormstat":
                    raise
                runs[who] = "another answer"
                continue
            seconds[who] = statistics.median(fit.seconds for fit in runs[who])
            misses[who] += case.errors((fit.seconds, fit.coef) for fit in runs[who])
            se_misses[who] += [x for fit in runs[who] for x in fit.se[se > 0] / se[se > 0] - 1]
        found = {peer: seconds[peer] / seconds["unnormstat"] for peer in ratios if peer in seconds}
        for peer, ratio in found.items():
            ratios[peer].append(ratio)
        times = [seconds.get(who, runs[who]) for who in sides]
        print_row(name, *times, *(found.get(peer, "–") for peer in ratios))
    means = [statistics.geometric_mean(found) if found else "–" for found in ratios.values()]
    print_row("Geometric mean", *[""] * len(sides), *means)
    for title, errors in (("estimates, in SE", misses), ("standard errors, relative", se_misses)):
        rms = [float(np.sqrt(np.mean(np.square(z)))) if z else "–" for z in errors.values()]
        print_row(f"RMS error of {title}", *rms, *[""] * len(ratios))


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
