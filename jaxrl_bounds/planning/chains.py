"""Long-run behaviour of a Markov chain with any class structure and any period."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.numerics.indexing import entry
from jaxrl_bounds.numerics.precision import float64_call


class Chain(NamedTuple):
    """A chain reduced to one root state for each closed class."""

    is_root: Bool[Array, " S"]
    # Column y, not a root: the expected visits to y before the next root. A root: the chance that it is
    # next, from a state that is not one.
    table: Float[Array, "S S"]
    duration: Float[Array, " S"]  # for a root, the mean time to return

    def recurrent(self) -> jax.Array:
        """Which states lie in a closed class."""
        return self.is_root | (jnp.where(self.is_root, 1.0, 0.0) @ self.table > 0)

    def limit(self, values: jax.Array) -> jax.Array:
        """The long-run mean of a function of the state, from each state."""
        cycle = values + self.table @ jnp.where(self.is_root, 0.0, values)
        means = jnp.where(self.is_root, cycle / self.duration, 0.0)
        return jnp.where(self.is_root, means, self.table @ means)

    def until_root(self, values: jax.Array) -> jax.Array:
        """The expected sum of a function until a root is reached, from each state."""
        return jnp.where(self.is_root, 0.0, self.table @ jnp.where(self.is_root, 0.0, values))

    def deviation(self, values: jax.Array) -> jax.Array:
        """The total excess of a function over its long-run mean, from each state."""
        totals = self.until_root(values - self.limit(values))
        return totals - self.limit(totals)


class _Turn(NamedTuple):
    """An elimination, with its next pivot's row and column copied out, so that the table is updated in place."""

    table: jax.Array  # without the loops of the states that are left
    duration: jax.Array
    left: jax.Array  # 1 for those states
    others: jax.Array  # 1 for all but the pivot
    row: jax.Array
    column: jax.Array
    hold: jax.Array  # the mean time that the pivot holds the chain
    rate: jax.Array  # at which it is left


def _with_pivot(table: jax.Array, duration: jax.Array, left: jax.Array) -> _Turn:
    out = (table @ left) * left
    rates = out / duration
    pivot = jnp.argmax(rates)
    here, stay = jnp.arange(len(table)) == pivot, 1 / entry(out, pivot)
    row = jnp.where(here, 1.0, entry(table, pivot)) * stay
    column = jnp.where(here, 1.0, lax.dynamic_index_in_dim(table, pivot, 1, keepdims=False))
    return _Turn(table, duration, left, 1.0 * ~here, row, column, entry(duration, pivot) * stay, entry(rates, pivot))


def _first_turn(transitions: jax.Array) -> _Turn:
    states = jnp.arange(len(transitions))
    ones = jnp.ones(states.shape)
    return _with_pivot(jnp.where(states == states[:, None], 0.0, transitions), ones, ones)


def _next_turn(turn: _Turn) -> _Turn:
    states = jnp.arange(len(turn.table))
    left, duration = turn.left * turn.others, jnp.where(turn.others > 0, turn.duration + turn.column * turn.hold, 1)
    table = turn.table * turn.others * turn.others[:, None] + turn.column[:, None] * turn.row
    return _with_pivot(jnp.where(states == jnp.where(left > 0, states, -1)[:, None], 0.0, table), duration, left)


def reduce_chain(transitions: Float[Array, "S S"]) -> Chain:
    """Eliminate states until each that is left can reach no other.

    This is Grassmann, Taksar and Heyman's elimination. It never subtracts, so classes are found exactly and
    tiny probabilities keep their digits. The state that holds the chain least goes first: a rarely visited
    root would make `deviation` cancel.
    """
    # Each turn removes a state; NaN ends it.
    last = lax.while_loop(lambda turn: turn.rate > 0, _next_turn, _first_turn(transitions))
    return Chain(last.left > 0, last.table, last.duration)


def elimination_order(transitions: Float[Array, "S S"]) -> tuple[Int[Array, " S"], Float[Array, "S S"]]:
    """The turn at which `reduce_chain` eliminates each state, which is S for a root; and the row of each turn.

    The row follows the chain from that turn's state until it meets one that goes later. For the later states it holds
    the chance of being the one met, and for the others the expected visits until then.
    """

    def record(carry: tuple[_Turn, jax.Array, jax.Array, jax.Array]) -> tuple[_Turn, jax.Array, jax.Array, jax.Array]:
        turn, count, order, rows = carry
        rows = lax.dynamic_update_index_in_dim(rows, turn.row, count, 0)
        return _next_turn(turn), count + 1, jnp.where(turn.others > 0, order, count), rows

    size = len(transitions)
    first = _first_turn(transitions), jnp.int32(0), jnp.full(size, size, jnp.int32), jnp.zeros_like(transitions)
    return lax.while_loop(lambda carry: carry[0].rate > 0, record, first)[2:]


@float64_call
@jax.jit
def stationary_law(transitions: Float[Array, "S S"], start: Float[Array, " S"]) -> Float[Array, " S"]:
    """The long-run share of time that a chain spends in each state, from a start law.

    >>> import numpy as np
    >>> stationary_law(np.array([[0.0, 1.0], [1.0, 0.0]]), np.array([1.0, 0.0]))
    array([0.5, 0.5])
    """
    start = jnp.asarray(start, jnp.float64)
    chain = reduce_chain(jnp.asarray(transitions, jnp.float64))
    return jax.linear_transpose(chain.limit, start)(start)[0]
