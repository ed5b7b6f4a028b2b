"""Models of which a part is given, or is linear in given features."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.numerics.precision import known_value
from jaxrl_bounds.numerics.status import InputError
from jaxrl_bounds.planning.present import solve_present
from jaxrl_bounds.structures.base import Structure, reward_unit
from jaxrl_bounds.structures.constraints import Constraints, Known, Radii
from jaxrl_bounds.structures.naming import Part, check_choice, check_shape, listed_pairs
from jaxrl_bounds.structures.rounding import FLOAT32, UNDETERMINED, if_within, pinned, precision, span_of, unpinned

_ROW_ROUNDING = 1e-6  # of each entry, as when it is written to six decimals
NEAREST = "If that is rounding, give more digits, or in Python take the nearest model, structure.project(mdp)"


class _Given(Structure):
    @property
    def convex(self) -> bool:
        return True

    def excess(self, mdp: MDP, latent: Any) -> jax.Array:
        """An entry may differ from the model's by the rounding of either. Rescaled rows no longer show theirs."""
        known, errors = self.known(mdp), super().excess(mdp, latent)
        rewards = jnp.where(mdp.mask, mdp.rewards, 0.0)
        on_rewards = precision(known.rewards, rewards) * jnp.abs(rewards).ravel() / reward_unit(mdp)
        return errors - jax.vmap(if_within)(errors, jnp.concatenate([FLOAT32 * mdp.transitions.ravel(), on_rewards]))

    def explain(self, mdp: MDP) -> str:
        known = self.known(mdp)
        given = np.concatenate(
            [
                np.broadcast_to(known.transitions, mdp.transitions.shape),
                np.broadcast_to(known.rewards, mdp.mask.shape)[..., None],
            ],
            -1,
        )
        actual = np.concatenate([mdp.transitions, mdp.rewards[..., None]], -1)
        worst = np.nan_to_num(np.abs(actual - given) * mdp.mask[..., None]).argmax()
        pair, column = divmod(int(worst), mdp.states + 1)
        what = "reward" if column == mdp.states else f"chance of state {mdp.state_labels[column]}"
        return f"the {what} of {listed_pairs(mdp, pair)} is {actual.flat[worst]:.10g}, not {given.flat[worst]:.10g}"


def _zero_if_given(values: Any, available: jax.Array) -> jax.Array:
    return jnp.where((jnp.isnan(values) & available).any(), jnp.inf, 0.0)


class KnownSupport(_Given):
    """Only the transitions marked in `support`, of shape (S, A, S), are possible.

    Reference: Burnetas and Katehakis (1997).
    """

    support: Any

    def check(self, mdp: MDP) -> None:
        check_shape(self, "support", mdp.transitions.shape)

    def known(self, mdp: MDP) -> Known:
        return Known(transitions=jnp.where(self.support != 0, jnp.nan, 0.0))


class KnownTransitions(_Given):
    """The `transitions`, of shape (S, A, S), are given. NaN marks an entry that is not."""

    transitions: Any

    def check(self, mdp: MDP) -> None:
        check_shape(self, "transitions", mdp.transitions.shape)

    def known(self, mdp: MDP) -> Known:
        """A whole row that nearly sums to 1 is rescaled, as a model's is."""
        sums = jnp.nan_to_num(self.transitions).sum(-1, keepdims=True)
        whole = ~jnp.isnan(self.transitions).any(-1, keepdims=True) & (jnp.abs(sums - 1) < _ROW_ROUNDING * mdp.states)
        return Known(transitions=self.transitions / jax.lax.stop_gradient(jnp.where(whole, sums, 1.0)))

    def radii(self, mdp: MDP) -> Radii:
        return Radii(transitions=_zero_if_given(self.transitions, mdp.mask[..., None]))


class KnownRewards(_Given):
    """The mean `rewards`, of shape (S, A), are given. NaN marks one that is not."""

    rewards: Any

    def check(self, mdp: MDP) -> None:
        check_shape(self, "rewards", mdp.mask.shape)

    def known(self, mdp: MDP) -> Known:
        return Known(rewards=jnp.where(mdp.mask, self.rewards, jnp.nan))

    def radii(self, mdp: MDP) -> Radii:
        return Radii(rewards=_zero_if_given(self.rewards, mdp.mask))


class _Rounding(NamedTuple):
    """What is put down to rounding in the rewards or in the transitions. Both are `pinned`."""

    misfit: jax.Array
    leak: jax.Array


class Linear(Structure):
    """r(x, a) = f(x, a) . w and p(y | x, a) = f(x, a) . m(y), for `features` f of shape (S, A, d).

    `on` is "both", "rewards" or "transitions". Add a constant feature for an intercept. Only the span of the
    features counts, and a model may miss it by their rounding.
    """

    features: Any
    on: Part = struct.field(pytree_node=False, default="both")
    requirements = UNDETERMINED

    @property
    def convex(self) -> bool:
        return True

    def check(self, mdp: MDP) -> None:
        check_choice(self, "on", Part)
        check_features(self, self.features, mdp)

    def valid(self) -> jax.Array:
        return span_of(self.features).determined

    def pruned(self, mask: Any) -> "Linear":
        """Without the features of pairs that are never available, which must not make it invalid."""
        if (mask := known_value(mask)) is None:
            return self
        return self.replace(features=self.features * mask.reshape(-1, *mask.shape[-2:], 1).any(0))

    def _targets(self, mdp: MDP) -> dict[str, jax.Array]:
        """Each part that is linear, with a row for each pair."""
        parts = {"rewards": mdp.rewards[..., None] / reward_unit(mdp), "transitions": mdp.transitions}
        return {
            name: jnp.where(mdp.mask[..., None], part, 0.0).reshape(mdp.mask.size, -1)
            for name, part in parts.items()
            if self.on in ("both", name)
        }

    def latent(self, mdp: MDP) -> dict[str, _Rounding]:
        """A part's misfit is forgiven if it is only rounding. If not, rows still keep that of their sums."""
        span, own = span_of(self.features, mdp.mask), precision(jnp.where(mdp.mask, mdp.rewards, 0.0))
        uniform = mdp.mask.reshape(-1, 1) / mdp.states
        sums = if_within(span.leftover(uniform), span.rounding(uniform))

        def rounding(name: str, part: jax.Array) -> _Rounding:
            limit = span.rounding(part) + own * jnp.abs(part).max()
            misfit = if_within(span.leftover(part), limit, sums if name == "transitions" else 0.0)
            return _Rounding(pinned(misfit), pinned(jnp.zeros_like(span.basis)))

        return {name: rounding(name, part) for name, part in self._targets(mdp).items()}

    def branch(
        self, mdp: MDP, latent: Any, state: jax.Array, action: jax.Array, index: jax.Array, fixed: jax.Array
    ) -> dict[str, _Rounding]:
        """Where the features of the pairs that cannot change are dependent, rounding must not make them independent.

        That would forbid a whole direction of change, and lower K by far more than rounding.
        """
        span, mdp = span_of(self.features, mdp.mask), jax.lax.stop_gradient(mdp)

        def rounding(name: str, part: jax.Array) -> _Rounding:
            held = fixed if name == "rewards" else solve_present(mdp)[0].gaps == 0
            leak = span.leak(held.ravel())
            moved = span.without(leak).leftover(part) - span.leftover(part)
            return _Rounding(pinned(unpinned(latent[name].misfit) + moved), pinned(leak))

        return {name: rounding(name, part) for name, part in self._targets(mdp).items()}

    def constraints(self, mdp: MDP, latent: Any) -> Constraints:
        """What least squares on the features leaves over, beyond rounding."""
        span = span_of(self.features, mdp.mask)

        def errors(part: jax.Array, rounding: _Rounding) -> jax.Array:
            leftover = span.without(unpinned(rounding.leak)).leftover(part)
            return leftover - jnp.where(span.determined, unpinned(rounding.misfit), jnp.nan)

        return Constraints(zero={name: errors(part, latent[name]) for name, part in self._targets(mdp).items()})

    def explain(self, mdp: MDP) -> str:
        if not span_of(self.features, mdp.mask).determined:
            return f"on its available pairs, {UNDETERMINED}"
        errors = {name: np.abs(part).sum(-1) for name, part in self.constraints(mdp, self.latent(mdp)).zero.items()}
        name = max(errors, key=lambda name: errors[name].max())
        part, unit = ("reward", reward_unit(mdp)) if name == "rewards" else ("row", 1.0)
        return (
            f"the best linear fit misses the {part} of {listed_pairs(mdp, errors[name].argmax())} by "
            f"{errors[name].max() * unit:.3g}. {NEAREST}"
        )


def check_features(structure: Structure, features: Any, mdp: MDP) -> None:
    """Raise unless there is a vector of features for each pair."""
    if np.ndim(features) != 3 or np.shape(features)[:2] != mdp.mask.shape or not np.size(features):
        wanted = f"({mdp.states}, {mdp.actions}, d), not {np.shape(features)}"
        raise InputError(f"{type(structure).__name__}: features must have the shape {wanted}")
