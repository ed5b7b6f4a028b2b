"""Reward laws: how each is sampled, and what it costs to raise its mean.

At a `price` for each unit of mean, a law supplies the lift that minimises divergence - price * lift.
"""

from collections.abc import Callable
from typing import Protocol, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Float

from jaxrl_bounds.mdp.model import MDP
from jaxrl_bounds.numerics import elementary
from jaxrl_bounds.numerics.lifts import ABOVE_MINUS_ONE, Cost, Rows, lift_lagrangian
from jaxrl_bounds.numerics.roots import falling_root
from jaxrl_bounds.numerics.status import Status, flag

Pairs = Float[Array, "*pairs"]
Rearrange = Callable[[jax.Array], jax.Array]


class RewardLaw(Protocol):
    """The reward laws of all pairs of one model."""

    def room(self) -> Pairs:
        """How far the mean can rise."""

    def variance(self) -> Pairs:
        """The variance of one reward."""

    def respond(self, price: Pairs) -> tuple[Pairs, Pairs]:
        """The lift supplied at a price, and its slope in the price."""

    def cost(self, price: Pairs, lift: Pairs) -> Cost:
        """The divergence of that lift."""

    def envelope(self, price: Pairs, lift: Pairs) -> Pairs:
        """A function of the law with the same derivative as the cost of a fixed lift."""

    def by_pair(self, function: Rearrange) -> Self:
        """The laws with a function applied to each array whose first axes are the pairs."""


class Gaussian(struct.PyTreeNode):
    """Gaussian rewards, whose means are unbounded. With no variance, they are known rewards."""

    noise: Pairs

    def room(self) -> Pairs:
        return jnp.where(self.noise > 0, jnp.inf, 0.0)

    def variance(self) -> Pairs:
        return self.noise

    def respond(self, price: Pairs) -> tuple[Pairs, Pairs]:
        return price * self.noise, self.noise

    def cost(self, price: Pairs, lift: Pairs) -> Cost:
        return Cost(price * lift / 2, price * lift / 2, jnp.zeros_like(lift))

    def envelope(self, price: Pairs, lift: Pairs) -> Pairs:
        return -self.noise * price**2 / 2

    def by_pair(self, function: Rearrange) -> Self:
        return jax.tree.map(function, self)


class Bernoulli(struct.PyTreeNode):
    """Rewards on two values, which lie `below` and `above` the mean by these distances."""

    below: Pairs
    above: Pairs

    def room(self) -> Pairs:
        return self.above

    def variance(self) -> Pairs:
        return self.below * self.above

    def respond(self, price: Pairs) -> tuple[Pairs, Pairs]:
        """The positive root of lift = price (below + lift) (above - lift)."""
        linear = 1 + price * (self.below - self.above)
        root = jnp.maximum(jnp.sqrt(linear**2 + 4 * price**2 * self.variance()), 1e-100)
        positive = linear > 0
        lift = jnp.where(positive, 2 * price * self.variance(), root - linear)
        lift = jnp.minimum(lift / jnp.where(positive, root + linear, 2 * price), self.above)
        return lift, (self.below + lift) * (self.above - lift) / root

    def cost(self, price: Pairs, lift: Pairs) -> Cost:
        divergence = self.envelope(price, lift)
        return Cost(divergence, divergence, jnp.zeros_like(lift))

    def envelope(self, price: Pairs, lift: Pairs) -> Pairs:
        def term(distance: Pairs, change: Pairs) -> Pairs:
            # At an end of the range this term vanishes, and so does its (infinite) derivative.
            inside = distance > 1e-100
            ratio = jnp.maximum(change / jnp.where(inside, distance, 1.0), ABOVE_MINUS_ONE)
            return jnp.where(inside, -distance * elementary.log1p(ratio), 0.0)

        width = self.below + self.above
        return (term(self.below, lift) + term(self.above, -lift)) / jnp.where(width > 0, width, 1.0)

    def by_pair(self, function: Rearrange) -> Self:
        return jax.tree.map(function, self)


class Finite(struct.PyTreeNode):
    """Rewards on a few shared values."""

    probabilities: Float[Array, "*pairs K"]
    values: Float[Array, " K"]

    def _rows(self) -> Rows:
        return Rows.of(*lax.stop_gradient((self.probabilities, self.values)))

    def room(self) -> Pairs:
        return self._rows().room

    def variance(self) -> Pairs:
        return self._rows().variance()

    def respond(self, price: Pairs) -> tuple[Pairs, Pairs]:
        """The lift at which the tilted masses sum to 1, or the least lift that leaves them all positive."""
        rows = self._rows()

        def moments(lift: Pairs) -> tuple[Pairs, Pairs, Pairs]:
            squares, inverse = rows.distances(lift) ** 2, 1 / (1 + rows.tilts(price, lift))
            return (price * rows.mean(squares * inverse) - lift, rows.mean(inverse**2), rows.mean(squares * inverse**2))

        def excess(lift: Pairs) -> tuple[Pairs, Pairs, bool]:
            value, slope, _ = moments(lift)
            return value * (1 + price * value), -slope, True  # Newton's step for the reciprocal of the mass

        top = rows.top()
        least = jnp.maximum(rows.room - (1 - top) / price, 0)
        at_edge = (rows.room <= 0) | (price <= 0) | (moments(least)[0] <= 0)
        lift, _ = falling_root(excess, least, least, rows.room, at_edge)
        _, slope, bend = moments(lift)
        return lift, jnp.where(at_edge, jnp.where(least > 0, (1 - top) / price**2, 0.0), bend / slope)

    def cost(self, price: Pairs, lift: Pairs) -> Cost:
        return self._rows().cost(price, lift)

    def envelope(self, price: Pairs, lift: Pairs) -> Pairs:
        return lift_lagrangian(self.probabilities, self.values, self.tilted(price, lift), price)

    def tilted(self, price: Pairs, lift: Pairs) -> Float[Array, "*pairs K"]:
        """The cheapest laws with that lift."""
        return self._rows().tilted(price, lift)

    def by_pair(self, function: Rearrange) -> Self:
        return self.replace(probabilities=function(self.probabilities))


def reward_law(mdp: MDP) -> RewardLaw:
    """The laws of one model's rewards."""
    if mdp.reward_model == "bernoulli":
        below, above = mdp.rewards - mdp.reward_range[0], mdp.reward_range[1] - mdp.rewards
        # `where`, because `maximum` would halve the derivative at an end of the range.
        return Bernoulli(jnp.where(below >= 0, below, 0.0), jnp.where(above >= 0, above, 0.0))
    if mdp.reward_probabilities is not None and mdp.reward_values is not None:
        return Finite(mdp.reward_probabilities, mdp.reward_values)
    return Gaussian(jnp.full_like(mdp.rewards, noise_variance(mdp)))


def noise_variance(mdp: MDP) -> jax.Array:
    """The variance of the Gaussian noise on a reward: zero in the other reward models."""
    return mdp.reward_variance * (mdp.reward_model == "gaussian")


def reward_outcomes(mdp: MDP) -> tuple[Float[Array, " K"], Float[Array, "S A K"]]:
    """The values that a reward can take, and their probabilities. K is 0 for Gaussian and known rewards."""
    law = reward_law(mdp)
    if isinstance(law, Bernoulli):
        width = law.below + law.above
        win = jnp.where(width > 0, law.below / width, 0.0)
        return mdp.reward_range, jnp.stack([1 - win, win], -1)
    if isinstance(law, Finite):
        return law.values, law.probabilities
    return jnp.zeros(0), jnp.zeros((*mdp.mask.shape, 0))


def highest_reward(mdp: MDP) -> jax.Array:
    """The greatest mean that any model with this reward law can have."""
    if mdp.reward_model == "known":
        return jnp.where(mdp.mask, mdp.rewards, -jnp.inf).max()
    return jnp.array(jnp.inf) if mdp.reward_model == "gaussian" else reward_outcomes(mdp)[0].max()


def range_status(mdp: MDP) -> jax.Array:
    """`NO_RANGE` if the reward law needs a range that the model lacks."""
    return flag(jnp.isnan(mdp.reward_range[0]) & (mdp.reward_model == "bernoulli"), Status.NO_RANGE)


def reward_spread(mdp: MDP) -> jax.Array:
    """The greatest difference of two available pairs' mean rewards."""
    return jnp.where(mdp.mask, mdp.rewards, -jnp.inf).max() - jnp.where(mdp.mask, mdp.rewards, jnp.inf).min()


def reward_scale(mdp: MDP) -> jax.Array:
    """The unit in which rewards lie in an interval of length 1, or have noise of variance at most 1."""
    width = mdp.reward_range[1] - mdp.reward_range[0]
    if mdp.reward_model == "gaussian":
        deviation = jnp.sqrt(mdp.reward_variance)
        return jnp.where(width > deviation, width, deviation)
    return jnp.where(jnp.isnan(width), reward_spread(mdp), width)
