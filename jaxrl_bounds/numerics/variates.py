"""Categorical, normal and Dirichlet draws in float64, many times faster on the CPU than `jax.random`'s."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl_bounds.numerics import elementary, streams
from jaxrl_bounds.numerics.lanes import in_turn, when
from jaxrl_bounds.numerics.precision import float64_call

_BLOCK = 16  # draws that are retried together
_MAX_ROUNDS = 64  # a round rejects under 5% of its draws


def stream_normal(position: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Standard normal draws by Box and Muller's method, from two words each."""
    radius = streams.uniform(streams.words(position, shape))
    angle = streams.uniform(streams.words(streams.advance(position, radius.size), shape))
    return jnp.sqrt(-2 * elementary.log(radius)) * elementary.sine(jnp.pi * (angle - 0.5))


def categorical(word: jax.Array, weights: jax.Array) -> jax.Array:
    """An index drawn in proportion to a vector of weights, from one word. A zero weight is never drawn."""
    totals = jnp.cumsum(weights)
    possible = weights > 0
    reached = possible & (totals > streams.uniform(word) * totals[-1])
    return jnp.where(reached.any(), jnp.argmax(reached), jnp.argmax(possible))


def one_of(word: jax.Array, allowed: jax.Array) -> jax.Array:
    """The index of a true entry of a vector, drawn uniformly from one word."""
    order = jnp.arange(allowed.size)
    before = (allowed & (order <= order[:, None])).sum(-1)
    return (before < streams.uniform(word) * allowed.sum()).sum()


def gamma_block(position: jax.Array, shapes: jax.Array) -> jax.Array:
    """Marsaglia and Tsang's (2000) rejection sampler, for shapes of at least 1."""
    size = shapes.size
    level = shapes - 1 / 3
    spread = 1 / jnp.sqrt(9 * level)

    def attempt(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        draws, rounds = carry
        start = streams.advance(position, rounds * 3 * size)
        t = spread * stream_normal(start, shapes.shape)
        coin = streams.uniform(streams.words(streams.advance(start, 2 * size), shapes.shape))
        # The log of the acceptance ratio, in a form that does not cancel at huge shapes.
        log_ratio = 3 * level * (elementary.log1p(t) - t * (1 - t * (1 / 2 - t * (1 / 3))))
        accept = (t > -1) & (elementary.log(coin) < log_ratio)
        return jnp.where(jnp.isnan(draws) & accept, level * (1 + t) ** 3, draws), rounds + 1

    def pending(carry: tuple[jax.Array, jax.Array]) -> jax.Array:
        return jnp.isnan(carry[0].sum()) & (carry[1] < _MAX_ROUNDS)

    return lax.while_loop(pending, attempt, (jnp.full_like(shapes, jnp.nan), jnp.int64(0)))[0]


def in_blocks(sampler: Callable[..., jax.Array], position: jax.Array, filler: float, *arrays: jax.Array) -> jax.Array:
    """Apply `sampler(position, *blocks)` to short blocks of the arrays, so that few draws wait for one that retries."""
    size = arrays[0].size
    blocks = [jnp.pad(x.ravel(), (0, -size % _BLOCK), constant_values=filler).reshape(-1, _BLOCK) for x in arrays]
    draws = jax.vmap(in_turn(sampler))(streams.words(position, blocks[0].shape[:1]), *blocks)
    return draws.ravel()[:size].reshape(arrays[0].shape)


@float64_call
@functools.partial(jax.jit, static_argnums=1)
def normal(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Standard normal draws."""
    return stream_normal(streams.origin(key), shape)


@float64_call
@jax.jit
def dirichlet(key: jax.Array, concentrations: jax.Array) -> jax.Array:
    """A Dirichlet draw along the last axis. Concentrations are non-negative; a zero gives exactly zero."""
    shapes = jnp.asarray(concentrations, jnp.float64)
    for_gamma, for_shrinking = streams.words(streams.origin(key), (2,))
    small = shapes < 1
    draws = in_blocks(gamma_block, for_gamma, 1e6, shapes + small)

    def shrink() -> jax.Array:
        """Gamma(a) is Gamma(a + 1) U^(1/a). Scaling each row first keeps it from underflowing whole."""
        logs = elementary.log(streams.uniform(streams.words(for_shrinking, shapes.shape)))
        logs = jnp.where(small, logs / shapes, 0.0)
        return draws * jnp.exp(logs - logs.max(-1, keepdims=True))

    draws = when(shapes.min() < 1, shrink, draws)
    return draws * (1 / draws.sum(-1, keepdims=True))


def variety_tails(draws: jax.Array, possible: jax.Array) -> jax.Array:
    """The chance that so many uniform draws among the possible outcomes hit more than 0, 1, ... different ones."""
    fresh = jnp.maximum(1 - jnp.arange(possible.size) / possible.sum(), 0)

    def draw(_: jax.Array, tails: jax.Array) -> jax.Array:
        return tails + fresh * (jnp.pad(tails[:-1], (1, 0), constant_values=1) - tails)

    return lax.fori_loop(0, draws, draw, jnp.zeros(possible.size))


def drawn_outcomes(position: jax.Array, tails: jax.Array, possible: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Which outcomes some uniform draws hit, along a new first axis, at a cost that does not grow with the draws.

    Their number is drawn from its `variety_tails`, and then a uniform set of that size, by selection sampling.
    """
    coins = streams.uniform(streams.words(position, (tails.size + 1, *shape)))

    def select(wanted: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        coin, left = step
        hit = coin * left < wanted
        return wanted - hit, hit

    wanted = jnp.where(coins[0][..., None] < tails, 1.0, 0.0) @ jnp.ones_like(tails)
    left = jnp.where(possible, possible.sum() - jnp.cumsum(possible) + 1.0, jnp.inf)
    return lax.scan(select, wanted, (coins[1:], left))[1]
