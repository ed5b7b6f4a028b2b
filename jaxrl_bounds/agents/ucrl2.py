"""UCRL2."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from jaxrl_bounds.agents.optimistic import Optimistic, sample_sizes
from jaxrl_bounds.mdp import Counts, Spec
from jaxrl_bounds.numerics import L1Ball


class UCRL2(Optimistic):
    """Optimism over L1 confidence sets, replanned when a count doubles (Jaksch, Ortner and Auer 2010).

    With n = max(1, visits), the radii are sqrt(7 log(2 S A t / delta) / (2 n)) for a reward and
    sqrt(14 S log(2 A t / delta) / n) for a row. The settings are those of `Optimistic`.
    """

    warm_start: ClassVar[bool] = False

    def _level(self, spec: Spec, counts: Counts) -> jax.Array:
        return jnp.log(2 * spec.actions * (counts.time + 1.0) / self.delta)

    def reward_radius(self, spec: Spec, counts: Counts) -> jax.Array:
        level = self._level(spec, counts) + jnp.log(spec.present_states)
        return jnp.sqrt(3.5 * level) * (self.radius_scale / jnp.sqrt(sample_sizes(counts)))

    def row_sets(self, spec: Spec, counts: Counts) -> L1Ball:
        sizes = sample_sizes(counts)
        radius = jnp.sqrt(14 * spec.present_states * self._level(spec, counts)) * (self.radius_scale / jnp.sqrt(sizes))
        return L1Ball(counts.transitions, sizes, jnp.where(counts.visits > 0, radius, 2.0))
