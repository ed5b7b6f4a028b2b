"""UCRL2."""

import jax
import jax.numpy as jnp

from jaxrl_bounds.agents.base import Episodic, Plan, doubling_quotas, setting
from jaxrl_bounds.agents.units import unit_means
from jaxrl_bounds.mdp import Counts, Spec
from jaxrl_bounds.numerics import max_l1
from jaxrl_bounds.planning import extended_value_iteration


class UCRL2(Episodic):
    """Optimism over L1 confidence sets, replanned when a count doubles (Jaksch, Ortner and Auer 2010).

    With n = max(1, visits), the radii are sqrt(7 log(2 S A t / delta) / (2 n)) for a reward and
    sqrt(14 S log(2 A t / delta) / n) for a row. Ties go to the lowest action.

    Args:
        delta: the confidence level.
        radius_scale: multiplies both radii. Below 1, the paper's guarantee is void.
        max_iterations: a cap on extended value iteration.
    """

    delta: float = setting(0.05, above=0, below=1)
    radius_scale: float = setting(1.0, above=0)
    max_iterations: int = setting(10_000_000, least=1)

    def plan(self, memory: Spec, counts: Counts, key: jax.Array) -> tuple[Spec, Plan]:
        spec, time = memory, counts.time + 1.0
        totals = jnp.maximum(counts.visits, 1).astype(jnp.float64)
        shrink = self.radius_scale / jnp.sqrt(totals)
        level = jnp.log(2 * spec.actions * time / self.delta)
        radius = jnp.where(counts.visits > 0, jnp.sqrt(14 * spec.states * level) * shrink, 2.0)
        rewards = unit_means(spec, counts)
        if spec.reward_model != "known":
            rewards += jnp.sqrt(3.5 * (level + jnp.log(spec.states))) * shrink
        if spec.reward_model != "gaussian":
            rewards = jnp.minimum(rewards, 1)
        optimism = extended_value_iteration(
            rewards,
            lambda values: max_l1(counts.transitions, values, radius, totals),
            spec.mask,
            1 / jnp.sqrt(time),
            self.max_iterations,
        )
        return spec, Plan(optimism.policy, doubling_quotas(counts), status=optimism.status)
