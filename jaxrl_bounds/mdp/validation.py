"""What makes a model valid: one list of rules, read as a message on the host and as a status in a trace."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_bounds.mdp.terminal import terminal_states
from jaxrl_bounds.numerics.status import InputError

if TYPE_CHECKING:
    from jaxrl_bounds.mdp.model import MDP

REWARD_MODELS = ("bernoulli", "gaussian", "finite", "known")
MAX_STATES = 2_000
MAX_ACTIONS = 10_000
MAX_ENTRIES = 2**25  # S * A * S of one model
MAX_REWARD_VALUES = 64
MAX_REWARD = 1e50


class Rule(NamedTuple):
    """Where a rule is broken, as (*batch), (*batch, S) or (*batch, S, A), and how to say so for one index."""

    broken: Any
    message: Callable[[tuple[int, ...]], str]


def check_size(states: int, actions: int) -> None:
    """Refuse sizes past the limits, before anything is allocated."""
    if states < 1 or actions < 1:
        raise InputError("a model needs at least one state and one action")
    if states > MAX_STATES or actions > MAX_ACTIONS or states * states * actions > MAX_ENTRIES:
        raise InputError(
            f"a model of {states:,} states and {actions:,} actions is past the limit of {MAX_STATES:,} states, "
            f"{MAX_ACTIONS:,} actions and {MAX_ENTRIES:,} transition entries (states x actions x states)"
        )


def check_shapes(mdp: "MDP") -> None:
    """Raise unless the fields' shapes fit each other."""
    if mdp.reward_model not in REWARD_MODELS:
        raise InputError(f"unknown reward model {mdp.reward_model!r}: choose from {', '.join(REWARD_MODELS)}")
    if (mdp.reward_model == "finite") != (mdp.reward_values is not None):
        raise InputError('reward_values and reward_probabilities go with reward_model="finite", and only with it')
    pairs, batch = mdp.mask.shape, mdp.batch_shape
    expected = {
        "transitions": (*pairs, mdp.states),
        "rewards": pairs,
        "start": pairs[:-1],
        "reward_range": (*batch, 2),
        "reward_variance": batch,
    }
    if mdp.reward_values is not None:
        support = np.shape(mdp.reward_values)[-1:]
        expected |= {"reward_values": (*batch, *support), "reward_probabilities": (*pairs, *support)}
    for name, shape in expected.items():
        if np.shape(getattr(mdp, name)) != shape:
            raise InputError(f"{name} has shape {np.shape(getattr(mdp, name))}, where the model needs {shape}")


def check_labels(mdp: "MDP") -> None:
    """Raise unless each state and action has a label of its own that a results file can store."""
    for axis, labels, count in ("state", mdp.state_labels, mdp.states), ("action", mdp.action_labels, mdp.actions):
        if len(labels) != count or len(set(labels)) != count:
            raise InputError(f"the {count} {axis}s need {count} different labels")
        for label in labels:
            if not isinstance(label, str) or re.search("[\0\ud800-\udfff]", label):
                raise InputError(f"the {axis} label {label!r} is not text, or holds a null or invalid character")


def row_sums(xp: Any, rows: Any) -> Any:
    """Sums along the last axis, as the faster matrix product."""
    return (rows.reshape(-1, rows.shape[-1]) @ xp.ones(rows.shape[-1])).reshape(rows.shape[:-1])


def _law_rules(xp: Any, name: str, rows: Any, needed: Any, advice: str = "") -> Iterator[Rule]:
    if xp is np:  # in a trace, `prepared` has already turned negative numbers into NaN
        yield Rule(needed & (rows < 0).any(-1), lambda i: f"{name} include the negative number {rows[i].min():g}")
    sums = row_sums(xp, rows)
    yield Rule(needed & ~xp.isfinite(sums), lambda i: f"{name} are not all finite")
    # Enough for float32, and for six decimals.
    tolerance = 1e-6 + 5e-7 * rows.shape[-1]
    yield Rule(
        needed & (abs(sums - 1) > tolerance),
        lambda i: f"{name} sum to {sums[i]:.7g}, not 1{advice if sums[i] else ''}",  # zeros cannot be rescaled
    )


def _rules(xp: Any, mdp: "MDP") -> Iterator[Rule]:
    mask, rewards, variance = mdp.mask, mdp.rewards, mdp.reward_variance
    low, high = mdp.reward_range[..., 0], mdp.reward_range[..., 1]
    sign, word = (-1, "cost") if mdp.description.costs else (1, "reward")

    def shown_range(i: tuple[int, ...]) -> str:
        first, last = sorted(sign * mdp.reward_range[i[: low.ndim]] + 0.0)
        return f"[{first:g}, {last:g}]"

    def outside(i: tuple[int, ...]) -> str:
        if terminal_states(mdp.transitions, rewards, mask)[i[:-1]]:
            return f"this state is terminal and pays 0, which the range {shown_range(i)} must include"
        return f"the mean {word} {sign * rewards[i] + 0.0:g} lies outside the range {shown_range(i)}"

    yield Rule(~mask.any(-1), lambda i: "no action is available: MDP.from_arrays makes such a state terminal")
    advice = ": correct them, or rescale with normalise=True (--normalise; in a study file, normalise = true)"
    yield from _law_rules(xp, "the transition probabilities", mdp.transitions, mask, advice)
    yield from _law_rules(xp, "the start probabilities", mdp.start, True)
    if mdp.reward_values is not None:
        yield from _law_rules(xp, f"the {word} probabilities", mdp.reward_probabilities, mask)
    yield Rule(
        mask & ~(abs(rewards) <= MAX_REWARD),
        lambda i: f"the {word} is {sign * rewards[i]:g}, but must be finite and within {MAX_REWARD:g} of zero",
    )
    yield Rule(
        ~(xp.isnan(low) & xp.isnan(high)) & ~((low <= high) & (high - low <= 2 * MAX_REWARD)),
        lambda i: f"the {word} range must be two finite numbers, the lower one first",
    )
    yield Rule(
        ~((variance > 0) & (variance <= MAX_REWARD**2)),
        lambda i: f"the reward variance is {variance[i]:g}, but must be positive and finite",
    )
    if mdp.reward_model in ("bernoulli", "finite"):
        rounding = 1e-12 * (abs(low) + abs(high))
        floor, ceiling = (low - rounding)[..., None, None], (high + rounding)[..., None, None]
        yield Rule(mask & ((rewards < floor) | (rewards > ceiling)), outside)
    if mdp.reward_values is not None:
        yield Rule(
            (mdp.reward_values.min(-1) != low) | (mdp.reward_values.max(-1) != high),
            lambda i: f"the least and greatest {word} values must be the ends of the range {shown_range(i)}",
        )


def check_values(mdp: "MDP") -> None:
    """Raise for the first broken rule, naming its instance, state and action."""
    mdp = jax.tree.map(np.asarray, mdp)
    with np.errstate(invalid="ignore", over="ignore"):
        for broken, message in _rules(np, mdp):
            if broken.any():
                index = tuple(int(i) for i in np.unravel_index(broken.argmax(), broken.shape))
                raise InputError(place(mdp, index) + message(index))


def place(mdp: "MDP", index: tuple[int, ...]) -> str:
    """The start of a message about an instance, a state or a pair."""
    depth = len(mdp.batch_shape)
    parts = [f"instance {i}" for i in index[:depth]]
    axes = ("state", mdp.state_labels), ("action", mdp.action_labels)
    parts += [f"{axis} {labels[i]}" for (axis, labels), i in zip(axes, index[depth:], strict=False)]
    return ", ".join(parts) + ": " if parts else ""


def is_valid(mdp: "MDP") -> jax.Array:
    """Whether one model keeps every rule, given that its negative probabilities have been made NaN."""
    return ~jnp.stack([rule.broken.any() for rule in _rules(jnp, mdp)]).any()
