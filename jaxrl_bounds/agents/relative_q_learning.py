"""Relative Q-learning."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxrl_bounds.agents.base import Stepwise, setting
from jaxrl_bounds.agents.q_learning import step_size
from jaxrl_bounds.agents.units import unit_scale
from jaxrl_bounds.mdp import Spec, Transition
from jaxrl_bounds.numerics import streams
from jaxrl_bounds.numerics.indexing import entry, increment
from jaxrl_bounds.numerics.variates import one_of


class _Memory(NamedTuple):
    values: Float[Array, "S A"]  # -inf where unavailable
    visits: Float[Array, "S A"]
    gain: Float[Array, ""]  # the mean of the values
    share: Float[Array, ""]  # of one pair in that mean
    offset: Float[Array, ""]
    scale: Float[Array, ""]


class RelativeQLearning(Stepwise):
    """Q-learning for the average reward, with epsilon-greedy actions and random ties.

    A pair's n-th visit moves its value by n^-power of reward - mean(Q) + max Q(next state) - Q. Values start at 0.

    Args:
        epsilon: the chance of a uniform action.
        power: of the step size. It converges for powers above 1/2, up to 1.

    Reference: Abounadi, Bertsekas and Borkar (2001).
    """

    epsilon: float = setting(0.1, least=0, most=1)
    power: float = setting(0.6, least=0, most=1)

    def init(self, spec: Spec) -> _Memory:
        values, offset = jnp.where(spec.mask, 0.0, -jnp.inf), jnp.nan_to_num(spec.reward_range[0], neginf=0.0)
        share = 1 / spec.present_mask.sum()
        return _Memory(values, jnp.zeros(values.shape), jnp.float64(0), share, offset, unit_scale(spec))

    def act(self, memory: _Memory, state: jax.Array, key: jax.Array) -> tuple[_Memory, jax.Array]:
        position, values = streams.origin(key), entry(memory.values, state)
        explore = streams.uniform(position) < self.epsilon
        return memory, one_of(streams.word(position), jnp.where(explore, values > -jnp.inf, values == values.max()))

    def update(self, memory: _Memory, transition: Transition) -> _Memory:
        state, action = pair = transition.state, transition.action
        visits = increment(memory.visits, pair, 1)
        target = (transition.reward - memory.offset) / memory.scale - memory.gain
        error = target + entry(memory.values, transition.next_state).max() - entry(entry(memory.values, state), action)
        change = error * step_size(entry(entry(visits, state), action), self.power)
        values = increment(memory.values, pair, change)
        return memory._replace(values=values, visits=visits, gain=memory.gain + memory.share * change)
