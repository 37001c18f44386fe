"""Whatever was released keeps its name, its parameters and their defaults. Additions are free."""

import pytest

from tests.support.signatures import breaks, broken_promises, interface


def test_released_calls_still_work():
    assert broken_promises(interface(), neural=False) == []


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
