"""What is watched during a run: a statistic, and the part of its threshold that grows with the data."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxrl_bounds.concentration.statistics import (
    Part,
    divergence_step,
    gaussian_divergence,
    has_gaussian_rows,
    kl_statistic,
    row_lengths,
)
from jaxrl_bounds.concentration.steps import Draws, Steps, Vector
from jaxrl_bounds.mdp import MDP, Counts
from jaxrl_bounds.numerics.status import InputError
from jaxrl_bounds.numerics.trees import Node


def fixed(default: Any) -> Any:
    """A setting that selects the program, where others are traced."""
    return struct.field(pytree_node=False, default=default)


def users_value(function: Callable[..., Any], *arguments: Any) -> jax.Array:
    """Call a user's function inside a compiled run."""
    try:
        return jnp.asarray(function(*arguments))
    except jax.errors.JAXTypeError as error:
        raise InputError(
            "your function is compiled with the run: write it with jax.numpy in place of NumPy or math, "
            "jnp.where in place of `if`, and & or | in place of `and` or `or`"
        ) from error


class Gauge(Node):
    """A statistic of the counts, and an allowance for it. The excess is the first less the second."""

    @property
    def title(self) -> str:
        """Its name in messages."""
        return type(self).__name__

    @property
    def every_step(self) -> bool:
        """Whether the excess is followed at every step, or read at the horizon only."""
        return True

    def check_problem(self, mdp: MDP, horizon: int) -> None:
        """Raise if a setting is out of range, or if it does not apply to this model."""

    def measure(self, mdp: MDP, counts: Counts) -> tuple[jax.Array, jax.Array]:
        """The statistic and the allowance, from their definitions."""
        raise NotImplementedError

    def changes(self, steps: Steps) -> Vector:
        """What each step adds to the excess."""
        raise NotImplementedError

    def peak(self, steps: Steps) -> jax.Array:
        """The greatest excess after any of the steps. Each stretch starts afresh, so rounding cannot build up."""
        statistic, allowance = self.measure(steps.mdp, steps.counts)
        return steps.climb(statistic - allowance, self.changes(steps))


class Threshold(Gauge):
    """A claim that the excess reaches `level` with a probability of at most delta."""

    reward_models: ClassVar[tuple[str, ...]] = ("bernoulli", "gaussian", "finite", "known")
    any_delta: ClassVar[bool] = True  # whether the excess is free of delta, so that the same runs test all of them

    @property
    def proved(self) -> bool:
        """Whether it is a theorem, under its conditions. If not, it is only a claim to be checked."""
        return False

    @property
    def conditions(self) -> str:
        """What is claimed, and when."""
        raise NotImplementedError

    def check_problem(self, mdp: MDP, horizon: int) -> None:
        if mdp.reward_model not in self.reward_models:
            raise InputError(
                f"{self.title} holds only for the reward model {' or '.join(self.reward_models)}, "
                f"and this one is {mdp.reward_model}"
            )
        if not all(np.asarray(x).dtype.kind in "biuf" and np.isfinite(x).all() for x in jax.tree.leaves(self)):
            raise InputError(f"{self.title}: every setting must be a finite number")

    def at(self, delta: float) -> Self:
        """The gauge to follow for this delta."""
        return self

    def level(self, pairs: int, states: int, horizon: int, delta: float) -> float:
        """The rest of the threshold, for a model with so many available pairs and states."""
        return -math.log(delta)


class KLStatistic(Gauge):
    """The sum over rows of visits times KL from the estimate to the truth, with no allowance."""

    of: Part = struct.field(pytree_node=False, default="all", kw_only=True)

    @property
    def subject(self) -> str:
        """The statistic, in words."""
        return f"the KL of {'transitions and rewards' if self.of == 'all' else self.of}, summed over pairs"

    def check_problem(self, mdp: MDP, horizon: int) -> None:
        super().check_problem(mdp, horizon)
        if max(row_lengths(mdp, self.of), default=1) == 1:
            raise InputError(f"{self.title}: of={self.of} leaves nothing random in this model")

    def measure(self, mdp: MDP, counts: Counts) -> tuple[jax.Array, jax.Array]:
        return kl_statistic(mdp, counts, self.of), jnp.float64(0)

    def changes(self, steps: Steps) -> Vector:
        return self._changes(steps, steps.draws(self.of))

    def _changes(self, steps: Steps, draws: Draws) -> Vector:
        total = divergence_step(*draws)
        if has_gaussian_rows(steps.mdp, self.of):
            total += steps.change(lambda visits, sums: gaussian_divergence(steps.mdp, visits, sums))
        return total
