"""The whole search as one pure function, for small models under `jit` and `vmap`. Its ceiling is that of the roots."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl_bounds.bounds.flow.boxes import Box, certify, likely_widths, saturating
from jaxrl_bounds.bounds.flow.network import Network
from jaxrl_bounds.bounds.flow.planes import all_routes, cutting_planes
from jaxrl_bounds.bounds.flow.rounds import accuracies, balanced_cost
from jaxrl_bounds.bounds.flow.solution import Bracket, Solution
from jaxrl_bounds.numerics.indexing import one_hot

MAX_PAIRS = 256


def solve(network: Network, tolerance: float | jax.Array | None, max_rounds: jax.Array) -> Solution:
    """Solve a network. There is a place for a model for each pair."""
    routes, homes, (width, accuracy) = all_routes(network), network.homes(), accuracies(network, tolerance)
    planes = cutting_planes(network, routes, accuracy, max_rounds)
    found, none = planes.latest(), (planes.cuts.cost == jnp.inf).all()
    rates = jnp.where(network.free, planes.centre * jnp.where(none, 1e-30, 1.0), 1.0)
    widths = jnp.where(none, saturating(network), likely_widths(network, routes.regrets, found, homes))
    widths = jnp.where(network.free, widths, 1.0)

    def least(node: jax.Array) -> jax.Array:
        def proved() -> jax.Array:
            return certify(network, rates, widths, Box.root(network, routes, node), jnp.ones(()), width / 2).least.min()

        return lax.cond((network.free & (homes == node)).any(), proved, lambda: jnp.inf)

    floor = lax.map(least, jnp.arange(network.live.size, dtype=jnp.int32)).min()
    pairs, there = network.pairs, one_hot(homes, network.live.size)
    moves = (network.free * rates)[:, None] * ~there * network.onto_nodes(pairs.successors, pairs.chances)
    cost = balanced_cost((network.free * rates) @ pairs.gaps, moves.sum(0), moves.sum(1) @ there, routes, network.live)
    upper = cost / floor * (1 + 1e-12)
    upper = jnp.where(none, jnp.where(floor >= 1, 0.0, jnp.inf), upper)

    hopeless = network.free & (found.cost == jnp.inf)
    found_bracket = Bracket(planes.lower, upper, planes.converged & ~none, network.free * planes.rates, hopeless)
    return Solution(found_bracket, planes.potentials, *planes.binding())
