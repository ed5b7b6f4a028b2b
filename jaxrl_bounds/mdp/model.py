"""The `MDP` pytree."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

from jaxrl_bounds.mdp import validation
from jaxrl_bounds.mdp.description import Description
from jaxrl_bounds.mdp.terminal import Terminal
from jaxrl_bounds.numerics.precision import is_traced
from jaxrl_bounds.numerics.status import InputError


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class MDP:
    """A finite Markov decision process, or a batch of them along one leading axis. Rewards are maximised.

    Build one with `from_arrays`, `from_costs`, `jaxrl_bounds.load` or a family of `jaxrl_bounds.models`.
    """

    transitions: Float[Array, "*batch S A S"]
    rewards: Float[Array, "*batch S A"]  # means
    mask: Bool[Array, "*batch S A"]  # which actions are available
    start: Float[Array, "*batch S"]
    reward_range: Float[Array, "*batch 2"]  # NaN when it is not known
    reward_variance: Float[Array, "*batch"]  # of Gaussian rewards
    reward_values: Float[Array, "*batch K"] | None  # the support of finite rewards
    reward_probabilities: Float[Array, "*batch S A K"] | None
    reward_model: str = dataclasses.field(metadata={"static": True})
    description: Description = dataclasses.field(metadata={"static": True})

    @property
    def states(self) -> int:
        """The number of states."""
        return self.mask.shape[-2]

    @property
    def actions(self) -> int:
        """The number of actions."""
        return self.mask.shape[-1]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """() for one model, (instances,) for a batch."""
        return self.mask.shape[:-2]

    @property
    def state_labels(self) -> tuple[str, ...]:
        """The states' names."""
        return self.description.states or tuple(map(str, range(self.states)))

    @property
    def action_labels(self) -> tuple[str, ...]:
        """The actions' names."""
        return self.description.actions or tuple(map(str, range(self.actions)))

    def replace(self, **changes: Any) -> "MDP":
        """A copy with some fields changed. It is checked when it is used."""
        for name, value in changes.items():
            if isinstance(value, list | tuple | int | float):
                changes[name] = (jnp if is_traced(value) else np).asarray(value, bool if name == "mask" else np.float64)
        mdp = dataclasses.replace(self, **changes)
        if mdp.reward_model != "finite" or mdp.reward_values is None:
            return mdp
        if "rewards" in changes:
            raise InputError("finite rewards are set by reward_values and reward_probabilities: replace those")
        return dataclasses.replace(mdp, rewards=finite_means(mdp.reward_values, mdp.reward_probabilities))

    def instance(self, index: int | slice) -> "MDP":
        """One model of a batch, or a slice of the batch."""
        return jax.tree.map(lambda x: x[index], self)

    def validate(self) -> None:
        """Raise an `InputError` that names the first fault, if there is one."""
        validation.check_shapes(self)
        validation.check_labels(self)
        validation.check_values(self)

    @classmethod
    def stack(cls, models: Sequence["MDP"]) -> "MDP":
        """A batch of models with the same sizes and reward model. It keeps the labels that all share."""
        if len({(mdp.reward_model, *map(np.shape, jax.tree.leaves(mdp))) for mdp in models}) != 1:
            raise InputError("stack needs one or more models with the same sizes and reward model")
        shared = len({mdp.description for mdp in models}) == 1
        alike = [mdp if shared else mdp.replace(description=Description()) for mdp in models]
        xp: Any = jnp if is_traced(alike) else np
        return jax.tree.map(lambda *leaves: xp.stack(leaves), *alike)

    @classmethod
    def from_arrays(
        cls,
        transitions: ArrayLike | Sequence[Any],
        rewards: ArrayLike | Sequence[Any] | None = None,
        reward_model: str = "bernoulli",
        *,
        mask: Any = None,
        start: Any = 0,
        terminal: Terminal | None = None,
        reward_range: Any = None,
        reward_variance: Any = None,
        reward_values: Any = None,
        reward_probabilities: Any = None,
        normalise: bool = False,
        description: Description | None = None,
    ) -> "MDP":
        """Build and check a model.

        Args:
            transitions: (S, A, S), or (instances, S, A, S). A row of zeros marks an unavailable action.
            rewards: means as (S, A), or one for each transition as (S, A, S), after the instance axis if
                there is one; for one model, also (S,). A mean of -inf marks an unavailable action.
            reward_model: "bernoulli" (on the ends of the range), "gaussian", "known" or "finite".
            mask: (S, A), true where an action is available.
            start: the index of the first state, or its law.
            terminal: what follows a move to a terminal state, which is one with no action, or one where every action
                stays put and pays 0. With "absorb", the default, the process stays there for ever, which suits the
                values of one episode. With "restart", that move leads to the start law instead, once its reward
                is paid, which suits gain, K and regret.
            reward_range: (low, high). By default [0, 1] if the rewards fit; else the extremes of rewards
                that differ between a pair's transitions; else unknown. It is never taken from means.
            reward_variance: of Gaussian rewards; 1 by default.
            reward_values: (K,), the support of finite rewards.
            reward_probabilities: (S, A, K), each pair's law on that support, in place of `rewards`.
            normalise: rescale rows that do not sum to 1, where otherwise only rounding is forgiven.
            description: labels and notes for output.

        >>> MDP.from_arrays([[[1.0], [1.0]]], [[0.2, 0.7]]).actions
        2
        """
        from jaxrl_bounds.mdp.building import build  # building needs this class

        return build(
            transitions,
            rewards,
            reward_model,
            mask=mask,
            start=start,
            terminal=terminal,
            reward_range=reward_range,
            reward_variance=reward_variance,
            reward_values=reward_values,
            reward_probabilities=reward_probabilities,
            normalise=normalise,
            description=description or Description(),
        )

    @classmethod
    def from_costs(cls, transitions: Any, costs: Any = None, reward_model: str = "bernoulli", **options: Any) -> "MDP":
        """As `from_arrays`, with costs to minimise. The model's rewards are the costs negated.

        `reward_range` and `reward_values` are given in costs too, and a cost of +inf marks an unavailable
        action. Gaps, regret and K are then excess costs, and the gain is minus the average cost.
        """
        description = dataclasses.replace(options.pop("description", None) or Description(), costs=True)
        return cls.from_arrays(transitions, costs, reward_model, description=description, **options)


def finite_means(values: Any, probabilities: Any) -> Any:
    """The mean of each pair's finite law."""
    return (probabilities * values[..., None, None, :]).sum(-1)
