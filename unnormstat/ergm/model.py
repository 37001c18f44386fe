"""The ``ERGM`` model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import networkx as nx

from unnormstat.ergm.codings import CountCoding, TieCoding
from unnormstat.ergm.graph.network import Network
from unnormstat.ergm.language.first_release import FirstRelease
from unnormstat.ergm.language.scope import BindingLog
from unnormstat.ergm.results import ERGMResults
from unnormstat.ergm.spec import Definition, NetworkCoding, assemble
from unnormstat.ergm.valued.data import CountNetwork
from unnormstat.model import Model, keeps_remarks
from unnormstat.spec import Spec


class ERGM(Model):
    """An exponential random graph model: p(y) ∝ exp(θ·T(y)), with T given by a formula.

    Parameters
    ----------
    network : networkx.Graph, networkx.DiGraph or igraph.Graph, or a list of them
        The observed network. Terms read its node attributes. The networks of a list are
        independent and share θ.
    formula : str or terms
        Terms as statnet writes them, such as ``"edges + gwesp(0.25, fixed=TRUE)"``, or a sum of
        objects from ``unnormstat.terms``, whose help defines each. Text is never run as code.
    constraints : str, optional
        statnet's constraints, joined by ``+``, such as ``"bd(maxout=4)"``, ``"degrees"`` or
        ``"fixedas(absent=x)"``.
    offset_coef : sequence of float or mapping, optional
        The fixed coefficients of the ``offset()`` terms, in order or by name. A coefficient of
        ``-inf`` forbids whatever its term counts.
    covariates : mapping, optional
        For each name used in a term or constraint, a graph or a DataFrame labelled by node. For
        a list of networks, a list of those, or one that they share.
    variables : mapping, optional
        Values that the formula or the constraints name, as R takes them from its workspace:
        numbers, text, flags, and lists or matrices of those.
    missing_dyads : iterable of pairs, optional
        Pairs of nodes whose tie was not observed, whatever the network holds there. For a list
        of networks, a list with the pairs of each.
    bipartite : str or False, optional
        The node attribute that gives the mode of a two-mode network. The lower value is mode 1.
        By default it is the one that ``graph.graph["two_mode"]`` names, as the readers set it.
        ``False`` takes such a network for one-mode.
    response : str, optional
        The tie attribute that holds counts. With it the model is of those counts, and takes the
        terms of statnet's ergm.count, such as ``"sum + nonzero + transitiveweights"``.
    reference : str, optional
        With ``response``, how counts are distributed at θ = 0: ``"Poisson"``, ``"Geometric"``,
        ``"Binomial(n)"`` or ``"DiscUnif(a,b)"``.
    target_stats : sequence of float or mapping, optional
        Fit to these values of the statistics that are not offsets, in order or by name. The
        network then gives only its nodes, and whatever the constraints keep of it.
    taper : float, optional
        Fit the tapered model, which is not degenerate. For each statistic T, observed at t, it
        takes ``(T - t)**2 / (taper**2 * max(1, abs(t)))`` off the log weight. 2 is usual, and less
        is firmer.
    taper_terms : {"all", "dependent"} or formula, optional
        The statistics to taper. The default is all that are estimated.

    Raises
    ------
    DataError
        If the network has self-loops or repeated ties, or breaks a constraint.
    FormulaError
        If the formula or a constraint cannot be read, or does not suit the network.

    References
    ----------
    Hunter and Handcock (2006). Inference in curved exponential family models for networks. Journal
    of Computational and Graphical Statistics 15, 565-583.

    Fellows and Handcock (2017). Removing phase transitions from Gibbs measures. Proceedings of
    Machine Learning Research 54, 289-297.

    Krivitsky (2012). Exponential-family random graph models for valued networks. Electronic
    Journal of Statistics 6, 1100-1128.

    Examples
    --------
    >>> import unnormstat as us
    >>> model = us.ERGM(us.datasets.florentine(), "edges + nodecov('wealth')")
    >>> model.fit().params.round(3).to_dict()
    {'edges': -2.595, 'nodecov.wealth': 0.011}
    """

    spec: Spec[Any, NetworkCoding[Any]]
    _results_type = ERGMResults

    @keeps_remarks
    def __init__(
        self,
        network: nx.Graph | Sequence[nx.Graph],
        formula: Any,
        *,
        constraints: str | None = None,
        offset_coef: Any = None,
        covariates: Mapping[str, Any] | None = None,
        variables: Mapping[str, Any] | None = None,
        missing_dyads: Iterable[Any] | None = None,
        bipartite: str | bool | None = None,
        response: str | None = None,
        reference: str | None = None,
        target_stats: Any = None,
        taper: float | None = None,
        taper_terms: Any = None,
    ) -> None:
        definition = Definition(
            formula, constraints, offset_coef, reference, variables, taper, taper_terms
        )
        options = covariates, bipartite, missing_dyads
        coding: NetworkCoding[Any]
        if response is None and reference is None:
            coding = TieCoding(Network(network, *options), definition)
        elif target_stats is None:
            coding = CountCoding(CountNetwork(network, response, *options), definition)
        else:
            raise ValueError("target_stats is for binary ties, and does not go with response.")
        self.spec = spec = assemble(coding)
        spec.coding.check_offsets(spec)
        if target_stats is not None:
            family, parameters = spec.family.with_targets(
                spec.parameters, target_stats, spec.statistic_names
            )
            self.spec = replace(spec, family=family, parameters=parameters)

    @classmethod
    def _restored(cls, arguments: dict[str, Any], is_first_reading: bool) -> Self:
        is_later_kind = cls is not ERGM or arguments.keys() & {"response", "target_stats"}
        if is_later_kind or not is_first_reading:
            return cls(**arguments)
        given, model = arguments.get, cls.__new__(cls)
        network = Network(*map(given, ["network", "covariates", "bipartite", "missing_dyads"]))
        definition = Definition(*map(given, ["formula", "constraints", "offset_coef"]))
        model.spec = assemble(TieCoding(network, definition), BindingLog(dialect=FirstRelease()))
        model.spec.coding.check_offsets(model.spec)
        return model
