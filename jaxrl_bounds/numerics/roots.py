"""Capped root finding."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

Carry = tuple[jax.Array, ...]


def falling_root(
    function: Callable[[jax.Array], tuple[jax.Array, jax.Array, jax.Array | bool]],
    guess: jax.Array,
    low: jax.Array,
    high: jax.Array,
    settled: jax.Array,
    max_iterations: int = 200,
) -> tuple[jax.Array, jax.Array]:
    """Where each element of a function turns from positive to negative, and whether it was found.

    Newton's method, with bisection whenever a step leaves the bracket. `function` returns values, slopes,
    and whether the search may end at this point. The bracket is non-negative, and `high` may be infinite.
    Elements marked `settled` stay at their guess.
    """

    def improve(carry: Carry) -> Carry:
        x, low, high, done, iteration = carry
        value, slope, may_end = function(x)
        low, high = jnp.where(value >= 0, x, low), jnp.where(value <= 0, x, high)
        newton = x - value / slope
        # Convergence is quadratic, so a step this small leaves an error near rounding.
        last = may_end & (jnp.abs(newton - x) <= 1e-9 * x)
        # A slow search bisects on every other turn, or Newton's steps could cycle.
        usable = (slope < 0) & (newton >= low) & (newton <= high) & (last | (iteration < 10) | (iteration % 2 == 0))
        middle = jnp.where(jnp.isinf(high), 4 * x, (low + high) / 2)
        close = usable & last | (high - low <= 4e-16 * x)
        x = jnp.where(done, x, jnp.where(usable, newton, middle))
        return x, low, high, done | close, iteration + 1

    def unfinished(carry: Carry) -> jax.Array:
        return ~carry[3].all() & (carry[4] < max_iterations)

    start: Carry = (guess, low, high, settled, jnp.int32(0))
    root, _, _, found, _ = lax.while_loop(unfinished, improve, start)
    return root, found
