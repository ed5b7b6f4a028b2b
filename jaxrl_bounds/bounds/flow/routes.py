"""How to come back to each node with the least regret, in the true model."""

from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrl_bounds.bounds.flow.network import Network, Pairs
from jaxrl_bounds.bounds.flow.tilts import outlook
from jaxrl_bounds.numerics.indexing import lookup, one_hot
from jaxrl_bounds.planning.sparse_chains import Factors, factorise

_LEAK = 1e-15  # a further chance of arriving, which keeps every linear system regular
_Round = tuple[jax.Array, jax.Array, Factors, jax.Array]


def chain_to(network: Network, node: jax.Array, rows: Float[Array, "N N"], leak: float = _LEAK) -> Factors:
    """The chain of these rows, which ends on reaching a node."""
    there = one_hot(node, network.live.size)
    return factorise(rows, jnp.where(network.live & ~there, rows @ (1.0 * there) + leak, 0.0))


class Route(NamedTuple):
    """The way to one node with the least regret, in the true model."""

    pairs: Int[Array, " N"]
    potentials: Float[Array, " N"]  # minus that regret
    # For the node's own free pairs, and 0 for the others:
    regrets: Float[Array, " P"]  # of one visit, with the way back
    typical: Float[Array, " P"]  # roughly the rate that it needs
    rates: Float[Array, " P"]  # those, with the visits to every other pair on the way back


def spread_of(pairs: Pairs, depths: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The mean and the variance of each row's depth."""
    masses = jnp.where(pairs.open, pairs.chances, 0.0)
    room = (masses * depths).sum(-1)
    return room, (masses * (depths - room[:, None]) ** 2).sum(-1)


def route(network: Network, node: jax.Array) -> Route:
    """Policy iteration, from a policy that a breadth-first search shows to arrive."""
    pairs, there = network.pairs, one_hot(node, network.live.size)
    following = lookup(network.nodes, pairs.successors)

    def widen(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        policy, reached, _ = carry
        best, chance = network.best_pairs((pairs.chances * lookup(reached, following)).sum(-1))
        joins = ~reached & (chance > 0)
        return jnp.where(joins, best, policy), reached | joins, joins.any()

    first: tuple[jax.Array, ...] = jnp.zeros(there.shape, jnp.int32), there, jnp.bool_(True)
    policy = lax.while_loop(lambda carry: carry[2], widen, first)[0]

    def improve(carry: _Round) -> _Round:
        policy, own = carry[0], pairs.at(carry[0])
        chain = chain_to(network, node, network.onto_nodes(own.successors, own.chances), 1e-100)
        potentials = -chain.totals(own.gaps)
        seen = outlook(network, pairs, potentials)
        best, lead = network.best_pairs(jnp.where(network.free, seen.advantages - 1e3 * seen.noise, -jnp.inf))
        better = (lead > 0) & ~there & (best != policy)
        return jnp.where(better, best, policy), potentials, chain, jnp.where(better.any(), carry[3] - 1, 0)

    zeros = jnp.zeros(there.shape)
    start: _Round = (
        policy,
        zeros,
        Factors(zeros * zeros[:, None], zeros, jnp.int64(zeros), jnp.int64(0)),
        jnp.int64(1000),
    )
    policy, potentials, chain, _ = lax.while_loop(lambda carry: carry[3] > 0, improve, start)

    seen, own = outlook(network, pairs, potentials), network.free & (network.homes() == node)
    regrets = jnp.maximum(-seen.advantages, seen.noise)
    variance = spread_of(pairs, seen.depths)[1] + pairs.law.variance()
    typical = jnp.where(own, (2 * variance + regrets * network.scale) / regrets**2, 0.0)
    arrivals = typical @ network.onto_nodes(pairs.successors, pairs.chances)
    rates = typical + network.onto_pairs(policy, chain.visits(arrivals))
    return Route(policy, potentials, jnp.where(own, regrets, 0.0), typical, rates)


class Routes(NamedTuple):
    """The routes to all nodes."""

    pairs: Int[Array, "N N"]
    potentials: Float[Array, "N N"]
    regrets: Float[Array, " P"]  # inf where a pair is not free
    typical: Float[Array, " P"]
    rates: Float[Array, " P"]  # balanced, and positive on every free pair

    @classmethod
    def of(cls, network: Network, each: Route, xp: ModuleType = jnp) -> "Routes":
        """From a `Route` for each node, with NumPy or JAX."""
        regrets, typical, rates = (xp.where(network.live[:, None], x, 0.0).sum(0) for x in each[2:])
        return cls(each.pairs, each.potentials, xp.where(network.free, regrets, xp.inf), typical, network.free * rates)
