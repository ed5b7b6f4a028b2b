"""Average-reward planning."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jaxrl_bounds.mdp.model import MDP
from jaxrl_bounds.numerics.derivatives import with_slope
from jaxrl_bounds.planning.howard import MAX_ITERATIONS, policy_iteration
from jaxrl_bounds.planning.refining import evaluate_refining


class Solution(struct.PyTreeNode):
    """An optimal policy for the long-run mean reward."""

    gain: Float[Array, "*batch"]  # from the start law
    state_gains: Float[Array, "*batch S"]
    bias: Float[Array, "*batch S"]  # 0 in the first state
    policy: Int[Array, "*batch S"]
    gaps: Float[Array, "*batch S A"]  # exactly 0 if optimal; inf if unavailable, or if the gain would fall
    bias_span: Float[Array, "*batch"]
    least_gap: Float[Array, "*batch"]  # the least positive gap; inf if there is none
    status: Int[Array, "*batch"]


def _solve(refine: bool, mdp: MDP, max_iterations: jax.Array) -> Solution:
    (gains, bias, gaps), choice = policy_iteration(
        mdp.transitions, mdp.rewards, mdp.mask, max_iterations, refine=refine
    )
    return Solution(
        gain=gains[0] + mdp.start @ (gains - gains[0]),
        state_gains=gains,
        bias=bias - bias[0] if choice.rises is None else with_slope(choice.rises[0], bias - bias[0]),
        policy=choice.policy,
        gaps=gaps,
        bias_span=jnp.ptp(bias),
        least_gap=jnp.where(gaps > 0, gaps, jnp.inf).min(),
        status=choice.status,
    )


def solve(mdp: MDP, *, max_iterations: int = MAX_ITERATIONS, throw: bool = True) -> Solution:
    """Solve g + h(x) = max_a r(x, a) + p(.|x, a).h, or its multichain form, for a model or a batch.

    Args:
        mdp: any model; it may be periodic or multichain.
        max_iterations: a cap on sweeps and policy evaluations together.
        throw: raise on failure. Otherwise, and under a trace, a failure gives its status and NaN.

    >>> swap = MDP.from_arrays([[[0.0, 1.0]], [[1.0, 0.0]]], [[0.0], [1.0]])
    >>> float(solve(swap).gain)
    0.5

    Reference: Puterman, Markov Decision Processes (1994), chapter 9.
    """
    return evaluate_refining(_solve, mdp, max_iterations, throw=throw)
