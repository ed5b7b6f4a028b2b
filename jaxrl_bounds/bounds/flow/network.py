"""A solved model with each class of pinned pairs contracted to one node.

A pair is *pinned* if it is optimal and can be played for ever. Travel within a class of them is free, so a class acts
as one state, and so does each state that optimal play leaves unvisited. Every cycle between these *nodes* has a
positive regret. A model is confusing if it gives one of them a negative regret.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.rewards import RewardLaw, reward_law, reward_scale
from jaxrl_bounds.numerics.indexing import chosen, entry, increment, lookup, one_hot
from jaxrl_bounds.planning.components import end_components, recurring_states
from jaxrl_bounds.structures.constraints import Known


class Pairs(NamedTuple):
    """Some pairs, each with its row as a list of K next states."""

    states: Int[Array, " P"]
    successors: Int[Array, "P K"]
    chances: Float[Array, "P K"]
    open: Bool[Array, "P K"]  # the entries that another model may change
    anywhere: Bool[Array, " P"]  # whether it may also lead to states that are not listed
    law: RewardLaw
    unknown_reward: Bool[Array, " P"]
    gaps: Float[Array, " P"]
    noise: Float[Array, " P"]  # the uncertainty of the gap

    def map(self, function: Callable[[jax.Array], jax.Array]) -> "Pairs":
        """Apply a function to every array that runs along the pairs."""
        law = self.law.by_pair(function)
        return jax.tree.map(function, self._replace(law=None))._replace(law=law)  # type: ignore[arg-type]

    def at(self, numbers: jax.Array) -> "Pairs":
        """Those with these numbers."""
        return self.map(lambda x: x.at[numbers].get(mode="promise_in_bounds", wrap_negative_indices=False))


class Layout(NamedTuple):
    """The part of a `Network` that stays the same under a small change of the model."""

    nodes: Int[Array, " S"]
    present: Bool[Array, " S"]
    free: Bool[Array, "S A"]


class Network(NamedTuple):
    """The pair (x, a) has the number x A + a. Nodes that are not `live` only fill the arrays."""

    pairs: Pairs
    free: Bool[Array, " P"]  # present and not pinned: these have a rate, and may differ in a confusing model
    nodes: Int[Array, " S"]
    present: Bool[Array, " S"]
    bias: Float[Array, " S"]
    live: Bool[Array, " N"]
    scale: Float[Array, ""]  # the size of a large advantage

    @classmethod
    def of(cls, mdp: MDP, bias: jax.Array, gaps: jax.Array, noise: jax.Array, known: Known) -> "Network":
        """From a model without its absent states, its solution, and the entries that a learner knows.

        Only the states that can be reached from all others are present. A run leaves the rest for good.
        """
        states, present = jnp.arange(mdp.states), recurring_states(mdp)
        pinned, together = end_components(lax.stop_gradient(mdp), gaps == 0)
        first, free = jnp.argmax(together, -1), mdp.mask & ~pinned & present[:, None]
        nodes = jnp.where(present, ((states < first[:, None]) & (first == states) & present).sum(-1), 0)
        return cls.on(mdp, bias, gaps, noise, known, Layout(nodes, present, free))

    @classmethod
    def on(
        cls, mdp: MDP, bias: jax.Array, gaps: jax.Array, noise: jax.Array, known: Known, layout: Layout
    ) -> "Network":
        """As `of`, with the classes already found."""
        (nodes, present, free), states = layout, jnp.arange(mdp.states)
        unknown = jnp.isnan(known.transitions) & free[..., None] & present
        unknown &= (unknown.sum(-1, keepdims=True) > 1) & (unknown & (mdp.transitions > 0)).any(-1, keepdims=True)
        pairs = Pairs(
            states=jnp.broadcast_to(states[:, None], free.shape).astype(jnp.int32),
            successors=jnp.broadcast_to(states, mdp.transitions.shape).astype(jnp.int32),
            chances=mdp.transitions * free[..., None],
            open=unknown,
            anywhere=(unknown == present).all(-1),
            law=reward_law(mdp),
            unknown_reward=jnp.isnan(known.rewards) & free,
            gaps=jnp.where(free, gaps, 0.0),
            noise=jnp.where(free, noise, 0.0),
        ).map(lambda x: x.reshape(free.size, *x.shape[2:]))
        bias = jnp.where(present, bias, entry(bias, jnp.argmax(present)))
        scale, nodes = lax.stop_gradient(reward_scale(mdp) + jnp.ptp(bias)), nodes.astype(jnp.int32)
        live, scale = states <= nodes.max(), jnp.where(scale > 0, scale, 1.0)
        return cls(pairs, free.ravel(), nodes, present, bias - bias.max(), live, scale)

    def layout(self) -> Layout:
        """Its classes."""
        return Layout(self.nodes, self.present, self.free.reshape(self.nodes.size, -1))

    @property
    def actions(self) -> int:
        """The number of actions."""
        return self.free.size // self.nodes.size

    def homes(self, pairs: Pairs | None = None) -> Int[Array, " P"]:
        """The node of each pair."""
        return lookup(self.nodes, (self.pairs if pairs is None else pairs).states)

    def onto_nodes(self, successors: Int[Array, "P K"], masses: Float[Array, "P K"]) -> Float[Array, "P N"]:
        """Each row's mass on each node."""
        targets, size = lookup(self.nodes, successors), self.live.size
        if 4 * masses.shape[1] > size:
            return jnp.einsum("pk,pkn->pn", masses, 1.0 * one_hot(targets, size))
        places, masses = (targets + size * jnp.arange(len(masses))[:, None]).ravel(), masses.ravel()

        def add(index: jax.Array, sums: jax.Array) -> jax.Array:
            return increment(sums, (entry(places, index),), entry(masses, index))

        return lax.fori_loop(0, places.size, add, jnp.zeros(len(targets) * size)).reshape(-1, size)

    def onto_pairs(self, policy: Int[Array, " N"], values: Float[Array, " N"]) -> Float[Array, " P"]:
        """Each node's value at the pair that it plays, and 0 at the others."""
        homes = self.homes()
        return jnp.where(lookup(policy, homes) == jnp.arange(homes.size), lookup(values, homes), 0.0)

    def best_pairs(self, scores: Float[Array, " P"]) -> tuple[Int[Array, " N"], Float[Array, " N"]]:
        """Each node's pair with the greatest score, and that score."""
        scores = scores.reshape(self.nodes.size, -1)
        by_node = jnp.where(one_hot(self.nodes, self.live.size).T, scores.max(-1), -jnp.inf)
        states = jnp.argmax(by_node, -1)
        return (states * self.actions + lookup(jnp.argmax(scores, -1), states)).astype(jnp.int32), chosen(
            by_node, states
        )
