"""One step of a model."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jaxrl_bounds.mdp.model import MDP
from jaxrl_bounds.mdp.rewards import noise_variance, range_status, reward_outcomes
from jaxrl_bounds.numerics import streams
from jaxrl_bounds.numerics.precision import is_traced, plain_call, to_numpy
from jaxrl_bounds.numerics.status import InputError, failed, raise_on_failure
from jaxrl_bounds.numerics.variates import categorical, stream_normal


class Transition(struct.PyTreeNode):
    """What a learner sees in one step."""

    state: Int[Array, ""]
    action: Int[Array, ""]
    reward: Float[Array, ""]
    next_state: Int[Array, ""]


@jax.jit
def _step(mdp: MDP, state: jax.Array, action: jax.Array, key: jax.Array) -> Transition:
    state, action = jnp.asarray(state, jnp.int64), jnp.asarray(action, jnp.int64)
    for_move, for_reward = streams.words(streams.origin(key), (2,))
    values, probabilities = reward_outcomes(mdp)
    if values.size:
        reward = values[categorical(for_reward, probabilities[state, action])]
    else:
        reward = mdp.rewards[state, action] + jnp.sqrt(noise_variance(mdp)) * stream_normal(for_reward, ())
    inside = (state >= 0) & (state < mdp.states) & (action >= 0) & (action < mdp.actions)
    allowed = inside & mdp.mask[state, action] & ~failed(range_status(mdp))
    next_state = categorical(for_move, mdp.transitions[state, action])
    return Transition(state, action, jnp.where(allowed, reward, jnp.nan), jnp.where(allowed, next_state, state))


def step(mdp: MDP, state: jax.Array | int, action: jax.Array | int, key: jax.Array) -> Transition:
    """Draw the reward and the next state. A pure function, for one model.

    An unavailable action raises; under a trace it gives a reward of NaN and stays put.

    >>> swap = MDP.from_arrays([[[0.0, 1.0]], [[1.0, 0.0]]], [[1.0], [0.0]])
    >>> int(step(swap, 0, 0, jax.random.key(0)).next_state)
    1
    """
    if mdp.batch_shape:
        raise InputError("step takes one model: use vmap for a batch")
    if is_traced(mdp, state, action, key):
        return _step(mdp, state, action, key)
    with plain_call():
        result = to_numpy(_step(mdp, state, action, key))
        if result.reward != result.reward:
            raise_on_failure(range_status(mdp))
            raise InputError(f"action {action} is not available in state {state}")
    return result
