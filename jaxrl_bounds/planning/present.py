"""Planning on the states that a run can reach, which is what a learner is measured against."""

import jax
import jax.numpy as jnp

from jaxrl_bounds.mdp.model import MDP
from jaxrl_bounds.mdp.reach import present_states, without_absent
from jaxrl_bounds.mdp.rewards import range_status, reward_scale
from jaxrl_bounds.mdp.terminal import terminal_states
from jaxrl_bounds.numerics.status import Status, first_failure, flag
from jaxrl_bounds.planning.howard import MAX_ITERATIONS, Choice, Values, policy_iteration

_MOST_BLUR = 1e-5


def solve_present(
    mdp: MDP, max_iterations: jax.Array | int = MAX_ITERATIONS, discount: jax.Array | float | None = None
) -> tuple[Values, Choice]:
    """`policy_iteration` for a model that leaves its absent states no action.

    Each is solved as a copy of a present state, so it adds no value to the bias. Its gaps are inf.
    """
    present = mdp.mask.any(-1)
    copied = jnp.where(present, jnp.arange(mdp.states), jnp.argmax(present))
    arrays = mdp.transitions[copied], mdp.rewards[copied], mdp.mask[copied]
    values, choice = policy_iteration(*arrays, max_iterations, discount)
    values = values._replace(gaps=jnp.where(present[:, None], values.gaps, jnp.inf))
    return values, choice._replace(policy=jnp.where(present, choice.policy, 0))


def solve_for_regret(
    mdp: MDP, max_iterations: jax.Array | int = MAX_ITERATIONS
) -> tuple[MDP, Values, Choice, jax.Array]:
    """The model without its absent states, its solution, and a status that says whether regret is defined."""
    present = present_states(mdp)
    # A start that no action leaves or matters in is a slip, not a model of one state.
    leads = mdp.rewards - jnp.where(mdp.mask, mdp.rewards, -jnp.inf).max(-1, keepdims=True)
    stuck = (terminal_states(mdp.transitions, leads, mdp.mask) | ~present).all() & ~present.all()
    mdp = without_absent(mdp, present | stuck)
    values, choice = solve_present(mdp, max_iterations)
    unequal = flag(choice.unequal_gains, Status.UNEQUAL_GAINS)
    # Rewards far from 0 are rounded by more than their differences can bear, and gaps would pass for ties.
    scale = reward_scale(mdp) + jnp.ptp(values.bias)
    blurred = (scale > 0) & (jnp.where(mdp.mask, choice.tolerance, 0.0).max() > _MOST_BLUR * scale)
    status = first_failure(choice.status, unequal, range_status(mdp), flag(blurred, Status.ILL_CONDITIONED))
    return mdp, values, choice, first_failure(status, flag(stuck, Status.TERMINAL_START))
