"""Run the benchmarks beside their peers, and print Markdown tables for docs/performance.md.

    python benchmarks/run.py [PART ...]

Use an otherwise idle machine. R's ergm, glmnet and jsonlite are used if Rscript is on PATH.
"""

import argparse
import warnings
from importlib import import_module

from timing import hardware, use_one_thread

PARTS = {
    "ergm-fits": ("networks", "fits"),
    "ergm-samplers": ("networks", "samplers"),
    "ergm-estimators": ("estimators", "beside_the_release"),
    "many-networks": ("many_networks", "fits"),
    "btergm": ("many_networks", "bootstrap"),
    "ising-samplers": ("spins", "samplers"),
    "items": ("spins", "items"),
    "items-mle": ("items_mle", "fits"),
    "gof": ("checks", "goodness_of_fit"),
    "ordinal-items": ("levels", "ordinal_items"),
    "potts-fields": ("levels", "potts_fields"),
    "probe": ("modes", "probe"),
    "threads": ("scale", "threads"),
    "start-up": ("start_up", "first_fits"),
    "dixon": ("growth", "dixon"),
    "growth": ("growth", "networks"),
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
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    use_one_thread()
    warnings.simplefilter("ignore")
    print(hardware())
    for part in parts:
        module, function = PARTS[part]
        getattr(import_module(module), function)()
