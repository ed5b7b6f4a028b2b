"""Counter-based random words, cheap enough to draw inside a simulation's inner loop.

A stream is SplitMix64 (Steele, Lea and Flood 2014): word n is a hash of `origin + n * STRIDE`. JAX's keys
choose the origins, so streams are derived and split in the usual way.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

STRIDE = np.uint64(0x9E3779B97F4A7C15)


def word(position: jax.Array) -> jax.Array:
    """The 64 random bits at a position of a stream."""
    z = (position ^ position >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


def origin(key: jax.Array) -> jax.Array:
    """The first position of a key's stream."""
    data = jax.random.key_data(key).astype(jnp.uint64)
    if data.ndim != 1:
        raise ValueError("expected one random key: use vmap for several")
    position = jnp.uint64(0)
    for first in range(0, data.size, 2):
        position = word(position + STRIDE + (data[first] << np.uint64(32) | data[first + 1 - data.size]))
    return position


def key_at(position: jax.Array) -> jax.Array:
    """A JAX key made of the word at a position: `fold_in`, at a fraction of its cost."""
    halves = word(position) >> jnp.array([32, 0], jnp.uint64)
    return jax.random.wrap_key_data(halves.astype(jnp.uint32), impl="threefry2x32")


def advance(position: jax.Array, words: jax.Array | int) -> jax.Array:
    """The position so many words later."""
    return position + jnp.asarray(words).astype(jnp.uint64) * STRIDE


def words(position: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """The next words of a stream. They also serve as origins of further streams."""
    return word(advance(position, lax.iota(jnp.uint64, math.prod(shape)).reshape(shape)))


def uniform(bits: jax.Array) -> jax.Array:
    """Words as uniform numbers strictly between 0 and 1."""
    one_to_two = lax.bitcast_convert_type(bits >> np.uint64(12) | np.float64(1).view(np.uint64), jnp.float64)
    return one_to_two - (1 - 2.0**-53)
