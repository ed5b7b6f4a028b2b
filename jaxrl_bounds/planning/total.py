"""The greatest expected total reward, by policy iteration on a model in which play can stop.

The optimality equation V = max r + P V has many solutions where some cycle pays nothing, and a policy that is greedy
for the right one may circle for ever. So wherever play can go on unpaid, a further action stops it. Policy iteration
changes an action only for a strictly better one, so it ends with a policy that collects its values.
"""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl_bounds.numerics.derivatives import implicit
from jaxrl_bounds.numerics.graphs import reachable
from jaxrl_bounds.numerics.indexing import chosen
from jaxrl_bounds.numerics.lanes import in_turn, when
from jaxrl_bounds.numerics.status import Status, failed, first_failure, flag
from jaxrl_bounds.planning.chains import reduce_chain
from jaxrl_bounds.planning.howard import (
    Choice,
    Problem,
    Values,
    direct_changes,
    expected,
    gap_changes,
    policy_iteration,
)

_MARGIN = 1e-9  # the share by which circling must beat ending, well above rounding


def _idle_pairs(problem: Problem) -> jax.Array:
    """The pairs that pay nothing, and after which that can go on for ever."""

    def prune(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        kept = carry[0] & (expected(problem.transitions, jnp.where(carry[0].any(-1), 0.0, 1.0)) == 0)
        return kept, (kept != carry[0]).any()

    return lax.while_loop(lambda carry: carry[1], prune, (problem.mask & (problem.rewards == 0), jnp.bool_(True)))[0]


def _with_stop(problem: Problem, may_stop: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Transitions, rewards and mask with one more action, which leads to one more state, and stays there."""
    states, actions = problem.mask.shape
    stop, end = jnp.arange(actions + 1) == actions, jnp.arange(states + 1) == states
    transitions = jnp.where(stop[:, None] & end, 1.0, jnp.pad(problem.transitions, (0, 1)))
    mask = jnp.where(stop, jnp.pad(may_stop, (0, 1), constant_values=True)[:, None], jnp.pad(problem.mask, (0, 1)))
    return transitions, jnp.pad(problem.rewards, (0, 1)), mask


def _solve(refine: bool, problem: Problem) -> tuple[Values, Choice]:
    idle = _idle_pairs(problem)
    transitions, rewards, mask = _with_stop(problem, idle.any(-1))
    (gains, values, gaps), choice = policy_iteration(transitions, rewards, mask, problem.max_iterations, refine=refine)

    def goes_on(policy: jax.Array) -> jax.Array:
        """Whether a policy is paid, or pays, in some closed class."""
        backwards = chosen(transitions, policy).T > 0
        ended = ~reachable(backwards, chosen(rewards, policy) != 0)
        return ~reachable(backwards, ended).all()

    def best_end() -> tuple[jax.Array, jax.Array]:
        """With rewards of both signs, a cycle can break even. Circling on it for ever gives its states' values, less
        their long-run mean. So among the actions with no gap, find the policy with the least such mean."""
        worth = -values[:, None] - _MARGIN * (jnp.abs(values)[:, None] + jnp.abs(rewards))
        _, other = policy_iteration(transitions, worth, gaps == 0, problem.max_iterations)
        return other.policy, jnp.where(failed(other.policy_status), other.policy_status, jnp.int32(Status.OK))

    both_signs = (rewards > 0).any() & (rewards < 0).any() & ~failed(choice.policy_status)
    other, status = when(both_signs, best_end, (choice.policy, jnp.int32(Status.OK)))
    policy = jnp.where(goes_on(choice.policy), other, choice.policy)[:-1]

    # A stop is played as idling, by every state that idling can lead to.
    idling = jnp.argmax(idle, -1)
    stopped = reachable(chosen(problem.transitions, idling) > 0, policy == idle.shape[1])
    gaps = gaps[:-1, :-1]
    status = first_failure(
        jnp.where(failed(choice.policy_status), choice.policy_status, status),
        flag(goes_on(other), Status.NO_TOTAL),
        flag((gaps == 0).sum() > len(gaps), Status.TIE),
    )
    return Values(gains[:-1], values[:-1], gaps), choice._replace(
        policy=jnp.where(stopped, idling, policy),
        tolerance=choice.tolerance[:-1, :-1],
        policy_status=status,
        rises=None if choice.rises is None else choice.rises[:-1, :-1],
    )


def _tangent(problem: Problem, change: Problem, solution: tuple[Values, Choice]) -> Values:
    """Sum the changes until play has ended. Any reward after that would make the total infinite, and is held at 0."""
    (gains, values, gaps), choice = solution
    chain = reduce_chain(chosen(problem.transitions, choice.policy))
    direct = direct_changes(problem, change, values, choice.rises)
    if change.discount is not None:
        direct += change.discount * expected(problem.transitions, values)
    own = chosen(direct, choice.policy)
    # The product with 0 carries a failure's NaN back to the model.
    d_values = chain.until_root(jnp.where(chain.recurrent(), 0.0, own)) + 0.0 * own
    return Values(jnp.zeros_like(gains), d_values, gap_changes(problem, direct, d_values, gaps, choice))


def total_reward(problem: Problem, refine: bool) -> tuple[Values, Choice]:
    """What `policy_iteration` gives for a discount below 1. Here the discount is 1, and only its tangent is read."""
    return implicit(in_turn(functools.partial(_solve, refine)), _tangent)(problem)
