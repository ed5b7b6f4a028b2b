"""MDP navigate-and-stop."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxrl_bounds.agents.base import NO_LIMIT, Episodic, Plan, setting
from jaxrl_bounds.agents.discounted import Pairs
from jaxrl_bounds.agents.fixed import uniform_policy
from jaxrl_bounds.agents.identification import Estimate, Identifier, row_penalties
from jaxrl_bounds.agents.optimistic import sample_sizes
from jaxrl_bounds.bounds.allocation import balanced_allocation, objective
from jaxrl_bounds.concentration.kaufmann_koolen import calibration
from jaxrl_bounds.mdp import Counts, Spec
from jaxrl_bounds.mdp.reach import moves_of
from jaxrl_bounds.numerics import elementary, when
from jaxrl_bounds.numerics.graphs import strongly_connected


class _Memory(NamedTuple):
    spec: Spec
    oracles: Pairs  # the sum over steps of the oracle policies
    level: jax.Array  # the part of the threshold that does not depend on the counts
    stopped: Int[Array, ""]  # the time at which it became sure, or -1


class MDPNaS(Identifier, Episodic):
    """Track the allocation along one trajectory, and stop once sure of the best policy (Al Marjani et al. 2021).

    It plays the running mean of the estimates' oracle policies, and with chance t^(-1 / (m + 1)) a uniform action.
    The oracle is uniform while the estimate has no allocation. Once it is sure, it follows the policy that it names.

    Args:
        path_length: m, the longest shortest path between two states. With 0, its greatest possible value, S - 1.
        The others: as in `Identifier`.
    """

    path_length: int = setting(0, least=0)

    stops_after_quota: ClassVar[bool] = True

    def init(self, spec: Spec) -> _Memory:
        level, pairs = jnp.log(2 / self.delta), spec.present_mask.sum()
        return _Memory(spec, jnp.zeros(spec.mask.shape), level + pairs * calibration(level / pairs), jnp.int64(-1))

    def _oracle(self, spec: Spec, estimate: Estimate) -> Pairs:
        def policy() -> Pairs:
            shares = balanced_allocation(estimate.transitions, spec.present_mask, estimate.terms.needs).shares
            chances = jnp.where(spec.present[:, None], shares / shares.sum(-1, keepdims=True), uniform)
            return jnp.where(jnp.isnan(chances.sum()), uniform, chances)

        uniform = uniform_policy(spec).astype(jnp.float64)
        connected = strongly_connected(moves_of(estimate.transitions, spec.mask), spec.present)
        return when(estimate.usable & connected, policy, uniform)

    def plan(self, memory: _Memory, counts: Counts, key: jax.Array) -> tuple[_Memory, Plan]:
        spec, sizes, steps = memory.spec, sample_sizes(counts), self.stride(counts)
        estimate = self.estimate(spec, counts)
        penalties = row_penalties(sizes, spec.present_states) + 3 * elementary.log1p(elementary.log(sizes))
        threshold = memory.level + jnp.where(spec.present_mask, penalties, 0.0).sum()
        sure = estimate.usable & (threshold * objective(estimate.terms.needs, sizes) <= 1)
        oracles = memory.oracles + steps * self._oracle(spec, estimate)
        chance = (counts.time + 1.0) ** (
            -1 / jnp.where(self.path_length > 0, self.path_length + 1, spec.present_states)
        )
        policy = (1 - chance) * oracles / (counts.time + steps) + chance * uniform_policy(spec)
        named = jnp.where(spec.present[:, None], estimate.terms.optimal, policy)
        plan = Plan(jnp.where(sure, named, policy), NO_LIMIT, jnp.where(sure, NO_LIMIT, steps), estimate.status)
        return memory._replace(oracles=oracles, stopped=jnp.where(sure, counts.time, -1)), plan
