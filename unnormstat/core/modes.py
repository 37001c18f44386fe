"""What a search for other modes can find. A *mode* is a region that a chain does not leave."""

from dataclasses import dataclass, field
from typing import Any

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DegeneracyError


class Unmixed(DegeneracyError):
    """The chains do not reach all of the distribution, so their draws are no sample from it."""


@dataclass(frozen=True)
class Modes:
    """What lies beyond the mode that a chain is in. By default, nothing."""

    count: int = 1
    #: What another mode holds, if one has at least about as much probability.
    rival: str | None = None
    #: Moves between the modes, for ``Family.jumping_chain``, if the family has any.
    jumps: Any = None
    #: A state in each mode that may be the heaviest.
    starts: list[Array] = field(default_factory=list)
    #: Whether the jumps also serve a chain that moves only some of the sites.
    suit_any_sites: bool = False
