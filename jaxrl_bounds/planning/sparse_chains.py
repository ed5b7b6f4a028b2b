"""A few linear systems of one chain that ends, at a cost that follows its non-zero entries.

States are eliminated without subtracting, as in `chains.reduce_chain`. That finds classes and forms the whole inverse,
which for a chain with few moves from each state costs many times more than these triangular factors.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrl_bounds.numerics.indexing import descending, entry, next_marked, put

Carry = tuple[jax.Array, ...]


class Factors(NamedTuple):
    """A chain whose states have all been eliminated."""

    table: Float[Array, "S S"]  # each move as it stood when the first of its two states went
    stays: Float[Array, " S"]  # the visits to a state before one that goes later, or the end
    order: Int[Array, " S"]
    turns: Int[Array, ""]

    def _at(self, turn: jax.Array, backward: jax.Array | bool) -> tuple[jax.Array, jax.Array, jax.Array]:
        state = entry(self.order, jnp.where(backward, self.turns - 1 - turn, turn))
        return state, entry(self.table, state), entry(self.stays, state)

    def totals(self, values: Float[Array, " S"]) -> Float[Array, " S"]:
        """The expected sum of a function until the end, from each state."""

        def forward(turn: jax.Array, sums: jax.Array) -> jax.Array:
            state, row, stay = self._at(turn, False)
            return put(sums, state, stay * (entry(values, state) + row @ sums))

        def backward(turn: jax.Array, totals: jax.Array) -> jax.Array:
            state, row, stay = self._at(turn, True)
            return put(totals, state, entry(sums, state) + stay * (row @ totals))

        sums = lax.fori_loop(0, self.turns, forward, jnp.zeros_like(values))
        return lax.fori_loop(0, self.turns, backward, jnp.zeros_like(values))

    def visits(self, arrivals: Float[Array, " S"]) -> Float[Array, " S"]:
        """The expected visits to each state until the end, from these arrivals."""

        def passed_on(step: jax.Array, carry: Carry) -> Carry:
            state, row, stay = self._at(step - self.turns * (step >= self.turns), step >= self.turns)
            inflows = jnp.where(step == self.turns, 0.0, carry[1])
            visits = put(carry[0], state, entry(carry[0], state) + stay * entry(inflows, state))
            return visits, inflows + entry(visits, state) * row

        return lax.fori_loop(0, 2 * self.turns, passed_on, (jnp.zeros_like(arrivals), arrivals))[0]


def factorise(moves: Float[Array, "S S"], ends: Float[Array, " S"]) -> Factors:
    """From the chances of each move and of the end. A state with no chance of the end is left out, with its moves.

    The chance of staying is not read. The states that the fewest moves lead to go first, which keeps the table sparse.
    """
    size, kept = len(moves), jnp.where(ends > 0, 1.0, 0.0)
    states = jnp.arange(size)
    table = jnp.where(states == states[:, None], 0.0, moves * kept * kept[:, None])
    order, turns = descending(size * kept - kept @ jnp.where(table > 0, 1.0, 0.0)), (ends > 0).sum()

    def eliminate(turn: jax.Array, carry: Carry) -> Carry:
        (table, left, ends, stays), pivot = carry, entry(order, turn)
        left = jnp.where(states == pivot, 0.0, left)
        stay = 1 / (entry(table, pivot) @ left + entry(ends, pivot))
        row = entry(table, pivot) * left * stay
        column = lax.dynamic_index_in_dim(table, pivot, 1, False, allow_negative_indices=False) * left

        def reroute(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            table, state = carry
            rerouted = jnp.where(states == state, 0.0, entry(table, state) + entry(column, state) * row)
            return put(table, state, rerouted), next_marked(column, state + 1)

        # The loop waits for the row and the column to be read, so that the table can be updated in place.
        table, _ = lax.while_loop(lambda c: c[1] < size, reroute, (table, next_marked(column, jnp.int64(row[0] < 0))))
        return table, left, ends + column * (entry(ends, pivot) * stay), put(stays, pivot, stay)

    table, _, _, stays = lax.fori_loop(0, turns, eliminate, (table, kept, ends, jnp.zeros(size)))
    return Factors(table, stays, order, turns)
