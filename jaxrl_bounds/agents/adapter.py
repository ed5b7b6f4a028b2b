"""An episodic learner, one step at a time."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int

from jaxrl_bounds.agents.base import Episodic, Learner, Plan, Stepwise
from jaxrl_bounds.mdp import MDP, Counts, Spec, Transition
from jaxrl_bounds.numerics import streams
from jaxrl_bounds.numerics.indexing import increment, one_hot
from jaxrl_bounds.numerics.lanes import when
from jaxrl_bounds.numerics.precision import float64_call
from jaxrl_bounds.numerics.trees import zeros_of
from jaxrl_bounds.numerics.variates import categorical


class Progress(struct.PyTreeNode):
    """An episodic learner's memory, and what is left of its plan."""

    memory: Any
    plan: Plan
    over: Bool[Array, ""]
    episodes: Int[Array, ""]

    @classmethod
    def start(cls, learner: Episodic, spec: Spec, counts: Counts) -> "Progress":
        """Before the first episode."""
        memory = jax.tree.map(jnp.asarray, learner.init(spec))
        key = streams.key_at(jnp.uint64(0))
        shapes = jax.eval_shape(lambda: learner.plan(memory, counts, key)[1].checked(spec))
        blank = zeros_of(shapes)
        return cls(memory, blank, jnp.bool_(True), jnp.int64(0))

    def renewed(self, learner: Episodic, spec: Spec, counts: Counts, key: jax.Array) -> "Progress":
        """At the start of the next episode."""
        memory, plan = learner.plan(self.memory, counts, key)
        plan = plan.checked(spec, learner.stops_after_quota | one_hot(counts.state, spec.states))
        return Progress(jax.tree.map(jnp.asarray, memory), plan, jnp.bool_(False), self.episodes + 1)


class _Memory(struct.PyTreeNode):
    spec: Spec
    counts: Counts
    progress: Progress

    @property
    def status(self) -> jax.Array | int:
        return self.progress.plan.status

    @property
    def episodes(self) -> jax.Array:
        return self.progress.episodes


class StepByStep(Stepwise):
    """Makes an episodic learner stepwise: to control a live system, and as the engine's slow reference.

    >>> from jaxrl_bounds import agents, models
    >>> learner = StepByStep(agents.UCRL2())
    >>> memory = learner.init(Spec.of(models.riverswim()))
    >>> memory, action = learner.act(memory, 0, jax.random.key(0))
    >>> memory = learner.update(memory, Transition(0, action, reward=0.0, next_state=0))
    >>> int(memory.counts.time)
    1
    """

    learner: Episodic

    def check(self) -> None:
        self.learner.check()

    def check_problem(self, problem: MDP | Spec) -> None:
        self.learner.check_problem(problem)

    def for_shapes(self, shapes: MDP, mask: Any) -> Self:
        return self.replace(learner=self.learner.for_shapes(shapes, mask))

    def settings_status(self) -> jax.Array:
        return self.learner.settings_status()

    def policy(self, memory: _Memory) -> jax.Array:
        return memory.progress.plan.policy

    @float64_call
    @jax.jit
    def init(self, spec: Spec) -> _Memory:
        counts = Counts.zeros(spec)
        return _Memory(spec, counts, Progress.start(self.learner, spec, counts))

    @float64_call
    @jax.jit
    def act(self, memory: _Memory, state: jax.Array, key: jax.Array) -> tuple[_Memory, jax.Array]:
        counts, progress = memory.counts.replace(state=jnp.asarray(state, jnp.int64)), memory.progress
        first, second, for_plan = streams.words(streams.origin(key), (3,))

        def choose(plan: Plan, word: jax.Array) -> jax.Array:
            return plan.policy[state] if plan.policy.ndim == 1 else categorical(word, plan.policy[state])

        def renew() -> tuple[Progress, jax.Array]:
            new = progress.renewed(self.learner, memory.spec, counts, streams.key_at(for_plan))
            return new, choose(new.plan, second)

        action = choose(progress.plan, first)
        spent = jnp.asarray(progress.plan.quotas)[state, action] == 0
        progress, action = when(progress.over | spent, renew, (progress, action))
        return _Memory(memory.spec, counts, progress), action

    @float64_call
    @jax.jit
    def update(self, memory: _Memory, transition: Transition) -> _Memory:
        plan, pair = memory.progress.plan, (transition.state, transition.action)
        quotas, steps = increment(jnp.asarray(plan.quotas), pair, -1), plan.steps - 1
        over = (steps <= 0) | ((quotas[pair] <= 0) & self.learner.stops_after_quota)
        progress = memory.progress.replace(plan=plan.replace(quotas=quotas, steps=steps), over=over)
        return _Memory(memory.spec, memory.counts.add(memory.spec, transition), progress)


def as_stepwise(learner: Learner) -> Any:
    """The learner, through the adapter if it is episodic."""
    return StepByStep(learner) if isinstance(learner, Episodic) else learner
