"""Discounted planning."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from jaxrl_bounds.mdp.model import MDP
from jaxrl_bounds.numerics.lanes import when
from jaxrl_bounds.numerics.precision import is_traced
from jaxrl_bounds.numerics.status import InputError, Status, first_failure, flag
from jaxrl_bounds.planning.howard import MAX_ITERATIONS, Problem, policy_iteration
from jaxrl_bounds.planning.refining import evaluate_refining
from jaxrl_bounds.planning.total import total_reward


class DiscountedSolution(struct.PyTreeNode):
    """An optimal policy for the discounted sum of rewards, or for their total."""

    value: Float[Array, "*batch"]  # from the start law
    values: Float[Array, "*batch S"]
    policy: Int[Array, "*batch S"]
    gaps: Float[Array, "*batch S A"]  # V - Q; inf if unavailable
    status: Int[Array, "*batch"]


def checked_discount(discount: Any) -> Any:
    """One discount, in [0, 1) unless it is traced."""
    if np.ndim(discount):
        raise InputError("the discount must be one number: use vmap for several")
    if is_traced(discount):
        return discount
    if discount == 1:
        raise InputError("a discount of 1 has no finite values in general, so only planning takes it: give one below 1")
    if np.asarray(discount).dtype.kind not in "iuf" or not 0 <= discount < 1:
        raise InputError(f"the discount must be at least 0 and below 1, not {discount}")
    return float(discount)


def safe_discount(discount: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The same check in traced code: a discount that can be used, and a status."""
    valid = (discount >= 0) & (discount < 1)
    return jnp.where(valid, discount, 0.0).astype(jnp.float64), flag(~valid, Status.INVALID_ARGUMENT)


def _discounted(refine: bool, mdp: MDP, discount: jax.Array, max_iterations: jax.Array) -> DiscountedSolution:
    discount, status = safe_discount(discount)
    (_, values, gaps), choice = policy_iteration(
        mdp.transitions, mdp.rewards, mdp.mask, max_iterations, discount, refine=refine
    )
    return DiscountedSolution(mdp.start @ values, values, choice.policy, gaps, first_failure(status, choice.status))


def _total(refine: bool, mdp: MDP, discount: jax.Array, max_iterations: jax.Array) -> DiscountedSolution:
    problem = Problem(mdp.transitions, mdp.rewards, mdp.mask, max_iterations, discount)
    (_, values, gaps), choice = total_reward(problem, refine)
    return DiscountedSolution(mdp.start @ values, values, choice.policy, gaps, choice.status)


def _either(refine: bool, mdp: MDP, discount: jax.Array, max_iterations: jax.Array) -> DiscountedSolution:
    """For a traced discount. Under `vmap` the total is sought only if some lane needs it, and harms no other."""
    whole = discount == 1
    paid = dataclasses.replace(mdp, rewards=jnp.where(whole, mdp.rewards, 0.0))
    discounted = _discounted(refine, mdp, jnp.where(whole, 0.0, discount), max_iterations)
    return when(whole, lambda: _total(refine, paid, jnp.asarray(discount, jnp.float64), max_iterations), discounted)


def solve_discounted(
    mdp: MDP, discount: float, *, max_iterations: int = MAX_ITERATIONS, throw: bool = True
) -> DiscountedSolution:
    """Solve V(x) = max_a r(x, a) + discount p(.|x, a).V exactly, for a model or a batch.

    A discount of 1 gives the greatest expected total reward, with a policy that achieves it from every state. That
    policy reaches a terminal state, or others in which it is paid nothing for ever. If from some state the best play
    goes on earning or losing, the status is `NO_TOTAL`. An action with a gap of 0 need not be optimal for the total,
    since it may only put the reward off.

    Args:
        mdp: any model.
        discount: from 0 to 1.
        max_iterations, throw: as in `solve`.

    >>> steady = MDP.from_arrays([[[1.0]]], [[1.0]])
    >>> solve_discounted(steady, 0.75).values
    array([4.])
    >>> ending = MDP.from_arrays([[[0.5, 0.5]], [[0.0, 1.0]]], [1.0, 0.0])
    >>> solve_discounted(ending, 1.0).values
    array([2., 0.])
    """
    if not np.ndim(discount) and not is_traced(discount):
        if np.asarray(discount).dtype.kind not in "iuf" or not 0 <= discount <= 1:
            raise InputError(f"the discount must be from 0 to 1, not {discount}")
        if discount == 1:
            return evaluate_refining(_total, mdp, 1.0, max_iterations, throw=throw)
    core = _either if is_traced(discount) else _discounted
    return evaluate_refining(core, mdp, checked_discount(discount), max_iterations, throw=throw)
