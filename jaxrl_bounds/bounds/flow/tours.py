"""The local search for a cheap confusing model in which a given pair, the anchor, is played.

A *tour* plays one pair at each node, and tilts it at the price weight / rate. Newton's method finds the potentials,
and one factor on all the weights, at which every node's advantage is just above 0. That proves the model confusing.
It is the cheapest nearby once the weights are proportional to its own long-run visits, and no node has a better pair.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrl_bounds.bounds.flow.network import Network
from jaxrl_bounds.bounds.flow.routes import Routes, chain_to, spread_of
from jaxrl_bounds.bounds.flow.tilts import HIGHEST_PRICE, bounded, outlook, tilt
from jaxrl_bounds.mdp.rewards import Bernoulli
from jaxrl_bounds.numerics.indexing import entry, lookup, one_hot

_MAX_STEPS = 40
_MAX_POLICIES = 6
_LEAST_SHARE = 1e-4  # a model that spends less of its cost on the anchor has drifted to another cycle


class Tour(NamedTuple):
    """A model that differs from the true one in one pair at each node."""

    pairs: Int[Array, " N"]
    potentials: Float[Array, " N"]
    prices: Float[Array, " N"]

    @classmethod
    def along(cls, network: Network, routes: Routes, anchor: jax.Array) -> "Tour":
        """The anchor at a likely price, and the true model's best way back to it."""
        node = entry(network.homes(), anchor)
        there, price = one_hot(node, network.live.size), 2 / entry(routes.typical * routes.regrets, anchor)
        return cls(jnp.where(there, anchor, entry(routes.pairs, node)), entry(routes.potentials, node), price * there)


class Found(NamedTuple):
    """The cheapest confusing model that a search met, or else where it ended."""

    tour: Tour
    divergences: Float[Array, " N"]
    rates: Float[Array, " N"]  # of its pairs, in that search
    cost: Float[Array, ""]  # rates . divergences; inf if no model was confusing

    @classmethod
    def none(cls, nodes: int, *batch: int) -> "Found":
        """Before any search."""
        zeros = np.zeros((*batch, nodes))
        return cls(Tour(zeros.astype(np.int32), zeros, zeros), zeros, zeros + 1, np.full(batch, np.inf))  # type: ignore[arg-type]


class _Step(NamedTuple):
    potentials: jax.Array
    weights: jax.Array
    best: Found
    trust: jax.Array  # the most by which the logarithm of all weights may move
    moved: jax.Array  # its last move
    calm: jax.Array  # the weights were proportional to the visits
    steps: jax.Array
    done: jax.Array
    root: jax.Array  # the node that is visited most, from which the linear systems are solved without cancelling


def _settle(
    network: Network, rates: jax.Array, node: jax.Array, policy: jax.Array, tolerance: jax.Array, first: _Step
) -> _Step:
    """Solve for the potentials and the weights of one policy."""
    pairs, rates, live = network.pairs.at(policy), lookup(rates, policy), network.live
    there = one_hot(node, live.size)

    def step(now: _Step) -> _Step:
        tilted = tilt(network, pairs, now.weights / rates, now.potentials)
        weights, slopes, divergences = (live * x for x in (tilted.prices * rates, tilted.slopes, tilted.divergences))
        confusing, cost = ((tilted.advantages > tilted.noise) | ~live).all(), rates @ divergences
        found = Found(
            Tour(policy, now.potentials, tilted.prices), divergences, rates, jnp.where(confusing, cost, jnp.inf)
        )
        best = jax.tree.map(lambda new, old: jnp.where(found.cost <= now.best.cost, new, old), found, now.best)

        marginal = tilted.marginal.onto_nodes(network, pairs)
        chain, root = chain_to(network, now.root, marginal), one_hot(now.root, live.size)
        visits = root + chain.visits(entry(marginal, now.root))
        response = visits @ slopes
        misses = live * (tilted.advantages - 3 * tilted.noise - tolerance / 16 * response / visits.sum())
        error = visits @ jnp.abs(misses) / response

        # Newton's step for flow balance, in the direction that keeps the cost.
        change = chain.visits(weights @ tilted.row.onto_nodes(network, pairs) - weights)
        measure = slopes + 1e-30 * network.scale * there
        change = jnp.maximum(change - visits * (measure @ change) / (measure @ visits), -0.99 * weights)
        most = 3 * jnp.maximum(weights.max(), jnp.sqrt(rates * (weights**2 / rates).max()))
        change = jnp.minimum(change, most - weights)
        ratios = change / jnp.where(live, weights, 1.0)
        calm = (slopes * ratios) @ change <= tolerance / 8 * (slopes @ weights)
        saturated = (-(visits @ misses) > 10 * response) & (tilted.prices.max() * network.scale > 100)
        stalled = (now.steps < 0) | saturated & (now.steps % 2 == 1)
        rebalance = ((error < 0.3) & (now.steps < _MAX_STEPS - 6) | stalled) & ~(calm & now.calm)
        misses += rebalance * slopes * jnp.clip(ratios, -1, 1)

        # An advantage is linear in a low price, and in the inverse of a high one. The shorter step is taken.
        rise = jnp.nan_to_num(-(visits @ misses) / response, posinf=1e100, neginf=-1e100)
        move = jnp.sign(rise) * jnp.log1p(jnp.abs(rise))
        move = jnp.where((rise > 0.9) & (now.moved > 0.6), jnp.maximum(move, jnp.minimum(2 * now.moved, 3)), move)
        trust = jnp.where(move * now.moved < 0, jnp.maximum(jnp.abs(now.moved) / 2, 0.1), 2 * jnp.abs(now.moved))
        trust = jnp.where(move * now.moved < 0, trust, jnp.maximum(trust, now.trust))
        move = jnp.clip(move, -trust, trust)
        misses += slopes * jnp.sign(move) * jnp.expm1(jnp.abs(move))
        # What a short step leaves undone is shared like the weights, or the root would bear all of it.
        misses -= measure * (visits @ misses) / (visits @ measure)
        reach = 4 * (network.scale + jnp.ptp(now.potentials))
        potentials = now.potentials + jnp.clip(chain.totals(misses), -reach, reach)
        busiest = jnp.argmax(visits).astype(jnp.int32)
        potentials = live * (potentials - entry(potentials, busiest))
        spent = (tilted.prices * network.scale >= 0.99 * HIGHEST_PRICE) @ (1.0 * there) * (rise > 0.5) * ~rebalance
        done = confusing & (error <= tolerance / 4) & ~rebalance | (spent > 0) | ~jnp.isfinite(potentials.sum())
        weights = (weights + rebalance * change) * jnp.exp(move)
        potentials, weights = jnp.where(done, now.potentials, potentials), jnp.where(done, now.weights, weights)
        calm &= rebalance | now.calm
        return _Step(potentials, weights, best, trust, move, calm, now.steps + 1, done, busiest)

    return lax.while_loop(lambda now: ~now.done & (now.steps < _MAX_STEPS), step, first)


def _improved(network: Network, rates: jax.Array, node: jax.Array, policy: jax.Array, at: _Step) -> jax.Array:
    """A better pair for each node but the anchor's, at the node's own weight.

    Rivals are ranked as if each row had two outcomes with its mean, variance and best value, and then tilted exactly.
    """
    actions, size = network.actions, network.live.size

    def visit(state: jax.Array, leaders: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        def own(table: jax.Array) -> jax.Array:
            return lax.dynamic_slice_in_dim(table, state * actions, actions, allow_negative_indices=False)

        def compared() -> tuple[jax.Array, jax.Array]:
            pairs, numbers = network.pairs.map(own), state * actions + jnp.arange(actions, dtype=jnp.int32)
            seen, prices = (
                outlook(network, pairs, at.potentials),
                bounded(network, entry(at.weights, home) / own(rates)),
            )
            room, variance = spread_of(pairs, seen.depths)
            scores = seen.advantages
            for law, unknown in (
                (Bernoulli(variance / jnp.where(room > 0, room, 1.0), room), True),
                (pairs.law, pairs.unknown_reward),
            ):
                lift = law.respond(prices)[0]
                scores += jnp.where(unknown, lift - law.cost(prices, lift).primal / prices, 0.0)
            scores = jnp.where(own(network.free) & (numbers != entry(policy, home)), scores, -jnp.inf)
            leads = one_hot(home, size) & (scores.max() > leaders[1])
            return jnp.where(leads, entry(numbers, jnp.argmax(scores)), leaders[0]), jnp.where(
                leads, scores.max(), leaders[1]
            )

        home = entry(network.nodes, state)
        return lax.cond((home != node) & entry(network.present, state), compared, lambda: leaders)

    states = jnp.int32(network.nodes.size)
    rivals, _ = lax.fori_loop(jnp.int32(0), states, visit, (policy, jnp.full(size, -jnp.inf)))
    both = jnp.stack([policy, rivals]).ravel()
    tilted = tilt(network, network.pairs.at(both), jnp.tile(at.weights, 2) / lookup(rates, both), at.potentials)
    held, offered = tilted.net().reshape(2, -1)
    return jnp.where(offered - held > 1e3 * tilted.noise[:size] + 1e-6 * tilted.slopes[:size], rivals, policy)


def search(
    network: Network, rates: Float[Array, " P"], anchor: jax.Array, start: Tour, spread: jax.Array, tolerance: jax.Array
) -> Found:
    """From a start, a confusing model that is within about `tolerance` of the cheapest nearby at these positive rates.

    With `spread`, the weights follow the visits from the first step. Otherwise the start's are made confusing first.
    """
    node = entry(network.homes(), anchor)

    def turn(carry: tuple[jax.Array, _Step, jax.Array]) -> tuple[jax.Array, _Step, jax.Array]:
        policy, last, turns = carry
        end = _settle(network, rates, node, policy, tolerance, last)
        better = _improved(network, rates, node, policy, end) if network.live.size > 1 else policy
        again = first._replace(
            potentials=end.potentials, weights=end.weights, best=end.best, steps=jnp.int64(0), root=end.root
        )
        gained = (end.best.cost == jnp.inf) | (end.best.cost < last.best.cost * (1 - tolerance / 8))
        return better, again, jnp.where(gained & (better != policy).any(), turns - 1, 0)

    none, no = Found(start, 0 * start.prices, 1 + 0 * start.prices, jnp.float64(jnp.inf)), jnp.bool_(False)
    weights, steps = start.prices * lookup(rates, start.pairs), -jnp.int64(spread)
    first = _Step(
        start.potentials,
        weights,
        none,
        jnp.float64(1.5),
        jnp.float64(0),
        no,
        steps,
        no,
        jnp.argmax(weights).astype(jnp.int32),
    )
    return lax.while_loop(lambda carry: carry[2] > 0, turn, (start.pairs, first, jnp.int64(_MAX_POLICIES)))[1].best


def explore(
    network: Network,
    routes: Routes,
    rates: Float[Array, " P"],
    anchor: jax.Array,
    last: Found,
    turn: jax.Array,
    tolerance: jax.Array,
) -> Found:
    """An anchor's search in one round: from the `last` model, and from two fresh starts if `turn` is 0.

    On other turns the fresh starts alternate, and only replace a last model in which the anchor had no part.
    """
    node, fresh = entry(network.homes(), anchor), Tour.along(network, routes, anchor)

    def anchored(found: Found) -> jax.Array:
        costs = lookup(rates, found.tour.pairs) * found.divergences
        return (found.cost < jnp.inf) & (entry(costs, node) >= _LEAST_SHARE * costs.sum())

    def rank(found: Found) -> jax.Array:
        return jnp.where(anchored(found) | (found.cost < 1 - tolerance), found.cost, 1e100 * found.cost)

    def attempt(kind: jax.Array, best: Found) -> Found:
        start = jax.tree.map(lambda old, new: jnp.where(kind == 0, old, new), last.tour, fresh)
        found = search(network, rates, anchor, start, kind == 2, tolerance)
        better = (kind == first) | (rank(found) < rank(best) * (1 - tolerance / 8))
        return jax.tree.map(lambda new, old: jnp.where(better, new, old), found, best)

    first = jnp.where(anchored(last), 0, jnp.where(turn == 0, 1, 1 + turn % 2))
    return lax.fori_loop(first, jnp.where((turn == 0) & (network.live.sum() > 1), 3, first + 1), attempt, last)
