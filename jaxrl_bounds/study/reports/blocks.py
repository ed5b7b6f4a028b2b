"""What is shown of a study, apart from where: a terminal, a page or a paper."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.study.stored import stored_model
from jaxrl_bounds.study.wording import counted, describe_rewards, printable

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure

Summary = dict[str, Any]
_MOST_STATES = 24  # of a policy that is shown whole


class Table(NamedTuple):
    """Every cell is plain text or a number."""

    name: str  # for its file
    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Any]]

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold numbers."""
        return [
            any(isinstance(cell, int | float | np.number) for cell in column) for column in zip(*self.rows, strict=True)
        ]


Block = str | Table


class View(NamedTuple):
    """How one kind of study is shown."""

    summary: Callable[["xarray.Dataset"], Summary]
    blocks: Callable[["xarray.Dataset", Summary], Iterator[Block]]
    figures: Callable[["xarray.Dataset", Summary], "dict[str, Figure]"]


def show(value: Any, digits: int = 7) -> str:
    """A cell's text. A missing number is a dash."""
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value + 0.0:.{digits}g}"
    return printable(str(value))


def first_model(results: "xarray.Dataset") -> MDP:
    """The model, or its first instance."""
    return stored_model(results.isel(instance=0, missing_dims="ignore"))


def heading(source: str, mdp: MDP, structure: str = "") -> Iterator[str]:
    """What a result was computed for."""
    rewards = describe_rewards(mdp.reward_model, mdp.reward_range, float(mdp.reward_variance), mdp.description.costs)
    yield f"{source}: {counted(mdp.states, 'state')}, {counted(mdp.actions, 'action')}, {rewards}"
    yield from mdp.description.notes
    yield from [f"Structure: {structure}"] if structure else []
    yield ""


def heading_of(results: "xarray.Dataset") -> Iterator[str]:
    """The same, for results."""
    return heading(results.attrs.get("model", "the model"), first_model(results), results.attrs["structure"])


def policy_text(mdp: MDP, policy: Any, present: np.ndarray | None = None) -> str:
    """Each state's action, by their labels, for the first of the states that are `present`."""
    states = np.arange(mdp.states) if present is None else np.flatnonzero(present)
    shown = states if states.size <= _MOST_STATES else states[: _MOST_STATES // 2]
    text = ", ".join(f"{mdp.state_labels[state]}: {mdp.action_labels[policy[state]]}" for state in shown)
    return text + f", and {states.size - shown.size:,} more (see policy in the results)" * (shown.size < states.size)
