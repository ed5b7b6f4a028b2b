"""Howard's multichain policy iteration on arrays (Puterman 1994, section 9.2), with its derivative."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.numerics.derivatives import implicit, unknown_tangent
from jaxrl_bounds.numerics.indexing import chosen, one_hot
from jaxrl_bounds.numerics.lanes import in_turn, when
from jaxrl_bounds.numerics.precision import float64_call
from jaxrl_bounds.numerics.status import Status, failed, first_failure, flag
from jaxrl_bounds.planning.chains import reduce_chain
from jaxrl_bounds.planning.evaluation import (
    RESOLUTION,
    SMALL,
    Evaluation,
    Rises,
    discounted_visits,
    evaluate_policy,
    pairwise_rises,
)

MAX_ITERATIONS = 100_000
_MOST_NOISE = 1e-5  # a gap's uncertainty may be this share of the gap, or of the rewards


class Problem(NamedTuple):
    """What the solver reads."""

    transitions: Float[Array, "S A S"]
    rewards: Float[Array, "S A"]
    mask: Bool[Array, "S A"]
    max_iterations: Int[Array, ""]
    discount: Float[Array, ""] | None

    def discounted(self, values: jax.Array) -> jax.Array:
        """Values of the next step, as they count now."""
        return values if self.discount is None else self.discount * values


class Values(NamedTuple):
    """The differentiable part of a solution."""

    gains: Float[Array, " S"]  # 0 with a discount
    bias: Float[Array, " S"]  # up to a constant; with a discount, the values
    gaps: Float[Array, "S A"]  # exactly 0 if optimal; inf if unavailable, or if the action lowers the gain


class Choice(NamedTuple):
    """The rest of a solution."""

    policy: Int[Array, " S"]
    tolerance: Float[Array, "S A"]  # each gap's uncertainty; a smaller gap counts as 0
    bias_noise: Float[Array, ""]
    unequal_gains: Bool[Array, ""]
    resolved: Bool[Array, ""]  # whether the uncertainties are negligible
    policy_status: Int[Array, ""]  # enough for a learner, which can act on an unresolved policy
    # With `refine`: each column's bias less each row's, and whether subtraction was too coarse to give that.
    rises: Float[Array, "S S"] | None = None
    refined: Bool[Array, ""] | None = None

    @property
    def status(self) -> jax.Array:
        """Whether the values can be reported."""
        return first_failure(self.policy_status, flag(~self.resolved, Status.ILL_CONDITIONED))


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


def expected(transitions: jax.Array, values: jax.Array) -> jax.Array:
    """The mean value of the next state, for every pair."""
    return (transitions.reshape(-1, values.size) @ values).reshape(transitions.shape[:-1])


def _first_policy(problem: Problem) -> tuple[jax.Array, jax.Array]:
    """A few sweeps of value iteration, each far cheaper than the evaluation of a poor policy."""
    rewards = jnp.where(problem.mask, problem.rewards, -jnp.inf)
    most = jnp.minimum(10 * len(rewards), problem.max_iterations // 2)

    def sweep(last: _Sweep) -> _Sweep:
        totals = rewards + expected(problem.transitions, problem.discounted(last.values))
        change = totals.max(-1) - last.values
        return _Sweep(last.values + 0.9 * (change - change[0]), totals, jnp.ptp(change), last.sweeps + 1)

    values = rewards.max(-1)
    first = _Sweep(values, rewards, jnp.ptp(values), jnp.int64(0))
    last = lax.while_loop(lambda now: (now.span > 0.02 * first.span) & (now.sweeps < most), sweep, first)
    return jnp.argmax(last.totals, -1), last.sweeps


def _best_for_gain(problem: Problem, policy: jax.Array, own: Evaluation) -> jax.Array:
    """The actions that lead to the highest mean gain. Rounding between equal gains is left out of the sum."""
    rise, blur = own.gains - own.gains[:, None, None], own.gain_noise + own.gain_noise[:, None, None]
    weights = jnp.where(jnp.abs(rise) > blur, problem.transitions, 0.0)
    drift = (weights * rise).sum(-1)
    noise = (weights * blur).sum(-1) + jnp.abs(chosen(drift, policy))[:, None]  # the policy's own is truly 0
    drift = jnp.where(problem.mask, drift, -jnp.inf)
    return drift + noise >= (drift - noise).max(-1, keepdims=True)


def _advantages(
    problem: Problem, policy: jax.Array, own: Evaluation, noise: jax.Array, pairwise: Rises | None = None
) -> tuple[jax.Array, jax.Array]:
    """Each pair's value less that of the policy's action, and its uncertainty, given that of the rewards."""
    transitions = problem.transitions
    bias, bias_noise = problem.discounted(own.bias), problem.discounted(own.bias_noise)
    direct, noise = problem.rewards - chosen(problem.rewards, policy)[:, None], noise + chosen(noise, policy)[:, None]

    def carefully() -> tuple[jax.Array, jax.Array]:
        """Term by term, so that a huge bias blurs only the comparisons that depend on it."""
        rises = Rises.of(bias, bias_noise) if pairwise is None else Rises(*map(problem.discounted, pairwise))
        rows, rise, blur = chosen(transitions, policy)[:, None], rises.rise[:, None], rises.noise[:, None]
        rounded = transitions + rows if pairwise is None else jnp.where(transitions == rows, 0.0, transitions + rows)
        errors = jnp.abs(transitions - rows) * blur + RESOLUTION * rounded * jnp.abs(rise)
        return direct + ((transitions - rows) * rise).sum(-1), noise + errors.sum(-1)

    if len(bias) <= SMALL or pairwise is not None:
        return carefully()
    following = expected(transitions, bias)
    advantages, tolerance = direct + following - chosen(following, policy)[:, None], noise + 2 * bias_noise.max()
    rivals = problem.mask & ~one_hot(policy, direct.shape[1])
    return when((rivals & (_MOST_NOISE * jnp.abs(advantages) < tolerance)).any(), carefully, (advantages, tolerance))


def _iterate(refine: bool, problem: Problem) -> tuple[Values, Choice]:
    rewards, mask = problem.rewards, problem.mask
    # Remove an offset that all rewards share, which would drown their differences. Its own rounding stays.
    offset = jnp.clip(0.0, jnp.where(mask, rewards, jnp.inf).min(), jnp.where(mask, rewards, -jnp.inf).max())
    problem = problem._replace(rewards=jnp.where(mask, rewards - offset, 0.0))
    noise = RESOLUTION * jnp.abs(problem.rewards) + 3e-16 * jnp.abs(offset)

    def improve(last: _Round) -> _Round:
        policy = last.choice.policy
        rows, own_rewards, own_noise = (chosen(x, policy) for x in (problem.transitions, problem.rewards, noise))
        own = evaluate_policy(rows, own_rewards, own_noise, problem.discount)
        unequal = (own.gains - own.gain_noise).max() > (own.gains + own.gain_noise).min()
        allowed = when(unequal, lambda: _best_for_gain(problem, policy, own), mask)

        def decided(pairwise: Rises | None) -> _Round:
            advantages, tolerance = _advantages(problem, policy, own, noise, pairwise)
            advantages = jnp.where(allowed, jnp.where(jnp.abs(advantages) <= tolerance, 0.0, advantages), -jnp.inf)
            keep = chosen(allowed, policy) & (advantages.max(-1) <= 0)
            scale = jnp.maximum(jnp.abs(advantages), own_noise.max() / RESOLUTION)
            choice = Choice(
                policy=jnp.where(keep, policy, jnp.argmax(advantages, -1)),
                tolerance=tolerance,
                bias_noise=own.bias_noise.max(),
                unequal_gains=unequal,
                resolved=((tolerance <= _MOST_NOISE * scale) | one_hot(policy, mask.shape[1])).all(),
                policy_status=flag(~jnp.isfinite(own.bias_noise.sum()), Status.ILL_CONDITIONED),
            )
            if refine:
                rises = pairwise or Rises.of(own.bias, own.bias_noise)
                choice = choice._replace(rises=rises.rise, refined=jnp.bool_(pairwise is not None))
            return _Round(Values(own.gains, own.bias, jnp.abs(advantages)), choice, keep.all(), last.iterations + 1)

        now = decided(None)
        if not refine:
            return now
        stuck = now.stable & ~now.choice.resolved
        return when(stuck, lambda: decided(pairwise_rises(rows, own_rewards, own_noise, problem.discount, own)), now)

    def unfinished(now: _Round) -> jax.Array:
        return ~now.stable & (now.iterations < problem.max_iterations) & ~failed(now.choice.policy_status)

    policy, sweeps = _first_policy(problem)
    by_state, by_pair, no = jnp.zeros(len(rewards)), jnp.zeros_like(rewards), jnp.bool_(False)
    extras = (jnp.zeros(2 * by_state.shape), no) if refine else (None, None)
    blank = Values(by_state, by_state, by_pair), Choice(policy, by_pair, by_state[0], no, no, jnp.int32(0), *extras)
    (gains, bias, gaps), choice, stable, _ = lax.while_loop(unfinished, improve, _Round(*blank, no, sweeps))
    tied = (gaps == 0).sum() > len(rewards)
    status = first_failure(choice.policy_status, flag(~stable, Status.ITERATION_CAP), flag(tied, Status.TIE))
    if problem.discount is None:
        gains = jnp.where(choice.unequal_gains, gains, gains[0]) + offset
    else:
        bias += offset / (1 - problem.discount)
    return Values(gains, bias, gaps), choice._replace(policy_status=status)


def direct_changes(problem: Problem, change: Problem, bias: jax.Array, rises: jax.Array | None) -> jax.Array:
    """How each pair's value changes while the bias is held. With `rises`, each row's changes must sum to 0."""
    if rises is None:
        return change.rewards + expected(change.transitions, problem.discounted(bias))
    return change.rewards + jnp.einsum("sat,st->sa", change.transitions, problem.discounted(rises))


def gap_changes(problem: Problem, direct: jax.Array, d_bias: jax.Array, gaps: jax.Array, choice: Choice) -> jax.Array:
    """The tangent of the gaps. It is NaN if they had to be refined, as subtraction would lose it too."""
    d_totals = direct + expected(problem.transitions, problem.discounted(d_bias))
    d_gaps, varies = chosen(d_totals, choice.policy)[:, None] - d_totals, (gaps > 0) & (gaps < jnp.inf)
    d_gaps = jnp.where(varies, d_gaps, 0.0)
    if choice.refined is None:
        return d_gaps
    return d_gaps + unknown_tangent(gaps, direct.sum(), choice.refined & varies, None)


def _tangent(problem: Problem, change: Problem, solution: tuple[Values, Choice]) -> Values:
    """Perturb the optimal policy's equations g = P g and g + h = r + P h (Schweitzer 1968)."""
    (gains, bias, gaps), choice, policy = *solution, solution[1].policy
    rows, d_rows = chosen(problem.transitions, policy), chosen(change.transitions, policy)
    direct = direct_changes(problem, change, bias, choice.rises)
    if problem.discount is None or change.discount is None:
        chain, own = reduce_chain(rows), chosen(direct, policy)
        d_gains = chain.limit(own) + chain.deviation(d_rows @ (gains - gains[0]))
        d_bias = chain.deviation(own - d_gains) - chain.limit(d_rows @ chain.deviation(bias))
    else:
        direct += change.discount * expected(problem.transitions, bias)
        d_gains, d_bias = jnp.zeros_like(gains), discounted_visits(rows, problem.discount) @ chosen(direct, policy)
    return Values(d_gains, d_bias, gap_changes(problem, direct, d_bias, gaps, choice))


@float64_call
@functools.partial(jax.jit, static_argnames="refine")
def policy_iteration(
    transitions: jax.Array,
    rewards: jax.Array,
    mask: jax.Array,
    max_iterations: jax.Array | int = MAX_ITERATIONS,
    discount: jax.Array | None = None,
    *,
    refine: bool = False,
) -> tuple[Values, Choice]:
    """Solve one problem, given as valid float64 arrays. It is the core of `solve`, for learners.

    `max_iterations` caps sweeps and evaluations together. The values are void if the status is a failure.

    With `refine`, gaps that a huge bias leaves unresolved are found from `pairwise_rises`. The bias itself is no more
    precise for that, so it suits callers that read only the gains, the gaps and `Choice.rises`.
    """
    problem = Problem(transitions, rewards, mask, jnp.asarray(max_iterations, jnp.int64), discount)
    return implicit(in_turn(functools.partial(_iterate, refine)), _tangent)(problem)
