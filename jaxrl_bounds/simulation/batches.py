"""Many replicates of any task, over all cores, from one compilation."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxrl_bounds.agents import Episodic, Learner
from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.calls import bare
from jaxrl_bounds.numerics import streams
from jaxrl_bounds.numerics.batching import map_first
from jaxrl_bounds.numerics.indexing import entry
from jaxrl_bounds.numerics.kernels import compile_whole
from jaxrl_bounds.numerics.lanes import lane_count, on_cpu
from jaxrl_bounds.numerics.precision import is_traced, plain_call
from jaxrl_bounds.numerics.status import InputError, LongRunWarning, raise_on_failure
from jaxrl_bounds.numerics.trees import Node
from jaxrl_bounds.numerics.workers import default_workers
from jaxrl_bounds.simulation import request
from jaxrl_bounds.simulation.forecast import duration, least_planning_seconds, seconds_for
from jaxrl_bounds.simulation.leap import leap_cost
from jaxrl_bounds.simulation.replicate import check_kind, default_block, key_of
from jaxrl_bounds.simulation.settings import settings_of
from jaxrl_bounds.simulation.world import World

_MOST_LANES = 2**16
_LARGE_MODEL = 2**17  # entries, from which a plan takes longer than a call
_PILOTED_SETTINGS = 4
_PILOT_STEPS = 10**6  # one short run would time only the call


class Task(Node):
    """What one replicate does. Its result is a dataclass with `times`, `episodes` and `status`."""

    engine: str = struct.field(pytree_node=False)  # "step", "auto" or "leap"; "bulk" if time hardly grows with samples

    curves: ClassVar[tuple[str, ...]]  # the result's fields that have an entry for each checkpoint
    pads: ClassVar[bool] = True  # whether the checkpoints are padded, so that horizons share a compilation

    def check_kind(self, learner: Any) -> None:
        """Refuse a learner of the wrong kind."""
        check_kind(learner)

    def world(self, mdp: MDP) -> World:
        """What all replicates on one model share."""
        raise NotImplementedError

    def replicate(self, block: int | None, learner: Any, world: Any, origin: jax.Array, times: jax.Array) -> Any:
        """One run."""
        raise NotImplementedError


def _worlds(task: Task, batch: MDP, count: jax.Array) -> World:
    return map_first(task.world, batch, count)


def build_worlds(task: Task, mdp: MDP, room: int = 1) -> Any:
    """The task's worlds along a leading axis, padded to at least `room`. A single model's failure raises."""
    model = bare(mdp)
    batch = model if model.batch_shape else jax.tree.map(lambda x: x[None], model)
    (count,) = batch.batch_shape
    batch = batch if room <= count else jax.tree.map(lambda x: x[np.minimum(np.arange(room), count - 1)], batch)
    with plain_call():
        worlds = compile_whole(_worlds)(task, batch, count)
    if not model.batch_shape:
        raise_on_failure(np.asarray(worlds.status)[0])
    return worlds


class Part(NamedTuple):
    """Where a batch lies in a larger study."""

    instance: int = 0  # the number of its first
    replicate: int = 0  # likewise
    room: int = 1  # parts with up to so many instances share one compilation


def _chunk(
    block: int | None,
    task: Task,
    learners: Learner,
    worlds: World,
    times: jax.Array,
    numbers: jax.Array,
    jobs: jax.Array,
    count: jax.Array,
) -> Any:
    """Run the first `count` jobs, each a row of (setting, instance, replicate).

    `numbers` are the seed, and the numbers of the first instance and the first replicate.
    """

    def pick(tree: Any, index: jax.Array) -> Any:
        return jax.tree.map(lambda x: x[0] if len(x) == 1 else entry(x, index), tree)

    def one(job: jax.Array, times: jax.Array) -> Any:
        origin = streams.origin(key_of(numbers[0], numbers[2] + job[2], numbers[1] + job[1]))
        return task.replicate(block, pick(learners, job[0]), pick(worlds, job[1]), origin, times).replace(times=None)

    if block:  # in lockstep every lane runs, so spare ones get a horizon of 0
        return jax.vmap(one)(jobs, times * (jnp.arange(len(jobs)) < count)[:, None])
    return map_first(lambda job: one(job, times), jobs, count)


def _chunk_size(mdp: MDP, times: int, jobs: int) -> int:
    """On the CPU, as many jobs as give about 1 MB of output. On an accelerator, as many lanes as fit."""
    if on_cpu():
        return max(1, min(1024, 2**17 // (2 * times + mdp.states * mdp.actions)))
    return lane_count(jobs, mdp.states**2 * mdp.actions + times, _MOST_LANES)


class Batch:
    """A task for each setting, instance and seed, checked. It can be compiled ahead of its run."""

    def __init__(
        self, task: Task, learner: Learner | Sequence[Learner], mdp: MDP, sizes: request.Sizes, part: Part | None = None
    ) -> None:
        if is_traced(learner, mdp):
            raise InputError(request.ON_THE_HOST)
        model, self.task, self.part = bare(mdp), task, part or Part()
        self.learners, settings = settings_of(learner, model, task.check_kind)
        self.times, seeds, self.seed, self.workers = sizes
        self.shape = (*settings, *model.batch_shape, seeds)
        self.grid = (math.prod(settings), math.prod(model.batch_shape), seeds)
        self.jobs = math.prod(self.shape)
        self._padded = request.padded(self.times) if task.pads else self.times
        self.size = _chunk_size(model, self._padded.size, self.jobs)
        self.model = model
        if not model.batch_shape:
            mdp.validate()

    @functools.cached_property
    def _program(self) -> Callable[..., Any]:
        """A function that runs a range of jobs, and can stop them early."""
        fixed, times = (self.task, self.learners, self.worlds), self._padded
        compiled, numbers = compile_whole(_chunk, default_block()), np.array([self.seed, *self.part[:2]], np.int64)

        def program(start: int, stop: int, steps: int = request.MAX_SAMPLES) -> Any:
            places = np.minimum(np.arange(start, start + self.size), self.jobs - 1)
            jobs = np.stack(np.unravel_index(places, self.grid), -1)
            runs = compiled(*fixed, np.minimum(times, steps), numbers, jobs, stop - start)
            runs = jax.tree.map(lambda x: np.asarray(x)[: stop - start], runs)
            curves = {name: getattr(runs, name) for name in self.task.curves}
            return runs.replace(**jax.tree.map(lambda x: x[:, : self.times.size], curves))

        return program

    @functools.cached_property
    def worlds(self) -> Any:
        """The models, solved and tabulated, with a leading instance axis."""
        return build_worlds(self.task, self.model, self.part.room)

    def compile(self) -> Any:
        """Compile, by running no jobs. The result shows the shapes of the outputs."""
        with plain_call():
            return self._program(0, 0)

    def forecast(self) -> float | None:
        """Roughly how many seconds `run` will take; None if leaps keep that from growing with the horizon."""
        if self.task.engine == "bulk" or (self.task.engine != "step" and getattr(self.learners, "plans_seldom", False)):
            return None
        self.compile()
        cost, each = None if self.task.engine == "step" else leap_cost(self.model.states), self.jobs // self.grid[0]
        together = min(self.size, each, max(_PILOT_STEPS // int(self.times[-1]), 1) if on_cpu() else each)

        def pilot(first: int, steps: int) -> int:
            return int(self._program(first, first + together, steps).episodes.max())

        firsts = each * np.unique(np.linspace(0, self.grid[0] - 1, _PILOTED_SETTINGS).round().astype(int))
        with plain_call():
            times = [
                seconds_for(functools.partial(pilot, first), int(self.times[-1]), cost) for first in firsts.tolist()
            ]
        threads = min(self.workers or default_workers(), default_workers())
        return sum(filter(None, times)) / len(times) * -(-self.jobs // (together * threads)) or None

    def _least_planning_seconds(self, repeats: float) -> float:
        """0 where the model is too small, or the runs too few, for planning to take long."""
        entries = self.model.states**2 * self.model.actions
        if entries < _LARGE_MODEL or repeats * self.jobs * entries < 100 * _LARGE_MODEL or not on_cpu():
            return 0.0
        self.compile()
        with plain_call():
            each = least_planning_seconds(
                lambda steps: int(self._program(0, 1, steps).episodes.max()), int(self.times[-1])
            )
        return each * -(-self.jobs // min(self.workers or default_workers(), default_workers()))

    def warn_if_long(self, repeats: float = 1) -> None:
        """Give the forecast for so many such runs, if they are large enough to be worth one and take half a minute."""
        episodic = isinstance(self.learners, Episodic)
        if episodic and (seconds := repeats * self._least_planning_seconds(repeats)) > 30:
            message = (
                f"{self.learners.title} plans slowly on a model of this size: this will take at least "
                f"{duration(seconds)}, and perhaps a hundred times that. Fewer seeds take less"
            )
            warnings.warn(message, LongRunWarning, stacklevel=4)
        elif (
            repeats * self.jobs * int(self.times[-1]) >= (10**10 if episodic else 10**7)
            and (seconds := repeats * (self.forecast() or 0)) > 30
        ):
            cause = "leaps little, as its episodes stay short" if self.task.engine != "step" else "takes every step"
            message = f"{self.learners.title} {cause}: this will take about {duration(seconds)}"
            warnings.warn(message, LongRunWarning, stacklevel=4)

    def run(self, progress: Callable[[int], None] | None = None) -> Any:
        """Run every job."""
        with plain_call():
            program, least = self._program, 1 if on_cpu() else self.size
        results = request.collect(
            program, self.jobs, least=least, most=self.size, workers=self.workers, progress=progress
        )
        return jax.tree.map(lambda x: x.reshape(*self.shape, *x.shape[1:]), results).replace(times=self.times)

    def run_with_warnings(self, progress: Callable[[int], None] | None = None) -> Any:
        """Run, and warn of a long wait before and of failures after."""
        request.check_output(self.jobs * (2 * self.times.size + self.model.mask.shape[-1] * self.model.states))
        self.warn_if_long()
        runs = self.run(progress)
        request.warn_of_failures(runs.status, stacklevel=4)
        return runs
