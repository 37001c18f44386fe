"""Run a benchmark's function in a process of its own, on the working tree or on the release."""

import os
import pickle
import resource
import subprocess
import sys
import tempfile
import warnings
from functools import cache
from pathlib import Path

RELEASE = "f5f4972"
_ROOT = Path(__file__).resolve().parents[1]


@cache
def _released_tree():
    """The release's files, from git. They are kept, so that its kernels stay compiled."""
    tree = _ROOT / ".released" / RELEASE
    if not tree.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=_ROOT)
        tree.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
    return tree


def environment(*, released):
    """Variables under which a new ``python -P`` imports this version of the package."""
    paths = [str(_released_tree() if released else _ROOT), str(_ROOT / "benchmarks")]
    inherited = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths + inherited)}


def in_new_process(function, *arguments, released=False):
    """What ``function(*arguments)`` returns, and the peak memory of its process in GB.

    For the release, the function's module must import only what the release has.
    """
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder) / "job"
        job.write_bytes(pickle.dumps((function, arguments)))
        command = [sys.executable, "-P", __file__, job]
        subprocess.run(command, env=environment(released=released), check=True)
        return pickle.loads(job.read_bytes())


def _peak_gigabytes():
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, ru_maxrss starts from the parent's peak.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job = Path(sys.argv[1])
    function, arguments = pickle.loads(job.read_bytes())
    job.write_bytes(pickle.dumps((function(*arguments), _peak_gigabytes())))
