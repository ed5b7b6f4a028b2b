"""Float64 at the package's edge, without changing the process's JAX settings."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

P = ParamSpec("P")
T = TypeVar("T")


def require_x64() -> None:
    """Raise unless JAX computes in float64."""
    if jax.dtypes.canonicalize_dtype(np.float64) != np.float64:
        raise RuntimeError(
            "Your own JAX code, such as jit, grad or vmap, casts its inputs to float32. Add this line "
            'at the top of your program:\n    jax.config.update("jax_enable_x64", True)'
        )


def is_traced(*trees: Any) -> bool:
    """Whether any value comes from a `jit`, `grad` or `vmap`. If so, x64 must be on."""
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))
    if traced:
        require_x64()
    return traced


def known_value(tree: T) -> T | None:
    """The values as NumPy arrays if they are known now, as under a plain `grad`; None under `jit` or `vmap`."""
    frozen = jax.tree.map(lambda x: jax.lax.stop_gradient(x) if isinstance(x, jax.core.Tracer) else x, tree)
    return None if is_traced(frozen) else jax.tree.map(np.asarray, frozen)


@contextlib.contextmanager
def plain_call() -> Iterator[None]:
    """Compute at once and in float64, in this thread, whatever the caller's settings and traces."""
    with jax.enable_x64(True), jax.core.eval_context():
        yield


def to_numpy(tree: T) -> T:
    """Copy a pytree to the host. Scalars become NumPy scalars."""
    return jax.tree.map(lambda x: np.array(x)[()], tree)


def float64_call(function: Callable[P, T]) -> Callable[P, T]:
    """Make a JAX function public: NumPy float64 out of a plain call, and traceable under x64."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if is_traced(args, kwargs):
            return function(*args, **kwargs)
        with plain_call():
            return to_numpy(function(*args, **kwargs))

    return call
