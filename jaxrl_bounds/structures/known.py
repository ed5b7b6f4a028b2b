"""Models of which a part is given, or is linear in given features."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxrl_bounds.mdp import MDP
from jaxrl_bounds.numerics.status import InputError
from jaxrl_bounds.structures.base import Structure, reward_unit
from jaxrl_bounds.structures.constraints import Constraints, Known, Radii
from jaxrl_bounds.structures.naming import Part, check_choice, check_shape, listed_pairs


class _Given(Structure):
    @property
    def convex(self) -> bool:
        return True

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
        return Known(transitions=self.transitions)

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


class Linear(Structure):
    """r(x, a) = f(x, a) . w and p(y | x, a) = f(x, a) . m(y), for `features` f of shape (S, A, d).

    `on` is "both", "rewards" or "transitions". Add a constant feature for an intercept.
    """

    features: Any
    on: Part = struct.field(pytree_node=False, default="both")
    requirements = "features must be finite"

    @property
    def convex(self) -> bool:
        return True

    def check(self, mdp: MDP) -> None:
        check_choice(self, "on", Part)
        check_features(self.features, mdp)

    def valid(self) -> jax.Array:
        return jnp.isfinite(self.features).all()

    def constraints(self, mdp: MDP, latent: Any) -> Constraints:
        """What least squares on the features leaves over."""
        available = mdp.mask.reshape(-1, 1)
        features = jnp.where(available, self.features.reshape(len(available), -1), 0.0)
        sizes = jax.lax.stop_gradient(jnp.abs(features).max(0))
        features /= jnp.where(sizes > 0, sizes, 1.0)
        leftover = jnp.diag(1.0 * available[:, 0]) - features @ jnp.linalg.pinv(features, rtol=1e-10)
        rewards = () if self.on == "transitions" else leftover @ mdp.rewards.ravel() / reward_unit(mdp)
        rows = () if self.on == "rewards" else leftover @ mdp.transitions.reshape(len(available), -1)
        return Constraints(zero=(rewards, rows))

    def explain(self, mdp: MDP) -> str:
        rewards, rows = (
            np.abs(np.reshape(part, (mdp.mask.size, -1))).sum(-1) for part in self.constraints(mdp, ()).zero
        )
        part, errors = ("reward", rewards * reward_unit(mdp)) if rewards.max() > rows.max() else ("row", rows)
        return (
            f"the best linear fit misses the {part} of {listed_pairs(mdp, errors.argmax())} by {errors.max():.3g}. "
            "If that is rounding, use the structure's project(mdp)"
        )


def check_features(features: Any, mdp: MDP) -> None:
    """Raise unless there is a vector of features for each pair."""
    if np.ndim(features) != 3 or np.shape(features)[:2] != mdp.mask.shape or not np.size(features):
        raise InputError(f"features must have the shape ({mdp.states}, {mdp.actions}, d), not {np.shape(features)}")
