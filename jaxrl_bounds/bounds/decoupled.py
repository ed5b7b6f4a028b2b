"""K without a structure, where each pair has a constraint of its own."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl_bounds.bounds.information import pair_information
from jaxrl_bounds.bounds.result import TIGHT, Bound
from jaxrl_bounds.bounds.simplified import simplified_rates
from jaxrl_bounds.mdp.model import MDP
from jaxrl_bounds.mdp.reach import every_policy_ends, several_ends
from jaxrl_bounds.mdp.rewards import reward_law
from jaxrl_bounds.numerics.indexing import chosen
from jaxrl_bounds.numerics.status import Status, failed, first_failure, flag
from jaxrl_bounds.planning.howard import Choice, Values, expected
from jaxrl_bounds.planning.travel import covers_all_states

_WIDEST_BRACKET = 1e-2


def _rounding(
    mdp: MDP, bias: jax.Array, gaps: jax.Array, rates: jax.Array, prices: jax.Array, choice: Choice
) -> jax.Array:
    """To first order, how far the uncertainty of the gaps and the bias can move K."""
    gap_noise = choice.tolerance + 1e-15 * expected(mdp.transitions, bias.max() - bias)
    moved = jnp.minimum(jnp.sqrt(2 / rates), 2)  # |q - p|_1, by Pinsker's inequality
    information_noise = prices * (gap_noise + moved * choice.bias_noise)
    return jnp.where(rates > 0, rates * (gap_noise + gaps * rates * information_noise), 0.0).sum()


def headroom(mdp: MDP, bias: jax.Array, choice: Choice) -> jax.Array:
    """By how much a pair at its very best would beat the policy's action, or 0, in a form that does not cancel.

    K falls only like 1 / log of this room, so a pair with very little must not be mistaken for one with none.
    """
    depths = bias.max() - bias
    room = chosen(mdp.transitions, choice.policy) @ jnp.where(depths > 2 * choice.bias_noise, depths, 0.0)
    if mdp.reward_model != "known":
        return (room + chosen(reward_law(mdp).room(), choice.policy))[:, None]
    lead = mdp.rewards - chosen(mdp.rewards, choice.policy)[:, None]
    room = room[:, None] + lead
    return jnp.where(room > jnp.where(lead == 0, 0.0, choice.tolerance + 2 * choice.bias_noise), room, 0.0)


def decoupled_bound(mdp: MDP, values: Values, choice: Choice, status: jax.Array) -> tuple[Bound, jax.Array]:
    """K = sum over suboptimal pairs of gap / I, if the optimal actions keep every state visited.

    It takes what `solve_for_regret` gives, and also returns each pair's price.
    Where every policy ends, regret is bounded, and K is 0.
    """
    (_, bias, gaps), ends = values, every_policy_ends(mdp)
    information, evidence = pair_information(mdp, bias, jnp.where(ends, 0.0, gaps), choice.tolerance)
    suboptimal = (gaps > 0) & (gaps < jnp.inf) & ~ends
    costs = jnp.where(suboptimal, gaps, 0.0)
    rates = jnp.where(evidence.critical, 1 / information, 0.0)
    value = (rates * costs).sum()

    # The certificates: an explicit confusing model for each pair, and the dual. Both allow for rounding.
    least = jnp.where(evidence.critical, costs / evidence.most, 0.0).sum()
    width = lax.stop_gradient(jnp.abs(value - least))
    rounding = _rounding(*lax.stop_gradient((mdp, bias, costs, rates, evidence.price)), choice)
    overlooked = suboptimal & ~evidence.critical & (headroom(*lax.stop_gradient((mdp, bias)), choice) > 0)
    crude = simplified_rates(mdp, bias, gaps) * costs
    status = first_failure(
        status,
        flag(several_ends(mdp) & ~ends, Status.SEVERAL_CLASSES),
        flag(~covers_all_states(mdp, gaps == 0) & ~ends, Status.UNVISITED_STATES),
        flag(~(width + rounding <= _WIDEST_BRACKET * value) | overlooked.any(), Status.ILL_CONDITIONED),
    )
    lower, upper = value - width - rounding, value + rounding
    closed = crude.max() * mdp.mask.any(-1).sum() * mdp.actions
    tight = ~failed(status) & (upper - lower <= TIGHT * lower)
    return Bound(value, rates, lower, upper, tight, ~failed(status), crude.sum(), closed, gaps, status), evidence.price
