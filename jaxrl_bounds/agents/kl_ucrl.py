"""KL-UCRL."""

import functools
from typing import ClassVar

import jax
import jax.numpy as jnp

from jaxrl_bounds.agents.optimistic import Optimistic, OptimisticMemory, sample_sizes
from jaxrl_bounds.mdp import Counts, Spec
from jaxrl_bounds.numerics import KLBall
from jaxrl_bounds.planning import Optimism

ACCURACY = 1e-3  # as a share of the planner's tolerance


class KLUCRL(Optimistic):
    """Optimism over KL confidence sets (Filippi, Cappe and Garivier 2010).

    The constants are Talebi and Maillard's (2018), for the horizon T. With B = log(2 e S^2 A log T / delta) and
    G = B + 1 / log T, a row's divergence is at most S (B + (1 + 1 / G) log G) / n, and a reward's radius is
    sqrt(log(4 S A log T / delta) / (1.99 n)). The sets hold with probability 1 - 2 delta.

    The settings are those of `Optimistic`. A divergence is a squared distance, so `radius_scale` enters it squared.
    """

    damping: ClassVar[float] = 0.9

    def reward_radius(self, spec: Spec, counts: Counts) -> jax.Array:
        level = jnp.log(4 * spec.present_states * spec.actions * jnp.log(spec.horizon_at(counts.time)) / self.delta)
        return self.radius_scale * jnp.sqrt(level / (1.99 * sample_sizes(counts)))

    def row_sets(self, spec: Spec, counts: Counts) -> KLBall:
        log_horizon = jnp.log(spec.horizon_at(counts.time))
        level = 1 + jnp.log(2 * spec.present_states**2 * spec.actions * log_horizon / self.delta)
        padded = level + 1 / log_horizon
        budget = self.radius_scale**2 * spec.present_states * (level + (1 + 1 / padded) * jnp.log(padded))
        radius = jnp.where(counts.visits > 0, budget / sample_sizes(counts), jnp.inf)
        return KLBall(counts.empirical_model(spec).transitions, radius)

    def init(self, spec: Spec) -> OptimisticMemory:
        return super().init(spec)._replace(notes=jnp.zeros(spec.mask.shape))

    def solve(self, memory: OptimisticMemory, counts: Counts) -> tuple[OptimisticMemory, Optimism]:
        """Each row's search starts from its last price, and ends well within the planner's tolerance."""
        ball, accuracy = self.row_sets(memory.spec, counts), ACCURACY / jnp.sqrt(counts.time + 1.0)
        optimism = self.iterate(memory, counts, functools.partial(ball.nearly_best, accuracy=accuracy), memory.notes)
        return memory._replace(notes=optimism.notes), optimism
