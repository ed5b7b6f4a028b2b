"""The hard instances behind the minimax lower bounds."""

import math

import numpy as np

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.terminal import Terminal
from jaxrl_bounds.mdp.validation import check_size
from jaxrl_bounds.numerics.status import InputError


def minimax(states: int = 10, actions: int = 10, diameter: float = 20.0, horizon: int = 10**6, good: int = -1) -> MDP:
    """A tree of two-state blocks, with one slightly better action, tuned to a horizon (Jaksch et al. 2010).

    Block b has the states 2b, which pays 0, and 2b + 1. The first m = (actions - 1) // 2 actions pay 1 in the second,
    and change state with chance d = 4 / diameter. The next lead from the first state to the block's parent and its m
    children, or else stay put, and pay 0. Action `good` % m of block `good` // m leaves the first state with a further
    chance sqrt(m d states / (2 horizon)) / 5. `diameter` is the theorem's D, which bounds the model's own if
    it is at least 20 log_A S.

    The theorem is about the mean over `good`. Its constant of 0.015 is too high for this family: staying in the first
    block loses at most sqrt(D m T states / 2) / 40, which is below 0.0125 sqrt(D S A T).
    """
    if states < 2 or states % 2 or actions < 3 or diameter < 12:
        raise InputError("this family needs an even number of states, at least 3 actions and a diameter of at least 12")
    check_size(states, actions)
    blocks, arms, switch = states // 2, (actions - 1) // 2, 4 / diameter
    if horizon < (least := math.ceil(blocks * arms / (25 * switch))):
        raise InputError(f"the horizon must be at least {least}, or the good action would not be hard to find")
    if not -blocks * arms <= good < blocks * arms:
        raise InputError(f"good must be below {blocks * arms}, the number of actions that could be good")
    leave: np.ndarray = np.full((blocks, 2, arms), switch)
    leave[good // arms, 0, good % arms] += math.sqrt(blocks * arms * switch / horizon) / 5
    here, leave = np.arange(states), leave.reshape(states, arms)
    transitions = np.zeros((states, actions, states))
    transitions[here, :arms, here], transitions[here, :arms, here ^ 1] = 1 - leave, leave

    block = np.arange(blocks)[:, None]
    linked = np.hstack([(block - 1) // arms, block * arms + 1 + np.arange(arms)])
    goals = np.tile(here[:, None], actions - arms)
    goals[::2, : arms + 1] = 2 * np.where((linked >= 0) & (linked < blocks), linked, block)
    transitions[:, arms:] = goals[..., None] == here
    return MDP.from_arrays(transitions, np.outer(here % 2, np.arange(actions) < arms))


def discounted_minimax(
    states: int = 1,
    actions: int = 2,
    discount: float = 0.9,
    epsilon: float = 0.1,
    good: int = -1,
    terminal: Terminal = "absorb",
) -> MDP:
    """The hard instance for estimating discounted values, tuned to a discount and an epsilon (Azar et al. 2013).

    Each action of the first `states` states leads to a state of its own. That pays 1, and stays put with chance
    p = (4 discount - 1) / (3 discount), or else falls into its own absorbing state, which pays 0. For choice number
    `good`, p is greater by 2 (1 - discount p)^2 epsilon / discount^2, which adds over 2 epsilon to its value.
    There are 3 states actions available pairs. With terminal="restart", a fall leads to the first state instead.
    """
    if not 0.4 <= discount < 1 or states < 1 or actions < 1:
        raise InputError("this family needs a state, an action, and a discount of at least 0.4 and below 1")
    if not 0 <= epsilon <= (most := 3 * discount / (32 * (1 - discount))):
        raise InputError(f"at this discount epsilon must lie in [0, {most:.4g}], or a chance would pass 1")
    choices = states * actions
    check_size(size := states + 2 * choices, actions)
    if not -choices <= good < choices:
        raise InputError(f"good must be below {choices}, the number of choices")
    stay = np.full(choices, (4 * discount - 1) / (3 * discount))
    stay[good] = min(stay[good] + 2 * (1 - discount * stay[good]) ** 2 * epsilon / discount**2, 1)
    paying, transitions = states + np.arange(choices), np.zeros((size, actions, size))
    transitions[:states, :, paying] = np.eye(choices).reshape(states, actions, choices)
    transitions[paying, 0, paying], transitions[paying, 0, paying + choices] = stay, 1 - stay
    transitions[paying + choices, 0, paying + choices] = 1
    mask = transitions.sum(-1) > 0
    return MDP.from_arrays(transitions, np.isin(np.arange(size), paying)[:, None] * mask, mask=mask, terminal=terminal)
