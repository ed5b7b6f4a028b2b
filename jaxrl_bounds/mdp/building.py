"""From a user's arrays to an `MDP`: defaults, the reward range, costs and rounding."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_bounds.mdp import validation
from jaxrl_bounds.mdp.description import Description
from jaxrl_bounds.mdp.model import MDP, finite_means
from jaxrl_bounds.mdp.terminal import (
    NO_END_NOTE,
    Array,
    Terminal,
    check_terminal,
    named,
    restarted,
    stand_ins,
    terminal_states,
    with_restarts_noted,
)
from jaxrl_bounds.numerics.kernels import aligned_zeros
from jaxrl_bounds.numerics.precision import is_traced
from jaxrl_bounds.numerics.status import InputError

AVERAGED_NOTE = "Rewards given for each transition were averaged to their state and action."
ZERO_ROWS_NOTE = "A row of zeros is an unavailable action, whose reward is not used"


def _floats(xp: Any, name: str, value: Any, shape: tuple[int, ...] | None = None) -> Any:
    try:
        array = xp.asarray(value)
        if xp.iscomplexobj(array):
            raise TypeError("it is complex")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers ({error})") from None
    if shape is None:
        return array
    if array.shape not in (shape, shape[len(shape) - array.ndim :]):
        raise InputError(f"{name} has shape {array.shape}, where the model needs {shape}")
    return xp.broadcast_to(array, shape)


def default_range(xp: Any, low: Any, high: Any, are_outcomes: Any) -> Any:
    """[0, 1] if the numbers fit in it; else their extremes if they are outcomes, not means; else NaN."""
    fit = (low >= 0) & (high <= 1 + 1e-12)
    ends = (
        xp.where(fit, 0.0, xp.where(are_outcomes, low, np.nan)),
        xp.where(fit, 1.0, xp.where(are_outcomes, high, np.nan)),
    )
    return xp.stack(ends, -1)


def _pair_rewards(xp: Any, rewards: Any, transitions: Any) -> tuple[Any, Any, Any]:
    """Each pair's mean, least and greatest reward."""
    pairs = transitions.shape[:-1]
    if rewards.shape == transitions.shape:
        possible = transitions > 0
        least, most = (xp.where(possible, rewards, np.inf).min(-1), xp.where(possible, rewards, -np.inf).max(-1))
        mean = (transitions * xp.where(possible, rewards, 0)).sum(-1) / xp.maximum(transitions.sum(-1), 1e-300)
        # Averaging equal numbers must not move them, or it would break ties and leave the range.
        return mean + _constant(xp, xp.where(least == most, least - mean, 0), mean), least, most
    if rewards.shape == pairs[:1] and len(pairs) == 2:  # in a batch, (instances, S) could be taken for (S, A)
        rewards = xp.broadcast_to(rewards[..., None], pairs)
    if rewards.shape != pairs:
        raise InputError(
            f"rewards have shape {rewards.shape}, where transitions of shape {transitions.shape} need "
            f"{pairs} or {transitions.shape}"
        )
    return rewards, rewards, rewards


def _constant(xp: Any, correction: Any, mean: Any) -> Any:
    correction = xp.where(xp.isfinite(mean), correction, 0)
    return correction if xp is np else jax.lax.stop_gradient(correction)


def _mask(xp: Any, mask: Any, pairs: tuple[int, ...]) -> Any:
    mask = _floats(xp, "mask", True if mask is None else mask, pairs)
    if xp is np and not np.isin(mask, (0, 1)).all():
        raise InputError("the mask must hold only true and false, or 1 and 0")
    return mask != 0


def _start_law(xp: Any, start: Any, shape: tuple[int, ...]) -> Any:
    if np.ndim(start) == 0:
        if xp is np and start not in range(shape[-1]):
            raise InputError(f"start must be a state's index below {shape[-1]}, or a law on the states, not {start}")
        start = xp.arange(shape[-1]) == start
    return _floats(xp, "start", start, shape)


def _finite_law(xp: Any, values: Any, probabilities: Any, stated: Any, pairs: tuple[int, ...]) -> tuple[Any, Any]:
    if values is None or probabilities is None or np.ndim(values) == 0:
        raise InputError('reward_model="finite" needs reward_values (K,) and reward_probabilities (S, A, K)')
    size = np.shape(values)[-1]
    if not 1 <= size <= validation.MAX_REWARD_VALUES:
        raise InputError(f"finite rewards take 1 to {validation.MAX_REWARD_VALUES} values, not {size:,}")
    values = _floats(xp, "reward_values", values, (*pairs[:-2], size))
    probabilities = _floats(xp, "reward_probabilities", probabilities, (*pairs, size))
    if stated is None:
        return values, probabilities
    # The ends of a stated range are outcomes that a learner cannot rule out.
    return xp.concatenate([values, stated], -1), xp.concatenate([probabilities, xp.zeros((*pairs, 2))], -1)


def _rescaled(xp: Any, rows: Any, **options: Any) -> Any:
    sums = validation.row_sums(xp, rows)[..., None]
    return xp.divide(rows, xp.where(sums > 0, sums, 1), **options)


def _paying_nothing(xp: Any, values: Array, probabilities: Array, pairs: Array) -> tuple[Array, Array]:
    """Finite laws in which these pairs pay 0. Outside a trace, that becomes one of the values if it is not."""
    if xp is np and (missing := pairs.any((-2, -1)) & (values != 0).all(-1)).any():
        values = np.concatenate([values, np.where(missing, 0.0, values[..., 0])[..., None]], -1)
        probabilities = np.concatenate([probabilities, np.zeros((*pairs.shape, 1))], -1)
    nothing = (values == 0) & (xp.cumsum(values == 0, -1) == 1)
    return values, xp.where(pairs[..., None], nothing[..., None, None, :], probabilities)


def _noted(mdp: MDP, zero_rows: Array, idle: Array) -> MDP:
    """The model, with notes on the actions and the states that were not given in full."""
    description, states, actions = mdp.description, mdp.state_labels, mdp.action_labels
    if zero_rows.any():
        pairs = np.argwhere(zero_rows.reshape(-1, mdp.states, mdp.actions).any(0))
        shown = ", ".join(f"action {actions[action]} in state {states[state]}" for state, action in pairs[:3])
        more = f", and {len(pairs) - 3:,} more" if len(pairs) > 3 else ""
        description = description.noting(f"{ZERO_ROWS_NOTE}: {shown}{more}.")
    if idle.any():
        description = description.noting(f"A state with no action is terminal ({named(idle[..., 0], states)}).")
    return mdp.replace(description=description)


def _restarting(xp: Any, mdp: MDP) -> MDP:
    """The model with restarts. No terminal state is entered, so the range need not include the 0 that it pays."""
    terminal = terminal_states(mdp.transitions, mdp.rewards, mdp.mask)
    if mdp.reward_model == "bernoulli":
        nearest = xp.nan_to_num(xp.clip(0.0, mdp.reward_range[..., 0], mdp.reward_range[..., 1]))
        mdp = mdp.replace(rewards=xp.where(terminal[..., None] & mdp.mask, nearest[..., None, None], mdp.rewards))
    if xp is np:
        mdp.validate()  # before sums can hide a fault
        mdp = mdp.replace(description=with_restarts_noted(mdp.description, terminal, mdp.state_labels))
    transitions, start = restarted(mdp.transitions, mdp.start, terminal, mdp.state_labels)
    return mdp.replace(transitions=transitions, start=start)


def build(
    transitions: Any,
    rewards: Any,
    reward_model: str,
    *,
    mask: Any,
    start: Any,
    terminal: Terminal | None,
    reward_range: Any,
    reward_variance: Any,
    reward_values: Any,
    reward_probabilities: Any,
    normalise: bool,
    description: Description,
) -> MDP:
    """The work of `MDP.from_arrays`. With `description.costs`, the rewards, range and values are costs."""
    given = (transitions, rewards, mask, start, reward_range, reward_variance, reward_values, reward_probabilities)
    xp: Any = jnp if is_traced(given) else np
    finite = reward_model == "finite"
    check_terminal(terminal)
    if reward_variance is not None and reward_model != "gaussian":
        raise InputError('a reward variance needs reward_model="gaussian" (--reward-model gaussian)')
    if finite and rewards is not None:
        raise InputError(
            'reward_model="finite" takes each pair\'s law in place of its mean: give reward_values and '
            "reward_probabilities without rewards, or a transition list, or choose another reward model"
        )
    if not finite and rewards is None:
        raise InputError('give rewards, or reward_model="finite" with reward_values and reward_probabilities')
    if not finite and reward_values is not None:
        raise InputError(
            'give either rewards, or reward_model="finite" with reward_values and reward_probabilities: not both'
        )

    transitions = _floats(xp, "transitions", transitions)
    if transitions.ndim not in (3, 4) or transitions.shape[-3] != transitions.shape[-1] or not len(transitions):
        raise InputError(f"transitions must be (S, A, S) or (instances, S, A, S), not {transitions.shape}")
    pairs, batch = transitions.shape[:-1], transitions.shape[:-3]
    validation.check_size(*pairs[-2:])
    if reward_range is not None:
        if np.ndim(reward_range) == 0:
            raise InputError(f"reward_range must be (low, high), not {reward_range}")
        reward_range = _floats(xp, "reward_range", reward_range, (*batch, 2))
    sign = -1.0 if description.costs else 1.0

    with np.errstate(invalid="ignore", over="ignore"):
        mask = _mask(xp, mask, pairs)
        if not finite:
            means, least, most = _pair_rewards(xp, _floats(xp, "rewards", rewards), transitions)
            mask &= sign * means != -np.inf
        zero_rows = mask & ~(transitions != 0).any(-1)
        mask &= ~zero_rows
        idle = stand_ins(mask)
        if xp is np and (empty := ~mask.any((-2, -1))).any():
            place = f"instance {empty.argmax()}: " if batch else ""
            raise InputError(f"{place}no state has an action: every row is zeros, or is marked as unavailable")
        if finite:
            reward_values, reward_probabilities = _finite_law(
                xp, reward_values, reward_probabilities, reward_range, pairs
            )
            reward_probabilities = xp.where(
                mask[..., None], reward_probabilities, xp.arange(reward_values.shape[-1]) == 0
            )
            reward_values, reward_probabilities = _paying_nothing(xp, reward_values, reward_probabilities, idle)
            means = finite_means(reward_values, _rescaled(xp, reward_probabilities))
            default = xp.stack([reward_values.min(-1), reward_values.max(-1)], -1)
        else:
            low = xp.where(mask, least, xp.where(idle, 0.0, np.inf)).min((-2, -1))
            high = xp.where(mask, most, xp.where(idle, 0.0, -np.inf)).max((-2, -1))
            vary = (mask & (least < most)).any((-2, -1))
            default = default_range(xp, low, high, vary)
            if xp is np and vary.any():
                description = description.noting(AVERAGED_NOTE)
        reward_range = default if reward_range is None else reward_range

        # An unavailable action gets a row of zeros, which is refused if the action is ever made available.
        loops = idle[..., None] & np.eye(pairs[-2], dtype=bool)[:, None]
        transitions = xp.where(mask[..., None], transitions, loops)
        mdp = MDP(
            transitions=_rescaled(xp, transitions) if normalise else transitions,
            rewards=sign * (means if finite else xp.where(mask, means, 0)) + 0.0,
            mask=mask | idle,
            start=_start_law(xp, start, pairs[:-1]),
            reward_range=(0.0 - reward_range[..., ::-1]) if description.costs else reward_range + 0.0,
            reward_variance=_floats(xp, "reward_variance", 1 if reward_variance is None else reward_variance, batch)
            + 0.0,
            reward_values=sign * reward_values + 0.0 if finite else None,
            reward_probabilities=reward_probabilities,
            reward_model=reward_model,
            description=description,
        )
    if xp is not np:  # it is checked and rescaled when it is used
        return _restarting(xp, mdp) if terminal == "restart" else mdp
    validation.check_labels(mdp)
    mdp = _noted(mdp, zero_rows, idle)
    if terminal == "restart":
        mdp = _restarting(xp, mdp)
    elif terminal and not terminal_states(mdp.transitions, mdp.rewards, mdp.mask).any():
        mdp = mdp.replace(description=mdp.description.noting(NO_END_NOTE))
    mdp.validate()
    names = ("transitions", "start", "reward_probabilities") if finite else ("transitions", "start")
    laws = {name: getattr(mdp, name) for name in names}
    return mdp.replace(**{name: _rescaled(np, rows, out=aligned_zeros(rows.shape)) for name, rows in laws.items()})
