"""Extended value iteration: planning in the best model of a confidence set."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.numerics.indexing import entry
from jaxrl_bounds.numerics.precision import require_x64
from jaxrl_bounds.numerics.status import Status, flag
from jaxrl_bounds.planning.howard import MAX_ITERATIONS

_PLAIN_SWEEPS = 512  # before any jump
_BLOCK = 32
_LATE_DAMPING = 0.5  # which ends the oscillation of a periodic model soonest


class _Sweep(NamedTuple):
    values: jax.Array
    totals: jax.Array
    change: jax.Array
    span: jax.Array
    sweeps: jax.Array
    notes: Any


class Optimism(NamedTuple):
    """A policy whose optimistic gain is within the tolerance of `gain`, which no model of the set exceeds."""

    policy: Int[Array, " S"]
    gain: Float[Array, ""]
    values: Float[Array, " S"]
    status: Int[Array, ""]
    notes: Any


def extended_value_iteration(
    rewards: Float[Array, "S A"],
    best_next: Callable[..., Any],
    mask: Bool[Array, "S A"],
    tolerance: jax.Array,
    max_iterations: jax.Array | int = MAX_ITERATIONS,
    damping: float = 1.0,
    *,
    start: Float[Array, " S"] | None = None,
    notes: Any = None,
    present: Bool[Array, " S"] | None = None,
) -> Optimism:
    """Iterate u(x) <- max_a rewards(x, a) + best_next(u)(x, a), for use inside traced code.

    A slow iteration is damped and extrapolated, so periodic and slowly mixing models converge too. The test for
    stopping is always that of a plain update, so its guarantee holds.

    Args:
        rewards: the optimistic rewards.
        best_next: the greatest mean of u over each pair's confidence set, such as `max_l1` or `max_kl`.
        mask: the available actions.
        tolerance: stop once the span of an update is below it, or below the rounding of u if that is at most
            1e-5. Ties go to the lowest action.
        max_iterations: a cap on the updates.
        damping: the share of each update to take from the start. Below 1, periodic models converge sooner.
        start: the first u, by default 0. The guarantee at the stop does not depend on it.
        notes: if given, `best_next(u, notes)` also returns the notes for its next call.
        present: the states that can be reached, as in `Spec`. No plan counts on getting to the others.

    Reference: Jaksch, Ortner and Auer (2010), section 3.1.2.
    """
    require_x64()
    rewards = jnp.where(mask, rewards, -jnp.inf)
    present = jnp.ones(len(rewards), bool) if present is None else present
    first_present = jnp.argmax(present)

    def sweep(now: _Sweep) -> _Sweep:
        values = jnp.where(present, now.values, now.values.min())
        means, later = (best_next(values), None) if notes is None else best_next(values, now.notes)
        return update(now.values, rewards + means, now.sweeps, later)

    def update(values: jax.Array, totals: jax.Array, count: jax.Array, notes: Any) -> _Sweep:
        change = totals.max(-1) - values
        change = jnp.where(present, change, entry(change, first_present))
        values += jnp.where(count < _PLAIN_SWEEPS, damping, min(damping, _LATE_DAMPING)) * change
        return _Sweep(values - values.max(), totals, change, jnp.ptp(change), count + 1, notes)

    def limit(now: _Sweep) -> jax.Array:
        return jnp.maximum(tolerance, jnp.minimum(-2e-15 * now.values.min(), 1e-5))

    def unfinished(now: _Sweep, most: jax.Array | int = max_iterations) -> jax.Array:
        return (now.span > limit(now)) & (now.sweeps < most)

    def jump_and_sweep(carry: tuple[_Sweep, _Sweep, jax.Array]) -> tuple[_Sweep, _Sweep, jax.Array]:
        """After a block, what is left of an update changes slowly, so take many at once. Undo a jump that did harm."""
        now, before, stride = carry
        helped = (now.span <= before.span * (1 + 1e-6)) | (stride < 1)
        base = jax.tree.map(functools.partial(jnp.where, helped), now._replace(notes=None), before)
        stride = jnp.where(helped, jnp.clip(4 * stride, 1, 1e18), stride / 16) * (now.sweeps >= _PLAIN_SWEEPS)
        moved = now._replace(values=base.values + stride * (base.change - base.change.max()))
        end = jnp.minimum(jnp.maximum(now.sweeps + _BLOCK, _PLAIN_SWEEPS), max_iterations)
        return lax.while_loop(functools.partial(unfinished, most=end), sweep, moved), base, stride

    zeros = jnp.zeros(len(rewards))
    if start is None:
        first = update(zeros, rewards, jnp.int64(0), notes)
    else:
        first = _Sweep(start, rewards, zeros, jnp.float64(jnp.inf), jnp.int64(0), notes)
    carry = first, first._replace(notes=None), jnp.float64(0)
    last = lax.while_loop(lambda carry: unfinished(carry[0]), jump_and_sweep, carry)[0]
    best = last.totals.max(-1, keepdims=True)
    policy = jnp.argmax(last.totals >= best - jnp.minimum(1e-12 * jnp.abs(best).max(), tolerance), -1)
    status = flag(~(last.span <= limit(last)), Status.ITERATION_CAP)
    return Optimism(policy, last.change.max(), last.values, status, last.notes)
