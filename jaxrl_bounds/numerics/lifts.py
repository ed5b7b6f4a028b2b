"""Kinf: the least divergence at which a law's mean can be raised.

    Kinf(p, v, m) = inf { KL(p || q) : q.v > m } = max_price sum_i p_i log(1 + price (m - v_i))

The minimiser is q_i = p_i / (1 + price (m - v_i)), with the mass left over on the greatest value. A reward
law may share the lift: at the same price it supplies a part, and the outcomes supply the rest.

Reference: Honda and Takemura (2010); Pesquerel and Maillard (2022), Proposition 2.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxrl_bounds.numerics import elementary
from jaxrl_bounds.numerics.precision import float64_call
from jaxrl_bounds.numerics.roots import falling_root

_TINY = 1e-100
Response = Callable[[jax.Array], tuple[jax.Array, jax.Array]]


class Cost(NamedTuple):
    """What a lift costs at a given price. All three agree with the truth at the optimal price."""

    dual: jax.Array  # no law achieves the lift for less
    primal: jax.Array  # the divergence of an explicit law
    shortfall: jax.Array  # by how much that law misses the lift


class Rows(NamedTuple):
    """Laws along the last axis, over outcomes that lie `depths` below the greatest value."""

    probabilities: jax.Array
    depths: jax.Array
    room: jax.Array  # the mean depth: the greatest possible lift

    @classmethod
    def of(cls, probabilities: jax.Array, values: jax.Array) -> "Rows":
        """Laws over outcomes with these values."""
        depths = values.max(-1, keepdims=True) - values
        depths = jnp.broadcast_to(depths, probabilities.shape)
        return cls(probabilities, depths, (probabilities * depths).sum(-1))

    def variance(self) -> jax.Array:
        """The variance of the value."""
        return (self.probabilities * (self.depths - self.room[..., None]) ** 2).sum(-1)

    def tilts(self, price: jax.Array, lift: jax.Array) -> jax.Array:
        """price (m - v_i), kept above -1 against rounding."""
        return jnp.maximum(price[..., None] * (self.depths + (lift - self.room)[..., None]), -1 + 2.0**-53)

    def shortfall(self, price: jax.Array, lift: jax.Array, lift_slope: jax.Array) -> tuple[jax.Array, jax.Array]:
        """By how much the tilted law misses the lift, and the slope of that in the price."""
        distance = self.depths + (lift - self.room)[..., None]
        inverse = 1 / jnp.maximum(1 + price[..., None] * distance, _TINY)
        weights = self.probabilities * self.depths * inverse
        slopes = weights * inverse * (distance + (price * lift_slope)[..., None])
        return lift - price * (weights * distance).sum(-1), lift_slope - slopes.sum(-1)

    def _top_masses(self, tilts: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The mass on the greatest value, and the mass that the tilt moves there."""
        below = self.depths > 0
        moved = jnp.where(below, self.probabilities * tilts / (1 + tilts), 0.0)
        return jnp.where(below, 0.0, self.probabilities).sum(-1), moved.sum(-1)

    def cost(self, price: jax.Array, lift: jax.Array) -> Cost:
        """The cost of a lift, from below and from above."""
        tilts = self.tilts(price, lift)
        rest = jnp.where(self.depths > 0, self.probabilities * elementary.log1p(tilts), 0.0).sum(-1)
        top, moved = self._top_masses(tilts)
        top_tilt = jnp.maximum(price * (lift - self.room), -1 + 2.0**-53)
        gained = top * elementary.log1p(jnp.maximum(moved, 0) / jnp.maximum(top, _TINY))
        return Cost(
            dual=rest + top * elementary.log1p(top_tilt),
            primal=rest - gained + jnp.maximum(-moved, 0),  # the last term pays for renormalising
            shortfall=jnp.maximum(self.shortfall(price, lift, jnp.zeros_like(price))[0], 0),
        )

    def tilted(self, price: jax.Array, lift: jax.Array) -> jax.Array:
        """The cheapest laws that achieve the lift."""
        tilts = self.tilts(price, lift)
        top, moved = self._top_masses(tilts)
        shares = jnp.where(self.depths > 0, 0.0, jnp.where(top[..., None] > 0, self.probabilities, 1.0))
        extra = jnp.maximum(moved, 0)[..., None] * shares / shares.sum(-1, keepdims=True)
        return jnp.where(self.depths > 0, self.probabilities / (1 + tilts), self.probabilities + extra)


def lift_price(
    rows: Rows, lift: jax.Array, guess: jax.Array, wanted: jax.Array, partner: Response | None = None
) -> tuple[jax.Array, jax.Array]:
    """The optimal price of each `wanted` lift, and whether it was found.

    `partner(price)` gives the part of the lift that a second law supplies, and its slope in the price.
    """

    def excess(price: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        supplied, supplied_slope = partner(price) if partner else (jnp.zeros_like(price),) * 2
        own = lift - supplied
        value, slope = rows.shortfall(price, own, -supplied_slope)
        # Past the edge of the dual's domain, aim Newton's step just inside it.
        margin = 1 + price * (own - rows.room)
        margin_slope = own - rows.room - price * supplied_slope
        outside = margin < 0
        back = margin + 1e-10 * price * margin_slope
        return jnp.where(outside, back, value), jnp.where(outside, margin_slope, slope), ~outside

    return falling_root(excess, guess, jnp.zeros_like(guess), jnp.full_like(guess, jnp.inf), ~wanted)


def lift_lagrangian(
    probabilities: jax.Array, values: jax.Array, tilted: jax.Array, price: jax.Array
) -> jax.Array:
    """A function whose derivative in `probabilities` and `values` is that of the cost of a fixed lift."""
    frozen = jax.lax.stop_gradient(probabilities)
    log_ratio = jnp.log(jnp.where(frozen > 0, frozen / tilted, 1.0))
    return (probabilities * log_ratio).sum(-1) - price * ((tilted - probabilities) * values).sum(-1)


@float64_call
@jax.jit
def kinf(probabilities: jax.Array, values: jax.Array, target: jax.Array) -> jax.Array:
    """The least KL(p || q) over laws q whose mean value exceeds `target`, along the last axis.

    q may use every outcome, also those that p rules out. The result is 0 if the mean already reaches the
    target, infinite if no value exceeds it, and NaN if the search fails.

    >>> round(float(kinf([0.5, 0.5], [0.0, 1.0], 0.75)), 4)
    0.1438
    """
    probabilities, values, target = (jnp.asarray(x, jnp.float64) for x in (probabilities, values, target))
    rows = Rows.of(*jax.lax.stop_gradient((probabilities, values)))
    lift = target - (probabilities * values).sum(-1)
    slack = jax.lax.stop_gradient(values.max(-1) - target)
    fixed = jax.lax.stop_gradient(lift)
    wanted = (fixed > 0) & (slack > 0)
    price, found = lift_price(rows, fixed, jnp.where(wanted, fixed / (rows.variance() + fixed * slack), 0), wanted)
    envelope = lift_lagrangian(probabilities, values, rows.tilted(price, fixed), price) + price * lift
    value = rows.cost(price, fixed).dual + (envelope - jax.lax.stop_gradient(envelope))
    return jnp.where(wanted, jnp.where(found, value, jnp.nan), jnp.where(fixed <= 0, 0.0, fixed + jnp.inf))
