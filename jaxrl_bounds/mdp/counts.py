"""What a learner may know: the `Spec` of its problem, and the `Counts` of what it has seen."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.mdp.description import Description
from jaxrl_bounds.mdp.model import MDP
from jaxrl_bounds.mdp.reach import present_states
from jaxrl_bounds.mdp.rewards import reward_outcomes
from jaxrl_bounds.mdp.transition import Transition
from jaxrl_bounds.mdp.validation import check_size
from jaxrl_bounds.numerics.indexing import increment
from jaxrl_bounds.numerics.precision import float64_call
from jaxrl_bounds.numerics.status import InputError


class Spec(struct.PyTreeNode):
    """All that a learner is told before it starts."""

    mask: Bool[Array, "S A"]
    reward_range: Float[Array, " 2"]  # (-inf, inf) for Gaussian rewards
    reward_variance: Float[Array, ""]  # of Gaussian rewards
    reward_values: Float[Array, " K"]  # of Bernoulli or finite rewards; otherwise empty
    known_rewards: Float[Array, "S A"] | None
    reward_model: str = struct.field(pytree_node=False)
    present: Bool[Array, " S"]  # false for a state that nothing leads to from the start
    horizon: Int[Array, ""] | int = 0  # 0 if it is not known

    @property
    def states(self) -> int:
        """The number of states."""
        return self.mask.shape[0]

    @property
    def actions(self) -> int:
        """The number of actions."""
        return self.mask.shape[1]

    @property
    def present_states(self) -> jax.Array:
        """The S of a paper's constants: the number of states that a run can reach, as a float."""
        return self.present.sum(dtype=np.float64)

    @property
    def present_mask(self) -> Bool[Array, "S A"]:
        """The pairs that a run can play."""
        return self.mask & self.present[:, None]

    def with_all_states(self) -> "Spec":
        """For a learner that can be put in any state."""
        return self.replace(present=np.ones(self.states, bool))

    def horizon_at(self, time: jax.Array) -> jax.Array:
        """The T of a paper's constants: the horizon, or the coming step if that is later, and at least 2."""
        return jnp.maximum(jnp.maximum(self.horizon, time + 1), 2).astype(jnp.float64)

    @classmethod
    def create(
        cls,
        states: int,
        actions: int,
        reward_model: str = "bernoulli",
        *,
        mask: Any = None,
        reward_range: Any = None,
        reward_variance: Any = None,
        reward_values: Any = None,
        known_rewards: Any = None,
        horizon: int | float = 0,
    ) -> "Spec":
        """The spec of a system for which there is no model. The arguments are those of `MDP.from_arrays`.

        `known_rewards` (S, A) go with the reward model "known". `horizon` is the planned number of steps, if any.
        """
        if not all(isinstance(size, int | np.integer) and size >= 1 for size in (states, actions)):
            raise InputError(f"the numbers of states and actions must be positive integers, not {states} and {actions}")
        if (known_rewards is None) == (reward_model == "known"):
            raise InputError('give known_rewards with reward_model="known", and only then')
        if not 0 <= horizon < 2**53:
            raise InputError(f"the horizon must be a number of steps, or 0 if it is not known, not {horizon}")
        check_size(states, actions)
        rewards, laws = known_rewards, None
        if reward_values is not None:
            laws = np.full((states, actions, np.size(reward_values)), 1 / max(np.size(reward_values), 1))
        elif rewards is None:
            rewards = np.full((states, actions), 0.0 if reward_range is None else np.mean(reward_range))
        placeholder = MDP.from_arrays(
            np.full((states, actions, states), 1 / states),
            rewards,
            reward_model,
            mask=mask,
            reward_range=reward_range,
            reward_variance=reward_variance,
            reward_values=reward_values,
            reward_probabilities=laws,
        )
        return cls.of(placeholder).replace(horizon=np.int64(horizon))

    @classmethod
    @float64_call
    @functools.partial(jax.jit, static_argnums=0)
    def of(cls, mdp: MDP) -> "Spec":
        """The public facts about one model."""
        reward_range, known = jnp.asarray(mdp.reward_range), None
        if mdp.reward_model == "gaussian":
            reward_range = jnp.array([-jnp.inf, jnp.inf])
        if mdp.reward_model == "known":
            known = jnp.where(mdp.mask, mdp.rewards, 0.0)
            least, most = (jnp.where(mdp.mask, known, jnp.inf).min(), jnp.where(mdp.mask, known, -jnp.inf).max())
            reward_range = jnp.stack([jnp.fmin(reward_range[0], least), jnp.fmax(reward_range[1], most)])
        variance, values = jnp.asarray(mdp.reward_variance), jnp.asarray(reward_outcomes(mdp)[0])
        mask, present = jnp.asarray(mdp.mask), present_states(mdp)
        return cls(mask, reward_range, variance, values, known, mdp.reward_model, present, jnp.int64(0))


class Counts(struct.PyTreeNode):
    """The history of one run, as far as any learner needs it. Integers are 64-bit."""

    visits: Int[Array, "S A"]
    transitions: Int[Array, "S A S"]
    reward_sums: Float[Array, "S A"]
    reward_tallies: Int[Array, "S A K"]  # how often each of the spec's reward values came
    time: Int[Array, ""]  # steps taken
    state: Int[Array, ""]  # where the next step starts

    @classmethod
    @float64_call
    def zeros(cls, spec: Spec, state: jax.Array | int = 0) -> "Counts":
        """The history before the first step."""
        pairs = spec.mask.shape
        return cls(
            visits=jnp.zeros(pairs, jnp.int64),
            transitions=jnp.zeros((*pairs, spec.states), jnp.int64),
            reward_sums=jnp.zeros(pairs),
            reward_tallies=jnp.zeros((*pairs, spec.reward_values.size), jnp.int64),
            time=jnp.int64(0),
            state=jnp.asarray(state, jnp.int64),
        )

    @float64_call
    def add(self, spec: Spec, step: Transition) -> "Counts":
        """The history after one more step."""
        pair, tallies = (step.state, step.action), self.reward_tallies
        if spec.reward_values.size:
            tallies = increment(tallies, (*pair, jnp.argmin(jnp.abs(spec.reward_values - step.reward))), 1)
        return Counts(
            visits=increment(self.visits, pair, 1),
            transitions=increment(self.transitions, (*pair, step.next_state), 1),
            reward_sums=increment(self.reward_sums, pair, step.reward),
            reward_tallies=tallies,
            time=self.time + 1,
            state=jnp.asarray(step.next_state, jnp.int64),
        )

    def merged(self, other: "Counts", pairs: Bool[Array, "S A"]) -> "Counts":
        """With the other's counts at these pairs, and its time and state."""

        def pick(own: jax.Array, new: jax.Array) -> jax.Array:
            return jnp.where(pairs.reshape(pairs.shape + (1,) * (new.ndim - 2)), new, own) if new.ndim else new

        return jax.tree.map(pick, self, other)

    @float64_call
    def mean_rewards(self, spec: Spec) -> Float[Array, "S A"]:
        """The known rewards, or else the sample means: the bottom of the range, or 0, where there are none."""
        if spec.known_rewards is not None:
            return spec.known_rewards
        low, high = spec.reward_range
        means = jnp.clip(self.reward_sums / jnp.maximum(self.visits, 1), low, high)
        return jnp.where((self.visits == 0) & jnp.isfinite(low), low, means)

    @float64_call
    def empirical_model(self, spec: Spec) -> MDP:
        """The model of greatest likelihood. An unvisited pair pays the least, and leads to any present state."""
        seen, scale = (self.visits > 0)[..., None], (1 / jnp.maximum(self.visits, 1))[..., None]
        values = probabilities = None
        if spec.reward_model == "finite":
            values = spec.reward_values
            lowest = jnp.arange(values.size) == jnp.argmin(values)
            probabilities = jnp.where(seen, self.reward_tallies * scale, lowest)
        return MDP(
            transitions=jnp.where(seen, self.transitions * scale, spec.present / spec.present_states),
            rewards=self.mean_rewards(spec),
            mask=spec.mask,
            start=(jnp.arange(spec.states) == self.state).astype(jnp.float64),
            reward_range=jnp.where(jnp.isfinite(spec.reward_range), spec.reward_range, jnp.nan),
            reward_variance=spec.reward_variance,
            reward_values=values,
            reward_probabilities=probabilities,
            reward_model=spec.reward_model,
            description=Description(),
        )
