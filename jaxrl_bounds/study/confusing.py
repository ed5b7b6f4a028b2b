"""The confusing models of a bound, one at a time."""

import numpy as np

from jaxrl_bounds.bounds import lower_bound
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.calls import bare
from jaxrl_bounds.numerics.arguments import whole_number
from jaxrl_bounds.numerics.status import InputError
from jaxrl_bounds.structures import Structure
from jaxrl_bounds.study.explanation import model_of

_LEAST_WEIGHT = 1e-6  # as a share of K. The solver leaves about this much on a model that does not bind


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
    bound = lower_bound(mdp, structure)
    return model_of(bound, _ranked(np.asarray(bound.weights), rank))
