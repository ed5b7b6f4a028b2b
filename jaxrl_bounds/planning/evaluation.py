"""The values of one policy, with a bound on their rounding."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxrl_bounds.numerics.indexing import entry
from jaxrl_bounds.numerics.lanes import when
from jaxrl_bounds.planning.chains import elimination_order, reduce_chain

RESOLUTION = 1e-13  # a sum is taken to be uncertain by this share of the sizes of its terms
SMALL = 16  # up to this many states, the careful methods cost less than trying the quick ones first
Carry = tuple[jax.Array, ...]


class Evaluation(NamedTuple):
    """A policy's gains and bias. With a discount, the gains are 0 and the bias is the discounted value."""

    gains: Float[Array, " S"]
    bias: Float[Array, " S"]
    gain_noise: Float[Array, " S"]
    bias_noise: Float[Array, " S"]


class Rises(NamedTuple):
    """The bias of each column's state less that of each row's, and its uncertainty."""

    rise: Float[Array, "S S"]
    noise: Float[Array, "S S"]

    @classmethod
    def of(cls, bias: jax.Array, noise: jax.Array) -> "Rises":
        """By subtraction."""
        return cls(bias - bias[:, None], jnp.where(jnp.eye(len(bias), dtype=bool), 0.0, noise + noise[:, None]))


def _leaking(transitions: jax.Array, discount: jax.Array) -> jax.Array:
    """The chain with a last state, a sink, that is entered with chance 1 - discount."""
    return jnp.pad(jnp.pad(discount * transitions, ((0, 0), (0, 1)), constant_values=1 - discount), ((0, 1), (0, 0)))


def discounted_visits(transitions: jax.Array, discount: jax.Array) -> jax.Array:
    """The inverse of I - discount P: the visits before the sink."""
    return reduce_chain(_leaking(transitions, discount)).table[:-1, :-1]


def _eliminate(transitions: jax.Array, rewards: jax.Array, noise: jax.Array, discount: jax.Array | None) -> Evaluation:
    if discount is not None:
        visits, none = discounted_visits(transitions, discount), jnp.zeros_like(rewards)
        return Evaluation(none, visits @ rewards, none, visits @ noise)
    chain = reduce_chain(transitions)
    gain_noise = chain.limit(noise)
    summed = chain.until_root(noise + gain_noise)
    return Evaluation(chain.limit(rewards), chain.deviation(rewards), gain_noise, summed + chain.limit(summed))


def _sum_series(
    transitions: jax.Array, rewards: jax.Array, noise: jax.Array, discount: jax.Array | None
) -> tuple[Evaluation, jax.Array]:
    """Sum the terms P^k r, less their means, while they fall quickly. The flag says if the result will do."""

    def add(carry: Carry) -> Carry:
        term, gain, bias, _, allowed = carry
        following = transitions @ term * (1.0 if discount is None else discount)
        centre = following[0]
        following -= centre
        return following, gain + centre, bias + following, jnp.abs(following).max(), allowed * 0.75

    first = rewards - rewards[0]
    size = jnp.abs(first).max()
    rounding = 1e-16 * size
    start: Carry = (first, rewards[0], first, size, 4 * size)
    _, gain, bias, size, _ = lax.while_loop(lambda c: (c[3] > rounding) & (c[3] < c[4]), add, start)
    # The series spreads the rounding of the largest reward over all states, so it must not dwarf the gain.
    good = (size <= rounding) & (jnp.abs(rewards).max() <= 1e3 * jnp.abs(gain))
    gains, noise = jnp.full_like(rewards, gain), jnp.full_like(rewards, 8 * noise.max())
    if discount is None:
        return Evaluation(gains, bias, noise, noise), good
    values, none = bias + gains / (1 - discount), jnp.zeros_like(rewards)
    return Evaluation(none, values, none, noise / (1 - discount)), good


def evaluate_policy(
    transitions: Float[Array, "S S"], rewards: Float[Array, " S"], noise: Float[Array, " S"], discount: jax.Array | None
) -> Evaluation:
    """Evaluate a chain whose rewards are uncertain by `noise`. An undiscounted bias is up to a constant."""
    if len(rewards) <= SMALL:
        return _eliminate(transitions, rewards, noise, discount)
    evaluation, good = _sum_series(transitions, rewards, noise, discount)
    return when(~good, lambda: _eliminate(transitions, rewards, noise, discount), evaluation)


def pairwise_rises(
    transitions: jax.Array, rewards: jax.Array, noise: jax.Array, discount: jax.Array | None, own: Evaluation
) -> Rises:
    """The differences of a policy's bias, without forming the bias. `own` is `evaluate_policy` of the other arguments.

    States that the chain takes ages to leave share a huge bias, and subtraction loses what sets them apart. Here states
    are put back in the reverse order of their elimination. Each one's difference from another is its excess reward
    until it meets a state that is already back, plus the mean of those states' differences. The states that hold the
    chain least go first, so those among which it moves quickly are compared through small numbers alone.
    """
    states = len(rewards)
    vectors = jnp.stack([rewards - own.gains, noise + own.gain_noise, own.bias, own.bias_noise])
    if discount is not None:
        transitions, vectors = _leaking(transitions, discount), jnp.pad(vectors, ((0, 0), (0, 1)))
    order, rows = elimination_order(transitions)
    turns, plain = (order < len(order)).sum(dtype=jnp.int32), Rises.of(*vectors[2:])

    def put_back(step: jax.Array, found: Rises) -> Rises:
        turn = turns - 1 - step
        row, here, back = entry(rows, turn), order == turn, order > turn
        excess, doubt = vectors[:2] @ jnp.where(back, 0.0, row)
        met = jnp.where(back, row, 0.0)
        rise, blur = met @ found.rise - excess, met @ found.noise + doubt
        across, down = here[:, None] & back, back[:, None] & here
        return Rises(
            jnp.where(across, rise, jnp.where(down, -rise[:, None], found.rise)),
            jnp.where(across, blur, jnp.where(down, blur[:, None], found.noise)),
        )

    found = lax.fori_loop(jnp.int32(0), turns, put_back, plain)  # the roots keep their plain differences
    return Rises(found.rise[:states, :states], found.noise[:states, :states])
