"""What a user can say about a model beside its source."""

import dataclasses
import math
from typing import Any

import numpy as np

from jaxrl_bounds.mdp import MDP, Description
from jaxrl_bounds.mdp.description import listing
from jaxrl_bounds.mdp.terminal import Terminal, check_terminal
from jaxrl_bounds.mdp.validation import MAX_ENTRIES
from jaxrl_bounds.numerics.status import InputError

KEYS = ("transitions_key", "rewards_key", "start_key")  # the options that name arrays in a file


@dataclasses.dataclass(frozen=True)
class Options:
    """The keyword arguments of `load`. None leaves a choice to the file, or to the default."""

    reward_model: str | None = None
    reward_range: tuple[float, float] | None = None
    reward_variance: float | None = None
    start: str | int | tuple[float, ...] | None = None
    terminal: Terminal | None = None
    normalise: bool = False
    outcome: str | int | None = None
    layout: str | None = None
    transitions_key: str | None = None
    rewards_key: str | None = None
    start_key: str | None = None

    def __post_init__(self) -> None:
        check_terminal(self.terminal)

    def refuse(self, source: str, *names: str) -> None:
        """Raise if any of these options, which a source has no use for, was given."""
        for name in names:
            if getattr(self, name) is not None:
                raise InputError(f"the option {name} does not apply to {source}: leave it out")

    def start_law(self, labels: tuple[str, ...]) -> np.ndarray:
        """The law of the first state among these: the one given, or all on the state named, or on the first."""
        if self.start is not None and np.ndim(self.start):
            return state_law("start", self.start, len(labels))
        if self.start is not None and str(self.start) not in labels:
            raise InputError(f"the start state {self.start} is not among the states ({listing(labels)})")
        return 1.0 * (np.arange(len(labels)) == (0 if self.start is None else labels.index(str(self.start))))

    def build(self, transitions: Any, rewards: Any, description: Description, **found: Any) -> MDP:
        """The model, with these options taking the place of what was `found` in the source."""
        if self.reward_model not in (None, found.get("reward_model")):
            if rewards is None and found.get("reward_model") == "finite":  # only the laws' means and range are kept
                finite = Options(normalise=self.normalise).build(transitions, None, description, **found)
                transitions, description = finite.transitions, finite.description
                rewards, ends = users_units(finite)
                found = {"mask": finite.mask, "start": finite.start, "reward_range": ends}
            elif found.get("reward_model") == "gaussian":
                found.pop("reward_variance", None)
        for name in "reward_model", "reward_range", "reward_variance":
            if getattr(self, name) is not None:
                found[name] = getattr(self, name)
        if self.start is not None:
            found["start"] = self.start_law(description.states or tuple(map(str, range(np.shape(transitions)[-1]))))
        return MDP.from_arrays(
            transitions, rewards, terminal=self.terminal, normalise=self.normalise, description=description, **found
        )


def state_law(name: str, law: Any, states: int) -> np.ndarray:
    """One number for each state. Whether they form a law is checked with the model."""
    try:
        return np.asarray(law, np.float64).reshape(states)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold a probability for each of {states} states") from None


def users_units(mdp: MDP) -> tuple[np.ndarray, np.ndarray]:
    """The means and the range, as costs if the user thinks in costs."""
    rewards, ends = np.asarray(mdp.rewards), np.asarray(mdp.reward_range)
    return (0.0 - rewards, 0.0 - ends[..., ::-1]) if mdp.description.costs else (rewards, ends)


def check_entries(name: str, shape: tuple[int, ...]) -> None:
    """Refuse an array that is too large, before it is allocated."""
    if math.prod(max(abs(int(length)), 1) for length in shape) > MAX_ENTRIES:
        raise InputError(f"{name} has shape {shape}, past the limit of {MAX_ENTRIES:,} entries")
