"""Folded rows of bits, which serve lists of small networks, against plain sets."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from unnormstat._jit.decorators import kernel
from unnormstat.ergm.graph.adjacency import IN, OUT, count_shared, find_shared, found, has_tie
from unnormstat.ergm.graph.ties import add, no_ties


@kernel
def describe(ties, pairs, out):
    net = ties.net
    for k in range(len(pairs)):
        add(ties, pairs[k, 0], pairs[k, 1])
    for a in range(net.n):
        for b in range(net.n):
            out[0, a, b], out[1, a, b] = has_tie(net, a, b), count_shared(net, a, OUT, b, IN)
            for k in range(find_shared(net, a, OUT, b, IN)):
                out[2, a, b] += found(net, k)


@given(
    span=st.sampled_from([1, 15, 16, 31, 63, 127, 128]),
    is_directed=st.booleans(),
    seed=st.integers(0, 99),
)
def test_partners_are_found_in_folded_rows(span, is_directed, seed):
    n, rng = 600, np.random.default_rng(seed)
    gaps = abs(np.subtract.outer(np.arange(n), np.arange(n)))
    matrix = (rng.random((n, n)) < np.where(gaps == span, 0.5, 0.1)) & (gaps > 0) & (gaps <= span)
    pairs = np.argwhere(matrix if is_directed else np.triu(matrix))
    matrix = 1.0 * (matrix if is_directed else np.triu(matrix) | np.triu(matrix).T)
    ties, out = no_ties(n, is_directed, n, len(pairs), span=span), np.zeros((3, n, n))

    describe(ties, np.ascontiguousarray(pairs), out)

    assert (64 * ties.net.bits.shape[1] < n) == (span < 128)
    np.testing.assert_array_equal(out, [matrix, matrix @ matrix, matrix * np.arange(n) @ matrix])
