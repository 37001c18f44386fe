import os
import signal

import matplotlib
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
