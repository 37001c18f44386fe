"""Fits that the first release saved. None of these files may be written again."""

import gzip
import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import unnormstat as us
from unnormstat.postfit.encoding import decode

FIXTURES = Path(__file__).parents[1] / "saved"
#: What the warning says, and the log-likelihood that the first release gave. The files lack it.
CORRECTED = {
    "order.v1": ("levels of town", -224.64864384392328),
    "order-in-blocks.v1": ("levels of town", -201.5433995854739),
    "one-mode-mean.v1": ("both modes", -163.38009208802072),
    "quoted-side.v1": ("'x' in mm", -222.70371246248786),
    "base.v1": ("base= now", -222.5787999703985),
    "blocks.v1": ("unnamed arguments", -173.55830859220538),
    "blocks-saved-again.v2": ("unnamed arguments", -173.55830859220538),
    "reserved-name.v1": ("NA is now", -224.29033934528195),
}
pytestmark = pytest.mark.filterwarnings("error")


def content(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def opened(name):
    with pytest.warns(UserWarning, match=f"{CORRECTED[name][0]}.* refit"):
        return us.load(FIXTURES / f"{name}.fit")


def assert_as_stored(fit, name):
    stored = content(FIXTURES / f"{name}.fit")
    record = {key: decode(value) for key, value in stored["record"].items()}
    assert list(fit.params.index) == stored["param_names"]
    np.testing.assert_array_equal(fit.params, record["params"])
    if record["covariance"] is not None:
        np.testing.assert_allclose(fit.bse, np.sqrt(np.diag(record["covariance"])), rtol=1e-12)
    statistics = decode(stored["statistics"])
    pd.testing.assert_series_equal(fit.model.statistics(), statistics, check_names=False)


@pytest.mark.parametrize("name", CORRECTED)
def test_the_fitted_model_is_kept_through_loading_refitting_and_saving(tmp_path, name):
    cause, llf = CORRECTED[name]
    loaded = opened(name)
    assert_as_stored(loaded, name)
    for fit in (loaded, loaded.model.fit()):
        fit.save(tmp_path / "fit")
        with pytest.warns(UserWarning, match=cause):
            again = us.load(tmp_path / "fit")
        for each in (fit, again):
            assert each.llf == pytest.approx(llf, abs=1e-7)
            np.testing.assert_allclose(each.params, loaded.params, atol=1e-6)
            assert " ".join(str(each.summary()).split()).count(cause) == 1


@pytest.mark.parametrize(
    ("name", "attribute", "held"),
    [("blocks.v1", "group", {"a", "b"}), ("order-in-blocks.v1", "town", {"Lyon"})],
)
def test_simulations_keep_the_constraint_that_was_fitted(name, attribute, held):
    observed = decode(content(FIXTURES / f"{name}.fit")["arguments"]["network"])
    level, fit = nx.get_node_attributes(observed, attribute), opened(name)
    for draw in fit.simulate(3, seed=1):
        changed = nx.symmetric_difference(observed, draw).edges
        assert changed
        assert held not in [{level[a], level[b]} for a, b in changed]


def test_a_new_model_has_the_corrected_reading():
    """The same arguments hold the dyads within another town."""
    arguments = content(FIXTURES / "order-in-blocks.v1.fit")["arguments"]
    old = opened("order-in-blocks.v1")
    new = us.ERGM(**{name: decode(value) for name, value in arguments.items()}).fit()
    assert (old.nobs, new.nobs) == (561 - 55, 561 - 66)
    stored = us.load(FIXTURES / "order-in-blocks.v2.fit")
    assert_as_stored(stored, "order-in-blocks.v2")
    assert stored.llf == pytest.approx(new.llf)
    assert "earlier release" not in str(stored.summary())


def test_a_file_that_does_not_say_how_it_is_read_is_refused(tmp_path):
    damaged = content(FIXTURES / "blocks-saved-again.v2.fit")
    del damaged["first_reading"]
    (tmp_path / "fit").write_text(json.dumps(damaged))
    with pytest.raises(us.DataError, match="lacks 'first_reading'"):
        us.load(tmp_path / "fit")


def test_a_series_keeps_its_errors():
    fit = us.load(FIXTURES / "hac.v1.fit")
    assert_as_stored(fit, "hac.v1")
    assert "hac" in str(fit.summary())
    test = fit.wald_test(np.eye(6)[-1:], scalar=True)
    assert test.pvalue == pytest.approx(fit.pvalues.iloc[-1])
    with pytest.raises(ValueError, match="hac"):
        fit.bootstrap(10, seed=1)


def test_a_selected_network_keeps_its_settings():
    fit = us.load(FIXTURES / "elasso.v1.fit")
    assert_as_stored(fit, "elasso.v1")
    assert "the OR rule" in " ".join(str(fit.summary()).split())
    assert "the OR rule" in " ".join(str(fit.with_coding("pm1").summary()).split())
