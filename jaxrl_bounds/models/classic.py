"""Small models from the literature on learning."""

import numpy as np

from jaxrl_bounds.mdp import MDP, Description
from jaxrl_bounds.mdp.validation import check_size
from jaxrl_bounds.numerics.status import InputError


def bandit(means: tuple[float, ...] = (0.4, 0.5, 0.6)) -> MDP:
    """One state, and an arm for each mean."""
    return MDP.from_arrays(np.ones((1, len(means), 1)), [means])


def three_state() -> MDP:
    """An ergodic model with 3 states and 2 actions, after Cowan, Katehakis and Pirutinsky (2019)."""
    transitions = [
        [[0.04, 0.69, 0.27], [0.28, 0.68, 0.04]],
        [[0.88, 0.01, 0.11], [0.26, 0.33, 0.41]],
        [[0.02, 0.46, 0.52], [0.43, 0.35, 0.22]],
    ]
    return MDP.from_arrays(transitions, [[0.13, 0.18], [0.47, 0.71], [0.89, 0.63]])


def six_arms() -> MDP:
    """A hub and six rooms: the harder a room is to enter, the more it pays (Strehl and Littman 2008).

    Rewards are divided by 6,000.
    """
    arms = np.arange(6)
    entering = np.array([1, 0.15, 0.10, 0.05, 0.03, 0.01])
    pay = np.array([50, 133, 300, 800, 1660, 6000]) / 6000
    stays = np.eye(6, dtype=bool)  # by room and action
    stays[0] = arms != 4
    transitions = np.zeros((7, 6, 7))
    transitions[0, arms, arms + 1], transitions[0, :, 0] = entering, 1 - entering
    transitions[arms + 1, :, arms + 1], transitions[1:, :, 0] = stays, ~stays
    return MDP.from_arrays(transitions, np.vstack([np.zeros(6), stays * pay[:, None]]))


def jao(actions: int = 2, switch: float = 0.1, advantage: float = 0.05) -> MDP:
    """Two states paying 0 and 1; the last action leaves the first a little faster (Jaksch et al. 2010).

    Every action changes state with chance `switch`, to which that one adds `advantage`.
    """
    check_size(2, actions)
    leave = np.full((2, actions), float(switch))
    leave[0, -1] += advantage
    transitions = np.where(np.eye(2, dtype=bool)[:, None], 1 - leave[..., None], leave[..., None])
    return MDP.from_arrays(transitions, [0.0, 1.0])


def two_cluster(states: int = 4, slip: float = 0.1) -> MDP:
    """Two clusters of alike states; leaving the first pays 1 (Ok, Proutiere and Tranos 2018).

    The next state is uniform in the intended cluster or, with chance `slip`, in the other.
    """
    if states % 2:
        raise InputError(f"two clusters need an even number of states, not {states}")
    check_size(states, 2)
    second = np.arange(states) >= states // 2
    intended = second[:, None] ^ np.array([False, True])
    transitions = np.where(intended[..., None] == second, 1 - slip, slip) * 2 / states
    return MDP.from_arrays(transitions, np.outer(~second, [0, 1]), description=Description(actions=("stay", "move")))
