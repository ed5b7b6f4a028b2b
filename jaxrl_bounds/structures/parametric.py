"""Families given by a function or a Flax module: of models, or of optimal Q-functions."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.mdp.rewards import reward_outcomes
from jaxrl_bounds.numerics.status import InputError
from jaxrl_bounds.planning.present import solve_present
from jaxrl_bounds.structures.base import Structure, reward_unit
from jaxrl_bounds.structures.constraints import Constraints
from jaxrl_bounds.structures.known import NEAREST, check_features
from jaxrl_bounds.structures.latent import fit_latent, split_latent
from jaxrl_bounds.structures.rounding import UNDETERMINED, if_within, pinned, precision, span_of, unpinned


@dataclasses.dataclass(frozen=True)
class _Module:
    """A Flax module as a function. Modules with the same graph compare equal, and share a compilation."""

    graph: Any

    def __call__(self, parameters: Any, others: Any, *inputs: Any) -> Any:
        from flax import nnx  # slow to import

        return nnx.merge(self.graph, parameters, others, copy=True)(*inputs)


class _Family(Structure):
    function: Callable[..., Any] = struct.field(pytree_node=False)
    parameters: Any
    data: tuple[Any, ...] = ()
    restarts: int = struct.field(pytree_node=False, default=1, kw_only=True)

    @classmethod
    def from_module(cls, module: Any, *inputs: Any, **options: Any) -> Self:
        """The family of `module(*inputs)` over the `Param`s of a Flax NNX module, starting from their values."""
        from flax import nnx

        graph, parameters, *rest = nnx.split(module, nnx.Param, ...)
        return cls(_Module(graph), nnx.to_pure_dict(parameters), (nnx.to_pure_dict(rest[0]), *inputs), **options)

    @property
    def branches(self) -> int:
        return 1 + self.restarts

    def check(self, mdp: MDP) -> None:
        if not callable(self.function) or not isinstance(self.restarts, int) or not 0 <= self.restarts <= 100:
            raise InputError(f"{type(self).__name__} takes a function, its parameters, and from 0 to 100 restarts")

    def _start(self, mdp: MDP) -> Any:
        """The values that are searched over."""
        return jax.tree.map(lambda x: jnp.asarray(x, jnp.float64), self.parameters)

    def _errors(self, mdp: MDP, values: Any) -> jax.Array:
        """How a model differs from the member with these values, as one vector."""
        raise NotImplementedError

    def latent(self, mdp: MDP) -> Any:
        """Those values, and the misfit that is put down to rounding."""
        values = self._start(mdp)
        return values, pinned(jnp.zeros_like(self._errors(mdp, values)))

    def fit(self, mdp: MDP) -> Any:
        """A model that was computed in float32 misses the family by that rounding, which is forgiven."""
        values, _ = super().fit(mdp)
        rewards = jnp.where(mdp.mask, mdp.rewards, 0.0)
        own = precision(rewards, *(split_latent(leaf)[0] for leaf in jax.tree.leaves((self.parameters, self.data))))
        limit = own * (1 + jnp.abs(rewards).max() / reward_unit(mdp))
        return values, pinned(if_within(self._errors(mdp, values), limit))

    def constraints(self, mdp: MDP, latent: Any) -> Constraints:
        return Constraints(zero=self._errors(mdp, latent[0]) - unpinned(latent[1]))

    def branch(
        self, mdp: MDP, latent: Any, state: jax.Array, action: jax.Array, index: jax.Array, fixed: jax.Array
    ) -> Any:
        """The first search starts at the model's own parameters, and each other at random ones around them."""
        vector, restore = split_latent(latent)
        key = jax.random.fold_in(jax.random.key(0), (index * mdp.states + state) * mdp.actions + action)
        spread = jnp.sqrt((vector**2).mean()) + (vector == 0).all()
        return restore(vector + (index > 0) * spread * jax.random.normal(key, vector.shape))

    def _expect(self, name: str, array: Any, shape: tuple[int, ...]) -> jax.Array:
        if jnp.shape(array) != shape:
            raise InputError(f"{type(self).__name__}: the function's {name} must be {shape}, not {jnp.shape(array)}")
        return array

    def explain(self, mdp: MDP) -> str:
        return (
            f"the best parameters found from the given ones miss it by {self.misfit(mdp):.3g}. "
            f"{NEAREST}. If not, start nearer, and keep the parameters on a scale of about 1"
        )


class Parametric(_Family):
    """The models `function(parameters, *data)`, which returns an `MDP` or (transitions, rewards).

    Args:
        function: differentiable in its parameters. It may return None for a part that it leaves free. Only
            members with the model's own reward range, values and variance count.
        parameters: any pytree of floats: the true model's, or a start from which they can be fitted.
        data: further arguments, which are part of the structure. K is differentiable in them.
        restarts: the number of further searches for each pair, from random parameters.
    """

    def _errors(self, mdp: MDP, values: Any) -> jax.Array:
        made = self.function(values, *self.data)
        if not isinstance(made, MDP) and not (isinstance(made, tuple | list) and len(made) == 2):
            raise InputError("Parametric: the function must return an MDP or (transitions, rewards)")
        transitions, rewards = (made.transitions, made.rewards) if isinstance(made, MDP) else made
        errors: list[Any] = []
        if transitions is not None:
            transitions = self._expect("transitions", transitions, mdp.transitions.shape)
            errors.append(jnp.where(mdp.mask[..., None], mdp.transitions - transitions, 0.0))
        if rewards is not None:
            rewards = self._expect("rewards", rewards, mdp.mask.shape)
            errors.append(jnp.where(mdp.mask, mdp.rewards - rewards, 0.0) / reward_unit(mdp))
        if isinstance(made, MDP) and made.reward_model == mdp.reward_model:
            errors.append(_law_errors(mdp, made))
        return Constraints(zero=errors).flat()[1]


def _law_errors(mdp: MDP, made: MDP) -> tuple[jax.Array, ...]:
    """What the reward laws differ by, beyond their means."""
    if mdp.reward_model == "gaussian":
        return (made.reward_variance / mdp.reward_variance - 1,)
    (values, laws), (made_values, made_laws) = reward_outcomes(mdp), reward_outcomes(made)
    if made_laws.shape != laws.shape:
        raise InputError(f"Parametric: the function's reward laws must be {laws.shape}, not {made_laws.shape}")
    support = jnp.nan_to_num(made_values - values) / reward_unit(mdp)
    return (support, jnp.where(mdp.mask[..., None], laws - made_laws, 0.0)) if values.size > 2 else (support,)


def _linear(weights: jax.Array, features: jax.Array) -> jax.Array:
    """The weights are those of an orthogonal basis, so that the searches depend on the features' span alone."""
    basis = span_of(features).basis
    return (basis @ weights[: basis.shape[1]] * len(basis) ** 0.5).reshape(features.shape[:2])


class QFunction(_Family):
    """The models whose optimal Q-function is `function(parameters, *data)`, of shape (S, A), up to a constant.

    Q(x, a) = r(x, a) - gain + p(. | x, a) . max Q. The arguments are those of `Parametric`.
    """

    requirements = UNDETERMINED

    @classmethod
    def linear(cls, features: Any, **options: Any) -> Self:
        """The Q-functions that are linear in `features`, of shape (S, A, d)."""
        return cls(_linear, np.zeros(np.shape(features)[-1:]), (features,), **options)

    def check(self, mdp: MDP) -> None:
        super().check(mdp)
        if self.function is _linear:
            check_features(self, self.data[0], mdp)

    def valid(self) -> jax.Array | bool:
        return self.function is not _linear or span_of(self.data[0]).determined

    def explain(self, mdp: MDP) -> str:
        if self.function is not _linear:
            return super().explain(mdp)
        return f"the best linear fit misses its optimal Q-function by {self.misfit(mdp):.3g}. {NEAREST}"

    def _values(self, mdp: MDP, parameters: Any) -> jax.Array:
        values = self._expect("result", self.function(parameters, *self.data), mdp.mask.shape)
        return values * reward_unit(mdp) if self.function is _linear else values

    def _start(self, mdp: MDP) -> Any:
        """The parameters, fitted to the model's own Q-function, and the gain."""
        gains, bias, gaps = solve_present(mdp)[0]

        def errors(parameters: Any) -> jax.Array:
            errors = jnp.where(mdp.mask, self._values(mdp, parameters) - bias[:, None] + gaps, 0.0)
            return (errors - mdp.mask * errors.sum() / mdp.mask.sum()).ravel() / reward_unit(mdp)

        return fit_latent(errors, super()._start(mdp)), gains[0] / reward_unit(mdp)

    def _errors(self, mdp: MDP, values: Any) -> jax.Array:
        table, gain = self._values(mdp, values[0]), values[1]
        best = jnp.where(mdp.mask.any(-1), jnp.where(mdp.mask, table, -jnp.inf).max(-1), 0.0)
        errors = mdp.rewards + mdp.transitions @ best - table
        return jnp.where(mdp.mask, errors / reward_unit(mdp) - gain, 0.0).ravel()
