"""What the UCRL family shares: be greedy in the best model of a confidence set, until a count doubles."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxrl_bounds.agents.base import Episodic, Plan, doubling_quotas, setting
from jaxrl_bounds.agents.units import unit_means
from jaxrl_bounds.mdp import Counts, Spec
from jaxrl_bounds.numerics import LawSet
from jaxrl_bounds.planning import Optimism, extended_value_iteration


class OptimisticMemory(NamedTuple):
    """What is kept between episodes."""

    spec: Spec
    values: Float[Array, " S"]  # the planner's last
    notes: Any = None  # work that the learner can reuse


class Optimistic(Episodic):
    """A subclass states its confidence sets, in `reward_radius` and `row_sets`. Ties go to the lowest action.

    Args:
        delta: the confidence level.
        radius_scale: multiplies all radii. Below 1, the paper's guarantee is void.
        max_iterations: a cap on extended value iteration, which stops at a span of 1 / sqrt(t).
    """

    delta: float = setting(0.05, above=0, below=1)
    radius_scale: float = setting(1.0, above=0)
    max_iterations: int = setting(10_000_000, least=1)

    warm_start: ClassVar[bool] = True  # plan from the last episode's values
    damping: ClassVar[float] = 1.0  # below 1 if the best model of the sets can be periodic

    def reward_radius(self, spec: Spec, counts: Counts) -> Float[Array, "S A"]:
        """How far each mean reward may lie from its estimate, in the units of `unit_means`."""
        raise NotImplementedError

    def row_sets(self, spec: Spec, counts: Counts) -> LawSet:
        """Where each pair's law of the next state may lie."""
        raise NotImplementedError

    def init(self, spec: Spec) -> OptimisticMemory:
        return OptimisticMemory(spec, jnp.zeros(spec.states))

    def plan(self, memory: OptimisticMemory, counts: Counts, key: jax.Array) -> tuple[OptimisticMemory, Plan]:
        memory, optimism = self.solve(memory, counts)
        plan = Plan(optimism.policy, doubling_quotas(counts), status=optimism.status)
        return memory._replace(values=optimism.values), plan

    def solve(self, memory: OptimisticMemory, counts: Counts) -> tuple[OptimisticMemory, Optimism]:
        """Plan in the sets. Override it to keep notes."""
        return memory, self.iterate(memory, counts, self.row_sets(memory.spec, counts).best)

    def iterate(self, memory: OptimisticMemory, counts: Counts, best_next: Any, notes: Any = None) -> Optimism:
        """Extended value iteration on the highest plausible rewards."""
        spec = memory.spec
        rewards = unit_means(spec, counts)
        if spec.reward_model != "known":
            rewards += self.reward_radius(spec, counts)
        if spec.reward_model != "gaussian":
            rewards = jnp.minimum(rewards, 1)
        return extended_value_iteration(
            rewards,
            best_next,
            spec.mask,
            1 / jnp.sqrt(counts.time + 1.0),
            self.max_iterations,
            self.damping,
            start=memory.values if self.warm_start else None,
            notes=notes,
            present=spec.present,
        )


def sample_sizes(counts: Counts) -> Float[Array, "S A"]:
    """max(1, visits), the n of every radius."""
    return jnp.maximum(counts.visits, 1).astype(jnp.float64)
