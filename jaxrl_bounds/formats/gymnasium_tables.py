"""Models from the table `P` of a Gymnasium environment, such as FrozenLake."""

import dataclasses
import inspect
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxrl_bounds.formats.options import KEYS, Options, state_law
from jaxrl_bounds.formats.rows import pair_rewards, summed
from jaxrl_bounds.mdp import MDP, Description
from jaxrl_bounds.mdp.description import listing
from jaxrl_bounds.mdp.terminal import NOTES, Array, Terminal, check_terminal, restarted, stand_ins, terminal_states
from jaxrl_bounds.mdp.validation import check_size
from jaxrl_bounds.numerics.status import InputError

_ENTRY = "(probability, next state, reward, terminated)"
_MEANS_NOTE = "Only the means of the reward laws in R are part of the model."


class _Rows(NamedTuple):
    state: np.ndarray
    action: np.ndarray
    following: np.ndarray
    chance: np.ndarray
    pay: np.ndarray
    ends: np.ndarray


class _Source(NamedTuple):
    """What an environment says of itself."""

    table: object
    rewards: object = None  # statisticalRL's R, for entries without a reward
    start: object = None
    notes: tuple[str, ...] = ()  # on what the table leaves out


def _own(layers: list[object], *names: str) -> object:
    """The first such attribute, from the outermost layer inwards."""
    return next((getattr(layer, name) for layer in layers for name in names if hasattr(layer, name)), None)


def _source(env: object) -> _Source:
    """The outermost table. One on a wrapper describes that wrapper and all that it wraps."""
    if isinstance(env, Mapping | list | tuple):
        return _Source(env)
    layers, inner = [env], getattr(env, "unwrapped", env)
    while layers[-1] is not inner:
        layers.append(getattr(layers[-1], "env", inner))
    # Some wrappers forward every attribute, which does not make a table their own.
    has_table = (inspect.getattr_static(layer, "P", None) is not None for layer in layers[:-1])
    depth = next((index for index, own in enumerate(has_table) if own), len(layers) - 1)
    if (table := getattr(owner := layers[depth], "P", None)) is None:
        raise InputError(f"{type(inner).__name__} has no table P of its transitions, as FrozenLake and Taxi have")
    if getattr(owner, "fickle_passenger", False):
        raise InputError("the table P leaves out the fickle passenger's moves")
    for wrapper in layers[:depth]:
        if hasattr(type(wrapper), "reward") or hasattr(type(wrapper), "action"):
            within = "env.unwrapped" if owner is inner else f"the {type(owner).__name__} within it"
            raise InputError(f"the table P ignores the wrapper {type(wrapper).__name__}: pass {within} to do so too")
    wrappers = (type(wrapper).__name__ for wrapper in layers[:depth])
    ignored = [name for name in wrappers if name not in ("OrderEnforcing", "PassiveEnvChecker")]
    notes = (f"These wrappers are not part of the model: {listing(ignored)}.",) if ignored else ()
    # A law from further in is about the same states only if the wrapper observes what it wraps.
    spaces = getattr(owner, "observation_space", None)
    alike = [layer for layer in layers[depth:] if getattr(layer, "observation_space", None) is spaces]
    return _Source(table, getattr(owner, "R", None), _own(alike, "initial_state_distrib", "isd"), notes)


def _keyed(name: str, part: Any) -> Mapping[Any, Any]:
    if not isinstance(part, Mapping | list | tuple):
        raise InputError(f"{name} must be a dict or a list, not {type(part).__name__}")
    return part if isinstance(part, Mapping) else dict(enumerate(part))


def _places(keys: Any) -> dict[Any, int]:
    """Each key's index. Whole numbers are sorted; other keys keep their order."""
    keys = list(dict.fromkeys(keys))
    whole = all(isinstance(key, numbers.Integral) for key in keys)
    return {key: index for index, key in enumerate(sorted(keys) if whole else keys)}


def _mean_reward(rewards: object, state: object, action: object) -> float:
    """The mean of `R[state][action]`, which is a number or a law."""
    try:
        law = _keyed("R", _keyed("R", rewards.tolist() if isinstance(rewards, np.ndarray) else rewards)[state])[action]
        mean = getattr(law, "mean", law)
        return float(mean() if callable(mean) else mean)
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"P[{state}][{action}] has entries of three parts, with no reward: list {_ENTRY}, or pass an environment "
            f"whose R[{state}][{action}] is the reward or its law"
        ) from None


def _read(source: _Source) -> tuple[_Rows, tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    """The entries, the labels of the states and the actions, and notes."""
    check_size(len(table := _keyed("P", source.table)), 1)
    table = {state: _keyed(f"P[{state}]", choices) for state, choices in table.items()}
    states, actions = _places(table), _places(action for choices in table.values() for action in choices)
    check_size(len(states), len(actions))
    rows, notes = [], source.notes
    for state, choices in table.items():
        for action, entries in choices.items():
            try:
                entries = [tuple(entry) for entry in entries]
                if entries and all(len(entry) == 3 for entry in entries):
                    mean, notes = _mean_reward(source.rewards, state, action), (*source.notes, _MEANS_NOTE)
                    entries = [(chance, following, mean, ends) for chance, following, ends in entries]
                for chance, following, pay, ends in entries:
                    if not (chance >= 0 and abs(pay) < np.inf and ends in (True, False)):
                        raise ValueError
                    rows.append(
                        (states[state], actions[action], states[following], float(chance), float(pay), bool(ends))
                    )
            except InputError:
                raise
            except KeyError as error:
                raise InputError(f"P[{state}][{action}] leads to {error}, which is not a state of P") from None
            except (TypeError, ValueError, OverflowError):
                raise InputError(
                    f"P[{state}][{action}] must list {_ENTRY}, with a probability from 0 and a finite reward"
                ) from None
    if not rows:
        raise InputError("the table P has no transitions")
    return _Rows(*map(np.array, zip(*rows, strict=True))), tuple(map(str, states)), tuple(map(str, actions)), notes


def _loops(state: np.ndarray, action: np.ndarray, ends: bool) -> _Rows:
    """Rows in which these pairs stay put and pay 0."""
    return _Rows(state, action, state, np.ones(len(state)), np.zeros(len(state)), np.full(len(state), ends))


def _joined(first: _Rows, second: _Rows) -> _Rows:
    return _Rows(*map(np.concatenate, zip(first, second, strict=True)))


def _absorbing(rows: _Rows, reached: np.ndarray, actions: int) -> _Rows:
    """The rows, with the states where episodes end staying put. If play can go on in one, a new state is the end."""
    states, live = len(reached), (rows.chance > 0) & ~rows.ends
    moves, newest = summed((states, states), (rows.state[live], rows.following[live]), rows.chance[live]) > 0, reached
    while newest.any():
        newest = moves[newest].any(0) & ~reached
        reached = reached | newest
    final = np.unique(rows.following[rows.ends & (rows.chance > 0)])
    if reached[final].any():
        rows, final = rows._replace(following=np.where(rows.ends, states, rows.following)), np.array([states])
    state, action = (axis.ravel() for axis in np.meshgrid(final, np.arange(actions)))
    kept = ~np.isin(rows.state, final)
    rows = rows._replace(ends=np.zeros_like(rows.ends))
    return _joined(_Rows(*(column[kept] for column in rows)), _loops(state, action, False))


def _ending(rows: _Rows, pairs: tuple[int, int]) -> tuple[_Rows, np.ndarray]:
    """The rows, with an end for each state that has none; and the terminal states."""
    mask = summed(pairs, (rows.state, rows.action), rows.chance > 0) > 0
    transitions = summed((*pairs, pairs[0]), (rows.state, rows.action, rows.following), rows.chance > 0)
    paid = summed(pairs, (rows.state, rows.action), (rows.chance > 0) & (rows.pay != 0))
    state, action = np.nonzero(stand_ins(mask))
    return _joined(rows, _loops(state, action, True)), np.asarray(terminal_states(transitions, paid, mask))


def from_gymnasium(env: Any, terminal: Terminal | None = None, **options: Any) -> MDP:
    """The model in an environment's table `P`. States and actions keep their numbers, and repeated next states add up.

    Args:
        env: an environment with such a table, on itself or on a wrapper; or the table itself. `P[state][action]` lists
            (probability, next state, reward, terminated). In statisticalRL's environments it lists (probability,
            next state, terminated), and the mean reward is that of `R[state][action]`.
        terminal: where the last step of an episode leads, once its reward is paid. With "restart", to the
            environment's start law, which suits average reward and regret. With "absorb", to a state that stays put
            and pays 0, which gives the values of one episode. By default, episodes restart if the table ends any.
        options: those of `load` that are not about files. Without a start law of the environment's own,
            `start` is also where episodes restart.

    >>> from_gymnasium({0: {0: [(1.0, 1, 0, False)]}, 1: {0: [(1.0, 1, 1, True)]}}, start=0).transitions.tolist()
    [[[0.0, 1.0]], [[1.0, 0.0]]]
    """
    chosen = Options(**options)
    chosen.refuse("a Gymnasium table", "outcome", "layout", *KEYS)
    check_terminal(terminal)
    source = _source(env)
    rows, states, actions, notes = _read(source)
    first = chosen.start_law(states)
    start = first if source.start is None else state_law("initial_state_distrib", source.start, len(states))
    if terminal == "absorb":
        notes += (NOTES[terminal],) if rows.ends.any() else ()
        rows = _absorbing(rows, (start > 0) | ((first > 0) & (chosen.start is not None)), len(actions))
        if rows.state.max() == len(states):
            states, start = (*states, "terminal"), np.append(start, 0)
            chosen = dataclasses.replace(chosen, start=chosen.start if chosen.start is None else (*first, 0.0))
            check_size(len(states), len(actions))
    else:
        rows, final = _ending(rows, (len(states), len(actions)))
    restarts = rows.ends.any() or (terminal == "restart" and final.any())
    if restarts and source.start is None and chosen.start is None:
        raise InputError("there is no initial_state_distrib: name the state where episodes restart with start=")

    pairs, pair, on = (len(states), len(actions)), (rows.state, rows.action), ~rows.ends
    found, remarks = pair_rewards(pairs, pair, rows.chance, rows.pay, chosen.reward_model == "finite")
    with np.errstate(all="ignore"):
        transitions: Array = summed((*pairs, len(states)), (*pair, rows.following), np.where(on, rows.chance, 0))
        law: Array = start
        if restarts:
            ended = summed(pairs, pair, np.where(on, 0, rows.chance))
            transitions, law = restarted(transitions, start, final, states, ended)
            notes += (NOTES["restart"],)
    description = Description(states, actions, notes=(*notes, *remarks))
    return chosen.build(transitions, description=description, start=law, **found)
