"""Status codes, and the errors that plain calls raise in their place."""

import enum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


class Status(enum.IntEnum):
    """How a computation ended. With `OK` and `TIE` the values hold; with any other they are NaN."""

    OK = 0
    TIE = 1
    ITERATION_CAP = 2
    ILL_CONDITIONED = 3
    INVALID_MODEL = 4
    INVALID_ARGUMENT = 5
    NO_RANGE = 6
    UNEQUAL_GAINS = 7
    UNVISITED_STATES = 8
    INVALID_PLAN = 9
    OUTSIDE_STRUCTURE = 10
    NO_PROJECTION = 11
    TOO_LARGE = 12
    QUOTA_PASSED = 13
    NOT_UNIQUE = 14
    NOT_COMMUNICATING = 15
    NOT_STABILISABLE = 16
    DIVERGED = 17
    OVERFLOW = 18
    NO_TOTAL = 19
    TERMINAL_START = 20
    SEVERAL_CLASSES = 21

    @property
    def advice(self) -> str:
        """What the status means, and what to do about it."""
        return _ADVICE[self]

    @property
    def label(self) -> str:
        """The name used in JSON and tables."""
        return self.name.lower()


_ADVICE = {
    Status.OK: "no problem",
    Status.TIE: "several policies are optimal: the values hold, and gradients are those of the policy returned",
    Status.ITERATION_CAP: (
        "a solver reached its iteration cap. If it is a learner's, raise that learner's setting, as in "
        "ucrl2:max_iterations=1e6. For solve or lower_bound (the commands solve and bound), raise max_iterations"
    ),
    Status.ILL_CONDITIONED: (
        "the answer cannot be resolved in float64: look for probabilities or gaps of vastly different sizes, and "
        "subtract any large offset that all rewards share"
    ),
    Status.INVALID_MODEL: "the model's arrays are not a valid MDP: call mdp.validate() to see where",
    Status.INVALID_ARGUMENT: "an argument or a learner's setting is outside its range",
    Status.NO_RANGE: (
        "the range of the rewards is not known, and is never guessed from means: give reward_range=(low, high) "
        '(--reward-range LOW HIGH), or use reward_model="gaussian" (--reward-model gaussian)'
    ),
    Status.UNEQUAL_GAINS: (
        "the optimal gain differs between states (the model is multichain), so one wrong move can cost "
        "reward for ever and neither regret nor K is defined: connect the closed classes, or study each alone by "
        "giving a start inside it with start= (--start)"
    ),
    Status.UNVISITED_STATES: (
        "the optimal actions do not keep every state visited, so exploring has a cost of travel. The simplified bounds "
        "leave that out: use lower_bound (omit --simplified). Under jit or vmap, that allows for it up to 256 pairs: "
        "call it on a larger model outside them. If this was stored before release 0.7.0, run the study again"
    ),
    Status.OUTSIDE_STRUCTURE: "the model is not in the structure: a plain call to lower_bound says why",
    Status.NO_PROJECTION: "no model of the structure was found at a finite divergence: check that it holds any",
    Status.TOO_LARGE: (
        "the exact search in this structure is past its limit of 2 GB. Use a smaller model, or constrain the "
        "rewards only. If the optimal policy visits every state, simplified_bound (--simplified) gives a ceiling over K"
    ),
    Status.QUOTA_PASSED: ("a leap passed a quota, which has a chance below 1e-9 in a run: use another seed"),
    Status.NOT_UNIQUE: "several policies are optimal, and the characteristic time is defined for one best policy only",
    Status.NOT_COMMUNICATING: "some state cannot be reached from another, so one trajectory cannot sample every pair",
    Status.NOT_STABILISABLE: (
        "the system cannot be stabilised: the inputs do not reach some mode of modulus 1 or more, or reach it too "
        "weakly for float64"
    ),
    Status.DIVERGED: (
        "the state passed its limit: give a stabilising feedback to start from, or a longer warm_up, or raise "
        "state_limit"
    ),
    Status.NO_TOTAL: (
        "from some state the best total reward is not finite, as rewards go on for ever: use a discount below 1, or "
        "the average-reward solver, solve(mdp) (omit --discount)"
    ),
    Status.TERMINAL_START: (
        "the start is a terminal state, so nothing can be learned or lost: choose another with start= (--start)"
    ),
    Status.SEVERAL_CLASSES: (
        "a run can be caught in one of several closed classes of states, and K is not defined for that. If they are "
        'terminal states, go on from the start with terminal="restart" (--terminal restart)'
    ),
    Status.OVERFLOW: "the answer is too large for float64",
    Status.INVALID_PLAN: (
        "the learner chose an unavailable action, a policy that is not a distribution, or a quota or step limit below 1"
    ),
}


class InputError(ValueError):
    """A model, file or argument that cannot be used. The message names the place and the cause."""


class SolverError(InputError):
    """A computation that ended with a failing `status`."""

    def __init__(self, status: Status, place: str = "", cause: str = "") -> None:
        super().__init__(status, place, cause)
        self.status, self.place, self.cause = status, place, cause

    def __str__(self) -> str:
        return self.place + (self.cause or self.status.advice)


class AssumptionWarning(UserWarning):
    """A learner can run, but on a problem that its guarantee does not cover."""


class LongRunWarning(UserWarning):
    """A simulation is about to take a long time."""


def failed(status: Any) -> Any:
    """Whether a status, or each of an array of them, means that the values are void."""
    return status > int(Status.TIE)


def flag(condition: Any, status: Status) -> jax.Array:
    """`status` where the condition holds, else `OK`."""
    return jnp.where(condition, jnp.int32(status), jnp.int32(Status.OK))


def first_failure(*statuses: Any) -> jax.Array:
    """The first status that is a failure; failing that, `TIE` if any is a tie."""
    result = jnp.asarray(statuses[0], jnp.int32)
    for status in statuses[1:]:
        result = jnp.where(failed(result), result, jnp.maximum(result, jnp.asarray(status, jnp.int32)))
    return result


def void_on_failure(status: jax.Array, tree: Any) -> Any:
    """Replace the floats of a failed result, and their derivatives, by NaN."""
    factor = jnp.where(failed(status), jnp.nan, 1.0)

    def void(x: jax.Array) -> jax.Array:
        along = factor.reshape(factor.shape + (1,) * (x.ndim - factor.ndim))
        return x * along if jnp.issubdtype(x.dtype, jnp.floating) else x

    return jax.tree.map(void, tree)


def raise_on_failure(status: Any) -> None:
    """Raise for the first failure of a concrete status, or of a batch of them."""
    bad = np.flatnonzero(failed(status))
    if bad.size:
        place = f"instance {bad[0]} ({bad.size} of {np.size(status)} failed; throw=False keeps the rest): "
        raise SolverError(Status(np.ravel(status)[bad[0]]), place if np.ndim(status) else "")
