"""Control flow written for one replicate that stays cheap under `vmap`."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import lax
from jax.custom_batching import custom_vmap, sequential_vmap

from jaxrl_bounds.numerics.trees import zeros_of

T = TypeVar("T")
U = TypeVar("U")
F = TypeVar("F", bound=Callable[..., Any])

BYTES_PER_ENTRY = 256  # room for a solver's working copies
_FREE_ENTRIES = 2**18  # less work than this takes an accelerator no less time


def on_cpu() -> bool:
    """Whether programs run on the CPU back end."""
    return jax.default_backend() == "cpu"


def lane_count(jobs: int, entries: int, most: int) -> int:
    """How many lanes an accelerator gives to jobs that hold so many numbers each.

    Chunks are even. Their size is rounded up, so that similar requests share a compilation.
    """
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 2**33)
    most = max(1, min(most, memory // (BYTES_PER_ENTRY * entries)))
    lanes = max(-(-jobs // -(-jobs // most)), 1 << (_FREE_ENTRIES // entries).bit_length() >> 1)
    return min(most, lanes + -lanes % (1 << max(0, lanes.bit_length() - 3)))


@custom_vmap
def any_lane(condition: jax.Array) -> jax.Array:
    """The condition itself; under `vmap`, one unbatched flag for whether it holds in any lane."""
    return condition


@any_lane.def_vmap
def _any_lane_batched(size: int, batched: Any, condition: jax.Array) -> tuple[jax.Array, bool]:
    return any_lane(condition.any()), False


def when(condition: jax.Array, compute: Callable[[], T], otherwise: T) -> T:
    """`compute()` if the condition holds. Under `vmap` it is skipped unless some lane needs it."""

    def chosen() -> T:
        return jax.tree.map(lambda new, old: lax.select(condition, new, old), compute(), otherwise)

    return lax.cond(any_lane(condition), chosen, lambda: otherwise)


def rarely(function: Callable[[U], T], needed: jax.Array, argument: U) -> T:
    """`function(argument)` where it is needed, and zeros elsewhere. Under `vmap`, lanes that need it run in turn."""
    function = jax.jit(function)
    shapes = jax.eval_shape(function, argument)  # a rule for vmap must not close over traced zeros
    lane = sequential_vmap(lambda needed, argument: lax.cond(needed, function, lambda _: zeros_of(shapes), argument))
    return when(needed, lambda: lane(needed, argument), zeros_of(shapes))


def in_turn(function: F) -> F:
    """Make `vmap` of a function a loop on the CPU, where lanes that wait for each other only waste time.

    The function must take all its traced values as arguments, and is not differentiable in reverse mode.
    """
    return sequential_vmap(function) if on_cpu() else function
