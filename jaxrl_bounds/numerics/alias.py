"""Tables for drawing from a row with one random word: Walker's aliases, and thresholds for short rows."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def column_bits(outcomes: int) -> int:
    """A row of the table has 2 to this power columns."""
    return max(1, (outcomes - 1).bit_length())


def alias_row(probabilities: jax.Array) -> jax.Array:
    """One word for each column: its high bits are the chance of keeping it, its low bits the alias.

    Lay the light columns' deficits end to end, and the heavy columns' surpluses likewise. A light column is
    filled by the heavy one whose stretch its own starts in; a heavy one that overspends, by the next.
    """
    bits = column_bits(probabilities.size)
    width = 1 << bits
    weights = jnp.pad(probabilities, (0, width - probabilities.size)) * width
    columns = jnp.arange(width)
    search = functools.partial(jnp.searchsorted, method="compare_all" if width <= 64 else "scan")
    heavy = weights >= jnp.minimum(1, weights.max())
    rank = jnp.cumsum(heavy)
    heavies = search(rank, columns + 1)
    last = rank[-1] - 1

    # Whole numbers make the running sums exact, and so monotone.
    unit = 1 << (62 - bits)
    mass = jnp.round(weights * unit).astype(jnp.int64)
    deficits = jnp.cumsum(jnp.pad(jnp.where(heavy, 0, unit - mass), (1, 0)))
    surpluses = jnp.cumsum(jnp.where(heavy, jnp.maximum(mass - unit, 0), 0))

    donor = jnp.minimum(search(surpluses, deficits[:-1], side="right"), heavies[last])
    overspent = deficits[jnp.minimum(search(deficits, surpluses), width)] - surpluses
    keep = jnp.clip(jnp.where(heavy, unit - overspent, mass), 0, unit - 1).astype(jnp.uint64)
    alias = jnp.where(heavy, heavies[jnp.minimum(rank, last)], donor)
    return keep << np.uint64(bits + 2) | alias.astype(jnp.uint64)


def alias_draw(table: jax.Array, row: jax.Array, word: jax.Array, bits: int) -> jax.Array:
    """An outcome of one row of a flat table. All integers are uint64."""
    column, low = word >> np.uint64(64 - bits), np.uint64((1 << bits) - 1)
    entry = lax.dynamic_index_in_dim(table, (row << np.uint64(bits)) + column, keepdims=False)
    # Filling the low bits keeps the alias out of the comparison, so a chance of zero is never met.
    return jnp.where(word << np.uint64(bits) | low < entry, column, entry & low)


def tail_thresholds(probabilities: jax.Array) -> jax.Array:
    """For short rows: the chance of passing each outcome but the last, in units of 2^-63."""
    tails = lax.cumsum(probabilities, probabilities.ndim - 1, reverse=True)
    # Leading zeros must be passed for certain, whatever the rounding.
    certain = jnp.cumsum(probabilities > 0, -1)[..., :-1] == 0
    chances = jnp.where(certain, 1.0, jnp.minimum(tails[..., 1:] / tails[..., :1], 1))
    return (chances * 2.0**63).astype(jnp.uint64)


def thresholds_passed(table: jax.Array, first: jax.Array, word: jax.Array, outcomes: int) -> jax.Array:
    """1 for each outcome that a draw passes, in the row of `tail_thresholds` at `first`. The sum is the draw."""
    thresholds = lax.dynamic_slice_in_dim(table, first, outcomes - 1)
    return (word >> np.uint64(1) < thresholds).astype(jnp.uint64)
