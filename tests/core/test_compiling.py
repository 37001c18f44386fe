"""Steps, subroutines and references behave as the plain Python that they are written in."""

import gc
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numba
import numpy as np
import pytest

import unnormstat as us
from unnormstat._jit.decorators import (
    address_of,
    allocating_kernel,
    call_at,
    inlined,
    kernel,
    subroutine,
)
from unnormstat._jit.references import by_reference


class Inner(NamedTuple):
    is_on: bool
    table: np.ndarray
    shares: tuple[float, float]


@by_reference
class Outer(NamedTuple):
    small: np.int8
    inner: Inner
    out: np.ndarray


@inlined
def row_of(table, k):
    return table[k]


@subroutine
def weigh(inner, k):
    if k >= len(inner.table):
        raise ValueError("no such row")
    return inner.shares[inner.is_on + 0] * row_of(inner.table, k)[1]


def write(inner, k, out):
    out[k] = weigh(inner, k)


@kernel
def write_all(outer, address):
    for k in range(len(outer.out)):
        inner = outer.inner if k % 2 else Inner(False, outer.inner.table, (1.0 * k, 0.0))
        call_at(address, (inner, k, outer.out))
        outer.out[k] += outer.small


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_reference_has_the_fields_of_its_tuple(order):
    inner = Inner(True, np.arange(12.0).reshape(4, 3).copy(order), (0.5, 2.0))
    outer = Outer(np.int8(-3), inner, np.zeros(8)[::2])
    write_all(outer, address_of(write, inner, 0, outer.out))
    assert outer.out.tolist() == [0 * 1 - 3, 2 * 4 - 3, 2 * 7 - 3, 2 * 10 - 3]


def test_a_subroutines_error_reaches_python():
    inner = Inner(True, np.ones((4, 3)), (0.5, 2.0))
    outer = Outer(np.int8(0), inner, np.zeros(10)[::2])
    with pytest.raises(ValueError, match="no such row"):
        write_all(outer, address_of(write, inner, 0, outer.out))


def test_part_of_an_array_outlives_the_kernel_that_made_it():
    @allocating_kernel
    def last_row(value):
        return row_of(np.full((2, 3), value), 1)

    rows = [last_row(value) for value in range(50)]
    assert [row.tolist() for row in rows] == [[value] * 3 for value in range(50)]


def test_a_mistake_deep_in_steps_is_named():
    def calling(inner):
        return inlined(lambda x: inner(x))

    step = inlined(lambda x: x.misspelt)
    for _ in range(3):
        step = calling(step)
    with pytest.raises(numba.TypingError, match="misspelt"):
        kernel(lambda x: step(x))(1)
    assert gc.isenabled()


@pytest.mark.slow
def test_a_cached_kernel_finds_its_subroutines_in_a_new_process():
    formula = "edges + triangle"
    expected = us.ERGM(nx.karate_club_graph(), formula).fit("mple").params.tolist()
    script = (
        "import networkx as nx, unnormstat as us\n"
        f"print(us.ERGM(nx.karate_club_graph(), {formula!r}).fit('mple').params.tolist())"
    )
    root = Path(us.__file__).parents[1]
    run = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert run.stdout.strip() == str(expected), run.stderr
    assert "compiling" not in run.stderr
