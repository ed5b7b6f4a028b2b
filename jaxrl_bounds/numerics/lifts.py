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
from jaxtyping import Array, Float

from jaxrl_bounds.numerics import elementary
from jaxrl_bounds.numerics.precision import float64_call
from jaxrl_bounds.numerics.roots import falling_root

ABOVE_MINUS_ONE = -1 + 2.0**-53
Response = Callable[[jax.Array], tuple[jax.Array, jax.Array]]


class Cost(NamedTuple):
    """What a lift costs at a given price. All three agree with the truth at the optimal price."""

    dual: jax.Array  # no law achieves the lift for less
    primal: jax.Array  # the divergence of an explicit law
    shortfall: jax.Array  # by how much that law misses the lift


def weighted_sum(weights: jax.Array, terms: jax.Array) -> jax.Array:
    """The sum over the first axis, as a matrix product: on the CPU, several times faster than a reduction."""
    return (weights.astype(terms.dtype) @ terms.reshape(len(terms), -1)).reshape(terms.shape[1:])


class Rows(NamedTuple):
    """Many laws on the same outcomes. The outcomes' axis comes first, so that arithmetic runs along the laws."""

    probabilities: Float[Array, "K *rows"]
    depths: Float[Array, " K"]  # how far each outcome lies below the greatest value
    room: Float[Array, "*rows"]  # the mean depth: the greatest possible lift

    @classmethod
    def of(cls, probabilities: Float[Array, "*rows K"], values: Float[Array, " K"]) -> "Rows":
        """Laws along the last axis, over outcomes with these values."""
        # If the values are products, a fused multiply-add would leave the greatest a depth of rounding, not 0.
        depths = jnp.where(values >= values.max(), 0.0, values.max() - values)
        probabilities = jnp.moveaxis(probabilities, -1, 0)
        return cls(probabilities, depths, weighted_sum(depths, probabilities))

    def by_outcome(self, vector: jax.Array) -> jax.Array:
        """A vector over the outcomes, shaped to broadcast over the laws."""
        return vector.reshape(-1, *[1] * self.room.ndim)

    def mean(self, terms: jax.Array) -> jax.Array:
        """Each law's mean of a function of the outcome."""
        return weighted_sum(jnp.ones_like(self.depths), self.probabilities * terms)

    def top(self) -> jax.Array:
        """The mass on the greatest value."""
        return weighted_sum(self.depths == 0, self.probabilities)

    def variance(self) -> jax.Array:
        """The variance of the value."""
        return self.mean(self.distances(0.0) ** 2)

    def distances(self, lift: jax.Array | float) -> jax.Array:
        """m - v_i, where m is the lifted mean."""
        return self.by_outcome(self.depths) + (lift - self.room)

    def tilts(self, price: jax.Array, lift: jax.Array) -> jax.Array:
        """price (m - v_i), kept above -1 against rounding."""
        tilts = price * self.distances(lift)
        return jnp.where(tilts > ABOVE_MINUS_ONE, tilts, ABOVE_MINUS_ONE)

    def shortfall(self, price: jax.Array, lift: jax.Array, lift_slope: jax.Array) -> tuple[jax.Array, jax.Array]:
        """By how much the tilted law misses the lift, and the slope of that in the price."""
        distances, inverse = self.distances(lift), 1 / (1 + self.tilts(price, lift))
        gained = weighted_sum(self.depths, self.probabilities * inverse * distances)
        slope = weighted_sum(self.depths, self.probabilities * inverse**2 * (distances + price * lift_slope))
        return lift - price * gained, lift_slope - slope

    def _moved(self, tilts: jax.Array) -> jax.Array:
        """The mass that the tilt moves to the greatest value."""
        return weighted_sum(self.depths > 0, self.probabilities * tilts / (1 + tilts))

    def cost(self, price: jax.Array, lift: jax.Array) -> Cost:
        """The cost of a lift, from below and from above."""
        tilts = self.tilts(price, lift)
        rest = weighted_sum(self.depths > 0, self.probabilities * elementary.log1p(tilts))
        top, moved = self.top(), self._moved(tilts)
        top_tilt = jnp.maximum(price * (lift - self.room), ABOVE_MINUS_ONE)
        gained = top * elementary.log1p(jnp.maximum(moved, 0) / jnp.maximum(top, 1e-300))
        return Cost(
            dual=rest + top * elementary.log1p(top_tilt),
            primal=rest - gained + jnp.maximum(-moved, 0),  # the last term pays for renormalising
            shortfall=jnp.maximum(self.shortfall(price, lift, jnp.zeros_like(price))[0], 0),
        )

    def tilted(self, price: jax.Array, lift: jax.Array) -> Float[Array, "*rows K"]:
        """The cheapest laws that achieve the lift, along the last axis."""
        tilts, below = self.tilts(price, lift), self.by_outcome(self.depths > 0)
        shares = jnp.where(below, 0.0, jnp.where(self.top() > 0, self.probabilities, 1.0))
        extra = jnp.maximum(self._moved(tilts), 0) * shares / shares.sum(0)
        return jnp.moveaxis(jnp.where(below, self.probabilities / (1 + tilts), self.probabilities + extra), 0, -1)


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


def tilt_ratios(masses: Float[Array, "R K"], heights: Float[Array, "R K"]) -> tuple[jax.Array, jax.Array]:
    """The ratios masses / q, for the q of the same total with the least KL(masses || q) + heights . q in each row.

    Heights are at least 0. A ratio is the height plus a floor that its row shares, or 1 where there is no mass. The
    flag marks rows whose floor is 0: they spill what is left over onto an outcome of height 0.
    """
    total = masses.sum(-1)
    shares, heights = masses / jnp.where(total > 0, total, 1.0)[:, None], jnp.where(masses > 0, heights, 1.0)

    def excess(floor: jax.Array) -> tuple[jax.Array, jax.Array, bool]:
        inverse = 1 / (heights + floor[:, None])
        share = (shares * inverse).sum(-1)
        return (share - 1) * share, -(shares * inverse * inverse).sum(-1), True

    # Both starts lie below the root, the second by Jensen's inequality. From there Newton's steps only rise.
    least = jnp.maximum(jnp.maximum((shares - heights).max(-1), 1 - (shares * heights).sum(-1)), 1e-100)
    found = ~(excess(least)[0] > 1e-15)
    floor, _ = falling_root(excess, least, least, jnp.full_like(least, 2.0), found)
    return jnp.where(masses > 0, heights + floor[:, None], 1.0), floor <= 1e-100


def lift_lagrangian(probabilities: jax.Array, values: jax.Array, tilted: jax.Array, price: jax.Array) -> jax.Array:
    """A function whose derivative in `probabilities` and `values` is that of the cost of a fixed lift."""
    frozen = jax.lax.stop_gradient(probabilities)
    log_ratio = jnp.log(jnp.where(frozen > 0, frozen / tilted, 1.0))
    return (probabilities * log_ratio).sum(-1) - price * ((tilted - probabilities) * values).sum(-1)


@float64_call
@jax.jit
def kinf(probabilities: jax.Array, values: jax.Array, target: jax.Array) -> jax.Array:
    """The least KL(p || q) over laws q whose mean value exceeds `target`, along the last axis.

    `values` is one vector for all rows. q may use every outcome, also those that p rules out. The result is 0
    if the mean already reaches the target, infinite if no value exceeds it by more than rounding (1e-13 of the
    distance from the mean), and NaN if the search fails.

    >>> round(float(kinf([0.5, 0.5], [0.0, 1.0], 0.75)), 4)
    0.1438
    """
    probabilities, values, target = (jnp.asarray(x, jnp.float64) for x in (probabilities, values, target))
    probabilities = jnp.broadcast_to(probabilities, jnp.broadcast_shapes(probabilities.shape, (*target.shape, 1)))
    frozen = jax.lax.stop_gradient((probabilities, values, target))
    value, price = kinf_and_slope(*frozen)
    lift = target - (probabilities * values).sum(-1)
    tilted = Rows.of(*frozen[:2]).tilted(price, jax.lax.stop_gradient(lift))
    envelope = lift_lagrangian(probabilities, values, tilted, price) + price * lift
    return value + jnp.where(price > 0, envelope - jax.lax.stop_gradient(envelope), 0.0)


@float64_call
@jax.jit
def kinf_and_slope(
    probabilities: Float[Array, "*rows K"], values: Float[Array, " K"], target: Float[Array, "*rows"]
) -> tuple[jax.Array, jax.Array]:
    """`kinf` of float64 arrays, and its slope in the target, which is 0 where it is infinite. Not for `grad`."""
    rows = Rows.of(probabilities, values)
    lift, slack = target - probabilities @ values, values.max() - target
    wanted = (lift > 0) & (slack > 1e-13 * rows.room)
    price, found = lift_price(rows, lift, jnp.where(wanted, lift / (rows.variance() + lift * slack), 0), wanted)
    value = jnp.where(found, rows.mean(elementary.log1p(rows.tilts(price, lift))), jnp.nan)
    return jnp.where(wanted, value, jnp.where(lift <= 0, 0.0, lift + jnp.inf)), price
