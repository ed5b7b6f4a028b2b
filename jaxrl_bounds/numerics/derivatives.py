"""Derivatives of solvers, taken from their optimality conditions and never from their iterations."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_TWICE = "a derivative: it gives first derivatives only"


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def no_derivative(inputs: Any, of: str) -> Any:
    """The identity. Differentiating through it raises, where the result would otherwise be wrong."""
    return inputs


@no_derivative.defjvp
def _refuse(of: str, primals: Any, tangents: Any) -> Any:
    raise NotImplementedError(f"jaxrl_bounds cannot differentiate {of}")


def implicit(solver: Callable[[Any], Any], tangent: Callable[[Any, Any, Any], Any]) -> Callable[[Any], Any]:
    """Give `solver(problem) -> (values, extras)` a first derivative.

    `tangent(problem, d_problem, (values, extras))` returns the tangent of `values`. The extras count as
    constants, so they must be discrete or stay private. A second derivative raises.
    """

    @jax.custom_jvp
    def solve(problem: Any) -> Any:
        return solver(problem)

    @solve.defjvp
    def differentiate(primals: Any, tangents: Any) -> Any:
        result = solver(no_derivative(primals[0], _TWICE))
        return result, (tangent(primals[0], tangents[0], result), jax.tree.map(_zero_tangent, result[1]))

    return solve


def _zero_tangent(value: jax.Array) -> Any:
    if jnp.issubdtype(value.dtype, jnp.floating):
        return jnp.zeros_like(value)
    return np.zeros(value.shape, jax.dtypes.float0)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def on_simplex(rescale: Callable[[jax.Array], jax.Array], rows: jax.Array) -> jax.Array:
    """`rescale(rows)`, which only mends rounding, with derivatives projected onto each row's face of the simplex.

    A gradient is then zero at zero probabilities, and sums to zero over each row.
    """
    return rescale(rows)


@on_simplex.defjvp
def _project(rescale: Any, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    (rows,), (change,) = primals, tangents
    support = (rows > 0).astype(rows.dtype)
    mean = (support * change).sum(-1, keepdims=True) / jnp.maximum(support.sum(-1, keepdims=True), 1)
    return rescale(no_derivative(rows, _TWICE)), support * (change - mean)
