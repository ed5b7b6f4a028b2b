"""What a search with flow balance finds, and the derivative of its floor."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxrl_bounds.bounds.flow.network import Network
from jaxrl_bounds.bounds.flow.tilts import outlook, tilt
from jaxrl_bounds.bounds.flow.tours import Found
from jaxrl_bounds.numerics.indexing import lookup


class Bracket(NamedTuple):
    """The floor and the ceiling, and the rates that the floor is the cost of."""

    lower: Float[Array, ""]
    upper: Float[Array, ""]
    converged: Bool[Array, ""]
    rates: Float[Array, " P"]
    hopeless: Bool[Array, " P"]  # the free pairs whose search found no confusing model


class Solution(NamedTuple):
    """A bracket, with the dual solution of the floor's linear program."""

    bracket: Bracket
    potentials: Float[Array, " N"]  # the prices of flow balance
    binding: Found
    weights: Float[Array, " models"]


def lagrangian(network: Network, solution: Solution) -> jax.Array:
    """A function of the network with the derivative of the floor, by the envelope theorem."""
    frozen, size, rates = lax.stop_gradient(network), solution.potentials.size, solution.bracket.rates

    @jax.checkpoint
    def saved(model: tuple[Found, jax.Array]) -> jax.Array:
        """The advantage that a model's visits gain, less its cost, with its potentials and its new laws held."""
        ((numbers, potentials, prices), _, searched, _), weight = model
        pairs, before = network.pairs.at(numbers), frozen.pairs.at(numbers)
        tilted, depths = tilt(frozen, before, prices, potentials), outlook(frozen, before, potentials).depths
        (listed, jump, best), prices = tilted.row, tilted.prices
        moved = (listed - before.chances) * lookup(network.bias, pairs.successors) + pairs.chances * depths
        advantages = outlook(network, pairs, potentials).advantages + moved.sum(-1) + jump * lookup(network.bias, best)
        ratios = jnp.where(before.chances > 0, before.chances / listed, 1.0)
        rows = (pairs.chances * (jnp.log(ratios) + 1 - ratios + prices[:, None] * depths)).sum(-1)
        rewards = jnp.where(pairs.unknown_reward, pairs.law.envelope(prices, tilted.reward_lifts), 0.0)
        # The visits are those of the search. Their scale is what a unit of advantage costs at the program's rates.
        own, responses = lookup(rates, numbers), jnp.where(network.live[:size], prices * tilted.slopes, 0.0)
        visits = searched * prices * (own @ responses) / jnp.maximum(searched @ responses, 1e-300)
        gains = visits * advantages - own * (rows + rewards)
        return weight * jnp.where(network.live[:size], gains, 0.0).sum()

    savings = lax.map(saved, (solution.binding, solution.weights), batch_size=32).sum()
    return savings - rates @ outlook(network, network.pairs, solution.potentials).advantages
