"""Finite models from a continuous system, on a grid of any fineness."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.validation import check_size
from jaxrl_bounds.numerics.precision import is_traced, to_numpy
from jaxrl_bounds.numerics.status import InputError


class Grid(NamedTuple):
    """A discretised system, and where its states and actions lie."""

    mdp: MDP
    states: np.ndarray  # the cells' centres, as (S,) or (S, d); the last axis of the box varies fastest
    actions: np.ndarray


def _centres(low: np.ndarray, high: np.ndarray, cells: np.ndarray) -> np.ndarray:
    shares = (np.indices(tuple(cells)).reshape(cells.size, -1).T + 0.5) / cells
    return (low + shares * (high - low)).reshape(-1, *low.shape)


def discretise(
    log_density: Callable[[jax.Array, jax.Array, jax.Array], Any],
    reward: Callable[[jax.Array, jax.Array], Any],
    box: tuple[Any, Any],
    cells: Any,
    actions: Any,
    *,
    points: int = 8,
    **options: Any,
) -> Grid:
    """A state for each cell of a grid. It moves and pays as the system does from the cell's centre.

    Args:
        log_density: of the next state y given x and the action u, as a JAX function of (x, u, y), up to a constant.
            The next state is conditioned on staying in the box.
        reward: the mean reward, as a JAX function of (x, u).
        box: the (lowest, highest) state: two numbers, or two vectors.
        cells: how many along each axis: one number, or one for each.
        actions: their coordinates, as (A,) or (A, d).
        points: how many along each axis of a cell, for integrating the density by the midpoint rule.
        options: those of `MDP.from_arrays`, such as `reward_model`.

    >>> grid = discretise(lambda x, u, y: -((y - u) ** 2), lambda x, u: x, (0, 1), 4, [0.0, 1.0])
    >>> grid.states
    array([0.125, 0.375, 0.625, 0.875])
    """
    try:
        (low, high), actions = np.asarray(box, np.float64), np.asarray(actions, np.float64)
        counts = np.broadcast_to(cells, low.size)
    except (ValueError, TypeError):
        raise InputError("box must be (lowest, highest), with one number of cells, or one for each axis") from None
    if low.ndim > 1 or not (np.isfinite(high - low) & (high > low)).all():
        raise InputError(f"the box must be finite, with its lowest corner first, not {box}")
    if any(np.asarray(x).dtype.kind not in "iu" or np.min(x) < 1 for x in (counts, points)) or actions.ndim not in (
        1,
        2,
    ):
        raise InputError("cells and points must be positive integers, and actions must be (A,) or (A, d)")
    check_size(states := math.prod(counts.tolist()), len(actions))
    if states * len(actions) * points**low.size > 2**27:
        raise InputError(f"{points} points along each of {low.size} axes are too many for this grid: lower `points`")
    centres, half = _centres(low, high, counts), (high - low) / (2 * counts.reshape(low.shape))
    samples = centres[:, None] + _centres(-half, half, np.full(low.size, points))

    def number(name: str, value: Any) -> jax.Array:
        if jnp.size(value) != 1:
            raise InputError(f"{name} must return one number, not the shape {jnp.shape(value)}")
        return jnp.asarray(value, jnp.float64).reshape(())

    def pair(x: jax.Array, u: jax.Array) -> tuple[jax.Array, jax.Array]:
        logs = jax.vmap(jax.vmap(lambda y: number("log_density", log_density(x, u, y))))(samples)
        return jax.nn.softmax(logs, axis=None).sum(-1), number("reward", reward(x, u))

    with jax.enable_x64(True):
        arrays = lax.map(lambda x: jax.vmap(pair, (None, 0))(x, actions), centres)
    if not is_traced(arrays):
        arrays = to_numpy(arrays)
        for state, action in np.argwhere(np.isnan(arrays[0]).any(-1))[:1]:
            raise InputError(
                f"the density from x = {centres[state]}, u = {actions[action]} is NaN, or 0 in all the box"
            )
    return Grid(MDP.from_arrays(*arrays, **options), centres, actions)
