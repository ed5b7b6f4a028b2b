"""The visits that a learner still owes where its estimate leaves states unvisited, and its way to them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.bounds.detours import Estimate, cheapest_models
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.numerics.indexing import one_hot
from jaxrl_bounds.numerics.lanes import when
from jaxrl_bounds.numerics.simplex import cheapest_cover
from jaxrl_bounds.planning.arrival import cheapest_arrival
from jaxrl_bounds.planning.howard import Values
from jaxrl_bounds.structures.constraints import Known

MOST_STATES, MOST_PAIRS = 100, 600  # a search takes time as pairs x (states^3 + pairs^2)
_AHEAD = 2.0  # the evidence to gather beyond the level, so that one trip serves many pairs
_LEAST_SHARE = 0.2  # a pair that adds less evidence than this share of another's is only passed through


def _further_visits(estimate: Estimate, cuts: jax.Array, demands: jax.Array) -> Float[Array, " P"]:
    """The visits with the least regret that add each model's demand to the evidence against it, and can be travelled.

    A state outside the class is left no more often than it is entered. The way home has no regret, and is left out.
    """
    states = estimate.bias.size
    moves = estimate.laws.rows - one_hot(jnp.arange(estimate.free.size) // estimate.actions, states)
    table = jnp.concatenate([cuts * (demands > 0)[:, None], moves.T * ~estimate.inside[:, None]]) * estimate.free
    return cheapest_cover(estimate.gaps, table, jnp.concatenate([demands, jnp.zeros(states)]), estimate.visits).amounts


class Itinerary(NamedTuple):
    """The counts that K with flow balance asks of a learner, and the pairs that it must go to for them.

    The *evidence* against a model is the sum of visits times divergences. A search finds each pair's cheapest confusing
    model, and a linear program the cheapest further visits that raise the evidence against all of them to the level.
    """

    targets: Float[Array, "S A"]  # the counts to reach, before any cap
    goals: Float[Array, "S A"]  # and after it; 0 unless the learner is to travel
    inside: Bool[Array, " S"]  # the states that optimal play keeps visited
    sought: Bool[Array, "S A"]  # the pairs that are worth a trip; the others are played in passing
    lagging: Bool[Array, "S A"]  # those that will still be far behind at their targets
    costs: Float[Array, "S A"]  # of travelling by each pair
    searched: Float[Array, ""]  # the time of the last search
    searches: Int[Array, ""]
    way: Int[Array, " S"]  # the policy that leads to the destinations
    destinations: Bool[Array, " S"]

    @classmethod
    def start(cls, states: int, actions: int) -> "Itinerary | None":
        """Before the first search. None for one state, and for more than 100 states or 600 pairs."""
        if not 1 < states <= MOST_STATES or states * actions > MOST_PAIRS:
            return None
        zeros, way = jnp.zeros((states, actions)), jnp.zeros(states, jnp.int64)
        return cls(zeros, zeros, way > 0, zeros > 0, zeros > 0, zeros, jnp.float64(0), jnp.int64(0), way, way > 0)

    def updated(
        self,
        active: jax.Array,
        model: MDP,
        values: Values,
        policy: jax.Array,
        visits: jax.Array,
        level: jax.Array,
        caps: jax.Array,
        known: Known = Known(),  # noqa: B008
    ) -> "Itinerary":
        """Search again if time has doubled, or sooner once the pairs that lagged have met their targets.

        Args:
            active: whether to travel at all. The estimate must then be communicating, with every pair tried.
            model, values, policy: the estimate, and its solution from `policy_iteration`.
            visits: each pair's count, as floats. No target is more than twice that.
            level: the evidence that rules a model out, about log t.
            caps: (S, 1), the highest goal in each state, if that is above `level`. A state that optimal play leaves
                unvisited takes the greatest cap of the others.
            known: the entries that a confusing model must keep.

        Returns:
            An itinerary whose `goals` are the counts to reach. Pass each plan through its `followed`.
        """
        time = visits.sum()

        def most(inside: jax.Array) -> jax.Array:
            return jnp.maximum(jnp.where(inside[:, None], caps, (caps * inside[:, None]).max()), jnp.floor(level))

        def search() -> Itinerary:
            estimate = Estimate.of(model, values.bias, values.gaps, policy, known, visits)
            # A tie that keeps up with its cap is never ruled out, and every search would end in its model.
            cuts = cheapest_models(estimate, (visits > most(estimate.inside) / 4).ravel(), self.searches)
            evidence = jnp.where(cuts.any(-1), cuts @ estimate.visits, jnp.inf)
            demands = jnp.clip(level + _AHEAD - evidence, 0, evidence)
            further = _further_visits(estimate, cuts, demands)
            added = cuts * further
            serves = added > _LEAST_SHARE * added.max(-1, keepdims=True)
            least = jnp.where(serves, evidence[:, None], jnp.inf).min(0).reshape(visits.shape)

            further = jnp.where(least < level + _AHEAD, jnp.minimum(further.reshape(visits.shape), visits), 0.0)
            # Optimal play passes through the class at no regret, so only a state that it has hardly reached is sought.
            sought = (least < level) & (~estimate.inside[:, None] | (visits < level))
            return self._replace(
                targets=jnp.ceil(visits + further - 1e-6),
                inside=estimate.inside,
                sought=sought,
                lagging=sought & (least < level / 2) & (2 * visits < most(estimate.inside)),
                costs=values.gaps + estimate.laws.scale * level / time,  # a wait as long as the run so far is not free
                searched=time,
                searches=self.searches + 1,
                way=policy,
            )

        ready = self.lagging.any() & ~(self.lagging & (visits < self.goals)).any()
        later = when(active & (time >= self.searched * jnp.where(ready, 1.125, 2)), search, self)
        goals = active * model.mask * jnp.minimum(later.targets, most(later.inside))
        return later._replace(goals=goals, destinations=jnp.zeros_like(self.destinations))

    def followed(
        self,
        transitions: Callable[[], jax.Array],
        state: jax.Array,
        owed: jax.Array,
        policy: jax.Array,
        quotas: jax.Array,
    ) -> tuple["Itinerary", jax.Array, jax.Array]:
        """A plan's policy and quotas, changed to lead to the nearest sought pair from the states that owe nothing.

        Args:
            transitions: gives the estimate's, when a new way is needed.
            state: where the plan starts.
            owed: the further visits that each pair needs.
            policy, quotas: of a plan that plays an owed pair wherever there is one.

        Returns:
            The itinerary to keep, the policy and the quotas.
        """
        here, sought = one_hot(state, policy.size)[:, None], self.sought & (self.goals > 0) & (owed > 0)
        destinations = (sought & (owed > (here & one_hot(policy, owed.shape[1])))).any(-1)
        way = when(
            destinations.any() & (destinations != self.destinations).any(),
            lambda: cheapest_arrival(transitions(), self.costs, destinations, self.way),
            self.way,
        )
        # An episode ends on arriving for a pair's last visit. Were it to end on the next arrival, a trip would be lost.
        quotas = jnp.where(sought, jnp.maximum(owed - 1, here), quotas)
        passing = destinations.any() & ~(owed > 0).any(-1) & (self.costs < jnp.inf).any(-1)
        policy = jnp.where(passing, way, policy)
        return self._replace(way=way, destinations=destinations), policy, quotas
