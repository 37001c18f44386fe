"""The public interface as plain data. To pin a release's, run this there, with PyTorch:

python -m tests.support.signatures > tests/interface/VERSION.json
"""

import inspect
import json
import warnings
from pathlib import Path

import numpy as np

import unnormstat as us

MODULES = [us, us.datasets, us.estimators, us.perturbations, us.terms]
RELEASES = sorted((Path(__file__).parents[1] / "interface").glob("*.json"))
NEURAL = "unnormstat.neural."


def returned_objects():
    """One of each kind of object that the public functions return. A new kind needs a line."""
    table = us.datasets.lsat().iloc[::5, :3]
    model = us.PairwiseIsing(table)
    fit, selected = model.fit(), model.fit_regularized()
    field = us.Ising(np.tri(4)).fit("exact")
    network = us.ERGM(us.datasets.florentine(), "edges + nodecov('wealth')").fit()
    counts = us.ERGM(us.datasets.zach(), "sum", response="contexts", reference="Poisson")
    scales = us.PairwisePotts(us.datasets.neuroticism().dropna().iloc[::10, :2])
    few = {"seed": 1, "n_jobs": 1}
    return {
        "ERGM.fit()": network,
        "ERGM(response=).fit()": counts.fit(),
        "Ising.fit()": field,
        "PairwiseIsing.fit()": fit,
        "PairwisePotts.fit()": scales.fit(),
        "PairwisePotts.fit_regularized()": scales.fit_regularized(),
        "Potts.fit()": us.Potts(np.tri(4) + np.tri(4, k=-2)).fit("exact"),
        "fit_regularized()": selected,
        "fit_regularized().bootstrap()": selected.bootstrap(2, **few),
        "bootstrap()": fit.bootstrap(2, **few),
        "bootstrap(kind='case')": fit.bootstrap(2, kind="case", **few),
        "compare()": model.compare(["exact"]),
        "compare_groups()": us.compare_groups(fit, fit),
        "diagnostics()": fit.diagnostics(50, seed=1),
        "entropy()": fit.entropy(seed=1),
        "get_margeff()": network.get_margeff(),
        "gof()": fit.gof(8, seed=1),
        "log_partition()": model.log_partition(fit.params),
        "posterior()": model.posterior(draws=40, seed=1),
        "restore()": field.restore(np.tri(4), flip_prob=0.1),
        "study()": model.study(fit.params, ["exact"], replicates=2, **few),
        "summary()": fit.summary(),
        "table()": us.table([fit]),
    }


def parameters_of(function):
    """As they are written in a ``def``, without annotations."""
    written = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(w[0] == "*" for w in written):
            written.append("*")
        if parameter.name != "self":
            written.append(str(parameter.replace(annotation=parameter.empty)))
    return written


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("unnormstat")


def members(label, kind, instance=None):
    """Parameters for the package's own methods, and None for any other member."""
    names = [name for owner in kind.__mro__ if is_ours(owner) for name in vars(owner)]
    names += getattr(instance, "__dict__", ())
    found = {}
    for name in names:
        if not name.startswith("_"):
            member = getattr(kind, name, None)
            is_method = inspect.isroutine(member) and callable(member) and is_ours(member)
            found[f"{label}.{name}"] = parameters_of(member) if is_method else None
    return found


def _public_bases(error):
    bases = [base for base in error.__mro__[1:] if not issubclass(Exception, base)]
    return [base.__name__ for base in bases if not is_ours(base) or base.__name__ in us.__all__]


def _exported(module):
    found = {}
    for name in module.__all__:
        thing, label = getattr(module, name), f"{module.__name__}.{name}"
        is_error = isinstance(thing, type) and issubclass(thing, Exception)
        found[label] = parameters_of(thing) if callable(thing) and not is_error else None
        if is_error:
            found |= {f"{label} is a {base}": None for base in _public_bases(thing)}
        # A perturbation's methods serve the estimators, and are not for users to call.
        if isinstance(thing, type) and module is not us.perturbations:
            found |= members(label, thing)
    return found


def interface():
    """For each public name of the core, its parameters, or None if it has none to pin."""
    found = {name: own for module in MODULES for name, own in _exported(module).items()}
    found["unnormstat.Results"] = None  # only the package builds one
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for label, thing in returned_objects().items():
            found |= members(label, type(thing), thing)
    # These stand in for methods of statsmodels that do not apply, and only say so.
    return {name: own for name, own in found.items() if own != ["*_", "**__"]}


def neural_interface():
    from unnormstat import neural  # only here, since it needs PyTorch

    fit = neural.EnergyModel(np.tri(4), support="binary").fit(steps=0, seed=1)
    return _exported(neural) | members(f"{NEURAL}EnergyModel.fit()", type(fit), fit)


def broken_promises(now, *, neural):
    """How the core's interface, or the neural one, falls short of each release's."""
    assert RELEASES
    faults = []
    for release in RELEASES:
        for name, old in json.loads(release.read_text()).items():
            if name.startswith(NEURAL) != neural:
                continue
            if name not in now:
                faults.append(f"{name} is gone")
            elif old is not None and now[name] is None:
                faults.append(f"{name} can no longer be called")
            elif old is not None:
                faults += [f"{name}: {fault}" for fault in breaks(old, now[name])]
    return faults


def breaks(old, new):
    """The ways in which a call that suits the ``old`` parameters may not suit the ``new``."""
    faults = []
    for place, parameter in enumerate(old):
        name, has_default, _ = parameter.partition("=")
        if parameter == "*" or (parameter.startswith("**") and any(p[:2] == "**" for p in new)):
            continue
        now = next((p for p in new if p.partition("=")[0] == name), None)
        if now is None:
            faults.append(f"{name} is gone")
        elif has_default and now != parameter:
            faults.append(f"{parameter} became {now}")
        elif _is_positional(old, place) and not (
            new.index(now) == place and _is_positional(new, place)
        ):
            faults.append(f"{name} has moved")
    required = [p for p in new if "=" not in p and not p.startswith("*")]
    return faults + [f"{name} is now required" for name in required if name not in old]


def _is_positional(parameters, place):
    return not any(parameter.startswith("*") for parameter in parameters[: place + 1])


if __name__ == "__main__":
    whole = interface() | neural_interface()
    lines = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(whole.items())]
    print("{\n" + ",\n".join(lines) + "\n}")
