"""`simulate`: many replicates, over all cores, from one compilation."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxrl_bounds.agents import Learner
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.calls import bare, map_first
from jaxrl_bounds.numerics import streams
from jaxrl_bounds.numerics.indexing import entry
from jaxrl_bounds.numerics.kernels import compile_whole
from jaxrl_bounds.numerics.lanes import on_cpu
from jaxrl_bounds.numerics.precision import is_traced, plain_call
from jaxrl_bounds.numerics.status import InputError, Status, failed, raise_on_failure
from jaxrl_bounds.numerics.workers import run_chunks
from jaxrl_bounds.simulation import request
from jaxrl_bounds.simulation.replicate import Record, Runs, default_block, key_of, replicate
from jaxrl_bounds.simulation.world import World, build_world

_TIMES_STEP = 64  # checkpoints are padded to a multiple of this, so that horizons share a compilation


@jax.jit
def _build_worlds(batch: MDP) -> World:
    return jax.lax.map(build_world, batch) if on_cpu() else jax.vmap(build_world)(batch)


def _chunk(
    record: Record | None,
    block: int | None,
    learners: Learner,
    worlds: World,
    times: jax.Array,
    seed: jax.Array,
    jobs: jax.Array,
    count: jax.Array,
) -> Runs:
    """Run the first `count` jobs. A job is a row of (setting, instance, replicate)."""

    def pick(tree: Any, index: jax.Array) -> Any:
        return jax.tree.map(lambda x: x[0] if len(x) == 1 else entry(x, index), tree)

    def one(job: jax.Array) -> Runs:
        origin = streams.origin(key_of(seed, job[2], job[1]))
        return replicate(record, block, pick(learners, job[0]), pick(worlds, job[1]), origin, times).replace(times=None)

    return map_first(one, jobs, count)


def _chunk_size(mdp: MDP, times: int, jobs: int) -> int:
    """On the CPU, as many jobs as give about 1 MB of output. On an accelerator, as many lanes as fit in 2 GB."""
    if on_cpu():
        return max(1, min(256, 2**17 // (2 * times + mdp.states * mdp.actions)))
    return max(1, min(jobs, 2**16, 2**25 // (mdp.states**2 * mdp.actions + times)))


def simulate(
    learner: Learner | Sequence[Learner],
    mdp: MDP,
    horizon: int | float,
    seeds: int = 100,
    *,
    seed: int = 0,
    times: Any = None,
    record: Record | None = None,
    workers: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> Runs:
    """Run a learner on a model, many times over.

    Args:
        learner: a learner. A list of them, or vectors as settings, adds a leading axis of settings.
        mdp: a model. A batch adds an axis of instances.
        horizon: the number of steps.
        seeds: the number of replicates. Replicate i depends on `seed`, i and its instance's index alone.
        seed: selects the random numbers.
        times: increasing checkpoints; the horizon is added. By default, up to 64 evenly spaced in log time.
        record: `record(mdp, counts, memory)` gives any pytree of arrays to keep at each checkpoint.
        workers: the number of threads; by default, one for each core.
        progress: called with the number of replicates that have just finished.

    A single model that cannot be simulated raises. An instance of a batch or a replicate that fails gets a
    status and NaN, with a warning, and the others are unaffected.

    >>> from jaxrl_bounds import agents, models
    >>> simulate(agents.UCRL2(), models.riverswim(), 1000, seeds=8, times=[10, 100]).regret.shape
    (8, 3)
    """
    if is_traced(learner, mdp, horizon, seed, times):
        raise InputError("simulate runs on the host: under jit or vmap, use jaxrl_bounds.simulation.run")
    model = bare(mdp)
    learners, settings = request.settings_of(learner)
    kept = request.checkpoints(horizon, times)
    seeds = request.whole_number("the number of seeds", seeds, 1, request.MAX_SEEDS)
    seed = request.whole_number("the seed", seed, 0, 2**53)
    if workers is not None:
        workers = request.whole_number("the number of workers", workers, 1, 1024)
    shape = (*settings, *model.batch_shape, seeds)
    grid, jobs = (math.prod(settings), math.prod(model.batch_shape), seeds), math.prod(shape)
    output = 8 * jobs * (2 * kept.size + model.states * model.actions)
    if output > request.MAX_OUTPUT_BYTES:
        raise InputError(
            f"the results would take {output / 2**30:,.0f} GB, past the limit of {request.MAX_OUTPUT_BYTES >> 30} GB: "
            "ask for fewer seeds or times, or split the work over calls with different values of seed"
        )

    if not model.batch_shape:
        mdp.validate()
    padded = np.pad(kept, (0, -kept.size % _TIMES_STEP), "edge")
    with plain_call():
        worlds = _build_worlds(model if model.batch_shape else jax.tree.map(lambda x: x[None], model))
        if not model.batch_shape:
            raise_on_failure(np.asarray(worlds.status)[0])
        program = functools.partial(
            compile_whole(_chunk, record, default_block()), *jax.device_put((learners, worlds, padded, seed))
        )
        size = _chunk_size(model, padded.size, jobs)
        blank = program(np.zeros((size, 3), np.int64), 0) if on_cpu() else jax.eval_shape(program, np.zeros((size, 3), np.int64), 0)

    def trimmed(runs: Runs) -> Runs:
        regret, realised, records = jax.tree.map(
            lambda x: x[:, : kept.size], (runs.regret, runs.realised_regret, runs.records)
        )
        return runs.replace(regret=regret, realised_regret=realised, records=records)

    results = jax.tree.map(lambda x: np.empty((jobs, *x.shape[1:]), x.dtype), trimmed(jax.tree.map(lambda x: np.empty(x.shape, x.dtype), blank)))

    def work(start: int, stop: int) -> None:
        numbers = np.minimum(np.arange(start, start + size), stop - 1)
        part = trimmed(jax.tree.map(np.asarray, program(np.stack(np.unravel_index(numbers, grid), -1), stop - start)))
        for whole, piece in zip(jax.tree.leaves(results), jax.tree.leaves(part), strict=True):
            whole[start:stop] = piece[: stop - start]
        if progress:
            progress(stop - start)

    run_chunks(work, jobs, least=1 if on_cpu() else size, most=size, workers=workers)
    bad = results.status[failed(results.status)]
    if bad.size:
        warnings.warn(f"{bad.size} of {jobs} replicates failed: {Status(bad[0]).advice}", RuntimeWarning, stacklevel=2)
    return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), results).replace(times=kept)
