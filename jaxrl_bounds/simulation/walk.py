"""The inner loop: follow a fixed policy until a quota or a step limit, and count what happens.

It is written so that XLA compiles it to one tight native loop: scalar loads and stores, few carried arrays,
and one random word a step. The word for step t depends on t alone, so pausing changes nothing, and lanes in
lockstep can draw a stretch of path first and count it afterwards.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_bounds.agents import Plan
from jaxrl_bounds.mdp import Counts
from jaxrl_bounds.numerics import streams
from jaxrl_bounds.numerics.alias import column_bits, tail_thresholds, thresholds_passed
from jaxrl_bounds.numerics.indexing import entry, increment, joined
from jaxrl_bounds.numerics.lanes import any_lane
from jaxrl_bounds.simulation.tape import LOOKAHEAD, Tape
from jaxrl_bounds.simulation.world import World, padded_pairs

U = np.uint64


class Streams(NamedTuple):
    """The origins of a walk's random streams."""

    moves: jax.Array
    noise: jax.Array
    actions: jax.Array  # new for each episode, since the action that ends one is drawn and not played


class _Walker(NamedTuple):
    position: jax.Array  # in the stream of moves
    pair: jax.Array  # the next to play
    last: jax.Array | None  # the last played, if episodes stop after a quota
    ledger: jax.Array  # what is left of each quota, then how often rewards passed each threshold, then the policy
    moves: jax.Array
    tape: Tape | None


def _tally(counts: jax.Array, places: jax.Array, wanted: jax.Array, amount: int | np.uint64) -> jax.Array:
    """Add an amount at each wanted place. The others are sent past the end, where they cost no write."""
    return counts.at[jnp.where(wanted, places, counts.size)].add(amount, mode="drop")


def walk(
    world: World,
    counts: Counts,
    plan: Plan,
    steps: jax.Array,
    origins: Streams,
    stops_after: bool,
    lockstep: bool,
    tape: Tape | None = None,
) -> tuple[Counts, Plan, jax.Array, Tape | None]:
    """Take at most `steps` steps. Return the new counts, the rest of the plan, whether it is over, and the tape.

    With `lockstep`, lanes under `vmap` that have stopped idle, which spares a copy of their counts each turn.
    """
    spec = world.spec
    states, actions, outcomes = spec.states, spec.actions, spec.reward_values.size
    pairs, padded, bits = states * actions, padded_pairs(spec), column_bits(states)
    policy_at = padded * max(outcomes, 1)
    randomised = plan.policy.ndim == 2
    if randomised:
        policy = tail_thresholds(plan.policy).ravel()
    else:
        policy = jnp.pad(jnp.arange(states) * actions + plan.policy, (0, (1 << bits) - states)).astype(U)

    def choose(ledger: jax.Array, state: jax.Array, position: jax.Array) -> jax.Array:
        if not randomised:
            return entry(ledger, U(policy_at) + state)
        word = streams.word(position + origins.actions)
        return (
            state * U(actions) + thresholds_passed(ledger, U(policy_at) + state * U(actions - 1), word, actions).sum()
        )

    def spent(walker: _Walker) -> jax.Array:
        return entry(walker.ledger, (walker.pair if walker.last is None else walker.last) & U(padded - 1)) == 0

    def going(walker: _Walker) -> jax.Array:
        return (walker.position != end) & ~spent(walker)

    def step(walker: _Walker) -> _Walker:
        pair, word = walker.pair & U(padded - 1), streams.word(walker.position)
        state = world.next_state(pair, word)
        ledger = increment(walker.ledger, (pair,), U(2**64 - 1))
        if outcomes:
            ledger = increment(ledger, (U(padded) + pair * U(outcomes - 1),), world.reward_passes(pair, word))
        position = walker.position + streams.STRIDE
        moves = increment(walker.moves, (pair * U(states) + state,), 1)
        taped = walker.tape and walker.tape.drawn(world, pair, state, word, 1)
        return _Walker(position, choose(ledger, state, position), pair if stops_after else None, ledger, moves, taped)

    def several_steps(walker: _Walker) -> _Walker:
        """Draw the path ahead, find where `step` would have stopped, and count up to there."""

        def move(pair: jax.Array, i: int) -> tuple[jax.Array, jax.Array]:
            pair, position = pair.astype(U) & U(padded - 1), streams.advance(walker.position, i)
            state = world.next_state(pair, streams.word(position))
            following = choose(walker.ledger, state, position + streams.STRIDE)
            return following.astype(jnp.int32), (pair << U(bits) | state).astype(jnp.int32)

        order = jnp.arange(LOOKAHEAD, dtype=jnp.int32)
        final = walker.pair.astype(jnp.int32)
        parts: list[jax.Array] = []
        for i in range(0, LOOKAHEAD, 2):  # barriers keep XLA from fusing earlier moves into each later one
            middle, first = move(final, i)
            final, second = move(middle, i + 1)
            final, first, second = lax.optimization_barrier((final, first, second))
            parts += first, second
        drawn = lax.optimization_barrier(jnp.stack(parts))
        path, arrivals = drawn >> bits, drawn & (1 << bits) - 1
        positions = streams.advance(walker.position, order)
        # Earlier visits to each step's pair. On a GPU, this chain of additions is faster than a reduction.
        repeats = sum(((path == path[i]) & (order > i)).astype(jnp.int32) for i in range(LOOKAHEAD - 1))
        spends = walker.ledger[path] == jnp.asarray(repeats + stops_after, U)
        stops = jnp.where(positions == end, order, jnp.where(spends, order + stops_after, LOOKAHEAD))
        taken = stops.min() * going(walker)
        played = order < taken
        ledger = _tally(walker.ledger, path, played, U(2**64 - 1))
        if outcomes:
            passes = jax.vmap(world.reward_passes)(path.astype(U), streams.word(positions))
            columns = (padded + path * (outcomes - 1))[:, None] + jnp.arange(outcomes - 1, dtype=jnp.int32)
            ledger = _tally(ledger, columns, played[:, None] & (passes == 1), 1)
        return _Walker(
            streams.advance(walker.position, taken),
            jnp.where(taken == LOOKAHEAD, final, path[taken]).astype(U),
            None if walker.last is None else jnp.where(taken > 0, path[taken - 1].astype(U), walker.last),
            ledger,
            _tally(walker.moves, path * states + arrivals, played, 1),
            walker.tape
            and walker.tape.drawn(world, path.astype(U), arrivals.astype(U), streams.word(positions), taken),
        )

    position = streams.advance(origins.moves, counts.time)
    end = streams.advance(position, steps)
    quotas = jnp.asarray(plan.quotas)
    ledger = joined((quotas.astype(U), policy_at), (policy, policy.size))
    pair = choose(ledger, counts.state.astype(U), position)
    walker = _Walker(position, pair, pair if stops_after else None, ledger, counts.transitions.ravel(), tape)
    if lockstep:
        walker = lax.while_loop(lambda walker: any_lane(going(walker)), several_steps, walker)
    else:
        walker = lax.while_loop(going, step, walker)

    ledger = walker.ledger.astype(jnp.int64)
    left = ledger[:pairs].reshape(quotas.shape)
    played = quotas - left
    tallies = counts.reward_tallies
    if outcomes:
        passed = ledger[padded : padded + pairs * (outcomes - 1)].reshape(*left.shape, outcomes - 1)
        tallies = jnp.stack([played, *jnp.unstack(passed, axis=-1)], -1) - jnp.pad(passed, ((0, 0), (0, 0), (0, 1)))
    moves, state = walker.moves.reshape(counts.transitions.shape), (walker.pair // U(actions)).astype(jnp.int64)
    noise = streams.word(streams.advance(origins.noise, counts.time))
    rest = plan.replace(quotas=left, steps=plan.steps - played.sum())
    # An action drawn for the step after the last is not looked at, since a leap would draw that step again.
    stopped = spent(walker) & (stops_after | (walker.position != end))
    later = world.counted(counts, played, moves, tallies, state, noise)
    if tape and walker.tape and spec.reward_model == "gaussian":  # the learner must see the noise that was taped
        sums = counts.reward_sums + played * world.mdp.rewards
        later = later.replace(reward_sums=walker.tape.with_noise(sums, since=tape))
    return later, rest, stopped | (rest.steps == 0), walker.tape
