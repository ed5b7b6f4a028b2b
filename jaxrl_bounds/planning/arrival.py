"""The cheapest way to arrive in a set of states."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.numerics.indexing import chosen, one_hot
from jaxrl_bounds.planning.chains import reduce_chain
from jaxrl_bounds.planning.howard import expected

LEAK = 1e-14  # the chance of arriving by a jump, which gives every policy a finite cost


def cheapest_arrival(
    transitions: Float[Array, "S A S"], costs: Float[Array, "S A"], targets: Bool[Array, " S"], start: Int[Array, " S"]
) -> Int[Array, " S"]:
    """The policy with the least expected cost until a target, by policy iteration from the policy `start`.

    Costs are positive, and inf for an unavailable pair. Targets, and states with no action, keep their first action.
    """
    moving, jump = ~targets & (costs < jnp.inf).any(-1), LEAK * one_hot(jnp.argmax(targets), targets.size)

    def improve(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        policy, turns = carry
        chain = reduce_chain(jnp.where(moving[:, None], chosen(transitions, policy) + jump, 0.0))
        totals = costs + expected(transitions, chain.until_root(chosen(costs, policy)))
        better = moving & (totals.min(-1) < chosen(totals, policy) * (1 - 1e-12))
        return jnp.where(better, jnp.argmin(totals, -1), policy), jnp.where(better.any(), turns - 1, 0)

    return lax.while_loop(lambda carry: carry[1] > 0, improve, (start, jnp.int64(4 * targets.size)))[0]
