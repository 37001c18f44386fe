"""Every public name has help that matches its signature, and every example in it runs."""

import doctest
import inspect
import re
import warnings
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import networkx as nx
import pytest
from numpydoc.docscrape import NumpyDocString

import unnormstat as us
from tests.support.signatures import MODULES, is_ours
from unnormstat.ergm.terms.catalogue import FOR_COUNTS, OPERATORS, TERMS
from unnormstat.ergm.terms.registry import On
from unnormstat.estimators.perturbations.base import BY_NAME
from unnormstat.fitting import METHODS, option_names
from unnormstat.model import Model
from unnormstat.postfit.report import Report

REFERENCE = Path(__file__).parents[2] / "docs/reference"
PACKAGE = Path(us.__file__).parent
EXPORTED = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}


@cache
def in_reference():
    """The names that the autosummary tables of the reference list."""
    names = []
    for page in REFERENCE.glob("*.rst"):
        text = page.read_text(encoding="utf-8")
        names += re.findall(r"^   ~(unnormstat\.[\w.]+)$", text, re.MULTILINE)
        # After automodule, a table has the short names of that module's members.
        if module := re.search(r"automodule:: (\S+)", text):
            names += [f"{module[1]}.{x}" for x in re.findall(r"^   (\w+)$", text, re.MULTILINE)]
    return names


def returned_classes():
    """The classes that users meet only as results."""
    names = [name for name in in_reference() if name not in EXPORTED and ".neural" not in name]
    parts = [name.rpartition(".") for name in names]
    return [getattr(import_module(module), name) for module, _, name in parts]


def with_subclasses(kind):
    return [kind, *(below for own in kind.__subclasses__() for below in with_subclasses(own))]


def public_members():
    """Each method and property of a model or a result, under every class that has it."""
    roots = [Model, us.Results, *returned_classes()]
    for kind in {kind for root in roots for kind in with_subclasses(root) if is_ours(kind)}:
        for owner in filter(is_ours, kind.__mro__):
            for name in vars(owner):
                member = getattr(kind, name, None)
                if name[0] != "_" and (inspect.isroutine(member) or isinstance(member, property)):
                    yield f"{kind.__name__}.{name}", member


def documented(doc, section):
    return {name.strip(): entry for entry in doc[section] for name in entry.name.split(",")}


def faults_of(function):
    """What the docstring of a function, or of a class that users build, gets wrong."""
    doc, signature = NumpyDocString(inspect.getdoc(function) or ""), inspect.signature(function)
    if "".join(doc["Summary"]).startswith("Not available"):
        return
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    parameters = {stars.get(p.kind, "") + k: p for k, p in signature.parameters.items()}
    parameters.pop("self", None)
    entries = documented(doc, "Parameters")
    if list(entries) != list(parameters):
        yield f"it documents {list(entries)}, but takes {list(parameters)}"
        return
    for name, parameter in parameters.items():
        kind, default = entries[name].type.replace('"', "'"), parameter.default
        ending = "optional" if default is None else f"default {default!r}"
        if not entries[name].desc:
            yield f"{name} is not described"
        if default is not parameter.empty and not kind.endswith(ending):
            yield f"the type of {name} should end in {ending!r}"
    returns = not inspect.isclass(function) and signature.return_annotation is not None
    for section in ["Summary", "Examples", *(["Returns"] if returns else [])]:
        if not any(doc[section]):
            yield f"it has no {section}"


def test_every_public_name_has_help_that_matches_it():
    faults = []
    for name, thing in [*EXPORTED.items(), *public_members()]:
        is_never_called = thing is us.Results or isinstance(thing, property | cached_property)
        is_error = inspect.isclass(thing) and issubclass(thing, Exception)
        if not (is_never_called or is_error):
            faults += [f"{name}: {fault}" for fault in faults_of(thing)]
        elif not thing.__doc__:
            faults.append(f"{name} has no docstring")
    faults += [
        f"{kind.__name__} has no docstring" for kind in returned_classes() if not kind.__doc__
    ]
    assert not faults, "\n".join(sorted(faults))


def test_a_docstring_that_has_drifted_is_noticed():
    def drifted(n=2, *, seed=None):
        """Draw.

        Parameters
        ----------
        n : int, default 1
            How many.
        seed : int, optional
        """

    assert list(faults_of(drifted)) == [
        "the type of n should end in 'default 2'",
        "seed is not described",
        "it has no Examples",
        "it has no Returns",
    ]


def test_the_help_of_fit_has_every_method_and_option():
    doc = NumpyDocString(inspect.getdoc(Model.fit))
    methods = " ".join(documented(doc, "Parameters")["method"].desc)
    assert [name for name in METHODS if f'``"{name}"``' not in methods] == []
    options = [name for kind in METHODS.values() for name in option_names(kind)]
    assert [name for name in options if f"``{name}``" not in methods] == []
    assert [name for name in BY_NAME if f'``"{name}"``' not in us.estimators.ED.__doc__] == []
    for kind in filter(is_ours, with_subclasses(Model)):
        assert inspect.getdoc(kind.fit) == inspect.getdoc(Model.fit)


def test_the_reference_lists_every_public_name():
    # One page shows the whole of unnormstat.terms.
    wanted = [name for name in EXPORTED if not name.startswith("unnormstat.terms.")]
    assert [name for name in wanted if name not in in_reference()] == []
    reports = [kind for kind in with_subclasses(Report) if not inspect.isabstract(kind)]
    assert [kind for kind in filter(is_ours, reports) if kind not in returned_classes()] == []


def network_for(term):
    """Six nodes with the attributes that the terms' examples name."""
    is_directed = term.on is On.DIRECTED or term.name == "Symmetrize"
    graph = nx.cycle_graph(6, nx.DiGraph if is_directed else nx.Graph)
    for node, data in graph.nodes(data=True):
        data.update(mode=node % 2, group="ab"[node // 3], age=16 + node)
    return graph


@pytest.mark.parametrize("name", TERMS | OPERATORS)
def test_a_terms_help_has_its_definition_and_an_example_that_makes_a_model(name):
    term, doc = (TERMS | OPERATORS)[name], getattr(us.terms, name.replace(".", "_")).__doc__
    assert " ".join(doc.split()).startswith(term.description)
    graph, formula = network_for(term), doc.splitlines()[-1]
    options = {"covariates": {"earlier": graph}, "bipartite": None}
    if term.on is On.TWO_MODE:
        options["bipartite"] = "mode"
    with warnings.catch_warnings(action="ignore"):
        if name in ("Cross", "Form", "Persist", "Diss", "Change") or "over_time" in term.family:
            model = us.TERGM([graph, graph], formula, **options)
        else:
            model = us.ERGM(graph, formula, **options)
    assert model.param_names


@pytest.mark.parametrize("name", sorted(FOR_COUNTS.keys() - TERMS.keys() - OPERATORS.keys()))
def test_a_valued_terms_help_has_an_example_that_makes_a_model(name):
    graph = nx.cycle_graph(5, nx.Graph if name == "nodecovar" else nx.DiGraph)
    nx.set_edge_attributes(graph, 2, "count")
    formula = getattr(us.terms, name).__doc__.splitlines()[-1]
    assert us.ERGM(graph, formula, response="count", reference="Poisson").param_names


def examples():
    for path in sorted(PACKAGE.rglob("*.py")):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        if "neural" in parts:  # that needs PyTorch, and has tests of its own
            continue
        module = import_module(".".join(parts).removesuffix(".__init__"))
        # With no globals, an example has to import what it uses, and so can be pasted as it is.
        for test in doctest.DocTestFinder().find(module, globs={}):
            if test.examples:
                yield pytest.param(test, id=test.name)


@pytest.mark.slow
@pytest.mark.parametrize("example", list(examples()))
def test_example(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = []
    outcome = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE).run(
        example, out=report.append
    )
    plt.close("all")
    assert not outcome.failed, "".join(report)
