"""Progress, time limits, interruption, threads, forks and the cache of compiled code."""

import _thread
import io
import itertools
import multiprocessing
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import event
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import unnormstat as us
from unnormstat._jit import cache
from unnormstat._jit import compiler as compiler
from unnormstat._jit.decorators import kernel
from unnormstat.core import run as running
from unnormstat.core.errors import OutOfTime
from unnormstat.core.problem import Problem
from unnormstat.core.random import Streams, uniform


def karate():
    return us.ERGM(us.datasets.karate(), "edges + gwesp(0.25, fixed=TRUE)")


def estimates(method="mcmcmle", n_jobs=2):
    result = karate().fit(method, seed=1, mc_tol=0.15, n_jobs=n_jobs)
    return [*result.params, *result.bse]


@pytest.fixture
def always_threaded(monkeypatch):
    monkeypatch.setattr(running, "_WORTH_THREADS", 0)


@pytest.fixture
def fast_clock(monkeypatch):
    """Each look at the clock finds it a tenth of a second later."""
    ticks = itertools.count()
    monkeypatch.setattr(running.Run, "seconds", property(lambda _: next(ticks) / 10))


@pytest.mark.usefixtures("always_threaded")
@pytest.mark.parametrize("method", ["mcmcmle", "mple", "nce", "cd", "ed"])
def test_one_seed_gives_one_result_on_any_number_of_threads(method):
    assert estimates(method, n_jobs=1) == estimates(method, n_jobs=3)


def test_global_state_is_left_alone():
    before = np.random.get_state()[1].tolist()  # noqa: NPY002
    threads = threading.active_count()
    karate().fit(mc_tol=0.15, progress=True)
    assert np.random.get_state()[1].tolist() == before  # noqa: NPY002
    assert threading.active_count() == threads
    with pytest.raises(ValueError, match="not initialized"):
        numba.threading_layer()


def test_one_model_fits_on_several_threads_at_once():
    model = karate()

    def fit(seed):
        return model.fit(seed=seed, mc_tol=0.15).params.tolist()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(fit, range(3))) == [fit(seed) for seed in range(3)]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.usefixtures("always_threaded")
def test_a_worker_forked_after_a_fit_can_fit():
    expected = estimates()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(estimates).get(timeout=300) == expected


@pytest.mark.usefixtures("fast_clock")
@pytest.mark.parametrize("method", ["mcmcmle", "nce", "cd", "ed"])
def test_running_out_of_time_returns_the_last_iterate(method):
    with pytest.warns(ConvergenceWarning, match="ran out of time"):
        result = karate().fit(method, seed=1, mc_tol=1e-4, max_time=2, n_jobs=1)
    assert not result.converged
    assert result.params.tolist() == result.history[result.params.index].iloc[-1].tolist()
    assert "ran out of time" in str(result.summary())


def test_compiling_does_not_use_up_the_time_allowed(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(compiler._CLOCK, "_state", (0.0, None))
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    job = running.Run(max_time=10)
    with event.trigger_event("numba:compile"):
        now[0] += 60
        job.check()
    now[0] += 9
    job.check()
    now[0] += 2
    with pytest.raises(OutOfTime):
        job.check()


def test_an_interrupted_fit_can_go_on(monkeypatch):
    record = Problem.record

    def press_ctrl_c(problem, stage, *arguments, **details):
        record(problem, stage, *arguments, **details)
        if details:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Problem, "record", press_ctrl_c)
        with pytest.raises(KeyboardInterrupt) as interrupt:
            karate().fit(seed=1)
    stopped = interrupt.value.result
    assert not stopped.converged
    assert stopped.cov_type == "rough"
    assert "rough err" in str(stopped.summary())
    assert (stopped.bse / karate().fit(seed=1, mc_tol=0.15).bse).between(0.3, 3).all()
    assert stopped.pvalues.isna().all()
    with pytest.raises(ValueError, match="no standard errors to test with"):
        stopped.t_test("edges = 0")
    assert stopped.params.tolist() == stopped.history[stopped.params.index].iloc[-1].tolist()
    assert stopped.model.fit(start_params=stopped.params, seed=1, mc_tol=0.15).converged


@pytest.mark.usefixtures("always_threaded")
def test_ctrl_c_stops_the_workers(monkeypatch):
    monkeypatch.setattr(running, "_PATIENCE_SECONDS", 300)  # however busy the computer is
    job, both_running, threads = (
        running.Run(n_jobs=2),
        threading.Barrier(2),
        threading.active_count(),
    )

    def endless(k):
        both_running.wait()
        if k == 0:
            threading.Event().wait(0.05)
            _thread.interrupt_main()
        while True:
            job.check()

    with pytest.raises(KeyboardInterrupt):
        job.map(endless, [0, 1], 1)
    assert threading.active_count() == threads


@pytest.mark.parametrize(
    ("place", "progress", "seconds", "is_shown"),
    [
        ("terminal", None, 3, True),
        ("notebook", None, 3, True),
        ("terminal", None, 1, False),
        ("log", None, 3, False),
        ("log", True, 0, True),
        ("terminal", False, 3, False),
    ],
)
def test_when_the_bar_shows(monkeypatch, place, progress, seconds, is_shown):
    class Screen(io.StringIO):
        def isatty(self):
            return place == "terminal"

    monkeypatch.setattr(sys, "stderr", screen := Screen())
    monkeypatch.setattr(running.Run, "seconds", seconds)
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    if place != "notebook":
        del sys.modules["ipykernel"]
    with running.Run(progress=progress) as job:
        job.report("sampling", 0.5)
    assert ("sampling" in screen.getvalue()) == is_shown


@pytest.fixture
def is_compiled_afresh(tmp_path, monkeypatch):
    """Run a small kernel as a new process would, and say whether it had to be compiled."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("UNNORMSTAT_NO_CACHE", raising=False)
    expected = np.random.Generator(np.random.SFC64(np.random.SeedSequence(1).spawn(1)[0])).random()

    def run():
        compiled = kernel(uniform)
        assert compiled(Streams(1).new()) == expected
        return not compiled.stats.cache_hits

    return run


def test_a_damaged_cache_is_rebuilt(is_compiled_afresh, tmp_path):
    assert [is_compiled_afresh(), is_compiled_afresh()] == [True, False]
    (entry,) = tmp_path.rglob("*.nbc")
    sound = entry.read_bytes()
    for damaged in (b"", sound[:-99], sound[:999] + bytes([sound[999] ^ 1]) + sound[1000:]):
        entry.write_bytes(damaged)
        assert [is_compiled_afresh(), is_compiled_afresh()] == [True, False]


def test_an_edit_to_any_source_replaces_the_cached_code(is_compiled_afresh, monkeypatch, tmp_path):
    source = tmp_path / "package/deep/inside.py"
    source.parent.mkdir(parents=True)
    for text, is_new in [("a = 1", True), ("a = 1", False), ("a = 2", True)]:
        source.write_text(text)
        monkeypatch.setattr(cache, "_SOURCES", cache.digest_of_sources(tmp_path / "package"))
        assert is_compiled_afresh() == is_new
        assert len(list(tmp_path.rglob("*.nbc"))) == 1


def test_kernels_run_where_nothing_is_writable(is_compiled_afresh, monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise PermissionError

    for owner, name in [(tempfile, "TemporaryFile"), (Path, "write_bytes")]:
        with monkeypatch.context() as patch:  # when a kernel is defined, and when it is stored
            patch.setattr(owner, name, refuse)
            assert is_compiled_afresh()
    assert not list(tmp_path.rglob("*.nbc"))


def test_the_cache_can_be_switched_off(is_compiled_afresh, monkeypatch):
    monkeypatch.setenv("UNNORMSTAT_NO_CACHE", "1")
    assert [is_compiled_afresh(), is_compiled_afresh()] == [True, True]


def test_importing_compiles_nothing_and_loads_no_plotting(monkeypatch):
    monkeypatch.setenv("UNNORMSTAT_NO_CACHE", "1")
    script = (
        "import sys; from numba.core import event\n"
        "with event.install_recorder('numba:compile') as compiled: import unnormstat\n"
        "print(compiled.buffer, {'matplotlib', 'arviz', 'igraph', 'PIL'} & set(sys.modules))"
    )
    root = Path(us.__file__).parents[1]
    run = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert run.stdout.strip() == "[] set()", run.stderr
