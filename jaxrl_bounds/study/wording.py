"""Results as text and as JSON."""

import dataclasses
import json
import math
from typing import Any

import jax
import numpy as np


def users_range(reward_range: Any, costs: bool) -> list[float] | None:
    """The range as the user would state it, or None if it is not known."""
    return None if np.isnan(reward_range[0]) else sorted(float(0 - end if costs else end) for end in reward_range)


def describe_rewards(reward_model: str, reward_range: Any, variance: float, costs: bool) -> str:
    """The reward model and its range, on both of which K depends."""
    word, ends = "costs" if costs else "rewards", users_range(reward_range, costs)
    if reward_model == "gaussian":
        return f"Gaussian {word} of variance {variance:.10g}, with unbounded means"
    kind = {"bernoulli": "Bernoulli", "finite": "finite-support", "known": "known"}[reward_model]
    return f"{kind} {word}" + (f" in [{ends[0]:.10g}, {ends[1]:.10g}]" if ends else " with no stated range")


def describe_structure(structure: Any) -> str:
    """A structure's kinds and settings, with large arrays as their shapes. Empty for no structure."""

    def shown(value: Any) -> str:
        if isinstance(value, str) or callable(value):
            return value if isinstance(value, str) else getattr(value, "__name__", "a module")
        arrays = [np.asarray(leaf) for leaf in jax.tree.leaves(value)]
        if any(array.dtype.kind not in "biuf" for array in arrays):
            return repr(value)
        if sum(array.size for array in arrays) > 12:
            return f"({counted(sum(array.size for array in arrays), 'number')})"
        return " ".join(f"{number:.7g}" for array in arrays for number in array.flat)

    def one(part: Any) -> str:
        fields = ((field.name, getattr(part, field.name)) for field in dataclasses.fields(part) if field.repr)
        texts = ((name, shown(value) if jax.tree.leaves(value) else "") for name, value in fields)
        return f"{type(part).__name__}({', '.join(f'{name}={text}' for name, text in texts if text)})"

    return "" if structure is None else " & ".join(map(one, structure.members()))


def counted(number: int, noun: str) -> str:
    """As in "1 state" and "1,000 seeds"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def printable(text: str, keep: str = "") -> str:
    """Control characters, which would steer a terminal, as escapes."""
    return "".join(c if c.isprintable() or c in keep else repr(c)[1:-1] for c in text)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: Any) -> str:
    """Strict JSON, in which NaN and infinities are null."""
    return json.dumps(_plain(value), indent=2, allow_nan=False)
