"""Travel between states: whether it is possible, and the longest that it takes."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrl_bounds.mdp.calls import evaluate
from jaxrl_bounds.mdp.model import MDP
from jaxrl_bounds.mdp.reach import moves_of
from jaxrl_bounds.numerics.graphs import strongly_connected
from jaxrl_bounds.numerics.indexing import entry
from jaxrl_bounds.numerics.precision import float64_call
from jaxrl_bounds.numerics.status import Status, failed
from jaxrl_bounds.planning.howard import MAX_ITERATIONS, policy_iteration


class _Diameter(struct.PyTreeNode):
    value: Float[Array, ""]
    status: Int[Array, ""]


@float64_call
@jax.jit
def covers_all_states(mdp: MDP, pairs: jax.Array) -> jax.Array:
    """Whether these pairs alone lead from every state to every other, of those that have an action."""
    return strongly_connected(moves_of(mdp.transitions, pairs), mdp.mask.any(-1))


def is_ergodic(mdp: MDP) -> np.ndarray:
    """Whether every policy leads from every state to every other, for a concrete model or each of a batch.

    >>> bool(is_ergodic(MDP.from_arrays([[[0.5, 0.5], [1.0, 0.0]], [[0.5, 0.5], [0.5, 0.5]]], [0.0, 1.0])))
    False
    """
    moves = (np.asarray(mdp.transitions) > 0).astype(np.float32)
    unavailable = ~np.asarray(mdp.mask)[..., None]
    # Column y: the states from which no policy can avoid y.
    drawn = np.broadcast_to(np.eye(mdp.states, dtype=bool), (*mdp.batch_shape, mdp.states, mdp.states))
    absent = np.asarray(unavailable.all((-2, -1)))
    drawn = drawn | absent[..., None] | absent[..., None, :]
    while True:
        grown = drawn | (unavailable | (moves @ drawn[..., None, :, :].astype(np.float32) > 0)).all(-2)
        if grown.all() or (grown == drawn).all():
            return grown.all((-2, -1))
        drawn = grown


def _longest_trip(mdp: MDP, target: jax.Array, max_iterations: jax.Array) -> _Diameter:
    """Make the target absorbing and charge 1 for every other step: the bias is minus the travel time."""
    arrived = jnp.arange(mdp.states) == target
    transitions = jnp.where(arrived[:, None, None], arrived, mdp.transitions)
    rewards = jnp.broadcast_to(jnp.where(arrived, 0.0, -1.0)[:, None], mdp.mask.shape)
    values, choice = policy_iteration(transitions, rewards, mdp.mask, max_iterations)
    status = jnp.where(failed(choice.status), choice.status, int(Status.OK))
    return _Diameter(entry(values.bias, target) - values.bias.min(), status)


def _diameter(mdp: MDP, max_iterations: jax.Array) -> _Diameter:
    connected = covers_all_states(mdp, mdp.mask)
    frozen = lax.stop_gradient(mdp)
    trips = lax.map(lambda target: _longest_trip(frozen, target, max_iterations), jnp.arange(mdp.states))
    longest = _longest_trip(mdp, jnp.argmax(trips.value), max_iterations)  # only this one has a derivative
    return _Diameter(jnp.where(connected, longest.value, jnp.inf), trips.status.max() * connected)


def diameter(mdp: MDP, *, max_iterations: int = MAX_ITERATIONS, throw: bool = True) -> Float[Array, "*batch"]:
    """D = max over x != y of the least expected time from x to y: inf unless the model is communicating.

    It solves one planning problem for each state. The arguments are those of `solve`; a failure that does
    not raise gives NaN.

    >>> lazy = MDP.from_arrays([[[0.75, 0.25]], [[1.0, 0.0]]], [[0.0], [1.0]])
    >>> float(diameter(lazy))
    4.0

    Reference: Jaksch, Ortner and Auer (2010), Definition 1.
    """
    return evaluate(_diameter, mdp, max_iterations, throw=throw).value
