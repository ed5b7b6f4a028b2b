"""From arrays in any of the usual orders of axes to a model."""

import dataclasses
from typing import Any

import numpy as np

from jaxrl_bounds.formats.options import Options
from jaxrl_bounds.mdp import MDP, Description
from jaxrl_bounds.mdp.building import ZERO_ROWS_NOTE
from jaxrl_bounds.mdp.validation import check_size
from jaxrl_bounds.numerics.status import InputError

# A layout spells its axes: s for the state and then the next one, a for the action, and n for a batch's instance.
_SINGLE = ("sas", "ass", "ssa")
LAYOUTS = (*_SINGLE, *("n" + name for name in _SINGLE), *(name + "n" for name in _SINGLE))
_CHOOSE = (
    "name it with layout= (--layout): sas for (S,A,S), ass for (A,S,S), or ssa for (S,S,A), "
    "with n before or after it for the axis of a batch"
)


def axes_of(layout: str) -> tuple[int, ...]:
    """The order of axes that gives (state, action, next state), after the instance if there is one."""
    pair = layout.index("s"), layout.index("a"), layout.rindex("s")
    return (layout.index("n"), *pair) if "n" in layout else pair


def _fits(array: np.ndarray, shape: tuple[int, ...], loose: bool) -> bool:
    """Whether an array has a shape; if `loose`, without regard to axes of length 1, which MATLAB adds and drops."""
    return array.shape == shape or (loose and np.squeeze(array).shape == tuple(n for n in shape if n != 1))


def _arranged(array: np.ndarray, own: tuple[int, ...], batch: tuple[int, ...], layout: str, loose: bool) -> np.ndarray:
    """An array that has the shape `own` in one model, with any axis of instances first. A misfit is left as it is."""
    last = layout.endswith("n")
    if _fits(array, whole := (*own, *batch) if last else (*batch, *own), loose):
        return np.moveaxis(array.reshape(whole), -1, 0) if last else array.reshape(whole)
    # If all sizes agree, (S, A) for the whole batch could as well be (instances, S).
    if _fits(array, own, loose) and not (len(own) == 2 and batch * 2 == own):
        return np.broadcast_to(array.reshape(own), (*batch, *own))
    return array


def _build(arrays: dict[str, Any], layout: str, description: Description, options: Options, loose: bool) -> MDP:
    found, axes = dict(arrays), axes_of(layout)
    given, rewards = found.pop("transitions"), found.pop("rewards", None)
    transitions = given.transpose(axes)
    batch, pairs = transitions.shape[:-3], transitions.shape[-3:-1]
    if rewards is not None and _fits(rewards, given.shape, loose):
        rewards = rewards.reshape(given.shape).transpose(axes)
    elif rewards is not None and _fits(rewards, pairs[:1], loose):
        rewards = np.broadcast_to(rewards.reshape(-1, 1), (*batch, *pairs))
    elif rewards is not None:
        rewards = _arranged(rewards, pairs, batch, layout, loose)
    shapes = {"mask": pairs, "start": pairs[:1], "reward_range": (2,), "reward_variance": ()}
    if "reward_values" in found and "reward_probabilities" in found:
        support = found["reward_probabilities"].size // max(transitions[..., :1].size, 1)
        shapes |= {"reward_values": (support,), "reward_probabilities": (*pairs, support)}
    for name in shapes.keys() & found.keys():
        if np.ndim(found[name]):
            found[name] = _arranged(found[name], shapes[name], batch, layout, loose)
    return options.build(transitions, rewards, description, **found)


def _same(first: MDP, second: MDP) -> bool:
    return np.array_equal(first.transitions, second.transitions) and np.array_equal(first.rewards, second.rewards)


def _has_zero_rows(mdp: MDP) -> bool:
    return any(note.startswith(ZERO_ROWS_NOTE) for note in mdp.description.notes)


def from_layout(
    arrays: dict[str, Any], layout: str | None, description: Description, options: Options, loose: bool = False
) -> MDP:
    """The model of arrays named as in `MDP.from_arrays`. An unstated layout must be the only one that is valid."""
    if layout is not None and (layout := layout.lower()) not in LAYOUTS:
        raise InputError(f"unknown layout {layout!r}: {_CHOOSE}")
    shape = arrays["transitions"].shape
    if len(shape) == 2 and shape[0] == shape[1] and "n" not in (layout or ""):  # one action
        layout, loose = "ssa", True
    if layout and loose:
        shape += (1,) * (len(layout) - len(shape))
        arrays = arrays | {"transitions": arrays["transitions"].reshape(shape)}
    if len(shape) not in (3, 4):
        hint = "; a row for each pair needs s_indices and a_indices" if len(shape) == 2 else ""
        raise InputError(f"the transitions have shape {shape}, but need three axes, or four for a batch{hint}")

    wanted = [name for name in LAYOUTS if len(name) == len(shape) and layout in (None, name, name.strip("n"))]
    wanted = [name for name in wanted if shape[name.index("s")] == shape[name.rindex("s")]]
    tried_with = options
    if options.terminal == "restart" and len(wanted) > 1:  # whether a layout allows restarts says nothing for it
        tried_with = dataclasses.replace(options, terminal=None, reward_range=None)
    models, faults = {}, {}
    for name in wanted:
        try:
            models[name] = _build(arrays, name, description, tried_with, loose)
        except InputError as error:
            faults[name] = str(error)
    if not models:
        if len(set(faults.values())) == 1:
            raise InputError(next(iter(faults.values())))
        reasons = "".join(f"\n  as {name}, {fault}" for name, fault in faults.items())
        tried = f"do not fit the layout {layout}" if layout else "fit none of (S,A,S), (A,S,S) and (S,S,A)"
        raise InputError(f"transitions of shape {shape} {tried}{reasons}")
    # Where a mask or rewards of -inf explain every row of zeros in one layout, that rules out the others.
    models = {name: mdp for name, mdp in models.items() if not _has_zero_rows(mdp)} or models
    first, *others = models.values()
    if not all(_same(first, other) for other in others):
        raise InputError(f"the layout of transitions of shape {shape} could be {' or '.join(models)}: {_CHOOSE}")
    return first if tried_with is options else _build(arrays, next(iter(models)), description, options, loose)


def _indices(name: str, array: np.ndarray, count: int) -> np.ndarray:
    if np.squeeze(array).ndim > 1 or array.size != count:
        raise InputError(f"{name} has shape {array.shape}, but needs one entry for each of the {count} pairs")
    if not ((array >= 0) & (array <= 2**53) & (array == np.floor(array))).all():
        raise InputError(f"{name} must hold whole numbers from 0")
    return array.ravel().astype(np.int64)


def from_pairs(arrays: dict[str, Any], description: Description, options: Options, loose: bool = False) -> MDP:
    """The model of QuantEcon's form with a row for each available pair, named by `s_indices` and `a_indices`."""
    options.refuse("arrays with a row for each pair", "layout")
    found = dict(arrays)
    if "mask" in found:
        raise InputError("s_indices and a_indices say which actions are available: leave out the mask")
    if not {"s_indices", "a_indices", "rewards"} <= found.keys():
        raise InputError("a row for each pair needs rewards, and both s_indices and a_indices")
    rows, rewards = found["transitions"], found["rewards"]
    if rows.ndim != 2 or not rows.size:
        raise InputError(f"with s_indices and a_indices, the transitions must be (pairs, S), not {rows.shape}")
    count, states = rows.shape
    if _fits(rewards, (count,), loose=True):
        rewards = rewards.ravel()
    elif rewards.shape != rows.shape:
        raise InputError(f"the rewards have shape {rewards.shape}, but need one entry for each of the {count} pairs")
    state, action = (_indices(name, found.pop(name), count) for name in ("s_indices", "a_indices"))
    from_one = state.min() >= 1 and state.max() == states and action.min() >= 1
    if not from_one and state.min() >= 1 and action.min() >= 1 and state.max() < states:
        raise InputError(
            "s_indices and a_indices could count from 0 or from 1, as the first state or the last has no row: "
            "give a terminal state a row that stays put and pays 0"
        )
    if state.max() - from_one >= states:
        raise InputError(f"s_indices includes {state.max()}, but the transitions lead to {states} states")
    pair, actions = (state - from_one, action - from_one), int(action.max() + 1 - from_one)
    check_size(states, actions)
    uses = np.bincount(pair[0] * actions + pair[1])
    if uses.max() > 1:
        twice = np.add(divmod(uses.argmax(), actions), from_one)
        raise InputError(f"state {twice[0]}, action {twice[1]} has several rows: keep one")
    found["transitions"] = np.zeros((states, actions, states))
    found["rewards"] = np.zeros((states, actions, *rewards.shape[1:]))
    available = np.zeros((states, actions), bool)
    found["transitions"][pair], found["rewards"][pair], available[pair] = rows, rewards, True
    if from_one:
        description = dataclasses.replace(
            description,
            states=description.states or tuple(map(str, range(1, states + 1))),
            actions=description.actions or tuple(map(str, range(1, actions + 1))),
        )
    return from_layout(found | {"mask": available}, "sas", description, options, loose)
