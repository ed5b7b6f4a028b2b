"""Structures as the command line names them. Each is built for a model, from numbers and text."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxrl_bounds import structures
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.numerics.status import InputError
from jaxrl_bounds.structures import Structure


def _array(text: str) -> Any:
    """The numbers of a .npy file, or of a list with commas between points and spaces between coordinates."""
    if not text:
        return None
    try:
        if text.lower().endswith(".npy"):
            return np.lib.format.open_memmap(text, "r").astype(np.float64, casting="same_kind", subok=False)
        points = np.array([point.split() for point in text.split(",")], np.float64)
    except (ValueError, TypeError, OSError, EOFError) as error:
        raise InputError(f"expected numbers such as 0,0.5,1 or a .npy file of them, not {text!r} ({error})") from None
    return points[:, 0] if points.shape[1] == 1 else points


def _points(name: str, coordinates: str, distances: str) -> Any:
    if coordinates and distances:
        raise InputError(f"give {name}s or {name}_distances, not both")
    return structures.Distances(_array(distances)) if distances else _array(coordinates)


def _lipschitz(
    _mdp: MDP,
    states: str = "",
    actions: str = "",
    state_distances: str = "",
    action_distances: str = "",
    state_constant: float = 1.0,
    action_constant: float = 1.0,
    state_exponent: float = 1.0,
    action_exponent: float = 1.0,
    on: Any = "both",
    tightest: bool = False,
) -> Structure:
    """Nearby pairs are alike. With tightest=true, the constants are the least that fit."""
    points = _points("state", states, state_distances), _points("action", actions, action_distances)
    structure = structures.Lipschitz(*points, state_constant, action_constant, state_exponent, action_exponent, on)
    return structure.tightest(_mdp) if tightest else structure


def _smooth(
    _mdp: MDP, bound: float = 1.0, along: Any = "actions", on: Any = "rewards", coordinates: str = ""
) -> Structure:
    """Second differences are bounded."""
    return structures.Smooth(bound, along=along, on=on, coordinates=_array(coordinates))


def _concave(_mdp: MDP, along: Any = "actions", on: Any = "rewards", coordinates: str = "") -> Structure:
    """Each line of pairs is concave."""
    return structures.Concave(along=along, on=on, coordinates=_array(coordinates))


def _convex(_mdp: MDP, along: Any = "actions", on: Any = "rewards", coordinates: str = "") -> Structure:
    """Each line of pairs is convex."""
    return structures.Convex(along=along, on=on, coordinates=_array(coordinates))


def _monotone(_mdp: MDP, direction: Any = "increasing", along: Any = "actions", on: Any = "rewards") -> Structure:
    """Each line of pairs is increasing, or decreasing."""
    return structures.Monotone(direction, along=along, on=on)


def _unimodal(_mdp: MDP, along: Any = "actions", on: Any = "rewards") -> Structure:
    """Each line of pairs rises to a peak and then falls."""
    return structures.Unimodal(along=along, on=on)


def _unstructured(_mdp: MDP) -> Structure:
    """Every model."""
    return structures.Unstructured()


def _known_support(_mdp: MDP) -> Structure:
    """The learner knows which transitions are possible."""
    return structures.KnownSupport(_mdp.transitions > 0)


def _known_transitions(_mdp: MDP) -> Structure:
    """The learner knows the transitions."""
    return structures.KnownTransitions(_mdp.transitions)


def _known_rewards(_mdp: MDP) -> Structure:
    """The learner knows the mean rewards."""
    return structures.KnownRewards(_mdp.rewards)


def _features(mdp: MDP, text: str) -> np.ndarray:
    if (features := _array(text)) is None:
        raise InputError("give the features, as in features=FILE.npy")
    by_pair = features.ndim in (1, 2) and len(features) == mdp.mask.size
    return features.reshape(*mdp.mask.shape, -1) if by_pair else features


def _linear(_mdp: MDP, features: str = "", on: Any = "both") -> Structure:
    """The model is linear in the features."""
    return structures.Linear(_features(_mdp, features), on)


def _linear_q(_mdp: MDP, features: str = "", restarts: int = 1) -> Structure:
    """The optimal Q-function is linear in the features."""
    return structures.QFunction.linear(_features(_mdp, features), restarts=restarts)


_BUILDERS = (
    _concave,
    _convex,
    _known_rewards,
    _known_support,
    _known_transitions,
    _linear,
    _linear_q,
    _lipschitz,
    _monotone,
    _smooth,
    _unimodal,
    _unstructured,
)
STRUCTURES: dict[str, Callable[..., Structure]] = {build.__name__[1:].replace("_", "-"): build for build in _BUILDERS}
