"""The certificate from above: a floor under the cost of every confusing model whose visits lie in a box.

Let a confusing model play one pair z at each node n, with long-run visits m(n), and let t(n) = m(n) / width(z). Scale
the visits so that the greatest t is 1, and call that node the box's own. For any potentials and any factor > 0, the
model's cost is at least minus the sum over nodes of

    f(t) = the greatest  factor t width(z) advantage - rate(z) divergence  over all laws of z,

because the visits weigh the advantages to more than 0. Each f is convex and 0 at 0, so on an interval it is at most
the greater of its two ends. The potentials that make those ends equal solve a Bellman equation.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.bounds.flow.network import Network, Pairs
from jaxrl_bounds.bounds.flow.routes import Routes, chain_to
from jaxrl_bounds.bounds.flow.tilts import HIGHEST_PRICE, Tilt, tilt
from jaxrl_bounds.bounds.flow.tours import Found, Tour
from jaxrl_bounds.numerics.indexing import entry, lookup, next_marked, one_hot, put
from jaxrl_bounds.planning.sparse_chains import Factors

RESOLUTION = 1e-10  # a pair that cannot lead by this share of the scale counts as one that cannot lead
_MAX_STEPS = 120
_PATIENCE = 12  # with one for each node, Newton's steps before the Bellman equation is taken to have no solution


class Box(NamedTuple):
    """A set of tours, and where the search for its certificate starts."""

    node: Int[Array, ""]
    allowed: Bool[Array, " P"]  # the pairs that may be played: just one wherever `low` is above 0, but at `node`
    low: Float[Array, " N"]
    high: Float[Array, " N"]
    factor: Float[Array, ""]
    potentials: Float[Array, " N"]

    @classmethod
    def root(cls, network: Network, routes: Routes, node: jax.Array) -> "Box":
        """All tours that have their greatest t at a node."""
        low = 1.0 * one_hot(node, network.live.size)
        return cls(node, network.free, low, jnp.ones_like(low), jnp.ones(()), entry(routes.potentials, node))


def likely_widths(network: Network, regrets: jax.Array, found: Found, homes: jax.Array) -> jax.Array:
    """Each pair's weight in the model that its own search found, or a guess. NumPy arrays will do."""
    xp, own = regrets.__array_namespace__(), (np.arange(homes.size), homes)
    rates, prices = found.rates[own], found.tour.prices[own]
    anchored = rates * found.divergences[own] > 1e-4 * found.cost
    hopeless = (found.cost == xp.inf) & (prices * network.scale >= 0.99 * HIGHEST_PRICE)
    guess = xp.where(hopeless, saturating(network), 2 / regrets)
    return xp.where(anchored, xp.maximum(rates * prices / found.cost, 1 / regrets), guess)


def saturating(network: Network) -> jax.Array:
    """The width of a pair that no rate restrains."""
    return 4 / (RESOLUTION * network.scale)


class Verdict(NamedTuple):
    """What a box's certificate proves, and what limits it."""

    least: Float[Array, " P"]  # for each allowed pair of the box's node, the floor if that pair is played; else inf
    factor: Float[Array, ""]
    # The mixture of models that attains the worst of them:
    tour: Tour
    visits: Float[Array, " N"]  # as t
    looseness: Float[Array, " N"]  # about how much each node's interval takes off the floor
    # For each pair of the box's node, its mixture's divergences by node, and its floor at that solution.
    divergences: Float[Array, "P N"]
    floors: Float[Array, " P"]


class _View(NamedTuple):
    """A box at one factor and one set of potentials."""

    floors: jax.Array
    waste: jax.Array  # what they lose because the Bellman inequality fails
    policy: jax.Array
    high: Tilt  # of all pairs
    low: Tilt  # of the policy's
    bottoms: jax.Array  # each node's weight at the low end
    spans: jax.Array  # and how much more it is at the high end
    misses: jax.Array  # the slope of f between the ends, for each unit of weight
    sources: jax.Array  # the flows between the nodes, less what grows with the weights
    chain: Factors


def _view(
    network: Network, rates: jax.Array, widths: jax.Array, box: Box, factor: jax.Array, potentials: jax.Array
) -> _View:
    homes, there = network.homes(), one_hot(box.node, network.live.size)
    others = network.live & ~there

    def gains(pairs: Pairs, tilted: Tilt, weights: jax.Array, rates: jax.Array) -> jax.Array:
        saturated = tilted.prices * network.scale >= HIGHEST_PRICE / 100
        # A Gaussian mean rises without end, past the highest price too.
        slack = jnp.where(pairs.unknown_reward & (pairs.law.room() == jnp.inf), -1e100, RESOLUTION * network.scale)
        return weights * (tilted.advantages + tilted.noise - saturated * slack) - rates * tilted.divergences

    tops = factor * widths * lookup(box.high, homes)
    high = tilt(network, network.pairs, tops / rates, potentials)
    at_top = gains(network.pairs, high, tops, rates)
    policy, _ = network.best_pairs(jnp.where(box.allowed, at_top / tops, -jnp.inf))
    pairs, own_rates = network.pairs.at(policy), lookup(rates, policy)
    bottoms = factor * lookup(widths, policy) * box.low * others
    low = tilt(network, pairs, bottoms / own_rates, potentials)
    # Where both ends spill onto the best state, their difference ignores the potentials, and Newton's method has no
    # root. So the low end is mixed with a little of t = 0, which still lies above f and vanishes with the interval.
    kept = (bottoms > 0) * (1 - 0.3 * (1 - box.low / box.high) ** 2 - 1e-9)
    at_bottom, bottoms = kept * gains(pairs, low, bottoms, own_rates), kept * bottoms
    low = low._replace(divergences=kept * low.divergences)
    excess = at_top - lookup(at_bottom, homes)
    waste = jnp.where(box.allowed & (homes != box.node), jnp.maximum(excess, 0), 0.0).sum()
    floors = jnp.where(box.allowed & (homes == box.node), -at_top - at_bottom.sum() - waste, jnp.inf)

    spans = jnp.where(others, lookup(tops, policy) - bottoms, 1.0)
    upper, lower = (row.onto_nodes(network, pairs) for row in (jax.tree.map(lambda x: x[policy], high.row), low.row))
    rows = jnp.maximum(upper + (bottoms / spans)[:, None] * (upper - lower), 0)
    # Aim below 0, or the rounding of a pair with a great width would count against the floor.
    misses = jnp.where(others, lookup(excess, policy) / spans + 2 * low.noise, 0.0)
    chain = chain_to(network, box.node, rows)
    return _View(floors, waste, policy, high, low, bottoms, spans, misses, bottoms @ (lower - rows), chain)


class _Search(NamedTuple):
    factor: jax.Array
    potentials: jax.Array
    view: _View
    least: jax.Array
    best: tuple[jax.Array, jax.Array, jax.Array]  # the worst floor, the factor and the potentials of the best solution
    trust: jax.Array
    moved: jax.Array
    tries: jax.Array
    steps: jax.Array
    closing: jax.Array  # 1: the next step looks at the best solution again. 2: it has


def certify(
    network: Network, rates: jax.Array, widths: jax.Array, box: Box, enough: jax.Array, tolerance: jax.Array
) -> Verdict:
    """Floors under the cost of a box's models at positive rates. They are raised no further once all reach `enough`.

    If `enough` is negative, the first factor at which the Bellman equation is solved is kept. Every step gives valid
    floors, so the search for the factor and the potentials need not converge.
    """
    there = one_hot(box.node, network.live.size)
    others = network.live & ~there

    def mixture(view: _View, factor: jax.Array, anchor: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The other nodes' weights on an anchor's tour, and all nodes' divergences with both ends mixed to fit."""
        row = jax.tree.map(lambda x: entry(x, anchor)[None], view.high.row)
        arrivals = factor * entry(widths, anchor) * row.onto_nodes(network, network.pairs.at(anchor[None]))[0]
        weights = view.chain.visits(arrivals + view.sources)
        least, most = view.low.divergences, lookup(view.high.divergences, view.policy)
        divergences = jnp.maximum(least + (weights - view.bottoms) / view.spans * (most - least), 0)
        return weights, jnp.where(others, divergences, there * entry(view.high.divergences, anchor))

    def step(now: _Search) -> _Search:
        view = _view(network, rates, widths, box, now.factor, now.potentials)
        least, change = jnp.fmax(now.least, view.floors), view.chain.totals(view.misses)
        # From above, the best policy can be one that never arrives. Its values are approached, not taken.
        reach = jnp.where(now.tries < 3, 2, 100) * (network.scale + jnp.abs(now.potentials).max())
        change = jnp.maximum(change, -reach)
        weights, divergences = mixture(view, now.factor, worst := jnp.argmin(least))
        spent = divergences @ lookup(rates, jnp.where(there, worst, view.policy))
        floor = entry(view.floors, worst)
        waste = view.waste + jnp.abs(weights) @ jnp.abs(view.misses)
        solved = waste <= tolerance / 8 * jnp.abs(floor) + 0.02 * jnp.abs(floor - spent) ** 2 / (jnp.abs(floor) + spent)
        bounded = change.max() <= 1e9 * (network.scale + jnp.abs(now.best[2]).max())
        lost = ~solved & ~(bounded & (now.tries < _PATIENCE + there.size))
        record = solved & ~(view.floors.min() <= now.best[0])
        best = jax.tree.map(lambda new, old: jnp.where(record, new, old), (view.floors.min(), *now[:2]), now.best)

        # The floor's slope in the logarithm of the factor is floor - spent. For Gaussian laws this move is exact.
        move = jnp.where(lost, -jnp.inf, jnp.log(jnp.clip((floor + spent) / (2 * spent + 1e-300), 1e-3, 1e3)))
        trust = jnp.where(move * now.moved < 0, jnp.abs(now.moved) / 2, now.trust)
        move = jnp.where((move * now.moved > 0) & (trust >= 1), jnp.sign(move) * jnp.abs(move + now.moved / 2), move)
        move, turns = jnp.clip(move, -trust, trust), solved | lost
        peak = solved & (jnp.abs(move * (floor - spent)) <= tolerance / 40 * floor) | turns & (trust < 1e-4)
        ends = peak | (solved | (enough > 0)) & (least.min() >= enough) | (now.steps >= _MAX_STEPS + 3 * there.size)
        closing = jnp.where(now.closing > 0, 2, jnp.where(ends, 1 + (record), 0))
        factor = jnp.select(
            [closing == 2, closing == 1, turns], [now.factor, best[1], now.factor * jnp.exp(move)], now.factor
        )
        potentials = jnp.select(
            [closing == 2, lost | (closing == 1)], [now.potentials, best[2]], now.potentials + change
        )
        trust, moved = jnp.where(turns, trust, now.trust), jnp.where(turns, move, now.moved)
        return _Search(
            factor, potentials, view, least, best, trust, moved, ~turns * (now.tries + 1), now.steps + 1, closing
        )

    shapes = jax.eval_shape(_view, network, rates, widths, box, box.factor, box.potentials)
    blank, zero, none = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes), jnp.int64(0), jnp.float64(-jnp.inf)
    best = none, box.factor, box.potentials
    first = _Search(*best[1:], blank, jnp.zeros_like(rates), best, jnp.float64(2), jnp.float64(0), zero, zero, zero)
    factor, potentials, view, least, *_ = lax.while_loop(lambda now: now.closing < 2, step, first)

    worst, own = jnp.argmin(least).astype(jnp.int32), lookup(widths, view.policy)
    policy = jnp.where(there, worst, view.policy)
    visits = jnp.where(there, 1.0, mixture(view, factor, worst)[0] / (factor * own))
    prices = factor * lookup(widths / rates, policy) * jnp.maximum(visits, 0)
    bend = view.spans * (lookup(view.high.advantages, view.policy) - view.low.advantages)
    anchors = view.floors < jnp.inf

    def follow(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        return put(carry[0], carry[1], mixture(view, factor, carry[1])[1]), next_marked(anchors, carry[1] + 1)

    unfilled = jnp.zeros((rates.size, there.size)), next_marked(anchors, jnp.int64(0))
    return Verdict(
        least=least,
        factor=factor,
        tour=Tour(policy, potentials, prices),
        visits=visits,
        looseness=jnp.where(others, bend, 0.0),
        divergences=lax.while_loop(lambda carry: carry[1] < rates.size, follow, unfilled)[0],
        floors=view.floors,
    )
