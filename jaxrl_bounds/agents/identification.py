"""What the learners that stop on the best policy share."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.agents.base import setting
from jaxrl_bounds.agents.discounted import BOUNDED, Discounted, Pairs
from jaxrl_bounds.agents.units import unit_scale
from jaxrl_bounds.bounds.characteristic import Hardness, hardness
from jaxrl_bounds.mdp import Counts, Spec
from jaxrl_bounds.mdp.reach import without_absent
from jaxrl_bounds.numerics import elementary
from jaxrl_bounds.planning.present import solve_present


class Estimate(NamedTuple):
    """The empirical model, solved."""

    transitions: Float[Array, "S A S"]
    values: Pairs  # Q
    policy: Int[Array, " S"]
    terms: Hardness
    usable: Bool[Array, ""]  # every pair was tried, and one policy is best
    status: Int[Array, ""]


class Identifier(Discounted):
    """It tracks the allocation of `bounds.characteristic_time` for its estimate, until it is sure of the best policy.

    Args:
        discount: in [0, 1).
        delta: the greatest chance of naming a wrong policy.
        growth: the share by which the samples grow before it looks at them again, and so by which it may stop late.
            The papers' is 0: after every sample.
        max_iterations: a cap on planning.
    """

    delta: float = setting(0.05, above=0, below=1)
    growth: float = setting(0.01, least=0, most=1)
    max_iterations: int = setting(100_000, least=1)

    reward_models: ClassVar[tuple[str, ...]] = BOUNDED
    identifies: ClassVar[bool] = True

    def estimate(self, spec: Spec, counts: Counts) -> Estimate:
        """Solve the empirical model."""
        model, scale = without_absent(counts.empirical_model(spec), spec.present), unit_scale(spec)
        found, choice = solve_present(model, self.max_iterations, self.discount)
        terms = hardness(model.transitions, found.bias / scale, found.gaps / scale, choice.policy, self.discount)
        usable = ((found.gaps == 0).sum() == spec.present_states) & ((counts.visits > 0) == model.mask).all()
        values = found.bias[:, None] - found.gaps
        return Estimate(model.transitions, values, choice.policy, terms, usable, choice.policy_status)

    def stride(self, counts: Counts) -> jax.Array:
        """The samples before the next look."""
        return jnp.maximum(jnp.floor(self.growth * counts.time), 1)


def row_penalties(visits: Pairs, outcomes: int | jax.Array) -> Pairs:
    """(m - 1) log(e (1 + n / (m - 1))), which n KL of an estimated row exceeds by log(1 / d) with chance at most d."""
    return (outcomes - 1) * (1 + elementary.log1p(visits / jnp.maximum(outcomes - 1, 1)))
