"""Where states and actions lie: coordinates, or a matrix of distances."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_bounds.numerics.status import InputError
from jaxrl_bounds.numerics.trees import Node


class Distances(Node):
    """A symmetric matrix of distances with a zero diagonal, in place of coordinates."""

    matrix: Any


def coordinates(points: Any, size: int, xp: Any = jnp) -> Any:
    """Points as (n, d). None stands for 0, 1, 2 and so on."""
    return xp.asarray(np.arange(size) if points is None else points, np.float64).reshape(size, -1)


def check_points(name: str, points: Any, size: int) -> None:
    """Raise unless there is one point for each state or action."""
    if isinstance(points, Distances):
        if np.shape(points.matrix) != (size, size):
            raise InputError(f"the distances between {name} must be {size} x {size}, not {np.shape(points.matrix)}")
    elif points is not None and (np.ndim(points) not in (1, 2) or np.shape(points)[0] != size):
        raise InputError(
            f"the model has {size} {name}, so their coordinates must be ({size},) or ({size}, d), "
            f"not {np.shape(points)}"
        )


def points_valid(points: Any) -> jax.Array | bool:
    """Whether the numbers can be coordinates or distances."""
    if not isinstance(points, Distances):
        return points is None or jnp.isfinite(points).all()
    matrix = jnp.asarray(points.matrix)
    slack = 1e-6 * matrix.max()
    return (jnp.abs(matrix - matrix.T) <= slack).all() & (matrix >= 0).all() & (jnp.diag(matrix) <= slack).all()


def distances(points: Any, size: int, exponent: Any = 1.0, xp: Any = jnp) -> Any:
    """The distance between every two points, raised to a power. Where it is 0, so is its derivative."""
    if isinstance(points, Distances):
        matrix = xp.asarray(points.matrix, np.float64)
        lengths = (matrix + matrix.T) / 2 * (1 - np.eye(size))
    else:
        places = coordinates(points, size, xp)
        lengths, exponent = ((places[:, None] - places) ** 2).sum(-1), exponent / 2
    return xp.where(lengths > 0, xp.where(lengths > 0, lengths, 1.0) ** exponent, 0.0)


def cells(points: Any, size: int, diameter: jax.Array) -> jax.Array:
    """How many sets of this diameter are enough to cover the points: from a grid, or from a greedy cover."""
    if not isinstance(points, Distances):
        places = coordinates(points, size)
        dimension = places.shape[1]
        return jnp.fmin((jnp.ptp(places, axis=0).max() * dimension**0.5 / diameter + 1) ** dimension, size)
    close = distances(points, size) <= diameter

    def place(index: jax.Array, cell_of: jax.Array) -> jax.Array:
        """Join the first cell all of whose members are close."""
        barred = (cell_of == jnp.arange(size)[:, None]) & ~close[index]
        return jnp.where(jnp.arange(size) == index, jnp.argmin(barred.any(-1)), cell_of)

    return lax.fori_loop(0, size, place, jnp.full(size, -1)).max() + 1.0
