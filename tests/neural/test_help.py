"""The help of unnormstat.neural, held to the same rules as the rest."""

import doctest
import inspect

import matplotlib.pyplot as plt
import pytest
from numpydoc.docscrape import NumpyDocString

from tests.docs.test_docstrings import documented, faults_of, in_reference
from unnormstat import neural
from unnormstat.neural.losses import LOSSES
from unnormstat.neural.results import EnergyResults

METHODS = [member for name, member in vars(EnergyResults).items() if not name.startswith("_")]
PUBLIC = [*(getattr(neural, name) for name in neural.__all__), neural.EnergyModel.fit, *METHODS]


@pytest.mark.parametrize("thing", PUBLIC, ids=lambda thing: thing.__qualname__)
def test_the_help_matches_and_its_example_runs(thing, tmp_path, monkeypatch):
    assert list(faults_of(thing)) == []
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(thing.__doc__, {}, thing.__name__, None, None)
    outcome = doctest.DocTestRunner(verbose=False).run(example)
    plt.close("all")
    assert outcome.attempted
    assert not outcome.failed


def test_every_option_and_name_is_documented():
    options = {name for loss in LOSSES.values() for name in inspect.signature(loss).parameters}
    doc = NumpyDocString(inspect.getdoc(neural.EnergyModel.fit))
    assert documented(doc, "Other Parameters").keys() == options - {"task"}
    assert {f"unnormstat.neural.{name}" for name in neural.__all__} <= set(in_reference())
