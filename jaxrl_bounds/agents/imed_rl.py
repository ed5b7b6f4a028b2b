"""IMED-RL."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from jaxrl_bounds.agents.base import setting
from jaxrl_bounds.agents.index import IndexPolicy, Verdict, View, divergence_leads, log_squared
from jaxrl_bounds.numerics import elementary, kinf_and_slope
from jaxrl_bounds.numerics.indexing import entry


class IMEDRL(IndexPolicy):
    """Play the action with the least visits * Kinf + log visits. Rewards must be bounded.

    Kinf is the least divergence of the law of reward + bias at which the action would be best. The bias is that of
    the estimate, with the actions that have had log^2 of the visits of their state's most played one. Untried actions
    go first.

    Args:
        prior: the weight of a uniform observation that each pair starts with. It gives the estimate one closed class,
            without which the bias is not defined. The paper states none, and its authors' code has 1.
        max_iterations: a cap on the planner's pivots in one step.

    Reference: Pesquerel and Maillard (2022).
    """

    prior: float = setting(1.0, least=1e-6)
    max_iterations: int = setting(100_000, least=1)

    reward_models: ClassVar[tuple[str, ...]] = ("bernoulli", "finite", "known")

    def pseudo_visits(self, states: jax.Array) -> float:
        return self.prior

    def trust_level(self, visits: jax.Array) -> jax.Array:
        return log_squared(visits.max())

    def choose(self, view: View) -> Verdict:
        laws, outcomes, targets = view.rows, view.bias, view.values.max() - view.rewards
        if view.reward_values.size:
            laws = (view.reward_laws[:, :, None] * view.rows[:, None]).reshape(len(laws), -1)
            outcomes, targets = (view.reward_values[:, None] + view.bias).ravel(), targets + view.rewards
        divergences, slopes = kinf_and_slope(laws, outcomes, targets)
        tied = view.values >= view.values.max() - view.tolerance
        evidence = jnp.where(tied, 0.0, view.visits * divergences)
        indices = evidence + elementary.log(jnp.maximum(view.visits, 1))
        untried = view.available & (view.visits == 0)
        action = jnp.where(untried.any(), jnp.argmax(untried), view.first_best(-indices, view.available))
        surpluses = jnp.minimum(indices - entry(indices, action), evidence)
        leads, fades = divergence_leads(view, surpluses, slopes, targets - outcomes.max())
        return Verdict(action, jnp.where(entry(tied, action) & ~untried.any(), leads, 0.0), fades)
