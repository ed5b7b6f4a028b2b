"""What a model must do to be confusing, and how exploration has to travel.

A confusing model agrees with the true one on the optimal pairs that a learner can play for ever, and has a higher
gain. Where those pairs connect all states, that means a positive advantage for one pair. Otherwise each pair gets
a tour, the cheapest way to play it again and again, and the advantages along the tour must sum to more than 0.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.rewards import reward_law, reward_scale
from jaxrl_bounds.numerics.indexing import chosen, entry, one_hot
from jaxrl_bounds.numerics.lanes import in_turn, when
from jaxrl_bounds.planning.components import end_components, recurring_states
from jaxrl_bounds.planning.howard import expected, policy_iteration


class Tours(NamedTuple):
    """For each state, how to come back to it."""

    policies: Int[Array, "S S"]
    home: Bool[Array, "S S"]  # the states from which the rest of the way is free and certain
    needed: Bool[Array, ""]


class Targets(NamedTuple):
    """A solved model, as the searches see it."""

    bias: Float[Array, " S"]
    gaps: Float[Array, "S A"]  # 0 where a pair is not available
    pinned: Bool[Array, "S A"]  # the optimal pairs that can be played for ever
    free: Bool[Array, "S A"]  # where a confusing model may differ
    slots: Int[Array, " P"]  # the numbers of some pairs, among which are all the free ones
    tour_gaps: Float[Array, "S A"]  # the regret of one visit, travel included
    classes: Bool[Array, "C S"]  # groups of states within which travel is free; empty groups fill the array
    tours: Tours | None

    def balance(self, mdp: MDP) -> Float[Array, "C S A"]:
        """What a visit to each free pair adds to the flow out of each class, less the flow into it."""
        inside, outside = (
            jnp.einsum("cy,xay->cxa", 1.0 * part, mdp.transitions) for part in (self.classes, ~self.classes)
        )
        return self.free * jnp.where(self.classes[..., None], outside, -inside)

    def advantages(self, mdp: MDP, other: MDP) -> Float[Array, "S A"]:
        """Each pair's advantage in another model, under this one's gain and bias."""
        moved = expected(other.transitions - mdp.transitions, self.bias - self.bias.mean())
        return other.rewards - mdp.rewards + moved - self.gaps

    def tour(self, mdp: MDP, other: MDP, pair: jax.Array) -> tuple[Float[Array, "S A"], Float[Array, " S"]]:
        """Each pair's share of the visits on a pair's tour in another model, and the bias of that tour."""
        states, actions = self.gaps.shape
        first = one_hot(pair, states * actions).reshape(states, actions) * 1.0
        direct = first, jnp.zeros(states)
        if self.tours is None:
            return direct
        policy, away = entry(self.tours.policies, pair // actions), ~entry(self.tours.home, pair // actions)

        def travel() -> tuple[jax.Array, jax.Array]:
            system, advantages = (
                jnp.eye(states) - away[:, None] * chosen(other.transitions, policy),
                self.advantages(mdp, other),
            )
            inverse = in_turn(jnp.linalg.inv)(system)
            visits = away * (entry(other.transitions.reshape(-1, states), pair) @ inverse)
            visits = first + visits[:, None] * one_hot(policy, actions)
            shares = visits / visits.sum()
            return shares, inverse @ (away * (chosen(advantages, policy) - (shares * advantages).sum()))

        return when(self.tours.needed, travel, direct)

    def scale(self, mdp: MDP) -> jax.Array:
        """The size of a large advantage."""
        scale = reward_scale(mdp) + jnp.ptp(self.bias)
        return jnp.where(scale > 0, scale, 1.0)

    def typical_rates(self, mdp: MDP) -> Float[Array, "S A"]:
        """Roughly the rates that no structure would need."""
        bias = self.bias - self.bias.mean()
        variance = expected(mdp.transitions, bias**2) - expected(mdp.transitions, bias) ** 2
        variance = jnp.maximum(variance, 0) + reward_law(mdp).variance()
        return (2 * variance + self.tour_gaps * self.scale(mdp)) / self.tour_gaps**2


def direct_targets(bias: jax.Array, gaps: jax.Array, policy: jax.Array) -> Targets:
    """For a model whose optimal pairs connect all states."""
    states, actions = gaps.shape
    free = (gaps > 0) & (gaps < jnp.inf)
    others = jnp.arange(max(actions - 1, 1))
    slots = actions * jnp.arange(states)[:, None] + jnp.minimum(others + (others >= policy[:, None]), actions - 1)
    pinned, gaps = gaps == 0, jnp.where(free, gaps, 0.0)
    return Targets(bias, gaps, pinned, free, slots.ravel(), _filled(gaps, free), jnp.zeros((0, states), bool), None)


def touring_targets(mdp: MDP, bias: jax.Array, gaps: jax.Array) -> tuple[Targets, jax.Array]:
    """For any model, and whether some state can be reached from all. Pairs that cannot recur are held fixed."""
    fixed, costs = lax.stop_gradient((mdp, jnp.where(mdp.mask, gaps, 0.0)))
    states, absent = jnp.arange(mdp.states), ~mdp.mask.any(-1)
    recurring = recurring_states(mdp)
    pinned, together = end_components(fixed, gaps == 0)
    free = mdp.mask & ~pinned & recurring[:, None]
    home = together | (states == states[:, None])
    # A small charge for each step keeps a tour from idling on optimal pairs.
    charged = costs + 1e-6 * jnp.where(costs > 0, costs, costs.max() + (costs.max() == 0)).min()

    def way_home(goal: jax.Array) -> tuple[jax.Array, jax.Array]:
        transitions = jnp.where(goal[:, None, None], states == jnp.argmax(goal), fixed.transitions)
        values, choice = policy_iteration(
            transitions, jnp.where(goal[:, None], 0.0, -charged), mdp.mask | goal[:, None]
        )
        return choice.policy, entry(values.bias, jnp.argmax(goal)) - values.bias

    needed, arrived = ~(home | absent | absent[:, None]).all(), home | absent | ~recurring[:, None]
    staying = jnp.zeros(home.shape, jnp.int64), jnp.zeros(home.shape)
    policies, tolls = when(needed, lambda: lax.map(way_home, arrived), staying)
    tour_gaps = costs + jnp.einsum("xay,xy->xa", fixed.transitions, tolls)
    classes = home & (jnp.argmax(home, -1) == states)[:, None]
    tours = Tours(policies, arrived, needed)
    slots, gaps = jnp.arange(gaps.size), jnp.where(mdp.mask, gaps, 0.0)
    return Targets(bias, gaps, pinned, free, slots, _filled(tour_gaps, free), classes, tours), recurring.any()


def _filled(gaps: jax.Array, free: jax.Array) -> jax.Array:
    """A harmless positive value where a pair is not free."""
    gaps = lax.stop_gradient(jnp.where(free, gaps, 0.0))
    return jnp.where(gaps > 0, gaps, gaps.max() + (gaps.max() == 0))
