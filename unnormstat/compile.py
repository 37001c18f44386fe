"""``python -m unnormstat.compile`` compiles the kernels now, for an image, a cluster or CI.

It fits a small model of each kind by each method, and so fills the cache that later runs read.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import suppress

import networkx as nx
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import unnormstat as us
from unnormstat.core.errors import EstimationError, silenced
from unnormstat.fitting import methods_of
from unnormstat.model import Model

_USUAL_TERMS = "edges + nodematch('club') + gwesp(0.25, fixed=TRUE) + gwdegree(0.25, fixed=TRUE)"


def _levels(rows: int, columns: int, count: int) -> pd.DataFrame:
    return pd.DataFrame(np.random.default_rng(0).integers(count, size=(rows, columns)))


def _counted() -> nx.Graph:
    graph = us.datasets.florentine()
    nx.set_edge_attributes(graph, {tie: 1 + k % 3 for k, tie in enumerate(graph.edges)}, "count")
    return graph


def _waves() -> list[nx.Graph]:
    return [us.datasets.sampson(wave) for wave in (2, 3)]


_MODELS: dict[str, list[Callable[[], Model]]] = {
    "networks": [
        lambda: us.ERGM(us.datasets.karate(), _USUAL_TERMS),
        lambda: us.ERGM(us.datasets.sampson(), "edges + mutual", constraints="bd(maxout=8)"),
        lambda: us.TERGM(_waves(), "Form(~edges + mutual + transitiveties) + Persist(~edges)"),
    ],
    "valued": [
        lambda: us.ERGM(
            _counted(), "sum + nonzero + transitiveweights", response="count", reference="Poisson"
        ),
    ],
    "items": [
        lambda: us.PairwiseIsing(_levels(200, 4, 2)),
        lambda: us.PairwisePotts(_levels(200, 3, 3)),
    ],
    "fields": [
        lambda: us.Ising(_levels(8, 8, 2).to_numpy()),
        lambda: us.Potts(_levels(6, 6, 3).to_numpy()),
    ],
    "own": [
        lambda: us.ExponentialFamily(_levels(100, 3, 2), lambda x: (x.sum(), x[0] * x[1])),
        lambda: us.ExponentialFamily(
            _levels(100, 1, 5), lambda x: (x[0], x[0] ** 2), support="count"
        ),
        lambda: us.ExponentialFamily(
            _levels(100, 1, 50) / 7, lambda x: (x[0], x[0] ** 2), support="real"
        ),
    ],
}


def _exercise(kind: str) -> str:
    started = time.perf_counter()
    with silenced():
        for build in _MODELS[kind]:
            model = build()
            for method in methods_of(model.spec):
                # A method may not suit the model, and the estimates do not matter.
                with suppress(ValueError, EstimationError):
                    result = model.fit(method, mc_tol=0.5, seed=1, n_jobs=1, progress=False)
                    if method == "mle":
                        result.gof(2, seed=1, n_jobs=1)
    return f"{kind}: {time.perf_counter() - started:.0f} s"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m unnormstat.compile", description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"any of {', '.join(_MODELS)}; by default all")
    kinds = parser.parse_args(arguments).kinds or list(_MODELS)
    if unknown := [kind for kind in kinds if kind not in _MODELS]:
        parser.error(f"{unknown[0]!r} is none of {', '.join(_MODELS)}")
    pool = Parallel(-1 if len(kinds) > 1 else 1, return_as="generator")
    for line in pool(delayed(_exercise)(kind) for kind in kinds):
        print(line, flush=True)


if __name__ == "__main__":
    main()
