"""Latent values: the parameters and choices that witness a model's membership of a structure."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree

_FIT_STEPS = 200


def split_latent(latent: Any) -> tuple[jax.Array, Callable[[jax.Array], Any]]:
    """The floats as one vector, and a function that puts other floats in their place."""
    leaves, tree = jax.tree.flatten(latent)
    floats = {
        i: jnp.asarray(x, jnp.float64) for i, x in enumerate(leaves) if jnp.issubdtype(jnp.result_type(x), jnp.floating)
    }
    if not floats:
        return jnp.zeros(0), lambda _: latent
    vector, unravel = ravel_pytree(floats)

    def restore(vector: jax.Array) -> Any:
        new = unravel(vector)
        return jax.tree.unflatten(tree, [new.get(i, leaf) for i, leaf in enumerate(leaves)])

    return vector, restore


def fit_latent(excess: Callable[[Any], jax.Array], guess: Any) -> Any:
    """Floats near the guess that make the excess least in the sense of squares, by Levenberg and Marquardt's method."""
    start, restore = split_latent(guess)
    if not start.size:
        return guess

    def residuals(vector: jax.Array) -> jax.Array:
        return excess(restore(vector))

    def improve(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        vector, now, damping, steps = carry
        jacobian = jax.jacfwd(residuals)(vector)
        normal = jacobian.T @ jacobian
        trial = vector - jnp.linalg.solve(normal + damping * jnp.trace(normal) * jnp.eye(start.size), now @ jacobian)
        new = residuals(trial)
        better = new @ new < (1 - 1e-9) * (now @ now)
        damping = jnp.maximum(damping * jnp.where(better, 0.2, 8.0), 1e-15)
        return jnp.where(better, trial, vector), jnp.where(better, new, now), damping, steps + 1

    def unfinished(carry: tuple[jax.Array, ...]) -> jax.Array:
        return (carry[1] @ carry[1] > 1e-27) & (carry[2] < 1e4) & (carry[3] < _FIT_STEPS)

    first: tuple[jax.Array, ...] = start, residuals(start), jnp.float64(1e-3), jnp.int32(0)
    return restore(lax.while_loop(unfinished, improve, first)[0])
