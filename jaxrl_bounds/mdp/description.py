"""What a model says about itself in output. No computation reads it."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Description:
    """Labels for states and actions, whether the user thinks in costs, and notes on how input was read."""

    states: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    costs: bool = False
    notes: tuple[str, ...] = ()
