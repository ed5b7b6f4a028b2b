"""What a pair becomes when advantage has a price: the laws with the greatest price x advantage - divergence.

Advantages are measured with the true gain, and with the true bias plus a potential for each node.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxrl_bounds.bounds.flow.network import Network, Pairs
from jaxrl_bounds.numerics import elementary
from jaxrl_bounds.numerics.indexing import lookup, one_hot
from jaxrl_bounds.numerics.lifts import tilt_ratios

HIGHEST_PRICE = 1e13  # over the scale. No higher price lifts a bounded law by more than rounding
_LEAST_PRICE = 1e-100


class Outlook(NamedTuple):
    """Pairs as they truly are, under some potentials."""

    advantages: Float[Array, " P"]
    noise: Float[Array, " P"]  # their uncertainty
    depths: Float[Array, "P K"]  # how far each open entry's value lies below the best that the row may reach
    best: Int[Array, " P"]  # that best state


def outlook(network: Network, pairs: Pairs, potentials: Float[Array, " N"]) -> Outlook:
    """The advantages of some pairs, and where their rows could gain."""
    shifts = lookup(potentials, network.nodes)
    values = jnp.where(network.present, network.bias + shifts, -jnp.inf)
    ahead, own = lookup(shifts, pairs.successors), lookup(shifts, pairs.states)
    listed = jnp.where(pairs.open, lookup(values, pairs.successors), -jnp.inf)
    top = jnp.where(pairs.anywhere, values.max(), listed.max(-1))
    best = jnp.where(listed == top[:, None], pairs.successors, 0).max(-1)
    return Outlook(
        (pairs.chances * (ahead - own[:, None])).sum(-1) - pairs.gaps,
        pairs.noise + 2e-15 * ((pairs.chances * jnp.abs(ahead)).sum(-1) + jnp.abs(own) + network.scale),
        jnp.where(pairs.open, top[:, None] - listed, 0.0),
        jnp.where(pairs.anywhere, jnp.argmax(values).astype(jnp.int32), best),
    )


class Row(NamedTuple):
    """A law on the listed next states, with a further mass on the best state."""

    listed: Float[Array, "P K"]
    jump: Float[Array, " P"]
    best: Int[Array, " P"]

    def onto_nodes(self, network: Network, pairs: Pairs) -> Float[Array, "P N"]:
        """The mass on each node."""
        jumps = self.jump[:, None] * one_hot(lookup(network.nodes, self.best), network.live.size)
        return network.onto_nodes(pairs.successors, self.listed) + jumps


class Tilt(NamedTuple):
    """Pairs in another model."""

    advantages: Float[Array, " P"]
    noise: Float[Array, " P"]
    divergences: Float[Array, " P"]
    slopes: Float[Array, " P"]  # of the advantage, in the logarithm of the price
    prices: Float[Array, " P"]
    reward_lifts: Float[Array, " P"]
    row: Row
    marginal: Row  # the derivative of the advantage in the values, and of price x row in the price

    def net(self) -> Float[Array, " P"]:
        """The advantage, less the divergence over the price."""
        return self.advantages - self.divergences / self.prices


def bounded(network: Network, prices: jax.Array) -> jax.Array:
    """Prices within the range that float64 can tell apart."""
    return jnp.clip(prices, _LEAST_PRICE, HIGHEST_PRICE / network.scale)


@jax.jit
def tilt(network: Network, pairs: Pairs, prices: Float[Array, " P"], potentials: Float[Array, " N"]) -> Tilt:
    """The pairs at these prices."""
    prices, (advantages, noise, depths, best) = bounded(network, prices), outlook(network, pairs, potentials)
    masses = jnp.where(pairs.open, pairs.chances, 0.0)
    ratios, spills = tilt_ratios(masses, prices[:, None] * depths)
    tilted, moved = masses / ratios, (ratios - 1) / ratios
    jump = jnp.where(spills, jnp.maximum((masses * moved).sum(-1), 0), 0.0)
    divergences = jnp.maximum((masses * (elementary.log(ratios) - moved)).sum(-1) + jump, 0)
    total, squares = masses.sum(-1), tilted / ratios
    marginal = squares * jnp.where(spills | (total == 0), 0.0, total / squares.sum(-1))[:, None]
    slopes = jnp.maximum(((tilted - marginal) * depths).sum(-1), 0)

    lifts, responses = pairs.law.respond(prices)
    lifts, responses, costs = (
        jnp.where(pairs.unknown_reward, x, 0.0) for x in (lifts, responses, pairs.law.cost(prices, lifts).primal)
    )
    return Tilt(
        advantages=advantages + (masses * moved * depths).sum(-1) + lifts,
        noise=noise,
        divergences=divergences + jnp.maximum(costs, 0),
        slopes=slopes + prices * responses,
        prices=prices,
        reward_lifts=lifts,
        row=Row(jnp.where(pairs.open, tilted, pairs.chances), jump, best),
        marginal=Row(jnp.where(pairs.open, marginal, pairs.chances), total * spills, best),
    )
