"""Learning along one trajectory: the steps at which the policy is more than epsilon from the best."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrl_bounds.agents import Discounted, Episodic, Learner, Plan, Stepwise
from jaxrl_bounds.bounds import Goal
from jaxrl_bounds.mdp import MDP, Counts, Spec, Transition
from jaxrl_bounds.mdp.calls import bare
from jaxrl_bounds.numerics.indexing import entry
from jaxrl_bounds.numerics.lanes import any_lane
from jaxrl_bounds.simulation import request
from jaxrl_bounds.simulation.batches import Batch, Task
from jaxrl_bounds.simulation.judge import DiscountedWorld, Verdict
from jaxrl_bounds.simulation.replicate import Engine, engine_for, replicate
from jaxrl_bounds.simulation.settings import specimen


class OnlineRuns(struct.PyTreeNode):
    """Replicates along one trajectory. The leading axes are those of `Runs`, and a failed replicate has NaN."""

    times: Int[Array, " times"]
    mistakes: Float[Array, "*runs times"]  # the steps so far whose policy lost more than epsilon from their state
    loss: Float[Array, "*runs times"]  # the greatest V* - V of the last step's policy, over all present states
    reward: Float[Array, "*runs times"]  # the total received
    stopped: Float[Array, "*runs"]  # when it named the best policy; inf if it did not
    episodes: Int[Array, "*runs"]
    status: Int[Array, "*runs"]


class _Memory(NamedTuple):
    own: Any  # the learner's, which never sees the rest
    verdict: Verdict
    mistakes: jax.Array
    seen: jax.Array  # each state's visits when the policy was chosen; for a stepwise learner, its count of episodes


class _StepwiseMemory(_Memory):
    @property
    def status(self) -> Any:
        return getattr(self.own, "status", 0)

    @property
    def episodes(self) -> jax.Array:
        return self.seen


class _Judged(Learner):
    """Wraps a learner, so that the usual engines count its mistakes."""

    learner: Any
    world: DiscountedWorld
    epsilon: jax.Array

    def settings_status(self) -> jax.Array:
        return self.learner.settings_status()


class _JudgedEpisodic(_Judged, Episodic):
    @property
    def stops_after_quota(self) -> bool:  # type: ignore[override]
        return self.learner.stops_after_quota

    def init(self, spec: Spec) -> _Memory:
        return _Memory(
            self.learner.init(spec), Verdict.start(self.world), jnp.int64(0), jnp.zeros(spec.states, jnp.int64)
        )

    def mistakes(self, memory: _Memory, counts: Counts) -> jax.Array:
        return memory.mistakes + ((counts.visits.sum(-1) - memory.seen) * (memory.verdict.losses > self.epsilon)).sum()

    def plan(self, memory: _Memory, counts: Counts, key: jax.Array) -> tuple[_Memory, Plan]:
        own, plan = self.learner.plan(memory.own, counts, key)
        verdict = memory.verdict.of(self.world, plan.checked(self.world.spec).policy)
        return _Memory(own, verdict, self.mistakes(memory, counts), counts.visits.sum(-1)), plan


class _JudgedStepwise(_Judged, Stepwise):
    def init(self, spec: Spec) -> _Memory:
        return _StepwiseMemory(self.learner.init(spec), Verdict.start(self.world), jnp.int64(0), jnp.int64(-1))

    def mistakes(self, memory: _Memory, counts: Counts) -> jax.Array:
        return memory.mistakes

    def act(self, memory: _Memory, state: jax.Array, key: jax.Array) -> tuple[_Memory, jax.Array]:
        own, action = self.learner.act(memory.own, state, key)
        episodes = jnp.asarray(getattr(own, "episodes", jnp.maximum(memory.seen, 0) + 1), jnp.int64)
        verdict = lax.cond(
            any_lane(episodes != memory.seen),
            lambda verdict: verdict.of(self.world, jnp.asarray(self.learner.policy(own))),
            lambda verdict: verdict,
            memory.verdict,
        )
        mistakes = memory.mistakes + (entry(verdict.losses, state) > self.epsilon)
        return _StepwiseMemory(own, verdict, mistakes, episodes), action

    def update(self, memory: _Memory, transition: Transition) -> _Memory:
        return memory._replace(own=self.learner.update(memory.own, transition))


class Online(Task):
    """A run of `simulate_online`."""

    goal: Goal

    curves: ClassVar[tuple[str, ...]] = ("mistakes", "loss", "reward")

    @classmethod
    def of(cls, learner: Any, mdp: MDP, horizon: int, goal: Goal, engine: str = "auto") -> "Online":
        """With the engine that suits the request."""
        return cls(engine_for(engine, specimen(learner), bare(mdp).states, horizon), goal.checked())

    def world(self, mdp: MDP) -> DiscountedWorld:
        return DiscountedWorld.of(mdp, self.goal.discount)

    def replicate(self, block: int | None, learner: Any, world: Any, origin: jax.Array, times: jax.Array) -> OnlineRuns:
        judged = (_JudgedEpisodic if isinstance(learner, Episodic) else _JudgedStepwise)(
            learner, world, self.goal.epsilon
        )

        def record(mdp: MDP, counts: Counts, memory: _Memory) -> tuple[jax.Array, ...]:
            stopped = memory.own.stopped if getattr(learner, "identifies", False) else -1
            mistakes = judged.mistakes(memory, counts).astype(jnp.float64)
            loss = jnp.where(world.spec.present, memory.verdict.losses, 0.0).max()
            return mistakes, loss, jnp.where(stopped < 0, jnp.inf, stopped)

        runs = replicate(record, block, self.engine, judged, world, origin, times)
        mistakes, loss, stopped = runs.records
        return OnlineRuns(times, mistakes, loss, 0 - runs.realised_regret, stopped[-1], runs.episodes, runs.status)


def aimed(learner: Any, goal: Goal) -> Any:
    """A learner, or a list of them, with the goal in its settings."""
    if isinstance(learner, list | tuple):
        return [aimed(each, goal) for each in learner]
    return learner.for_goal(goal) if isinstance(learner, Discounted) else learner


def simulate_online(
    learner: Learner | Sequence[Learner],
    mdp: MDP,
    horizon: int | float,
    seeds: int | float = 100,
    *,
    discount: float,
    epsilon: float,
    delta: float = 0.05,
    seed: int = 0,
    times: Any = None,
    workers: int | None = None,
    progress: Callable[[int], None] | None = None,
    engine: Engine = "auto",
) -> OnlineRuns:
    """Count the steps at which the policy's discounted value, in the present state, is over epsilon below the best.

    The policy is the one that the learner follows, with its exploration. Any episodic learner will do, and a
    stepwise one that has a `policy`. A `Discounted` learner is given the discount, epsilon and delta. The other
    arguments are those of `simulate`, which follows the same paths.
    """
    sizes = request.sizes(horizon, times, seeds, seed, workers)
    task = Online.of(learner, mdp, sizes.times[-1], Goal(discount, epsilon, delta), engine)
    return Batch(task, aimed(learner, task.goal), mdp, sizes).run_with_warnings(progress)
