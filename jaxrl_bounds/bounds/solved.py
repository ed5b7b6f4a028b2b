"""What every method for K starts from: a model's solution, and the closed form."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax

from jaxrl_bounds.bounds.confusing import ConfusingModels
from jaxrl_bounds.bounds.decoupled import decoupled_bound, headroom
from jaxrl_bounds.bounds.flow.network import Layout
from jaxrl_bounds.bounds.flow.tours import Tour
from jaxrl_bounds.bounds.result import Bound, Limits
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.numerics.status import failed
from jaxrl_bounds.planning.present import solve_for_regret
from jaxrl_bounds.structures import Structure, Unstructured


class Solved(struct.PyTreeNode):
    """A model's solution, with the closed form whether or not it applies."""

    closed: Bound
    prices: jax.Array
    present: jax.Array
    bias: jax.Array
    noise: jax.Array
    policy: jax.Array
    headroom: jax.Array
    status: jax.Array  # of planning


def solve_closed(whole: MDP, limits: Limits) -> Solved:
    """Solve one model."""
    mdp, values, choice, status = solve_for_regret(whole, limits.planning)
    room = jnp.broadcast_to(headroom(*lax.stop_gradient((mdp, values.bias)), choice), mdp.mask.shape)
    closed, prices = decoupled_bound(mdp, values, choice, status)
    return Solved(closed, prices, mdp.mask.any(-1), values.bias, choice.tolerance, choice.policy, room, status)


def closed_bound(mdp: MDP, limits: Limits) -> Bound:
    """The closed form alone."""
    return solve_closed(mdp, limits).closed


def compact_models(
    mdp: MDP, structure: Structure, solved: Solved, layout: Layout, tours: Tour, divergences: jax.Array
) -> ConfusingModels:
    """Tours, with all that is needed to write out their models."""
    return ConfusingModels(mdp, structure, solved.bias, layout, tours, divergences)


def explained(mdp: MDP, solved: Solved) -> Bound:
    """The closed form of one model, with the model that changes each pair alone."""
    bound = solved.closed
    if failed(status := solved.status) or failed(status := bound.status):
        void = jax.tree.map(lambda x: x * np.nan if x.dtype.kind == "f" else x & False, bound)
        return void.replace(status=status)
    rates, critical = bound.rates.reshape(-1, 1), bound.rates > 0
    prices = solved.prices.reshape(-1, 1) * (1 + 1e-8)  # its search may stop just short
    tours, layout = (
        Tour((rates >= 0).cumsum(0) - 1, 0 * rates, prices),
        Layout(0 * solved.policy, solved.present, critical),
    )
    models = compact_models(mdp, Unstructured(), solved, layout, tours, (rates > 0) / (rates + (rates == 0)))
    return bound.replace(confusing=models, weights=(bound.rates * np.where(critical, bound.gaps, 0.0)).ravel())
