"""The constant K of the regret floor K log T."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrl_bounds.bounds.information import pair_information
from jaxrl_bounds.mdp.calls import evaluate
from jaxrl_bounds.mdp.model import MDP
from jaxrl_bounds.mdp.rewards import range_status, reward_law, reward_scale
from jaxrl_bounds.numerics.indexing import chosen
from jaxrl_bounds.numerics.precision import float64_call
from jaxrl_bounds.numerics.status import Status, first_failure, flag
from jaxrl_bounds.planning.howard import MAX_ITERATIONS, Choice, expected, policy_iteration
from jaxrl_bounds.planning.travel import covers_all_states

_WIDEST_BRACKET = 1e-2


class Bound(struct.PyTreeNode):
    """K, with lower <= K <= upper, and two cruder upper bounds on K that are not regret floors."""

    value: Float[Array, "*batch"]
    rates: Float[Array, "*batch S A"]  # visits over log T that a suboptimal pair needs; 0 for the others
    lower: Float[Array, "*batch"]
    upper: Float[Array, "*batch"]
    simplified: Float[Array, "*batch"]  # K_un = sum of 2 (H + 1)^2 / gap, for rewards in [0, 1]
    closed_form: Float[Array, "*batch"]  # 2 (H + 1)^2 S A / least gap
    gaps: Float[Array, "*batch S A"]  # as in `solve`
    status: Int[Array, "*batch"]


@float64_call
def simplified_rates(mdp: MDP, bias: jax.Array, gaps: jax.Array) -> jax.Array:
    """2 ((H + 1) / gap)^2, for rewards in [0, 1], on suboptimal pairs: enough by Pinsker's inequality."""
    suboptimal = (gaps > 0) & (gaps < jnp.inf)
    return suboptimal * 2 * ((jnp.ptp(bias) + reward_scale(mdp)) / jnp.where(suboptimal, gaps, 1.0)) ** 2


def _rounding(
    mdp: MDP, bias: jax.Array, gaps: jax.Array, rates: jax.Array, prices: jax.Array, choice: Choice
) -> jax.Array:
    """To first order, how far the uncertainty of the gaps and the bias can move K."""
    gap_noise = choice.tolerance + 1e-15 * expected(mdp.transitions, bias.max() - bias)
    moved = jnp.minimum(jnp.sqrt(2 / rates), 2)  # |q - p|_1, by Pinsker's inequality
    information_noise = prices * (gap_noise + moved * choice.bias_noise)
    return jnp.where(rates > 0, rates * (gap_noise + gaps * rates * information_noise), 0.0).sum()


def _can_become_optimal(mdp: MDP, bias: jax.Array, choice: Choice) -> jax.Array:
    """Whether a pair at its very best would beat the policy's action, in a form that does not cancel.

    K falls only like 1 / log of this room, so a pair with very little must not be mistaken for one with none.
    """
    depths = bias.max() - bias
    room = chosen(mdp.transitions, choice.policy) @ jnp.where(depths > 2 * choice.bias_noise, depths, 0.0)
    if mdp.reward_model != "known":
        return (room + chosen(reward_law(mdp).room(), choice.policy) > 0)[:, None]
    lead = mdp.rewards - chosen(mdp.rewards, choice.policy)[:, None]
    return room[:, None] + lead > jnp.where(lead == 0, 0.0, choice.tolerance + 2 * choice.bias_noise)


def _lower_bound(mdp: MDP, max_iterations: jax.Array) -> Bound:
    (_, bias, gaps), choice = policy_iteration(mdp.transitions, mdp.rewards, mdp.mask, max_iterations)
    information, evidence = pair_information(mdp, bias, gaps, choice.tolerance)
    suboptimal = (gaps > 0) & (gaps < jnp.inf)
    costs = jnp.where(suboptimal, gaps, 0.0)
    rates = jnp.where(evidence.critical, 1 / information, 0.0)
    value = (rates * costs).sum()

    # The certificates: an explicit confusing model for each pair, and the dual. Both allow for rounding.
    least = jnp.where(evidence.critical, costs / evidence.most, 0.0).sum()
    width = lax.stop_gradient(jnp.abs(value - least))
    rounding = _rounding(*lax.stop_gradient((mdp, bias, costs, rates, evidence.price)), choice)
    overlooked = suboptimal & ~evidence.critical & _can_become_optimal(*lax.stop_gradient((mdp, bias)), choice)
    crude = simplified_rates(mdp, bias, gaps) * costs
    status = first_failure(
        choice.status,
        flag(choice.unequal_gains, Status.UNEQUAL_GAINS),
        range_status(mdp),
        flag(~covers_all_states(mdp, gaps == 0), Status.UNVISITED_STATES),
        flag(~(width + rounding <= _WIDEST_BRACKET * value) | overlooked.any(), Status.ILL_CONDITIONED),
    )
    return Bound(
        value, rates, value - width - rounding, value + rounding, crude.sum(), crude.max() * gaps.size, gaps, status
    )


def lower_bound(mdp: MDP, *, max_iterations: int = MAX_ITERATIONS, throw: bool = True) -> Bound:
    """K = sum over suboptimal pairs of gap / I: no uniformly good learner has liminf regret / log T below it.

    I is the least divergence of one pair, in its row and its reward law, at which it becomes optimal. The
    learner is taken to know only the sizes, the mask, the reward model and the range. The formula needs the
    optimal actions to keep every state visited; other models fail with `UNVISITED_STATES`.

    The arguments are those of `solve`.

    >>> bandit = MDP.from_arrays([[[1.0], [1.0]]], [[0.0, 0.5]], "gaussian")
    >>> round(float(lower_bound(bandit).value), 6)
    4.0

    Reference: Burnetas and Katehakis (1997); Ok, Proutiere and Tranos (2018), Theorem 1.
    """
    return evaluate(_lower_bound, mdp, max_iterations, throw=throw)
