"""Model-based interval estimation, with confidence sets or with an exploration bonus."""

import math
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxrl_bounds.agents.base import NO_LIMIT, Episodic, Plan, setting
from jaxrl_bounds.agents.discounted import BOUNDED, Discounted
from jaxrl_bounds.agents.optimistic import sample_sizes
from jaxrl_bounds.agents.units import unit_means, unit_scale
from jaxrl_bounds.mdp import Counts, Spec
from jaxrl_bounds.numerics import max_l1
from jaxrl_bounds.planning import extended_value_iteration
from jaxrl_bounds.planning.howard import expected

Optimism = tuple[jax.Array, Callable[[jax.Array], jax.Array]]


class _Memory(NamedTuple):
    spec: Spec
    kept: Counts  # each pair's first samples
    values: Float[Array, " S"]


class MBIE(Discounted, Episodic):
    """Be greedy for the discounted sum in the best model of L1 confidence sets (Strehl and Littman 2008).

    With d = delta / (2 S A m), the radii are sqrt(log(2 / d) / (2 n)) for a reward and
    sqrt(2 (log(2^S - 2) - log d) / n) for a row. An untried pair has the greatest possible value.

    Args:
        discount, epsilon, delta: the goal. Plans are exact to epsilon / 1000.
        kept: m, the number of each pair's samples that it uses. With 0 it uses all, and m is the horizon.
        radius_scale: multiplies all radii. Below 1, the paper's guarantee is void.
        growth: the share by which a count grows before it plans again. The paper's is 0: after every step.
        max_iterations: a cap on planning.
    """

    epsilon: float = setting(0.1, above=0)
    delta: float = setting(0.05, above=0, below=1)
    kept: int = setting(0, least=0)
    radius_scale: float = setting(1.0, least=0)
    growth: float = setting(0.01, least=0)
    max_iterations: int = setting(10_000_000, least=1)

    reward_models: ClassVar[tuple[str, ...]] = BOUNDED
    stops_after_quota: ClassVar[bool] = True

    def init(self, spec: Spec) -> _Memory:
        return _Memory(spec, Counts.zeros(spec), jnp.zeros(spec.states))

    def optimism(self, spec: Spec, counts: Counts, level: jax.Array) -> Optimism:
        """What is added to each reward, and the next state's greatest mean value. `level` is -log d."""
        sizes = sample_sizes(counts)
        width = self.radius_scale / jnp.sqrt(sizes)
        states = spec.present_states
        subsets = jnp.maximum(states * math.log(2) + jnp.log1p(-(2 ** (1 - states))), 0)  # log(2^S - 2)
        radius = jnp.sqrt(2 * (subsets + level)) * width
        bonus = jnp.sqrt((math.log(2) + level) / 2) * width * (spec.reward_model != "known")
        return bonus, lambda values: max_l1(counts.transitions, values, radius, sizes)

    def plan(self, memory: _Memory, counts: Counts, key: jax.Array) -> tuple[_Memory, Plan]:
        spec, limit = memory.spec, jnp.where(self.kept > 0, self.kept, NO_LIMIT)
        kept = memory.kept.merged(counts, counts.visits <= limit)
        most = jnp.where(self.kept > 0, self.kept, spec.horizon_at(counts.time))
        bonus, best_next = self.optimism(spec, kept, jnp.log(2 * spec.present_mask.sum() * most / self.delta))
        # A loop that pays 1 in place of an untried pair gives the same values and policy as Q = 1 / (1 - discount).
        tried = kept.visits > 0
        solution = extended_value_iteration(
            jnp.where(tried, unit_means(spec, kept) + bonus, 1.0),
            lambda values: self.discount * jnp.where(tried, best_next(values), values[:, None]),
            spec.mask,
            (1 - self.discount) * self.epsilon / (1000 * unit_scale(spec)),
            self.max_iterations,
            start=memory.values,
            present=spec.present,
        )
        left = limit - counts.visits
        quotas = jnp.where(left > 0, jnp.clip(jnp.floor(self.growth * counts.visits), 1, left), NO_LIMIT)
        return _Memory(spec, kept, solution.values), Plan(solution.policy, quotas, status=solution.status)


class MBIEEB(MBIE):
    """Be greedy for the discounted sum in the estimate, with a bonus of beta / sqrt(n) (Strehl and Littman 2008).

    Args:
        beta: as a share of the reward range. With 0, the paper's sqrt(log(2 S A m / delta) / 2) / (1 - discount).
        The others: as in `MBIE`.
    """

    beta: float = setting(0.0, least=0)

    def optimism(self, spec: Spec, counts: Counts, level: jax.Array) -> Optimism:
        sizes = sample_sizes(counts)
        beta = jnp.where(self.beta > 0, self.beta, jnp.sqrt(level / 2) / (1 - self.discount))
        rows = counts.transitions * (1 / sizes)[..., None]
        return self.radius_scale * beta / jnp.sqrt(sizes), lambda values: expected(rows, values)
