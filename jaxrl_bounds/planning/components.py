"""The classes within which a set of pairs can keep the process for ever."""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

from jaxrl_bounds.mdp.model import MDP
from jaxrl_bounds.mdp.reach import moves_of


def closure(edges: Bool[Array, "S S"]) -> Bool[Array, "S S"]:
    """Whether a path, which may be empty, leads from each state to each other."""

    def square(_: jax.Array, paths: jax.Array) -> jax.Array:
        return (1.0 * paths) @ (1.0 * paths) > 0

    return lax.fori_loop(0, math.ceil(math.log2(len(edges))), square, edges | jnp.eye(len(edges), dtype=bool))


def recurring_states(mdp: MDP) -> Bool[Array, " S"]:
    """The states that can be reached from every state that has an action."""
    return (closure(moves_of(mdp.transitions, mdp.mask)) | ~mdp.mask.any(-1)[:, None]).all(0)


def end_components(mdp: MDP, pairs: Bool[Array, "S A"]) -> tuple[Bool[Array, "S A"], Bool[Array, "S S"]]:
    """Those of the pairs that can recur when only they are played, and which states they connect both ways."""
    moves = mdp.transitions > 0

    def prune(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        paths = closure((carry[0][..., None] & moves).any(1))
        together = paths & paths.T
        kept = carry[0] & ~(moves & ~together[:, None]).any(-1)
        return kept, together, (kept != carry[0]).any()

    start: tuple[jax.Array, ...] = pairs, jnp.eye(mdp.states, dtype=bool), jnp.bool_(True)
    kept, together, _ = lax.while_loop(lambda carry: carry[2], prune, start)
    return kept, together
