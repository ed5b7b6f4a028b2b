"""UCRL2B."""

import jax
import jax.numpy as jnp

from jaxrl_bounds.agents.optimistic import Optimistic, sample_sizes
from jaxrl_bounds.agents.units import unit_variances
from jaxrl_bounds.mdp import Counts, Spec
from jaxrl_bounds.numerics import Box


class UCRL2B(Optimistic):
    """Optimism over an empirical Bernstein interval for every entry (Fruit, Pirotta and Lazaric 2020).

    With l = log(6 S A n / delta), a mean of empirical variance v has the radius 2 sqrt(v l / n) + 6 l / n.
    The settings are those of `Optimistic`.
    """

    def _levels(self, spec: Spec, counts: Counts) -> jax.Array:
        sizes = sample_sizes(counts)
        return jnp.log(6 * spec.present_states * spec.actions * sizes / self.delta) / sizes

    def _radius(self, variance: jax.Array, level: jax.Array) -> jax.Array:
        return self.radius_scale * (2 * jnp.sqrt(variance * level) + 6 * level)

    def reward_radius(self, spec: Spec, counts: Counts) -> jax.Array:
        return self._radius(unit_variances(spec, counts), self._levels(spec, counts))

    def row_sets(self, spec: Spec, counts: Counts) -> Box:
        rows = counts.transitions * (1 / sample_sizes(counts))[..., None]
        levels = jnp.where(counts.visits > 0, self._levels(spec, counts), 1e100)
        radius = self._radius(rows * (1 - rows), levels[..., None])
        return Box.between(rows - radius, rows + radius)
