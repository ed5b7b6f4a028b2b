"""The rates that a learner still owes, for an estimate that changes a little from one solve to the next."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.numerics import failed
from jaxrl_bounds.numerics.indexing import one_hot
from jaxrl_bounds.numerics.trees import zeros_of
from jaxrl_bounds.planning.present import solve_present
from jaxrl_bounds.structures import Structure, operations, reward_unit
from jaxrl_bounds.structures.phases import Outcome
from jaxrl_bounds.structures.projection import projection
from jaxrl_bounds.structures.search import Searches
from jaxrl_bounds.structures.targets import direct_targets

_TOLERANCE = 0.02
_MAX_STEPS = 60
_WEIGHT_RANGE = 1e6


class Tracker(NamedTuple):
    """The exact program of a structure at a learner's estimate, kept for the next solve to start from."""

    policy: Int[Array, " S"]  # optimal in the most likely model of the structure
    owed: Float[Array, "S A"]  # the cheapest further visits that rule out every confusing model
    found: Bool[Array, ""]  # otherwise neither can be trusted
    searches: Any

    @classmethod
    def start(cls, structure: Structure, estimate: MDP) -> "Tracker":
        """Before the first solve. Only the estimate's sizes are read."""
        operations.check_footprint(operations.search_footprint(structure, estimate, False))
        blank = cls(jnp.zeros(estimate.states, jnp.int64), estimate.rewards, jnp.bool_(False), None)
        shapes = jax.eval_shape(blank.updated, structure, estimate, estimate.rewards, 1.0)
        return zeros_of(shapes)

    def updated(
        self, structure: Structure, estimate: MDP, visits: jax.Array, level: jax.Array | float, afresh: bool = False
    ) -> "Tracker":
        """Project the estimate, and find what to add to `visits` so that their divergence is at least `level`.

        With `afresh`, the visits weigh the projection but pay for nothing, so `owed` is `level` times the rates.
        """
        least = jnp.maximum(jnp.where(estimate.mask, visits, jnp.inf).min(), 1)
        weights = jnp.clip(visits, 0.1, _WEIGHT_RANGE * least)
        model, latent, inside = projection(structure, estimate, structure.fit(estimate), weights, 1e-3, 1e-7)
        (_, bias, gaps), choice = solve_present(model)
        # Smaller gaps would ask for more visits than there have been steps.
        floor = 0.1 * (reward_unit(model) + jnp.ptp(bias)) / jnp.sqrt(visits.sum() + 1)
        gaps = jnp.where(one_hot(choice.policy, model.actions), 0.0, jnp.maximum(gaps, floor))
        searches = Searches.of(structure, model, latent, direct_targets(bias, gaps, choice.policy))
        earlier: Outcome | None = self.searches
        if earlier is not None:
            earlier = earlier._replace(solved=earlier.solved & (choice.policy == self.policy).all())
        sunk = visits / level * (not afresh)
        outcome = searches.run(_TOLERANCE, _MAX_STEPS, sunk=sunk, earlier=earlier)

        # The method leaves every rate positive. Keep those that are worth their gap, and only as much as is needed.
        at, costs = outcome.progress.iterate, outcome.progress.costs
        rates, spare = at.shared.rates[0], at.shared.spare[0]
        lacking = 1 - costs @ searches.on_slots(sunk) - (at.multipliers * outcome.progress.values).sum(-1)
        rates = jnp.where(spare < searches.on_slots(gaps) / 2, rates, 0.0)
        share = jnp.where(outcome.possible & (lacking > 0), lacking / (costs @ rates), 0.0).max()
        owed = searches.on_pairs(rates * jnp.minimum(share, 1) * level)
        found = inside & ~failed(choice.policy_status) & ~choice.unequal_gains & outcome.solved[0]
        return Tracker(choice.policy, owed, found & jnp.isfinite(owed).all(), outcome)
