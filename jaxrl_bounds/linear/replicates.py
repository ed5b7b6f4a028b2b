"""What the simulations of linear systems share: their random numbers, and running replicates over the cores."""

import math
import threading
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_bounds.numerics import elementary, streams
from jaxrl_bounds.numerics.arguments import whole_number
from jaxrl_bounds.numerics.batching import map_first
from jaxrl_bounds.numerics.kernels import compile_whole
from jaxrl_bounds.numerics.lanes import lane_count, on_cpu
from jaxrl_bounds.numerics.precision import plain_call
from jaxrl_bounds.numerics.status import LongRunWarning
from jaxrl_bounds.numerics.workers import default_workers
from jaxrl_bounds.simulation import request
from jaxrl_bounds.simulation.forecast import duration
from jaxrl_bounds.simulation.replicate import key_of

BLOCK = 16  # steps whose noise is drawn together
MAX_HORIZON = 10**10
_CHUNK_NUMBERS = 2**17


class Request(NamedTuple):
    """Which replicates to run, and how, as the user gave it."""

    seeds: Any
    seed: Any
    first: Any
    workers: Any
    progress: Callable[[int], None] | None


def checkpoints(horizon: Any, times: Any) -> np.ndarray:
    """The times to record. Every step is simulated, so the horizon has a lower limit than for an MDP."""
    return request.checkpoints(whole_number("the horizon", horizon, 1, MAX_HORIZON), times)


def origin(seed: jax.Array, index: jax.Array) -> jax.Array:
    """Where the stream of a replicate starts."""
    return streams.origin(key_of(seed, index, jnp.int64(0)))


def block_noise(origins: jax.Array, block: jax.Array, size: int) -> jax.Array:
    """Standard normal draws for a block of steps, as (BLOCK, size, lanes).

    Box and Muller's method, using both its sine and its cosine.
    """
    pairs = BLOCK // 2 * size
    starts = streams.advance(origins, 2 * (pairs * block + lax.iota(jnp.int64, pairs)[:, None]))
    radius = jnp.sqrt(-2 * elementary.log(streams.uniform(streams.word(starts))))
    turns = streams.uniform(streams.word(starts + streams.STRIDE)) + jnp.array([0, 0.25])[:, None, None]
    folded = jnp.pi * (2 * jnp.abs(turns - jnp.round(turns)) - 0.5)
    return (radius * elementary.sine(folded)).reshape(BLOCK, size, len(origins))


def _chunk(core: Callable[..., Any], arguments: Any, seed: jax.Array, indices: jax.Array, count: jax.Array) -> Any:
    return map_first(lambda group: core(*arguments, jax.vmap(origin, (None, 0))(seed, group)), indices, count)


def run_replicates(
    core: Callable[..., Any],
    arguments: tuple[Any, ...],
    asked: Request,
    *,
    lanes: int,
    numbers: int,
    seconds: float,
) -> Any:
    """Apply `core(*arguments, origins)` to replicates `first` to `first + seeds`, `lanes` of them at a time.

    The core's results have a first axis of lanes. One replicate gives so many `numbers`, in roughly so many `seconds`.
    """
    _, seeds, seed, workers = request.sizes(1, None, asked.seeds, asked.seed, asked.workers)
    first = whole_number("the first replicate", asked.first, 0, 2**53)
    request.check_output(seeds * numbers)
    groups = -(-seeds // lanes)
    if on_cpu() and (total := seconds * lanes * math.ceil(groups / (workers or default_workers()))) > 60:
        warnings.warn(
            f"every step is simulated: this will take roughly {duration(total)}", LongRunWarning, stacklevel=3
        )
    size = max(1, _CHUNK_NUMBERS // (lanes * numbers)) if on_cpu() else lane_count(groups, lanes * numbers, 2**16)
    compiled = compile_whole(_chunk, core)

    def program(start: int, stop: int) -> Any:
        indices = first + start * lanes + np.arange(size * lanes).reshape(size, lanes)
        return compiled(arguments, np.int64(seed), indices, stop - start)

    def advance(groups: int) -> None:
        """The last group may have spare lanes."""
        with counting:
            done[0] += (count := min(groups * lanes, seeds - done[0]))
        if asked.progress:
            asked.progress(count)

    done, counting = [0], threading.Lock()
    with plain_call():
        arguments = jax.device_put(arguments)
    results = request.collect(
        program, groups, least=1 if on_cpu() else size, most=size, workers=workers, progress=advance
    )
    return jax.tree.map(lambda x: x.reshape(groups * lanes, *x.shape[2:])[:seeds], results)
