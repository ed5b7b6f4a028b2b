"""Derivatives of solvers, taken from their optimality conditions and never from their iterations."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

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
        return result, (tangent(primals[0], tangents[0], result), jax.tree.map(zero_tangent, result[1]))

    return solve


def zero_tangent(value: jax.Array) -> Any:
    """The tangent of a constant."""
    if jnp.issubdtype(value.dtype, jnp.floating):
        return jnp.zeros_like(value)
    return np.zeros(value.shape, jax.dtypes.float0)


def _poisoned(change: jax.Array, where: jax.Array, *, of: str | None) -> jax.Array:
    return jnp.where(where, jnp.nan, jnp.zeros_like(change))


def _poisoned_transpose(cotangent: Any, change: Any, where: jax.Array, *, of: str | None) -> list[Any]:
    if isinstance(cotangent, ad.Zero):
        return [None, None]
    if of:
        raise NotImplementedError(f"jaxrl_bounds cannot differentiate {of}")
    return [_poisoned(cotangent, where & (cotangent != 0), of=None), None]


def _poisoned_batched(
    _: object, arguments: Sequence[jax.Array], axes: Sequence[int | None], *, of: str | None
) -> tuple[jax.Array, int | None]:
    """JAX also calls this under a `vmap` that maps neither argument."""
    if all(axis is None for axis in axes):
        return _poison.bind(*arguments, of=of), None
    leading = (x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(arguments, axes, strict=True))
    return _poison.bind(*jnp.broadcast_arrays(*leading), of=of), 0


_poison = Primitive("unknown_tangent")
_poison.def_impl(_poisoned)
_poison.def_abstract_eval(lambda change, where, *, of: change)
mlir.register_lowering(_poison, mlir.lower_fun(_poisoned, multiple_results=False))
ad.primitive_transposes[_poison] = _poisoned_transpose
batching.fancy_primitive_batchers[_poison] = _poisoned_batched


def unknown_tangent(value: jax.Array, source: jax.Array, where: jax.Array, of: str | None) -> Any:
    """For a solver's output that has no derivative rule, while its others do. `source` is any scalar tangent.

    It does no harm unless it is used. Then it gives NaN `where` that holds, or, in reverse mode, raises if `of`
    names the output.
    """
    if not jnp.issubdtype(value.dtype, jnp.floating):
        return zero_tangent(value)
    return _poison.bind(*(jnp.broadcast_to(x, value.shape) for x in (source, where)), of=of)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def without_slope(value: jax.Array, source: jax.Array, of: str | None, where: jax.Array | bool = True) -> jax.Array:
    """A value that depends on whatever the scalar `source` does, with an `unknown_tangent`."""
    return value


@without_slope.defjvp
def _unknown(of: str | None, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    return primals[0], unknown_tangent(primals[0], tangents[1], jnp.asarray(primals[2]), of)


@jax.custom_jvp
def with_slope(value: jax.Array, envelope: jax.Array) -> jax.Array:
    """A value with the first derivative of another."""
    return value


@with_slope.defjvp
def _borrow(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    return no_derivative(primals[0], _TWICE), tangents[1]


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
