"""The least divergence that lifts a pair, where some of its entries are known. It is quick, and good to 0.1%."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.rewards import Bernoulli, RewardLaw, reward_law, reward_scale
from jaxrl_bounds.numerics import elementary
from jaxrl_bounds.numerics.indexing import one_hot
from jaxrl_bounds.structures.constraints import Known

_PRICE_RANGE = 1e11  # either side of the unit


def bisect_price(too_low: Callable[[jax.Array], jax.Array], unit: jax.Array, steps: int) -> tuple[jax.Array, jax.Array]:
    """Close prices on either side of the one at which a condition stops holding."""

    def halve(_: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        low, factor = carry
        return jnp.where(too_low(low * factor), low * factor, low), jnp.sqrt(factor)

    low, factor = lax.fori_loop(0, steps, halve, (unit / _PRICE_RANGE, jnp.float64(_PRICE_RANGE)))
    return low, low * factor**2


class Lifted(NamedTuple):
    """Pairs in another model."""

    divergences: Float[Array, " P"]  # never too high; where a lift is out of reach, they grow with the excess
    prices: Float[Array, " P"]  # their slopes in the lifts
    rows: Float[Array, "P S"]
    possible: Bool[Array, " P"]


class Supply(NamedTuple):
    """Roughly what a price buys from each pair, in closed form.

    Its next value and its reward each count as the law on two points with their variance and room, or as Gaussian.
    """

    bounded: Bernoulli  # of shape (2, P)
    noise: Float[Array, " P"]  # the variance of a Gaussian reward

    def at(self, pairs: Int[Array, " N"]) -> "Supply":
        """That of the pairs with these numbers."""
        return jax.tree.map(lambda x: x[..., pairs], self)

    def room(self) -> Float[Array, " P"]:
        """The greatest lift."""
        return jnp.where(self.noise > 0, jnp.inf, self.bounded.above.sum(0))

    def lifts(self, prices: Float[Array, " P"]) -> Float[Array, " P"]:
        """The lifts that minimise divergence - price x lift."""
        return self.bounded.respond(prices)[0].sum(0) + prices * self.noise

    def net(self, prices: Float[Array, " P"]) -> Float[Array, " P"]:
        """Those lifts, less their divergences over the prices."""
        lifts = self.bounded.respond(prices)[0]
        return (lifts - self.bounded.envelope(prices, lifts) / prices).sum(0) + prices * self.noise / 2


class Laws(NamedTuple):
    """Some pairs' rows and rewards, and which of them another model may change."""

    rows: Float[Array, "P S"]
    open: Bool[Array, "#P S"]  # one row serves all pairs if no transition is known
    rewards: RewardLaw
    unknown: Bool[Array, "P 2"]  # whether the row may change at all, and whether the reward may
    scale: Float[Array, ""]  # of a large advantage

    @classmethod
    def of(cls, model: MDP, bias: jax.Array, known: Known) -> "Laws":
        """All the pairs of a model that leaves its absent states no action. The pair (x, a) has the number x A + a."""
        pairs, scale = model.mask.size, reward_scale(model) + jnp.ptp(bias)
        return cls(
            model.transitions.reshape(pairs, -1),
            (jnp.isnan(known.transitions) & model.mask.any(-1)).reshape(-1, model.states),
            reward_law(model).by_pair(lambda x: x.reshape(pairs, *x.shape[2:])),
            jnp.stack([model.mask, jnp.isnan(known.rewards) & model.mask], -1).reshape(pairs, 2),
            jnp.where(scale > 0, scale, 1.0),
        )

    def at(self, pairs: Int[Array, " N"]) -> "Laws":
        """Those with these numbers."""

        def take(table: jax.Array) -> jax.Array:
            return table.at[pairs].get(mode="promise_in_bounds", wrap_negative_indices=False)

        allowed = take(self.open) if len(self.open) > 1 else self.open
        return Laws(take(self.rows), allowed, self.rewards.by_pair(take), take(self.unknown), self.scale)

    def _masses(self) -> Float[Array, "P S"]:
        return jnp.where(self.open, self.rows, 0.0) if len(self.open) > 1 else self.rows

    def supply(self, values: Float[Array, " S"]) -> Supply:
        """With these values of the next states."""
        masses, top = self._masses(), jnp.where(self.open, values, values.min()).max(-1)
        total, first, second = masses @ jnp.ones_like(values), masses @ values, masses @ values**2
        rooms = jnp.where(self.unknown.T, jnp.stack([total * top - first, self.rewards.room()]), 0.0)
        variances = jnp.stack([second - first**2 / jnp.where(total > 0, total, 1.0), self.rewards.variance()])
        usable = (rooms > 1e-12 * self.scale) & (rooms < jnp.inf)
        bounded = Bernoulli(jnp.where(usable & (variances > 0), variances / rooms, 0.0), jnp.where(usable, rooms, 0.0))
        return Supply(bounded, jnp.where(rooms[1] < jnp.inf, 0.0, variances[1]))

    def lifted(self, values: Float[Array, " S"], lifts: Float[Array, " P"]) -> Lifted:
        """The cheapest laws that raise the mean of reward plus next value by `lifts`, from the dual in the price."""
        masses, unknown_reward = self._masses() * self.unknown[:, :1], self.unknown[:, 1]
        reachable, ones = jnp.where(self.open, values, -jnp.inf), jnp.ones_like(values)
        depths = jnp.where(masses > 0, reachable.max(-1, keepdims=True) - values, 0.0)
        total, room = masses @ ones, (masses * depths) @ ones

        def at(prices: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
            """The reward's lift, the depth to which the row must rise, and the ratios of its old masses to the new."""
            raised = unknown_reward * self.rewards.respond(prices)[0]
            depth = (room - lifts + raised) / jnp.where(total > 0, total, 1.0)
            return raised, depth, jnp.maximum(1 + prices[:, None] * (depths - depth[:, None]), 1e-100)

        def too_low(prices: jax.Array) -> jax.Array:
            _, depth, ratios = at(prices)
            slopes = (masses * (depths - depth[:, None]) / ratios) @ ones
            return (jnp.where(total > 0, slopes, -depth) > 0) & (prices * depth < 1)

        low, high = bisect_price(too_low, jnp.ones_like(lifts) / self.scale, 16)
        raised, depth, ratios = at(low)
        divergences = (masses * elementary.log(ratios)) @ ones - (total == 0) * low * depth
        divergences += unknown_reward * self.rewards.cost(low, raised).primal
        moved, best = masses - masses / ratios, one_hot(jnp.argmax(reachable, -1), values.size)
        rows = self.rows - moved + jnp.maximum(moved @ ones, 0)[:, None] * best
        possible = high * self.scale < _PRICE_RANGE / 2
        return Lifted(jnp.where(lifts > 0, jnp.maximum(divergences, 0), 0.0), high, rows, possible)


def separable_rates(model: MDP, bias: jax.Array, gaps: jax.Array, known: Known) -> Float[Array, "S A"]:
    """`exploration_rates`, where the `known` entries cannot change."""
    suboptimal = (gaps > 0) & (gaps < jnp.inf)
    lifted = Laws.of(model, bias, known).lifted(bias, jnp.where(suboptimal, gaps, 0.0).ravel())
    return jnp.where(suboptimal.ravel() & lifted.possible, 1 / lifted.divergences, 0.0).reshape(gaps.shape)
