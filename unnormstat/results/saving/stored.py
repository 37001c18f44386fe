"""What stands in for the model of a saved fit that today's version would read differently."""

from typing import Any, NoReturn

import numpy as np

from unnormstat.core.console import printable
from unnormstat.core.family import Unsupported
from unnormstat.core.parameters import Parameters
from unnormstat.results.record import Record


class _Absent:
    """Whatever it does not define is refused, with the reason."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):  # such as pickle asks for
            raise AttributeError(name)
        raise Unsupported(self._reason)


class _NoFamily(_Absent):
    def __init__(self, reason: str, arguments: dict[str, Any]) -> None:
        super().__init__(reason)
        self.has_sampling_weights = arguments.get("weight_type") == "sampling"
        self.has_targets = "target_stats" in arguments

    def is_independent(self) -> bool:
        return False

    def is_cheap_exactly(self, budget: float) -> bool:
        return False


class StoredModel(_Absent):
    """It supports the stored estimates with their errors, tests and tables, and computes nothing.

    ``arguments`` has the data and options that the model was built from.
    """

    def __init__(
        self, content: dict[str, Any], arguments: dict[str, Any], record: Record, reason: str
    ) -> None:
        super().__init__(reason)
        self.content, self.arguments, self._facts = content, arguments, record.facts or {}
        self.endog_names = self._kind = content["model"]
        self._nobs = content["nobs"]
        self.param_names = self.exog_names = list(content["param_names"])
        is_fixed = ~record.free & np.isfinite(record.params)
        self._parameters = Parameters.plain(self.param_names, record.free).fixing(
            is_fixed, record.params
        )
        self._family = _NoFamily(reason, arguments)

    def _describe(self) -> dict[str, Any]:
        return self._facts

    def _has_same_data(self, other: Any) -> bool:
        return other is self

    def __repr__(self) -> str:
        facts = "; ".join(f"{label}: {value}" for label, value in self._facts.items())
        return printable(f"<{self.endog_names} with {len(self.param_names)} parameters. {facts}>")
