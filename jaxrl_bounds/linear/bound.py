"""The least time in which any estimator can identify a linear system (Jedra and Proutiere, arXiv 1903.10343)."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax

from jaxrl_bounds.linear import spans
from jaxrl_bounds.linear.calls import SAFETY, Task, evaluate, nudged
from jaxrl_bounds.linear.system import System, closed_loop, rules
from jaxrl_bounds.numerics.derivatives import implicit
from jaxrl_bounds.numerics.indexing import entry, put
from jaxrl_bounds.numerics.precision import is_traced
from jaxrl_bounds.numerics.status import Status, first_failure, flag


@struct.dataclass
class IdentificationBound:
    """A lower bound on the steps that identification takes."""

    steps: Any  # a whole number, or infinite
    smooth: Any  # in (steps - 1, steps]: where the information, interpolated linearly, is enough. Differentiable
    error: Any  # an estimate of the rounding error of `smooth`
    status: Any


class _Crossing(NamedTuple):
    """The last time at which the information falls short, and the information then and a step later."""

    time: jax.Array
    short: jax.Array
    enough: jax.Array  # infinite if the search ran out of steps


def _search(system: System, needed: jax.Array, pivoting: jax.Array) -> _Crossing:
    """Double a span until it is long enough, then settle its binary digits from the top, with the spans kept."""
    single = spans.one_step(system)

    def probe(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        span, kept, level, short, enough = carry
        longer = spans.join(span, jax.tree.map(lambda x: entry(x, level), kept), pivoting)
        information = spans.least_eigenvalue(system, longer)
        accept = information < needed
        rising = accept & (enough == jnp.inf)
        following = jnp.where(rising, level + (span.steps > 0), level - 1)
        kept = jax.tree.map(lambda x, new: put(x, jnp.where(rising, following, spans.BITS), new), kept, longer)
        short = jnp.where(accept | jnp.isnan(information), information, short)
        enough = jnp.where(accept, enough, jnp.minimum(information, 1e300))
        return spans.either(accept, longer, span), kept, following, short, enough

    def unfinished(carry: tuple[Any, ...]) -> jax.Array:
        return (carry[2] >= 0) & (carry[2] < spans.BITS) & ~jnp.isnan(carry[3])

    kept = jax.tree.map(lambda x: jnp.broadcast_to(x, (spans.BITS + 1, *x.shape)), single)
    start = spans.no_steps(len(single.end)), kept, jnp.int64(0), jnp.float64(0), jnp.float64(jnp.inf)
    span, _, _, short, enough = lax.while_loop(unfinished, probe, start)
    return _Crossing(span.steps + 1, short, enough)


def _attempt(system: System, needed: jax.Array, tolerance: jax.Array, pivoting: jax.Array) -> IdentificationBound:
    """Search for the system and its nudged copies, and trust the answer only as far as they agree."""
    time, short, enough = lax.map(lambda copy: _search(copy, needed, pivoting), nudged(system))
    part = (needed - short) / (enough - short)
    smooth = time[0] + part[0]
    error = SAFETY * jnp.abs(time - time[0] + part - part[0]).max() + 2.0**-52 * smooth
    # A jump of many orders in one step would leave the same time in every copy, even if it were only noise.
    steady = ((time != time[0]) | (jnp.abs(enough - enough[0]) <= 1e-3 * enough[0])).all()
    resolved = steady & ((error < jnp.minimum(part[0], 1 - part[0])) | (error <= tolerance * smooth))
    status = first_failure(flag((enough == jnp.inf).all(), Status.OVERFLOW), flag(~resolved, Status.ILL_CONDITIONED))
    return IdentificationBound(time[0] + 1, smooth, error, status)


def _solve(problem: tuple[System, jax.Array, jax.Array]) -> tuple[jax.Array, tuple[IdentificationBound, jax.Array]]:
    """First with pivoting. If that fails, again without, which is far sharper on triangular matrices.

    Growing modes can defeat the second way, so unless there are plainly none it must agree with the first.
    """
    loop = closed_loop(problem[0])
    tame = ((jnp.tril(loop, -1) == 0).all() | (jnp.triu(loop, 1) == 0).all()) & (
        jnp.abs(jnp.triu(jnp.tril(loop))) <= 1
    ).all()

    def retry(carry: tuple[IdentificationBound, jax.Array]) -> tuple[IdentificationBound, jax.Array]:
        earlier, attempts = carry
        result = _attempt(*problem, attempts == 0)
        agrees = (attempts == 0) | tame | (jnp.abs(result.smooth - earlier.smooth) <= earlier.error)
        return jax.tree.map(lambda new, old: jnp.where(agrees, new, old), result, earlier), attempts + 1

    def unresolved(carry: tuple[IdentificationBound, jax.Array]) -> jax.Array:
        result, attempts = carry
        return (
            (attempts < 2) & (result.status == Status.ILL_CONDITIONED) & (tame | (result.error < 0.1 * result.smooth))
        )

    blank = IdentificationBound(jnp.float64(1), jnp.float64(1), jnp.float64(0), jnp.int32(Status.ILL_CONDITIONED))
    result, attempts = lax.while_loop(unresolved, retry, (blank, jnp.int64(0)))
    return result.smooth, (result, attempts == 1)


def _tangent(problem: Any, change: Any, solved: Any) -> jax.Array:
    """From the information on both sides of the crossing. For a long time, one step would be lost in rounding."""
    result, pivoting = solved[1]
    reach = jnp.floor(result.steps * 2.0**-16)
    times = jnp.stack([result.steps - 1 - reach, result.steps + reach])

    def crossing(system: System, needed: jax.Array) -> jax.Array:
        short, enough = lax.map(lambda time: spans.information_at(system, time, pivoting), times)
        return (1 + 2 * reach) * (needed - short) / (enough - short)

    return jax.jvp(crossing, problem[:2], change[:2])[1]


def needed_information(xp: Any, epsilon: Any, delta: Any) -> Any:
    """What the least eigenvalue must reach to tell a system from every other that is 2 epsilon away."""
    return -xp.log(2.4 * delta) / (2 * epsilon**2)


def _core(system: System, epsilon: jax.Array, delta: jax.Array, tolerance: jax.Array) -> IdentificationBound:
    needed = needed_information(jnp, epsilon, delta)
    trivial, blind = needed <= 0, (system.input_variance == 0) & (system.inputs.size > 0)
    special, known = trivial | blind, jnp.where(trivial, 1.0, jnp.inf)
    system = system.replace(input_variance=jnp.where(blind, 1.0, system.input_variance))
    smooth, (result, _) = implicit(_solve, _tangent)((system, jnp.where(special, 1.0, needed), tolerance))
    every_input = sum(x.sum() for x in jax.tree.leaves((system, epsilon, delta)))  # so a failure voids each slope
    return IdentificationBound(
        jnp.where(special, known, result.steps),
        jnp.where(special, known, smooth) + 0 * every_input,
        jnp.where(special, 0.0, result.error),
        jnp.where(special, 0, result.status),
    )


def accuracy_rules(epsilon: Any, delta: Any) -> Iterator[tuple[Any, str]]:
    """The ranges of the accuracy and the risk."""
    yield (epsilon > 0) & (epsilon < 1e100), "epsilon must be positive and below 1e100"
    yield (delta > 0) & (delta < 1), "delta must be between 0 and 1"


def _rules(xp: Any, system: System, epsilon: Any, delta: Any, tolerance: Any) -> Iterator[tuple[Any, str]]:
    yield from rules(xp, system)
    yield from accuracy_rules(epsilon, delta)
    yield (tolerance >= 0) & (tolerance <= 0.1), "tolerance must be from 0 to 0.1"


_UNRESOLVED = (
    "float64 cannot resolve this bound: it changes with the last bits of the matrices, as for a long time near "
    "a repeated eigenvalue of modulus 1. Give A in triangular form, or raise epsilon or the tolerance"
)
_TOO_LONG = f"the bound is past the limit of {2.0**spans.BITS:.1e} steps: raise epsilon"
_TASK = Task(_core, _rules, ((Status.ILL_CONDITIONED, _UNRESOLVED), (Status.OVERFLOW, _TOO_LONG)))


def identification_bound(
    system: Any, epsilon: Any, delta: Any, *, tolerance: Any = 1e-9, throw: bool = True
) -> IdentificationBound:
    """The first t at which the sum of E z z' over times 0 to t - 1 is at least log(1 / (2.4 delta)) / (2 epsilon^2).

    z = (x, u), in units of the noise. No estimator that is within epsilon (Frobenius norm) with probability
    1 - delta from some time on, for every system within 3 epsilon, can be so from an earlier time.

    Args:
        system: a matrix A, or a `System`, for which [A B] is to be estimated.
        epsilon, delta: the accuracy and the risk. Arrays broadcast with a batch of systems.
        tolerance: the relative error to accept where rounding leaves the last digits open.
        throw: if false, a failure gives its status and NaN, as it does under a trace.
    """
    return evaluate(_TASK, system, throw=throw, epsilon=epsilon, delta=delta, tolerance=tolerance)


def sample_complexity_bound(system: Any, epsilon: Any, delta: Any, **options: Any) -> Any:
    """The `steps` of `identification_bound`: an int from one plain call that finds it finite, else floats.

    >>> sample_complexity_bound([[1.2, 0.3], [0.2, 0.5]], 0.05, 0.05)
    350
    """
    steps = identification_bound(system, epsilon, delta, **options).steps
    return steps if is_traced(steps) or steps.ndim or not math.isfinite(steps) else int(steps)
