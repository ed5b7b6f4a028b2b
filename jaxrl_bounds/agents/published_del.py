"""Directed Exploration Learning, on the paper's schedule."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Int

from jaxrl_bounds.agents.base import Stepwise, setting
from jaxrl_bounds.agents.lazy_del import estimation_floor
from jaxrl_bounds.agents.units import unit_scale
from jaxrl_bounds.bounds import exploration_rates, simplified_rates
from jaxrl_bounds.mdp import Counts, Spec, Transition
from jaxrl_bounds.planning.howard import expected
from jaxrl_bounds.planning.present import solve_present


class _Memory(struct.PyTreeNode):
    spec: Spec
    counts: Counts
    status: Int[Array, ""]


class PublishedDEL(Stepwise):
    """DEL with its monotonize, estimate, exploit and explore phases, solving the estimate at every step.

    Gaps below truncation / (1 + log log t) count as ties. At the paper's truncation of 1 that is 0.28 at
    t = 1e6, so regret is linear at any practical horizon on a model with a smaller gap.

    Args:
        margin: the paper's gamma.
        truncation: scales the threshold on gaps.
        simplified: use the rates of K_un in place of the exact ones.
        max_iterations: a cap on planning.

    Reference: Ok, Proutiere and Tranos (2018).
    """

    margin: float = setting(1.0, least=0)
    truncation: float = setting(1.0, least=0)
    simplified: bool = struct.field(pytree_node=False, default=False)
    max_iterations: int = setting(100_000, least=1)

    assumes_ergodic: ClassVar[bool] = True

    def init(self, spec: Spec) -> _Memory:
        return _Memory(spec, Counts.zeros(spec), jnp.int32(0))

    def update(self, memory: _Memory, transition: Transition) -> _Memory:
        return memory.replace(counts=memory.counts.add(memory.spec, transition))

    def act(self, memory: _Memory, state: jax.Array, key: jax.Array) -> tuple[_Memory, jax.Array]:
        spec, counts = memory.spec, memory.counts
        model, visits = counts.empirical_model(spec), counts.visits.astype(jnp.float64)
        state_visits = visits.sum(-1) + (jnp.arange(spec.states) == state)
        enough = jnp.log(jnp.maximum(state_visits, 1))[:, None] ** 2
        trusted = spec.present_mask & (visits >= jnp.minimum(enough, visits.max(-1, keepdims=True)))
        (_, bias, trusted_gaps), choice = solve_present(dataclasses.replace(model, mask=trusted), self.max_iterations)
        optimal = trusted_gaps == 0

        log_time = jnp.log(counts.time + 1.0)
        threshold = self.truncation * unit_scale(spec) / (1 + jnp.log(jnp.maximum(log_time, 1)))
        totals = model.rewards + expected(model.transitions, bias)
        gaps = jnp.where(trusted, totals, -jnp.inf).max(-1, keepdims=True) - totals
        gaps = jnp.where(spec.present_mask & ~optimal & (gaps > threshold + choice.tolerance), gaps, 0.0)
        if self.simplified:
            rates = simplified_rates(model, bias, gaps)
        else:  # a confusing model need only bring the gap down to the threshold
            rates = exploration_rates(model, bias, jnp.maximum(gaps - threshold, 0), choice.tolerance)
        targets = jnp.nan_to_num(rates, nan=jnp.inf) * (1 + self.margin) * (1 + log_time)
        feasible = ~(spec.present_mask & ~optimal & (gaps == 0)).any()

        here, best, available = visits[state], optimal[state], spec.mask[state]
        monotonize = (~best | (here < enough[state] + 1)).all()
        estimate = (available & (here < estimation_floor(state_visits[state]))).any()
        exploit = feasible & (visits >= targets).all()
        owed = available & ((gaps[state] == 0) | (here <= jnp.where(feasible, targets[state], 0)))
        candidates = jnp.select([monotonize, estimate, exploit], [best, available, best], owed)
        return memory.replace(status=choice.policy_status), jnp.argmin(jnp.where(candidates, here, jnp.inf))
