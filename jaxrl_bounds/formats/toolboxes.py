"""Models as QuantEcon and pymdptoolbox hold them in memory, dense or sparse."""

from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np

from jaxrl_bounds.formats.layouts import from_layout, from_pairs
from jaxrl_bounds.formats.named_arrays import real
from jaxrl_bounds.formats.options import KEYS, Options, check_entries
from jaxrl_bounds.mdp import MDP, Description
from jaxrl_bounds.numerics.status import InputError


def _is_list(value: object) -> TypeGuard[Sequence[Any]]:
    is_cells = isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
    return is_cells or isinstance(value, list | tuple)


def _dense(name: str, value: Any) -> np.ndarray:
    """An array, from anything like one, from a sparse matrix, or from a list of sparse matrices."""
    if hasattr(value, "toarray"):
        check_entries(name, value.shape)
        value = value.toarray()
    elif _is_list(value):
        if shapes := {part.shape for part in value if hasattr(part, "toarray")}:
            check_entries(name, (len(value), *max(shapes, key=np.prod)))
        value = [part.toarray() if hasattr(part, "toarray") else part for part in value]
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"the parts of {name} differ in size") from None
    return real(name, array)


def _options(source: str, options: dict[str, Any]) -> Options:
    chosen = Options(**options)
    chosen.refuse(source, "outcome", *KEYS)
    return chosen


def from_quantecon(
    rewards: Any, transitions: Any = None, *, s_indices: Any = None, a_indices: Any = None, **options: Any
) -> MDP:
    """The model of a `DiscreteDP`, or of its arrays R and Q, in that order. Its discount is not part of a model.

    Args:
        rewards: a `DiscreteDP`; or R as (S, A), where -inf marks an unavailable action; or R as (pairs,).
        transitions: Q as (S, A, S), or as (pairs, S), which may be sparse.
        s_indices, a_indices: the state and the action of each pair.
        options: those of `load` that are not about files.

    >>> from_quantecon([1, 0, 0.5], [[0, 1], [1, 0], [1, 0]], s_indices=[0, 0, 1], a_indices=[0, 1, 1]).mask.tolist()
    [[True, True], [False, True]]
    """
    chosen = _options("QuantEcon's arrays", options)
    chosen.refuse("QuantEcon's arrays", "layout")
    given = {"transitions": transitions, "rewards": rewards, "s_indices": s_indices, "a_indices": a_indices}
    if transitions is None:
        if not hasattr(rewards, "Q"):
            raise InputError("give a DiscreteDP, or both its rewards R and its transitions Q")
        given = {"transitions": rewards.Q, "rewards": rewards.R}
        if len(rewards.Q.shape) == 2:
            given |= {"s_indices": rewards.s_indices, "a_indices": rewards.a_indices}
    arrays = {name: _dense(name, value) for name, value in given.items() if value is not None or name == "rewards"}
    if len(arrays) > 2:
        return from_pairs(arrays, Description(), chosen)
    return from_layout(arrays, "sas", Description(), chosen)


def _is_by_action(rewards: object, shape: tuple[int, ...], transitions: tuple[int, ...], layout: str | None) -> bool:
    """Whether the rewards are a vector for each action. As a matrix they would have a row for each state."""
    if (layout or "ass").lower() != "ass" or len(transitions) != 3 or shape != transitions[:2]:
        return False
    if not (_is_list(rewards) and all(hasattr(part, "shape") for part in rewards)):
        return False
    if shape[0] == shape[1] > 1 and not isinstance(rewards, tuple):
        raise InputError(
            "with as many states as actions, a list of reward vectors could have one for each of either: "
            "pass one (S, A) array, or a tuple with a vector for each action, as a solver's R is"
        )
    return True


def from_mdptoolbox(transitions: Any, rewards: Any, **options: Any) -> MDP:
    """The model of pymdptoolbox's P and R.

    Args:
        transitions: (A, S, S), or a list of A matrices, which may be sparse.
        rewards: (S,), (S, A), or one for each transition in either form of `transitions`. A tuple of vectors has one
            for each action, as a solver's `R` does.
        options: those of `load` that are not about files. With layout="ssa", the arrays are MATLAB's.

    >>> from_mdptoolbox([np.eye(2), np.eye(2)[::-1], np.eye(2)], [0.0, 1.0]).actions
    3
    """
    chosen = _options("pymdptoolbox's arrays", options)
    arrays = {"transitions": _dense("transitions", transitions), "rewards": _dense("rewards", rewards)}
    if _is_by_action(rewards, arrays["rewards"].shape, arrays["transitions"].shape, chosen.layout):
        arrays["rewards"] = arrays["rewards"].T
    return from_layout(arrays, chosen.layout or "ass", Description(), chosen)
