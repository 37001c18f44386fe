"""Whatever was released keeps its name, its parameters and their defaults. Additions are free."""

import json
from pathlib import Path

import pytest

from tests.support.signatures import breaks, interface

RELEASES = sorted(Path(__file__).parent.glob("*.json"))


def test_released_calls_still_work():
    assert RELEASES
    now, faults = interface(), []
    for release in RELEASES:
        for name, old in json.loads(release.read_text()).items():
            if name not in now:
                faults.append(f"{name} is gone")
            elif old is not None and now[name] is None:
                faults.append(f"{name} can no longer be called")
            elif old is not None:
                faults += [f"{name}: {fault}" for fault in breaks(old, now[name])]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    ("new", "is_broken"),
    [
        ("a, b=1, *, c=2, d=3", False),
        ("a=0, b=1, e=4, *, f=5, d=3, c=2, **more", False),
        ("a, b=1, *, c=2", True),
        ("x, b=1, *, c=2, d=3", True),
        ("a, e=4, b=1, *, c=2, d=3", True),
        ("a, *, b=1, c=2, d=3", True),
        ("a, b=1, *, c=9, d=3", True),
        ("a, b=1, *, c, d=3", True),
        ("a, b=1, *, c=2, d=3, e", True),
    ],
)
def test_what_counts_as_a_break(new, is_broken):
    assert bool(breaks(["a", "b=1", "*", "c=2", "d=3"], new.split(", "))) == is_broken
