"""A term once it has met its network and its arguments."""

from dataclasses import dataclass

from unnormstat.ergm.terms.base import Block


@dataclass(frozen=True)
class BoundTerm:
    """A block of statistics, and how its coefficients are treated."""

    block: Block
    is_offset: bool = False

    def labelled(self, names: list[str]) -> list[str]:
        return [f"offset({name})" if self.is_offset else name for name in names]
