"""Posterior sampling."""

import jax
import jax.numpy as jnp

from jaxrl_bounds.agents.base import Episodic, Plan, setting
from jaxrl_bounds.agents.units import unit_means, unit_scale
from jaxrl_bounds.mdp import Counts, Spec
from jaxrl_bounds.numerics import dirichlet, normal, streams
from jaxrl_bounds.numerics.indexing import one_hot
from jaxrl_bounds.planning import policy_iteration

_LEAST = 1e-14  # a small prior draws probabilities that no run would notice and the planner cannot resolve
_NUDGE = 1e-4


def sample_rewards(
    spec: Spec, counts: Counts, key: jax.Array, prior: float = 1.0, temperature: float = 1.0
) -> jax.Array:
    """Mean rewards drawn from their posterior, up to a shift and scale that all pairs share.

    A Bernoulli or finite law has a Dirichlet prior, with the weight 1 on the greatest value and `prior` on each other.
    A Gaussian mean has a flat one, and an unvisited pair is drawn as if it had once paid the best mean seen. Each
    observation counts as 1 / `temperature`.
    """
    if spec.known_rewards is not None:
        return spec.known_rewards
    if spec.reward_model == "gaussian":
        sizes = jnp.maximum(counts.visits, 1) / temperature
        return unit_means(spec, counts) + normal(key, spec.mask.shape) / (2 * jnp.sqrt(sizes))
    weights = jnp.where(one_hot(jnp.argmax(spec.reward_values), spec.reward_values.size), 1.0, prior)
    means = (dirichlet(key, counts.reward_tallies / temperature + weights) * spec.reward_values).sum(-1)
    # With no weight on the other values, many pairs draw exactly the greatest. Chance, not rounding, breaks those ties.
    nudges = streams.uniform(streams.words(~streams.origin(key), means.shape)) / (counts.visits + 1)
    return means - (prior < 1) * _NUDGE * unit_scale(spec) * nudges


def sampled_plan(
    spec: Spec,
    counts: Counts,
    key: jax.Array,
    prior: float | jax.Array,
    max_iterations: int,
    reward_prior: float = 1.0,
    temperature: float = 1.0,
) -> Plan:
    """The optimal policy of a model drawn from the posterior, with no end."""
    for_rows, for_rewards = jax.random.split(key)
    weights = counts.transitions * (1 / temperature) + jnp.float64(prior) * spec.present
    rows = dirichlet(for_rows, weights) + _LEAST * spec.present
    rewards = sample_rewards(spec, counts, for_rewards, reward_prior, temperature)
    _, choice = policy_iteration(rows, rewards, spec.mask, max_iterations)
    return Plan(choice.policy, status=choice.policy_status)


class PSRL(Episodic):
    """Follow the optimal policy of a model drawn from the posterior, until a count has grown by a share.

    Such episodes draw only about log T models. With the exact posterior, a share of the runs then never draws the one
    that would correct an early mistake, and their regret is linear. So by default the posterior is widened, and an
    untried pair is taken to pay the most. The textbook form, with uniform priors and doubling, is
    `PSRL(prior=1, growth=1, reward_prior=1, temperature=1)`.

    Args:
        prior: the Dirichlet weight of each next state. With 0, it is 1 / S.
        growth: the share by which a count grows in an episode. 1 is UCRL2's doubling.
        max_iterations: a cap on planning.
        reward_prior: the Dirichlet weight of each reward value but the greatest, which has 1.
        temperature: each observation counts as its inverse. 1 gives the exact posterior.
        leeway: the share by which a small count may grow, as long as that is within `growth` of the greatest count.

    Reference: Osband, Russo and Van Roy (2013).
    """

    prior: float = setting(0.0, least=0, was=1.0)
    growth: float = setting(0.1, above=0, was=1.0)
    max_iterations: int = setting(100_000, least=1)
    reward_prior: float = setting(0.0, least=0, was=1.0, added=True)
    temperature: float = setting(3.0, above=0, was=1.0, added=True)
    leeway: float = setting(1.0, least=0, was=0.0, added=True)

    def plan(self, memory: Spec, counts: Counts, key: jax.Array) -> tuple[Spec, Plan]:
        prior = jnp.where(self.prior > 0, self.prior, 1 / memory.present_states)
        plan = sampled_plan(memory, counts, key, prior, self.max_iterations, self.reward_prior, self.temperature)
        quotas = jnp.minimum(self.leeway * counts.visits, self.growth * counts.visits.max())
        return memory, plan.replace(quotas=jnp.maximum(jnp.maximum(quotas, self.growth * counts.visits), 1))
