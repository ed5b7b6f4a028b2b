"""Tasks that end: which states are terminal, and where the last step of an episode leads."""

import dataclasses
from types import ModuleType
from typing import Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_bounds.mdp.description import Description, listing
from jaxrl_bounds.numerics.precision import is_traced
from jaxrl_bounds.numerics.status import InputError

Terminal = Literal["absorb", "restart"]
Array = np.ndarray | jax.Array

_LAST_STEP = "The last step of an episode leads to "
NOTES = {
    "absorb": _LAST_STEP + "a state that stays put and pays 0.",
    "restart": _LAST_STEP + "the start of the next.",
}
NO_END_NOTE = "No state is terminal, so the option terminal changed nothing."


def check_terminal(terminal: str | None) -> None:
    """Raise unless this is a value of the option `terminal`."""
    if terminal is not None and not (isinstance(terminal, str) and terminal in get_args(Terminal)):
        raise InputError(f'terminal must be "restart" or "absorb", not {terminal!r}')


def _module(*arrays: Array | float) -> ModuleType:
    return jnp if is_traced(arrays) else np


def terminal_states(transitions: Array, rewards: Array, mask: Array) -> Array:
    """Which states are terminal: those with no action, and those where every action stays put and pays 0.

    The arguments are an `MDP`'s fields, of one model or a batch. The result has one flag for each state.

    >>> terminal_states(np.array([[[0.0, 1.0]], [[0.0, 1.0]]]), np.zeros((2, 1)), np.ones((2, 1), bool))
    array([False,  True])
    """
    xp = _module(transitions, rewards, mask)
    leaves = ((transitions != 0) & ~xp.eye(transitions.shape[-1], dtype=bool)[:, None]).any(-1)
    return ~(mask & (leaves | (rewards != 0))).any(-1)


def stand_ins(mask: Array) -> Array:
    """The first pair of each state that has no action. A model gives it a self-loop that pays 0."""
    return ~mask.any(-1, keepdims=True) & (np.arange(mask.shape[-1]) == 0)


def named(flags: Array, labels: tuple[str, ...]) -> str:
    """The states that are flagged, in any model of a batch, for a message."""
    return listing(labels[state] for state in np.flatnonzero(flags.reshape(-1, len(labels)).any(0)))


def restarted(
    transitions: Array, start: Array, terminal: Array, labels: tuple[str, ...], ended: Array | float = 0.0
) -> tuple[Array, Array]:
    """The transitions and the start law of a process that begins a new episode as soon as one ends.

    A move to a `terminal` state is a move to the start law instead, as is the chance `ended` that a pair's row leaves
    out. An episode that would begin in a terminal state takes no steps, so the start law leaves those states out.
    """
    xp = _module(transitions, start, terminal, ended)
    live = xp.where(terminal, 0.0, start)
    if xp is np and (stuck := ~live.any(-1) & start.any(-1)).any():
        place = f"instance {stuck.argmax()}: " if stuck.ndim else ""
        first = named((start != 0).reshape(-1, len(labels))[stuck.argmax()], labels)
        advice = "name another state with start= (--start)"
        if terminal.reshape(-1, len(labels))[stuck.argmax()].all():
            advice = "so is every other state"
        raise InputError(f"{place}the start ({first}) is terminal, so a restart would end at once: {advice}")
    share = xp.where((live != start).any(-1), live.sum(-1) / start.sum(-1), 1.0)
    law, ends = live / share[..., None], terminal[..., None, None, :]
    ended = ended + xp.where(ends, transitions, 0.0).sum(-1)
    return xp.where(ends, 0.0, transitions) + ended[..., None] * law[..., None, None, :], law


def with_restarts_noted(description: Description, terminal: Array, labels: tuple[str, ...]) -> Description:
    """The description of a model after `restarted`, without what a saved file said of its ends before."""
    if not terminal.any():
        return description.noting(NO_END_NOTE)
    earlier = tuple(note for note in description.notes if not note.startswith(_LAST_STEP))
    note = f"{NOTES['restart']} Nothing then enters the terminal states ({named(terminal, labels)})."
    return dataclasses.replace(description, notes=earlier).noting(note)
