"""Models from operations research."""

import numpy as np

from jaxrl_bounds.mdp import MDP, Description
from jaxrl_bounds.mdp.validation import check_size
from jaxrl_bounds.numerics.status import InputError


def queue(capacity: int = 5, arrival: float = 0.4, departure: float = 0.5, holding: float = 0.05) -> MDP:
    """Admission control: an admitted customer pays 1, and each waiting one costs `holding` a step.

    Rewards are shifted and scaled to [0, 1].
    """
    check_size(capacity + 1, 2)
    if holding < 0 or arrival <= 0:
        raise InputError("the queue needs a positive arrival chance, and a holding cost of at least 0")
    length = np.arange(capacity + 1)
    up = arrival * np.outer(length < capacity, [0, 1])
    down = departure * (length > 0)[:, None]
    shift = (length - length[:, None])[:, None, :]
    chances = [chance[..., None] for chance in (up, down, np.round(1 - up - down, 15))]
    transitions = np.select([shift == 1, shift == -1, shift == 0], chances)
    rewards = (up + holding * (capacity - length)[:, None]) / (arrival + holding * capacity)
    return MDP.from_arrays(transitions, rewards, description=Description(actions=("reject", "admit")))


def inventory() -> MDP:
    """Puterman's shop: stock of 0 to 3, and the action is the order. Rewards lie in [-5, 6]."""
    transitions, rewards = np.zeros((4, 4, 4)), np.full((4, 4), -np.inf)
    for stock in range(4):
        for order in range(4 - stock):
            held = stock + order
            rewards[stock, order] = -held - (4 + 2 * order if order else 0)
            for demand, chance in enumerate((0.25, 0.5, 0.25)):
                sold = min(demand, held)
                transitions[stock, order, held - sold] += chance
                rewards[stock, order] += chance * 8 * sold
    return MDP.from_arrays(transitions, rewards, reward_range=(-5, 6))
