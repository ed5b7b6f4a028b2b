"""The confusing models of a bound, one at a time."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxrl_bounds.bounds import lower_bound
from jaxrl_bounds.bounds.decoupled import decoupled_bound
from jaxrl_bounds.bounds.information import pair_information
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.calls import bare, evaluate
from jaxrl_bounds.numerics.arguments import whole_number
from jaxrl_bounds.numerics.lifts import Rows
from jaxrl_bounds.numerics.status import InputError, Status, raise_on_failure
from jaxrl_bounds.planning.present import solve_for_regret
from jaxrl_bounds.structures import Structure, Unstructured

_LEAST_WEIGHT = 1e-6  # as a share of K. The solver leaves about this much on a model that does not bind


class _Lifted(struct.PyTreeNode):
    """For each pair, the cheapest laws that make it optimal if the others stay as they are."""

    laws: dict[str, jax.Array]
    weights: jax.Array
    status: jax.Array


def _lifted(mdp: MDP) -> _Lifted:
    mdp, values, choice, status = solve_for_regret(mdp)
    bound, bias = (
        decoupled_bound(mdp, values, choice, status),
        jnp.where(mdp.mask.any(-1), values.bias, values.bias.min()),
    )
    found = pair_information(mdp, bias, values.gaps, choice.tolerance)[1]
    laws = {"transitions": Rows.of(mdp.transitions, bias).tilted(found.price, found.transition_lift)}
    if mdp.reward_probabilities is not None and mdp.reward_values is not None:
        rows = Rows.of(mdp.reward_probabilities, mdp.reward_values)
        laws["reward_probabilities"] = rows.tilted(found.price, found.reward_lift)
    else:
        laws["rewards"] = mdp.rewards + found.reward_lift
    return _Lifted(laws, jnp.where(found.critical, bound.rates * bound.gaps, 0.0), bound.status)


def _ranked(weights: np.ndarray, rank: int) -> int:
    binding = int((weights > _LEAST_WEIGHT * weights.sum()).sum())
    if not binding:
        raise InputError("K is 0, so no model is confusing: give the second model yourself")
    return np.argsort(-weights, axis=None, kind="stable")[whole_number("the rank", rank, 0, binding - 1)]


def confusing_model(mdp: MDP, structure: Structure | None = None, rank: int = 0) -> MDP:
    """One of the models that set `lower_bound(mdp, structure)`, from rank 0 for the greatest weight in K.

    It agrees with `mdp` wherever the optimal policy goes, and has another policy that is only just better.
    """
    if bare(mdp).batch_shape:
        raise InputError("confusing_model takes one model: loop over mdp.instance(i) for a batch")
    mdp.validate()
    if structure is None and (lifted := evaluate(_lifted, mdp, throw=False)).status != Status.UNVISITED_STATES:
        raise_on_failure(lifted.status)
        pair = np.unravel_index(_ranked(np.asarray(lifted.weights), rank), mdp.mask.shape)
        changed = {name: np.array(getattr(mdp, name), np.float64) for name in lifted.laws}
        for name, laws in changed.items():
            laws[pair] = lifted.laws[name][pair]
        return mdp.replace(**changed)
    bound = lower_bound(mdp, Unstructured() if structure is None else structure)
    assert bound.confusing is not None
    return bound.confusing.instance(_ranked(np.asarray(bound.weights), rank))
