"""How far a learner's policy is from the best in the true model, evaluated exactly whenever it changes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.numerics import failed
from jaxrl_bounds.numerics.indexing import entry, one_hot, put
from jaxrl_bounds.numerics.status import first_failure
from jaxrl_bounds.planning import Basis, policy_iteration
from jaxrl_bounds.simulation.world import World, build_world


class DiscountedWorld(World):
    """A world whose gaps are V* - Q*."""

    discount: Float[Array, ""]
    values: Float[Array, " S"]  # V*

    @classmethod
    def of(cls, mdp: MDP, discount: jax.Array) -> "DiscountedWorld":
        """Check, solve and tabulate one model."""
        world = build_world(mdp, solved=False)
        (_, values, gaps), choice = policy_iteration(
            world.mdp.transitions, world.mdp.rewards, mdp.mask, discount=discount
        )
        status = first_failure(world.status, choice.status)
        gaps, status = jnp.where(mdp.mask, gaps, 0.0), status * failed(status)
        return cls(world.mdp, world.spec, jnp.float64(0), gaps, world.bias, world.table, status, discount, values)


class Verdict(NamedTuple):
    """A policy's losses V* - V, which are the discounted sums of its gaps.

    A discounted sum is the bias of a chain that restarts from state 0 with chance 1 - discount. So a change of
    policy costs one pivot of O(S^2) for each state in which it differs.
    """

    policy: Float[Array, "S A"]
    basis: Basis
    losses: Float[Array, " S"]

    @classmethod
    def start(cls, world: DiscountedWorld) -> "Verdict":
        """Before any policy."""
        return cls(jnp.zeros(world.gaps.shape), Basis.start(world.spec.states), jnp.zeros(world.spec.states))

    def of(self, world: DiscountedWorld, policy: jax.Array) -> "Verdict":
        """For another policy, as actions or as probabilities."""
        laws = jnp.nan_to_num(1.0 * (one_hot(policy, world.spec.actions) if policy.ndim == 1 else policy))
        discount, restart = world.discount, (1 - world.discount) * one_hot(jnp.int64(0), world.spec.states)

        def changes(judged: jax.Array) -> jax.Array:
            return jnp.where(laws != judged, 1.0, 0.0) @ jnp.ones(laws.shape[1])

        def pivot(carry: tuple[jax.Array, Basis, jax.Array]) -> tuple[jax.Array, Basis, jax.Array]:
            judged, basis, left = carry
            state = jnp.argmax(left)
            law = entry(laws, state)
            row = discount * (law @ entry(world.mdp.transitions, state)) + restart
            basis = basis.with_row(state, row, law @ entry(world.gaps, state))
            return put(judged, state, law), basis, put(left, state, jnp.float64(0))

        judged, basis, _ = lax.while_loop(
            lambda c: c[2].sum() > 0, pivot, (self.policy, self.basis, changes(self.policy))
        )
        losses = basis.bias + basis.bias[0] * discount / (1 - discount)
        # An optimal policy's loss is exactly 0, whatever rounding earlier policies have left.
        return Verdict(judged, basis, jnp.where((laws * world.gaps).sum() > 0, jnp.maximum(losses, 0), 0.0))
