"""What a model says about itself in output. No computation reads it."""

import dataclasses
from collections.abc import Iterable


@dataclasses.dataclass(frozen=True)
class Description:
    """Labels for states and actions, whether the user thinks in costs, and notes on how input was read."""

    states: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    costs: bool = False
    notes: tuple[str, ...] = ()

    def noting(self, note: str) -> "Description":
        """A copy that has this note too, once."""
        return self if note in self.notes else dataclasses.replace(self, notes=(*self.notes, note))


def listing(names: Iterable[object], most: int = 8) -> str:
    """The first few names, for a message."""
    names = list(names)
    return ", ".join(map(str, names[:most])) + (", ..." if len(names) > most else "")
