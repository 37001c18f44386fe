"""These tests need the neural extra, and are skipped without it."""

import pytest

# Their networks are too small to gain from threads.
pytest.importorskip("torch").set_num_threads(1)
