"""How a run's counts tell two models apart."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxrl_bounds.concentration.statistics import deviance, noise_proxy, noise_sums
from jaxrl_bounds.mdp import MDP, Counts
from jaxrl_bounds.mdp.reach import present_states
from jaxrl_bounds.mdp.rewards import reward_outcomes
from jaxrl_bounds.numerics import elementary
from jaxrl_bounds.numerics.precision import float64_call
from jaxrl_bounds.numerics.status import InputError


def _laws(mdp: MDP) -> tuple[jax.Array, jax.Array]:
    """Each pair's law of the next state, and of the reward's value."""
    return mdp.transitions, reward_outcomes(mdp)[1]


def _log_ratios(tallies: jax.Array, first: jax.Array, second: jax.Array) -> jax.Array:
    both = (first > 0) & (second > 0)
    logs = elementary.log(jnp.where(both, first, 1.0) / jnp.where(both, second, 1.0))
    logs += jnp.where(second > 0, 0.0, jnp.inf) - jnp.where(first > 0, 0.0, jnp.inf)
    return jnp.where(tallies > 0, tallies * logs, 0.0).sum()


@float64_call
@jax.jit
def pair_divergences(mdp: MDP, other: MDP) -> Float[Array, "S A"]:
    """KL(mdp || other) of each pair's next state and reward, for models with the same reward model and range.

    It is infinite where `other` rules out what `mdp` allows, and 0 for an unavailable pair.
    """
    total = sum(deviance(first, second).sum(-1) for first, second in zip(_laws(mdp), _laws(other), strict=True))
    if mdp.reward_model == "gaussian":
        total += (mdp.rewards - other.rewards) ** 2 / (2 * noise_proxy(mdp))
    return jnp.where(mdp.mask, total, 0.0)


@float64_call
@jax.jit
def log_likelihood_ratio(mdp: MDP, other: MDP, counts: Counts) -> jax.Array:
    """The log of how much likelier a run is under `mdp` than under `other`. The learner's choices cancel."""
    here = jnp.arange(mdp.states) == counts.state
    first_state = counts.visits.sum(1) + here - counts.transitions.sum((0, 1))  # the one that was not arrived at
    total = _log_ratios(first_state, mdp.start, other.start)
    for laws in zip((counts.transitions, counts.reward_tallies), _laws(mdp), _laws(other), strict=True):
        total += _log_ratios(*laws)
    if mdp.reward_model == "gaussian":
        shifts = jnp.where(mdp.mask, mdp.rewards - other.rewards, 0.0)
        total += (shifts * (noise_sums(mdp, counts) + counts.visits * shifts / 2)).sum() / noise_proxy(mdp)
    return total


def check_comparable(mdp: MDP, other: MDP) -> None:
    """Raise unless a learner is told the same of two valid models, and the second allows all that the first does."""
    if mdp.mask.shape != other.mask.shape or (mdp.mask != other.mask).any():
        raise InputError("the two models must have the same states and actions, with the same ones available")
    for names in "states", "actions":
        own, others = getattr(mdp.description, names), getattr(other.description, names)
        if own and others and own != others:
            raise InputError(f"the two models must name their {names} alike, and in the same order")
    if mdp.reward_model != other.reward_model:
        raise InputError(f"the two models' rewards are {mdp.reward_model} and {other.reward_model}: make them alike")
    told = {"bernoulli": "reward_range", "gaussian": "reward_variance", "finite": "reward_values", "known": "rewards"}
    for name in [told[mdp.reward_model]] + ["reward_range"] * (mdp.reward_model == "known"):
        own, others = (np.asarray(getattr(each, name))[mdp.mask if name == "rewards" else ...] for each in (mdp, other))
        if own.shape != others.shape or not np.allclose(own, others, rtol=1e-12, atol=0, equal_nan=True):
            raise InputError(f"the two models differ in {name}, which a learner is told before it starts")

    def refuse(what: str) -> InputError:
        return InputError(f"the second model rules out {what}, which the first allows, so the divergence is infinite")

    states, actions = mdp.state_labels, mdp.action_labels
    for state in np.flatnonzero((mdp.start > 0) & (other.start <= 0)):
        raise refuse(f"a start in state {states[state]}")
    for state, action in np.argwhere(np.isinf(pair_divergences(mdp, other))):
        lost = np.flatnonzero((mdp.transitions[state, action] > 0) & (other.transitions[state, action] <= 0))
        outcome = f"a move to state {states[lost[0]]}" if lost.size else "a reward"
        raise refuse(f"{outcome} after action {actions[action]} in state {states[state]}")
    for state in np.flatnonzero(present_states(mdp) != present_states(other)):
        raise InputError(
            f"only the second model can reach state {states[state]}, and a learner is told which states can be "
            "reached: give both a start law that includes it"
        )
