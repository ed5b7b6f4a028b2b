"""The greatest mean value over a confidence set of laws, for many rows at once."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl_bounds.numerics import elementary
from jaxrl_bounds.numerics.indexing import entry
from jaxrl_bounds.numerics.lifts import Rows
from jaxrl_bounds.numerics.precision import float64_call
from jaxrl_bounds.numerics.roots import falling_root

Carry = tuple[jax.Array, ...]


@float64_call
@jax.jit
def max_l1(weights: jax.Array, values: jax.Array, radius: jax.Array, totals: jax.Array | float = 1.0) -> jax.Array:
    """max q.values over laws q with |q - p|_1 <= radius, where p = weights / totals along the last axis.

    `values` is one vector for all rows. Passing counts and their totals avoids forming p: the outcomes are
    read from the best down, only until every row has spent its mass (Jaksch et al. 2010, Figure 2).

    >>> float(max_l1([0.5, 0.5], [0.0, 1.0], 0.5))
    0.75
    """
    weights, values = jnp.asarray(weights), jnp.asarray(values, jnp.float64)
    scale, floor = 1 / jnp.asarray(totals, jnp.float64), values.min()

    def descend(carry: Carry) -> Carry:
        """`below` is the mass not yet placed. It all drops from this outcome's value to the next one's."""
        remaining, best, below, mean = carry
        level = entry(remaining, best)
        column = lax.dynamic_index_in_dim(weights, best, -1, keepdims=False, allow_negative_indices=False)
        below = below - column.astype(jnp.float64) * scale
        below = jnp.where(below > 0, below, 0.0)
        remaining = lax.dynamic_update_index_in_dim(remaining, floor, best, 0, allow_negative_indices=False)
        best = jnp.argmax(remaining)
        return remaining, best, below, mean - below * (level - entry(remaining, best))

    def mass_remains(carry: Carry) -> jax.Array:
        return (entry(carry[0], carry[1]) > floor) & (carry[2].sum() > 0)

    below = jnp.broadcast_to(jnp.maximum(1 - jnp.asarray(radius, jnp.float64) / 2, 0), weights.shape[:-1])
    best = jnp.argmax(values)
    start: Carry = (values, best, below, jnp.full_like(below, entry(values, best)))
    return lax.while_loop(mass_remains, descend, start)[3]


@float64_call
@jax.jit
def max_kl(probabilities: jax.Array, values: jax.Array, radius: jax.Array) -> jax.Array:
    """max q.values over laws q with KL(p || q) <= radius, along the last axis; `values` is one vector.

    The dual is the least of nu - exp(sum_i p_i log(nu - v_i) - radius) over nu >= max v. Every nu gives an
    upper bound, so the result errs only on the side of optimism (Filippi, Cappe and Garivier 2010).

    >>> round(float(max_kl([1.0, 0.0], [0.0, 1.0], 0.6931472)), 4)
    0.5
    """
    probabilities, values, radius = (jnp.asarray(x, jnp.float64) for x in (probabilities, values, radius))
    rows = Rows.of(probabilities, values)
    price = _radius_price(*lax.stop_gradient((rows, radius)))
    depth = jnp.maximum(jnp.expm1(_mean_log(rows, price) - radius) / price, 0)
    return values.max() - jnp.where(radius > 0, depth, rows.room)


def _mean_log(rows: Rows, price: jax.Array) -> jax.Array:
    return rows.mean(elementary.log1p(price * rows.by_outcome(rows.depths)))


def _radius_price(rows: Rows, radius: jax.Array) -> jax.Array:
    """The price at which the tilt with nu = max v + 1 / price spends the whole radius."""

    def unspent(price: jax.Array) -> tuple[jax.Array, jax.Array, bool]:
        inverse = 1 / (1 + price * rows.by_outcome(rows.depths))
        first, second = rows.mean(inverse), rows.mean(inverse**2)
        return radius - _mean_log(rows, price) - elementary.log(first), (first - second / first) / price, True

    fixed = (rows.room <= 0) | (radius <= 0)
    edge = 1e15 / jnp.where(fixed, 1.0, rows.room)  # nu is max v, to rounding
    fixed |= unspent(edge)[0] >= 0
    guess = jnp.where(fixed, edge, jnp.minimum(jnp.sqrt(2 * radius / rows.variance()), edge / 2))
    return falling_root(unspent, guess, jnp.zeros_like(guess), edge, fixed)[0]
