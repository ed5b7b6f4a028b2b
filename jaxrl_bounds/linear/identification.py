"""The error of least squares on simulated paths. Only running sums are kept, so memory is free of the horizon."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax

from jaxrl_bounds.linear import dense, replicates
from jaxrl_bounds.linear.frame import Frame, frame_of
from jaxrl_bounds.linear.replicates import BLOCK
from jaxrl_bounds.linear.system import one_system
from jaxrl_bounds.numerics.indexing import entry, put
from jaxrl_bounds.numerics.lanes import when
from jaxrl_bounds.numerics.status import InputError, Status, failed
from jaxrl_bounds.simulation import request

_MOST_INFLATION = 1e11  # of a coefficient's variance by collinearity. Rounding errors grow by as much
_SPARE_STEPS = 4  # with fewer steps than this beyond the unknowns of a row, some paths are singular by chance
UNRESOLVED = (
    "float64 cannot resolve least squares on these paths: the regressors are collinear, as when an unstable "
    "eigenvalue is repeated. Use a shorter horizon"
)


@struct.dataclass
class IdentificationRuns:
    """Least squares on many paths of one system."""

    times: np.ndarray  # (times,)
    errors: np.ndarray  # (seeds, times): infinite until the estimate is unique, and NaN where it is not resolved
    estimates: np.ndarray  # (seeds, states, states + inputs): of [A B], at the horizon
    status: np.ndarray  # (seeds,): a failure if any of the errors is NaN


class _Paths(NamedTuple):
    """A group of paths, along the last axis, in the frame's units at `time`."""

    time: jax.Array
    state: jax.Array  # (states, lanes)
    gram: jax.Array  # (regressors, regressors, lanes): the sum of their products
    cross: jax.Array  # (states, regressors, lanes): the sum of the noise times them
    step: jax.Array  # the frame's, in these units
    units: jax.Array  # (regressors,): what 1 is in these units


def _advance(frame: Frame, origins: jax.Array, until: jax.Array, paths: _Paths) -> _Paths:
    """Go to the end of the present block of steps, or to a time before that."""
    states, size = frame.step.shape
    block, begin = jnp.divmod(paths.time, BLOCK)
    end = jnp.minimum(until - block * BLOCK, BLOCK)
    noise = replicates.block_noise(origins, block, size)

    def step(index: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        state, seen = carry
        drawn = entry(noise, index)
        seen = put(seen, index, jnp.concatenate([state, drawn[states:]]))
        return dense.applied(paths.step, entry(seen, index)) + paths.units[:states, None] * drawn[:states], seen

    state, seen = lax.fori_loop(begin, end, step, (paths.state, jnp.zeros_like(noise)))
    gram, cross = (
        sum((left[k][:, None] * seen[k] for k in range(BLOCK)), earlier)
        for left, earlier in ((seen, paths.gram), (noise[:, :states], paths.cross))
    )
    shrink = entry(frame.shrink, end - begin)
    return _Paths(
        block * BLOCK + end,
        state * shrink[:states, None],
        gram * (shrink[:, None] * shrink)[..., None],
        cross * shrink[:, None],
        paths.step * (shrink[:states, None] / shrink),
        paths.units * shrink,
    )


def _deviation(frame: Frame, paths: _Paths) -> jax.Array:
    """The estimate less the truth, as (regressors, states, lanes) with the states in the frame's basis.

    That is the noise regressed on the regressors, so the truth is never subtracted.
    """
    size, both = len(paths.units), jnp.concatenate([paths.gram, paths.cross])

    def sweep(index: jax.Array, sums: jax.Array) -> jax.Array:
        """Once every index is swept, the top block holds its inverse, and the bottom one minus the coefficients."""
        row, column = entry(sums, index), dense.column(sums, index)
        row = put(row, index, jnp.ones_like(row[0])) / entry(row, index)
        cleared = lax.dynamic_update_index_in_dim(sums, jnp.zeros_like(column), index, 1)
        return put(cleared - column[:, None] * row, index, row)

    swept = lax.fori_loop(0, size, sweep, both)
    inflation = sum(jnp.abs(swept[k, k]) * paths.gram[k, k] for k in range(size))
    deviation = dense.applied(frame.readout.T * paths.units, -swept[size:].transpose(1, 0, 2))
    return jnp.where((inflation < _MOST_INFLATION) & (paths.time <= frame.last_sound), deviation, jnp.nan)


def _frobenius(deviation: jax.Array) -> jax.Array:
    """Summed in one order, whatever the width of the machine's vectors."""
    entries = deviation.reshape(-1, deviation.shape[-1])
    return jnp.sqrt(lax.scan(lambda total, row: (total + row**2, None), jnp.zeros_like(entries[0]), entries)[0])


def _operator(deviation: jax.Array) -> jax.Array:
    return jnp.sqrt(jax.vmap(dense.squared_norm, -1)(deviation))


def _group(
    norm: Callable[[jax.Array], jax.Array], frame: Frame, times: jax.Array, origins: jax.Array
) -> tuple[jax.Array, jax.Array]:
    (states, size), lanes = frame.step.shape, len(origins)

    def record(carry: tuple[_Paths, Any], time: jax.Array) -> tuple[tuple[_Paths, Any], jax.Array]:
        before, found = carry
        paths = lax.while_loop(lambda now: now.time < time, partial(_advance, frame, origins, time), before)
        found = when(paths.time > before.time, lambda: (now := _deviation(frame, paths), norm(now)), found)
        return (paths, found), found[1]

    sums = jnp.zeros((size, size, lanes)), jnp.zeros((states, size, lanes))
    start = _Paths(jnp.int64(0), jnp.zeros((states, lanes)), *sums, jnp.asarray(frame.step), jnp.ones(size))
    (_, (deviation, _)), errors = lax.scan(record, (start, (jnp.zeros((size, states, lanes)), jnp.zeros(lanes))), times)
    return errors.T, dense.applied(frame.basis, deviation.transpose(1, 0, 2)).transpose(2, 0, 1)


_CORES = {"frobenius": partial(_group, _frobenius), "operator": partial(_group, _operator)}


def default_times(system: Any, horizon: int) -> np.ndarray:
    """Up to 128, evenly spaced in log time, from just after the estimate becomes unique."""
    first = min(sum(system.inputs.shape) + _SPARE_STEPS, horizon)
    return np.unique(np.geomspace(first, horizon, 128).round().astype(np.int64))


def simulate_identification(
    system: Any,
    horizon: float,
    seeds: float = 1000,
    *,
    seed: int = 0,
    first: int = 0,
    times: Sequence[int] | np.ndarray | None = None,
    norm: Literal["frobenius", "operator"] = "frobenius",
    workers: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> IdentificationRuns:
    """Simulate a matrix A or a `System` many times, and measure the error of least squares as the steps go by.

    Args:
        seeds, seed, first: runs replicates `first` to `first + seeds`. Replicate i depends on `seed` and i alone.
        times: increasing checkpoints; the horizon is added. By default up to 128, evenly spaced in log time.
        norm: that of the errors. The lower bound is for the Frobenius norm.
        workers, progress: as in `jaxrl_bounds.simulate`.
    """
    system = one_system(system)
    states, width = system.inputs.shape
    size, chosen = states + width, replicates.checkpoints(horizon, times)
    if norm not in _CORES:
        raise InputError(f"norm must be {' or '.join(_CORES)}, not {norm!r}")
    if width and not system.input_variance:
        raise InputError("with input_variance 0 the inputs are a function of the state, so B cannot be told from A")
    if times is None:
        chosen = default_times(system, chosen[-1])
    frame = frame_of(system if width else system.replace(input_variance=system.noise_variance))
    errors, deviations = replicates.run_replicates(
        _CORES[norm],
        (frame, request.padded(chosen)),
        replicates.Request(seeds, seed, first, workers, progress),
        lanes=64 if size < 4 else 16,
        numbers=len(request.padded(chosen)) + size * states,
        seconds=chosen[-1] * size * (size + 8) * 3e-10,
    )
    errors, early = errors[:, : len(chosen)], chosen < size + (not width)  # x_0 = 0 tells nothing
    errors[:, early] = np.inf
    deviations += np.nan if early[-1] else np.hstack([system.dynamics, system.inputs])
    status = np.where(np.isnan(errors).any(1), Status.ILL_CONDITIONED, Status.OK).astype(np.int32)
    if count := failed(status).sum():
        warnings.warn(f"{count} of {status.size} replicates failed: {UNRESOLVED}", RuntimeWarning, stacklevel=2)
    return IdentificationRuns(chosen, errors, deviations, status)
