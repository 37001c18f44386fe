"""Every sampler's stationary distribution, against enumeration."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from tests.support.spaces import assert_drawn_from

MODULES = sorted(path.stem for path in Path(__file__).parents[1].glob("support/*_spaces.py"))
CASES = [case for module in MODULES for case in import_module(f"tests.support.{module}").CASES]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_stationary_distribution(case):
    space = case.build()
    options = {"seed": 1, "burnin": 200, "thin": 30, **case.options}
    draws = space.split(space.model.simulate(case.params, 8000, **options))
    keys = [space.key(outcome) for outcome in space.outcomes]
    expected = dict(zip(keys, space.probabilities(case.params), strict=True))
    assert_drawn_from([space.key(draw) for draw in draws], expected)

    # The statistics that the sampler keeps as it goes are those of real outcomes, in proportion.
    running = space.model.simulate(case.params, 8000, output="statistics", **options).to_numpy()
    by_value = {}
    for statistics, probability in zip(space.statistics, expected.values(), strict=True):
        key = tuple(statistics.round(6) + 0.0)
        by_value[key] = by_value.get(key, 0.0) + probability
    assert_drawn_from([tuple(row) for row in np.round(running, 6) + 0.0], by_value)
