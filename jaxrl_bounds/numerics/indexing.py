"""Reading and updating single entries with the operations that compile to plain loads and stores."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl_bounds.numerics.lanes import on_cpu

LONG = 16  # entries


def entry(array: jax.Array, index: jax.Array) -> jax.Array:
    """`array[index]`, for a non-negative scalar index."""
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def put(array: jax.Array, index: jax.Array, value: jax.Array) -> jax.Array:
    """`array.at[index].set(value)`, for a non-negative scalar index."""
    return lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)


def increment(array: jax.Array, index: tuple[Any, ...], amount: Any) -> jax.Array:
    """`array.at[index].add(amount)`, for one non-negative scalar on each axis.

    A vector of amounts goes to consecutive entries of a flat array.
    """
    corner = [jnp.asarray(i).astype(jnp.uint64) for i in index]
    old = lax.dynamic_slice(array, corner, jnp.shape(amount) or (1,) * array.ndim, allow_negative_indices=False)
    new = old + jnp.asarray(amount).astype(array.dtype)
    return lax.dynamic_update_slice(array, new, corner, allow_negative_indices=False)


def joined(*parts: tuple[jax.Array, int]) -> jax.Array:
    """Arrays of uint64 end to end, each flattened and filled with zeros to its length.

    On the CPU, `concatenate` and `pad` make masked loads far outside their parts. Where no page lies there, each
    takes 100 ns. So the parts are copied in, at places that XLA cannot see to be constant, or it would pad.
    """
    if not on_cpu():
        return jnp.concatenate([jnp.pad(part.ravel(), (0, length - part.size)) for part, length in parts])
    whole, place = jnp.zeros(sum(length for _, length in parts), jnp.uint64), parts[0][0].ravel()[0] >> 63 >> 1
    for part, length in parts:
        whole, place = lax.dynamic_update_slice(whole, part.ravel(), [place]), place + length
    return whole


def lookup(table: jax.Array, places: jax.Array) -> jax.Array:
    """`table.ravel()[places]`, for places that are known to lie inside it."""
    return jnp.ravel(table).at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


def chosen(table: jax.Array, actions: jax.Array) -> jax.Array:
    """`table[s, actions[s]]` for every state s."""
    return jax.vmap(entry)(table, actions)


def next_marked(marks: jax.Array, start: jax.Array) -> jax.Array:
    """The first index from `start` on at which a vector is above 0, or else its size."""
    return lax.while_loop(lambda i: (i < marks.size) & ~(entry(marks, i) > 0), lambda i: i + 1, start)


def one_hot(indices: jax.Array, size: int) -> jax.Array:
    """A new last axis that is true at each index."""
    return indices[..., None] == jnp.arange(size)


def descending(values: jax.Array) -> jax.Array:
    """The indices of a vector from the greatest entry down.

    A sort would not compile whole. On the CPU these products are faster than sums, and loops are for long vectors.
    """
    index = jnp.arange(values.size, dtype=jnp.float64)
    if values.size > LONG and on_cpu():

        def count(other: jax.Array, places: jax.Array) -> jax.Array:
            value = entry(values, other)
            return jnp.where((value > values) | ((value == values) & (other < index)), places + 1, places)

        places = lax.fori_loop(0, values.size, count, jnp.zeros_like(index)).astype(jnp.int64)
        return lax.fori_loop(0, values.size, lambda own, order: put(order, entry(places, own), own), 0 * places)
    ahead = (values[:, None] > values) | ((values[:, None] == values) & (index[:, None] < index))
    places = jnp.ones_like(index) @ jnp.where(ahead, 1.0, 0.0)
    return (index @ jnp.where(places[:, None] == index, 1.0, 0.0)).astype(jnp.int64)
