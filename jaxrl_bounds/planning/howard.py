"""Howard's multichain policy iteration on arrays (Puterman 1994, section 9.2), with its derivative."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.numerics.derivatives import implicit
from jaxrl_bounds.numerics.indexing import chosen
from jaxrl_bounds.numerics.lanes import in_turn, when
from jaxrl_bounds.numerics.status import Status, failed, first_failure, flag
from jaxrl_bounds.planning.chains import evaluate_chain, reduce_chain

RESOLUTION = 1e-12  # values that differ by less than this share of their terms count as equal
MAX_ITERATIONS = 100_000


class Problem(NamedTuple):
    """What the solver reads."""

    transitions: Float[Array, "S A S"]
    rewards: Float[Array, "S A"]
    mask: Bool[Array, "S A"]
    max_iterations: Int[Array, ""]


class Values(NamedTuple):
    """The differentiable part of a solution."""

    gains: Float[Array, " S"]
    bias: Float[Array, " S"]  # 0 in the first state
    gaps: Float[Array, "S A"]  # exactly 0 if optimal; inf if unavailable, or if the action lowers the gain


class Choice(NamedTuple):
    """The rest of a solution."""

    policy: Int[Array, " S"]
    tolerance: Float[Array, "S A"]  # the least gap that can be told from 0
    unequal_gains: Bool[Array, ""]
    status: Int[Array, ""]


def expected(transitions: jax.Array, values: jax.Array) -> jax.Array:
    """The mean value of the next state, for every pair."""
    return (transitions.reshape(-1, values.size) @ values).reshape(transitions.shape[:-1])


class _Sweep(NamedTuple):
    values: jax.Array
    totals: jax.Array
    span: jax.Array  # of the last update
    sweeps: jax.Array


class _Round(NamedTuple):
    values: Values
    choice: Choice
    stable: jax.Array
    iterations: jax.Array


def _first_policy(transitions: jax.Array, rewards: jax.Array, max_sweeps: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A few sweeps of value iteration, each far cheaper than the evaluation of a poor policy."""

    def sweep(last: _Sweep) -> _Sweep:
        totals = rewards + expected(transitions, last.values)
        change = totals.max(-1) - last.values
        return _Sweep(last.values + 0.9 * (change - change[0]), totals, jnp.ptp(change), last.sweeps + 1)

    values = rewards.max(-1)
    first = _Sweep(values, rewards, jnp.ptp(values), jnp.int64(0))
    last = lax.while_loop(lambda now: (now.span > 0.02 * first.span) & (now.sweeps < max_sweeps), sweep, first)
    return jnp.argmax(last.totals, -1), last.sweeps


def _best_for_gain(problem: Problem, gains: jax.Array, tolerance: jax.Array) -> jax.Array:
    """The actions that lead to the highest mean gain. Rounding between equal gains is left out of the sum."""
    rise = gains - gains[:, None, None]
    weights = jnp.where(jnp.abs(rise) > tolerance, problem.transitions, 0.0)
    drift = jnp.where(problem.mask, (weights * rise).sum(-1), -jnp.inf)
    noise = tolerance * weights.sum(-1)
    return drift + noise >= (drift - noise).max(-1, keepdims=True)


def _iterate(problem: Problem) -> tuple[Values, Choice]:
    transitions, rewards, mask, max_iterations = problem
    # Remove an offset that all rewards share, which would drown their differences.
    offset = jnp.clip(0.0, jnp.where(mask, rewards, jnp.inf).min(), jnp.where(mask, rewards, -jnp.inf).max())
    rewards = jnp.where(mask, rewards - offset, -jnp.inf)
    policy, sweeps = _first_policy(transitions, rewards, jnp.minimum(4 * len(rewards), max_iterations // 2))

    def improve(last: _Round) -> _Round:
        policy = last.choice.policy
        own = chosen(rewards, policy)
        gains, bias = evaluate_chain(chosen(transitions, policy), own)
        size = jnp.abs(own).max()
        unequal = jnp.ptp(gains) > RESOLUTION * size
        allowed = when(unequal, lambda: _best_for_gain(problem, gains, RESOLUTION * size), mask)
        totals = jnp.where(allowed, rewards + expected(transitions, bias), -jnp.inf)
        gaps = totals.max(-1, keepdims=True) - totals
        tolerance = RESOLUTION * (size + jnp.abs(bias).max() + jnp.where(mask, jnp.abs(rewards), 0.0))
        gaps = jnp.where(gaps <= tolerance, 0.0, gaps)
        keep = chosen(gaps, policy) == 0
        status = flag(~jnp.isfinite(bias.sum()), Status.ILL_CONDITIONED)
        choice = Choice(jnp.where(keep, policy, jnp.argmax(totals, -1)), tolerance, unequal, status)
        return _Round(Values(gains, bias, gaps), choice, keep.all(), last.iterations + 1)

    def unfinished(now: _Round) -> jax.Array:
        return ~now.stable & (now.iterations < max_iterations) & ~failed(now.choice.status)

    by_state, by_pair, no = jnp.zeros(len(rewards)), jnp.zeros_like(rewards), jnp.bool_(False)
    first = _Round(Values(by_state, by_state, by_pair), Choice(policy, by_pair, no, jnp.int32(0)), no, sweeps)
    (gains, bias, gaps), choice, stable, _ = lax.while_loop(unfinished, improve, first)
    tied = (gaps == 0).sum() > len(rewards)
    status = first_failure(choice.status, flag(~stable, Status.ITERATION_CAP), flag(tied, Status.TIE))
    gains = jnp.where(choice.unequal_gains, gains, gains[0]) + offset
    return Values(gains, bias - bias[0], gaps), choice._replace(status=status)


def _tangent(problem: Problem, change: Problem, solution: tuple[Values, Choice]) -> Values:
    """Perturb the optimal policy's equations g = P g and g + h = r + P h (Schweitzer 1968)."""
    (gains, bias, gaps), policy = solution[0], solution[1].policy
    chain = reduce_chain(chosen(problem.transitions, policy))
    rows = chosen(change.transitions, policy)
    direct = change.rewards + expected(change.transitions, bias)
    own = chosen(direct, policy)
    d_gains = chain.limit(own) + chain.deviation(rows @ (gains - gains[0]))
    d_bias = chain.deviation(own - d_gains) - chain.limit(rows @ chain.deviation(bias))
    d_totals = direct + expected(problem.transitions, d_bias)
    d_gaps = chosen(d_totals, policy)[:, None] - d_totals
    return Values(d_gains, d_bias - d_bias[0], jnp.where((gaps > 0) & (gaps < jnp.inf), d_gaps, 0.0))


def policy_iteration(
    transitions: jax.Array,
    rewards: jax.Array,
    mask: jax.Array,
    max_iterations: jax.Array | int = MAX_ITERATIONS,
) -> tuple[Values, Choice]:
    """Solve one average-reward problem, given as valid float64 arrays. For use inside traced code.

    `max_iterations` caps sweeps and evaluations together. The values are void if the status is a failure.
    """
    problem = Problem(transitions, rewards, mask, jnp.asarray(max_iterations, jnp.int64))
    return implicit(in_turn(_iterate), _tangent)(problem)
