"""Neural energies on the seven 32-bit planar sets, as Markdown rows.

    python benchmarks/neural.py [SET ...] [--methods METHOD ...]

Every method trains the default energy for the same steps, on the same rows and one thread. A point
is a sign and a 15-bit Gray code for each coordinate. The score is the held-out negative
log-likelihood, in nats, and its excess over the entropy, which is found from fifth neighbours with
no model. An excess has a standard error of about 0.004, without the variation between training
seeds. Published tables scale the coordinates otherwise, which moves a score by about 0.03.
"""

import argparse
import math

from timing import hardware, print_head, print_row, timed, use_one_thread

use_one_thread()

import numpy as np  # noqa: E402
from planar import SETS, encoded, surprisals  # noqa: E402

from unnormstat import EstimationError  # noqa: E402
from unnormstat.neural import EnergyModel  # noqa: E402
from unnormstat.perturbations import Bernoulli  # noqa: E402

# Without the ridge, the grid can leave wells more than two flips from any of the data.
BUDGET = {"steps": 4000, "batch_size": 256, "lr": 0.01, "ridge": 100, "seed": 1, "progress": False}
METHODS = {
    "bernoulli": {"method": "ed", "m": 4, "perturbation": Bernoulli(0.1)},
    "grid": {"method": "ed", "m": 4, "perturbation": "grid"},
    "grad_bernoulli": {"method": "ed", "m": 4, "perturbation": "grad_bernoulli"},
    "grad_grid": {"method": "ed", "m": 4, "perturbation": "grad_grid"},
    # Half a sweep is 16 updates, which cost about as much as a gradient-informed step.
    "persistent_cd": {"method": "cd", "persistent": True, "sweeps": 0.5},
}
TRAINING_ROWS, HELD_OUT_ROWS, ENTROPY_ROWS = 2_000_000, 200_000, 1_000_000
LOG_Z_ERROR, LOG_Z_SECONDS = 0.004, 120
#: These methods must come this close to the entropy, in nats.
TARGETS = {"bernoulli": 0.05, "grid": 0.05}


def standard_error(values):
    return values.std() / math.sqrt(len(values))


def run_set(name, methods):
    """Print a row for each method, and return those that miss their target."""
    (generate, scale), rng = SETS[name], np.random.default_rng(list(SETS).index(name))
    model = EnergyModel(encoded(generate(TRAINING_ROWS, rng), scale), support="binary")
    points = generate(HELD_OUT_ROWS, rng)
    ideal = surprisals(points, generate(ENTROPY_ROWS, rng), scale)
    entropy = f"{ideal.mean():.3f} ± {standard_error(ideal):.3f}"
    model.fit(steps=1)  # torch imports its optimisers on first use, which is not to be timed
    misses = []
    for method in methods:
        seconds, result = timed(model.fit, **BUDGET, **METHODS[method])
        try:
            log_z = result.log_partition(tol=LOG_Z_ERROR, max_time=LOG_Z_SECONDS, progress=False)
        except EstimationError:
            print_row(name, entropy, method, "no log Z", "", f"{seconds:.0f}")
            if method in TARGETS:
                misses.append(f"{method} on {name}")
            continue
        losses = result.energy(encoded(points, scale)) + log_z.value
        excess = losses - ideal
        error = math.hypot(log_z.mcse, standard_error(excess))
        shown = f"{losses.mean():.3f}", f"{excess.mean():.3f} ± {error:.3f}", f"{seconds:.0f}"
        print_row(name, entropy, method, *shown)
        if excess.mean() > TARGETS.get(method, math.inf):
            misses.append(f"{method} on {name}")
    return misses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", help=f"any of: {', '.join(SETS)}")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    arguments = parser.parse_args()
    if unknown := set(arguments.sets) - set(SETS):
        parser.error(f"unknown sets: {', '.join(unknown)}")
    print(hardware())
    print_head("Set", "Entropy", "Method", "Held-out NLL", "Excess", "CPU seconds to train")
    misses = [miss for name in arguments.sets or SETS for miss in run_set(name, arguments.methods)]
    assert not misses, f"Too far above the entropy: {', '.join(misses)}."
