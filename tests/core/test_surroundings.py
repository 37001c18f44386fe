"""Consoles, threads and settings of other libraries that the package must put up with."""

import io
import os
import subprocess
import sys
import threading
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xarray

import unnormstat as us
from unnormstat.core.errors import warn
from unnormstat.postfit.diagnostics import to_arviz
from unnormstat.postfit.refits import attempt


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_everything_prints_on_a_narrow_console(monkeypatch, encoding):
    table = us.datasets.lsat().iloc[:, :3].set_axis(["сон", "é", "θ"], axis=1)
    fit = us.PairwiseIsing(table).fit()
    field = us.Ising(np.tri(3), exog={"z": np.where(np.eye(3), "лес", "луг")})
    with pytest.raises(us.NoEstimateError) as raised:
        us.PairwiseIsing(table.assign(copy=table["сон"])).fit()
    things = [fit, fit.model, field, fit.summary(), fit.gof(8, seed=1), raised.value]
    things += [fit.model.fit_regularized().summary(), fit.model.compare(["exact"])]

    console = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    print(*things, *map(repr, things[:5]))
    assert rb"h[\u0441\u043e\u043d]" in console.buffer.getvalue()
    assert "h[сон]" in fit.summary().as_text()


def test_a_replicate_silences_only_its_own_thread():
    has_started, may_end = threading.Event(), threading.Event()

    def replicate():
        warn("from the replicate")
        has_started.set()
        may_end.wait()

    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        thread = threading.Thread(target=attempt, args=(replicate,))
        thread.start()
        has_started.wait()
        warn("from the user's thread")
        may_end.set()
        thread.join()
    assert [str(warning.message) for warning in seen] == ["from the user's thread"]


def test_any_name_suits_the_trees_of_arviz_1(monkeypatch):
    def from_dict(groups):
        variables = {name: (("chain", "draw"), x) for name, x in groups["posterior"].items()}
        return xarray.DataTree.from_dict({"posterior": xarray.Dataset(variables)})

    arviz = SimpleNamespace(__version__="1.3.0", from_dict=from_dict)
    monkeypatch.setitem(sys.modules, "arviz", arviz)
    draws = np.arange(24.0).reshape(2, 4, 3)
    chains = to_arviz(["h[y/n]", "h[y|n]", "draw"], draws).posterior
    assert list(chains.data_vars) == ["h[y|n]_", "h[y|n]", "draw_"]
    assert np.array_equal(chains["h[y|n]"], draws[:, :, 1])


@pytest.mark.slow
def test_switching_numba_off_changes_no_result():
    script = (
        "import numba, unnormstat as us\n"
        "model = us.ERGM(us.datasets.karate(), 'edges + triangle')\n"
        "own = us.ExponentialFamily([0.5, 1.5], lambda x: x[0] ** 2, support='real')\n"
        "print(*model.statistics(), *own.statistics(), numba.config.DISABLE_JIT)"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "UNNORMSTAT_NO_CACHE": "1"}
    command, root = [sys.executable, "-c", script], Path(us.__file__).parents[1]
    run = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert run.stdout.split() == ["78.0", "45.0", "2.5", "1"], run.stderr
