"""RiverSwim: a chain whose large reward lies far upstream."""

import numpy as np

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.validation import check_size
from jaxrl_bounds.numerics.status import InputError

# Swimming right: (back, stay, forward) in the first, a middle and the last state; then both mean rewards.
_VARIANTS = {
    "osband": ((0, 0.4, 0.6), (0.05, 0.6, 0.35), (0.4, 0.6, 0), 0.005, 1.0),
    "bourel": ((0, 0.4, 0.6), (0.05, 0.6, 0.35), (0.4, 0.6, 0), 0.05, 1.0),
    "strehl-littman": ((0, 0.7, 0.3), (0.1, 0.6, 0.3), (0.7, 0.3, 0), 0.0005, 0.3),
    "maillard": ((0, 0.6, 0.4), (0.05, 0.55, 0.4), (0.05, 0.95, 0), 0.005, 1.0),
}


def riverswim(states: int = 6, variant: str = "osband") -> MDP:
    """Swim left (action 0) for a small sure reward, or right (1), against the current, for a large one.

    The variants are "osband", "bourel" (a small reward of 0.05), "strehl-littman" (rewards divided by
    10,000; it starts in state 1 or 2) and "maillard".
    """
    if variant not in _VARIANTS:
        raise InputError(f"unknown variant {variant!r}: choose from {', '.join(_VARIANTS)}")
    if states < 2:
        raise InputError("RiverSwim needs at least 2 states")
    check_size(states, 2)
    first, middle, last, small, large = _VARIANTS[variant]
    here = np.arange(states)
    transitions = np.zeros((states, 2, states))
    transitions[here, 0, np.maximum(here - 1, 0)] = 1
    for shift, chances in zip((-1, 0, 1), np.array([first, *[middle] * (states - 2), last]).T, strict=True):
        transitions[here, 1, np.clip(here + shift, 0, states - 1)] += chances
    rewards = np.zeros((states, 2))
    rewards[0, 0], rewards[-1, 1] = small, large
    starts = np.isin(here, (1, 2) if variant == "strehl-littman" else 0)
    return MDP.from_arrays(transitions, rewards, start=starts / starts.sum())


def ergodic_riverswim(states: int = 6, mixing: float = 1e-3, variant: str = "bourel") -> MDP:
    """RiverSwim in which, with chance `mixing`, the move is that of a random action.

    Reference: Pesquerel and Maillard (2022).
    """
    if not 0 <= mixing <= 1:
        raise InputError(f"mixing must lie in [0, 1], not {mixing:g}")
    river = riverswim(states, variant)
    return river.replace(transitions=(1 - mixing) * river.transitions + mixing * river.transitions.mean(1)[:, None])
