"""The kinds of learner. Each is an immutable pytree of settings; what it learns lives in its memory."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxrl_bounds.mdp import MDP, Counts, Spec, Transition
from jaxrl_bounds.numerics.indexing import one_hot
from jaxrl_bounds.numerics.status import InputError, Status, first_failure, flag
from jaxrl_bounds.numerics.trees import Node

NO_LIMIT = 2**62


_REWARDS = {"bernoulli": "Bernoulli", "gaussian": "Gaussian", "finite": "finite-support", "known": "known"}


def setting(
    default: float,
    *,
    above: float = -math.inf,
    least: float = -math.inf,
    below: float = math.inf,
    most: float = math.inf,
    was: float | None = None,
    added: bool = False,
) -> Any:
    """A numeric field of a learner. An array of values makes a sweep.

    Args:
        default: its value unless another is given.
        above, least, below, most: its allowed range. `above` and `below` exclude the limit itself.
        was: the value that gives an earlier release's default behaviour. Studies and controllers that were saved
            then go on at this value.
        added: whether that release had no such setting at all, and behaved as this one does at `was`.
    """
    history = {} if was is None else {"was": was, "added": added}
    limits = {"above": above, "least": least, "below": below, "most": most}
    return dataclasses.field(default=default, metadata=limits | history)


class Learner(Node):
    """What all kinds share. Numeric fields are traced, so a sweep over them compiles once."""

    reward_models: ClassVar[tuple[str, ...]] = tuple(_REWARDS)  # those that it can run on
    assumes_ergodic: ClassVar[bool] = False  # if so, any other model gets a warning
    assumes_mixing: ClassVar[bool] = False  # likewise, of an adversary's rounds
    # Each release in which the same settings got another law, with what changed. Studies never mix runs across one.
    revisions: ClassVar[Mapping[str, str]] = {}

    def _ranges(self) -> Iterator[tuple[dataclasses.Field[Any], Any]]:
        for field in dataclasses.fields(self):
            if "above" in field.metadata:
                value, limits = getattr(self, field.name), field.metadata
                high_enough = (value > limits["above"]) & (value >= limits["least"])
                yield field, high_enough & (value < limits["below"]) & (value <= limits["most"])

    @property
    def title(self) -> str:
        """Its name in messages."""
        return type(self).__name__

    def check_problem(self, problem: MDP | Spec) -> None:
        """Raise if the learner cannot run with these sizes or this reward model."""
        if problem.reward_model not in self.reward_models:
            wanted = self.reward_models[-1]
            raise InputError(
                f"{self.title} needs {' or '.join(_REWARDS[name] for name in self.reward_models)} rewards, and these "
                f'are {_REWARDS[problem.reward_model]}: use reward_model="{wanted}" (--reward-model {wanted})'
            )

    def check(self) -> None:
        """Raise if a setting is out of range."""
        for field, inside in self._ranges():
            if not np.all(inside):
                words = {"above": "above", "least": "at least", "below": "below", "most": "at most"}
                limits = [f"{word} {x:g}" for name, word in words.items() if math.isfinite(x := field.metadata[name])]
                raise InputError(
                    f"{type(self).__name__}: {field.name} must be {' and '.join(limits) or 'finite'}, "
                    f"not {getattr(self, field.name)}"
                )

    def settings_status(self) -> jax.Array:
        """The same check, as a status for traced code."""
        return flag(~jnp.array([inside for _, inside in self._ranges()], bool).all(), Status.INVALID_ARGUMENT)

    def for_shapes(self, shapes: MDP, mask: Any) -> Self:
        """An equivalent learner, made ready on the host for models with these shapes and this mask (or masks)."""
        return self


class Plan(struct.PyTreeNode):
    """An episode: follow `policy` until a pair has used its quota of further visits, or for `steps` steps."""

    policy: Int[Array, " S"] | Float[Array, "S A"]  # an action, or a law on the actions, for each state
    quotas: Int[Array, "S A"] | int = NO_LIMIT
    steps: Int[Array, ""] | int = NO_LIMIT
    status: Int[Array, ""] | int = int(Status.OK)  # a failure ends the run

    def checked(self, spec: Spec, starts: Bool[Array, " S"] | bool = True) -> "Plan":
        """The plan as full arrays of fixed types, with `INVALID_PLAN` if it cannot be followed.

        The pairs that it plays need a quota in the states that `starts` marks. Elsewhere 0 means to stop on arrival.
        """
        policy = jnp.asarray(self.policy)
        if policy.shape == spec.mask.shape:
            policy = policy.astype(jnp.float64)
            played, proper = policy != 0, (policy >= 0).all() & (jnp.abs(policy.sum(-1) - 1) < 1e-5).all()
        elif policy.shape == (spec.states,) and jnp.issubdtype(policy.dtype, jnp.integer):
            policy = policy.astype(jnp.int64)
            played, proper = one_hot(policy, spec.actions), ((policy >= 0) & (policy < spec.actions)).all()
        else:
            raise InputError(f"a policy is (S,) integers or (S, A) probabilities, not {policy.shape} {policy.dtype}")
        quotas, steps = jnp.broadcast_to(_whole(self.quotas), spec.mask.shape), _whole(self.steps)
        valid = (
            proper & (~played | (spec.mask & ((quotas >= 1) | ~jnp.asarray(starts)[..., None]))).all() & (steps >= 1)
        )
        status = first_failure(self.status, flag(~valid, Status.INVALID_PLAN))
        return Plan(policy, quotas, steps, jnp.where(status == Status.TIE, int(Status.OK), status))


def _whole(count: Any) -> jax.Array:
    count = jnp.asarray(count)
    if jnp.issubdtype(count.dtype, jnp.floating):
        count = jnp.ceil(jnp.clip(jnp.nan_to_num(count), 0, NO_LIMIT))
    return jnp.minimum(count.astype(jnp.int64), NO_LIMIT)


class Episodic(Learner):
    """A learner that holds a policy fixed for an episode. The engine owns the counts and the inner loop."""

    # False: stop on arriving at a pair whose quota is spent. True: stop after the step that spends one.
    stops_after_quota: ClassVar[bool] = False
    # True if its episodes grow as log T in the end, however fast they grow in the short runs of a forecast.
    plans_seldom: ClassVar[bool] = False

    def init(self, spec: Spec) -> Any:
        """The memory before the first step: any pytree. By default, the spec."""
        return spec

    def plan(self, memory: Any, counts: Counts, key: jax.Array) -> tuple[Any, Plan]:
        """The new memory, and the next episode."""
        raise NotImplementedError


class Stepwise(Learner):
    """A learner that decides at every step. A failing `memory.status`, if there is one, ends the run."""

    def init(self, spec: Spec) -> Any:
        """The memory before the first step: any pytree."""
        raise NotImplementedError

    def act(self, memory: Any, state: jax.Array, key: jax.Array) -> tuple[Any, jax.Array]:
        """The new memory, and the action to take."""
        raise NotImplementedError

    def update(self, memory: Any, transition: Transition) -> Any:
        """The memory after seeing the action's outcome."""
        raise NotImplementedError

    def policy(self, memory: Any) -> jax.Array:
        """The whole policy that `act` has just followed, as in a `Plan`. Only `simulate_online` needs it.

        If the memory has a count of `episodes`, the policy may change only when that does.
        """
        raise InputError(f"{self.title} does not state a policy for all states, so its mistakes cannot be counted")


class FullInformation(Learner):
    """A learner that is shown the whole of each round's model after it has acted. It faces an adversary."""

    reward_models: ClassVar[tuple[str, ...]] = ("bernoulli", "finite", "known")

    def init(self, spec: Spec, start: Float[Array, " S"]) -> Any:
        """The memory before the first round, given the law of the first state."""
        raise NotImplementedError

    def act(self, memory: Any, state: jax.Array, key: jax.Array) -> tuple[Any, jax.Array]:
        """The new memory, and the action to take."""
        raise NotImplementedError

    def observe(self, memory: Any, model: MDP) -> Any:
        """The memory after seeing the round's transitions and mean rewards."""
        raise NotImplementedError

    def guarantee(self, policies: np.ndarray, mixing_time: float, horizon: int, scale: float) -> float:
        """A bound on its mean regret against these (policies, S, A), with a range of width `scale`; NaN for none."""
        return math.nan


def doubling_quotas(counts: Counts) -> jax.Array:
    """End the episode when some pair's count has doubled."""
    return jnp.maximum(counts.visits, 1)
