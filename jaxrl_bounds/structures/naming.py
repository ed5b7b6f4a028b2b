"""Words for the parts of a model, in fields and in messages."""

import decimal
from typing import Any, Literal, get_args

import numpy as np

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.numerics.status import InputError

Part = Literal["both", "rewards", "transitions"]
Axis = Literal["states", "actions"]


def check_choice(structure: Any, field: str, choices: Any) -> None:
    """Raise unless a field holds one of a `Literal`'s values."""
    if (value := getattr(structure, field)) not in get_args(choices):
        allowed = " or ".join(map(repr, get_args(choices)))
        raise InputError(f"{type(structure).__name__}: {field} must be {allowed}, not {value!r}")


def check_shape(structure: Any, field: str, shape: tuple[int, ...]) -> None:
    """Raise unless a field has this shape."""
    if (found := np.shape(getattr(structure, field))) != shape:
        wanted = f"have the shape {shape} for this model, not {found}" if shape else "be one number"
        raise InputError(f"{type(structure).__name__}: {field} must {wanted}")


def listed_pairs(mdp: MDP, numbers: Any) -> str:
    """Pairs by their labels, from their numbers."""
    places = (divmod(int(number), mdp.actions) for number in np.ravel(numbers))
    return " and ".join(f"(state {mdp.state_labels[s]}, action {mdp.action_labels[a]})" for s, a in places)


def rounded_up(value: Any) -> str:
    """A least constant to seven digits, so that it still fits when it is typed back."""
    digits = decimal.Context(prec=7, rounding=decimal.ROUND_CEILING).create_decimal(f"{float(value):.12g}")
    return f"{float(digits):.7g}"
