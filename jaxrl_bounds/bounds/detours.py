"""A learner's search for each pair's cheapest confusing model, in an estimate that leaves states unvisited.

One recurrent class of the estimate's optimal policy is taken as known, and acts as one node, the hub. Every other state
is a node too. A *detour* plays a given pair, the anchor, and one pair at each other node. Any potentials on the nodes
give a confusing model: lift each of those pairs until it has no disadvantage under the bias plus the potentials. The
search descends on that model's cost. Unlike `flow.tours` it stops at about 1% and certifies nothing, and so takes a
fraction of the time to compile, which every run of the learner pays.
"""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.bounds.lifting import Laws, Supply, bisect_price
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.numerics.indexing import chosen, entry, lookup, one_hot
from jaxrl_bounds.planning.arrival import LEAK
from jaxrl_bounds.planning.chains import reduce_chain
from jaxrl_bounds.planning.components import closure
from jaxrl_bounds.structures.constraints import Known

T = TypeVar("T")
_TOLERANCE = 0.01
_MAX_TRIALS = 20


def _either(condition: jax.Array, first: T, second: T) -> T:
    return jax.tree.map(lambda a, b: lax.select(condition, a, b), first, second)


class Estimate(NamedTuple):
    """A solved, communicating model, with the visits that it rests on."""

    laws: Laws
    visits: Float[Array, " P"]
    gaps: Float[Array, " P"]  # positive where a pair is free
    free: Bool[Array, " P"]  # available, and not the policy's in the class
    leaves: Bool[Array, " P"]  # free, and able to leave its node
    bias: Float[Array, " S"]
    inside: Bool[Array, " S"]  # in the class
    hub: Bool[Array, " S"]  # the state that stands for it
    live: Bool[Array, " S"]  # present, and a node

    @classmethod
    def of(
        cls, model: MDP, bias: jax.Array, gaps: jax.Array, policy: jax.Array, known: Known, visits: jax.Array
    ) -> "Estimate":
        """The class is the most visited one. A tie with it counts as a gap too small for the visits to resolve."""
        present, laws = model.mask.any(-1), Laws.of(model, bias, known)
        paths = closure(chosen(model.transitions, policy) > 0)
        leader = jnp.argmax(jnp.where(present & (paths <= paths.T).all(-1), visits.sum(-1), -1))
        inside, hub = entry(paths, leader), one_hot(leader, model.states)
        free = model.mask & ~(inside[:, None] & one_hot(policy, model.actions))
        gaps = jnp.where(free, jnp.maximum(gaps, 1e-3 * laws.scale / jnp.sqrt(visits.sum() + 1)), 0.0)
        elsewhere = ~jnp.eye(model.states, dtype=bool) & ~(inside & inside[:, None])
        leaves = free & (elsewhere[:, None] & (model.transitions > 0)).any(-1)
        by_pair = (x.ravel() for x in (jnp.maximum(visits, 1), gaps, free, leaves))
        return cls(laws, *by_pair, bias - bias.max(), inside, hub, present & ~inside | hub)  # type: ignore[call-arg]

    @property
    def actions(self) -> int:
        """The number of actions."""
        return self.free.size // self.bias.size

    def onto_states(self, values: Float[Array, " S"]) -> Float[Array, " S"]:
        """The value of each state's node."""
        return jnp.where(self.inside, values @ (1.0 * self.hub), values)

    def onto_nodes(self, rows: Float[Array, "R S"]) -> Float[Array, "R S"]:
        """With all the mass on the class moved to the hub."""
        return jnp.where(self.hub, (rows @ (1.0 * self.inside))[:, None], jnp.where(self.inside, 0.0, rows))

    def best_pairs(self, scores: Float[Array, " P"]) -> Int[Array, " S"]:
        """Each node's pair with the greatest score, of those that can leave it."""
        table = jnp.where(self.leaves, scores, -jnp.inf).reshape(-1, self.actions)
        pairs = jnp.arange(len(table)) * self.actions + jnp.argmax(table, -1)
        return jnp.where(self.hub, entry(pairs, jnp.argmax(jnp.where(self.inside, table.max(-1), -jnp.inf))), pairs)


class _Detour(NamedTuple):
    pairs: Int[Array, " S"]
    potentials: Float[Array, " S"]


class _Step(NamedTuple):
    trial: _Detour
    weights: Float[Array, " S"]  # each node's price, times the visits of its pair
    base: tuple[_Detour, jax.Array]  # the last trial that was accepted, and its cost
    best: tuple[jax.Array, jax.Array, jax.Array]  # the cheapest confusing one's pairs, divergences and cost
    route: _Detour  # the way back with the least regret in the estimate
    stride: jax.Array
    trials: jax.Array  # 0 while the route is sought
    fixed: jax.Array  # the pairs must stay as they are for one step
    steps: jax.Array  # that are left


def _shared_lifts(
    supply: Supply, flows: jax.Array, visits: jax.Array, offsets: jax.Array, deficit: jax.Array, scale: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The cheapest lifts that make up a detour's deficit, and their prices times the visits."""

    def bought(price: jax.Array) -> jax.Array:
        return jnp.maximum(supply.lifts(price * flows / visits) + offsets, 1e-30 * scale)

    price = bisect_price(lambda price: flows @ bought(price) < deficit, 1 / (scale * (flows / visits).max()), 32)[1]
    lifts = bought(price)
    return lifts * deficit / (flows @ lifts), price * flows


def _step(estimate: Estimate, root: jax.Array, spread: jax.Array, now: _Step) -> _Step:
    """Price a trial. If it is the cheapest so far, improve its pairs and share its lifts anew; if not, step back."""
    (held, potentials), scale, first = now.trial, estimate.laws.scale, now.trials == 0
    shifts, noise = estimate.onto_states(potentials), 1e-12 * scale + 1e-14 * jnp.ptp(potentials)
    advantages = estimate.laws.rows @ shifts - jnp.repeat(shifts, estimate.actions) - estimate.gaps
    # Potentials that have run away must not excuse a lift as rounding.
    lifts = jnp.maximum(-lookup(advantages, held) - jnp.minimum(noise, 1e-10 * scale), 0) * estimate.live
    lifted = estimate.laws.at(held).lifted(estimate.bias + shifts, lifts)
    cost = lookup(estimate.visits, held) @ lifted.divergences

    # The rough supply only ranks pairs and proposes lifts. Offsets make it exact at the present prices.
    supply = estimate.laws.supply(estimate.bias + shifts)
    offers = jnp.maximum(jnp.repeat(estimate.onto_states(now.weights), estimate.actions) / estimate.visits, 1e-100)
    scores = advantages + ~first * supply.net(offers)
    rivals = estimate.best_pairs(scores)
    changed = (lookup(scores, rivals) > lookup(scores, held) + noise) & estimate.live & ~root & ~now.fixed
    pairs, routing = jnp.where(changed, rivals, held), first & (changed.any() | now.fixed)
    afresh = routing | first & spread

    kept = (lifts > 0) & ~changed & ~afresh
    rows = estimate.onto_nodes(jnp.where(kept[:, None], lifted.rows, estimate.laws.at(pairs).rows))
    chain = reduce_chain(jnp.where((estimate.live & ~root)[:, None], rows + LEAK * root, 0.0))
    flows = jnp.where(chain.is_root, 1.0 * root, jnp.where(chain.is_root, 0.0, (1.0 * root) @ rows) @ chain.table)
    own, visits, ahead = supply.at(pairs), lookup(estimate.visits, pairs), lookup(advantages, pairs)
    offsets = kept * (jnp.minimum(lifts, own.room()) - own.lifts(lifted.prices))
    shared, weights = _shared_lifts(own, flows, visits, offsets, -(flows @ ahead), scale)
    change = chain.until_root(jnp.where(routing, -lookup(estimate.gaps, pairs), now.stride * (ahead + shared)))
    proposal = _Detour(pairs, jnp.where(routing, 0.0, potentials) + change)

    accepted = cost <= now.base[1]
    base, least = _either(accepted, (now.trial, cost), now.base)
    same = (held == base.pairs).all()
    retreat = base._replace(potentials=base.potentials + same * (potentials - base.potentials) / 3)
    stride = jnp.where(accepted, jnp.minimum(1.5 * now.stride, 1), now.stride / 3)
    saving = (kept * visits * lifted.prices - weights) @ (lifts - shared)
    done = accepted & ~first & ~changed.any() & (saving < _TOLERANCE * cost)
    return _Step(
        *_either(accepted, (proposal, weights), (retreat, now.weights)),
        base=(base, jnp.where(afresh, jnp.inf, least)),
        best=_either(
            ~routing & lifted.possible.all() & (cost < now.best[2]), (held, lifted.divergences, cost), now.best
        ),
        route=_either(first, now.trial, now.route),
        stride=stride,
        trials=now.trials + ~routing,
        fixed=~accepted & ~same,
        steps=jnp.where(done | (now.trials >= _MAX_TRIALS) | (stride < 0.01), 0, now.steps - 1),
    )


def cheapest_models(estimate: Estimate, fixed: Bool[Array, " P"], turn: jax.Array) -> Float[Array, "P P"]:
    """For each anchor, every pair's divergence in the cheapest confusing model found; zeros if there is none.

    A `fixed` pair changes only as an anchor. A search starts with the whole lift on the anchor, or with it spread
    along the way back. The two can end in different models, and alternate as the integer `turn` rises.
    """
    size, zeros, infinity = estimate.free.size, jnp.zeros_like(estimate.bias), jnp.float64(jnp.inf)

    def one(carry: tuple[_Detour, jax.Array], anchor: jax.Array) -> tuple[tuple[_Detour, jax.Array], jax.Array]:
        """The last anchor's route is the start, and is already right if both lie at one node."""
        (route, last_root), state, free = carry, anchor // estimate.actions, entry(estimate.free, anchor)
        root = jnp.where(entry(estimate.inside, state), estimate.hub, one_hot(state, zeros.size))
        trial, steps = route._replace(pairs=jnp.where(root, anchor, route.pairs)), 4 * zeros.size + _MAX_TRIALS
        nothing, moved = (trial.pairs, zeros, infinity), (root != last_root).any()
        start = _Step(trial, zeros, (trial, infinity), nothing, route, jnp.float64(1), 0 * anchor, moved, free * steps)
        unknown = estimate.laws.unknown & (~fixed | one_hot(anchor, size))[:, None]
        own, spread = estimate._replace(laws=estimate.laws._replace(unknown=unknown)), (anchor + turn) % 2 == 1
        end = lax.while_loop(lambda now: now.steps > 0, lambda now: _step(own, root, spread, now), start)
        return (end.route, jnp.where(free, root, last_root)), end.best[1] @ (1.0 * one_hot(end.best[0], size))

    home = _Detour(estimate.best_pairs(-estimate.gaps), zeros)
    return lax.scan(one, (home, zeros > 0), jnp.arange(size))[1]
