"""Cutting planes as one pure function, for small models under a trace."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.bounds.flow.network import Network
from jaxrl_bounds.bounds.flow.rounds import THOROUGH, certified, query
from jaxrl_bounds.bounds.flow.routes import Routes, route
from jaxrl_bounds.bounds.flow.tours import Found, explore
from jaxrl_bounds.numerics.indexing import one_hot
from jaxrl_bounds.numerics.simplex import cheapest_cover
from jaxrl_bounds.numerics.trees import zeros_of


def all_routes(network: Network) -> Routes:
    """The routes to every live node."""

    def one(node: jax.Array) -> object:
        return lax.cond(network.live[node], lambda: found(network, node), lambda: zeros_of(shapes))

    found, nodes = jax.jit(route), jnp.arange(network.live.size, dtype=jnp.int32)
    shapes = jax.eval_shape(found, network, nodes[0])
    return Routes.of(network, lax.map(one, nodes))


class Planes(NamedTuple):
    """The cuts, in three blocks with a place for each pair: those that bind, the last round's, and this round's."""

    cuts: Found
    weights: Float[Array, " cuts"]  # each one's share of the floor
    potentials: Float[Array, " N"]  # the prices of flow balance
    rates: Float[Array, " P"]  # the program's solution
    centre: Float[Array, " P"]  # the cheapest rates at which no model was found too cheap
    least: Float[Array, ""]  # the least cost of a model in the last round
    lower: Float[Array, ""]
    converged: Bool[Array, ""]
    rounds: Int[Array, ""]

    @classmethod
    def start(cls, network: Network, routes: Routes) -> "Planes":
        """Before the first round."""
        pairs, nodes, zero = network.free.size, network.live.size, jnp.zeros(())
        cuts, rates = jax.tree.map(jnp.asarray, Found.none(nodes, 3 * pairs)), routes.rates
        return cls(cuts, jnp.zeros(3 * pairs), jnp.zeros(nodes), rates, rates, zero, zero, zero > 0, jnp.int64(0))

    def latest(self) -> Found:
        """Each pair's model from the last round."""
        return jax.tree.map(lambda x: x[-self.rates.size :], self.cuts)

    def binding(self) -> tuple[Found, jax.Array]:
        """The cuts with a positive weight, and those weights, moved to the front of one block."""
        binds = self.weights > 0
        places = binds & (jnp.cumsum(binds) == jnp.arange(1, self.rates.size + 1)[:, None])
        cuts = jax.tree.map(lambda x: x[jnp.argmax(places, -1)], self.cuts)
        return cuts._replace(cost=jnp.where(places.any(-1), cuts.cost, jnp.inf)), places @ self.weights

    def advanced(self, network: Network, routes: Routes, tolerance: jax.Array) -> "Planes":
        """After one more round."""
        size, gaps = self.rates.size, network.free * network.pairs.gaps
        rates = jnp.where(network.free, query(self.rates, self.centre, self.least), 1.0)
        met = gaps @ self.centre <= (1 + tolerance) * self.lower
        turn = jnp.where(met, 0, self.rounds % THOROUGH)

        def one(item: tuple[jax.Array, Found]) -> Found:
            anchor, last = item
            searched = lambda: explore(network, routes, rates, anchor, last, turn, tolerance)  # noqa: E731
            return lax.cond(network.free[anchor], searched, lambda: last)

        found = lax.map(one, (jnp.arange(size, dtype=jnp.int32), self.latest()))
        binding, _ = self.binding()
        cuts = jax.tree.map(lambda *blocks: jnp.concatenate(blocks), binding, self.latest(), found)

        valid, matrix = cuts.cost < jnp.inf, jax.vmap(network.onto_pairs)(cuts.tour.pairs, cuts.divergences)
        matrix = jnp.where(valid[:, None] & network.free, matrix, 0.0)
        least, held = (jnp.where(valid, matrix @ x, jnp.inf).min() for x in (rates, self.centre))
        centre = self.centre / jnp.where(self.rounds > 0, jnp.minimum(held, 1), held)
        centre = jnp.where(gaps @ rates / least < gaps @ centre, network.free * rates / least, centre)

        pairs = network.pairs
        moves = network.onto_nodes(pairs.successors, pairs.chances) - one_hot(network.homes(), network.live.size)
        table = jnp.concatenate([matrix, moves.T * network.free])
        demands = jnp.concatenate([1.0 * valid, jnp.zeros(network.live.size)])
        amounts, prices = cheapest_cover(gaps, table, demands, jnp.maximum(rates, 1e-3 * routes.typical))
        weights, potentials = prices[: len(valid)] * valid, prices[len(valid) :]
        lower = certified(weights, prices @ table - gaps, routes.regrets)
        converged = (turn == 0) & (gaps @ centre <= (1 + tolerance) * lower)
        centre = jnp.where(valid.any(), centre, self.centre)
        return Planes(cuts, weights, potentials, amounts, centre, least, lower, converged, self.rounds + 1)


def cutting_planes(network: Network, routes: Routes, tolerance: jax.Array, max_rounds: jax.Array) -> Planes:
    """Rounds until fresh searches find no model that raises the floor by `tolerance`."""
    return lax.while_loop(
        lambda now: ~now.converged & (now.rounds < max_rounds),
        lambda now: now.advanced(network, routes, tolerance),
        Planes.start(network, routes),
    )
