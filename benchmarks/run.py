"""Run the benchmarks beside their peers, and print Markdown tables for docs/performance.md.

    python benchmarks/run.py [PART ...] [OPTION ...]

Use an otherwise idle machine. R's ergm, glmnet and jsonlite are used if Rscript is on PATH.
"""

import argparse
import warnings
from importlib import import_module
from pathlib import Path

from timing import OPTIONS, SEEDS, hardware, use_one_thread

PARTS = {
    "ergm-fits": ("networks", "fits"),
    "real-networks": ("real", "fits"),
    "ergm-samplers": ("networks", "samplers"),
    "ergm-estimators": ("estimators", "beside_the_release"),
    "many-networks": ("many_networks", "fits"),
    "btergm": ("many_networks", "bootstrap"),
    "ising-samplers": ("spins", "samplers"),
    "items": ("spins", "items"),
    "items-mle": ("items_mle", "fits"),
    "spikes": ("items_mle", "spikes"),
    "item-covariates": ("items_mle", "covariates"),
    "elasso-missing": ("items_mle", "missing_answers"),
    "long-tables": ("long_tables", "fits"),
    "alaam": ("actors", "alaam"),
    "gof": ("checks", "goodness_of_fit"),
    "ordinal-items": ("levels", "ordinal_items"),
    "potts-fields": ("levels", "potts_fields"),
    "probe": ("modes", "probe"),
    "threads": ("scale", "threads"),
    "start-up": ("start_up", "first_fits"),
    "dixon": ("growth", "dixon"),
    "growth": ("growth", "networks"),
    "growth-alone": ("growth", "networks_alone"),
    "million": ("growth", "million"),
    "lattice-growth": ("growth", "lattices"),
    "valued": ("valued", "fits"),
    "attributes": ("walls", "attributes"),
    "node-effects": ("walls", "node_effects"),
    "lists": ("walls", "lists"),
    "series": ("walls", "series"),
    "reading": ("reading", "edge_lists"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(PARTS)}")
    parser.add_argument("--seeds", type=int, default=len(SEEDS), help="runs of each timing")
    networks = parser.add_argument_group("for ergm-fits and real-networks")
    networks.add_argument("--only", metavar="REGEX", help="the models to fit")
    networks.add_argument("--peers", nargs="*", choices=OPTIONS.peers)
    networks.add_argument("--limit", type=float, metavar="SECONDS", help="for a fit of a peer")
    networks = parser.add_argument_group("for real-networks")
    networks.add_argument("--folder", type=Path, help="see benchmarks/real.py")
    networks.add_argument("--own-limit", type=float, metavar="SECONDS", help="for a fit of ours")
    parts = parser.parse_args(namespace=OPTIONS).parts or PARTS
    SEEDS[:] = range(1, OPTIONS.seeds + 1)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    use_one_thread()
    warnings.simplefilter("ignore")
    print(hardware())
    for part in parts:
        module, function = PARTS[part]
        getattr(import_module(module), function)()
