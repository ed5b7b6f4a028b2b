"""Any learner at the controls of a live system, one step at a time."""

import numbers
import os
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_bounds.agents import FullInformation, Learner
from jaxrl_bounds.agents.adapter import as_stepwise
from jaxrl_bounds.mdp import MDP, Counts, Spec, Transition
from jaxrl_bounds.mdp.calls import bare, prepared
from jaxrl_bounds.numerics import InputError, Status, streams
from jaxrl_bounds.numerics.arguments import whole_number
from jaxrl_bounds.numerics.indexing import one_hot
from jaxrl_bounds.numerics.precision import plain_call, to_numpy
from jaxrl_bounds.numerics.status import first_failure, flag, raise_on_failure
from jaxrl_bounds.simulation.replicate import key_of
from jaxrl_bounds.simulation.settings import one_learner
from jaxrl_bounds.study import snapshots


class _State(NamedTuple):
    spec: Spec
    counts: Counts
    memory: Any
    seed: jax.Array


@jax.jit
def _start(learner: Any, spec: Spec, seed: jax.Array, state: jax.Array) -> _State:
    start = (1.0 * one_hot(state, spec.states),) if isinstance(learner, FullInformation) else ()
    return _State(spec, Counts.zeros(spec, state), learner.init(spec, *start), jnp.int64(seed))


@jax.jit
def _act(learner: Any, now: _State, state: jax.Array) -> tuple[_State, jax.Array]:
    memory, action = learner.act(now.memory, state, key_of(now.seed, now.counts.time, jnp.int64(0)))
    allowed = (now.spec.mask[state] & one_hot(jnp.asarray(action), now.spec.actions)).any()
    status = first_failure(getattr(memory, "status", 0), flag(~allowed, Status.INVALID_PLAN))
    return now._replace(memory=memory), jnp.stack([action, status])


@jax.jit
def _observe(learner: Any, now: _State, move: Transition, model: MDP | None) -> _State:
    if now.spec.reward_model == "bernoulli":
        low, high = now.spec.reward_range
        coin = streams.uniform(streams.origin(key_of(now.seed, now.counts.time, jnp.int64(1))))
        move = move.replace(reward=jnp.where(coin * (high - low) < move.reward - low, high, low))
    memory = learner.update(now.memory, move) if model is None else learner.observe(now.memory, prepared(model)[0])
    return now._replace(counts=now.counts.add(now.spec, move), memory=memory)


class Controller:
    """Ask for an action, and report what happened. A call that raises changes nothing.

    Args:
        learner: any learner.
        spec: what the learner is told, from `Spec.create` or `Spec.of`.
        seed: selects the learner's random numbers.

    >>> from jaxrl_bounds import agents
    >>> controller = Controller(agents.UCRL2(), Spec.create(states=3, actions=2))
    >>> action = controller.act(0)
    >>> controller.observe(reward=1.0, next_state=2)
    >>> int(controller.counts.transitions[0, action, 2])
    1
    """

    def __init__(self, learner: Learner, spec: Spec, *, seed: int = 0) -> None:
        if not isinstance(spec, Spec):
            raise InputError(f"expected a Spec, from Spec.create or Spec.of, not {type(spec).__name__}")
        if np.isnan(spec.reward_range).any():
            raise_on_failure(Status.NO_RANGE)
        self.learner, self.spec = learner, to_numpy(spec)
        self._seed = whole_number("the seed", seed, 0, 2**53)
        blank = Counts.zeros(spec).empirical_model(spec).replace(start=self.spec.present / self.spec.present.sum())
        self._ready = as_stepwise(one_learner(learner, blank))
        self._pending: tuple[int, int] | None = None  # the state and the action whose outcome is awaited
        self._started = False
        with plain_call():
            self._ready = jax.device_put(self._ready)
            self._state = _start(self._ready, self.spec, self._seed, 0)

    @property
    def counts(self) -> Counts:
        """All that has been seen."""
        return to_numpy(self._state.counts)

    def act(self, state: int) -> int:
        """The action to take. Asking again before `observe` gives the same one."""
        state = self._checked_state("the state", state)
        if self._pending is None:
            with plain_call():
                now = self._state if self._started else _start(self._ready, self.spec, self._seed, state)
                now, answer = _act(self._ready, now, state)
            action, status = np.asarray(answer).tolist()
            raise_on_failure(status)
            self._state, self._pending, self._started = now, (state, action), True
        if self._pending[0] != state:
            raise InputError(f"call observe with the outcome of the action in state {self._pending[0]} first")
        return self._pending[1]

    def observe(self, reward: float, next_state: int, *, model: MDP | None = None) -> None:
        """Report the outcome of the last action. A `FullInformation` learner also needs the round's `model`.

        With Bernoulli rewards, one inside the range is rounded to an end at random, which keeps its mean.
        """
        if self._pending is None:
            raise InputError("call act before observe")
        next_state = self._checked_state("the next state", next_state)
        move: Any = Transition(*self._pending, self._checked_reward(reward), next_state)  # type: ignore[arg-type]
        with plain_call():
            self._state, self._pending = _observe(self._ready, self._state, move, self._checked_model(model)), None

    def _checked_state(self, name: str, state: int) -> int:
        if not self.spec.present[state := whole_number(name, state, 0, self.spec.states - 1)]:
            raise InputError(
                f"{name} is {state}, which the spec's model cannot reach from its start: "
                "make the controller with spec.with_all_states()"
            )
        return state

    def _checked_reward(self, reward: Any) -> float:
        if isinstance(reward, np.ndarray | np.generic | jax.Array):
            reward = reward.tolist()
        (low, high), values = self.spec.reward_range, np.asarray(self.spec.reward_values)
        if not isinstance(reward, numbers.Real) or not np.isfinite(float(reward)):
            raise InputError(f"the reward must be a finite number, not {reward!r}")
        reward = float(reward)
        if self.spec.reward_model == "finite" and np.abs(values - reward).min() > 1e-6 * np.ptp(values):
            raise InputError(f"the reward {reward} is not one of the values {values.tolist()}")
        if self.spec.reward_model == "bernoulli" and not low <= reward <= high:
            raise InputError(f"the reward {reward} is outside the range [{low:g}, {high:g}]")
        return reward

    def _checked_model(self, model: MDP | None) -> MDP | None:
        if (model is None) == isinstance(self._ready, FullInformation):
            raise InputError(f"{self.learner.title} {'needs' if model is None else 'is not shown'} the round's model")
        if model is None:
            return None
        model, (low, high) = bare(model), self.spec.reward_range
        model.validate()
        rewards = model.rewards[model.mask]
        if not np.array_equal(model.mask, self.spec.mask) or rewards.min() < low or rewards.max() > high:
            raise InputError("the round's model must have the spec's actions, and rewards in its range")
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state. An earlier file is replaced only once the new one is complete."""
        progress = {"seed": self._seed, "pending": self._pending, "started": self._started}
        snapshots.write(path, self.learner, self.spec, self._state, progress)

    @classmethod
    def load(cls, path: str | os.PathLike[str], learner: Learner) -> "Controller":
        """Go on exactly where `save` left off. The learner must be the one that was saved, with the same settings.

        A setting whose default has changed since may be left out: it then keeps the former default.
        """
        saved = snapshots.read(path, learner)
        controller = cls(saved.learner, saved.spec, seed=saved.progress["seed"])
        with plain_call():
            controller._state = saved.filled(controller._state)
        controller._pending = saved.progress["pending"] and tuple(saved.progress["pending"])
        controller._started = saved.progress["started"]
        return controller
