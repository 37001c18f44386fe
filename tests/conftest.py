import os
import signal
from fnmatch import fnmatchcase

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

# Before numba is imported: every kernel in the tests runs with bounds checking on.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
matplotlib.use("Agg")
# A shell starts a background job with Ctrl-C ignored, and the tests of it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

# No deadline, because the first example may have to compile a kernel.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    if marker := item.get_closest_marker("slow_except"):
        is_quick = any(fnmatchcase(item.callspec.id, pattern) for pattern in marker.args)
        if not is_quick:
            item.add_marker(pytest.mark.slow)
