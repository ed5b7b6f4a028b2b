"""Paths in a directed graph."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

Carry = tuple[jax.Array, ...]


def reachable(edges: Bool[Array, "S S"], sources: Bool[Array, " S"]) -> Bool[Array, " S"]:
    """The states that some path leads to from the sources, which count too."""
    links = jnp.where(edges, 1.0, 0.0)  # on the CPU, a product is several times faster than a logical reduction

    def spread(carry: Carry) -> Carry:
        reached = carry[0] | (jnp.where(carry[0], 1.0, 0.0) @ links > 0)
        return reached, (reached != carry[0]).any() & ~reached.all()

    start: Carry = (sources, jnp.bool_(True))
    return lax.while_loop(lambda carry: carry[1], spread, start)[0]


def strongly_connected(edges: Bool[Array, "S S"], among: Bool[Array, " S"]) -> jax.Array:
    """Whether each of some states leads to every other of them."""
    first = jnp.arange(len(edges)) == jnp.argmax(among)
    return (reachable(edges, first) & reachable(edges.T, first) | ~among).all()
